"""From a run's findings to its numbers: each backend's estimates, and the best value for each hypothesis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crossbayes.errors import StudyError
from crossbayes.evidence.estimate import Estimate, log_sum
from crossbayes.evidence.probabilities import inclusion_bayes_factor, jeffreys_category, probabilities
from crossbayes.runners.agreement.checks import SHARED
from crossbayes.runners.job import Findings


@dataclass(frozen=True)
class _Evidence:
    backend: str
    method: str
    estimate: Estimate


def _bayes_factor(log_bf: Estimate, is_reference: bool) -> dict[str, Any]:
    return (
        {"log_bf": 0.0, "error": 0.0}
        if is_reference
        else {"log_bf": log_bf.value, "error": math.inf if math.isnan(log_bf.value) else log_bf.error}
    )


def _reliability(reason: str | None) -> dict[str, Any]:
    return {"reliable": True} if reason is None else {"reliable": False, "reason": reason}


def _probability(log_value: Estimate | None, key: str) -> dict[str, float | None]:
    value = None if log_value is None else math.exp(min(log_value.value, 0.0))
    return {
        key: value,
        f"{key}_error": None if log_value is None or value is None else min(value * min(log_value.error, 1e9), 1.0),
    }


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
                    "log_evidence_error": each.estimate.error,
                    **_reliability(reason),
                    "remedies": remedies,
                }
            )
            for ratio in (ratio for ratio in ratios if (ratio.backend, ratio.hypothesis) == (backend, name)):
                reason = ratio.log_bf.reason or self._fault(backend, name) or self._fault(backend, self.reference)
                none = {"log_evidence": None, "log_evidence_error": None}
                yield row | {"method": ratio.method} | _bayes_factor(ratio.log_bf, False) | none | _reliability(reason)

    def _log_evidence(self, name: str) -> Estimate:
        return (
            self.best[name].estimate
            if name in self.best
            else Estimate(math.nan, math.inf, "no backend gave an estimate")
        )

    def _weighted(self, weights: dict[str, float]) -> dict[str, tuple[float, float]]:
        """Posterior probabilities; none if an evidence is lacking, or if all that have weight are ruled out."""
        logs = {
            name: self._log_evidence(name) + Estimate(math.log(w) if w else -math.inf) for name, w in weights.items()
        }
        known = all(name in self.best for name in weights) and any(each.value > -math.inf for each in logs.values())
        return probabilities(logs) if known else {}

    def _posterior_mass(self, name: str) -> Estimate | None:
        plan = self.plan
        if name not in plan.event_mass or name not in self.best:
            return None
        joint = {event: self._log_evidence(event) + Estimate(mass.value) for event, mass in plan.event_mass.items()}
        if plan.partition:
            share, error = probabilities(joint)[name] if all(event in self.best for event in joint) else (math.nan, 0.0)
            return Estimate(joint[name].value - log_sum(list(joint.values())).value, error / share if share else 0.0)
        return joint[name] - self._log_evidence(str(plan.unconstrained)) if plan.unconstrained in self.best else None

    def hypotheses(self) -> dict[str, dict[str, Any]]:
        prior = self.plan.prior_probabilities
        posterior = self._weighted({name: weight for name, weight in prior.items() if weight is not None})
        rows = {}
        for hypothesis in self.plan.listed:
            name, best, evidence = hypothesis.name, self.best.get(hypothesis.name), self._log_evidence(hypothesis.name)
            log_bf, is_reference = evidence - self._log_evidence(self.reference), name == self.reference
            pair = {each: prior[each] or 0.0 for each in (name, self.reference)}
            versus = {} if is_reference or None in (prior[name], prior[self.reference]) else self._weighted(pair)
            rows[name] = {
                "statement": hypothesis.text,
                **_bayes_factor(log_bf, is_reference),
                "log_evidence": evidence.value,
                "log_evidence_error": evidence.error,
                "method": best and best.method,
                "backend": best and best.backend,
                **_reliability(evidence.reason or (log_bf.reason and f"under {self.reference}, {log_bf.reason}")),
                "category": None if is_reference or math.isnan(log_bf.value) else jeffreys_category(log_bf.value),
                "prior_probability": prior[name],
                **dict(
                    zip(
                        ("posterior_probability", "posterior_probability_error"),
                        posterior.get(name, (None, None)),
                        strict=True,
                    )
                ),
                **dict(
                    zip(
                        ("probability_vs_reference", "probability_vs_reference_error"),
                        versus.get(name, (None, None)),
                        strict=True,
                    )
                ),
                **_probability(self.plan.event_mass.get(name), "prior_mass"),
                **_probability(self._posterior_mass(name), "posterior_mass"),
            }
        return rows

    def families(self) -> dict[str, dict[str, Any]]:
        prior = {name: weight or 0.0 for name, weight in self.plan.prior_probabilities.items()}
        evidence = {name: self._log_evidence(name) for name in prior}
        rows = {}
        for family, members in self.plan.study.source.families.items():
            sides = {name in members for name, weight in prior.items() if weight > 0}
            log_bf = Estimate(math.nan, 0.0, "one side has no prior probability")
            log_bf = inclusion_bayes_factor(evidence, prior, members) if len(sides) == 2 else log_bf
            rows[family] = {"members": members, **_bayes_factor(log_bf, False), **_reliability(log_bf.reason)}
        return rows
