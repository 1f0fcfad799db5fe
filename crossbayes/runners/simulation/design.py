"""A design analysis as tasks: Bayes factors at fixed sample sizes, or as data accrue until a bound is crossed.

Schönbrodt and Wagenmakers (2018), Bayes factor design analysis: planning for compelling evidence.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from crossbayes.arrays import Array, Batch, chunk_length
from crossbayes.backends.registry import REFERENCE
from crossbayes.errors import BackendError, StudyError
from crossbayes.evidence.reasons import Reason
from crossbayes.inference.estimators.quadrature import BEYOND_QUADRATURE, Quadrature
from crossbayes.inference.inquiry import Inquiry
from crossbayes.models import limits
from crossbayes.models.checker.check import type_model
from crossbayes.models.language.expressions import Distribution, Name
from crossbayes.models.language.labels import length_of
from crossbayes.runners.analyses.batched_quadrature import work_for_each
from crossbayes.runners.execution.journal import digest, study_digest
from crossbayes.runners.execution.tasks import Task, TaskResult
from crossbayes.runners.simulation.evidence import Evidences, backends_for_task, evidences_of, first_inquiry
from crossbayes.runners.simulation.sizes import SampleSize, at_size, size_of
from crossbayes.runners.simulation.source import Source, simulated_names
from crossbayes.studies.load import Study
from crossbayes.studies.options import Design

ONE_BY_ONE = 10  # data sets in a task, unless they are integrated together
PATHS = 60  # of a sequential design, kept for its plot
_MOST_TOGETHER, _WORK_IN_A_TASK = 1000, 5e8


def check_backends(inquiry: Inquiry) -> None:
    if inquiry.study.backends == (REFERENCE,) and (
        beyond := [each for each in inquiry.listed_problems if not Quadrature().reaches(each)]
    ):
        raise BackendError(
            f"{beyond[0].name} is beyond the reference: {BEYOND_QUADRATURE}", "Add a sampler: --backends numpyro."
        )


@dataclass(frozen=True)
class Experiment:
    """All that a task needs. The Bayes factor of `watched` stops a sequential design."""

    study: Study
    design: Design
    under: str
    watched: str
    size: SampleSize

    @classmethod
    def of(cls, study: Study, design: Design, under: str, watched: str | None) -> Experiment:
        reference, *others = (hypothesis.name for hypothesis in study.checked.hypotheses)
        if not others:
            raise StudyError("A Bayes factor needs two hypotheses, and the study has one.", "Add another.")
        study.hypothesis(under)
        watched = study.hypothesis(watched or (others[0] if under == reference else under)).name
        if watched == reference:
            raise StudyError(f"{watched} is the reference, whose Bayes factor is always 1.", f"Watch {others[0]}.")
        if design.sequential and len(design.n) < 2:
            raise StudyError(
                "A sequential design needs the sizes at which it looks.", "Give them, as --n 20,30,...,200."
            )
        if design.datasets * (1 if design.sequential else len(design.n)) > limits.DATA_SETS:
            raise StudyError(f"That is more than {limits.DATA_SETS:,} data sets in all.", "Use fewer, or fewer sizes.")
        return cls(study, design, under, watched, size_of(study, design))

    @property
    def sizes(self) -> list[int | None]:
        """One for each run of the data sets: a sequential design has only its last."""
        return [*self.design.n[-1 if self.design.sequential else 0 :]] or [None]

    @property
    def identity(self) -> str:
        """What the data sets depend on. Their number and the target do not matter, nor fixed sizes to each other."""
        design = self.design
        stopping = design.sequential and (design.n, design.bounds, self.watched)
        return digest(study_digest(self.study), self.under, self.size, design.at, design.draw, stopping)

    def study_at(self, n: int | None) -> Study:
        return at_size(self.study, n, self.size, simulated_names(self.study, self.design.draw))

    def source(self, n: int | None) -> Source:
        return Source(self.study_at(n), self.study.hypothesis(self.under), self.design.at, self.design.draw)

    def stages(self, last: int | None, sets: range) -> Iterator[tuple[int | None, Batch]]:
        """The data at each look. Totals grow by independent steps, and rows are revealed."""
        if not self.design.sequential:
            yield last, self.source(last).draw(sets, last).data
        elif self.size.totals:
            totals: Batch = {}
            for before, n in pairwise([0, *self.design.n]):
                step = self.source(n - before).draw(sets, (before, n)).data
                yield n, (totals := {name: totals.get(name, 0) + value for name, value in step.items()})
        else:
            whole = self.source(last).draw(sets, last).data
            growing = {name for group in self.size.groups for name in group}
            for n in self.design.n:
                rows = length_of(self.study_at(n).data.values[self.size.unit]) if self.size.unit else n
                yield n, {name: value[:rows] if name in growing else value for name, value in whole.items()}

    def tasks(self) -> list[Task]:
        """Refuses here whatever no data set could answer."""
        if self.design.sequential and self.size.totals:
            self._check_totals_add_up()
        tasks = []
        for least in self.design.n[:1]:
            try:
                type_model(self.study_at(least).source.written, self.study_at(least).data.values)
            except StudyError as error:
                raise StudyError(f"At n = {least}: {error.cause}", error.cure, error.at) from None
        for n in self.sizes:
            step = self._sets_in_a_task(n)
            for start in range(0, self.design.datasets, step):
                sets = range(start, min(start + step, self.design.datasets))
                lost = partial(_lost, len(self.study.checked.hypotheses), len(sets), n)
                tasks.append(Task(f"{n} {sets.start} {sets.stop}", len(sets), partial(self.run, n, sets), lost))
        return tasks

    def _check_totals_add_up(self) -> None:
        source = self.source(self.design.n[0])
        for name in source.simulated:
            match source.recipes[name]:
                case Distribution("Binomial" | "Multinomial", (Name(total), _)) if total in self.size.totals:
                    continue
                case Distribution("Multinomial") if name in self.size.totals:
                    continue
            cause = f"{name} is not a Binomial or Multinomial count of the sample size, so it cannot grow by steps."
            raise StudyError(cause, "For a sequential design, write the study with a row for each observation.")

    def _sets_in_a_task(self, last: int | None) -> int:
        source = self.source(last)
        sets = range(min(source.width, 50))
        n, data = next(self.stages(last, sets))
        try:
            inquiry = first_inquiry(self.study_at(n), data, sets)[1]
        except StudyError as error:
            cause = f"Simulated data{f' at n = {n}' if n else ''} have no answer: {error.cause}"
            raise StudyError(cause, error.cure, error.at) from None
        check_backends(inquiry)
        work = work_for_each(inquiry, data) if REFERENCE in self.study.backends else None
        if work is None:
            return 2 if self.design.sequential else ONE_BY_ONE
        numbers = sum(source.values[name].size for name in source.simulated)
        together = min(_MOST_TOGETHER, _WORK_IN_A_TASK / work, chunk_length(numbers))
        return max(int(together / (2 if self.design.sequential else 1)), ONE_BY_ONE if numbers < 10**6 else 1)

    def run(self, last: int | None, sets: range) -> TaskResult:
        """One task. A sequential data set stops at a bound, at the last look, or where its value is not reliable."""
        names = [hypothesis.name for hypothesis in self.study.checked.hypotheses]
        found, going = Evidences.blank(len(names), len(sets)), np.arange(len(sets))
        sizes, paths = np.full(len(sets), last), [list[float]() for number in sets if number < PATHS]
        watched, (lower, upper) = names.index(self.watched), map(math.log, self.design.bounds)
        each_look = [0, watched] if self.design.sequential else list(range(len(names)))
        on_stopping = [row for row in range(len(names)) if row not in each_look]
        with backends_for_task(self.study.backends) as engine:

            def compute(rows: list[int], which: Array, n: int | None, data: Batch) -> None:
                if rows and len(which):
                    own, identities = {name: x[..., which] for name, x in data.items()}, [(n, sets[i]) for i in which]
                    found.put(rows, which, evidences_of(self.study_at(n), own, identities, engine, rows))

            for n, data in self.stages(last, sets):
                compute(each_look, going, n, data)
                looked = found.log_bayes_factors(watched, going.tolist(), names[0])
                log_bf = np.array([each.value for each in looked])
                sizes[going] = n
                for i, value in zip(going[going < len(paths)], log_bf, strict=False):
                    paths[i].append(float(value))
                goes_on = (
                    (lower < log_bf) & (log_bf < upper) & np.array([each.reliable for each in looked]) & (n != last)
                )
                compute(on_stopping, going[~goes_on], n, data)
                if not len(going := going[goes_on]):
                    break
        return found.as_result() | {"n": sizes.tolist(), "paths": paths}


def _lost(hypotheses: int, count: int, n: int | None, why: str) -> TaskResult:
    return Evidences.blank(hypotheses, count, Reason("backend_failed", why)).as_result() | {
        "n": [n] * count,
        "paths": [],
    }
