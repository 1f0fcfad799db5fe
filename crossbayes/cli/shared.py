"""The application, the options that commands share, and how a result is printed."""

import json as jsonlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import App, Parameter

from crossbayes.errors import StudyError

if TYPE_CHECKING:
    from crossbayes.api.result import Result

app = App(
    name="crossbayes",
    help="Bayes factors from one model, computed in PyMC, NumPyro and Stan, and cross-checked.",
    default_parameter=Parameter(negative="", show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
    help_format="plaintext",
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Shared:
    """Options of the commands that read a study.

    Parameters
    ----------
    backends
        Backends to use, with commas between: pymc, numpyro, stan, reference, pymc:nuts, numpyro:blackjax, numpyro:gpu.
    seed
        The seed. The same one gives the same numbers.
    set
        NAME=VALUE changes a constant of the model. May be repeated.
    table
        A table to use instead of the study's.
    data
        A JSON file of data by name, or a table.
    out
        A folder to write the results to.
    json
        Print one JSON document instead of the screen.
    """

    backends: str | None = None
    seed: int | None = None
    set: tuple[str, ...] = ()
    table: Path | None = None
    data: Path | None = None
    out: Path | None = None
    json: bool = False

    @property
    def keywords(self) -> dict[str, Any]:
        constants = assignments(self.set, "--set r=0.5")
        return {
            "backends": self.backends,
            "seed": self.seed,
            "constants": constants,
            "table": self.table,
            "data": self.data,
            "out": self.out,
        }


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    """Options of the commands that run many tasks.

    Parameters
    ----------
    workers
        Local processes for many data sets or studies; by default one for each core.
    scheduler
        The address of a Dask scheduler to use instead, as tcp://HOST:8786.
    """

    workers: int | None = None
    scheduler: str | None = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class InPlaceOfAStudy:
    """Options that state a model without a file.

    Parameters
    ----------
    formula
        In place of a study, with --table: a formula such as "rt ~ shape * color + (1 | id)".
    family
        The formula's family: gaussian (the default), student, lognormal, weibull, bernoulli, binomial, poisson,
        negative_binomial or ordinal.
    compare
        The formula's models: all (the default), top or none.
    keep
        The formula's terms that stay in every model, with commas between.
    """

    formula: str | None = None
    family: str | None = None
    compare: str | None = None
    keep: str | None = None


def assignments(given: tuple[str, ...], example: str) -> dict[str, str]:
    if wrong := [text for text in given if "=" not in text]:
        raise StudyError(f"{wrong[0]!r} is not of the form NAME=VALUE.", f"Write it as {example}.")
    return dict(text.split("=", 1) for text in given)


def emit(record: Any, screen: str, as_json: bool) -> None:
    if as_json:
        print(jsonlib.dumps(record, allow_nan=False, indent=1))
        return
    from rich.console import Console

    from crossbayes.reports import terminal

    Console(width=None if sys.stdout.isatty() else 120).print(getattr(terminal, screen)(record))


def emit_result(result: Result, shared: Shared) -> int:
    summary = result.summary()
    emit(result.record if shared.json else summary, "summary_screen", shared.json)
    if shared.json and summary.problems:
        from crossbayes.reports.terminal import plain

        print(plain("\n".join(summary.problems)).plain, file=sys.stderr)
    if shared.out and result.kind == "run":
        what = "the tables and draws beside it. The folder holds your data"
        print(f"Wrote {shared.out / 'report.html'} and {what}.", file=sys.stderr)
    elif shared.out:
        print(f"Wrote {shared.out / 'report.html'} and the tables beside it.", file=sys.stderr)
    return result.exit_code
