"""Tidy rows, one observation each: as plain values for pandas, and as a CSV file."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

# Where "inf" may be somebody's name.
_WORDS = ("hypothesis", "name", "statement", "family", "reason", "message", "study", "group", "truth", "quantity")


type TidyRows = Sequence[Mapping[str, Any]]


def plain_rows(rows: TidyRows) -> list[dict[str, Any]]:
    """With lists as text, and JSON's "inf" as a number again."""

    def cell(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return ", ".join(map(str, value))
        return float(value) if value in ("inf", "-inf") and key not in _WORDS else value

    return [{key: cell(key, value) for key, value in row.items()} for row in rows]


def as_csv(rows: list[dict[str, Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe. The BOM tells Excel that it is UTF-8."""

    def safe(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠")) else value

    columns, buffer = list(dict.fromkeys(key for row in rows for key in row)), io.StringIO()
    csv.writer(buffer).writerows([map(safe, columns), *([safe(row.get(key)) for key in columns] for row in rows)])
    return "\ufeff" + buffer.getvalue()
