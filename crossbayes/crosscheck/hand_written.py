"""Holds a model that was written by hand against one hypothesis of a study."""

import pkgutil
import re
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.backends.native import NativeScores, Probes
from crossbayes.backends.processes.workers import workers_for
from crossbayes.backends.reference.interpreter import Interpreter
from crossbayes.backends.reference.prior import draw_as_written
from crossbayes.backends.reference.written import outside_support
from crossbayes.crosscheck.checks import Check
from crossbayes.crosscheck.density import LIMIT, describe_gap, difference, points_to_test, score_written
from crossbayes.errors import Place, StudyError, listing, suggestion
from crossbayes.inference.problem import Plan
from crossbayes.inference.seeds import generator_for
from crossbayes.models import limits
from crossbayes.models.ir.coordinates import parameters_of
from crossbayes.models.ir.model import Array, Hypothesis
from crossbayes.models.language.evaluate import Batch
from crossbayes.models.language.labels import Labels, factorise
from crossbayes.studies.files import decode, read_bytes
from crossbayes.studies.load import Study

_POINTS = 48


def _library_of(file: Path) -> str:
    text = decode(read_bytes(file, limits.STUDY_FILE_BYTES, None), file)
    imported = set(re.findall(r"^\s*(?:import|from)\s+(pymc|numpyro)\b", text, re.MULTILINE))
    if file.suffix == ".stan" or (file.suffix == ".py" and len(imported) == 1):
        return "stan" if file.suffix == ".stan" else imported.pop()
    raise StudyError(
        "This is not a Stan, PyMC or NumPyro model.",
        "Give a .stan file, or a .py file that imports either pymc or numpyro.",
        Place(str(file)),
    )


def _chosen(study: Study, name: str | None) -> Hypothesis:
    hypotheses = {hypothesis.name: hypothesis for hypothesis in study.checked.hypotheses}
    if name is None:
        base = Hypothesis("unconstrained", "unconstrained", study.source.written.at, study.checked.base)
        return next((hypothesis for hypothesis in hypotheses.values() if hypothesis.unconstrained), base)
    if name not in hypotheses:
        raise StudyError(f"{name} is not a hypothesis of {study.name}.", suggestion(name, hypotheses, "hypotheses"))
    return hypotheses[name]


def _probe_values(plan: Plan, hypothesis: Hypothesis) -> tuple[Batch, int]:
    """Points near the posterior, then points from the prior, then those mirrored, which may leave the support."""
    rng, parts = generator_for(plan.study.sampling.seed, "against"), []
    cells, parameters = plan.cells(hypothesis), hypothesis.model.parameters
    for index, cell in enumerate(cells[:_POINTS]):
        count = max(_POINTS // len(cells), 2)
        if cell.states is not None:
            points = cell.states[:count]
        elif len((found := plan.survey(hypothesis, index)).scattered):
            points = points_to_test(found.near_posterior(count, rng), rng, count)
        else:
            continue
        parts.append(parameters_of(cell, Interpreter(cell).values(points), len(points)))
    size = sum(parameter.shape.size for parameter in parameters.values())
    prior = draw_as_written(hypothesis, plan.values, rng.uniform(size=(size, _POINTS // 2)))
    parts.append({name: prior[name] for name in parameters})
    for name, parameter in parameters.items():
        if not (parameter.family.finite or parameter.family.multivariate or name in hypothesis.pins):
            own = {key: value[..., :2] for key, value in parts[0].items()}
            parts += [own | {name: -own[name]}, own | {name: 2 * own[name] + 1}]
    joined = {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parameters}
    return joined, max((value.shape[-1] for value in joined.values()), default=1)


def _given(study: Study, hypothesis: Hypothesis) -> dict[str, Array | Labels]:
    given: dict[str, Array | Labels] = {
        name: value for name, value in study.checked.values.items() if name.isidentifier()
    }
    given |= {name: value for name, value in study.data.values.items() if isinstance(value, Labels)}
    columns = [parameter.shape.column for parameter in hypothesis.model.parameters.values() if parameter.shape.column]
    return given | {name: factorise(study.checked.values[name]) for name in columns if name in study.checked.values}


def _in_worker(library: str, *arguments: Any) -> NativeScores:
    return pkgutil.resolve_name(f"crossbayes.backends.{library}.native:native_scores")(*arguments)


def check_against(study: Study, file: Path, name: str | None) -> Check:
    library, hypothesis = _library_of(file), _chosen(study, name)
    with workers_for([library]) as workers:
        plan = Plan(study, hypotheses=(hypothesis,))
        values, count = _probe_values(plan, hypothesis)
        free = {name: hypothesis.free_elements(name) for name in values if hypothesis.free_elements(name)}
        probes = Probes(
            {name: values[name] for name in free},
            {name: values[name].reshape(-1, count)[own] for name, own in free.items()},
            count,
        )
        scores = workers[library].request(
            "call", 0, _in_worker, library, file.absolute(), _given(study, hypothesis), probes
        )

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
    mass = plan.log_mass[hypothesis.name]
    written = score_written(hypothesis, plan.values, values, count, plan.values)
    outside = np.broadcast_to(outside_support(hypothesis, plan.values, values), count)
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
        cure = (
            " Likely cause: ~ instead of target +=, or a bounded prior that is not renormalised."
            if library == "stan"
            else " Likely cause: a bounded prior that is not renormalised, or a dropped term."
        )
        return verdict(abs(gaps[worst]), limits_[worst], message + cure)
    how, cause = describe_gap(
        gaps if not np.isfinite(gaps).all() else gaps[inside], limits_[inside], written.total[counted][inside]
    )
    return verdict(
        abs(gaps[worst]),
        limits_[worst],
        f"{file.name} is a different model: it differs from {hypothesis.name} {how}. Likely cause: {cause}.",
    )
