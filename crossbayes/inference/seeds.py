"""Seeds come from the study's seed and the task's identity, never from the order in which tasks run."""

import hashlib

import numpy as np


def seed_for(seed: int, *identity: object) -> int:
    """Below 2**31, which every backend accepts."""
    return int.from_bytes(hashlib.sha256(repr((seed, *identity)).encode()).digest()[:4]) >> 1


def generator_for(seed: int, *identity: object) -> np.random.Generator:
    return np.random.default_rng(seed_for(seed, *identity))
