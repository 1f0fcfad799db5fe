"""Runs a user's Python file that defines `model(...)`, and works out what that function asks for."""

import ast
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.native import Given, lacking
from crossbayes.backends.ports import Port
from crossbayes.errors import CrossbayesError, Place, StudyError
from crossbayes.models.language.labels import Labels, numbers_of

_LIBRARIES = {"pymc": "pymc", "bambi": "pymc", "numpyro": "numpyro"}


@contextmanager
def users_code(file: Path) -> Iterator[None]:
    """An exception from the user's own file is bad input, and is reported with its line."""
    try:
        yield
    except CrossbayesError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        at = Place(str(file), lines[-1] if lines else getattr(error, "lineno", None))
        raise StudyError(
            f"{type(error).__name__}: {str(error)[:500]}", "Correct the model so that it runs on its own.", at
        ) from None


def library_of(source: str, file: Path) -> str | None:
    """The one that the file imports. This runs nothing."""
    with users_code(file):
        nodes = list(ast.walk(ast.parse(source, str(file))))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    found = {_LIBRARIES.get(module.partition(".")[0]) for module in modules} - {None}
    return found.pop() if len(found) == 1 else None


def arguments_in(source: str) -> dict[str, bool] | None:
    """Those of `model`, with whether each is required; None if the text does not show them all."""
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.FunctionDef) and node.name == "model" and not node.args.kwarg:
            given = node.args
            defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
            return {each.arg: x is None for each, x in zip([*given.args, *given.kwonlyargs], defaults, strict=True)}
    return None


def implied_sizes(wanted: Collection[str], given: Given) -> dict[str, int]:
    """By their names: n for the rows, n1 for those of y1, n_y for those of y, n_groups for the labels of group."""
    arrays = {name: numbers_of(given[name]) for name in wanted if name in given}
    rows = {name: len(value) for name, value in arrays.items() if value.ndim}
    found = {}
    for name in (name for name in wanted if name not in given):
        if not (spelled := re.fullmatch(r"(?:num|n)_?(\w*)", name, re.IGNORECASE)):
            continue
        rest = spelled[1].lower()
        meant = [key for key in rows if key.lower() in (rest, rest.removesuffix("s"))]
        if len(meant) == 1 and isinstance(labels := given[meant[0]], Labels):
            found[name] = len(labels.levels)
            continue
        # Whole numbers may be the codes of groups, and then their name does not say which count is meant.
        meant = [key for key in meant if not _is_whole(arrays[key])]
        meant += [key for key in rows if rest in ("", "obs", "rows") or (rest.isdecimal() and key.endswith(rest))]
        if len({rows[key] for key in meant}) == 1:
            found[name] = rows[meant[0]]
    return found


def model_function(port: Port) -> Callable[[Given], Any]:
    """The file's `model`, as a function of the data."""
    function = users_function(port)
    return lambda given: function(**arguments_for(function, given, port.file))


def users_function(port: Port) -> Callable[..., Any]:
    namespace, folder = {"__name__": "users_model", "__file__": str(port.file)}, str(port.file.absolute().parent)
    known = set(sys.modules)
    sys.path.append(folder)  # for the modules beside it
    try:
        exec(compile(port.source, str(port.file), "exec"), namespace)
    finally:
        sys.path.remove(folder)
        for name in set(sys.modules) - known:  # they may have been edited before this process is used again
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == Path(folder):
                del sys.modules[name]
    if not callable(function := namespace.get("model")):
        cure = "Define model(...), with the study's names."
        raise StudyError("It has no function called model.", cure, Place(str(port.file)))
    return function


def arguments_for(function: Any, given: Given, file: Path) -> dict[str, Any]:
    """Labels come as positions counted from zero."""
    while callable(getattr(function, "fn", None)):  # a NumPyro handler, used as a decorator
        function = function.fn
    parameters, arguments = inspect.signature(function).parameters, dict[str, Any]()
    required = [name for name, each in parameters.items() if each.default is each.empty]
    values = {
        **given,
        **{name: np.array(size) for name, size in implied_sizes(parameters, given).items() if name in required},
    }
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= {key: _python_value(value) for key, value in given.items()}
        elif name in values:
            arguments[name] = _python_value(values[name])
        elif name in required and parameter.kind is not parameter.VAR_POSITIONAL:
            raise lacking(name, given, file)
    return arguments


def _is_whole(value: Array) -> bool:
    return bool((value == np.rint(value)).all() and np.abs(value).max(initial=0) < 2**31)


def _python_value(value: Array | Labels) -> Any:
    if isinstance(value, Labels):
        return value.positions.copy()
    return value.copy() if value.ndim else value.item()


def with_integers(value: Array | Labels) -> Array | Labels:
    """For data whose source does not say whether they are integers, as a table's column does not."""
    return value if isinstance(value, Labels) or not _is_whole(value) else value.astype(np.int64)


def names_holding(observed: Collection[Array], data: Mapping[str, Any]) -> tuple[str, ...]:
    """The data that are among these values."""
    return tuple(name for name, x in data.items() if any(np.array_equal(numbers_of(x), each) for each in observed))
