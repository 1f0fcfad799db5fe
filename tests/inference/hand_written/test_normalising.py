"""The mass of priors that are given as factors. Expected values are closed forms."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from crossbayes.backends.prior_factors import FreeVariable, prior_of_variables
from crossbayes.inference.hand_written.improper import ImproperPrior, unshared
from crossbayes.inference.hand_written.normalising import prior_mass
from tests.priors_alone import assert_is


def mass_of(scores, positive=False, **parameters):
    """Each parameter has a size and a kind. `scores` takes their coordinates, and gives each one's log prior."""
    ends = np.cumsum([0, *(size for size, _ in parameters.values())]).tolist()
    variables = [
        FreeVariable(name, slice(*ends[i : i + 2]), kind) for i, (name, (_, kind)) in enumerate(parameters.items())
    ]

    def by_variable(points):
        return scores(*(points[:, each.coordinates] for each in variables))

    def prior(points):
        further = len(by_variable(points)) - len(variables)
        return prior_of_variables(
            variables, by_variable, further, lambda x: np.hstack(by_variable(x)).sum(axis=1), points
        )

    def values(points):
        return {each.name: (np.exp if positive else np.array)(points[:, each.coordinates].T) for each in variables}

    model = SimpleNamespace(prior=prior, values=values, outline=SimpleNamespace(bounded=np.full(ends[-1], positive)))
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (64, ends[-1]))
    return prior_mass(model, points[np.isfinite(np.hstack(by_variable(points))).all(axis=1)], 0.001, rng)


def normal(x, mean=0.0, sd=1.0):
    return -np.square((x - mean) / sd) / 2 - np.log(sd * math.sqrt(2 * math.pi))


@pytest.mark.parametrize("size", [3, 7])
def test_an_order_keeps_one_of_the_permutations(size):
    def scores(free):
        values = np.cumsum(np.column_stack([free[:, 0], np.exp(free[:, 1:])]), axis=1)
        return [(normal(values).sum(axis=1) + free[:, 1:].sum(axis=1))[:, None]]

    assert_is(mass_of(scores, x=(size, "other")).log_mass, -math.lgamma(size + 1), 0.002)


def test_like_blocks_share_an_integral_and_unlike_ones_have_their_own():
    widths = np.tile([1.0, 2.0, 5.0], 100)
    mass = mass_of(lambda x: [-np.square(x / widths) / 2], x=(300, "other"))
    assert_is(mass.log_mass, np.log(math.sqrt(2 * math.pi) * widths).sum(), 0.001)


def test_each_element_may_have_a_parent_of_its_own():
    """As in a horseshoe: the mass of a half is the same under every scale."""
    mass = mass_of(
        lambda s, x: [normal(s), normal(np.exp(x), 0, np.exp(s)) + x], s=(250, "normalised"), x=(250, "other")
    )
    assert_is(mass.log_mass, 250 * math.log(0.5), 0.001)


def test_a_mass_that_depends_on_the_parents_is_integrated_with_them():
    mass = mass_of(lambda m, x: [normal(m, 1), normal(np.exp(x), m) + x], m=(1, "normalised"), x=(1, "other"))
    assert_is(mass.log_mass, stats.norm.logcdf(1 / math.sqrt(2)), 0.001)


def test_a_scale_that_may_be_negative_loses_half_of_the_prior():
    with np.errstate(invalid="ignore"):
        mass = mass_of(lambda s, x: [normal(s), normal(x, 0, s)], s=(1, "normalised"), x=(1, "normalised"))
    assert not mass.log_mass.reliable or mass.log_mass.value == pytest.approx(math.log(0.5), abs=0.005)


def test_a_wall_far_from_the_draws_is_found():
    mass = mass_of(lambda x: [normal(x, 0, 50), np.where(x < 30, 0, -np.inf)], x=(1, "normalised"))
    assert_is(mass.log_mass, stats.norm.logcdf(0.6), 0.001)


@pytest.mark.parametrize(
    ("scores", "size", "words"),
    [
        (lambda x: [-np.log1p(np.abs(x))], 1, "could not be measured"),
        (lambda x: [-np.square(x * np.arange(1, 202))], 201, "more than 200 different parts"),
        (lambda x: [-np.square(x).sum(axis=1, keepdims=True)], 101, "more than 100 numbers"),
    ],
)
def test_a_mass_that_is_not_known_is_flagged(scores, size, words):
    mass = mass_of(scores, x=(size, "other")).log_mass
    assert (mass.reason.code, mass.stated_error) == ("unknown_prior_mass", math.inf)
    assert words in mass.reason.text


def test_improper_priors_are_shared_only_if_they_are_the_same_function():
    flat, jeffreys, doubled = (
        mass_of(lambda x, f=f: [f(x)], positive=True, sigma=(1, kind)).improper
        for kind, f in (("flat", lambda x: x), ("other", lambda x: 0 * x), ("other", lambda x: 0 * x + math.log(2)))
    )
    assert flat == (ImproperPrior("sigma", 1, "0 to inf"),)
    assert unshared(jeffreys, jeffreys) is None
    assert all("sigma" in unshared(jeffreys, other) for other in (flat, doubled, ()))
