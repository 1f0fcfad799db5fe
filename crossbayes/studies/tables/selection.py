"""Finds each variable that the model needs: a literal, or the chosen rows of a table's columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import Place, StudyError, listing, suggestion
from crossbayes.studies.document import Document
from crossbayes.studies.needs import Needs
from crossbayes.studies.schema import Selection, TableOptions, validated
from crossbayes.studies.tables import cells
from crossbayes.studies.tables.codes import blank_levels, check_no_code, without_declared
from crossbayes.studies.tables.formats import read_table
from crossbayes.studies.tables.table import Cells, Table, categories_of, table_of_frame


@dataclass(frozen=True)
class Variable:
    """Numbers with NaN, or labels with "", where a value is missing. `positions` are its rows within `table`."""

    name: str
    values: NDArray[Any]
    at: Place | None
    columns: tuple[str, ...]
    table: Table | None = None
    positions: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    where: Mapping[str, Any] = field(default_factory=dict)
    categories: tuple[str, ...] | None = None

    @property
    def missing(self) -> NDArray[np.bool_]:
        """By row and column."""
        lacking = np.isnan(self.values) if self.values.dtype.kind == "f" else self.values == ""
        return lacking.reshape(len(self.values), -1)


@dataclass(frozen=True)
class Sources:
    """Where data may come from. `table` is a path, a data frame, or a table that has been read."""

    entries: Mapping[str, Any]
    options: TableOptions
    table: Any
    document: Document


type Selections = dict[str, tuple[Selection, Place | None]]


def _selections(needs: Needs, sources: Sources) -> Selections:
    selections: Selections = {}
    for name, use in needs.names.items():
        if isinstance(entry := sources.entries.get(name), Mapping):
            selections[name] = _selection(name, entry, sources.document), sources.document.place("data", name)
        elif name not in sources.entries:
            selections[name] = Selection(column=name.strip("`")), use.at
    return selections


def split_table(needs: Needs, sources: Sources, column: str, warnings: list[str]) -> list[tuple[str, Table]]:
    """In the order in which the values first appear."""
    selections, at = _selections(needs, sources), sources.document.place("table")
    if sources.table is None or not selections or any(selection.file for selection, _ in selections.values()):
        cause = f"To be split by {column}, the study must take its rows from one table."
        raise StudyError(cause, "Name it under `table`, and give no variable a `file` of its own.", at)
    table = _tables(selections, sources, [column])[None]
    levels, codes = _groups(table.labelled(column, None), sources.options, Place(table.name, entry=f"column {column}"))
    groups: dict[str, list[NDArray[np.intp]]] = {}
    for level, rows in zip(
        levels, np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))), strict=False
    ):
        groups.setdefault(level, []).append(rows)
    if blank := groups.pop("", None):
        _without_a_label(table, column, np.concatenate(blank), sources.options, warnings)
    if not groups:
        raise StudyError(f"No row of {table.name} has a value in the column {column}.", "Check the table.", at)
    return [(level, table.part(np.sort(np.concatenate(rows)))) for level, rows in groups.items()]


def select_variables(needs: Needs, sources: Sources, warnings: list[str]) -> list[Variable]:
    selections = _selections(needs, sources)
    variables = [
        _literal(
            name, sources.entries[name], name in needs.numeric, sources.options, sources.document.place("data", name)
        )
        for name in needs.names
        if name not in selections
    ]
    tables = _tables(selections, sources)
    warnings += [note for table in tables.values() for note in table.notes]
    for name, (selection, at) in selections.items():
        table = tables.get(selection.file)
        if name not in sources.entries and (table is None or selection.column not in table.columns):
            if name in needs.optional:
                continue
            known = [*needs.defined, *sources.entries, *(table.header if table else ())]
            where = "under `data`" if table is None else f"under `data`, nor a column of {table.name}"
            raise StudyError(
                f"{name} is not defined in the model, nor {where}.", suggestion(name, sorted(known), "names"), at
            )
        if table is None:
            raise StudyError(f"{name} selects from a table, but there is none.", "Add `table: FILE`.", at)
        is_open = name in needs.either and selection.column not in table.categories
        numeric = name in needs.numeric or (is_open and _holds_a_number(table, selection, at))
        try:
            variables.append(_selected(name, selection, table, numeric, sources.options, at, warnings))
        except StudyError as error:
            more = needs.if_labels.format(name) if numeric else ""
            raise StudyError(error.cause, f"{error.cure} {more}".strip(), error.at) from None
    return variables


def header_of(sources: Sources) -> list[str]:
    """The names of all the data."""
    table = _tables({}, sources, whole=True).get(None)
    return list(dict.fromkeys([*(name.strip("`") for name in sources.entries), *(table.header if table else ())]))


def _holds_a_number(table: Table, selection: Selection, at: Place | None) -> bool:
    if not isinstance(column := table.labelled(_columns(selection)[0], at), list):
        return True
    levels = map(cells.label_of, dict.fromkeys(column))
    return any(re.fullmatch(r"[-+−]?[\d.,]*\d(e[-+]?\d+)?", level, re.IGNORECASE) for level in levels)


def _selection(name: str, entry: Mapping[str, Any], document: Document) -> Selection:
    selection = validated(Selection, entry, document, ("data", name))
    if selection.column is not None and selection.columns is not None:
        raise StudyError(f"{name} has both `column` and `columns`.", "Keep one.", document.place("data", name))
    return (
        selection if selection.columns or selection.column else selection.model_copy(update={"column": name.strip("`")})
    )


def _columns(selection: Selection) -> list[str]:
    return selection.columns or [str(selection.column)]


def _tables(
    selections: Selections, sources: Sources, more: Sequence[str] = (), whole: bool = False
) -> dict[str | None, Table]:
    wanted: dict[str | None, list[str]] = {None: []} if whole else {}
    for selection, _ in selections.values():
        wanted.setdefault(selection.file, [sources.options.key] if sources.options.key else [])
        wanted[selection.file] += [*_columns(selection), *selection.where, *more]
    tables = {}
    for file, names in wanted.items():
        source = sources.table if file is None else sources.document.folder / file
        at = next(
            (at for selection, at in selections.values() if selection.file == file and file),
            sources.document.place("table"),
        )
        if isinstance(source, Path):
            tables[file] = without_declared(
                read_table(source, sources.options, dict.fromkeys(names), at), sources.options
            )
        elif isinstance(source, Table):
            tables[file] = source
        elif source is not None:
            tables[file] = without_declared(table_of_frame(source, dict.fromkeys(names)), sources.options)
    return tables


def _literal(name: str, entry: Any, numeric: bool, options: TableOptions, at: Place) -> Variable:
    entry = entry.filled(np.nan) if isinstance(entry, np.ma.MaskedArray) and entry.dtype.kind == "f" else entry
    given = np.asarray(
        entry.tolist() if isinstance(entry, np.ma.MaskedArray) else entry,
        dtype=None if hasattr(entry, "dtype") else object,
    )
    if given.ndim > 2 or given.size == 0 or entry is None:
        cure = "Give a number, a list, a list of equally long lists, or `column: NAME`."
        raise StudyError(f"{name} is {'nested too deeply' if given.ndim > 2 else 'empty'}.", cure, at)
    if given.dtype.kind in "fiub":
        values = given.astype(float)
    else:
        items = [None if str(item) in ("<NA>", "NA", "nan") else item for item in given.ravel().tolist()]
        odd = [item for item in items if not isinstance(item, int | float | np.number | np.bool_ | None)]
        if any(isinstance(item, list | dict | tuple | np.ndarray) for item in odd):
            raise StudyError(f"The rows of {name} are not all lists of one length.", "Make them alike.", at)
        if odd and (numeric or given.ndim != 1):
            cure = (
                "Write numbers in brackets, as [1.5, 2], or name a column: {column: NAME}. Labels serve as in a[group]."
            )
            raise StudyError(f"{name} is used as a number, but it holds {str(odd[0])[:60]!r}.", cure, at)
        if odd:
            texts = [
                str(text) if item is not None or str(text) == "NA" else ""
                for item, text in zip(items, given, strict=True)
            ]
            return Variable(name, _labels(texts, options, at), at, (name,), categories=categories_of(entry))
        values = np.array(items, dtype=float).reshape(given.shape)
    if np.isinf(values).any() or (values.ndim == 0 and np.isnan(values)):
        raise StudyError(f"{name} holds a value that is not finite.", "Correct it.", at)
    return Variable(name, values, at, (name,), categories=categories_of(entry))


def _groups(column: Cells, options: TableOptions, at: Place | None) -> tuple[list[str], NDArray[np.intp]]:
    levels, codes = cells.labels(column)
    return blank_levels(cells.settled_case(levels, options, at, cells.as_a_group), codes, options, at), codes


def _labels(column: Any, options: TableOptions, at: Place | None) -> NDArray[Any]:
    """Whole numbers if every label is one, so that they sort as numbers and can serve as positions or sizes."""
    levels, codes = _groups(column, options, at)
    if all(level.removeprefix("-").isdecimal() and len(level) < 16 for level in levels if level):
        return np.array([float(level or "nan") for level in levels])[codes]
    return np.array(levels)[codes]


def _selected(
    name: str,
    selection: Selection,
    table: Table,
    numeric: bool,
    options: TableOptions,
    at: Place | None,
    warnings: list[str],
) -> Variable:
    matches = np.ones(len(table.rows), dtype=bool)
    for column, wanted in selection.where.items():
        matches &= _matching(table, column, wanted if isinstance(wanted, list) else [wanted], options, at, warnings)
    positions = np.flatnonzero(matches)
    if not len(positions):
        cause = (
            f"No row of {table.name} meets all the conditions of {name}."
            if selection.where
            else f"{table.name} has no rows."
        )
        raise StudyError(cause, "Check the table.", at)
    if numeric or selection.columns:
        values = np.column_stack(
            [cells.numbers(table, column, positions, options, at) for column in _columns(selection)]
        )
        values = values if selection.columns else values[:, 0]
    else:
        texts = table.labelled(_columns(selection)[0], at)
        values = _labels(
            [str(texts[i]) for i in positions], options, Place(table.name, entry=f"column {selection.column}")
        )
    if options.missing_values is None and values.dtype.kind == "f":
        for column, own in zip(_columns(selection), values.reshape(len(values), -1).T, strict=True):
            check_no_code(own, table, column, positions)
    return Variable(
        name,
        values,
        at,
        tuple(_columns(selection)),
        table,
        positions,
        selection.where,
        table.categories.get(str(selection.column)),
    )


def _matching(
    table: Table, column: str, wanted: list[Any], options: TableOptions, at: Place | None, warnings: list[str]
) -> NDArray[np.bool_]:
    levels, codes = cells.labels(table.labelled(column, at))
    words = {cells.label_of(value): cells.label_of(word) for value, word in table.value_labels.get(column, {}).items()}
    chosen: list[int] = []
    for label in (each if each in words.values() else words.get(each, each) for each in map(cells.label_of, wanted)):
        spellings = {cells.folded(label), {"true": "1", "false": "0"}.get(label, label)}
        found = [i for i, level in enumerate(levels) if cells.folded(level) in spellings]
        if not found or (
            "." in label and label not in wanted
        ):  # 0.5 may be written 0,50; but 1,000 is not taken for 1 while there is a 1
            found = [i for i, level in enumerate(levels) if i in found or cells.same_number(level, label)]
        if options.letter_case == "distinct":
            found = [i for i in found if levels[i] == label or cells.folded(levels[i]) != cells.folded(label)]
        cells.settled_case([levels[i] for i in found], options, Place(table.name, entry=f"column {column}"))
        if not found:
            cure = f"The column holds: {listing(map(repr, sorted(levels)), 20)}."
            raise StudyError(f"No row of {table.name} has {label!r} in the column {column}.", cure, at)
        chosen += found
        # A label that is as common as the wanted one is a group of its own; a rare one that holds it is a slip.
        counts = np.bincount(codes)
        for i in np.flatnonzero(counts <= max(counts[found].sum() / 10, 1)):
            if (
                i not in found
                and len(label) > 2
                and label.casefold().replace(" ", "") in levels[i].casefold().replace(" ", "")
            ):
                warnings.append(f"The label {levels[i]!r} in {column} is not counted as {label!r}.")
    is_chosen = np.bincount(np.array(chosen, dtype=int), minlength=len(levels)) > 0
    is_blank = np.array([level.casefold() in cells.MISSING_LABELS for level in levels], dtype=bool) & ~is_chosen
    _without_a_label(table, column, np.flatnonzero(is_blank[codes]), options, warnings)
    return is_chosen[codes]


def _without_a_label(
    table: Table, column: str, rows: NDArray[np.intp], options: TableOptions, warnings: list[str]
) -> None:
    if count := len(rows):
        if options.missing == "error":
            at = Place(table.name, int(table.rows[rows.min()]), f"column {column}")
            raise StudyError("This value is missing.", "Fill it in, or set missing: drop.", at)
        warnings.append(f"{count} row{'s' * (count > 1)} of {table.name} left out: no value in the column {column}.")
