"""What the rows of the two tables claim, held against the functions and densities themselves."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossbayes.backends.reference.families import FORMULAS
from crossbayes.backends.reference.interpreter import interpreter
from crossbayes.crosscheck.levels import density_level
from crossbayes.inference.inquiry import Inquiry
from crossbayes.models.language.expressions import ARITHMETIC, Name, call
from crossbayes.models.language.families import FAMILIES, NAMED_FAMILIES
from crossbayes.models.language.functions import FUNCTIONS, NAMED_FUNCTIONS
from crossbayes.models.passes.algebra import range_of
from crossbayes.models.passes.draft import Form
from crossbayes.studies.load import load_study
from tests.backends.test_distributions import ROWS, scipy_score
from tests.helpers import ROOT, study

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


UNIVARIATE = [name for name in ROWS if not any(each.axes for each in FAMILIES[name].arguments.values())]


def scorer(name):
    """SciPy's log density at the arguments of the family's first case, some of which may be changed by their role."""
    family, (*args, _) = FAMILIES[name], ROWS[name][1]

    def score(x, **by_role):
        pairs = zip(family.arguments.values(), args, strict=True)
        with np.errstate(all="ignore"):
            return scipy_score(name, (*(by_role.get(each.role, arg) for each, arg in pairs), x))

    return score


@pytest.mark.parametrize("name", UNIVARIATE)
def test_the_support_and_the_decay_of_a_family(name):
    family, score = FAMILIES[name], scorer(name)
    given = dict(zip(family.arguments, ROWS[name][1], strict=False))
    lower, upper = (given.get(end, end) for end in (family.support.lower, family.support.upper))
    if family.discrete:
        inside = np.arange(lower, min(upper, 9) + 1)
    else:
        inside = GRID[(lower + 0.05 < GRID) & (upper - 0.05 > GRID)][::10]
        assert family.smooth == (not has_kink(np.array([score(x) for x in inside])))
    assert np.isfinite([score(x) for x in inside]).all()
    assert all(score(x) == -np.inf for x in (lower - 1, upper + 1) if np.isfinite(x) and not family.support.circle)
    falls = [score(10.0**power) - score(10.0 ** (power + 1)) for power in (6, 7)]
    assert (family.decay == "heavy") == bool(np.isfinite(falls).all() and np.isclose(*falls, rtol=1e-3))
    if lower == 0 and not family.discrete:
        assert family.dense_at_zero == (abs(score(1e-12) - score(1e-9)) < 1e-6)


@pytest.mark.parametrize("name", UNIVARIATE)
def test_the_arguments_of_a_family(name):
    family, score, (*args, x) = FAMILIES[name], scorer(name), ROWS[name][1]
    roles = {each.role: arg for each, arg in zip(family.arguments.values(), args, strict=True)}
    for each in (each for each in family.arguments.values() if each.role != "bound"):
        assert (each.domain == "real") == np.isfinite(score(x, **{each.role: -1.0})), each
    if "location" in roles:
        assert score(x + 3, location=roles["location"] + 3) == pytest.approx(score(x))
    if "scale" in roles:
        stretched = {role: 3 * roles[role] for role in roles.keys() & {"location", "scale"}}
        assert score(3 * x, **stretched) == pytest.approx(score(x) - np.log(3))
    if family.with_logit:
        given = (np.array([each], dtype=float) for each in (x, *args[:-1], np.log(args[-1] / (1 - args[-1]))))
        assert FORMULAS[family.with_logit].log_density(*given)[0] == pytest.approx(score(x))


@pytest.mark.parametrize("name", UNIVARIATE)
def test_collapsing_and_non_centring_keep_a_familys_density(name):
    family, (*args, x) = FAMILIES[name], ROWS[name][1]
    pairs = zip(family.arguments.values(), args, strict=True)
    text = ", ".join(str(arg) if each.domain == "count" else f"{arg} * u" for each, arg in pairs)
    priors = {"u": "Uniform(0.9, 1.1)"} | ({} if family.discrete else {"v": f"{name}({text})"})
    source = study(priors, {"y": f"{name}({text})"}, data={"y": [x, 0 if family.discrete else x / 2] * 4})
    (part,) = Inquiry.of(load_study(source)).listed_problems[0].parts(Form(noncentred=True, collapse_from=2))
    assert all(check.passed for check in density_level(part, "reference", interpreter(part.cell), None, 1)[0])


def test_the_manual_lists_every_family_and_function():
    page = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")
    assert not [name for name in NAMED_FAMILIES if f"{name}({', '.join(FAMILIES[name].arguments)})" not in page]
    assert not [name for name in NAMED_FUNCTIONS if not re.search(rf"\b{name}\b", page)]
    truncatable = page[page.index("Truncated renormalises") :].partition(".")[0]
    assert all(name in truncatable for name in NAMED_FAMILIES if FAMILIES[name].discrete and FAMILIES[name].log_tails)
