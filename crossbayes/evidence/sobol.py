"""Randomised Sobol points."""

import numpy as np

from crossbayes.arrays import Array

_BITS = 30


class SobolReplicates:
    """One scrambled sequence under independent digital shifts (L'Ecuyer 2018, Randomized quasi-Monte Carlo).

    Each replicate gives an unbiased estimate, so their spread is an honest error.
    """

    def __init__(self, dimension: int, replicates: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc  # half a second, which quadrature alone need not spend

        self.engine = qmc.Sobol(dimension, bits=_BITS, rng=rng)
        self.shifts = rng.integers(0, 2**_BITS, (replicates, 1, dimension), dtype=np.int32)

    def more(self, count: int) -> Array:
        """The next points in the open unit cube, by replicate, point and coordinate."""
        digits = (self.engine.random(count) * 2**_BITS).astype(np.int32)
        return ((digits ^ self.shifts) + 0.5) / 2**_BITS
