"""Codes that stand for a missing value: those that the user declares, and those that look like one."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crossbayes.arrays import Array
from crossbayes.errors import Place, StudyError
from crossbayes.studies.schema import TableOptions
from crossbayes.studies.tables.cells import MISSING_LABELS, label_of, same_number
from crossbayes.studies.tables.table import Cells, Table

_NINES = [10.0**digits - 1 for digits in range(2, 10)] + [99.9, 99.99, 999.9, 999.99, 9999.9]
_LONG = [*_NINES, 777, 888, 997, 998, 7777, 8888, 9997, 9998]
_CODES = np.array([*_LONG, *(-code for code in _LONG), -9, -9.9, -9.99, -66, -77, -88, -97, -98])
_BESIDE_CODES = np.array([-8, -7, 77, 88, 97, 98])  # too often real to be refused, but they must not hide a code
_FAR = 1.5  # times the range of the other values
_ALL_POSITIVE_FROM = 20  # values, among which a lone negative code stands out however wide their range


def without_declared(table: Table, options: TableOptions) -> Table:
    """In every column but the key."""
    codes = [label_of(code) for code in options.missing_values or ()]

    def is_code(text: str) -> bool:
        return any(label_of(text).casefold() == code.casefold() or same_number(text, code) for code in codes)

    def blanked(cells: Cells) -> Cells:
        if not isinstance(cells, list):
            return np.where(np.isin(cells, [x for x in np.unique(cells).tolist() if is_code(str(x))]), np.nan, cells)
        found = set(filter(is_code, set(cells)))
        return ["" if cell in found else cell for cell in cells]

    columns = {name: blanked(cells) for name, cells in table.columns.items() if codes and name != options.key}
    return replace(table, columns=table.columns | columns)


def check_no_code(values: Array, table: Table, column: str, positions: NDArray[np.intp]) -> None:
    if not (suspect := np.isin(values, _CODES)).any():
        return
    rest = values[~suspect & ~np.isnan(values)]
    rest = plain if len(plain := rest[~np.isin(rest, _BESIDE_CODES)]) > 1 else rest
    if len(rest) < 2:
        return
    gap = np.maximum(rest.min() - values, values - rest.max())
    far = gap > _FAR * np.maximum(np.ptp(rest), np.abs(values) / 10)
    far |= (values < 0) & (rest.min() >= 0) & (len(rest) >= _ALL_POSITIVE_FROM)
    if (far := far & suspect).any():
        code = f"{values[far][0]:.10g}"
        cause = f"{code} looks like a code for a missing value: the others lie from {rest.min():g} to {rest.max():g}."
        cure = f"State under `table` what it is: missing_values: [{code}], or missing_values: [] if it is a real value."
        raise StudyError(cause, cure, Place(table.name, int(table.rows[positions[far][0]]), f"column {column}"))


def blank_levels(levels: Sequence[str], codes: NDArray[np.intp], options: TableOptions, at: Place | None) -> list[str]:
    """With "" for each label that means none. NA may be North America, if it looks like the others or is as common."""
    if broken := next(
        (level for level in levels if re.fullmatch(r"#(DIV/0|VALUE|REF|NUM|SPILL|CALC)!|#NAME\?|=[A-Z\[].*", level)),
        None,
    ):
        raise StudyError(f"{broken!r} is a spreadsheet's error, or a formula without a value.", "Correct the cell.", at)
    known = ["" if level.casefold() in MISSING_LABELS else level for level in levels]
    if "NA" not in levels or not any(known) or any(level[:1].isdigit() for level in known):
        return known
    counts, own = np.bincount(codes, minlength=len(levels)), levels.index("NA")
    is_common = counts[own] >= max(3, np.median(counts[[bool(level) for level in known]]) / 2)
    is_alike = all(re.fullmatch("[A-Z]{2,5}", level) for level in known if level)
    if not (is_common or is_alike) or "NA" in map(str, options.missing_values or ()):
        return known
    if options.missing_values is None:
        cure = "State under `table` which: missing_values: [NA], or missing_values: [] if it is a group."
        raise StudyError("The label NA could be a group or a missing value.", cure, at)
    return [*known[:own], "NA", *known[own + 1 :]]
