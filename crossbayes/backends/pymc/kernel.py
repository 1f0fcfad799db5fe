"""A compiled PyMC density behind the C signature that nutpie calls, which also serves many points at once.

Running one needs neither PyMC nor PyTensor, so a warm run imports neither.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.protocol import rejecting

# The dimension; the points, their gradients and their log densities; and a table. It answers 0 if all was finite.
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
# A table starts with the number of points, and the address and width of their further outputs. Each argument's address
# and sizes follow.
TABLE_HEAD = 3


@dataclass(frozen=True)
class Code:
    """`owner` keeps what is at the `address` alive."""

    address: int
    owner: Any


class Kernel:
    def __init__(self, code: Code, arguments: Sequence[Any]) -> None:
        self.code, self.function = code, SIGNATURE(code.address)
        self.arguments = [np.asarray(each, order="C") for each in arguments]
        described = (number for each in self.arguments for number in (each.ctypes.data, *each.shape))
        self.for_one_point = np.array([1, 0, 0, *described], dtype=np.int64)

    def rows(self, points: Array, width: int = 0) -> tuple[Array, Array, Array]:
        """The log density, its gradient, and the first `width` numbers of the further outputs."""
        points, table = np.ascontiguousarray(points, dtype=float), self.for_one_point.copy()
        count, dimension = points.shape
        found = np.full(count, np.nan), np.zeros(points.shape), np.full((count, width), np.nan)
        table[:TABLE_HEAD] = count, found[2].ctypes.data, width
        self.function(dimension, *(each.ctypes.data for each in (points, found[1], found[0], table)))
        return rejecting(found[0]), found[1], found[2]

    def gradient(self, points: Array) -> tuple[Array, Array]:
        return self.rows(points)[:2]
