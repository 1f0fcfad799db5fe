import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest

import crossbayes
from tests.helpers import FITNESS, FITNESS_LOG_BF, ROOT, assert_close, run, study

VILLAGERS = ROOT / "configs" / "villagers_7.yaml"
NUMBERS = ("hypotheses", "estimates", "posterior", "sensitivity", "sequential", "predictive")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_result_opens_whole_and_its_study_gives_the_same_numbers(tmp_path):
    options = {
        "constants": {"r": 1 / 3},
        "seed": 5,
        "sensitivity": {"r": [1, 2]},
        "sequential": {"step": 20},
        "predictive": True,
    }
    result = crossbayes.run(FITNESS, backends="stan,reference", out=tmp_path / "out", progress=False, **options)
    loaded = crossbayes.load(tmp_path / "out")
    assert (loaded.record, loaded.programs, loaded.html()) == (result.record, result.programs, result.html())
    assert loaded.draws("stan", "H+").identical(result.draws("stan", "H+"))
    assert arviz.from_netcdf(tmp_path / "out" / "draws" / "stan-2-H1.nc")["posterior"]["delta"].shape == (4, 2000)
    assert pd.read_csv(tmp_path / "out" / "tables" / "estimates.csv")["log_bf"].tolist() == pytest.approx(
        result.estimates["log_bf"].tolist()
    )
    again = run(tmp_path / "out" / "study.yaml", backends=None)
    assert [again[key] for key in NUMBERS] == [result.record[key] for key in NUMBERS]


def test_long_data_and_awkward_labels_are_stored_as_they_are(tmp_path):
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=1500), "X": rng.normal(size=(1500, 2)), "g": rng.choice(["=1+1", 'no: "x"'], 1500)}
    source = study(
        {"a[g]": "Normal(0, 1)", "b[2]": "Normal(0, 1)"},
        {"y": "Normal(a[g] + X @ b, 1)"},
        {"=cmd": 'a["=1+1"] == 0', "../H": "unconstrained"},
    )
    record = run(source, data=data, out=tmp_path / "out")
    assert run(tmp_path / "out" / "study.yaml")["posterior"] == record["posterior"]
    assert pd.read_csv(tmp_path / "out" / "tables" / "hypotheses.csv")["hypothesis"].tolist() == ["'=cmd", "../H"]
    assert os.listdir(tmp_path) == ["out"]  # noqa: PTH208


def test_a_result_of_format_1_opens():
    result = crossbayes.load(ROOT / "tests" / "fixtures" / "format_1")
    assert_close(result.record["hypotheses"]["H1"], "log_bf", FITNESS_LOG_BF["H1"])
    assert result.draws("stan")["posterior"]["delta"].mean() == pytest.approx(1.017, abs=0.05)
    assert {"prior_and_posterior", "sensitivity", "sequential", "predictive"} <= set(result.figures())
    assert "target +=" in result.html()


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("bench", "seconds to the error"),
        ("simulation", "stop at a mean n"),
        ("calibration", "passed"),
        ("batch", "2 of 2"),
    ],
)
def test_the_other_results_of_format_1_open(kind, said):
    result = crossbayes.load(ROOT / "tests" / "fixtures" / f"format_1_{kind}")
    assert said in repr(result)
    assert said in result.html()
    assert len(result.table()) > 0


def test_only_an_earlier_result_is_ever_replaced(tmp_path):
    run(VILLAGERS, out=tmp_path / "out")
    assert (
        run(VILLAGERS, out=tmp_path / "out", seed=9)["settings"] == crossbayes.load(tmp_path / "out").record["settings"]
    )
    (tmp_path / "out" / "tables" / "mine.txt").write_text("notes")
    before = contents(tmp_path)
    for folder in (tmp_path / "out", tmp_path, tmp_path / "out" / "report.html"):
        with pytest.raises(crossbayes.StudyError):
            run(VILLAGERS, out=folder)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_result(tmp_path, monkeypatch):
    result = crossbayes.run(VILLAGERS, backends="reference", out=tmp_path / "out", progress=False)
    before, write = contents(tmp_path), Path.write_bytes

    def until_full(path, content):
        if path.suffix == ".nc":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    with pytest.raises(crossbayes.StudyError, match="No space left"):
        result.save(tmp_path / "out")
    assert contents(tmp_path) == before


def test_a_run_that_is_killed_while_it_writes_leaves_the_earlier_result(tmp_path):
    run(VILLAGERS, out=tmp_path / "out")
    before = contents(tmp_path / "out")
    script = f"""
import os, signal, sys, crossbayes
def die_at_the_draws(event, args):
    if event == "open" and str(args[0]).endswith(".nc"):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die_at_the_draws)
crossbayes.run({str(VILLAGERS)!r}, backends="reference", seed=2, out={str(tmp_path / "out")!r})
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".out.partial-*/draft/result.json"))
    assert contents(tmp_path / "out") == before
    run(VILLAGERS, out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
