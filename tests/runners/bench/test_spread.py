import numpy as np
import pytest

from crossbayes.runners.bench.spread import is_worse, ranking


@pytest.mark.parametrize("repeats", [3, 5, 10])
def test_equal_backends_rarely_get_a_winner(repeats):
    rng = np.random.default_rng(repeats)
    winners = [
        ranking("sampling", {name: rng.lognormal(0, 0.2, repeats) for name in "abcd"})["winner"] for _ in range(500)
    ]
    assert sum(winner is not None for winner in winners) <= 5


def test_a_clear_lead_wins_in_the_direction_of_the_measure():
    values = {"a": [1.0, 1.1, 0.9], "b": [3.0, 3.2, 2.9], "c": [3.1, 3.0, 3.3]}
    assert ranking("sampling", values) == {"order": ["a", "b", "c"], "leaders": ["a"], "winner": "a"}
    assert ranking("ess_bulk_per_second", values) == {"order": ["c", "b", "a"], "leaders": ["c", "b"], "winner": None}


def test_no_winner_from_two_repeats_or_a_tiny_lead():
    assert ranking("sampling", {"a": [1, 1], "b": [9, 9]})["winner"] is None
    assert ranking("sampling", {"a": [1.0] * 9, "b": [1.02] * 9})["winner"] is None


def test_one_very_slow_repeat_neither_hides_nor_makes_a_regression():
    usual = [1.0, 1.05, 0.95, 1.02, 0.98]
    assert is_worse("sampling", [1.5, 1.6, 1.55, 1.45, 40], usual, 0.2)
    assert not is_worse("sampling", [1.0, 1.03, 0.97, 1.01, 40], usual, 0.2)
