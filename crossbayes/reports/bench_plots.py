"""The plots of a benchmark."""

from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from crossbayes.reports.bench import MEASURE_LABELS, case_name
from crossbayes.reports.drawing import COLOURS, GREY, Plot, on_log_scale, panels
from crossbayes.results.records.bench import BenchRecord, CaseRow, Measure, median_of, repeats_of
from crossbayes.results.store import Contents

_PHASES: tuple[Measure, ...] = ("import", "warm_compilation", "warm_up", "sampling", "evidence")
_SPEEDS: tuple[Measure, ...] = ("ess_bulk_per_second", "gradients_per_second")
_COSTS: tuple[Measure, ...] = ("seconds_to_error", "peak_memory")


def bench_plots(contents: Contents[BenchRecord]) -> Iterator[Plot]:
    studies: dict[str, list[CaseRow]] = {}
    for case in contents.record["cases"]:
        if case["backends"]:
            studies.setdefault(case["study"], []).append(case)
    for number, cases in enumerate(studies.values(), 1):
        suffix = f"_{number}" if len(studies) > 1 else ""
        for name, figure, caption in (*_phases(cases[0]), *_efficiency(cases[0]), *_scaling(cases)):
            yield name + suffix, figure, caption


def _labels(case: CaseRow) -> list[str]:
    return [name if row["ranked"] else f"{name}\n(not ranked)" for name, row in case["backends"].items()]


def _phases(case: CaseRow) -> Iterator[Plot]:
    rows = list(case["backends"].values())
    figure, (axes,) = panels(1, 1.3 + 0.4 * len(rows))
    left = np.zeros(len(rows))
    for phase in _PHASES:
        widths = [median_of(row, phase) for row in rows]
        axes.barh(_labels(case), widths, 0.6, left, label=MEASURE_LABELS[phase].removesuffix(" (s)"))
        left += widths
    for i, row in enumerate(rows):
        totals = np.sum([repeats_of(row, phase) for phase in _PHASES], axis=0)
        axes.plot(totals, np.full(len(totals), i), "|", color="black", markersize=9)
    axes.set(xlabel="seconds on one core")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=5, columnspacing=1, handlelength=1)
    yield "phases", figure, f"{case_name(case)}: the median time of each phase. The ticks are each repeat's total."


def _efficiency(case: CaseRow) -> Iterator[Plot]:
    rows = list(case["backends"].values())
    if not all(row["ess_bulk_per_second"] for row in rows):
        return
    figure, every = panels(2, 1.3 + 0.4 * len(rows))
    for axes, measure in zip(every, _SPEEDS, strict=True):
        for i, row in enumerate(rows):
            values = repeats_of(row, measure)
            axes.plot(values, [i] * len(values), "o", color=COLOURS[0] if row["ranked"] else GREY, alpha=0.5)
        axes.set(xscale="log", xlabel=MEASURE_LABELS[measure], ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), _labels(case) if axes is every[0] else [""] * len(rows))
        on_log_scale(axes.xaxis)
    yield "efficiency", figure, f"{case_name(case)}: one dot for each repeat. Further right is faster."


def _scaling(cases: list[CaseRow]) -> Iterator[Plot]:
    if len({case["rows"] for case in cases}) < 2:
        return
    figure, every = panels(2, 3.6)
    backends = dict.fromkeys(name for case in cases for name in case["backends"])
    sizes = {case["rows"] for case in cases if case["collapsed"]}
    usual = [case for case in cases if case["collapsed"] or case["rows"] not in sizes]
    lines = {False: [case for case in cases if not case["collapsed"]], True: usual if sizes else []}
    for axes, measure, unit in zip(every, _COSTS, (1, 1e6), strict=True):
        for i, backend in enumerate(backends):
            for collapsed, line in lines.items():
                own = [case for case in line if backend in case["backends"]]
                found = [repeats_of(case["backends"][backend], measure) for case in own]
                median, least, most = (
                    np.array([f(each) for each in found]) / unit for f in (np.median, np.min, np.max)
                )
                label = backend if axes is every[0] and not collapsed else None
                style = {"color": COLOURS[i % len(COLOURS)], "fmt": "o--" if collapsed else "s-", "markersize": 3}
                axes.errorbar(
                    [case["rows"] for case in own], median, [median - least, most - median], label=label, **style
                )
        axes.set(xscale="log", xlabel="rows", ylabel=MEASURE_LABELS[measure])
        on_log_scale(axes.xaxis)
    every[0].set(yscale="log")
    on_log_scale(every[0].yaxis)
    every[1].set_ylim(bottom=0)
    figure.legend(loc="outside upper center", ncols=4)
    caption = "as written (solid) and collapsed where a run would (dashed). Bars span the repeats."
    yield "scaling", figure, f"{PurePath(cases[0]['study']).name} by size, {caption}"
