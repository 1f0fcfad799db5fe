import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import crossbayes
from crossbayes import StudyError
from crossbayes.runners.batch import job
from tests.helpers import FITNESS, FITNESS_LOG_BF, command, study

COIN = study({"p": "Beta(1, 1)"}, {"hit": "Bernoulli(p)"}, {"H0": "p == 0.5", "H1": "unconstrained"})


def exact(hits):
    return special.betaln(sum(hits) + 1, len(hits) - sum(hits) + 1) + len(hits) * np.log(2)


def test_one_run_for_each_value_of_a_column_into_one_table(tmp_path):
    rows = ["site;hit", "north;1", "=1+1;0", "north;1", "bad;7", ";1", "=1+1;1", "north;0", "=1+1;0", "north;1"]
    (tmp_path / "hits.csv").write_text("\n".join(rows))
    (tmp_path / "coin.yaml").write_text(json.dumps(COIN | {"table": "hits.csv"}))
    done = command("run", tmp_path / "coin.yaml", "--by", "Site", "--backends", "reference", "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "tables" / "hypotheses.csv").set_index(["group", "hypothesis"])
    assert table.log_bf["north", "H1"] == pytest.approx(exact([1, 1, 0, 1]), abs=1e-6)
    assert table.log_bf["'=1+1", "H1"] == pytest.approx(exact([0, 1, 0]), abs=1e-6)
    assert "cannot produce" in table.loc["bad"].problem.iloc[0]
    assert done.returncode == 2
    assert "2 of 3 values of Site" in done.stdout
    assert "1 row of" in done.stdout
    assert len(crossbayes.load(tmp_path / "out").table()) == 5


def test_each_study_of_a_batch_has_the_numbers_of_its_own_cross_checked_run():
    options = {"backends": "numpyro,reference", "progress": False}
    both = crossbayes.run([FITNESS, FITNESS.with_name("spam_filter.yaml")], workers=2, **options)
    first = both.record["runs"][0]
    assert both.sound
    assert first["hypotheses"]["H+"]["log_bf"] == pytest.approx(FITNESS_LOG_BF["H+"], abs=1e-6)
    assert first["estimates"] == crossbayes.run(FITNESS, **options).record["estimates"]
    assert first["agreement"]["count"] > 20
    assert both.table("estimates").study.nunique() == 2


def test_changed_data_are_not_answered_from_the_saved_work(tmp_path):
    for hits in ([1, 1, 0, 1], [1, 1, 0, 0]):
        frame = pd.DataFrame({"coin": [1, 1, 2, 2], "hit": hits})
        options = {"backends": "reference", "workers": 1, "out": tmp_path / "out", "progress": False}
        table = crossbayes.run(COIN, data=frame, by="coin", **options).table().query("hypothesis == 'H1'")
        assert table.log_bf.tolist() == pytest.approx([exact(hits[:2]), exact(hits[2:])], abs=1e-6)


def test_a_study_that_cannot_be_split_leaves_the_others_and_their_saved_work(tmp_path, monkeypatch):
    frame = pd.DataFrame({"coin": [1, 1, 2], "hit": [1, 1, 0]})
    options = {"data": frame, "by": "coin", "backends": "reference", "workers": 1, "out": tmp_path / "out"}
    crossbayes.run(COIN, progress=False, **options)
    monkeypatch.setattr(job, "run_alone", lambda *_: 1 / 0)
    result = crossbayes.run([{"model": "nonesuch"}, COIN], progress=False, **options)
    assert [run["exit_code"] for run in result.record["runs"]] == [2, 0, 0]
    assert "nonesuch is not a library model" in repr(result)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"sight": ["a"], "hit": [1]}), "Did you mean sight"),
        (pd.DataFrame({"site": ["a", "A"], "hit": [1, 0]}), "letter case"),
        ({"hit": [1, 0]}, "from one table"),
    ],
)
def test_a_column_that_cannot_split_the_study_is_refused(data, message):
    with pytest.raises(StudyError, match=message):
        crossbayes.run(COIN, data=data, by="site", progress=False)
