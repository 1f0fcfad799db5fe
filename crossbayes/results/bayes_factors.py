"""From a run's findings to its Bayes factors: each backend's, and the best one for each hypothesis."""

import math
from collections.abc import Iterator

from crossbayes.backends.registry import REFERENCE
from crossbayes.crosscheck.checks import SHARED
from crossbayes.errors import StudyError
from crossbayes.evidence.estimate import Estimate
from crossbayes.evidence.probabilities import inclusion_bayes_factor, jeffreys_category, log_bayes_factor, log_shares
from crossbayes.evidence.reasons import Reason
from crossbayes.inference.estimators.protocol import Finding
from crossbayes.models.ir.model import Hypothesis
from crossbayes.results.outcome import Outcome
from crossbayes.results.records.common import LogRatio, Real, Reliability
from crossbayes.results.records.run import EstimateRow, FamilyRow, HypothesisRow

_NO_ESTIMATE = Estimate(math.nan, math.inf, Reason("no_estimate", "no backend gave an estimate"))


def log_ratio(log_bf: Estimate, is_denominator: bool = False) -> LogRatio:
    """The denominator's own is exactly one, whatever the doubts about its evidence."""
    return {"log_bf": 0.0, "error": 0.0} if is_denominator else {"log_bf": log_bf.value, "error": log_bf.stated_error}


def reliability(estimate: Estimate) -> Reliability:
    if estimate.reason is None:
        return {"reliable": True}
    return {"reliable": False, "reason": estimate.reason.text, "reason_code": estimate.reason.code}


def _probability(log_value: Estimate | None) -> tuple[Real, Real]:
    """With its error."""
    if log_value is None or math.isnan(log_value.value):
        return None, None
    value = math.exp(min(log_value.value, 0.0))
    return value, min(value * min(log_value.error, 1e9), 1.0) if log_value.reliable else math.inf


class Headline:
    """`best` has the reliable evidence with the smallest error for each hypothesis, whoever found it."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.inquiry, self.denominator = outcome, outcome.inquiry, outcome.inquiry.denominator
        self.evidences = [each for each in outcome.findings if each.against is None]
        self.best = {each.hypothesis: each for each in sorted(self.evidences, key=self._rank, reverse=True)}
        first, listed = self.inquiry.listed[0], [self._log_evidence(each.name) for each in self.inquiry.listed]
        if all(each.value == -math.inf and each.reliable for each in listed):
            cause = f"The data ({', '.join(first.model.likelihoods)}) are impossible under every hypothesis."
            raise StudyError(cause, "Check them against the bounds that the priors and likelihoods set.", first.at)

    def _rank(self, finding: Finding) -> tuple[bool, float, bool]:
        evidence = self._normalised(finding)
        return not evidence.reliable, evidence.error, finding.backend != REFERENCE

    def _normalised(self, finding: Finding) -> Estimate:
        """Divided by the prior mass of each region in it, and flagged if its backend failed a check."""
        problems, value = self.inquiry.problems, finding.integral - self.inquiry.problems[finding.hypothesis].log_mass
        if finding.against:
            value = (value + problems[finding.against].log_mass).flagged(self._fault(finding.backend, finding.against))
        return value.flagged(self._fault(finding.backend, finding.hypothesis))

    def _fault(self, backend: str, hypothesis: str) -> Reason | None:
        """A wrong gradient only slows a sampler down; any other failed check taints what the blamed party found."""
        for check in self.outcome.checks:
            if check.hypothesis == hypothesis and {backend, SHARED} & set(check.blamed) and check.test != "gradient":
                return Reason("failed_check", f"it failed the cross-check at the {check.level} level")
        return None

    def estimates(self) -> Iterator[EstimateRow]:
        """Each evidence is divided by the same backend's for the denominator, where it has one."""
        below = {each.backend: each for each in reversed(self.evidences) if each.hypothesis == self.denominator}
        names = [hypothesis.name for hypothesis in self.inquiry.listed]
        backends = list(dict.fromkeys(each.backend for each in self.outcome.findings))
        listed = (each for each in self.outcome.findings if each.hypothesis in names)
        for each in sorted(
            listed, key=lambda f: (backends.index(f.backend), names.index(f.hypothesis), bool(f.against))
        ):
            log_bf = value = self._normalised(each)
            if not each.against:
                own = below.get(each.backend) or self.best.get(self.denominator)
                log_bf = log_bayes_factor(value, self._normalised(own) if own else _NO_ESTIMATE, self.denominator)
            row: EstimateRow = {
                "backend": each.backend,
                "method": each.method,
                "hypothesis": each.hypothesis,
                **log_ratio(log_bf, each.hypothesis == self.denominator),
                "log_evidence": None if each.against else value.value,
                "log_evidence_error": None if each.against else value.stated_error,
                **reliability(log_bf),
            }
            if each.fit:
                row["remedies"] = each.fit.remedies
            yield row

    def _log_evidence(self, name: str) -> Estimate:
        return self._normalised(self.best[name]) if name in self.best else _NO_ESTIMATE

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
        if name in self.best and mass is self.inquiry.problems[name].log_mass:
            return self.best[name].integral.flagged(evidence.reason)
        return evidence + mass

    def _posterior_mass(self, name: str) -> Estimate | None:
        """An event's share of the posterior of the model that holds it."""
        inquiry = self.inquiry
        if name not in self.best:
            return None
        if name in inquiry.partition and inquiry.partition.keys() <= self.best.keys():
            return log_shares({event: self._joint(event, mass) for event, mass in inquiry.partition.items()})[name]
        whole, mass = inquiry.within.get(name, (inquiry.unconstrained, inquiry.event_mass.get(name)))
        if mass is None or whole not in self.best:
            return None
        return self._joint(name, mass) - self._log_evidence(whole)

    def hypotheses(self) -> dict[str, HypothesisRow]:
        prior, within = (
            self.inquiry.prior_probabilities,
            {name: whole for name, (whole, _) in self.inquiry.within.items()},
        )
        posterior = self._posterior({name: weight for name, weight in prior.items() if name not in within})
        for name, whole in within.items():
            if whole in posterior and (share := self._posterior_mass(name)):
                posterior[name] = posterior[whole] + share if posterior[whole].value > -math.inf else posterior[whole]
        return {each.name: self._row(each, prior, within, posterior.get(each.name)) for each in self.inquiry.listed}

    def _row(
        self, hypothesis: Hypothesis, prior: dict[str, float], within: dict[str, str], log_posterior: Estimate | None
    ) -> HypothesisRow:
        name, below, event_mass = hypothesis.name, self.denominator, self.inquiry.event_mass.get(hypothesis.name)
        best, evidence = self.best.get(name), self._log_evidence(name)
        log_bf = log_bayes_factor(evidence, self._log_evidence(below), below)
        overlaps = name == below or within.get(name) == below or within.get(below) == name
        pair = {} if overlaps else self._posterior({each: prior[each] for each in (name, below)})
        overall, paired, before, after = map(
            _probability, (log_posterior, pair.get(name), event_mass, event_mass and self._posterior_mass(name))
        )
        return {
            "statement": hypothesis.text,
            **log_ratio(log_bf, name == below),
            "log_evidence": evidence.value,
            "log_evidence_error": evidence.stated_error,
            "method": best.method if best else None,
            "backend": best.backend if best else None,
            **reliability(log_bf),
            "category": None if name == below or math.isnan(log_bf.value) else jeffreys_category(log_bf.value),
            "within": within.get(name),
            "prior_probability": prior[name],
            "posterior_probability": overall[0],
            "posterior_probability_error": overall[1],
            "probability_vs_reference": paired[0],
            "probability_vs_reference_error": paired[1],
            "prior_mass": before[0],
            "prior_mass_error": before[1],
            "posterior_mass": after[0],
            "posterior_mass_error": after[1],
        }

    def _disjoint_for(self, members: list[str]) -> dict[str, float] | None:
        """Weights of hypotheses that do not overlap. A model gives way to its events if the family has only some."""
        prior, within = self.inquiry.prior_probabilities, self.inquiry.within
        split = {whole for name, (whole, _) in within.items() if name in members and whole not in members}
        parts = {whole: [name for name in within if within[name][0] == whole] for whole in split}
        if not all(self.inquiry.is_split_by(whole, events) for whole, events in parts.items()):
            return None
        return {
            name: weight
            for name, weight in prior.items()
            if (within[name][0] in split if name in within else name not in split)
        }

    def families(self) -> dict[str, FamilyRow]:
        rows: dict[str, FamilyRow] = {}
        for family, members in self.inquiry.study.source.families.items():
            if (prior := self._disjoint_for(members)) is None:
                text = (
                    "it holds part of a model whose other parts are not listed; list them, or state prior_probabilities"
                )
                log_bf = Estimate(math.nan, 0.0, Reason("no_estimate", text))
            elif len({name in members for name, weight in prior.items() if weight > 0}) < 2:
                log_bf = Estimate(math.nan, 0.0, Reason("no_estimate", "one side has no prior probability"))
            else:
                log_bf = inclusion_bayes_factor({name: self._log_evidence(name) for name in prior}, prior, members)
            rows[family] = {"members": members, **log_ratio(log_bf), **reliability(log_bf)}
        return rows
