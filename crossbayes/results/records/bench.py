"""The record of `bench`. docs/performance.md describes it."""

from typing import Any, Literal, NotRequired, TypedDict

from crossbayes.results.records.common import Real, Versions, real

type Measure = Literal[
    "import",
    "cold_compilation",
    "warm_compilation",
    "warm_up",
    "sampling",
    "evidence",
    "seconds_to_error",
    "gradients_per_second",
    "ess_bulk_per_second",
    "ess_tail_per_second",
    "divergences",
    "peak_memory",
    "error",
]

SECONDS: tuple[Measure, ...] = (
    "import",
    "cold_compilation",
    "warm_compilation",
    "warm_up",
    "sampling",
    "evidence",
    "seconds_to_error",
)
RATES: tuple[Measure, ...] = ("gradients_per_second", "ess_bulk_per_second", "ess_tail_per_second")
MEASURES: tuple[Measure, ...] = (*SECONDS, *RATES, "divergences", "peak_memory", "error")

type Trial = dict[str, Any]  # the measures that it has, beside its backend, round and reliability


class Spread(TypedDict):
    median: Real
    min: Real
    max: Real
    values: list[Real]


# "import" cannot be the name of an attribute.
Measures = TypedDict(
    "Measures",
    {
        "import": Spread | None,
        "cold_compilation": Spread | None,
        "warm_compilation": Spread | None,
        "warm_up": Spread | None,
        "sampling": Spread | None,
        "evidence": Spread | None,
        "seconds_to_error": Spread | None,
        "gradients_per_second": Spread | None,
        "ess_bulk_per_second": Spread | None,
        "ess_tail_per_second": Spread | None,
        "divergences": Spread | None,
        "peak_memory": Spread | None,
        "error": Spread | None,
    },
)


class BackendRow(Measures):
    ranked: bool
    reason: str | None
    state: str
    unreliable: int
    extrapolated: bool
    worst_parameter: str | None


def repeats_of(row: Measures, measure: Measure) -> list[float]:
    """None are there if the measure does not apply."""
    return [real(value) for value in found["values"]] if (found := row[measure]) else []


def median_of(row: Measures, measure: Measure) -> float:
    return real(found["median"] if (found := row[measure]) else None)


class Ranking(TypedDict):
    order: list[str]
    leaders: list[str]
    winner: str | None


class CaseIdentity(TypedDict):
    study: str
    rows: int | None
    collapsed: bool


def identity_of(case: CaseIdentity) -> CaseIdentity:
    return {"study": case["study"], "rows": case["rows"], "collapsed": case["collapsed"]}


class CaseJob(CaseIdentity):
    hypotheses: list[str]
    sampling: dict[str, float]
    target_error: float


class CaseRow(CaseJob):
    backends: dict[str, BackendRow]
    remedies: list[str]
    rankings: dict[str, Ranking]
    quadrature: dict[str, Spread] | None
    failures: dict[str, str]
    trials: list[Trial]


class Change(CaseIdentity):
    backend: str
    measure: Measure
    before: Real
    now: Real
    verdict: Literal["same", "worse", "better"]


class Changes(TypedDict):
    file: str
    tolerance: float
    regressed: bool
    changes: list[Change]


class BenchSettings(TypedDict):
    repeats: int
    cold_repeats: int
    cores: int
    precision: str


class Hardware(TypedDict):
    processor: str
    cores: int
    memory: int
    system: str


class BenchRecord(TypedDict):
    format: int
    exit_code: int
    settings: BenchSettings
    hardware: Hardware
    versions: Versions
    cases: list[CaseRow]
    warnings: list[str]
    baseline: NotRequired[Changes]
