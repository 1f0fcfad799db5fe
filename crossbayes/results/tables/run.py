"""A record as tidy tables: one observation a row."""

import csv
import io
from collections.abc import Callable, Mapping
from typing import Any

TABLES = (
    "hypotheses",
    "families",
    "estimates",
    "posterior",
    "finite",
    "checks",
    "sampling",
    "data",
    "sensitivity",
    "sequential",
    "predictive",
)
# Where "inf" may be somebody's name.
_WORDS = ("hypothesis", "name", "statement", "family", "reason", "message", "study", "group", "truth", "quantity")


type Rows = list[dict[str, Any]]
type Tables = Mapping[str, Callable[[], Rows]]


def tidy_rows(record: Mapping[str, Any], table: str) -> Rows:
    return plain_rows(raw_rows(record, table))


def plain_rows(rows: Rows) -> Rows:
    """With lists as text, and JSON's "inf" as a number again."""

    def cell(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return ", ".join(map(str, value))
        return float(value) if value in ("inf", "-inf") and key not in _WORDS else value

    return [{key: cell(key, value) for key, value in row.items()} for row in rows]


def raw_rows(record: Mapping[str, Any], table: str) -> list[dict[str, Any]]:
    match table:
        case "hypotheses":
            return [{"hypothesis": name, **row} for name, row in record[table].items()]
        case "families":
            return [{"family": name, **row} for name, row in record[table].items()]
        case "checks":
            return record["agreement"]["checks"]
        case "data":
            return [
                {"name": name, **{key: row[key] for key in ("n", "mean", "sd")}}
                for name, row in record[table]["variables"].items()
            ]
        case "finite":
            return [
                {key: row[key] for key in ("backend", "hypothesis", "name")}
                | {
                    "value": value,
                    "prior": row["prior"] and row["prior"][i],
                    "posterior": row["posterior"][i],
                    "error": row["error"][i],
                }
                for row in record[table]
                for i, value in enumerate(row["values"])
            ]
        case "sensitivity" | "sequential":
            return [
                {f"{key}_value" if key in (*row, "hypothesis") else key: value for key, value in point["at"].items()}
                | {"hypothesis": name, **row}
                for point in record.get(table) or []
                for name, row in point["hypotheses"].items()
            ]
        case "predictive":
            return [
                {key: row[key] for key in ("hypothesis", "name", "given")}
                | {f"new_{key}": value for key, value in row["new"].items()}
                | {
                    f"{key}_{statistic}": value
                    for statistic, check in row["checks"].items()
                    for key, value in check.items()
                }
                for row in record.get(table) or []
            ]
    return record[table]


def as_csv(rows: list[dict[str, Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe. The BOM tells Excel that it is UTF-8."""

    def safe(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠")) else value

    columns, buffer = list(dict.fromkeys(key for row in rows for key in row)), io.StringIO()
    csv.writer(buffer).writerows([map(safe, columns), *([safe(row.get(key)) for key in columns] for row in rows)])
    return "\ufeff" + buffer.getvalue()
