"""Finds a backend by name. Another package adds one through the entry-point group `crossbayes.backends`."""

import pkgutil
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points

from crossbayes.backends.protocol import Backend
from crossbayes.errors import StudyError, suggestion
from crossbayes.models.ir.program import Cell

REFERENCE = "reference"
DEFAULT = ("pymc", "numpyro", "stan", REFERENCE)
_OWN = {
    "pymc": "crossbayes.backends.pymc:PyMC",
    "pymc:nutpie": "crossbayes.backends.pymc:PyMC",
    "pymc:nuts": "crossbayes.backends.pymc:PyMCWithItsOwnNUTS",
    "numpyro": "crossbayes.backends.numpyro:NumPyro",
    "numpyro:blackjax": "crossbayes.backends.numpyro:BlackJAX",
    "numpyro:gpu": "crossbayes.backends.numpyro:NumPyroOnGPU",
    "stan": "crossbayes.backends.stan:Stan",
}


def samplers() -> dict[str, str]:
    return {entry.name: entry.value for entry in entry_points(group="crossbayes.backends")} | _OWN


def check_names(names: list[str]) -> tuple[str, ...]:
    wanted = tuple(dict.fromkeys(name.strip().lower() for name in names if name.strip()))
    if not wanted:
        raise StudyError("No backend is named.", f"Choose from {', '.join(DEFAULT)}.")
    for name in wanted:
        if name not in DEFAULT and name not in samplers():
            raise StudyError(f"{name!r} is not a backend.", suggestion(name, [*samplers(), REFERENCE], "backends"))
    return wanted


def backend_named(name: str) -> Backend:
    return pkgutil.resolve_name(_OWN.get(name) or samplers()[name])()


def sources_by_hypothesis(backend: str, cells: Mapping[str, Sequence[Cell]]) -> dict[str, list[str]]:
    """Each distinct program's text, with the hypotheses that it serves."""
    printer, served = backend_named(backend), dict[str, list[str]]()
    for name, own in cells.items():
        for program in dict.fromkeys(cell.program for cell in own):
            served.setdefault(printer.source(program), []).append(name)
    return served
