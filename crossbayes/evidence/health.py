"""Whether a set of chains can be trusted."""

from dataclasses import dataclass

import numpy as np

from crossbayes.arrays import Array
from crossbayes.evidence.diagnostics import convergence
from crossbayes.evidence.reasons import Reason

FEWEST_EFFECTIVE_DRAWS = 400  # Vehtari et al. (2021)
GOOD_R_HAT, WORST_R_HAT = 1.01, 1.03
TOLERATED_DIVERGENCES = 5e-4  # of the draws


@dataclass(frozen=True)
class Health:
    draws: int
    divergences: int
    ess: float
    r_hat: float

    @property
    def diverges(self) -> bool:
        return self.divergences > TOLERATED_DIVERGENCES * self.draws

    @property
    def mixes(self) -> bool:
        return self.ess >= FEWEST_EFFECTIVE_DRAWS and self.r_hat <= GOOD_R_HAT

    @property
    def reason(self) -> Reason | None:
        if not self.r_hat <= WORST_R_HAT:
            text = f"the chains disagree (R-hat {self.r_hat:.2f}): the posterior may have several modes, or be improper"
            return Reason("chains_disagree", text)
        if self.diverges:
            text = f"{self.divergences} of {self.draws} transitions diverged, so part of the posterior may be missed"
            return Reason("divergences", text)
        if self.ess < FEWEST_EFFECTIVE_DRAWS:
            return Reason("few_draws", f"only {self.ess:.0f} draws are effective")
        return None


def health_of(points: Array, divergences: int = 0) -> Health:
    """From draws by chain, draw and coordinate."""
    count = points.shape[0] * points.shape[1]
    if not (np.isfinite(points).all() and np.ptp(points, axis=1).all()):
        return Health(count, divergences, 0.0, np.inf)
    each = [convergence(points[..., start : start + 128]) for start in range(0, points.shape[2], 128)]
    return Health(count, divergences, float(min(ess.min() for ess, _ in each)), float(max(r.max() for _, r in each)))
