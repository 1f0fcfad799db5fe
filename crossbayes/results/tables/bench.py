"""The tables of a benchmark."""

from crossbayes.results.records.bench import MEASURES, BenchRecord, identity_of
from crossbayes.results.tables.rows import TidyRows


def _measures(record: BenchRecord) -> TidyRows:
    return [
        {**identity_of(case), "backend": backend, "ranked": row["ranked"], "measure": measure}
        | {"repeats": len(found["values"]), "median": found["median"], "min": found["min"], "max": found["max"]}
        for case in record["cases"]
        for backend, row in case["backends"].items()
        for measure in MEASURES
        if (found := row[measure])
    ]


def _trials(record: BenchRecord) -> TidyRows:
    return [{**identity_of(case), **trial} for case in record["cases"] for trial in case["trials"]]


def _changes(record: BenchRecord) -> TidyRows:
    return record["baseline"]["changes"] if "baseline" in record else []


BENCH_TABLES = {"bench": _measures, "trials": _trials, "changes": _changes}
