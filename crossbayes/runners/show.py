"""The programs that a backend runs for a study."""

from collections.abc import Mapping, Sequence

from crossbayes.backends.registry import REFERENCE, backend_named, check_names
from crossbayes.errors import StudyError, suggestion
from crossbayes.inference.search.ordering import tightest_first
from crossbayes.models.ir.program import Cell
from crossbayes.models.passes.lower import lower
from crossbayes.studies.load import Study


def sources_by_hypothesis(backend: str, cells: Mapping[str, Sequence[Cell]]) -> dict[str, list[str]]:
    """Each distinct program's text, with the hypotheses that it serves."""
    printer, served = backend_named(backend), dict[str, list[str]]()
    for name, own in cells.items():
        for program in dict.fromkeys(cell.program for cell in own):
            served.setdefault(printer.source(program), []).append(name)
    return served


def programs_of(study: Study, backend: str, hypothesis: str | None, noncentred: bool) -> list[dict[str, object]]:
    (backend,) = check_names([backend])
    if backend == REFERENCE:
        raise StudyError(
            "The reference interprets the study itself, and has no program.", "Choose pymc, numpyro or stan."
        )
    values = study.checked.values
    cells = lower([tightest_first(each, values) for each in study.checked.hypotheses], values, noncentred=noncentred)
    if hypothesis is not None and hypothesis not in cells:
        raise StudyError(
            f"{hypothesis} is not a hypothesis of {study.name}.", suggestion(hypothesis, cells, "hypotheses")
        )
    chosen = cells if hypothesis is None else {hypothesis: cells[hypothesis]}
    printer = backend_named(backend)
    return [
        {
            "backend": backend,
            "hypotheses": names,
            "source": source,
            "inputs": {
                name: [printer.inputs(cell) for cell in chosen[name] if printer.source(cell.program) == source]
                for name in names
            },
        }
        for source, names in sources_by_hypothesis(backend, chosen).items()
    ]
