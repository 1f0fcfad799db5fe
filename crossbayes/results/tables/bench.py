"""A benchmark's record as tidy tables."""

from collections.abc import Mapping
from typing import Any

from crossbayes.results.tables.run import Rows
from crossbayes.runners.bench.spread import MEASURES


def _where(case: Mapping[str, Any]) -> dict[str, Any]:
    return {key: case[key] for key in ("study", "rows", "collapsed")}


def _measures(record: Mapping[str, Any]) -> Rows:
    return [
        _where(case)
        | {"backend": backend, "ranked": row["ranked"], "measure": measure, "repeats": len(row[measure]["values"])}
        | {key: row[measure][key] for key in ("median", "min", "max")}
        for case in record["cases"]
        for backend, row in case["backends"].items()
        for measure in MEASURES
        if row[measure]
    ]


def _trials(record: Mapping[str, Any]) -> Rows:
    return [_where(case) | trial for case in record["cases"] for trial in case["trials"]]


def _changes(record: Mapping[str, Any]) -> Rows:
    return record.get("baseline", {}).get("changes", [])


TABLES = {"bench": _measures, "trials": _trials, "changes": _changes}
