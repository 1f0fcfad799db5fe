"""The wanted columns of a table, whatever it was read from."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import Place, StudyError, listing, suggestion

type Cells = list[str] | NDArray[np.float64]  # a typed source gives numbers, with NaN where one is missing

_INVISIBLE = dict.fromkeys((0, 0x200B, 0xFEFF))


@dataclass(frozen=True)
class Table:
    """`columns` are by wanted name. `rows` are the numbers that the user sees. `sample` holds the first rows whole.

    `value_labels` give the words for a column's numbers, as SPSS and Stata keep them. `notes` become warnings.
    """

    name: str
    header: list[str]
    columns: dict[str, Cells]
    rows: NDArray[np.intp]
    delimiter: str = ""
    sample: Sequence[Sequence[str]] = ()
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of the columns whose type has any

    def column(self, name: str, at: Place | None) -> Cells:
        if name not in self.columns:
            raise StudyError(f"{self.name} has no column {name}.", suggestion(name, self.header, "columns"), at)
        return self.columns[name]

    def labelled(self, name: str, at: Place | None) -> Cells:
        cells = self.column(name, at)
        if not (words := self.value_labels.get(name)):
            return cells
        return [words.get(cell) or cell_text(cell) for cell in (cells if isinstance(cells, list) else cells.tolist())]

    def part(self, positions: NDArray[np.intp]) -> Table:
        columns: dict[str, Cells] = {
            name: [cells[i] for i in positions.tolist()] if isinstance(cells, list) else cells[positions]
            for name, cells in self.columns.items()
        }
        return replace(self, columns=columns, rows=self.rows[positions])


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())


def table_of_frame(frame: Any, wanted: Collection[str], name: str = "the data frame") -> Table:
    """From a pandas or Polars data frame, or a mapping of columns."""
    keys = list(getattr(frame, "columns", frame))
    header = [tidy(str(key)) for key in keys]
    given = {want: frame[keys[i]] for want, i in positions_in(header, wanted, name).items()}
    columns = {want: _cells(column) for want, column in given.items()}
    categories = {want: own for want, column in given.items() if (own := categories_of(column)) is not None}
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        raise StudyError("The columns differ in length.", "Fill the shorter ones with null.", Place(name))
    return Table(name, header, columns, np.arange(1, max(lengths, default=0) + 1), categories=categories)


def categories_of(column: Any) -> tuple[str, ...] | None:
    """If its type is categorical, in pandas, Polars or Arrow. They are listed if the type gives their order."""
    kind = getattr(column, "dtype", getattr(column, "type", ""))
    if not str(kind).lower().startswith(("categor", "enum", "dictionary")):
        return None
    listed = getattr(kind, "categories", None)
    return tuple(tidy(str(each)) for each in listed.to_list()) if hasattr(listed, "to_list") else ()  # type: ignore[union-attr]


def _cells(column: Any) -> Cells:
    if hasattr(column, "to_pylist") and column.null_count:  # NumPy would give a categorical's gap some other label
        column = column.to_pylist()
    array = np.asarray(column, dtype=object if isinstance(column, list) else None)
    array = array.astype(str) if array.dtype.kind in "mM" else array  # a date is not a count of nanoseconds
    exact = array.dtype.kind in "fb" or (array.dtype.kind in "iu" and np.abs(array).max(initial=0) < 2**53)
    return array.astype(float) if exact else [cell_text(cell) for cell in array.tolist()]


def cell_text(cell: Any) -> str:
    if isinstance(cell, Decimal):
        cell = int(cell) if cell.is_finite() and cell == int(cell) else float(cell)
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell)) if cell.is_integer() else f"{cell:.17e}"
    return "" if cell is None or str(cell) in ("<NA>", "NaT") else str(cell)


def positions_in(header: list[str], wanted: Collection[str], name: str) -> dict[str, int]:
    """An exact name wins; otherwise letter case is ignored."""
    positions: dict[str, int] = {}
    for want in wanted:
        found = [i for i, cell in enumerate(header) if cell == tidy(want)]
        found = found or [i for i, cell in enumerate(header) if cell.casefold() == tidy(want).casefold()]
        if len(found) > 1:
            cause = f"Columns {listing(i + 1 for i in found)} are all called {want}."
            raise StudyError(cause, "Rename all but one.", Place(name))
        positions |= dict.fromkeys([want], found[0]) if found else {}
    return positions
