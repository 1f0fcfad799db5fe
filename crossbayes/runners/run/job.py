"""The main job: every backend on every hypothesis, side by side, and then the cross-check."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

from crossbayes.backends.registry import REFERENCE
from crossbayes.crosscheck import alarms
from crossbayes.crosscheck.checks import Check
from crossbayes.crosscheck.comparisons import Comparison, stein_identities
from crossbayes.crosscheck.density import LIMIT
from crossbayes.crosscheck.levels import convergence_checks, density_level, statistical_levels, worst_of_each
from crossbayes.crosscheck.support import check_mass, check_states
from crossbayes.errors import BackendError
from crossbayes.inference.estimators.bridge import Sampler, by_sampler
from crossbayes.inference.estimators.quadrature import by_reference, interpreter, reference_form
from crossbayes.inference.estimators.savage_dickey import Ratio, ratios_from
from crossbayes.inference.fits import Fit
from crossbayes.inference.problem import Plan
from crossbayes.inference.seeds import generator_for
from crossbayes.models.ir.model import Hypothesis
from crossbayes.results.summaries import finite_tables, posterior_rows

type Task = tuple[str, str]  # a backend and a hypothesis


@dataclass(frozen=True)
class Options:
    """`depth` multiplies the points of the density level. Without `sample`, that level is all."""

    sample: bool = True
    depth: int = 1
    kernel_density: bool = False


@dataclass(frozen=True)
class Work:
    """All that one task found."""

    checks: list[Check]
    fit: Fit | None = None
    ratios: list[Ratio] = field(default_factory=list)
    stein: list[Comparison] = field(default_factory=list)
    posterior: list[dict[str, Any]] = field(default_factory=list)
    finite: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Findings:
    plan: Plan
    work: dict[Task, Work]
    checks: list[Check]
    failures: dict[str, BackendError]
    repeated: list[Task]
    seconds: float

    @property
    def fits(self) -> dict[Task, Fit]:
        return {task: work.fit for task, work in self.work.items() if work.fit}


class Job:
    def __init__(self, plan: Plan, samplers: Mapping[str, Sampler], options: Options, stop: Callable[[], None]) -> None:
        """`stop` must make the samplers' pending calls fail, so that an interrupted job ends at once."""
        self.plan, self.samplers, self.options, self.stop = plan, samplers, options, stop
        self.hypotheses = {hypothesis.name: hypothesis for hypothesis in plan.hypotheses}
        self.failures: dict[str, BackendError] = {}

    def run(self) -> Findings:
        began = time.perf_counter()
        with threadpool_limits(1):
            # The reference checks the shared passes even when its own estimates are not asked for.
            work = self._all(
                [(backend, name) for backend in (*self.samplers, REFERENCE) for name in self.hypotheses], 0
            )
            work |= self._all(self._to_be_told(work), 0)
            work = {task: each for task, each in work.items() if task[0] not in self.failures}
            density = [check for each in work.values() for check in each.checks]
            rounding = 3 * max([LIMIT, *(check.limit for check in density if check.test == "value")])
            first = confirming = self._compared(work, rounding)
            raised = alarms.raised(first)
            # Fresh draws cannot clear a backend whose density is wrong.
            wrong = {name for check in density if check.test != "gradient" for name in check.blamed}
            doubted = (each for each in first if each.key in raised and wrong.isdisjoint(each.backends))
            repeated = list(dict.fromkeys(task for each in doubted for task in each.sources))
            if repeated:
                work = {
                    task: each for task, each in (work | self._all(repeated, 1)).items() if task[0] not in self.failures
                }
                confirming = self._compared(work, rounding)
        checks = worst_of_each(density) + alarms.verdicts(first, raised, confirming, wrong)
        return Findings(self.plan, work, checks, self.failures, repeated, time.perf_counter() - began)

    def _to_be_told(self, work: Mapping[Task, Work]) -> list[Task]:
        """Passes on the mass that any backend's own search found, and returns the tasks that must look at it."""
        told: list[Task] = []
        for (_, name), fit in ((task, each.fit) for task, each in work.items() if each.fit):
            for index, part in enumerate(fit.cells):
                modes = self.plan.survey(fit.hypothesis, index, part.form).modes if part.leads else []
                if new := [x for x in part.leads if all(mode.distance(x[None])[0] > 3 for mode in modes)]:
                    self.plan.add_leads(fit.hypothesis, index, part.form, new)
                    others = ((task, each.fit) for task, each in work.items() if each.fit and task[1] == name)
                    told += [
                        task
                        for task, other in others
                        if task[0] == REFERENCE or (part.misled and not other.cells[index].misled)
                    ]
        return list(dict.fromkeys(told))

    def _compared(self, work: Mapping[Task, Work], rounding: float) -> list[Comparison]:
        fits = {task: each.fit for task, each in work.items() if each.fit}
        ratios = [ratio for each in work.values() for ratio in each.ratios]
        return [c for each in work.values() for c in each.stein] + list(
            statistical_levels(self.plan, fits, ratios, rounding)
        )

    def _all(self, tasks: Sequence[Task], round_: int) -> dict[Task, Work]:
        """Two threads for each worker keep it busy while the other's estimate is being computed."""
        pools = {name: ThreadPoolExecutor(2) for name in self.samplers}
        try:
            sampled = {task: pools[task[0]].submit(self._guarded, *task, round_) for task in tasks if task[0] in pools}
            own = {task: self._reference(self.hypotheses[task[1]]) for task in tasks if task[0] == REFERENCE}
            done = {task: future.result() for task, future in sampled.items()} | own
        except BaseException:
            self.stop()
            raise
        finally:
            for pool in pools.values():
                pool.shutdown(wait=False, cancel_futures=True)
        return {task: work for task, work in done.items() if work and task[0] not in self.failures}

    def _guarded(self, backend: str, name: str, round_: int) -> Work | None:
        try:
            return (
                None
                if backend in self.failures
                else self._sampled(self.samplers[backend], self.hypotheses[name], round_)
            )
        except BackendError as error:
            self.failures.setdefault(backend, error)
            return None

    def _sampled(self, sampler: Sampler, hypothesis: Hypothesis, round_: int) -> Work:
        plan, depth, checks = self.plan, self.options.depth, []
        if not self.options.sample:
            for index, cell in enumerate(plan.cells(hypothesis)):
                model = sampler.bind(cell)
                checks += density_level(plan, hypothesis, index, plan.form, sampler.name, model, None, depth)[0]
            return Work(checks)
        fit, roundings = by_sampler(plan, hypothesis, sampler, round_), list[float]()
        for index, part in enumerate(fit.cells):
            draws = part.chains.points if part.chains and part.estimate.reliable else None
            own, rounding = density_level(plan, hypothesis, index, part.form, sampler.name, part.model, draws, depth)
            checks, roundings = checks + own, [*roundings, rounding]
        fit = fit.with_rounding(roundings)
        checks += convergence_checks(fit)
        ratios = list(ratios_from(plan, fit, sampler, self.options.kernel_density))
        sampler.notify(f"finished {hypothesis.name}")
        return Work(checks, fit, ratios, list(stein_identities(fit)), *self._summaries(fit))

    def _reference(self, hypothesis: Hypothesis) -> Work:
        plan, form = self.plan, reference_form()
        wanted = self.options.sample and REFERENCE in plan.study.backends
        fit = by_reference(plan, hypothesis, alone=not self.samplers) if wanted else None
        rng = generator_for(plan.study.sampling.seed, "count", hypothesis.name)
        checks = [*check_mass(plan, hypothesis, rng), *check_states(plan, hypothesis, rng)]
        roundings = [0.0] * len(plan.cells(hypothesis))
        for index in range(len(roundings)):
            for each in dict.fromkeys([form, fit.cells[index].form] if fit else [plan.form]):
                model = interpreter(plan.cells(hypothesis, each)[index])
                own, roundings[index] = density_level(
                    plan, hypothesis, index, each, REFERENCE, model, None, self.options.depth
                )
                checks += own
        fit = fit and fit.with_rounding(roundings)
        return Work(checks, fit, [], [], *self._summaries(fit)) if fit else Work(checks)

    def _summaries(self, fit: Fit) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        if fit.hypothesis not in self.plan.listed:
            return [], []
        return list(posterior_rows(self.plan, fit)), list(finite_tables(fit, self.plan.values))
