import numpy as np

from crossbayes.runners.agreement import alarms
from crossbayes.runners.agreement.comparisons import Comparison


def comparison(z, backends=("stan", "pymc")):
    subjects = [f"x{i}" for i in range(len(z))]
    return Comparison(
        "posterior", "summaries", "H1", backends, (("stan", "H1"),), subjects, np.array(z), np.ones(len(z)), 1e6, ""
    )


def passes(first, again):
    return all(check.passed for check in alarms.verdicts(first, alarms.raised(first), again))


def test_an_alarm_counts_only_if_fresh_draws_show_the_same_difference():
    first = [comparison([6.0, 0.0])]
    assert not passes(first, [comparison([4.0, 0.0])])
    assert passes(first, [comparison([1.0, 0.0])])
    assert passes(first, [comparison([-4.0, 4.0])])


def test_noise_raises_alarms_at_the_stated_rate_however_many_comparisons_there_are():
    rng = np.random.default_rng(0)
    raised = [bool(alarms.raised([comparison(rng.normal(size=size)) for size in (1, 300)])) for _ in range(2000)]
    assert 0.6 * alarms.FIRST_RATE < np.mean(raised) < 1.4 * alarms.FIRST_RATE


def test_the_backend_that_differs_from_both_others_is_the_odd_one():
    pairs = [
        comparison([9.0], ("pymc", "stan")),
        comparison([9.0], ("numpyro", "stan")),
        comparison([0.1], ("pymc", "numpyro")),
    ]
    checks = alarms.verdicts(pairs, alarms.raised(pairs), pairs)
    assert [check.blamed for check in checks] == [("stan",), ("stan",), ()]
