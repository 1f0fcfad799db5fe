"""All that a run found, before it is turned into a record."""

from dataclasses import dataclass
from functools import cached_property

from crossbayes.crosscheck.checks import Check
from crossbayes.errors import BackendError
from crossbayes.inference.estimators.protocol import Finding
from crossbayes.inference.fits import Fit
from crossbayes.inference.inquiry import Inquiry
from crossbayes.results.records.run import FiniteTable, PosteriorRow

type Assignment = tuple[str, str]  # a backend and a hypothesis


@dataclass(frozen=True)
class Outcome:
    """`repeated` are the assignments that raised an alarm, and drew afresh."""

    inquiry: Inquiry
    findings: list[Finding]
    posterior: list[PosteriorRow]
    finite: list[FiniteTable]
    checks: list[Check]
    failures: dict[str, BackendError]
    repeated: list[Assignment]
    seconds: float

    @cached_property
    def fits(self) -> dict[Assignment, Fit]:
        """Each backend's first posterior under each hypothesis."""
        fits: dict[Assignment, Fit] = {}
        for fit in (each.fit for each in self.findings if each.fit):
            fits.setdefault((fit.backend, fit.hypothesis.name), fit)
        return fits
