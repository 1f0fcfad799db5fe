"""From a run's findings to its numbers: each backend's estimates, and the best value for each hypothesis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crossbayes.crosscheck.checks import SHARED
from crossbayes.errors import StudyError
from crossbayes.evidence.estimate import Estimate
from crossbayes.evidence.probabilities import inclusion_bayes_factor, jeffreys_category, log_shares
from crossbayes.runners.run.job import Findings


@dataclass(frozen=True)
class _Evidence:
    backend: str
    method: str
    estimate: Estimate


def _bayes_factor(log_bf: Estimate, is_reference: bool) -> dict[str, Any]:
    return (
        {"log_bf": 0.0, "error": 0.0}
        if is_reference
        else {"log_bf": log_bf.value, "error": math.inf if math.isnan(log_bf.value) else log_bf.stated_error}
    )


def _reliability(reason: str | None) -> dict[str, Any]:
    return {"reliable": True} if reason is None else {"reliable": False, "reason": reason}


def _probability(log_value: Estimate | None, key: str) -> dict[str, float | None]:
    if log_value is None or math.isnan(log_value.value):
        return {key: None, f"{key}_error": None}
    value = math.exp(min(log_value.value, 0.0))
    return {key: value, f"{key}_error": min(value * min(log_value.error, 1e9), 1.0) if log_value.reliable else math.inf}


class Headline:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.plan = findings, findings.plan
        self.reference = self.plan.listed[0].name
        self.evidence = {
            task: _Evidence(
                fit.backend, fit.method, (fit.integral - self.plan.log_mass[task[1]]).flagged(self._fault(*task))
            )
            for task, fit in findings.fits.items()
        }
        self.best: dict[str, _Evidence] = {}
        for (_, name), each in sorted(self.evidence.items(), key=lambda item: self._rank(item[1]), reverse=True):
            self.best[name] = each
        listed = [self.best.get(hypothesis.name) for hypothesis in self.plan.listed]
        if all(each and each.estimate.value == -math.inf and each.estimate.reliable for each in listed):
            cause = (
                f"The data ({', '.join(self.plan.listed[0].model.likelihoods)}) are impossible under every hypothesis."
            )
            raise StudyError(
                cause, "Check them against the bounds that the priors and likelihoods set.", self.plan.listed[0].at
            )

    @staticmethod
    def _rank(evidence: _Evidence) -> tuple[bool, float, bool]:
        return not evidence.estimate.reliable, evidence.estimate.error, evidence.backend != "reference"

    def _fault(self, backend: str, hypothesis: str) -> str | None:
        """A wrong gradient only slows a sampler down; any other failed check taints what the blamed party found."""
        for check in self.findings.checks:
            if check.hypothesis == hypothesis and {backend, SHARED} & set(check.blamed) and check.test != "gradient":
                return f"it failed the cross-check at the {check.level} level"
        return None

    def estimates(self) -> Iterator[dict[str, Any]]:
        ratios = [ratio for work in self.findings.work.values() for ratio in work.ratios]
        for (backend, name), each in self.evidence.items():
            if name not in (hypothesis.name for hypothesis in self.plan.listed):
                continue
            against = self.evidence.get((backend, self.reference)) or self.best.get(self.reference)
            log_bf = each.estimate - (against.estimate if against else Estimate(math.nan))
            reason = each.estimate.reason or (log_bf.reason and f"under {self.reference}, {log_bf.reason}")
            row = {"backend": backend, "method": each.method, "hypothesis": name}
            remedies = sorted({remedy for part in self.findings.fits[backend, name].cells for remedy in part.remedies})
            yield (
                row
                | _bayes_factor(log_bf, name == self.reference)
                | {
                    "log_evidence": each.estimate.value,
                    "log_evidence_error": each.estimate.stated_error,
                    **_reliability(reason),
                    "remedies": remedies,
                }
            )
            for ratio in (ratio for ratio in ratios if (ratio.backend, ratio.hypothesis) == (backend, name)):
                reason = ratio.log_bf.reason or self._fault(backend, name) or self._fault(backend, self.reference)
                none = {"log_evidence": None, "log_evidence_error": None}
                log_bf = ratio.log_bf.flagged(reason)
                yield row | {"method": ratio.method} | _bayes_factor(log_bf, False) | none | _reliability(reason)

    def _log_evidence(self, name: str) -> Estimate:
        return (
            self.best[name].estimate
            if name in self.best
            else Estimate(math.nan, math.inf, "no backend gave an estimate")
        )

    def _posterior(self, weights: dict[str, float]) -> dict[str, Estimate]:
        """Log probabilities; none if an evidence is lacking, or if all that have weight are ruled out."""
        logs = {
            name: self._log_evidence(name) + Estimate(math.log(w)) if w else Estimate(-math.inf)
            for name, w in weights.items()
        }
        known = all(name in self.best for name in weights) and any(each.value > -math.inf for each in logs.values())
        return log_shares(logs) if known else {}

    def _joint(self, name: str, mass: Estimate) -> Estimate:
        """The evidence times the mass by which it was divided, whose error then drops out."""
        evidence = self._log_evidence(name)
        if name in self.best and mass is self.plan.log_mass[name]:
            return self.findings.fits[self.best[name].backend, name].integral.flagged(evidence.reason)
        return evidence + mass

    def _posterior_mass(self, name: str) -> Estimate | None:
        """An event's share of the posterior of the model that holds it."""
        plan = self.plan
        if name not in self.best:
            return None
        if name in plan.partition and plan.partition.keys() <= self.best.keys():
            return log_shares({event: self._joint(event, mass) for event, mass in plan.partition.items()})[name]
        whole, mass = plan.within.get(name, (plan.unconstrained, plan.event_mass.get(name)))
        if mass is None or whole not in self.best:
            return None
        return self._joint(name, mass) - self._log_evidence(whole)

    def hypotheses(self) -> dict[str, dict[str, Any]]:
        prior, within = self.plan.prior_probabilities, {name: whole for name, (whole, _) in self.plan.within.items()}
        posterior = self._posterior({name: weight for name, weight in prior.items() if name not in within})
        for name, whole in within.items():
            if whole in posterior and (share := self._posterior_mass(name)):
                posterior[name] = posterior[whole] + share if posterior[whole].value > -math.inf else posterior[whole]
        rows = {}
        for hypothesis in self.plan.listed:
            name, best, evidence = hypothesis.name, self.best.get(hypothesis.name), self._log_evidence(hypothesis.name)
            log_bf, is_reference = evidence - self._log_evidence(self.reference), name == self.reference
            overlaps = is_reference or within.get(name) == self.reference or within.get(self.reference) == name
            versus = {} if overlaps else self._posterior({each: prior[each] for each in (name, self.reference)})
            rows[name] = {
                "statement": hypothesis.text,
                **_bayes_factor(log_bf, is_reference),
                "log_evidence": evidence.value,
                "log_evidence_error": evidence.stated_error,
                "method": best and best.method,
                "backend": best and best.backend,
                **_reliability(evidence.reason or (log_bf.reason and f"under {self.reference}, {log_bf.reason}")),
                "category": None if is_reference or math.isnan(log_bf.value) else jeffreys_category(log_bf.value),
                "within": within.get(name),
                "prior_probability": prior[name],
                **_probability(posterior.get(name), "posterior_probability"),
                **_probability(versus.get(name), "probability_vs_reference"),
                **_probability(self.plan.event_mass.get(name), "prior_mass"),
                **_probability(self._posterior_mass(name) if name in self.plan.event_mass else None, "posterior_mass"),
            }
        return rows

    def _disjoint_for(self, members: list[str]) -> dict[str, float] | None:
        """Weights of hypotheses that do not overlap. A model gives way to its events if the family has only some."""
        prior, within = self.plan.prior_probabilities, self.plan.within
        split = {whole for name, (whole, _) in within.items() if name in members and whole not in members}
        parts = {whole: [name for name in within if within[name][0] == whole] for whole in split}
        if not all(self.plan.is_split_by(whole, events) for whole, events in parts.items()):
            return None
        return {
            name: weight
            for name, weight in prior.items()
            if (within[name][0] in split if name in within else name not in split)
        }

    def families(self) -> dict[str, dict[str, Any]]:
        rows = {}
        for family, members in self.plan.study.source.families.items():
            if (prior := self._disjoint_for(members)) is None:
                reason = (
                    "it holds part of a model whose other parts are not listed; list them, or state prior_probabilities"
                )
                log_bf = Estimate(math.nan, 0.0, reason)
            elif len({name in members for name, weight in prior.items() if weight > 0}) < 2:
                log_bf = Estimate(math.nan, 0.0, "one side has no prior probability")
            else:
                log_bf = inclusion_bayes_factor({name: self._log_evidence(name) for name in prior}, prior, members)
            rows[family] = {"members": members, **_bayes_factor(log_bf, False), **_reliability(log_bf.reason)}
        return rows
