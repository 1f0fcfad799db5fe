"""The parts that several kinds of record share."""

from typing import Any, Literal, NotRequired, TypedDict

from crossbayes.evidence.reasons import ReasonCode

FORMAT = 1

type Real = float | Literal["inf", "-inf"] | None  # JSON has no infinity, and null stands for NaN
type Versions = dict[str, str | None]
type StatedModel = dict[str, Any]  # as a study file states it; studies/schema.py has its structure


def real(value: Real) -> float:
    """A record's number as a float again."""
    return float("nan") if value is None else float(value)


class Reliability(TypedDict):
    reliable: bool
    reason: NotRequired[str]
    reason_code: NotRequired[ReasonCode]


class LogRatio(TypedDict):
    log_bf: Real
    error: Real


class LogBayesFactor(LogRatio, Reliability):
    pass


class CheckRow(TypedDict):
    level: str
    test: str
    hypothesis: str
    backends: list[str]
    statistic: Real
    limit: Real
    passed: bool
    blamed: list[str]
    message: str


class SamplingSettings(TypedDict):
    backends: list[str]
    precision: float
    draws: int
    tune: int
    chains: int
    target_accept: float
    seed: int
