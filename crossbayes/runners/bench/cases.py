"""What is timed: a study at some size, collapsed or not, cross-checked first and with one set of settings for all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crossbayes.backends.processes.engines import Progress, samplers_for
from crossbayes.backends.protocol import Settings
from crossbayes.backends.registry import REFERENCE
from crossbayes.crosscheck.checks import SHARED
from crossbayes.errors import StudyError
from crossbayes.inference.problem import Form, Plan
from crossbayes.models import limits
from crossbayes.models.checker.check import check_model
from crossbayes.models.ir.model import Array
from crossbayes.models.language.labels import Labels
from crossbayes.runners.run.job import Findings, Job, Options
from crossbayes.studies.load import Study
from crossbayes.studies.resize import length_of, resized, row_groups


@dataclass(frozen=True)
class Case:
    """`rows` is None for a study of totals. `collapsed` tells whether any likelihood is."""

    plan: Plan
    rows: int | None
    collapsed: bool

    @property
    def identity(self) -> dict[str, Any]:
        return {"study": self.plan.study.name, "rows": self.rows, "collapsed": self.collapsed}


def cases_of(study: Study, sizes: Sequence[int], target: float) -> Iterator[Case]:
    """The study as it is; or at each size, as a run would compile it and, if that collapses, also as written."""
    # A Bayes factor has the errors of two evidences.
    study = replace(study, precision=target / math.sqrt(min(len(study.checked.hypotheses), 2)))
    study = replace(study, backends=tuple(dict.fromkeys((*study.backends, REFERENCE))))
    for each in [_with_rows(study, rows) for rows in sizes] or [study]:
        rows = sum(length_of(each.data.values[group[0]]) for group in row_groups(each)) or None
        usual, written = Plan(each), Form(collapse_from=None)
        collapsed = any(
            one.program != other.program
            for hypothesis in usual.listed
            for one, other in zip(usual.cells(hypothesis), usual.cells(hypothesis, written), strict=True)
        )
        yield Case(usual, rows, collapsed)
        if collapsed and sizes:
            yield Case(Plan(each, written), rows, False)


def _with_rows(study: Study, rows: int) -> Study:
    groups, values = row_groups(study), dict(study.data.values)
    if not groups:
        raise StudyError(f"{study.name} has only totals, so it has no rows to scale.", "Leave --rows out.")
    lengths = np.array([length_of(values[group[0]]) for group in groups])
    numbers = sum(getattr(values[name], "size", 0) for group in groups for name in group) * rows / lengths.sum()
    if numbers > limits.VALUE_ELEMENTS:
        raise StudyError(f"At {rows:,} rows the data have more than {limits.VALUE_ELEMENTS:,} values.", "Use fewer.")
    rng, ends = np.random.default_rng(0), np.rint(np.cumsum(lengths) * rows / lengths.sum()).astype(int)
    for group, length in zip(groups, np.diff(ends, prepend=0), strict=True):
        for name, value in resized(study, group, max(int(length), 1)).items():
            values[name] = value if isinstance(value, Labels) else _told_apart(value, np.asarray(values[name]), rng)
    try:
        return replace(
            study, data=replace(study.data, values=values), checked=check_model(study.source.written, values)
        )
    except StudyError as error:
        raise StudyError(f"At {rows:,} rows: {error.cause}", error.cure, error.at) from None


def _told_apart(repeated: Array, original: Array, rng: np.random.Generator) -> Array:
    """Copies of a measured value would collapse into one row, as real measurements do not."""
    columns = original.reshape(len(original), -1).T
    measured = [(column != np.rint(column)).any() and 2 * len(np.unique(column)) > len(column) for column in columns]
    return repeated * (1 + 1e-10 * rng.uniform(-1, 1, repeated.shape) * np.reshape(measured, repeated.shape[1:]))


def cross_checked(case: Case, backends: Sequence[str], progress: Progress) -> Findings:
    """An ordinary run. It also fills the compile cache, and fixes the settings of the timed trials."""
    with samplers_for((*backends, REFERENCE), progress) as (samplers, stop):
        findings = Job(case.plan, samplers, Options(), stop).run()
    case.plan.agreed = _most_careful(findings)
    for (name, index), (form, _) in case.plan.agreed.items():  # shared work, which no trial should be charged for
        case.plan.survey(next(h for h in case.plan.hypotheses if h.name == name), index, form)
    return findings


def fault_of(findings: Findings, backend: str) -> str | None:
    failed = (check for check in findings.checks if {backend, SHARED} & set(check.blamed))
    return next((f"it failed the cross-check. {check.message}" for check in failed), None)


def _most_careful(findings: Findings) -> dict[tuple[str, int], tuple[Form, Settings]]:
    """For each cell, every remedy that any sound backend needed."""
    used: dict[tuple[str, int], list[tuple[bool, Form, Settings]]] = {}
    for (backend, name), fit in findings.fits.items():
        for index, part in enumerate(fit.cells):
            if part.settings:
                sound = fault_of(findings, backend) is None
                used.setdefault((name, index), []).append((sound, part.form, part.settings))
    agreed = {}
    for key, every in used.items():
        _, forms, settings = zip(*([each for each in every if each[0]] or every), strict=True)
        most = {field: max(getattr(each, field) for each in settings) for field in ("draws", "tune", "target_accept")}
        agreed[key] = max(forms, key=lambda form: form.noncentred), replace(settings[0], cores=1, **most)
    return agreed
