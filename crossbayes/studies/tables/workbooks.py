"""Reads a sheet of a workbook as its user sees it: with merged cells, error cells and hidden rows."""

import io
import re
import zipfile
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError

from crossbayes.errors import Place, StudyError, listing, suggestion
from crossbayes.models import limits
from crossbayes.studies.tables.layout import HEADER_WITHIN, best_header, from_rows
from crossbayes.studies.tables.table import Table, cell_text

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_HIDDEN = re.compile(rb'row [^<>]*hidden="(?:1|true)')
_FORMULA_WITHOUT_VALUE = re.compile(rb"(?:</(?:\w+:)?f>|<(?:\w+:)?f\b[^<>]*/>)\s*(?!\s|<(?:\w+:)?v>[^<])")


@dataclass
class _Extras:
    """What the cells' values do not show. Rows and columns count from zero; a merge is its top, bottom and column."""

    merges: list[tuple[int, int, int]] = field(default_factory=list)
    hidden: list[range] = field(default_factory=list)
    formulas: dict[tuple[int, int], str] = field(default_factory=dict)


def read_workbook(raw: bytes, name: str, suffix: str, sheet: str | None, wanted: Collection[str]) -> Table:
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw)) if suffix != ".xls" else None
        if archive and sum(part.file_size for part in archive.infolist()) > limits.UNPACKED_WORKBOOK_BYTES:
            cause = f"Unpacked, this is larger than the limit of {limits.UNPACKED_WORKBOOK_BYTES // 1_000_000:,} MB."
            raise StudyError(cause, "Save the table as CSV or Parquet.", Place(name))
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheet = _chosen(book, name, sheet, wanted)
        page = book.get_sheet_by_name(sheet, load_merged_cells=suffix != ".ods")
        cells: list[list[Any]] = page.to_python(skip_empty_area=False, preserve_errors=True)
        if archive and suffix == ".ods":
            extras = _of_ods(archive, sheet)
        else:
            extras = _of_xlsx(raw, archive, sheet) if archive and suffix != ".xlsb" else _Extras()
            extras.merges = [(top, bottom, left) for (top, left), (bottom, _) in page.merged_cell_ranges or ()]
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise StudyError(
            f"This is not a readable workbook: {error}.", "Save it again, or as CSV.", Place(name)
        ) from None
    return _table(cells, extras, name, wanted)


def _texts(cells: list[list[Any]]) -> list[list[str]]:
    return [[cell.value if isinstance(cell, CellError) else cell_text(cell) for cell in row] for row in cells]


def _chosen(book: CalamineWorkbook, name: str, sheet: str | None, wanted: Collection[str]) -> str:
    if sheet is None:
        tops = {
            each: book.get_sheet_by_name(each, load_merged_cells=False).to_python(False, HEADER_WITHIN)
            for each in book.sheet_names
        }
        named = {each: best_header(_texts(top), wanted)[0][0] for each, top in tops.items()}
        sheet, *others = [each for each, count in named.items() if count == max(named.values())]
        if others and named[sheet]:
            cause = f"The sheets {listing([sheet, *others])} all have the wanted columns."
            raise StudyError(cause, "Choose one with `sheet` under `table`.", Place(name))
    if sheet not in book.sheet_names:
        raise StudyError(f"There is no sheet {sheet}.", suggestion(sheet, book.sheet_names, "sheets"), Place(name))
    return sheet


def _table(cells: list[list[Any]], extras: _Extras, name: str, wanted: Collection[str]) -> Table:
    notes, width = [], max([len(cells[0]) if cells else 0, *(column + 1 for _, column in extras.formulas)])
    if extras.formulas:
        cells += [[] for _ in range(len(cells), max(extras.formulas)[0] + 1)]
        cells = [row + [""] * (width - len(row)) for row in cells]
    for (row, column), formula in extras.formulas.items():
        cells[row][column] = formula
    for top, bottom, column in (
        merge for merge in extras.merges if merge[0] < min(merge[1], len(cells)) and merge[2] < width
    ):
        for below in cells[top + 1 : bottom + 1]:
            below[column] = cells[top][column]
        if isinstance(cells[top][column], int | float):
            notes.append(f"In {name}, a number that is merged down a column counts in each of its rows.")
    table = from_rows(iter(_texts(cells)), name, wanted)
    read = set((table.rows - 1).tolist())
    if hidden := sum(row in read for rows in extras.hidden for row in range(rows.start, min(rows.stop, len(cells)))):
        notes.append(f"{name} has {hidden} hidden row{'s' * (hidden > 1)}, read like the others.")
    return replace(table, notes=(*table.notes, *dict.fromkeys(notes)))


def _of_xlsx(raw: bytes, archive: zipfile.ZipFile, sheet: str) -> _Extras:
    """calamine sees neither formulas nor hidden rows. openpyxl is far slower, so it is asked only if there are any."""
    sheets = (archive.read(part) for part in archive.namelist() if "worksheets/" in part)
    if not any(_HIDDEN.search(xml) or _FORMULA_WITHOUT_VALUE.search(xml) for xml in sheets):
        return _Extras()
    import openpyxl

    written, computed = (openpyxl.load_workbook(io.BytesIO(raw), data_only=values)[sheet] for values in (False, True))
    formulas = {
        (cell.row - 1, cell.column - 1): str(getattr(cell.value, "text", cell.value))
        for row in written.iter_rows()
        for cell in row
        # A formula that gives "" has a value, of the kind text.
        if cell.data_type == "f"
        and computed[cell.coordinate].value is None
        and computed[cell.coordinate].data_type == "n"
    }
    return _Extras([], [range(row - 1, row) for row, each in written.row_dimensions.items() if each.hidden], formulas)


def _of_ods(archive: zipfile.ZipFile, sheet: str) -> _Extras:
    """calamine gives no merges for this format (OpenDocument 1.2, part 1, chapter 9)."""
    extras, top = _Extras(), 0
    if not re.search(rb"rows-spanned|visibility=|formula=", content := archive.read("content.xml")):
        return extras
    page = next(
        each for each in ElementTree.fromstring(content).iter(f"{_ODS}table") if each.get(f"{_ODS}name") == sheet
    )
    for row in page.iter(f"{_ODS}table-row"):
        left, height = 0, int(row.get(f"{_ODS}number-rows-repeated", 1))
        if row.get(f"{_ODS}visibility", "visible") != "visible":
            extras.hidden.append(range(top, top + height))
        for cell in row:
            repeats = int(cell.get(f"{_ODS}number-columns-repeated", 1))
            if (span := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                extras.merges += [(top, top + span - 1, column) for column in range(left, left + repeats)]
            if (
                (formula := cell.get(f"{_ODS}formula"))
                and not len(cell)
                and not any("value" in key for key in cell.attrib)
            ):
                extras.formulas[top, left] = formula.removeprefix("of:")
            left += repeats
        top += height
    return extras
