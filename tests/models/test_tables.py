"""What the rows of the two tables claim, held against the functions and densities themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossbayes.models.language.expressions import ARITHMETIC, Name, call
from crossbayes.models.language.families import FAMILIES
from crossbayes.models.language.functions import FUNCTIONS, NAMED_FUNCTIONS
from crossbayes.models.passes.algebra import range_of
from tests.backends.test_distributions import ROWS, scipy_score

ONE_ARGUMENT = [name for name in NAMED_FUNCTIONS if FUNCTIONS[name].elementwise and FUNCTIONS[name].arguments == "x"]
GRID = np.linspace(-3, 3, 6001)
INTERVALS = st.tuples(*[st.sampled_from([-7.5, -1.0, -0.25, 0.0, 0.25, 1.0, 2.0, 40.0])] * 2).map(sorted).map(tuple)


def has_kink(values):
    """A second difference that is far larger than those beside it."""
    with np.errstate(invalid="ignore"):
        bends = np.abs(np.diff(values, 2))
        return bool(((bends[3:-3] > 50 * (bends[:-6] + bends[6:]) + 1e-9) & np.isfinite(bends[3:-3])).any())


@pytest.mark.parametrize("name", ONE_ARGUMENT)
def test_the_traits_of_a_function(name):
    row = FUNCTIONS[name]
    with np.errstate(all="ignore"):
        values, steps, far = row.value(GRID), np.diff(row.value(GRID)), row.value(np.array([-800.0, -900, 800, 900]))
    assert row.defined == (not np.isnan(values).any())
    assert row.smooth == (not has_kink(values))
    assert row.monotone == (not ((steps > 0).any() and (steps < 0).any()))
    if row.increasing:
        finite = np.isfinite(values)
        assert [row.increasing.inverse(y) for y in values[finite][::50]] == pytest.approx(GRID[finite][::50], abs=1e-9)
        assert row.increasing.onto[0] <= values[finite].min() < values[finite].max() <= row.increasing.onto[1]
        assert row.increasing.saturates == (far[0] == far[1] or far[2] == far[3])


@given(st.sampled_from([*ONE_ARGUMENT, "neg", *ARITHMETIC, "maximum", "minimum"]), INTERVALS, INTERVALS)
def test_a_range_holds_every_value(name, first, second):
    given = [first] if name in (*ONE_ARGUMENT, "neg") else [first, second]
    points = np.meshgrid(*(np.linspace(*each, 9) for each in given))
    low, high = range_of(call(name, *map(Name, "ab"[: len(given)])), dict(zip("ab", given, strict=False)).get)
    with np.errstate(all="ignore"):
        values = FUNCTIONS[name].value(*points)
    values = values[np.isfinite(values)]
    assert ((low - 1e-12 * abs(low) <= values) & (values <= high + 1e-12 * abs(high))).all()


@pytest.mark.parametrize(
    "name", [name for name in ROWS if not (FAMILIES[name].multivariate or FAMILIES[name].discrete)]
)
def test_the_traits_of_a_family(name):
    family, (*args, _) = FAMILIES[name], ROWS[name][1]
    ends = [
        dict(zip(family.arguments, args, strict=True)).get(end, end)
        for end in (family.support.lower, family.support.upper)
    ]

    def score(x, arguments=args):
        with np.errstate(all="ignore"):
            return scipy_score(name, (*arguments, x))

    inside = GRID[(ends[0] + 0.05 < GRID) & (ends[1] - 0.05 > GRID)][::10]
    assert family.smooth == (not has_kink(np.array([score(x) for x in inside])))
    assert np.isfinite([score(x) for x in inside[[0, -1]]]).all()
    assert name == "HalfStudentT" or all(score(x) == -np.inf for x in (ends[0] - 0.1, ends[1] + 0.1) if np.isfinite(x))
    falls = [score(10.0**power) - score(10.0 ** (power + 10)) for power in (20, 30)]
    assert (family.tails == "heavy") == bool(np.isfinite(falls).all() and np.isclose(*falls))
    if family.noncentring == "linear":
        roles = [each.role for each in family.arguments.values()]
        own = dict(zip(roles, args, strict=True))
        standard = [{"location": 0, "scale": 1}.get(role, arg) for role, arg in zip(roles, args, strict=True)]
        assert score(own.get("location", 0) + 0.7 * own["scale"]) == pytest.approx(
            score(0.7, standard) - np.log(own["scale"])
        )
