"""Finds the header and the observations among rows of text. The wanted names show which row is the header."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from crossbayes.errors import Place, StudyError
from crossbayes.studies.tables.cells import is_missing
from crossbayes.studies.tables.table import Table, positions_in, tidy

type Rows = Sequence[Sequence[str]]

HEADER_WITHIN = 100  # rows
_MOST_DESCRIPTIONS = 2  # rows
_SUMMARY_ROWS = "total|totals|grand total|sum|mean|average|sd|std|median|summe|gesamt|合計|平均|計".split("|")
_LIKE_A_VALUE = re.compile(r"[<>~≤≥$€£]?\s?[-+\N{MINUS SIGN}]?[\d.,' ]{0,40}\d(?:[eE][-+]?\d+)?\s?\S{0,4}|[#=].*")


def _header_score(row: Sequence[str], wanted: Collection[str]) -> tuple[int, int]:
    cells = [tidy(cell).casefold() for cell in row]
    return sum(tidy(want).casefold() in cells for want in wanted), sum(map(bool, cells))


def best_header(first: Rows, wanted: Collection[str]) -> tuple[tuple[int, int], int]:
    """The score and the position of the row that names the most wanted columns; then the fullest; then the first."""
    scores = [_header_score(row, wanted) for row in first] or [(0, 0)]
    most = max(named for named, _ in scores)
    position = next(i for i, score in enumerate(scores) if score == max(scores) or (score[0] == most and score[1] > 1))
    return scores[position], position


def filled_width(row: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)


def has_row_names(names: Sequence[str], below: Rows) -> bool:
    """Whether each row begins with a name of its own under no heading, as R writes a data frame."""
    rows = [row for row in below if filled_width(row) and row != names]
    one_more = all(len(row) == len(names) + 1 for row in rows) and any(filled_width(row) > len(names) for row in rows)
    return one_more and len({row[0] for row in rows}) == len(rows)


def is_numbered(below: Rows) -> bool:
    firsts = [row[0].strip() for row in below if filled_width(row)]
    return len(firsts) > 2 and any(firsts == [str(start + i) for i in range(len(firsts))] for start in (0, 1))


def from_rows(rows: Iterator[Sequence[str]], name: str, wanted: Collection[str], delimiter: str = "") -> Table:
    first = list(islice(rows, HEADER_WITHIN))
    if not any(map(any, first)):
        raise StudyError("The table is empty.", "Give it a row of column names, and the data below.", Place(name))
    position, notes = best_header(first, wanted)[1], []
    names, start = list(first[position]), position + 1
    header = [tidy(cell) for cell in names]
    if has_row_names(names, first[start:]):
        header = ["", *header]
        notes.append(f"The header of {name} is one cell short, so its first column is taken for row names.")
    positions = positions_in(header, wanted, name)
    if 0 in positions.values() and not header[-1] and is_numbered(first[start:]):
        _check_not_shifted(header, first[start:], Place(name, start))
    if skipped := _descriptions(first[start:]):
        notes.append(
            f"In {name}, the descriptions under the header are skipped: the data start at row {start + skipped + 1}."
        )
        start += skipped
    columns: dict[str, list[str]] = {want: [] for want in positions}
    fills, numbers = [(columns[want].append, i) for want, i in positions.items()], []
    last: deque[Sequence[str]] = deque(maxlen=HEADER_WITHIN)
    width = len(header)
    for number, row in _observations(enumerate(chain(first[start:], rows), start + 1), names):
        if len(row) != width and positions:
            row = _fitted(row, header, delimiter, Place(name, number))
        for append, i in fills:
            append(row[i])
        numbers.append(number)
        last.append(row)
    _check_no_summary(list(last), first[start:], numbers, name)
    header = [cell for cell in header if cell]
    return Table(name, header, dict(columns), np.array(numbers), delimiter, first[start:], notes=tuple(notes))


def _observations(rows: Iterator[tuple[int, Sequence[str]]], names: list[str]) -> Iterator[tuple[int, Sequence[str]]]:
    """An empty row is none, except between the values of a single column, where it is a missing one."""
    is_single, gaps = sum(bool(name.strip()) for name in names) == 1, []
    for number, row in rows:
        if not "".join(row).strip():
            if is_single:
                gaps.append(number)
        elif row != names:
            if gaps:
                yield from ((gap, [""] * len(row)) for gap in gaps)
                gaps = []
            yield number, row


def _fitted(row: Sequence[str], header: list[str], delimiter: str, at: Place) -> Sequence[str]:
    """Only empty cells past the last heading may come or go."""
    if filled_width(header) <= len(row) and filled_width(row) <= len(header):
        return row
    cause = f"This row has {len(row)} cell{'s' * (len(row) > 1)}, but the header has {len(header)} cells."
    if len(row) > len(header):
        raise StudyError(cause, "Put quotes around a cell that holds the separator, or state the `delimiter`.", at)
    cure = (
        "Spaces do not show which is blank: write NA in it."
        if delimiter == " "
        else "Give it a cell, empty or not, for each column."
    )
    raise StudyError(cause, f"{cure} If the row is a note, delete it.", at)


def _check_not_shifted(header: list[str], below: Rows, at: Place) -> None:
    if all(filled_width(row) == len(header) for row in below if filled_width(row)):
        cause = (
            f"The column {header[0]} holds the rows' numbers, and the last has no heading: the header may be shifted."
        )
        raise StudyError(cause, "Give every column a heading.", at)


def _descriptions(below: Rows) -> int:
    """How many of the first rows hold words above numbers, and nothing that a later row holds too."""
    rest = [row for row in below[_MOST_DESCRIPTIONS:] if filled_width(row)]
    for count, row in enumerate(below[:_MOST_DESCRIPTIONS] if rest else ()):
        words = {i: cell.strip() for i, cell in enumerate(row) if not is_missing(cell)}
        columns = [[other[i].strip() for other in rest if i < len(other) and not is_missing(other[i])] for i in words]
        if (
            any(map(_LIKE_A_VALUE.fullmatch, words.values()))
            or any(word in column for word, column in zip(words.values(), columns, strict=True))
            or not any(column and all(map(_LIKE_A_VALUE.fullmatch, column)) for column in columns)
        ):
            return count
    return _MOST_DESCRIPTIONS if rest else 0


def _check_no_summary(last: list[Sequence[str]], first: Rows, numbers: list[int], name: str) -> None:
    """One of the last rows has a word such as Total or Mean (n = 9) in a column where no other row nearby has it."""
    for back, row in enumerate(last[:-6:-1], 1):
        for i, cell in enumerate(row):
            if tidy(cell).casefold().split("(")[0].strip(" :") in _SUMMARY_ROWS:
                same = {id(other) for other in (*last, *first) if list(other[i : i + 1]) == [cell]}
                if len(same) == 1:
                    cause = f"The row {cell!r} looks like a summary of the rows above."
                    raise StudyError(
                        cause, "Delete it, or rename it if it is an observation.", Place(name, numbers[-back])
                    )
