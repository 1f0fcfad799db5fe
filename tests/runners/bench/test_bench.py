import copy
import csv
import json

import numpy as np
import pytest
from planted import planting

import crossbayes
from crossbayes import StudyError
from crossbayes.backends.processes.workers import Worker
from crossbayes.results.records.bench import MEASURES
from crossbayes.runners.bench import trial
from crossbayes.runners.bench.baseline import Baseline
from crossbayes.runners.bench.cases import cases_of
from crossbayes.studies.load import Overrides, load_study
from crossbayes.studies.model_files import library_file
from tests.helpers import FITNESS, command

BACKENDS = ["pymc", "pymc:nuts", "numpyro", "numpyro:blackjax", "stan"]


@pytest.fixture(scope="module")
def source():
    data = load_study(FITNESS).data.values
    model = {"extends": "two_sample", "hypotheses": {"H0": "delta == 0", "H1": "unconstrained", "H+": "delta > 0"}}
    return {"model": model, "data": dict(data), "sampling": {"chains": 2, "draws": 1000}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, source):
    folder = tmp_path_factory.mktemp("bench") / "out"
    crossbayes.bench(source, repeats=3, cold_repeats=0, out=folder, progress=False)
    return folder


def test_every_backend_has_every_measure_from_trials_in_rotating_order(folder):
    record = crossbayes.load(folder).record
    (case,) = record["cases"]
    assert list(case["backends"]) == BACKENDS
    for name, row in case["backends"].items():
        own = [each for each in case["trials"] if each["backend"] == name]
        assert row["ranked"], row["reason"]
        for measure in set(MEASURES) - {"cold_compilation"}:
            values = [each[measure] for each in own]
            assert [row[measure][key] for key in ("min", "median", "max")] == sorted(values)
            assert measure == "divergences" or min(values) > 0
        for each in own:
            phases = ("import", "warm_compilation", "warm_up", "sampling", "evidence")
            assert each["seconds_to_error"] == pytest.approx(sum(each[phase] for phase in phases))
            assert each["error"] <= 0.001
    assert record["versions"].keys() >= {"pymc", "nutpie", "numpyro", "jax", "cmdstanpy"}
    assert record["hardware"]["processor"]


def test_in_a_trial_every_sampler_has_the_same_points_and_no_metric(source, monkeypatch):
    starts, sample = {}, trial._Watched.sample

    def noted(self, settings, start):
        starts.setdefault(self.model.worker.name, []).append(start)
        return sample(self, settings, start)

    monkeypatch.setattr(trial._Watched, "sample", noted)
    other = source | {"data": {name: value[:20] for name, value in source["data"].items()}}
    result = crossbayes.bench(source, other, backends="pymc,stan", repeats=1, cold_repeats=0, progress=False)
    assert len(starts["pymc"]) == 6
    for one, other in zip(starts["pymc"], starts["stan"], strict=True):
        assert (one.points == other.points).all()
        assert one.covariance is other.covariance is None
    winners = result.summary().tables[0]
    assert (winners.title, [row[1].startswith("tie: ") for row in winners.rows]) == ("Winners", [True, True])


def test_the_folder_has_tables_and_a_report_with_plots(folder):
    rows = list(csv.DictReader((folder / "tables" / "bench.csv").open(encoding="utf-8-sig")))
    assert len(rows) == len(BACKENDS) * (len(MEASURES) - 1)
    page, figures = (folder / "report.html").read_text(), crossbayes.load(folder).figures()
    assert page.count("data:image/svg+xml") == len(figures) == 2
    for figure in figures.values():
        figure.draw_without_rendering()
        assert not [label for axes in figure.axes for label in axes.get_xticklabels() if "$" in label.get_text()]


def test_a_backend_that_fails_the_cross_check_is_not_ranked(source, monkeypatch):
    started = []
    monkeypatch.setattr(trial, "Worker", lambda name: started.append(name) or Worker(name))
    with planting("dropped constant"):
        result = crossbayes.bench(source, backends="planted,stan", repeats=2, cold_repeats=0, progress=False)
    (case,) = result.record["cases"]
    assert started == ["planted", "stan", "stan", "planted"]
    assert result.exit_code == 1
    assert all(each["order"] == ["stan"] for each in case["rankings"].values()), repr(result)
    assert "planted is not ranked" in repr(result)
    assert "constant" in case["backends"]["planted"]["reason"]


def test_a_cold_trial_compiles_afresh(monkeypatch):
    said = []

    def watched(name):
        worker = Worker(name)
        worker.notify = said.append
        return worker

    monkeypatch.setattr(trial, "Worker", watched)
    source = {"model": "binomial", "data": {"successes": 3, "trials": 9}}
    inquiry = next(cases_of(load_study(source), [], 0.001)).inquiry
    compiled = []
    for cold in (False, False, True):
        said.clear()
        found = trial.trial(inquiry, "numpyro", "numpyro", 0, cold, 1e-9)
        compiled.append("compiling" in said)
    assert compiled[1:] == [False, True]
    assert found["extrapolated"]
    assert found["seconds_to_error"] > found["sampling"] * (found["error"] / 1e-9) ** 2


def scaled(folder, path, factor):
    record = copy.deepcopy(json.loads((folder / "bench.json").read_text()))
    row = record["cases"][0]["backends"]["pymc"]["sampling"]
    row["values"] = [factor * row["median"] * wobble for wobble in (0.99, 1, 1.01)]
    path.write_text(json.dumps(record))
    return record


@pytest.mark.parametrize(("factor", "verdict", "code"), [(0.5, "worse", 1), (1.1, "same", 0), (2, "better", 0)])
def test_a_regression_against_a_baseline_gives_exit_1(folder, tmp_path, factor, verdict, code):
    scaled(folder, tmp_path / "earlier.json", factor)
    record = Baseline(tmp_path / "earlier.json").compared(scaled(folder, tmp_path / "now.json", 1), 0.2)
    changed = {
        (c["backend"], c["measure"]): c["verdict"] for c in record["baseline"]["changes"] if c["verdict"] != "same"
    }
    assert changed == ({} if verdict == "same" else {("pymc", "sampling"): verdict})
    assert record["exit_code"] == code


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 2}, "cannot be told from noise"),
        ({"rows": 500}, "has none of these"),
        ({"error": 0.01}, "other hypotheses, draws or target error"),
    ],
)
def test_a_baseline_that_could_show_nothing_is_refused_before_any_timing(folder, source, options, message):
    with pytest.raises(StudyError, match=message):
        crossbayes.bench(source, baseline=folder, progress=False, **options)


def test_sizes_are_timed_with_and_without_collapsing():
    cases = list(cases_of(load_study(FITNESS), [40, 5001], 0.001))
    assert [(case.rows, case.collapsed) for case in cases] == [(40, False), (5001, True), (5001, False)]
    costs = [case.inquiry.listed_problems[1].parts()[0].cell.cost for case in cases]
    assert costs[1] < 40 < 5000 < costs[2]


def test_repeated_measurements_do_not_collapse_as_real_ones_would_not():
    rng = np.random.default_rng(0)
    data = {"y": np.arange(30) % 2, "X": rng.normal(size=(30, 2))}
    study = load_study(library_file("logistic_regression"), Overrides(data=data))
    assert [case.collapsed for case in cases_of(study, [3000], 0.001)] == [False]


def test_asking_for_a_gpu_never_falls_back_on_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = command("bench", FITNESS, "--backends", "numpyro:gpu")
    assert done.returncode == 3
    assert "JAX finds no GPU" in done.stdout
