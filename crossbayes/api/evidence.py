"""`crossbayes.log_evidence` and `crossbayes.bayes_factor`, for models that people already have."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crossbayes.errors import StudyError
from crossbayes.evidence.estimate import Estimate
from crossbayes.evidence.probabilities import jeffreys_category, log_bayes_factor
from crossbayes.inference.hand_written.evidence import evidence_of, posterior_of, prior_mass_of, scoring
from crossbayes.inference.hand_written.improper import ImproperPrior, unshared
from crossbayes.reports.wording import bayes_factor_text, with_error


@dataclass(frozen=True, repr=False)
class LogEvidence:
    """The log marginal likelihood and its standard error. `reason` says why it is unreliable, if it is.

    `log_prior_mass` has been subtracted: it is not zero if a bound, an order or the library left a prior unnormalised.
    With `improper` priors it has an arbitrary constant, which cancels only against a model with the same ones.
    """

    log_evidence: float
    error: float
    reason: str | None
    points: int
    warnings: tuple[str, ...]
    improper: tuple[ImproperPrior, ...] = ()
    log_prior_mass: float = 0.0

    @property
    def reliable(self) -> bool:
        return self.reason is None

    def __repr__(self) -> str:
        return f"log evidence {with_error(self.log_evidence, self.error)}{_flag(self.reason)}"


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """Of the first model against the second. `error` is the standard error of `log_bf`."""

    log_bf: float
    error: float
    reason: str | None

    @property
    def reliable(self) -> bool:
        return self.reason is None

    @property
    def value(self) -> float:
        """The Bayes factor itself; infinite beyond a float's range, where `log_bf` still holds it."""
        return math.exp(self.log_bf) if self.log_bf < 709 else math.inf

    def __repr__(self) -> str:
        words = f"{jeffreys_category(self.log_bf)} evidence for the {'first' if self.log_bf > 0 else 'second'} model"
        return f"Bayes factor {bayes_factor_text(self.log_bf, self.error)}: {words}{_flag(self.reason)}"


def _flag(reason: str | None) -> str:
    return f" (UNRELIABLE: {reason})" if reason else ""


def log_evidence(
    model: Any,
    draws: Any = None,
    *,
    data: Any = None,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    lower: Sequence[float] | float = -math.inf,
    upper: Sequence[float] | float = math.inf,
    gradient: Callable[[Any], Any] | None = None,
    vectorized: bool = False,
    precision: float = 0.001,
    seed: int = 42,
    observed: Sequence[str] | str | None = None,
) -> LogEvidence:
    """The log evidence of a sampled model, by bridge sampling.

    - PyMC: `log_evidence(model, pm.sample())`.
    - Bambi: `log_evidence(model, model.fit())`.
    - NumPyro: `log_evidence(model, mcmc)`. `args` and `kwargs` default to those of `mcmc.run`.
    - Stan: `log_evidence(CmdStanModel(...), fit, data=data)`.
    - Arrays: `log_evidence(log_density, draws, lower=..., upper=...)`, with draws by chain, draw and parameter. The
      function takes one point, or one a row if `vectorized`, and must keep every constant. A `gradient` helps.

    The prior's mass is measured and divided out. Where the prior cannot be told from the likelihood, `observed` names
    a Stan program's outcomes, or the potentials and factors that belong to the likelihood.

    An unreliable value has a `reason`, and also raises a RuntimeWarning.
    """
    with scoring(model, draws):
        native = posterior_of(
            model,
            draws,
            data,
            args,
            dict(kwargs or {}),
            None if observed is None else (observed,) if isinstance(observed, str) else tuple(observed),
            lower=lower,
            upper=upper,
            gradient=gradient,
            vectorized=vectorized,
        )
        found, mass = evidence_of(native, precision, seed), prior_mass_of(native, precision, seed)
    estimate, notes = found.estimate - mass.log_mass, mass.warnings
    for note in (*notes, *([f"This evidence is unreliable: {estimate.reason}."] if estimate.reason else [])):
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    reason = estimate.reason.text if estimate.reason else None
    return LogEvidence(
        estimate.value, estimate.stated_error, reason, found.points, notes, mass.improper, mass.log_mass.value
    )


def bayes_factor(first: LogEvidence, second: LogEvidence) -> BayesFactor:
    """Of the first model against the second. Both must describe the same observations."""
    if not (isinstance(first, LogEvidence) and isinstance(second, LogEvidence)):
        raise StudyError("bayes_factor compares two results of log_evidence.", "Call log_evidence on each model first.")
    log_bf = log_bayes_factor(
        Estimate(first.log_evidence, first.error), Estimate(second.log_evidence, second.error), ""
    )
    if reason := unshared(first.improper, second.improper):
        return BayesFactor(log_bf.value, math.inf, reason)
    return BayesFactor(log_bf.value, log_bf.error, first.reason or second.reason)
