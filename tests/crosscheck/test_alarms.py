import numpy as np

from crossbayes.crosscheck import alarms
from crossbayes.crosscheck.comparisons import Comparison
from crossbayes.crosscheck.density import score_written
from crossbayes.studies.load import load_study
from tests.helpers import study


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


def test_adding_many_equal_rows_one_by_one_is_rounding_and_not_a_fault():
    hits = (np.arange(100_000) % 7 < 4) * 1.0
    checked = load_study(study({"p": "Beta(1, 1)"}, {"y": "Bernoulli(p)"}, data={"y": hits})).checked
    p = np.linspace(0.55, 0.6, 8)
    written = score_written(checked.hypotheses[0], checked.values, {"p": p}, len(p), checked.values)
    gaps = np.abs(np.cumsum(np.log(np.where(hits[:, None], p, 1 - p)), axis=0)[-1] - written.total)
    assert gaps.max() > 1e-8
    assert (gaps < written.limit).all()
    assert written.limit.max() < 1e-6
