"""A benchmark's record in words and tables."""

from collections.abc import Iterator
from pathlib import PurePath

from crossbayes.errors import listing
from crossbayes.reports.summary import Summary, TextTable
from crossbayes.reports.wording import number
from crossbayes.results.records.bench import (
    BackendRow,
    BenchRecord,
    BenchSettings,
    CaseIdentity,
    CaseRow,
    Changes,
    Measure,
    median_of,
)
from crossbayes.results.records.common import Real, real

MEASURE_LABELS: dict[Measure, str] = {
    "import": "import (s)",
    "cold_compilation": "cold compilation (s)",
    "warm_compilation": "warm compilation (s)",
    "warm_up": "warm-up (s)",
    "sampling": "sampling (s)",
    "evidence": "evidence (s)",
    "gradients_per_second": "gradients a second",
    "ess_bulk_per_second": "bulk ESS a second",
    "ess_tail_per_second": "tail ESS a second",
    "divergences": "divergences",
    "peak_memory": "peak memory (MB)",
    "error": "error of log BF",
    "seconds_to_error": "seconds to the error",
}
_METHOD = (
    "Each backend first passed through an ordinary cross-checked run. Each trial was then a fresh process on one and "
    "the same core, in double precision, with its chains one after another. All samplers had the same first points, "
    "near the mode, and the same settings, and each adapted a diagonal metric from its library's own default. The "
    "backends took turns in rotating order. The seconds to the error are import, warm compilation, warm-up, sampling "
    "and evidence for all hypotheses. ESS is that of the worst parameter, over warm-up and sampling time. Memory is "
    "that of the backend's processes. A winner leads by over 5% and by more than the repeats' noise."
)


def case_name(case: CaseIdentity) -> str:
    size = f", {case['rows']:,} rows" if case["rows"] else ""
    return PurePath(case["study"]).name + size + (", collapsed" if case["collapsed"] else "")


def _short(measure: str, value: Real) -> str:
    x = real(value) / (1e6 if measure == "peak_memory" else 1)
    if measure == "divergences":
        return f"{x:g}"
    if x >= 1e4:
        return f"{number(x / 1e6, 3)}M" if x >= 1e6 else f"{x / 1e3:.0f}k"
    return f"{x:.1e}" if measure == "error" and x else number(x, 3 if x >= 1 else 2) if x >= 1e-3 or not x else "<0.001"


def _cell(row: BackendRow, measure: Measure) -> str:
    if not (found := row[measure]):
        return "–"
    median = _short(measure, found["median"]) + ("*" if measure == "seconds_to_error" and row["extrapolated"] else "")
    if found["min"] == found["max"] or measure == "error":
        return median
    return f"{median} ({_short(measure, found['min'])}–{_short(measure, found['max'])})"


def _table(case: CaseRow, settings: BenchSettings) -> TextTable:
    rows = case["backends"]
    lines = [[label, *(_cell(row, measure) for row in rows.values())] for measure, label in MEASURE_LABELS.items()]
    lines.insert(9, ["worst parameter", *(row["worst_parameter"] or "–" for row in rows.values())])
    if any(row["unreliable"] for row in rows.values()):
        lines.append(["unreliable repeats", *(str(row["unreliable"]) for row in rows.values())])
    cold = settings["cold_repeats"] if any(row["cold_compilation"] for row in rows.values()) else 0
    notes = [
        f"Median (least–most) of {settings['repeats']} repeats{f', and {cold} cold' if cold else ''}, on one core."
    ]
    if case["remedies"]:
        notes.append(f"Every backend was given what any one needed: {listing(case['remedies'])}.")
    if any(row["extrapolated"] for row in rows.values()):
        notes.append("* Some repeats did not reach the error, and are extrapolated by the square-root law.")
    header = ["", *(name if row["ranked"] else f"{name} (not ranked)" for name, row in rows.items())]
    return TextTable(case_name(case), header, lines if rows else [], 1, "\n".join(notes))


def _conclusions(case: CaseRow) -> Iterator[str]:
    ranking = case["rankings"]["seconds_to_error"]
    order, leaders, winner = ranking["order"], ranking["leaders"], ranking["winner"]
    goal, opening = f"an error of {case['target_error']:g}", f"{case_name(case)}:"

    def took(name: str) -> str:
        return f"{number(median_of(case['backends'][name], 'seconds_to_error'), 2)} s"

    if winner:
        yield f"{opening} {winner} is fastest to {goal}, in {took(winner)}; {order[1]} is next, in {took(order[1])}."
    elif len(leaders) > 1:
        times = listing(f"{name} ({took(name)})" for name in leaders)
        yield f"{opening} no winner. To {goal}, these are within the noise of the repeats: {times}."
    else:
        yield f"{opening} {order[0]} takes {took(order[0])} to {goal}." if order else f"{opening} nothing is ranked."


def _winners(cases: list[CaseRow]) -> TextTable:
    """A row for each case, since programs have ports of their own instead of the others' backends."""

    def row_of(case: CaseRow) -> list[str]:
        ranking = case["rankings"]["seconds_to_error"]
        times = (
            f"{name} {_short('', median_of(case['backends'][name], 'seconds_to_error'))}" for name in ranking["order"]
        )
        tied = f"tie: {', '.join(ranking['leaders'])}" if len(ranking["leaders"]) > 1 else "–"
        return [case_name(case), ranking["winner"] or tied, ", ".join(times)]

    rows = [row_of(case) for case in cases] if len(cases) > 1 else []
    return TextTable("Winners", ["", "winner", "seconds to the error"], rows, 3)


def _quadrature(record: BenchRecord) -> TextTable:
    rows = [
        [case_name(case), _short("", found["seconds"]["median"]), _short("error", found["error"]["median"])]
        for case in record["cases"]
        if (found := case["quadrature"])
    ]
    note = "For comparison only: it starts no process, and gives no cross-check between libraries."
    return TextTable(
        "Without a sampler (--backends reference)", ["", "integration (s)", "error of log BF"], rows, 1, note
    )


def _changes(baseline: Changes) -> TextTable:
    rows = [
        [
            case_name(change),
            change["backend"],
            MEASURE_LABELS[change["measure"]],
            *(_short(change["measure"], each) for each in (change["before"], change["now"])),
            {"worse": "REGRESSION", "better": "better"}[change["verdict"]],
        ]
        for change in baseline["changes"]
        if change["verdict"] != "same"
    ]
    return TextTable(f"Changes since {baseline['file']}", ["", "backend", "measure", "before", "now", ""], rows, 3)


def bench_summary(record: BenchRecord) -> Summary:
    cases, machine = record["cases"], record["hardware"]
    conclusions = [sentence for case in cases for sentence in _conclusions(case)]
    tables = [_winners(cases), *(_table(case, record["settings"]) for case in cases), _quadrature(record)]
    problems = [f"{name} could not run: {why}" for case in cases for name, why in case["failures"].items()]
    problems += [
        f"{name} is not ranked on {case_name(case)}: {row['reason']}"
        for case in cases
        for name, row in case["backends"].items()
        if not row["ranked"]
    ]
    if baseline := record.get("baseline"):
        worse = sum(change["verdict"] == "worse" for change in baseline["changes"])
        sentence = (
            f"{worse or 'None'} of {len(baseline['changes'])} measures got worse than in the baseline by more than "
            f"{baseline['tolerance']:.0%} and beyond noise."
        )
        (problems if worse else conclusions).append(sentence)
        tables.append(_changes(baseline))
    footer = f"{machine['processor']}, {machine['cores']} cores, {machine['memory'] / 1e9:.0f} GB, {machine['system']}"
    return Summary(
        "Performance of the backends",
        conclusions,
        tables,
        list(dict.fromkeys(problems)),
        record["warnings"],
        _METHOD,
        footer,
    )
