"""Why a value is unreliable. Code decides by the `code`; the text is for people, and may be reworded freely."""

from dataclasses import dataclass
from typing import Literal

type ReasonCode = Literal[
    "chains_disagree",
    "divergences",
    "few_draws",
    "wrong_draws",
    "weak_bridge",
    "not_converged",
    "estimates_disagree",
    "missed_mass",
    "improper",
    "unknown_prior_mass",
    "beyond_a_double",
    "null_in_the_tail",
    "for_comparison",
    "failed_check",
    "backend_failed",
    "refused",
    "no_estimate",
]


@dataclass(frozen=True)
class Reason:
    code: ReasonCode
    text: str

    def __str__(self) -> str:
        return self.text
