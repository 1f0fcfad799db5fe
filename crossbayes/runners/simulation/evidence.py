"""The Bayes factors of simulated data sets, each by the quickest way that is reliable."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from crossbayes.arrays import Array, Batch
from crossbayes.backends.processes.engines import Engine
from crossbayes.backends.processes.workers import Worker, workers_for
from crossbayes.backends.protocol import Model
from crossbayes.backends.registry import REFERENCE
from crossbayes.errors import BackendError, StudyError
from crossbayes.evidence.estimate import Estimate
from crossbayes.evidence.probabilities import log_bayes_factor
from crossbayes.evidence.reasons import Reason
from crossbayes.inference.estimators.quadrature import REFERENCE_FORM
from crossbayes.inference.exploring import explored
from crossbayes.inference.fits import Fit
from crossbayes.inference.inquiry import Inquiry
from crossbayes.inference.seeds import seed_for
from crossbayes.models.checker.check import check_model
from crossbayes.models.ir.program import Cell
from crossbayes.runners.analyses.batched_quadrature import BatchedQuadrature, DataSets, work_for_each
from crossbayes.runners.analyses.curves import batch_evidences, cheapest_fit, quickest
from crossbayes.runners.execution.tasks import TaskResult
from crossbayes.studies.load import Study

_FEWEST_TOGETHER = 3
_FROM_EXTREME_DATA = (StudyError, ArithmeticError, ValueError)  # which must cost one data set, not the job


class _CannotStartError(Exception):
    """The backend itself is unusable, which is no fault of one data set."""


@dataclass
class TaskBackends:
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
    def sampler(self) -> Engine | None:
        return None if self._name is None else Engine(self._name, self._bind)


@contextmanager
def backends_for_task(backends: tuple[str, ...]) -> Iterator[TaskBackends]:
    try:
        with ExitStack() as stack, threadpool_limits(1):
            yield TaskBackends(backends, stack)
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
    def blank(cls, hypotheses: int, count: int, reason: Reason | None = None) -> Evidences:
        shape = hypotheses, count
        return cls(np.full(shape, np.nan), np.full(shape, np.inf), np.full(shape, reason), np.full(shape, None))

    def put(self, rows: list[int], sets: Array, other: Evidences) -> None:
        for name in ("values", "errors", "reasons", "methods"):
            getattr(self, name)[np.ix_(rows, sets)] = getattr(other, name)[rows]

    def as_result(self) -> TaskResult:
        """A backend's failure may pass, so a resumed job tries such a task again."""
        return {
            "values": self.values.tolist(),
            "errors": self.errors.tolist(),
            "reasons": [[each and [each.code, each.text] for each in row] for row in self.reasons],
            "methods": self.methods.tolist(),
            "retry": any(each and each.code == "backend_failed" for each in self.reasons.flat),
        }

    @classmethod
    def joined(cls, results: Sequence[TaskResult]) -> Evidences:
        def stacked(key: str, kind: type) -> Array:
            return np.hstack([np.array(each[key], dtype=kind) for each in results])

        reasons = [[[each and Reason(*each) for each in row] for row in result["reasons"]] for result in results]
        values, errors = stacked("values", float), stacked("errors", float)
        return cls(
            values, errors, np.hstack([np.array(each, dtype=object) for each in reasons]), stacked("methods", object)
        )

    def log_bayes_factors(self, row: int, sets: Iterable[int], denominator: str) -> list[Estimate]:
        """Of one hypothesis against the first."""
        impossible, found = Reason("no_estimate", "the data are impossible under both hypotheses"), []
        for column in sets:
            own, first = (
                Estimate(*(x.item(at, column) for x in (self.values, self.errors, self.reasons))) for at in (row, 0)
            )
            log_bf = log_bayes_factor(own, first, denominator) if row else replace(first, value=0.0, error=0.0)
            log_bf = replace(log_bf, value=math.nan) if math.isnan(first.value) else log_bf
            found.append(log_bf.flagged(impossible) if math.isnan(log_bf.value) else log_bf)
        return found

    def all_bayes_factors(self, denominator: str) -> list[list[Estimate]]:
        return [
            self.log_bayes_factors(row, range(self.values.shape[1]), denominator) for row in range(len(self.values))
        ]


def inquiry_of(study: Study, data: Batch, column: int, identity: object) -> Inquiry:
    """For one data set, checked as real data are. Its own seed makes it independent of the others."""
    own = {name: value[..., column] for name, value in data.items()}
    if overflowed := [name for name, value in own.items() if not np.isfinite(value).all()]:
        raise StudyError(f"A simulated value of {overflowed[0]} is not finite.", "Use less extreme parameters.")
    values = study.data.values | own
    sampling = study.sampling.model_copy(update={"seed": seed_for(study.sampling.seed, "data set", identity)})
    checked = check_model(study.source.written, values)
    simulated = replace(study, data=replace(study.data, values=values), checked=checked, sampling=sampling)
    return explored(simulated, REFERENCE_FORM, evidence_only=True)


def first_inquiry(study: Study, data: Batch, identities: Sequence[object]) -> tuple[int, Inquiry]:
    """That of the first data set that has an answer. If none has, the first one's refusal is raised."""
    refusal = None
    for column, identity in enumerate(identities):
        try:
            return column, inquiry_of(study, data, column, identity)
        except StudyError as error:
            refusal = refusal or error
    assert refusal is not None
    raise refusal


def evidences_of(
    study: Study, data: Batch, identities: Sequence[object], engine: TaskBackends, rows: list[int]
) -> Evidences:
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
    first, inquiry = first_inquiry(study, data, identities)
    if work_for_each(inquiry, data) is None:
        return
    together = BatchedQuadrature(
        inquiry,
        [
            DataSets(
                inquiry.study.checked,
                inquiry.listed,
                {name: value[..., first:] for name, value in data.items()},
                len(identities) - first,
            )
        ],
    )
    for row in rows:
        found.values[row, first:], found.errors[row, first:], method = together.evidence(inquiry.listed_problems[row])
        found.methods[row, first:] = f"{REFERENCE} {method}"


def one_by_one(
    study: Study,
    data: Batch,
    column: int,
    identity: object,
    engine: TaskBackends,
    found: Evidences,
    rows: Sequence[int],
    drawn_for: str = "",
) -> Inquiry | None:
    """Fills in these rows of `found` for a data set. The hypothesis `drawn_for` gets posterior draws too."""
    try:
        inquiry = inquiry_of(study, data, column, identity)
        batched = batch_evidences(inquiry) if REFERENCE in engine.backends else {}
        for row in rows:
            if (name := inquiry.listed[row].name) in batched and name != drawn_for:
                _note(found, row, column, batched[name].evidence, f"{REFERENCE} {batched[name].method}")
                continue
            problem = replace(inquiry.listed_problems[row], evidence_only=name != drawn_for)
            estimate, fit = cheapest_fit(problem, engine.sampler, REFERENCE in engine.backends)
            _note(found, row, column, estimate, f"{fit.backend} {fit.method}" if fit else None)
            found.fits |= {problem.name: fit} if fit else {}
    except _FROM_EXTREME_DATA as error:
        why = error.cause if isinstance(error, StudyError) else f"the computation failed: {error}"
        for row in rows:
            _note(found, row, column, Estimate(np.nan, np.inf, Reason("refused", why)), None)
        return None
    return inquiry


def _note(found: Evidences, row: int, column: int, estimate: Estimate, method: str | None) -> None:
    found.values[row, column], found.errors[row, column] = estimate.value, estimate.error
    found.reasons[row, column] = estimate.reason
    found.methods[row, column] = method
