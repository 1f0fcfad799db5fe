"""The records of a simulation and of a calibration as tidy tables. Data sets count from one."""

from collections.abc import Mapping
from typing import Any

from crossbayes.results.tables.run import Rows

type Record = Mapping[str, Any]


def _outcomes(record: Record) -> Rows:
    return [
        {key: row[key] for key in ("n", "hypothesis", "datasets")}
        | {
            f"{outcome}_{part}".removesuffix("_chance"): row[outcome] and row[outcome][part]
            for outcome in ("for", "against", "inconclusive", "unknown", "compelling", "misleading")
            for part in ("chance", "error")
        }
        | {
            f"log_bf_q{100 * each['share']:02.0f}_{part}".removesuffix("_value"): each[part]
            for each in row["quantiles"]
            for part in ("value", "error")
        }
        for row in record["outcomes"]
    ]


def _datasets(record: Record) -> Rows:
    return [
        {"dataset": i + 1, "n": n, "hypothesis": name}
        | {key: record[key][name][i] for key in ("log_bf", "error", "reliable")}
        for i, n in enumerate(record["n"])
        for name in record["log_bf"]
        if name != record["reference"]
    ]


def _probabilities(record: Record) -> Rows:
    return [
        {"backend": backend, "dataset": i + 1, "truth": record["truth"][i], "hypothesis": name, "log_odds": value}
        for backend, row in record["backends"].items()
        for name, values in row["log_odds"].items()
        for i, value in enumerate(values)
    ]


def _ranks(record: Record) -> Rows:
    return [
        {"backend": backend, "quantity": name, "rank": share}
        for backend, row in record["backends"].items()
        for name, shares in row["ranks"].items()
        for share in shares
    ]


SIMULATION = {"outcomes": _outcomes, "datasets": _datasets}
CALIBRATION = {"tests": lambda record: record["tests"], "probabilities": _probabilities, "ranks": _ranks}
