"""What the backends make of models that people wrote by hand."""

import inspect
import runpy
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.errors import CrossbayesError, Place, StudyError, suggestion
from crossbayes.models.language.labels import Labels

type Given = Mapping[str, Array | Labels]


@dataclass(frozen=True)
class FlatPrior:
    """An improper prior: the density 1 for each element of a parameter, over a range without end."""

    name: str
    elements: int
    over: str


def flat_prior(name: str, shape: tuple[int, ...], constrain: Callable[[Array], Any]) -> FlatPrior | None:
    """None if the range has ends on both sides: the prior is then uniform, and its mass can be measured.

    `constrain` takes unconstrained values of this shape. An end is where going further out changes nothing.
    """
    with np.errstate(all="ignore"):
        near, far = (np.array([constrain(np.full(shape, side * x)) for side in (-1, 1)]) for x in (60.0, 120.0))
    ends = np.where(np.isclose(near, far, rtol=1e-12, atol=1e-12), far.round(12) + 0.0, np.copysign(np.inf, far))
    if np.isfinite(ends).all():
        return None
    ranges = dict.fromkeys(f"{min(pair):.12g} to {max(pair):.12g}" for pair in ends.reshape(2, -1).T)
    return FlatPrior(name, far[0].size, ", ".join(ranges))


@dataclass(frozen=True)
class PriorTerm:
    """One parameter's log prior in the unconstrained space, Jacobian included.

    `log_density` takes one whole point, which sets the parents, and rows of the parameter's own `coordinates`. It gives
    a column for each independent block, such as each row of a matrix of cutpoints.
    """

    name: str
    coordinates: slice
    log_density: Callable[[Array, Array], Array]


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
    unnormalised: tuple[PriorTerm, ...] = ()  # or not known to be normalised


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
    if not callable(function):
        raise StudyError(
            "It has no function called model.", "Define model(...), with the study's names.", Place(str(file))
        )
    arguments = {}
    declared = function
    while callable(getattr(declared, "fn", None)):  # a NumPyro handler, used as a decorator
        declared = declared.fn
    for name, parameter in inspect.signature(declared).parameters.items():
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
