"""The nodes of quadrature: a regular grid t, stretched by sinh, that grows only where the integrand matters."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from crossbayes.arrays import Array

_STRETCH = 3.0
_REACH = 45 * _STRETCH


def stretched(t: Array) -> Array:
    """The nodes, in standard deviations."""
    return _STRETCH * np.sinh(t / _STRETCH)


def unstretched(nodes: Array) -> Array:
    return _STRETCH * np.arcsinh(nodes / _STRETCH)


def log_stretch(t: Array) -> Array:
    return np.log(np.cosh(t / _STRETCH)).sum(axis=1)


def flood(matters: Callable[[Array], Array], spacing: float, seeds: Array, most: int) -> bool:
    """Shows `matters` each node once, in waves, and goes on to the neighbours of those that do.

    Returns whether it was cut off, by the grid's reach or by `most` nodes. A node's key packs its indices.
    """
    dimension = seeds.shape[1]
    radius, strides = _packing(spacing, dimension)
    seeds = seeds[(np.abs(seeds) < spacing * (radius - 1)).all(axis=1)]
    moves = np.concatenate([strides, -strides])
    seen = frontier = _distinct((np.rint(seeds / spacing).astype(np.int64) + radius + 1) @ strides)
    while len(frontier):
        indices = frontier[:, None] // strides % (2 * radius + 3) - radius - 1
        alive = matters(indices * spacing)
        if (np.abs(indices[alive]) >= radius).any() or len(seen) > most:
            return True
        near = _distinct((frontier[alive, None] + moves).ravel())
        frontier = near[seen[np.searchsorted(seen, near).clip(max=len(seen) - 1)] != near]
        seen = np.sort(np.concatenate([seen, frontier]), kind="stable")
    return False


def neighbours(t: Array, spacing: float, values: Array, nodes: Array) -> Array:
    """The values next to some nodes of a flood, by side, node and axis; -inf where the flood did not go."""
    radius, strides = _packing(spacing, t.shape[1])
    keys = (np.rint(t / spacing).astype(np.int64) + radius + 1) @ strides
    order, wanted = np.argsort(keys), keys[nodes, None] + np.array([-strides, strides])[:, None]
    found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, values[found], -np.inf)


def _packing(spacing: float, dimension: int) -> tuple[int, NDArray[np.int64]]:
    radius = min(int(_REACH / spacing), 2 ** (62 // dimension - 1) - 2)
    return radius, (2 * radius + 3) ** np.arange(dimension, dtype=np.int64)


def _distinct(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]
