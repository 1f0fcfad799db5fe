"""The Bayes factors of many groups of one table at once, by the quadrature that simulations use.

A group that this leaves in any doubt is run alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from threadpoolctl import threadpool_limits

from crossbayes.backends.processes.engines import Samplers
from crossbayes.backends.registry import REFERENCE
from crossbayes.errors import StudyError
from crossbayes.evidence.estimate import Estimate
from crossbayes.inference.estimators.protocol import Finding
from crossbayes.inference.estimators.quadrature import REFERENCE_FORM
from crossbayes.inference.inquiry import UNLISTED, Inquiry
from crossbayes.inference.search.many_data_sets import invites_modes
from crossbayes.inference.search.ordering import tightest_first
from crossbayes.models.ir.model import Hypothesis
from crossbayes.models.language.expressions import names_outside
from crossbayes.models.language.labels import Labels, numbers_of
from crossbayes.results.bayes_factors import Headline
from crossbayes.results.run_record import data_summary, record_of
from crossbayes.results.strict_json import strict
from crossbayes.runners.analyses.batched_quadrature import BatchedQuadrature, DataSets, derived_from, work_for_each
from crossbayes.runners.batch.alone import kept_of, refused, run_alone
from crossbayes.runners.execution.executors import LostError
from crossbayes.runners.execution.tasks import TaskResult, guarded
from crossbayes.runners.run.job import Job, Options
from crossbayes.studies.load import Reading, Study
from crossbayes.studies.schema import Analyses
from crossbayes.studies.tables.rows import Data
from crossbayes.studies.tables.table import Table

_FROM_EXTREME_DATA = (StudyError, ArithmeticError, ValueError)


@dataclass(frozen=True)
class _Group:
    number: int
    data: Data
    warnings: list[str]


@dataclass(frozen=True)
class _Block:
    """Groups of one shape, with the first one's study."""

    groups: list[_Group]
    study: Study
    sets: DataSets


def suits(study: Study) -> bool:
    if study.programs or study.formula or study.space or study.analyses != Analyses():
        return False
    if any(isinstance(value, Labels) for value in study.data.values.values()):
        return False
    with suppress(*_FROM_EXTREME_DATA):
        return work_for_each(Inquiry.of(study, REFERENCE_FORM, evidence_only=True), study.data.positions) is not None
    return False


def run_together(reading: Reading, parts: Sequence[Table]) -> TaskResult:
    results: dict[int, TaskResult] = {}
    with threadpool_limits(1):
        kinds: dict[object, list[_Block]] = {}
        for block in _blocks(reading, parts):
            kinds.setdefault(block.sets.kind, []).append(block)
        for blocks in kinds.values():
            with suppress(*_FROM_EXTREME_DATA):
                results |= dict(_results(blocks))
    members = [results.get(number) or _alone(reading, part) for number, part in enumerate(parts)]
    # A failure may pass. And the task's key knows the model only through a group that has an answer.
    retry = any(each["exit_code"] == 3 for each in members) or all(each["problem"] for each in members)
    return {"members": [{key: value for key, value in x.items() if key != "retry"} for x in members], "retry": retry}


def _alone(reading: Reading, part: Table) -> TaskResult:
    try:
        result = guarded(lambda: run_alone(reading.study(part), kernel_density=False))
    except StudyError as error:
        return refused(str(error), error.exit_code)
    except LostError as error:
        return refused(error.cause, 3)
    return result if result["problem"] else result | {"posterior": [], "finite": []}


def _blocks(reading: Reading, parts: Sequence[Table]) -> Iterator[_Block]:
    inquiry, shapes = None, dict[object, list[_Group]]()
    for number, part in enumerate(parts):
        with suppress(StudyError):
            if inquiry is None:
                inquiry = Inquiry.of(reading.study(part), REFERENCE_FORM)
                observed = _observed(inquiry.study)
                is_delicate = _needs_the_checker(inquiry)
            group = _Group(number, reading.data(part, warnings := list[str]()), warnings)
            if is_delicate:
                reading.study(part)
            if not any(isinstance(value, Labels) for value in group.data.values.values()):
                shapes.setdefault(_shape_of(group.data, observed), []).append(group)
    for groups in shapes.values():
        while groups and inquiry:
            with suppress(*_FROM_EXTREME_DATA):
                yield _block(reading.study(parts[groups[0].number]), groups, observed, inquiry)
                break
            groups = groups[1:]


def _needs_the_checker(inquiry: Inquiry) -> bool:
    """Whether a group's own values can make the study senseless away from the mode, where quadrature would not see it.

    A covariate can put an argument out of its range, and ties can make a heavy-tailed posterior improper.
    """
    from_the_table = derived_from(inquiry.study.checked, inquiry.study.data.positions)
    for model in (each.model for each in inquiry.listed):
        roots = [expr for law in model.likelihoods.values() for expr in law.expressions]
        roots += [expr for name in model.ancestors(roots) for expr in model.definitions[name].expressions]
        if any(not from_the_table.isdisjoint(names_outside(expr)) for expr in roots):
            return True
    return any(map(invites_modes, inquiry.listed))


def _observed(study: Study) -> set[str]:
    """The outcomes, and the data from which they are prepared."""
    names = set(study.checked.hypotheses[0].model.likelihoods)
    for name, expr in reversed(study.checked.derived.items()):
        names |= set(names_outside(expr)) if name in names else set()
    return names


def _may_differ(data: Data, name: str, observed: set[str]) -> bool:
    """Other whole numbers may be positions or sizes, which shape the program."""
    return name in data.positions and (name in observed or bool((numbers_of(data.values[name]) % 1).any()))


def _shape_of(data: Data, observed: set[str]) -> object:
    return tuple(
        (name, value.shape, None if _may_differ(data, name, observed) else value.tobytes())
        for name, value in zip(data.values, map(numbers_of, data.values.values()), strict=True)
    )


def _block(study: Study, groups: list[_Group], observed: set[str], any_inquiry: Inquiry) -> _Block:
    checked, first = study.checked, groups[0].data
    hypotheses = [tightest_first(each, checked.values) for each in checked.hypotheses]
    if UNLISTED in any_inquiry.problems:
        hypotheses.append(Hypothesis(UNLISTED, "unconstrained", hypotheses[0].at, checked.base))
    data = {
        name: np.stack([numbers_of(group.data.values[name]) for group in groups], axis=-1)
        for name in first.values
        if _may_differ(first, name, observed)
    }
    reported = [name for name in study.source.written.prepared if checked.values[name].ndim == 0]
    return _Block(groups, study, DataSets(checked, hypotheses, data, len(groups), reported))


def _results(blocks: list[_Block]) -> Iterator[tuple[int, TaskResult]]:
    """The first group gets a run's own checks, of the density and of the prior masses, which are those of all."""
    inquiry = Inquiry.of(blocks[0].study, REFERENCE_FORM, evidence_only=True)
    checked = Job(inquiry, Samplers({}, lambda: None), Options(estimate=False)).run()
    if (
        not all(check.passed for check in checked.checks)
        or work_for_each(inquiry, inquiry.study.data.positions) is None
    ):
        return
    together = BatchedQuadrature(inquiry, [block.sets for block in blocks])
    found = {name: together.integrals(problem) for name, problem in inquiry.problems.items()}
    known = np.all([np.isfinite(values) for values, _, _ in found.values()], axis=0)
    members = [(block, column) for block in blocks for column in range(len(block.groups))]
    shared = None
    for at, (block, column) in compress(enumerate(members), known):
        findings = [
            Finding(name, REFERENCE, method, Estimate(float(values[at]), float(errors[at])))
            for name, (values, errors, method) in found.items()
        ]
        headline, group = Headline(outcome := replace(checked, findings=findings)), block.groups[column]
        rows = headline.hypotheses()
        if all(
            row["reliable"] and float(row["log_evidence_error"] or 0) <= block.study.precision for row in rows.values()
        ):
            shared = shared or kept_of(record_of(outcome))
            own = {
                "hypotheses": rows,
                "families": headline.families(),
                "estimates": list(headline.estimates()),
                "prepared": {name: float(values[column]) for name, values in block.sets.reported.items()},
                "data": data_summary(group.data),
                "warnings": list(dict.fromkeys([*group.warnings, *block.study.checked.warnings])),
            }
            yield group.number, shared | strict(own)
