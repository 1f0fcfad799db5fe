"""Log probabilities that keep their digits where log gamma functions would cancel.

Loader (2000), Fast and accurate computation of binomial probabilities. The other families are ratios of Poissons.
"""

import numpy as np
from scipy.special import gammaln, xlogy

from crossbayes.arrays import Array

LARGE = 1e5  # below this the plain formulas lose less than 3e-10, and are quicker


def is_large(*values: Array) -> bool:
    return any((value > LARGE).any() for value in values)


def _stirling_remainder(x: Array) -> Array:
    """log Gamma(x + 1) less Stirling's formula, for x above 1,000."""
    return (1 / 12 - 1 / (360 * x * x)) / x


def poisson(k: Array, rate: Array) -> Array:
    """`k` need not be whole."""
    excess = (rate - k) / k
    deviance = k * (excess - np.where(excess > -0.5, np.log1p(excess), np.log(rate / k)))
    large = -deviance - _stirling_remainder(k) - 0.5 * np.log(2 * np.pi * k)
    return np.where(k > 1000, large, xlogy(k, rate) - rate - gammaln(k + 1))


def binomial(k: Array, n: Array, p: Array, q: Array) -> Array:
    return np.where(k <= n, poisson(k, n * p) + poisson(np.maximum(n - k, 0), n * q) - poisson(n, n), -np.inf)


def log_rising(a: Array, k: Array) -> Array:
    """log Gamma(a + k) - log Gamma(a)."""
    plain = gammaln(a + k) - gammaln(a)
    if not (a > 1000).any():
        return plain
    large = k * (np.log(a) - 1) + (a + k - 0.5) * np.log1p(k / a) + _stirling_remainder(a + k) - _stirling_remainder(a)
    return np.where(a > 1000, large, plain)
