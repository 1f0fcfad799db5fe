"""The seam between crossbayes and a probabilistic programming library.

Points are unconstrained and come one a row, with the coordinates in the order of `Cell.layout`. Each backend uses its
own transforms, so one backend's points mean nothing to another.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from crossbayes.arrays import Array, Batch
from crossbayes.models.ir.program import Cell, Program

type Notify = Callable[[str], None]  # tells the user what a backend is doing

COMPILING = "compiling"  # what to notify of before a compilation, which takes long enough to deserve a line
WORTH_A_FUNCTION = 10_000  # the cost of a density above which it pays to compile a function that does less


class Announcement(str):
    """A notice that stays on the screen, where others give way to the next."""


@dataclass(frozen=True)
class Settings:
    """How to run the chains. `tune` counts the warm-up iterations."""

    draws: int
    tune: int
    chains: int
    seed: int
    target_accept: float = 0.8
    cores: int = 1


@dataclass(frozen=True)
class Start:
    """A first point for each chain, and the posterior covariance if anything is known of it."""

    points: Array
    covariance: Array | None = None


@dataclass(frozen=True)
class Chains:
    """Arrays by chain and draw. `steps` counts gradients.

    `seconds` gives the wall time of "warm-up" and of "sampling", for all chains together and without any compilation.
    """

    points: Array
    diverging: NDArray[np.bool_]
    steps: NDArray[np.int64]
    energy: Array
    seconds: dict[str, float] = field(default_factory=dict)


class Model(Protocol):
    """A compiled program, bound to one cell's inputs. A density that the library rejects is -inf."""

    def sample(self, settings: Settings, start: Start) -> Chains: ...

    def evaluate(self, points: Array) -> Array:
        """The log joint density with every constant and the Jacobian."""

    def gradient(self, points: Array) -> tuple[Array, Array]:
        """What `evaluate` gives, and its gradient."""

    def values(self, points: Array) -> Batch:
        """The constrained value of each draw of the program, with the points along the last axis."""

    def density(self, points: Array) -> Array:
        """The log joint density of those values: `evaluate` without the Jacobian."""

    def terms(self, points: Array) -> dict[str, Array]:
        """`density` by the name of each step. Used only to explain a disagreement, so it may be slow."""


class Backend(Protocol):
    """Importing and constructing one must be quick: the library itself loads in `bind`, in a worker process."""

    packages: tuple[str, ...]
    suffix: str  # of a file that holds its source

    def environment(self) -> Mapping[str, str]:
        """Variables to set before the library loads."""

    def source(self, program: Program) -> str:
        """The text that `bind` runs."""

    def inputs(self, cell: Cell) -> Mapping[str, object]:
        """The values that this text takes for a cell."""

    def load(self, notify: Notify) -> str:
        """Imports the library and describes its state. Raises BackendError if it cannot run."""

    def bind(self, cell: Cell, notify: Notify) -> Model: ...


def phases(began: float, warm_up: float) -> dict[str, float]:
    """For `Chains.seconds`: all the time since `began` that was not warm-up counts as sampling."""
    return {"warm-up": float(warm_up), "sampling": float(time.perf_counter() - began - warm_up)}


def batch_size(cost: int, most: int = 4096) -> int:
    """A power of two such that one batch's temporary arrays stay in the processor's cache, as far as they can."""
    return int(min(most, 2 ** np.floor(np.log2(max(2**18 // cost, 4)))))


def batches(points: Array, size: int) -> Iterator[Array]:
    return (points[start : start + size] for start in range(0, len(points), size))


def rejecting(log_density: Array) -> Array:
    """Overflow far out in a tail gives NaN or +inf where the density is in truth negligible."""
    return np.where(log_density < np.inf, log_density, -np.inf)


def is_correlated(covariance: Array | None) -> bool:
    """Whether a dense mass matrix will repay its cost."""
    if covariance is None or len(covariance) > 50:
        return False
    sd = np.sqrt(np.diag(covariance))
    return bool(np.linalg.cond(covariance / np.outer(sd, sd)) > 10)
