"""`run --by` with so many groups that they are integrated together."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import crossbayes
from crossbayes.runners.batch import job, together

T_TEST = {
    "model": "jzs_two_sample",
    "data": {"x1": {"column": "y", "where": {"arm": "a"}}, "x2": {"column": "y", "where": {"arm": "b"}}},
}


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(job, "_FEWEST_TOGETHER", 5)


@pytest.fixture
def alone(monkeypatch):
    """The first row of each group that was run by itself."""
    seen, run = [], together._alone
    monkeypatch.setattr(together, "_alone", lambda reading, part: seen.append(part.rows[0]) or run(reading, part))
    return seen


def batch(source, frame, **more):
    return crossbayes.run(source, data=frame, by="g", backends="reference", workers=1, progress=False, **more)


def jzs_log_bf(a, b):
    """Rouder et al. (2009), equation 1."""
    t, dof, n = stats.ttest_ind(a, b).statistic, len(a) + len(b) - 2, 1 / (1 / len(a) + 1 / len(b))

    def integrand(g):
        ratio = (1 + t**2 / (1 + n * g) / dof) / (1 + t**2 / dof)
        return ratio ** (-(dof + 1) / 2) / np.sqrt(1 + n * g) * stats.invgamma.pdf(g, 0.5, scale=0.25)

    return np.log(integrate.quad(integrand, 0, np.inf, epsabs=0)[0])


def frame_of(groups):
    rows = [
        (f"g{i}", arm, y) for i, pair in enumerate(groups) for arm, own in zip("ab", pair, strict=True) for y in own
    ]
    return pd.DataFrame(rows, columns=["g", "arm", "y"])


def test_groups_of_any_size_and_scale_have_their_own_numbers_and_bad_ones_are_refused(alone):
    rng = np.random.default_rng(0)
    sizes = [(20, 20), (9, 31), (20, 20), (14, 8), (20, 20), (200, 150), (9, 31), (20, 20)]
    groups = [[(rng.normal(rng.normal(0, 0.5), 1, n) + i) * 3.0**i for n in pair] for i, pair in enumerate(sizes)]
    groups[2][0][3] = np.nan
    frame = frame_of([[np.ones(20), np.ones(20)], *groups, [np.ones(20), np.ones(20)], [np.arange(5.0), []]])
    result = batch(T_TEST, frame)
    runs = result.record["runs"]
    assert [run["exit_code"] for run in runs] == [2, *[0] * 8, 2, 2]
    assert len(alone) == 3
    for run, (a, b) in zip(runs[1:], groups, strict=False):
        a, rows = a[~np.isnan(a)], run["hypotheses"]
        assert abs(rows["H1"]["log_bf"] - jzs_log_bf(a, b)) < 2 * rows["H1"]["error"] < 0.002
        sides = np.logaddexp(rows["H+"]["log_bf"], rows["H-"]["log_bf"]) - np.log(2)
        assert sides == pytest.approx(jzs_log_bf(a, b), abs=0.001)
        assert run["prepared"]["t"] == pytest.approx(stats.ttest_ind(a, b).statistic)
        assert run["data"]["variables"]["x1"]["mean"] == pytest.approx(a.mean())
        assert any("left out" in warning for warning in run["warnings"]) == (run["group"] == "g3")
    assert "--posteriors" in result.record["warnings"][0]


def test_counts_with_their_own_totals_an_unlisted_whole_and_posteriors_on_request(alone):
    k, n = np.array([3, 0, 7, 12, 5, 9, 2.5]), np.array([10, 10, 10, 40, 5, 8, 10])
    model = {"priors": {"p": "Beta(1, 1)"}, "likelihoods": {"k": "Binomial(n, p)"}}
    source = {"model": model | {"hypotheses": {"H0": "p == 0.5", "High": "p > 0.5"}}}
    frame = pd.DataFrame({"g": list("abcdefg"), "k": k, "n": n})
    runs = batch(source, frame).record["runs"]
    assert [run["exit_code"] for run in runs] == [0, 0, 0, 0, 0, 2, 2]
    assert len(alone) == 2
    above = special.betaincc(k + 1, n - k + 1, 0.5)[:5]
    rows = [run["hypotheses"]["High"] for run in runs[:5]]
    assert [row["log_evidence"] for row in rows] == pytest.approx(np.log(2 * above / (n[:5] + 1)), abs=0.001)
    assert [row["posterior_mass"] for row in rows] == pytest.approx(above, rel=0.002)
    assert not any(run["posterior"] for run in runs[:5])
    assert all(run["posterior"] for run in batch(source, frame, posteriors=True).record["runs"][:5])


def test_a_finished_batch_is_not_run_again_unless_a_value_changes(tmp_path, monkeypatch):
    frame, calls, run = frame_of(np.random.default_rng(1).normal(size=(6, 2, 9))), [], together.run_together
    monkeypatch.setattr(together, "run_together", lambda *given: calls.append(1) or run(*given))
    source = T_TEST | {
        "model": {"extends": "jzs_two_sample", "hypotheses": {"H0": "delta == 0", "H1": "unconstrained"}}
    }
    for own, count in ((frame, 1), (frame.copy(), 1), (frame.assign(y=frame.y + (frame.index == 100)), 2)):
        batch(source, own, out=tmp_path / "out")
        assert len(calls) == count


def rows_of(**columns):
    groups = zip(*columns.values(), strict=True)
    return pd.concat(pd.DataFrame(dict(zip(columns, own, strict=True)) | {"g": i}) for i, own in enumerate(groups))


@pytest.mark.parametrize("count", ["n", "len(y)"])
def test_a_region_that_reads_the_number_of_rows_has_each_groups_own_mass(count):
    ys = [np.random.default_rng(n).normal(0.1, 1, n) for n in (20, 80, 20, 80, 45)]
    model = {"prepared": {"n": "len(y)"}, "priors": {"mu": "Normal(0, 1)"}, "likelihoods": {"y": "Normal(mu, 1)"}}
    model["hypotheses"] = {"H1": "unconstrained", "Small": f"abs(mu) < 1 / sqrt({count})"}
    for run, y in zip(batch({"model": model}, rows_of(y=ys)).record["runs"], ys, strict=True):
        ends, precision = np.array([-1, 1]) / len(y) ** 0.5, len(y) + 1
        masses = np.diff([stats.norm.cdf(ends, y.sum() / precision, precision**-0.5), stats.norm.cdf(ends)])
        assert run["hypotheses"]["Small"]["log_bf"] == pytest.approx(np.log(masses[0] / masses[1]).item(), abs=0.002)


def test_a_group_whose_covariate_breaks_the_model_is_refused_wherever_it_stands():
    model = {"priors": {"a": "Gamma(2, 1)", "b": "HalfNormal(1)"}, "likelihoods": {"k": "Poisson(a + b * x)"}}
    frame = rows_of(k=[[3, 4, 6]] * 5, x=[[first, 0.5, 1.5] for first in (0.1, 0.2, -0.1, 0.3, 0.4)])
    assert [run["exit_code"] for run in batch({"model": model}, frame).record["runs"]] == [0, 0, 2, 0, 0]


def test_bounds_that_the_outcomes_impose_are_each_groups_own():
    model = {"priors": {"top": "Pareto(1, 2)"}, "likelihoods": {"y": "Uniform(0, top)"}}
    tops = np.array([1.5, 3.5, 1.2, 2.5, 9.5])
    runs = batch({"model": model}, rows_of(y=[[0.5, 0.7, top] for top in tops])).record["runs"]
    assert [run["hypotheses"]["H1"]["log_evidence"] for run in runs] == pytest.approx(np.log(0.4 / tops**5), abs=0.001)


def test_a_crash_in_one_group_costs_that_group_only(monkeypatch):
    monkeypatch.setattr(together, "run_alone", lambda *given, **more: 1 / 0)
    monkeypatch.setattr(
        together, "_blocks", lambda reading, parts, blocks=together._blocks: blocks(reading, parts[:-1])
    )
    runs = batch(T_TEST, frame_of(np.random.default_rng(1).normal(size=(5, 2, 9)))).record["runs"]
    assert [run["exit_code"] for run in runs] == [0, 0, 0, 0, 3]
