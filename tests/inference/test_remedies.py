"""The policy of remedies, against a sampler that only pretends: each case says how healthy a recipe's chains are."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from crossbayes.backends.protocol import Settings
from crossbayes.evidence.estimate import Estimate
from crossbayes.evidence.health import Health
from crossbayes.evidence.reasons import Reason
from crossbayes.inference.remedies import Attempt, Policy, Recipe, Remedy
from crossbayes.inference.seeds import seed_for
from crossbayes.models.passes.draft import Form

FIRST = Recipe(Form(), Settings(draws=1000, tune=500, chains=4, seed=0))
OTHER = Form(noncentred=True)
SOUND = Health(draws=4000, divergences=0, ess=3000, r_hat=1.0)
DIVERGING, SLOW, SPLIT = replace(SOUND, divergences=60), replace(SOUND, ess=90), replace(SOUND, ess=5, r_hat=1.9)
WEAK = Estimate(0.0, 0.3, Reason("weak_bridge", "any words"))
POINTS = np.random.default_rng(0).normal(size=(4, 1000, 2)) * [1, 10]


def followed(health, other=None, peaks=1, estimate=lambda recipe: Estimate(0.0, 0.01)):
    """The recipes that were tried, and the one that was kept."""
    tried = []

    def sample(recipe):
        tried.append(recipe)
        return Attempt(recipe, SimpleNamespace(points=POINTS), health(recipe), peaks, peaks > 0)

    policy = Policy(sample, lambda: other, FIRST.settings.draws)
    return tried, policy.best(FIRST, lambda attempt: SimpleNamespace(estimate=estimate(attempt.recipe)))[0].recipe


def codes(recipe):
    return [remedy.code for remedy in recipe.remedies]


def test_sound_chains_are_left_alone():
    assert followed(lambda recipe: SOUND, OTHER) == ([FIRST], FIRST)


def test_one_divergence_in_a_hierarchy_tries_the_other_form_and_a_tie_keeps_that():
    tried, kept = followed(lambda recipe: SOUND if recipe.form == OTHER else replace(SOUND, divergences=1), OTHER)
    assert (len(tried), kept.form, codes(kept)) == (2, OTHER, ["noncentre"])


def test_a_worse_other_form_is_dropped():
    assert followed(lambda recipe: SPLIT if recipe.form == OTHER else replace(SOUND, divergences=1), OTHER)[1] == FIRST


@pytest.mark.parametrize(("enough", "steps"), [(0.95, [0.8, 0.95]), (0.99, [0.8, 0.95, 0.99]), (1, [0.8, 0.95, 0.99])])
def test_divergences_raise_the_acceptance_only_as_far_as_they_must(enough, steps):
    tried, kept = followed(lambda recipe: SOUND if recipe.settings.target_accept >= enough else DIVERGING)
    assert [recipe.settings.target_accept for recipe in tried] == steps
    assert kept.remedies == (Remedy("accept", steps[-1]),)


def test_slow_chains_go_on_once_from_where_they_were():
    tried, kept = followed(lambda recipe: SLOW)
    assert [recipe.settings.draws for recipe in tried] == [1000, 4000]
    assert (kept.start.points == POINTS[:, -1]).all()
    assert np.diag(kept.start.covariance) == pytest.approx([1, 100], rel=0.1)


def test_a_lost_chain_starts_afresh():
    assert [recipe.start for recipe in followed(lambda recipe: SPLIT)[0]] == [None, None]


def test_chains_in_different_modes_are_not_lengthened():
    assert followed(lambda recipe: SPLIT, peaks=2)[0] == [FIRST]


@pytest.mark.parametrize(("other", "remedy"), [(OTHER, "noncentre"), (None, "lengthen")])
def test_a_weak_estimate_from_sound_chains_gets_one_more_try(other, remedy):
    tried, kept = followed(
        lambda recipe: SOUND, other, estimate=lambda recipe: WEAK if recipe == FIRST else Estimate(0, 1)
    )
    assert (len(tried), codes(kept)) == (2, [remedy])


def test_each_attempt_has_a_seed_of_its_own_that_no_wording_enters():
    tried, _ = followed(lambda recipe: replace(DIVERGING, ess=90), OTHER)
    assert len({seed_for(1, recipe.identity) for recipe in tried}) == len(tried) == 5
    assert tried[-1].identity == (("noncentre", 0), ("accept", 0.99), ("lengthen", 4000))
