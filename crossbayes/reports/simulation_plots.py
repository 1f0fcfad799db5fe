"""The plots of a simulation and of a calibration."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import expit

from crossbayes.arrays import Array
from crossbayes.reports.drawing import COLOURS, GREY, Plot, panels
from crossbayes.reports.simulation import bound_texts
from crossbayes.reports.summary import thinned
from crossbayes.results.records.common import Real, real
from crossbayes.results.records.simulation import CalibrationRecord, OutcomeRow, Side, SimulationRecord, Stopping
from crossbayes.results.store import Contents

_MOST_PANELS = 6
_BINS = np.array([0, 0.02, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.98, 1])


def _reals(values: list[Real]) -> Array:
    return np.array([real(value) for value in values])


def simulation_plots(contents: Contents[SimulationRecord]) -> Iterator[Plot]:
    record = contents.record
    rows = [row for row in record["outcomes"] if row["hypothesis"] == record["watched"]]
    if len(rows) > 1:
        yield _chances(record, rows)
    if record["stopping"]:
        yield from _sequential(record, record["stopping"])
    yield _distribution(record, rows)


def _label(record: SimulationRecord) -> str:
    return f"log BF of {record['watched']} against {record['reference']}"


def _chances(record: SimulationRecord, rows: list[OutcomeRow]) -> Plot:
    figure, (axes,) = panels(1, 3.2)
    (lower, upper), sizes = bound_texts(record), [row["n"] for row in rows]
    labels: dict[Side, str] = {
        "for": f"BF ≥ {upper}",
        "against": f"BF ≤ {lower}",
        "inconclusive": "between",
        "unknown": "unknown",
    }
    for (key, label), colour in zip(labels.items(), (*COLOURS[:2], GREY, COLOURS[3]), strict=True):
        if key != "unknown" or any(row[key]["count"] for row in rows):
            chance, low, high = np.transpose(
                [(row[key]["chance"], row[key]["lower"], row[key]["upper"]) for row in rows]
            )
            axes.plot(sizes, chance, "o-", color=colour, markersize=3, label=label)
            axes.fill_between(sizes, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.axhline(record["design"]["target"], color=GREY, linewidth=0.6, linestyle=":")
    axes.set(xlabel="n", ylabel="share of data sets", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=4)
    caption = f"The evidence for {record['watched']} by sample size, with 95% intervals. The dotted line is the target."
    return "chances", figure, caption


def _distribution(record: SimulationRecord, rows: list[OutcomeRow]) -> Plot:
    count, bounds = record["design"]["datasets"], np.log(record["design"]["bounds"])
    values = np.where(record["reliable"][record["watched"]], _reals(record["log_bf"][record["watched"]]), np.nan)
    shown = thinned(list(zip(rows, values.reshape(-1, count), strict=True)), 4)
    figure, every = panels(len(shown))
    for axes, (row, own) in zip(every, shown, strict=True):
        quartiles = np.quantile(own[np.isfinite(own)], [0.25, 0.75]) if np.isfinite(own).any() else bounds
        reach = quartiles + 3 * np.ptp(quartiles) * np.array([-1, 1])
        inside = np.append(own[(own >= reach[0]) & (own <= reach[1])], 1.3 * bounds)
        own = own[~np.isnan(own)].clip(inside.min(), inside.max())
        parts = [own[own >= bounds[1]], own[own <= bounds[0]], own[(own > bounds[0]) & (own < bounds[1])]]
        axes.hist(parts, 50, (inside.min(), inside.max()), stacked=True, color=[*COLOURS[:2], "#bbbbbb"])
        axes.set(xlabel=_label(record), ylabel="data sets")
        axes.set_title("on stopping" if record["stopping"] else f"n = {row['n']}" if row["n"] else "", fontsize=10)
    caption = "The reliable Bayes factors, in colour beyond the bounds. Far values are gathered in the outermost bars."
    return "distribution", figure, caption


def _sequential(record: SimulationRecord, stopping: Stopping) -> Iterator[Plot]:
    looks, bounds = record["design"]["n"], np.log(record["design"]["bounds"])
    figure, (axes,) = panels(1, 3.2)
    for path in map(_reals, stopping["paths"]):
        colour = COLOURS[0] if path[-1] >= bounds[1] else COLOURS[1] if path[-1] <= bounds[0] else GREY
        axes.plot(
            looks[: len(path)],
            path.clip(*1.5 * bounds),
            "o-",
            color=colour,
            alpha=0.5,
            linewidth=0.8,
            markersize=2.5,
            markevery=[-1],
        )
    for bound in bounds:
        axes.axhline(bound, color="black", linewidth=0.7, linestyle="--")
    axes.set(xlabel="n", ylabel=_label(record), ylim=1.6 * bounds)
    yield "paths", figure, f"The first {len(stopping['paths'])} data sets, each until it stops."
    figure, (axes,) = panels(1)
    sizes, final = np.array(record["n"]), _reals(record["log_bf"][record["watched"]])
    reliable, (lower, upper) = np.array(record["reliable"][record["watched"]]), bound_texts(record)
    for label, crossed in ((f"at BF ≥ {upper}", final >= bounds[1]), (f"at BF ≤ {lower}", final <= bounds[0])):
        axes.step(looks, [np.mean(crossed & reliable & (sizes <= n)) for n in looks], where="post", label=label)
    axes.set(xlabel="n", ylabel="share stopped", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    yield "stopping", figure, "The share of data sets that have stopped at each bound, by sample size."


def calibration_plots(contents: Contents[CalibrationRecord]) -> Iterator[Plot]:
    record = contents.record
    tested = {
        kind: list(dict.fromkeys(t["quantity"] for t in record["tests"] if t["test"] == kind))
        for kind in ("factor", "ranks")
    }
    for kind, panel, name, caption in (
        (
            "factor",
            _reliability,
            "probabilities",
            "How often a hypothesis was true, by the probability that it was given. Bars are two standard errors.",
        ),
        (
            "ranks",
            _ranks,
            "ranks",
            (
                "The ranks of the true values among posterior draws, less a uniform distribution. Each point of "
                "a curve should lie in the band 95% of the time."
            ),
        ),
    ):
        if not (quantities := tested[kind][:_MOST_PANELS]):
            continue
        figure, every = panels(len(quantities), 3.1)
        for axes, quantity in zip(every, quantities, strict=True):
            panel(axes, record, quantity)
            axes.set_title(quantity, fontsize=10)
        figure.legend(*every[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
        yield name, figure, caption


def _reliability(axes: Any, record: CalibrationRecord, name: str) -> None:
    happened = np.array(record["truth"]) == name
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    for backend, row in record["backends"].items():
        p = expit(_reals(row["log_odds"][name]))
        groups = [own for i in range(1, len(_BINS)) if (own := ~np.isnan(p) & (np.digitize(p, _BINS) == i)).sum() >= 5]
        errors = [2 * math.sqrt((p[own] * (1 - p[own])).sum()) / own.sum() for own in groups]
        stated, seen = ([x[own].mean() for own in groups] for x in (p, happened))
        axes.errorbar(stated, seen, errors, fmt="o", markersize=3, linewidth=0.8, alpha=0.7, label=backend)
    axes.set(xlabel="posterior probability", ylabel="share true", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _ranks(axes: Any, record: CalibrationRecord, name: str) -> None:
    grid, count = np.linspace(0, 1, 101), 1
    for backend, row in record["backends"].items():
        shares = np.sort(row["ranks"].get(name, [np.nan]))
        axes.plot(grid, np.searchsorted(shares, grid) / len(shares) - grid, linewidth=1, label=backend)
        count = max(count, len(shares))
    band = 1.96 * np.sqrt(grid * (1 - grid) / count)
    axes.fill_between(grid, -band, band, color=GREY, alpha=0.15, linewidth=0)
    axes.set(xlabel="rank", ylabel="excess share below")
