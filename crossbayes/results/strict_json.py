"""Makes a record fit for JSON, which every language can then read."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def strict[T](record: T) -> T:
    """JSON has no infinity and no NaN: they become "inf", "-inf" and null."""
    return _plain(record)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(float(value))
    if isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return _plain(value.tolist())
    return value
