"""The main job: every backend on every hypothesis, side by side, and then the cross-check."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace

from threadpoolctl import threadpool_limits

from crossbayes.backends.processes.engines import Engine, Samplers
from crossbayes.backends.registry import REFERENCE
from crossbayes.crosscheck import alarms
from crossbayes.crosscheck.checks import Check
from crossbayes.crosscheck.comparisons import Comparison, stein_identities
from crossbayes.crosscheck.density import LIMIT
from crossbayes.crosscheck.levels import (
    check_densities,
    confinement_checks,
    convergence_checks,
    statistical_levels,
    worst_of_each,
)
from crossbayes.crosscheck.model_space import check_batch
from crossbayes.crosscheck.ports import check_ports
from crossbayes.crosscheck.support import check_mass, check_orders, check_states
from crossbayes.errors import BackendError
from crossbayes.inference.estimators.protocol import Finding, first_fit
from crossbayes.inference.estimators.quadrature import REFERENCE_ENGINE
from crossbayes.inference.estimators.registry import estimators_for
from crossbayes.inference.exploring import explored
from crossbayes.inference.hand_written.problems import ProgramProblem
from crossbayes.inference.inquiry import UNLISTED, Inquiry
from crossbayes.inference.model_space import SpaceEvidence
from crossbayes.inference.problem import Problem
from crossbayes.results.finite_tables import finite_tables
from crossbayes.results.outcome import Assignment, Outcome
from crossbayes.results.records.run import FiniteTable, PosteriorRow
from crossbayes.results.summaries import posterior_rows
from crossbayes.studies.load import Study


@dataclass(frozen=True)
class Options:
    """`depth` multiplies the points of the density level. Without `estimate`, that level is all.

    If `witnessed`, every sampled evidence is also estimated without chains. `first_answer` is told what is known as
    soon as every hypothesis has a reliable value, if other backends are then still at work.
    """

    estimate: bool = True
    depth: int = 1
    kernel_density: bool = False
    witnessed: bool = False
    first_answer: Callable[[Outcome], None] | None = None


@dataclass(frozen=True)
class _Done:
    """All that one backend found under one hypothesis."""

    checks: list[Check]
    findings: list[Finding]
    stein: list[Comparison] = field(default_factory=list)
    posterior: list[PosteriorRow] = field(default_factory=list)
    finite: list[FiniteTable] = field(default_factory=list)


def inquiry_of(study: Study, samplers: Samplers) -> Inquiry:
    if study.programs:
        from crossbayes.inference.hand_written.programs import inquiry_of_programs  # which imports much

        return inquiry_of_programs(study, samplers)
    with threadpool_limits(1):
        return explored(study)


class Job:
    def __init__(self, inquiry: Inquiry, samplers: Samplers, options: Options) -> None:
        self.inquiry, self.samplers, self.options = inquiry, samplers, options
        self.estimators = estimators_for(
            inquiry,
            beside_samplers=bool(samplers.engines),
            kernel_density=options.kernel_density,
            witnessed=options.witnessed,
        )
        self.failures: dict[str, BackendError] = {}

    def run(self) -> Outcome:
        began = time.perf_counter()
        # The reference checks the shared passes even when its own estimates are not asked for.
        backends, problems = (*self.samplers.engines, REFERENCE), self.inquiry.problems
        everything = [(backend, name) for backend in backends for name in problems if problems[name].is_for(backend)]
        with threadpool_limits(1):
            done = self._with(everything, {})
            done = self._with([] if self.inquiry.study.programs else self._share_leads(done), done)
            density = [*(check for each in done.values() for check in each.checks), *self._between_ports()]
            density += check_batch(self.inquiry, self.options.depth)
            rounding = 3 * max([LIMIT, *(check.limit for check in density if check.test == "value")])
            first = confirming = self._compared(done, rounding)
            raised = alarms.raised(first)
            # Fresh draws cannot clear a backend whose density is wrong.
            wrong = {name for check in density if check.test != "gradient" for name in check.blamed}
            doubted = (each for each in first if each.key in raised and wrong.isdisjoint(each.backends))
            if repeated := list(dict.fromkeys(assignment for each in doubted for assignment in each.sources)):
                done = self._with(repeated, done, round_=1)
                if (batch := self.inquiry.batch) and any(backend == REFERENCE for backend, _ in repeated):
                    self.inquiry = replace(self.inquiry, batch=SpaceEvidence(batch.subsets, round_=1))
                confirming = self._compared(done, rounding)
        return Outcome(
            self.inquiry,
            self._findings(done),
            [row for each in done.values() for row in each.posterior],
            [table for each in done.values() for table in each.finite],
            worst_of_each(density) + alarms.verdicts(first, raised, confirming, wrong),
            self.failures,
            repeated,
            time.perf_counter() - began,
        )

    def _findings(self, done: Mapping[Assignment, _Done]) -> list[Finding]:
        found, batch, space = (
            [one for each in done.values() for one in each.findings],
            self.inquiry.batch,
            self.inquiry.study.space,
        )
        if not (batch and space and self.options.estimate):
            return found
        return found + [
            Finding(name, REFERENCE, "batched", own, (name,))
            for name, own in zip(space.names, batch.estimates, strict=True)
        ]

    def _between_ports(self) -> list[Check]:
        engines = {name: engine for name, engine in self.samplers.engines.items() if name not in self.failures}
        programs = (each for each in self.inquiry.problems.values() if isinstance(each, ProgramProblem))
        return [check for each in programs for check in check_ports(each, engines, self.options.depth)]

    def _share_leads(self, done: Mapping[Assignment, _Done]) -> list[Assignment]:
        """Adds to the problems the mass that any backend's own search found, and returns who must look at it."""
        fits = {assignment: fit for assignment, each in done.items() if (fit := first_fit(each.findings))}
        told: list[Assignment] = []
        for (_, name), found in ((at, cell) for at, fit in fits.items() for cell in fit.cells if cell.leads):
            problem = self.inquiry.problems[name]
            part = replace(found.part, problem=problem)
            if new := [x for x in found.leads if all(mode.distance(x[None])[0] > 3 for mode in part.survey.modes)]:
                leads = (*problem.leads, *map(part.lead_at, new))
                self.inquiry = self.inquiry.with_problems([replace(problem, leads=leads)])
                told += [
                    (backend, name)
                    for (backend, under), other in fits.items()
                    if under == name
                    and (backend == REFERENCE or (found.misled and not other.of_part(part.index).misled))
                ]
        return list(dict.fromkeys(told))

    def _compared(self, done: Mapping[Assignment, _Done], rounding: float) -> list[Comparison]:
        findings = [each for each in self._findings(done) if each.hypothesis in self.inquiry.problems]
        stein = [comparison for each in done.values() for comparison in each.stein]
        return [*stein, *statistical_levels(self.inquiry, findings, rounding)]

    def _with(
        self, assignments: Sequence[Assignment], done: dict[Assignment, _Done], round_: int = 0
    ) -> dict[Assignment, _Done]:
        """What is done, with these done anew. Two threads keep each worker busy while one computes an estimate."""
        problems = {name: replace(problem, round=round_) for name, problem in self.inquiry.problems.items()}
        pools = {name: ThreadPoolExecutor(2) for name in self.samplers.engines}
        try:
            futures = {
                at: pools[at[0]].submit(self._guarded, at[0], problems[at[1]]) for at in assignments if at[0] in pools
            }
            own = {at: self._one(REFERENCE_ENGINE, problems[at[1]]) for at in assignments if at[0] == REFERENCE}
            so_far, waiting = dict(own), {future: at for at, future in futures.items()}
            finishing = as_completed(list(waiting))
            while waiting and self.options.first_answer and not done and not self._answered(so_far):
                if each := (future := next(finishing)).result():
                    so_far[waiting[future]] = each
                del waiting[future]
            fresh = {at: each for at, future in futures.items() if (each := future.result())} | own
        except BaseException:
            self.samplers.stop()
            raise
        finally:
            for pool in pools.values():
                pool.shutdown(wait=False, cancel_futures=True)
        return {at: each for at, each in (done | fresh).items() if at[0] not in self.failures}

    def _answered(self, done: Mapping[Assignment, _Done]) -> bool:
        checks, findings = [check for each in done.values() for check in each.checks], self._findings(done)
        known = {each.hypothesis for each in findings if each.integral.reliable and not each.against}
        if not (known >= {each.name for each in self.inquiry.listed} and all(check.passed for check in checks)):
            return False
        if self.options.first_answer:
            self.options.first_answer(Outcome(self.inquiry, findings, [], [], checks, {}, [], 0.0))
        return True

    def _guarded(self, backend: str, problem: Problem) -> _Done | None:
        try:
            return None if backend in self.failures else self._one(self.samplers.engines[backend], problem)
        except BackendError as error:
            self.failures.setdefault(backend, error)
            return None

    def _one(self, engine: Engine, problem: Problem) -> _Done:
        study, findings, problem = self.inquiry.study, list[Finding](), problem.on(engine)
        if self.options.estimate and (engine.name != REFERENCE or REFERENCE in study.backends):
            for estimator in self.estimators:
                findings += estimator.estimate(problem, engine, tuple(findings))
        checks: list[Check] = []
        if not study.programs:
            checks, findings = check_densities(problem, engine, findings, self.options.depth)
        if engine.name == REFERENCE:
            rng = problem.rng("count", problem.name)
            checks = [*check_mass(problem, rng), *check_states(problem, rng), *check_orders(problem, rng), *checks]
        engine.notify(f"finished {problem.name}")
        if not (fit := first_fit(findings)):
            return _Done(checks, findings)
        done = _Done(
            [*checks, *convergence_checks(findings), *confinement_checks(findings)],
            findings,
            list(stein_identities(fit)),
        )
        if problem.name == UNLISTED:
            return done
        posterior = list(posterior_rows(fit, problem.values, study.interval))
        return replace(done, posterior=posterior, finite=list(finite_tables(fit, problem.values)))
