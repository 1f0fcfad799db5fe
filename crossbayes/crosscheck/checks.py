"""The outcome of one check."""

from dataclasses import dataclass

LEVELS = ("density", "sampler", "posterior", "evidence")
SHARED = "the shared passes"


@dataclass(frozen=True)
class Check:
    """`blamed` names who is at fault, where that can be told; `message` says what differs, and the likely cause."""

    level: str
    test: str
    hypothesis: str
    backends: tuple[str, ...]
    statistic: float
    limit: float
    passed: bool
    blamed: tuple[str, ...] = ()
    message: str = ""
