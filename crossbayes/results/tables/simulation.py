"""The records of a simulation and of a calibration as tidy tables. Data sets count from one."""

from collections.abc import Callable

from crossbayes.results.records.simulation import CalibrationRecord, OutcomeRow, SimulationRecord
from crossbayes.results.tables.rows import TidyRows


def _outcome(row: OutcomeRow) -> dict[str, object]:
    cells: dict[str, object] = {"n": row["n"], "hypothesis": row["hypothesis"], "datasets": row["datasets"]}
    for side in ("for", "against", "inconclusive", "unknown", "compelling", "misleading"):
        cells[side], cells[f"{side}_error"] = (rate["chance"], rate["error"]) if (rate := row[side]) else (None, None)
    for each in row["quantiles"]:
        name = f"log_bf_q{100 * each['share']:02.0f}"
        cells[name], cells[f"{name}_error"] = each["value"], each["error"]
    return cells


def _datasets(record: SimulationRecord) -> TidyRows:
    return [
        {"dataset": i + 1, "n": n, "hypothesis": name, "log_bf": record["log_bf"][name][i]}
        | {"error": record["error"][name][i], "reliable": record["reliable"][name][i]}
        for i, n in enumerate(record["n"])
        for name in record["log_bf"]
        if name != record["reference"]
    ]


def _probabilities(record: CalibrationRecord) -> TidyRows:
    return [
        {"backend": backend, "dataset": i + 1, "truth": record["truth"][i], "hypothesis": name, "log_odds": value}
        for backend, row in record["backends"].items()
        for name, values in row["log_odds"].items()
        for i, value in enumerate(values)
    ]


def _tests(record: CalibrationRecord) -> TidyRows:
    columns = ("backend", "test", "quantity", "datasets", "value", "error", "p", "passed", "shape")
    return [{key: test.get(key) for key in columns if key in test} for test in record["tests"]]


def _ranks(record: CalibrationRecord) -> TidyRows:
    return [
        {"backend": backend, "quantity": name, "rank": share}
        for backend, row in record["backends"].items()
        for name, shares in row["ranks"].items()
        for share in shares
    ]


SIMULATION_TABLES: dict[str, Callable[[SimulationRecord], TidyRows]] = {
    "outcomes": lambda record: [*map(_outcome, record["outcomes"])],
    "datasets": _datasets,
}
CALIBRATION_TABLES: dict[str, Callable[[CalibrationRecord], TidyRows]] = {
    "tests": _tests,
    "probabilities": _probabilities,
    "ranks": _ranks,
}
