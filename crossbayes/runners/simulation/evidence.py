"""The Bayes factors of simulated data sets, each by the quickest way that is reliable."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from crossbayes.backends.processes.workers import Worker, workers_for
from crossbayes.backends.protocol import Model
from crossbayes.backends.registry import REFERENCE
from crossbayes.errors import BackendError, StudyError
from crossbayes.evidence.estimate import Estimate
from crossbayes.inference.estimators.bridge import Sampler
from crossbayes.inference.estimators.quadrature import reference_form
from crossbayes.inference.fits import Fit
from crossbayes.inference.problem import Plan
from crossbayes.inference.seeds import seed_for
from crossbayes.models.checker.check import check_model
from crossbayes.models.ir.model import Array
from crossbayes.models.ir.program import Cell
from crossbayes.models.language.evaluate import Batch
from crossbayes.runners.analyses.curves import cheapest_fit, quickest
from crossbayes.runners.simulation.batched_quadrature import Together, work_for_each
from crossbayes.studies.load import Study

_FEWEST_TOGETHER = 3
_FROM_EXTREME_DATA = (StudyError, ArithmeticError, ValueError)  # which must cost one data set, not the job


class _CannotStartError(Exception):
    """The backend itself is unusable, which is no fault of one data set."""


@dataclass
class Engine:
    """The backends that a task may use. The sampler's process starts only if some data set needs it."""

    backends: tuple[str, ...]
    stack: ExitStack

    @property
    def _name(self) -> str | None:
        return quickest([name for name in self.backends if name != REFERENCE], first=("numpyro", "stan"))

    @cached_property
    def _worker(self) -> Worker:
        name = str(self._name)
        worker = self.stack.enter_context(workers_for([name]))[name]
        try:
            worker.ready()
        except BackendError as error:
            raise _CannotStartError(error) from None
        return worker

    def _bind(self, cell: Cell) -> Model:
        if self._worker.process.poll() is not None:
            del self._worker
        try:
            return self._worker.bind(cell)
        except BackendError as error:
            raise _CannotStartError(error) from None

    @property
    def sampler(self) -> Sampler | None:
        return None if self._name is None else Sampler(self._name, self._bind, lambda message: None)


@contextmanager
def engine_of(backends: tuple[str, ...]) -> Iterator[Engine]:
    try:
        with ExitStack() as stack, threadpool_limits(1):
            yield Engine(backends, stack)
    except _CannotStartError as error:
        raise error.args[0] from None


@dataclass
class Evidences:
    """Log evidences and their errors, by hypothesis and data set. A `reason` marks one as unreliable or lacking."""

    values: Array
    errors: Array
    reasons: Array
    methods: Array
    fits: dict[str, Fit] = field(default_factory=dict)  # of the last data set that went the ordinary way

    @classmethod
    def blank(cls, hypotheses: int, count: int, reason: str | None = None) -> "Evidences":
        shape = hypotheses, count
        return cls(np.full(shape, np.nan), np.full(shape, np.inf), np.full(shape, reason), np.full(shape, None))

    def put(self, rows: list[int], sets: Array, other: "Evidences") -> None:
        for name in ("values", "errors", "reasons", "methods"):
            getattr(self, name)[np.ix_(rows, sets)] = getattr(other, name)[rows]

    def as_result(self) -> dict[str, Any]:
        """A backend's failure may pass, so a resumed job tries such a task again."""
        retry = any(reason and " could not run: " in reason for reason in self.reasons.flat)
        return {name: getattr(self, name).tolist() for name in ("values", "errors", "reasons", "methods")} | {
            "retry": retry
        }

    @classmethod
    def joined(cls, results: Sequence[dict[str, Any]]) -> "Evidences":
        kinds = {"values": float, "errors": float, "reasons": object, "methods": object}
        values, errors, reasons, methods = (
            np.hstack([np.array(each[name], dtype=kind) for each in results]) for name, kind in kinds.items()
        )
        return cls(values, errors, reasons, methods)

    def log_bayes_factors(self) -> tuple[Array, Array, Array]:
        """Against the first hypothesis, with their errors and reasons."""
        with np.errstate(invalid="ignore"):
            log_bf, error = self.values - self.values[0], np.hypot(self.errors, self.errors[0])
        reasons = np.where(self.reasons.astype(bool), self.reasons, self.reasons[0])
        log_bf[0], error[0] = np.where(np.isnan(self.values[0]), np.nan, 0), 0
        reasons[np.isnan(log_bf) & ~reasons.astype(bool)] = "the data are impossible under both hypotheses"
        return (
            log_bf,
            np.where(np.isnan(log_bf) | reasons.astype(bool), np.inf, np.where(np.isinf(log_bf), 0, error)),
            reasons,
        )


def plan_of(study: Study, data: Batch, column: int, identity: object) -> Plan:
    """For one data set, checked as real data are. Its own seed makes it independent of the others."""
    own = {name: value[..., column] for name, value in data.items()}
    if overflowed := [name for name, value in own.items() if not np.isfinite(value).all()]:
        raise StudyError(f"A simulated value of {overflowed[0]} is not finite.", "Use less extreme parameters.")
    values = study.data.values | own
    sampling = study.sampling.model_copy(update={"seed": seed_for(study.sampling.seed, "data set", identity)})
    checked = check_model(study.source.written, values)
    plan = Plan(
        replace(study, data=replace(study.data, values=values), checked=checked, sampling=sampling), reference_form()
    )
    plan.evidence_only = True
    return plan


def first_plan(study: Study, data: Batch, identities: Sequence[object]) -> tuple[int, Plan]:
    """That of the first data set that has an answer. If none has, the first one's refusal is raised."""
    refusal = None
    for column, identity in enumerate(identities):
        try:
            return column, plan_of(study, data, column, identity)
        except StudyError as error:
            refusal = refusal or error
    assert refusal is not None
    raise refusal


def evidences_of(study: Study, data: Batch, identities: Sequence[object], engine: Engine, rows: list[int]) -> Evidences:
    """Under the hypotheses at these positions."""
    found = Evidences.blank(len(study.checked.hypotheses), len(identities))
    if REFERENCE in engine.backends and len(identities) >= _FEWEST_TOGETHER:
        with suppress(*_FROM_EXTREME_DATA):  # then each goes its own way
            _together(study, data, identities, found, rows)
    for column in range(len(identities)):
        if lacking := [row for row in rows if math.isnan(found.values[row, column])]:
            one_by_one(study, data, column, identities[column], engine, found, lacking)
    return found


def _together(study: Study, data: Batch, identities: Sequence[object], found: Evidences, rows: list[int]) -> None:
    first, plan = first_plan(study, data, identities)
    if work_for_each(plan, data) is None:
        return
    together = Together(plan, {name: value[..., first:] for name, value in data.items()})
    for row in rows:
        found.values[row, first:], found.errors[row, first:], method = together.evidence(plan.listed[row])
        found.methods[row, first:] = f"{REFERENCE} {method}"


def one_by_one(
    study: Study,
    data: Batch,
    column: int,
    identity: object,
    engine: Engine,
    found: Evidences,
    rows: Sequence[int],
    drawn_for: str = "",
) -> Plan | None:
    """Fills in these rows of `found` for a data set. The hypothesis `drawn_for` gets posterior draws too."""
    try:
        plan = plan_of(study, data, column, identity)
        for row in rows:
            hypothesis = plan.listed[row]
            plan.evidence_only = hypothesis.name != drawn_for
            estimate, fit = cheapest_fit(plan, hypothesis, engine.sampler, REFERENCE in engine.backends)
            _note(found, row, column, estimate, fit)
            found.fits |= {hypothesis.name: fit} if fit else {}
    except _FROM_EXTREME_DATA as error:
        why = error.cause if isinstance(error, StudyError) else f"the computation failed: {error}"
        for row in rows:
            _note(found, row, column, Estimate(np.nan, np.inf, why), None)
        return None
    return plan


def _note(found: Evidences, row: int, column: int, estimate: Estimate, fit: Fit | None) -> None:
    found.values[row, column], found.errors[row, column] = estimate.value, estimate.error
    found.reasons[row, column] = estimate.reason
    found.methods[row, column] = f"{fit.backend} {fit.method}" if fit else None
