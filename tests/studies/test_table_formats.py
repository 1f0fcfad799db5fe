"""Tables from R, SPSS, Stata, survey tools and workbooks; and codes for missing values."""

import bz2
import gzip
import lzma
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata

from crossbayes import StudyError
from crossbayes.models import limits
from tests.studies.test_tables import CLEAN, WANT, loaded, values

FRAME = pd.DataFrame({"group": ["club", "club", "none", "none"], "score": [1204.5, -3.25, 0.5, 17]})
PRINTED = "  group  score \n1  club 1204.5\n2  club  -3.25\n3  none    0.5\n4  none     17\n"


def column(tmp_path, cells, **options):
    return loaded(tmp_path, "\n".join(map(str, ["x", *cells])), "one_sample", {}, **options)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (PRINTED, "row names"),
        (CLEAN.removeprefix("id,"), "row names"),
        ('"group" "score"\n"a b" "club" 1204.5\n"c" "club" -3.25\n"d" "none" 0.5\n"e" "none" 17\n', "row names"),
        (CLEAN.replace(",", "\t").replace("2\tclub\t", "2  club \t "), None),
        (CLEAN.replace("\n", ",\n").replace("score,", "score"), None),
        (CLEAN.replace("score\n", "score\nPerson,1. Which group?,Points\n"), "start at row 3"),
        (CLEAN.replace("score\n", "score\nPerson,Which group?,Points\n{a},{b},{c}\n"), "start at row 4"),
    ],
)
def test_layouts(tmp_path, content, note):
    study = loaded(tmp_path, content)
    assert values(study) == WANT
    assert [note in warning for warning in study.warnings] == [True] * bool(note)


def test_one_printed_column_is_not_read_as_thousands(tmp_path):
    assert values(column(tmp_path, ["1 204", "2 315", "3 100"])) == {"x": [204, 315, 100]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("3,none,", "3,"), "line 4.*2 cells"),
        (CLEAN.replace("1204.5", "pending"), "line 2.*not a number"),
        (CLEAN.replace("id,group,score", "group,score,"), "may be shifted"),
        (bytes(range(256)), "unsupported"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
    ],
)
def test_refusals(tmp_path, content, words):
    with pytest.raises(StudyError, match=words) as refusal:
        loaded(tmp_path, content)
    assert str(refusal.value).replace("\n", "").isprintable()


def test_packed_files(tmp_path, monkeypatch):
    for ending, library in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        assert values(loaded(tmp_path, library.compress(CLEAN.encode()), name=f"table.csv.{ending}")) == WANT
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("scores.json", FRAME.to_json())
    assert values(loaded(tmp_path, None, name="table.zip")) == WANT
    monkeypatch.setattr(limits, "TABLE_FILE_BYTES", 1000)
    with pytest.raises(StudyError, match="Unpacked"):
        loaded(tmp_path, gzip.compress(CLEAN.encode() * 100), name="table.csv.gz")


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_value_labels_and_declared_missing_values(tmp_path, ending):
    labels, name = {"group": {1: "club", 2: "none"}, "score": {17: "top"}}, f"table.{ending}"
    frame = pd.DataFrame({"group": [1, 1, 2, 2, 2], "score": [*FRAME["score"], 98 if ending == "sav" else "a"]})
    if ending == "sav":
        pyreadstat.write_sav(frame, tmp_path / name, variable_value_labels=labels, missing_ranges={"score": [98]})
    else:
        pyreadstat.write_dta(frame, tmp_path / name, variable_value_labels=labels, missing_user_values={"score": ["a"]})
    assert values(loaded(tmp_path, None, name=name)) == WANT
    by_code = {f"x{code}": {"column": "score", "where": {"group": code}} for code in (1, 2)}
    assert values(loaded(tmp_path, None, data=by_code, name=name)) == WANT
    assert loaded(tmp_path, None, "anova", {"y": {"column": "score"}}, name).data.values["group"].levels == (
        "club",
        "none",
    )


def test_an_r_frame_with_a_factor(tmp_path):
    rdata.write_rds(tmp_path / "table.rds", FRAME.astype({"group": "category"}))
    assert values(loaded(tmp_path, None, name="table.rds")) == WANT


@pytest.mark.parametrize("ending", ["sav", "dta", "rds", "xlsx", "ods", "zip"])
def test_text_under_a_binary_ending(tmp_path, ending):
    with pytest.raises(StudyError, match=r"not a readable|damaged"):
        loaded(tmp_path, CLEAN, name=f"table.{ending}")


def test_a_parquet_decimal_is_a_number_whatever_the_mark(tmp_path):
    pd.DataFrame({"x": [Decimal("1.204"), Decimal("2.000"), Decimal("0.125")]}).to_parquet(tmp_path / "t.parquet")
    assert values(loaded(tmp_path, None, "one_sample", {}, "t.parquet", decimal=",")) == {"x": [1.204, 2, 0.125]}


@pytest.mark.parametrize(
    ("rest", "code"), [([21, 25, 19], -999), ([1, 5, 3, 98], 99), ([1, 7, 4], -9), (list(range(0, 100, 4)), -9)]
)
def test_a_conventional_code_is_refused_until_it_is_stated(tmp_path, rest, code):
    with pytest.raises(StudyError, match=rf"(?s)line 2.*missing_values: \[{code}\]"):
        column(tmp_path, [code, *rest])
    assert values(column(tmp_path, [f"{code}.0", *rest], missing_values=[code])) == {"x": rest}
    assert values(column(tmp_path, [code, *rest], missing_values=[])) == {"x": [code, *rest]}


@pytest.mark.parametrize("cells", [[60, 85, 99, 72], [100, 100, 99], [-9, 3, -4, 8], [0, 1, 2, 9]])
def test_an_ordinary_value_is_no_code(tmp_path, cells):
    assert values(column(tmp_path, cells)) == {"x": cells}


def test_other_ways_to_be_missing(tmp_path):
    cells = [3, "#NULL!", 1, ".a", "", "refused", 2, ""]
    study = column(tmp_path, cells, missing_values=["Refused"])
    assert values(study) == {"x": [3, 1, 2]}
    assert study.warnings[0].startswith("4 of 7 rows")


def test_a_group_called_na(tmp_path):
    def levels(content, **options):
        return loaded(tmp_path, content, "anova", {}, **options).data.values["group"].levels

    regions = "y,group\n1,EU\n2,NA\n4,AS\n3,EU\n7,AS\n"
    with pytest.raises(StudyError, match="NA could be a group"):
        levels(regions)
    assert levels(regions, missing_values=[]) == ("AS", "EU", "NA")
    assert levels(regions, missing_values=["NA"]) == ("AS", "EU")
    assert levels(regions.replace("EU", "club").replace("AS", "none")) == ("club", "none")


def workbook(tmp_path, change):
    book = openpyxl.Workbook()
    for row in [["group", "y"], [1, 2.5], [None, 4], [2, 3], [2, 7]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    change(book.active)
    book.save(tmp_path / "book.xlsx")
    return loaded(tmp_path, None, "anova", {}, "book.xlsx")


def test_merged_numbers_and_hidden_rows(tmp_path):
    study = workbook(tmp_path, lambda page: setattr(page.row_dimensions[4], "hidden", True))
    assert values(study) == {"y": [2.5, 4, 3, 7], "group": [1, 1, 2, 2]}
    assert any("1 hidden row" in warning for warning in study.warnings)


@pytest.mark.parametrize(("place", "content"), [("B3", "#DIV/0!"), ("B5", "=B4+1"), ("A4", "#REF!"), ("B6", "=B4+1")])
def test_error_cells_and_formulas_without_a_value(tmp_path, place, content):
    with pytest.raises(StudyError) as refusal:
        workbook(tmp_path, lambda page: page.__setitem__(place, content))
    assert content in str(refusal.value)


def test_merges_and_hidden_rows_in_ods(tmp_path):
    def cell(value, more=""):
        kind = 'value-type="string"' if isinstance(value, str) else f'value-type="float" office:value="{value}"'
        return f"<table:table-cell {more} office:{kind}><text:p>{value}</text:p></table:table-cell>"

    merged, covered = 'table:number-rows-spanned="2"', "<table:covered-table-cell/>"
    rows = [cell("group") + cell("score")]
    for i, (label, score) in enumerate(FRAME.itertuples(index=False)):
        rows.append((covered if i % 2 else cell(label, merged)) + cell(score))
    marks = np.where(np.arange(5) == 2, 'table:visibility="filter"', "")
    body = "".join(f"<table:table-row {mark}>{row}</table:table-row>" for mark, row in zip(marks, rows, strict=True))
    spaces = " ".join(
        f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{key}:1.0"' for key in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<office:spreadsheet><table:table table:name="s">{body}</table:table></office:spreadsheet>'
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body>{sheet}</office:body></office:document-content>",
        )
    study = loaded(tmp_path, None, name="book.ods")
    assert values(study) == WANT
    assert "1 hidden row" in study.warnings[0]
