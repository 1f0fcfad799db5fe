"""Holds a model that was written by hand against one hypothesis of a study."""

import pkgutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.backends.native import NativeScores, Probes
from crossbayes.backends.ports import Port
from crossbayes.backends.processes.workers import workers_for
from crossbayes.backends.python_files import with_integers
from crossbayes.backends.reference.interpreter import parameters_at
from crossbayes.backends.reference.prior import draw_as_written
from crossbayes.backends.reference.written import outside_support
from crossbayes.crosscheck.checks import Check
from crossbayes.crosscheck.density import LIMIT, describe_gap, difference, points_in, score_written
from crossbayes.errors import listing
from crossbayes.inference.inquiry import Inquiry
from crossbayes.inference.problem import Problem
from crossbayes.models.ir.model import Hypothesis
from crossbayes.models.language.labels import Labels, factorise
from crossbayes.studies.load import Study
from crossbayes.studies.programs import read_port

_POINTS = 48


def _chosen(study: Study, name: str | None) -> Hypothesis:
    if name is not None:
        return study.hypothesis(name)
    base = Hypothesis("unconstrained", "unconstrained", study.source.written.at, study.checked.base)
    return next((hypothesis for hypothesis in study.checked.hypotheses if hypothesis.unconstrained), base)


def _probe_values(problem: Problem) -> tuple[Batch, int]:
    """Points near the posterior, then points from the prior, then those mirrored, which may leave the support."""
    hypothesis, rng, cells = problem.hypothesis, problem.rng("against"), problem.parts()
    parameters, size, count = (
        hypothesis.model.parameters,
        hypothesis.model.elements,
        max(_POINTS // max(len(cells), 1), 2),
    )
    parts = [parameters_at(each.cell, points_in(each, count, rng)) for each in cells[:_POINTS] if not each.is_ruled_out]
    prior = draw_as_written(hypothesis, problem.values, rng.uniform(size=(size, _POINTS // 2)))
    parts.append({name: prior[name] for name in parameters})
    for name, parameter in parameters.items():
        if not (parameter.family.finite or parameter.family.multivariate or name in hypothesis.pins):
            own = {key: value[..., :2] for key, value in parts[0].items()}
            parts += [own | {name: -own[name]}, own | {name: 2 * own[name] + 1}]
    joined = {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parameters}
    return joined, max((value.shape[-1] for value in joined.values()), default=1)


def _given(study: Study, hypothesis: Hypothesis) -> dict[str, Array | Labels]:
    given: dict[str, Array | Labels] = {
        name: with_integers(value) for name, value in study.checked.values.items() if name.isidentifier()
    }
    given |= {name: value for name, value in study.data.values.items() if isinstance(value, Labels)}
    columns = hypothesis.model.label_columns
    return given | {name: factorise(study.checked.values[name]) for name in columns if name in study.checked.values}


def _in_worker(port: Port, probes: Probes) -> NativeScores:
    module = "stan.hand_written.port" if port.library == "stan" else f"{port.library}.native"
    return pkgutil.resolve_name(f"crossbayes.backends.{module}:native_scores")(port, probes)


def check_against(study: Study, file: Path, name: str | None) -> Check:
    port, hypothesis = read_port(file.absolute(), file.name), _chosen(study, name)
    port, library = replace(port, data=_given(study, hypothesis)), port.library
    with workers_for([library]) as workers:
        (problem,) = Inquiry.of(
            replace(study, checked=replace(study.checked, hypotheses=(hypothesis,)))
        ).listed_problems
        values, count = _probe_values(problem)
        free = {name: hypothesis.free_elements(name) for name in values if hypothesis.free_elements(name)}
        probes = Probes(
            {name: values[name] for name in free},
            {name: values[name].reshape(-1, count)[own] for name, own in free.items()},
            count,
        )
        scores = workers[library].request("call", 0, _in_worker, port, probes)

    def verdict(statistic: float, limit: float, message: str = "") -> Check:
        blamed = (file.name,) if message else ()
        return Check(
            "density",
            "against",
            hypothesis.name,
            (file.name, "reference"),
            statistic,
            limit,
            not message,
            blamed,
            message,
        )

    if scores.log_density is None:
        theirs, ours = (
            listing(f"{name} ({size})" for name, size in sizes.items()) or "none"
            for sizes in (scores.parameters, {n: len(own) for n, own in free.items()})
        )
        return verdict(
            np.inf,
            0.0,
            (
                f"{file.name} is a different model: its parameters are {theirs}, and those of "
                f"{hypothesis.name} are {ours}."
            ),
        )
    mass = problem.log_mass
    written = score_written(hypothesis, problem.values, values, count, problem.values)
    outside = np.broadcast_to(outside_support(hypothesis, problem.values, values), count)
    written.total[outside], written.limit[outside] = -np.inf, LIMIT
    gaps, counted = difference(scores.log_density + mass.value, written, sum(map(len, free.values())), everywhere=False)
    counted |= outside
    limits_ = written.limit[counted] + 4 * mass.error
    gaps, inside = gaps[counted], np.isfinite(written.total[counted])
    worst = int(np.argmax(np.abs(gaps) / limits_))
    if abs(gaps[worst]) <= limits_[worst]:
        return verdict(abs(gaps[worst]), limits_[worst])
    offset = np.median(gaps[inside]) if np.isfinite(gaps).all() and inside.any() else np.nan
    if (np.abs(gaps[inside] - offset) <= 2 * limits_[inside] + np.median(limits_)).all() and np.isfinite(offset):
        message = (
            f"{file.name} has the same posterior, but is off by a constant, {offset:.6g} in "
            "the log, so its evidence is wrong."
        )
        cure = " Likely cause: a bounded prior that is not renormalised, or a dropped term."
        return verdict(abs(gaps[worst]), limits_[worst], message + cure)
    how, cause = describe_gap(
        gaps if not np.isfinite(gaps).all() else gaps[inside], limits_[inside], written.total[counted][inside]
    )
    return verdict(
        abs(gaps[worst]),
        limits_[worst],
        f"{file.name} is a different model: it differs from {hypothesis.name} {how}. Likely cause: {cause}.",
    )
