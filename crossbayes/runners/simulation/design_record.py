"""The record of a simulation: the JSON document that docs/simulation.md describes."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from crossbayes.models.ir.model import Array
from crossbayes.results.store import FORMAT
from crossbayes.results.strict_json import strict
from crossbayes.runners.doctor import versions_for
from crossbayes.runners.execution.tasks import Result
from crossbayes.runners.simulation.design import Experiment
from crossbayes.runners.simulation.evidence import Evidences
from crossbayes.runners.simulation.rates import quantiles, rate, size_reaching
from crossbayes.runners.simulation.sizes import own_size
from crossbayes.runners.simulation.source import simulated_names
from crossbayes.runners.simulation.statements import as_text
from crossbayes.studies.load import Study
from crossbayes.studies.resolved import model_record


def problems_of(found: Evidences) -> list[dict[str, Any]]:
    """Data sets without a reliable value, grouped by their first reason with its numbers left aside."""
    groups: dict[object, dict[str, Any]] = {}
    reasons = found.log_bayes_factors()[2]
    for column in np.flatnonzero(reasons.astype(bool).any(axis=0)).tolist():
        reason = next(each for each in reasons[:, column] if each)
        kind = "failed" if np.isnan(found.values[:, column]).any() else "unreliable"
        key = kind, re.sub(r"-?\b\d[\d.e+-]*", "", reason)
        groups.setdefault(key, {"kind": kind, "reason": reason, "first": column + 1, "count": 0})["count"] += 1
    return sorted(groups.values(), key=lambda group: -group["count"])


def shared_record(study: Study, found: Evidences) -> dict[str, Any]:
    methods = Counter(method for method in found.methods.flat if method)
    return {
        "format": FORMAT,
        "study": study.name,
        "reference": study.checked.hypotheses[0].name,
        "statements": {hypothesis.name: hypothesis.text for hypothesis in study.checked.hypotheses},
        "model": model_record(study),
        "settings": {"backends": study.backends, "precision": study.precision, **dict(study.sampling)},
        "methods": dict(sorted(methods.items())),
        "versions": versions_for(sorted({method.split()[0] for method in methods})),
    }


def simulation_record(experiment: Experiment, results: Sequence[Result], seconds: float) -> dict[str, Any]:
    study, design, found = experiment.study, experiment.design, Evidences.joined(results)
    names = [hypothesis.name for hypothesis in study.checked.hypotheses]
    log_bf, errors, reasons = found.log_bayes_factors()
    usual = own_size(study)
    sizes = [n or usual for result in results for n in result["n"]]
    reliable, problems, simulated = ~reasons.astype(bool), problems_of(found), simulated_names(study, design.draw)
    outcomes = [
        {"n": n or usual, "hypothesis": name} | _outcomes(experiment, name, log_bf[row, own], reliable[row, own])
        for row, name in enumerate(names)
        if row and (name == experiment.watched or not design.sequential)
        for i, n in enumerate(experiment.sizes)
        for own in [slice(i * design.datasets, (i + 1) * design.datasets)]
    ]
    record = shared_record(study, found) | {
        "exit_code": int(bool(problems)),
        "under": experiment.under,
        "watched": experiment.watched,
        "design": dict(design)
        | {key: {name: as_text(value) for name, value in getattr(design, key).items()} for key in ("at", "draw")}
        | {
            "n_is": experiment.size.totals,
            "rows_of": [group[0] for group in experiment.size.groups],
            "simulated": simulated,
        }
        | {"held": [name for name in study.data.values if name not in (*simulated, *experiment.size.totals)]},
        "outcomes": outcomes,
        "required_n": dict(_required(experiment, outcomes)),
        "stopping": _stopping(experiment, np.array(sizes), results) if design.sequential else None,
        "problems": problems,
        "warnings": study.warnings,
        "seconds": seconds,
        "n": sizes,
        "log_bf": dict(zip(names, log_bf, strict=True)),
        "error": dict(zip(names, errors, strict=True)),
        "reliable": dict(zip(names, reliable, strict=True)),
    }
    return strict(record)


def _outcomes(experiment: Experiment, name: str, log_bf: Array, reliable: Array) -> dict[str, Any]:
    """Every data set is in each denominator, and in one of the four counts."""
    lower, upper = map(math.log, experiment.design.bounds)
    known, unknown = log_bf[reliable], int((~reliable).sum())
    counts = {"for": known >= upper, "against": known <= lower, "inconclusive": (known > lower) & (known < upper)}
    rates = {key: rate(int(which.sum()), len(log_bf), unknown) for key, which in counts.items()}
    sides = {name: ("for", "against"), experiment.study.checked.hypotheses[0].name: ("against", "for")}
    right, wrong = sides.get(experiment.under, ("", ""))
    return {
        "datasets": len(log_bf),
        **rates,
        "unknown": rate(unknown, len(log_bf)),
        "compelling": rates.get(right),
        "misleading": rates.get(wrong),
        "compelling_side": right or None,
        "quantiles": quantiles(known, unknown),
    }


def _required(experiment: Experiment, outcomes: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name in dict.fromkeys(row["hypothesis"] for row in outcomes if row["compelling"]):
        rates = [row["compelling"] for row in outcomes if row["hypothesis"] == name]
        if len(rates) > 1:
            yield name, size_reaching(experiment.design.target, experiment.design.n, rates)


def _stopping(experiment: Experiment, sizes: Array, results: Sequence[Result]) -> dict[str, Any]:
    """A data set that has no reliable value stopped early, so it counts as unknown here too."""
    row = [hypothesis.name for hypothesis in experiment.study.checked.hypotheses].index(experiment.watched)
    unknown = Evidences.joined(results).log_bayes_factors()[2][row].astype(bool)
    spread = sizes.std(ddof=1) / math.sqrt(len(sizes)) if len(sizes) > 1 else math.inf
    return {
        "mean_n": sizes.mean(),
        "mean_n_error": spread + (experiment.design.n[-1] - sizes[unknown]).sum() / len(sizes),
        "quantiles": quantiles(sizes[~unknown], int(unknown.sum())),
        "paths": [path for result in results for path in result["paths"]],
    }
