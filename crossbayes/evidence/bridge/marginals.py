"""Makes each coordinate standard normal by a sinh-arcsinh map (Jones and Pewsey 2009, Sinh-arcsinh distributions)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from crossbayes.arrays import Array

_EDGES = ndtr(np.linspace(-3.8, 3.8, 64))


@dataclass(frozen=True)
class SinhArcsinh:
    """u = sinh(tail * asinh((x - centre) / width) - skew). Each map also returns log |du/dx|."""

    centre: Array
    width: Array
    skew: Array
    tail: Array

    def _log_slope(self, z: Array, u: Array) -> Array:
        return 0.5 * np.log((1 + u * u) / (1 + z * z)).sum(axis=1) + np.log(self.tail / self.width).sum()

    def forward(self, x: Array) -> tuple[Array, Array]:
        z = (x - self.centre) / self.width
        u = np.sinh(self.tail * np.arcsinh(z) - self.skew)
        return u, self._log_slope(z, u)

    def inverse(self, u: Array) -> tuple[Array, Array]:
        z = np.sinh((np.arcsinh(u) + self.skew) / self.tail)
        return self.centre + self.width * z, self._log_slope(z, u)


def fit_sinh_arcsinh(draws: Array) -> SinhArcsinh:
    """By maximum likelihood on the means of narrow quantile bins, which is as good as on every draw."""
    from scipy.optimize import minimize

    ordered = np.sort(draws, axis=0)
    low, middle, high = ordered[(np.array([0.16, 0.5, 0.84]) * len(draws)).astype(int)]
    spread = (high - low) / 2
    starts = np.unique([0, *(_EDGES * len(draws)).astype(int)])
    sizes = np.diff(starts, append=len(draws))
    x, weights = (np.add.reduceat(ordered, starts) / sizes[:, None] - middle) / spread, sizes / len(draws)

    def loss(flat: Array) -> tuple[float, Array]:
        centre, log_width, skew, log_tail = flat.reshape(4, -1)
        width, tail = np.exp(log_width), np.exp(log_tail)
        z = (x - centre) / width
        root, angle = np.sqrt(1 + z * z), np.arcsinh(z)
        w = np.clip(tail * angle - skew, -30, 30)
        u, cosh = np.sinh(w), np.cosh(w)
        by_w = u * cosh - u / cosh
        by_z = by_w * tail / root + z / root**2
        value = weights @ (u * u / 2 - np.log(cosh / root)) + log_width - log_tail
        slopes = [
            -(weights @ by_z) / width,
            1 - weights @ (by_z * z),
            -(weights @ by_w),
            weights @ (by_w * angle) * tail - 1,
        ]
        return float(value.sum()), np.concatenate(slopes)

    count = draws.shape[1]
    bounds = np.repeat([(-5, 5), (-4, 2.5), (-3, 3), (-1.8, 1.5)], count, axis=0)
    fit = minimize(
        loss, np.zeros(4 * count), jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6, "maxiter": 60}
    )
    centre, log_width, skew, log_tail = fit.x.reshape(4, -1)
    return SinhArcsinh(middle + spread * centre, spread * np.exp(log_width), skew, np.exp(log_tail))
