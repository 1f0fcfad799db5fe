"""What the backends make of models that people wrote by hand."""

import inspect
import runpy
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.errors import CrossbayesError, Place, StudyError, suggestion
from crossbayes.models.language.labels import Labels

type Given = Mapping[str, Array | Labels]
type FlatRange = Literal["all numbers", "positive numbers", "another range"]


@dataclass(frozen=True)
class FlatPrior:
    """An improper prior: the density 1 for each element of a parameter, over a range without end."""

    name: str
    elements: int
    over: FlatRange


@dataclass(frozen=True)
class NativePosterior:
    """Unconstrained draws by chain, and the model's own log density, Jacobian included, for batches of points."""

    points: Array
    evaluate: Callable[[Array], Array]
    gradient: Callable[[Array], tuple[Array, Array]] | None = None
    scales: tuple[int, ...] = ()
    divergences: int = 0
    warnings: tuple[str, ...] = ()
    improper: tuple[FlatPrior, ...] = ()


@dataclass(frozen=True)
class NativeScores:
    """The size of each free parameter, and the log density without a Jacobian; None if the parameters are others."""

    parameters: dict[str, int]
    log_density: Array | None


@dataclass(frozen=True)
class Probes:
    """Values of a hypothesis's free parameters: whole, and without the pinned elements."""

    whole: Batch
    free: Batch
    count: int

    def matching(self, sizes: Mapping[str, int]) -> Batch | None:
        """The values in the sizes that a hand-written model declares, if it declares these parameters."""
        fitting = {
            name: forms[name]
            for forms in (self.whole, self.free)
            for name in forms
            if forms[name].size == sizes.get(name, 0) * self.count
        }
        return fitting if fitting.keys() == sizes.keys() == self.whole.keys() else None


def lacking(name: str, known: Collection[str], file: Path) -> StudyError:
    cure = f"{suggestion(name, known, 'names')} Or add it to the study, under `constants` or `prepared`."
    return StudyError(f"It asks for {name}, which the study does not have.", cure, Place(str(file)))


@contextmanager
def users_code(file: Path) -> Iterator[None]:
    """An exception from the user's own file is bad input, and is reported with its line."""
    try:
        yield
    except CrossbayesError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        at = Place(str(file), lines[-1] if lines else getattr(error, "lineno", None))
        raise StudyError(
            f"{type(error).__name__}: {str(error)[:500]}", "Correct the model so that it runs on its own.", at
        ) from None


def python_model(file: Path, given: Given) -> Callable[[], Any]:
    """The file's `model`, bound to the values that it declares. Labels come as positions counted from zero."""
    function = runpy.run_path(str(file)).get("model")
    if not inspect.isfunction(function):
        raise StudyError(
            "It has no function called model.", "Define model(...), with the study's names.", Place(str(file))
        )
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in given:
            arguments[name] = _python_value(given[name])
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments |= {key: _python_value(value) for key, value in given.items()}
        elif parameter.default is parameter.empty:
            raise lacking(name, given, file)
    return lambda: function(**arguments)


def _python_value(value: Array | Labels) -> Any:
    if isinstance(value, Labels):
        return value.positions
    typed = value.astype(np.int64) if (value == np.rint(value)).all() and np.abs(value).max() < 2**31 else value
    return typed if value.ndim else typed.item()
