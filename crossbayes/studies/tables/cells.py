"""Turns a table's cells into numbers or labels, and refuses to guess."""

import math
import re
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbayes.arrays import Array
from crossbayes.errors import Place, StudyError, listing
from crossbayes.studies.schema import TableOptions
from crossbayes.studies.tables.table import Cells, Table, tidy

MISSING_LABELS = ("", "na", "n/a", "#n/a", "nan", "null", "#null!")
_STATA = tuple(f".{letter}" for letter in string.ascii_lowercase)
_WORDS = dict.fromkeys((*MISSING_LABELS, *_STATA, ".", "-", "none"), np.nan) | {"true": 1.0, "false": 0.0}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[ '’{other}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    """Among numbers."""
    return math.isnan(_WORDS.get(cell.strip().casefold(), 0))


def same_number(cell: str, label: str) -> bool:
    try:
        return float(cell.replace(",", ".")) == float(label)
    except ValueError:
        return False


def numbers(table: Table, column: str, chosen: NDArray[np.intp], options: TableOptions, at: Place | None) -> Array:
    """The chosen rows of a column, with NaN where a value is missing."""
    cells = table.column(column, at)
    if isinstance(cells, list):
        texts = cells if len(chosen) == len(cells) else [cells[i] for i in chosen]
        values = _plain_numbers(texts, table, options)
        if values is None:
            values = _written_numbers(texts, table, column, table.rows[chosen], options)
    else:
        values = cells[chosen]
    if np.isinf(values).any():
        at = Place(table.name, int(table.rows[chosen][np.isinf(values)][0]), f"column {column}")
        raise StudyError("This value is infinite.", "Correct it, or leave the cell empty.", at)
    return values


def _plain_numbers(texts: list[str], table: Table, options: TableOptions) -> Array | None:
    """The quick way, where a point can only be a decimal point."""
    usual = "," if table.delimiter == ";" else _decimal_mark(list(chain(*table.sample))) or "."
    if (options.decimal or usual) == "." and "_" not in "".join(texts):
        with suppress(ValueError):
            return np.array(texts, dtype=float)
    return None


def _written_numbers(
    texts: list[str], table: Table, column: str, rows: NDArray[np.intp], options: TableOptions
) -> Array:
    cleaned = {text: text.strip() if text.isascii() else _cleaned(text) for text in dict.fromkeys(texts)}

    def place(text: str) -> Place:
        return Place(table.name, int(rows[texts.index(text)]), f"column {column}")

    mark = options.decimal or _decimal_mark(list(cleaned.values())) or _decimal_mark(list(chain(*table.sample)))
    unclear = next((text for text, clean in cleaned.items() if _AMBIGUOUS.fullmatch(clean)), None)
    if not mark and unclear and ("," in unclear or table.delimiter == ";"):
        cause = f"{unclear!r} could be a number with decimals or one in the thousands."
        raise StudyError(cause, 'State the decimal mark under `table`: decimal: "," or decimal: ".".', place(unclear))
    mark = mark or "."
    meanings, strip = {}, str.maketrans({**dict.fromkeys(" '’.,"), mark: "."})
    for text, clean in cleaned.items():
        if _FORMS[mark].fullmatch(clean):
            meanings[text] = float(clean.translate(strip))
        elif clean.casefold() in _WORDS:
            meanings[text] = _WORDS[clean.casefold()]
        elif re.fullmatch(r"-?\d\.\d{17}e[-+]\d+", clean):  # a cell that a workbook holds as a number
            meanings[text] = float(clean)
        else:
            cure = (
                f"Write it as a plain number with the decimal mark {mark!r}, or leave the cell empty if it is missing."
            )
            if clean.startswith("="):
                cure = "It is a formula without a value. Open the workbook in a spreadsheet program, and save it."
            raise StudyError(f"{text!r} is not a number.", cure, place(text))
    return np.array([meanings[text] for text in texts])


def _cleaned(text: str) -> str:
    """Full-width digits become plain ones, but a superscript or a fraction is not passed off as a digit."""
    if any(char.isnumeric() and not char.isdecimal() for char in text):
        return text
    return tidy(text).replace("\N{MINUS SIGN}", "-")


def _decimal_mark(texts: Sequence[str]) -> str | None:
    """The mark that the first telling cell needs."""
    for text in texts:
        fitting = [mark for mark, form in _FORMS.items() if form.fullmatch(text.strip())]
        if len(fitting) == 1:
            return fitting[0]
    return None


def label_of(value: Any) -> str:
    """A whole number has one spelling, whether it was written 3, 3.0 or 03; so has a truth value."""
    text = tidy(str(value))
    if text.casefold() in ("true", "false"):
        return text.casefold()
    if whole := re.fullmatch(r"(-?)0*(\d+)(?:[.,]0{1,2})?", text, re.ASCII):
        return whole[1] + whole[2]
    return repr(float(text.replace(",", "."))) if re.fullmatch(r"-?\d\.\d{17}e[-+]\d+", text) else text


def labels(cells: Cells) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct labels, and each row's position among them. Stray spaces make no new label."""
    texts = cells if isinstance(cells, list) else [str(cell) for cell in cells.tolist()]
    spellings = {text: label_of(text) for text in dict.fromkeys(texts)}
    order = {label: i for i, label in enumerate(dict.fromkeys(spellings.values()))}
    codes = {text: order[label] for text, label in spellings.items()}
    return list(order), np.array([codes[text] for text in texts], dtype=np.intp)


def folded(label: str) -> str:
    """What is left of a label without its letter case and a stray closing mark."""
    return label.casefold().rstrip(".,;:") or label


def as_a_group(label: str) -> str:
    """Folded, and with one spelling for a decimal number."""
    decimal = re.fullmatch(r"(-?)0*(\d*)[.,](\d*?)0*", folded(label), re.ASCII)
    return f"{decimal[1]}{decimal[2] or 0}.{decimal[3]}" if decimal and decimal[3] else folded(label)


def settled_case(
    levels: list[str], options: TableOptions, at: Place | None, alike_if: Callable[[str], str] = folded
) -> list[str]:
    """Low and low, or 0.5 and 0.50, are usually one group; AA and Aa, or items 1.1 and 1.10, are not."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        spellings.setdefault(alike_if(level), []).append(level)
    if options.letter_case == "merge":
        return [spellings[alike_if(level)][0] for level in levels]
    for key, alike in spellings.items():
        if len(alike) > 1 and options.letter_case == "error" and key not in MISSING_LABELS:
            cure = (
                "Spell them alike, or state under `table` what they mean: letter_case: merge or letter_case: distinct."
            )
            how = "letter case or a closing mark" if len(set(map(folded, alike))) == 1 else "how the number is written"
            raise StudyError(f"The labels {listing(map(repr, alike))} differ only by {how}.", cure, at)
    return levels
