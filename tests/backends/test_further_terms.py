"""Which potentials and factors are the prior's. Plain functions of the data stand in for a library's model."""

import numpy as np
import pytest

from crossbayes.backends.further_terms import TermValues, of_a_file

DATA = {"y": np.array([0.0, 0.0, 0.7, 1.9]), "x": np.array([0.3, 1.1, -0.4, 0.9]), "n": np.array(4)}


def verdict(term, observed=None):
    def read(data):
        assert data["n"] == len(data["y"]) == len(data["x"])
        return TermValues({"y": data["y"][data["y"] > 0]}, {"term": np.array(term(**data))})

    return of_a_file(read, DATA, observed)


def test_a_term_that_reads_nothing_is_the_priors():
    assert verdict(lambda y, x, n: -1.5).prior == ("term",)


@pytest.mark.parametrize("term", [lambda y, x, n: -1.5 * (y <= 0).sum(), lambda y, x, n: -1.5 * (y > 1).sum()])
def test_a_term_that_only_counts_outcomes_past_a_threshold_is_the_likelihoods(term):
    assert (verdict(term).prior, verdict(term).doubt) == ((), None)


@pytest.mark.parametrize("term", [lambda y, x, n: -1.5 * n, lambda y, x, n: np.full(len(y), -1.5)])
def test_a_term_that_only_counts_rows_is_undecided_until_it_is_named(term):
    assert "changes with their number" in verdict(term).doubt
    assert "changes with their number" in verdict(term, ["y"]).doubt
    assert (verdict(term, ["term"]).prior, verdict(term, ["term"]).doubt) == ((), None)


def test_a_model_that_observes_nothing_must_say_so():
    assert "observes nothing" in of_a_file(lambda data: TermValues({}, {}), DATA, None).doubt
    assert of_a_file(lambda data: TermValues({}, {}), DATA, ()).doubt is None


def test_a_term_is_undecided_if_the_model_cannot_be_built_with_fewer_rows():
    def term(y, x, n):
        return -1.5 * len(y.reshape(4))

    assert "may belong to the prior or to the likelihood" in verdict(term).doubt
    assert verdict(term, ["y"]).prior == ("term",)
