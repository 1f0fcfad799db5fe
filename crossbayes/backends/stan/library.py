"""A compiled Stan model with its data, called in this process through `calls.hpp`."""

import ctypes
import math
import weakref
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.backends.cache import Entry
from crossbayes.backends.protocol import rejecting
from crossbayes.backends.stan.building import LIBRARY


def _with_count(array: Array) -> tuple[Any, Any]:
    return array.ctypes.data_as(ctypes.c_void_p), ctypes.c_long(len(array))


class Instance:
    """The model, or the program of its `prior`. Raises ValueError, with Stan's message, if the data do not fit."""

    def __init__(self, entry: Entry, data: Mapping[str, Any], prior: bool = False) -> None:
        self.entry, self.code = entry, ctypes.CDLL(str(entry.folder / LIBRARY))
        self.code.construct.restype = ctypes.c_void_p
        self.code.describe.restype = self.code.messages.restype = ctypes.c_char_p
        lines, reals, ints = [], [np.zeros(0)], [np.zeros(0, dtype=np.intc)]
        for name, value in ((name, np.asarray(value)) for name, value in data.items()):
            is_whole = value.dtype.kind in "iub" and np.abs(value * 1.0).max(initial=0) < 2**31
            lines.append(" ".join(map(str, (int(is_whole), name, *value.shape))))
            (ints if is_whole else reals).append(value.ravel(order="F").astype(np.intc if is_whole else float))
        numbers = (*_with_count(np.concatenate(reals)), *_with_count(np.concatenate(ints)))
        self.model = ctypes.c_void_p(self.code.construct("\n".join(lines).encode(), *numbers, int(prior)))
        if not self.model:
            raise ValueError(self.code.messages().decode(errors="replace"))
        weakref.finalize(self, self.code.destroy_prior if prior else self.code.destroy, self.model).atexit = False

    def call(self, function: str, rows: Array, width: int, *more: int) -> tuple[Array, int]:
        """A row of results for each row given, and what the function returns."""
        rows, found = np.ascontiguousarray(rows, dtype=float), np.empty((len(rows), width))
        pointer, count = _with_count(rows)
        arguments = count, pointer, ctypes.c_long(rows.shape[1]), _with_count(found)[0], ctypes.c_long(width)
        return found, getattr(self.code, function)(self.model, *arguments, *more)

    def complaints(self) -> dict[int, str]:
        """What Stan said of the rows that it rejected in the last call."""
        said = self.code.messages().decode(errors="replace").split("\x1e")[:-1]
        return {int(row): text for row, _, text in (each.partition(" ") for each in said)}


class Library(Instance):
    """`shapes` has the parameters and then the transformed ones, and `counts` the former's coordinates."""

    def __init__(self, entry: Entry, data: Mapping[str, Any]) -> None:
        super().__init__(entry, data)
        coordinates, *described = self.code.describe(self.model).decode().split("\n")
        self.shapes = {name: tuple(map(int, sizes)) for name, *sizes in map(str.split, described)}
        self.counts = Counter(name.partition(".")[0] for name in coordinates.split())
        self.dimension = self.counts.total()

    def layout(self, parameters: list[str]) -> dict[str, slice]:
        ends = np.cumsum([0, *(self.counts[name] for name in parameters)]).tolist()
        return {name: slice(*ends[i : i + 2]) for i, name in enumerate(parameters)}

    def evaluate(self, points: Array) -> Array:
        return rejecting(self.call("evaluate", points, 1)[0][:, 0])

    def density(self, points: Array) -> Array:
        return rejecting(self.call("density", points, 1)[0][:, 0])

    def gradient(self, points: Array) -> tuple[Array, Array]:
        both = self.call("gradient", points, 1 + self.dimension)[0]
        return rejecting(both[:, 0]), np.where(np.isnan(both[:, :1]), 0, both[:, 1:])

    def constrain(self, points: Array, names: list[str], transformed: bool = False) -> Batch:
        """`names` are all the parameters, followed by all the transformed ones if those are wanted."""
        ends = np.cumsum([0, *(math.prod(self.shapes[name]) for name in names)])
        columns = self.call("constrain", points, int(ends[-1]), int(transformed))[0].T
        return {
            name: np.ascontiguousarray(columns[start:end].reshape((*self.shapes[name], len(points)), order="F"))
            for name, start, end in zip(names, ends, ends[1:], strict=False)
        }

    def unconstrain(self, rows: Array) -> Array:
        """From the parameters' values in the order of Stan's output. NaN where they break a constraint."""
        return self.call("unconstrain", rows, self.dimension)[0]
