"""Splits text into cells, by whichever sign gives a header with the wanted columns."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from crossbayes.errors import Place, StudyError
from crossbayes.studies.tables import layout
from crossbayes.studies.tables.table import Table

_SAMPLE = 100_000  # characters


@dataclass(frozen=True, order=True)
class _Fit:
    """How well a sign splits the first rows."""

    named: int
    filled: int
    even: bool
    row_names: bool
    numbered: bool


def read_delimited(text: str, name: str, delimiter: str | None, wanted: Collection[str]) -> Table:
    try:
        delimiter = delimiter or _delimiter(text, wanted)
        if '"' in text:
            _check_quotes(_rows(text, delimiter), delimiter, name)
        return layout.from_rows(_rows(text, delimiter), name, wanted, delimiter)
    except csv.Error as error:
        raise StudyError(
            f"This is not a readable table: {error}.", "Look for an unclosed quote.", Place(name)
        ) from None


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """A space stands for any run of spaces and tabs."""
    lines = io.StringIO(text, newline="")
    plain = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(plain if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True)


def _fit(text: str, delimiter: str, wanted: Collection[str]) -> _Fit:
    first = list(islice(_rows(text[:_SAMPLE], delimiter), layout.HEADER_WITHIN))
    first = first[: max(len(first) - 1, 1)] if len(text) > _SAMPLE else first or [[]]  # the last may be cut short
    score, position = layout.best_header(first, wanted)
    names, below = first[position], [row for row in first[position + 1 :] if layout.filled_width(row)]
    even = all(layout.filled_width(names) <= len(row) and layout.filled_width(row) <= len(names) for row in below)
    row_names = layout.has_row_names(names, below)
    return _Fit(*score, even, row_names, row_names and layout.is_numbered(below))


def _delimiter(text: str, wanted: Collection[str]) -> str:
    """Spaces stand inside cells too, so they must give even rows and do better than any other sign."""
    fits = {sign: _fit(text, sign, wanted) for sign in ",\t;|"}
    sign = max(fits, key=fits.__getitem__)
    best, spaces = fits[sign], _fit(text, " ", wanted)
    better = spaces.named > best.named or (spaces.named == best.named > 0 and (spaces.numbered or not best.even))
    # With no other sign in the header, ragged rows are refused for what they are.
    return " " if better and (spaces.even or spaces.row_names or not best.named) else sign


def _check_quotes(rows: Iterator[list[str]], delimiter: str, name: str) -> None:
    """A stray quote turns the rows after it into one cell. A note over several lines does not look like rows."""
    for number, row in enumerate(rows, 1):
        for cell in (cell for cell in row if "\n" in cell):
            _, *lines = cell.splitlines()
            whole = [line for line in lines if line.count(delimiter) == len(row) - 1 and line[:1] != " "]
            if whole and any(char.isdigit() for char in whole[0]):
                cause = "A quotation mark here swallows the rows below it."
                raise StudyError(cause, "Close it or remove it.", Place(name, number))
