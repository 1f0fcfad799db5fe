"""Divides the space between sets of draws that lie apart, so that their evidences add up."""

from collections.abc import Sequence

import numpy as np

from crossbayes.arrays import Array

_MOST_STRAYS = 1e-3  # of a set's draws


class Territories:
    """A point belongs to the set whose normal approximation is highest there."""

    def __init__(self, sets: Sequence[Array]) -> None:
        self.sets = [np.concatenate(draws) for draws in sets]
        self.means = [draws.mean(axis=0) for draws in self.sets]
        self.whitening = [np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(draws.T)))) for draws in self.sets]

    def owner(self, points: Array) -> Array:
        heights = [
            np.log(np.diag(matrix)).sum() - np.square((points - mean) @ matrix.T).sum(axis=1) / 2
            for mean, matrix in zip(self.means, self.whitening, strict=True)
        ]
        return np.argmax(heights, axis=0)

    @property
    def are_apart(self) -> bool:
        """Otherwise the borders run through mass, and no set shows how much lies on each side."""
        return all(np.mean(self.owner(draws) != i) < _MOST_STRAYS for i, draws in enumerate(self.sets))
