"""A file as people save it gives the clean file's data, or a message that names the cause."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossbayes import StudyError
from crossbayes.studies.load import Overrides, load_study
from tests.helpers import run

CLEAN = "id,group,score\n1,club,1204.5\n2,club,-3.25\n3,none,0.5\n4,none,17\n"
WANT = {"x1": [1204.5, -3.25], "x2": [0.5, 17]}
GROUPS = {name: {"column": "score", "where": {"group": label}} for name, label in (("x1", "club"), ("x2", "none"))}
VISITS = {name: {"column": "score", "where": {"time": name}} for name in ("before", "after")}


def loaded(tmp_path, content, model="two_sample", data=GROUPS, name="table.csv", **options):
    file = tmp_path / name
    if content is not None:
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_study({"model": model, "table": {"file": str(file), **options}, "data": data})


def values(study):
    return {name: value.tolist() for name, value in study.data.values.items()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1204", "1.204"),
        CLEAN.replace("1204.5", '"1,204.5"'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " "),
        "Scores of the club, by group,\n,,\n" + CLEAN,
        ("体力テストの結果\n\n" + CLEAN.replace("17", "１７")).encode("cp932"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", " , ").replace("-", "\N{MINUS SIGN}"),
        CLEAN.upper(),
        CLEAN.replace("3,none", "id,group,score\n3,none"),
    ],
)
def test_a_form_that_people_save(tmp_path, content):
    assert values(loaded(tmp_path, content)) == WANT


def test_other_formats_and_data_frames(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    frame = pd.read_csv(tmp_path / "clean.csv")
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"note": ["about"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="scores", startrow=2, index=False)
        book.sheets["scores"].merge_cells("B4:B5")
    frame.to_parquet(tmp_path / "table.parquet")
    frame.to_json(tmp_path / "records.json", orient="records")
    frame.to_json(tmp_path / "columns.json")
    (tmp_path / "lists.json").write_text(json.dumps(frame.to_dict("list")))
    for name in ("book.xlsx", "table.parquet", "records.json", "columns.json", "lists.json"):
        assert values(loaded(tmp_path, None, name=name)) == WANT
    assert values(load_study({"model": "two_sample", "data": GROUPS}, Overrides(data=frame))) == WANT


def test_a_gap_in_a_categorical_stays_a_gap_and_a_duration_is_no_number(tmp_path):
    frame = pd.DataFrame({"y": [1.0, 2, 4, 7, 8], "group": pd.Categorical(["a", None, "b", "a", "b"])})
    frame.to_parquet(tmp_path / "table.parquet")
    assert loaded(tmp_path, None, "anova", {}, "table.parquet").data.values["y"].tolist() == [1, 4, 7, 8]
    with pytest.raises(StudyError, match="not a number"):
        load_study({"model": "anova"}, Overrides(data=frame.assign(y=pd.to_timedelta(frame["y"], unit="s"))))


def test_other_columns_show_the_decimal_mark(tmp_path):
    assert values(loaded(tmp_path, "x\tw\n1.204\t1,5\n987\t2,25\n", "one_sample", {})) == {"x": [1204, 987]}


def test_a_common_label_is_no_summary(tmp_path):
    content = "group,y\n" + "high,1\nhigh,2\n" * 60 + "average,2\naverage,4\n" * 60
    assert loaded(tmp_path, content, "anova", {}).data.values["group"].levels == ("average", "high")


def test_one_column_with_decimal_commas(tmp_path):
    assert values(loaded(tmp_path, "x\n0,412\n1,208\n2\n", "one_sample", {})) == {"x": [0.412, 1.208, 2]}


@settings(max_examples=50)
@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5), st.sampled_from([",.", ";,", "\t.", "\t,"]))
def test_numbers_survive_any_separator_and_decimal_mark(tmp_path_factory, numbers, marks):
    numbers = [0.125, 7.5, *numbers]
    content = "".join(f"{i}{marks[0]}{str(x).replace('.', marks[1])}\n" for i, x in [("id", "x"), *enumerate(numbers)])
    assert values(loaded(tmp_path_factory.getbasetemp(), content, "jzs_one_sample", {})) == {"x": numbers}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("-3.25", "n.d."), r"line 3 \(column score\): 'n.d.' is not a number"),
        (CLEAN.replace("17", "17%"), "line 5.*not a number"),
        (CLEAN.replace("17", "1_7"), "line 5.*not a number"),
        (CLEAN.replace("17", "inf"), "line 5.*infinite"),
        (CLEAN.replace("club", "member"), "(?s)has 'club' in the column group.*'member', 'none'"),
        (CLEAN.replace("2,club", "2,Club"), "'club', 'Club' differ only by letter case"),
        (CLEAN.replace("2,club", "2,club."), "'club', 'club.' differ only"),
        (CLEAN.replace("score", "scores"), r"(?s)no column score.*Did you mean scores\?"),
        (CLEAN.replace("id", "score"), "are all called score"),
        (CLEAN.replace("0.5", "0,5"), "line 4.*4 cells"),
        ("group;score\nclub;1.204\nclub;3\nnone;5\nnone;17\n", "(?s)decimals or one in the thousands.*decimal"),
        (CLEAN + "Total,,1218.75\n", "line 6.*summary"),
        (CLEAN + "Mean (n = 4),,304.7\nSD,,600\nSource: made up,,\n", "summary"),
        (CLEAN.replace("score", "score,note").replace("4.5", '4.5,"late').replace("17", "17,ok"), "line 2.*swallows"),
        ("score group id\n1 club 7\n  club 8\n", "(?s)line 3.*blank"),
        ("", "empty"),
    ],
)
def test_a_table_that_cannot_be_read_without_guessing(tmp_path, content, words):
    with pytest.raises(StudyError, match=words):
        loaded(tmp_path, content)


def test_a_rare_label_that_holds_the_wanted_one_is_pointed_out(tmp_path):
    study = loaded(tmp_path, CLEAN + "5,club,2\n" * 20 + "6,<b>club</b>,1\n")
    assert study.warnings == ("The label '<b>club</b>' in group is not counted as 'club'.",)


def test_so_is_a_single_one_in_a_small_table(tmp_path):
    assert "'cl ub' in group is not counted" in loaded(tmp_path, CLEAN + "5,cl\tub,1\n").warnings[0]


def test_letter_case_as_the_user_states_it(tmp_path):
    content = "y,group\n1,AA\n2,Aa\n4, aa \n3,aa\n5,b\n"
    assert loaded(tmp_path, content, "anova", {}, letter_case="distinct").data.values["group"].levels == (
        "AA",
        "Aa",
        "aa",
        "b",
    )
    assert loaded(tmp_path, content, "anova", {}, letter_case="merge").data.values["group"].levels == ("AA", "b")


def test_one_number_in_two_spellings_is_not_silently_two_groups(tmp_path):
    content = "y,group\n1,0.5\n2,0.50\n4,.5\n3,1.5\n5,0.05\n"
    with pytest.raises(StudyError, match="differ only by how the number is written"):
        loaded(tmp_path, content, "anova", {})
    assert loaded(tmp_path, content, "anova", {}, letter_case="merge").data.values["group"].levels == (
        "0.05",
        "0.5",
        "1.5",
    )
    assert len(loaded(tmp_path, content, "anova", {}, letter_case="distinct").data.values["group"].levels) == 5


LONG = "id,time,score\na,before,1\nb,before,2\nc,before,4\nd,before,5\nc,after,7\na,after,3\nd,after,\nb,after,2.5\n"


def test_rows_are_paired_by_key_and_an_incomplete_pair_is_dropped_whole(tmp_path):
    study = loaded(tmp_path, LONG, "paired", VISITS, key="id")
    assert sorted(zip(*values(study).values(), strict=True)) == [(2.5, 2), (3, 1), (7, 4)]
    assert study.warnings == ("1 of 4 rows of after, before left out: no value in score.",)
    assert [{key: table[key] for key in ("read", "used", "dropped")} for table in study.data.tables] == [
        {"read": 8, "used": 6, "dropped": 2}
    ]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (LONG, {}, "never paired by position"),
        (LONG, {"key": "id", "missing": "error"}, "line 8.*missing"),
        (LONG.replace("d,after", "e,after"), {"key": "id"}, "only one of them has the id d, e"),
        (LONG.replace("d,after", "a,after"), {"key": "id"}, "key 'a' twice"),
    ],
)
def test_rows_that_cannot_be_paired(tmp_path, content, options, words):
    with pytest.raises(StudyError, match=words):
        loaded(tmp_path, content, "paired", VISITS, **options)


def test_independent_groups_side_by_side_keep_all_their_values(tmp_path):
    assert values(loaded(tmp_path, "x1,x2\n1,2\n3,5\n4,\n", data={})) == {"x1": [1, 3, 4], "x2": [2, 5]}


def test_every_result_describes_its_data():
    record = run({"model": "one_sample"}, data={"x": [1, np.nan, 2, 6]})
    assert record["data"]["variables"] == {"x": {"n": 3, "mean": 3, "sd": pytest.approx(7**0.5)}}
    assert "1 of 4 rows" in record["warnings"][0]


def test_a_table_that_would_be_ignored_is_refused(tmp_path):
    with pytest.raises(StudyError, match="table is not used"):
        load_study({"model": "one_sample", "data": {"x": [1, 2, 4]}}, Overrides(table=tmp_path / "mine.csv"))
