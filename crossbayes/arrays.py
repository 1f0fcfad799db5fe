"""The array types that every layer uses, and how a large calculation is cut into pieces that fit in memory."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]  # doubles, or the truth values and positions that go with them
type Batch = dict[str, Array]  # values by name, each with one more axis, the last, that runs over points

NUMBERS_AT_ONCE = 2**21


def chunk_length(numbers_each: float) -> int:
    """How many items to work on at once, if each takes so many numbers."""
    return max(int(NUMBERS_AT_ONCE // max(numbers_each, 1)), 1)


def chunks(count: int, numbers_each: float) -> Iterator[slice]:
    """Successive stretches of `count` items."""
    length = chunk_length(numbers_each)
    return (slice(start, min(start + length, count)) for start in range(0, count, length))


def chunk_of(batch: Batch, points: slice) -> Batch:
    return {name: value[..., points] for name, value in batch.items()}
