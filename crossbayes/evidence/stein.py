"""Whether draws follow a density, from its gradient.

For draws that do, f g + f' has mean zero for any smooth f of a coordinate with gradient g (Gorham and Mackey 2015,
Measuring sample quality with Stein's method). f = 1 tests the location, and a bounded f = x - median the spread.
"""

import numpy as np

from crossbayes.arrays import Array
from crossbayes.evidence.bridge.estimator import Posterior
from crossbayes.evidence.diagnostics import mcse_mean
from crossbayes.evidence.reasons import Reason

BEYOND_DOUBT = 7.0  # standard errors
WRONG_DRAWS = Reason("wrong_draws", "the draws do not follow this density")


def stein_means(x: Array, gradient: Array) -> tuple[Array, Array]:
    """Means and their errors: each coordinate's location, each one's spread, and last the spreads together.

    For a normal, they are about the shift in standard deviations, and twice the excess width.
    """
    low, middle, high = np.quantile(x[:, ::4], [0.16, 0.5, 0.84], axis=(0, 1))
    sd, together = (high - low) / 2, np.zeros((*x.shape[:2], 1))
    found = np.empty((2, 2, x.shape[2]))
    for block in (slice(i, i + 64) for i in range(0, x.shape[2], 64)):
        bounded, location = (
            np.tanh((x[..., block] - middle[block]) / (4 * sd[block])),
            -gradient[..., block] * sd[block],
        )
        spread = 4 * bounded * location - 1 + bounded**2
        together += spread.sum(axis=2, keepdims=True) / x.shape[2]
        for kind, values in enumerate((location, spread)):
            found[:, kind, block] = values.mean(axis=(0, 1)), mcse_mean(values)
    return np.append(found[0], together.mean()), np.append(found[1], mcse_mean(together))


def stein_doubt(posterior: Posterior) -> Reason | None:
    """For draws that cannot be repeated, so the limit is a wide one."""
    if posterior.gradient is None:
        return None
    with np.errstate(all="ignore"):
        means, errors = stein_means(posterior.points, posterior.gradient)
    return WRONG_DRAWS if (np.abs(means) > BEYOND_DOUBT * errors).any() else None
