"""Reads a study, applies a run's overrides, and checks it. Nothing here imports a backend's library."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.backends.registry import check_names
from crossbayes.errors import Place, StudyError, listing, suggestion
from crossbayes.models import limits
from crossbayes.models.checker.check import check_model, type_model
from crossbayes.models.ir.model import CheckedModel, Hypothesis
from crossbayes.models.language.parse import normal_name, parse_expression, parse_name
from crossbayes.models.language.written import WrittenHypothesis, WrittenModel
from crossbayes.studies.constants import check_constants
from crossbayes.studies.document import Document, read_document
from crossbayes.studies.model_files import UNCONSTRAINED, ModelSource, read_model
from crossbayes.studies.needs import Needs, needs_of
from crossbayes.studies.options import OPTIONS
from crossbayes.studies.schema import Analyses, Interval, Sampling, StudyFile, validated
from crossbayes.studies.tables.rows import Data, line_up
from crossbayes.studies.tables.selection import Sources, select_variables, split_table
from crossbayes.studies.tables.table import Table

type StudyLike = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Overrides:
    """`data` is a mapping of arrays, or a data frame that takes the table's place.

    `stand_ins` is for a study whose data will be simulated. It supplies values for what is not given, and the model is
    then only typed, since each data set is checked by itself.
    """

    backends: Sequence[str] | str | None = None
    seed: int | None = None
    constants: Mapping[str, Any] = field(default_factory=dict)
    table: str | os.PathLike[str] | None = None
    data: Any = None
    analyses: Mapping[str, Any] = field(default_factory=dict)
    stand_ins: Callable[[WrittenModel, Needs, Mapping[str, Any]], Mapping[str, Any]] | None = None


@dataclass(frozen=True)
class Study:
    """A model with its data and settings, read and checked."""

    name: str
    source: ModelSource
    data: Data
    checked: CheckedModel
    backends: tuple[str, ...]
    sampling: Sampling
    precision: float
    interval: Interval
    analyses: Analyses
    warnings: tuple[str, ...]

    def hypothesis(self, name: str) -> Hypothesis:
        by_name = {hypothesis.name: hypothesis for hypothesis in self.checked.hypotheses}
        if name not in by_name:
            raise StudyError(f"{name} is not a hypothesis of {self.name}.", suggestion(name, by_name, "hypotheses"))
        return by_name[name]


def studies_in(given: Iterable[StudyLike | Sequence[StudyLike]]) -> list[StudyLike]:
    """A list stands for its studies, and a folder for the study files in it."""
    named: list[Any] = [each for study in given for each in (study if isinstance(study, list | tuple) else [study])]
    studies: list[StudyLike] = []
    for study in named:
        if isinstance(study, str | os.PathLike) and Path(study).is_dir():
            files = sorted(path for path in Path(study).iterdir() if path.suffix.lower() in (".yaml", ".yml"))
            if not files:
                raise StudyError(f"The folder {study} has no .yaml file.", "Name a study or a folder of studies.")
            studies += files
        else:
            studies.append(study)
    if not studies:
        raise StudyError("No study is named.", "Name a study or a folder of studies.")
    return studies


def name_among_many(study: StudyLike, number: int) -> str:
    return f"study {number}" if isinstance(study, Mapping) else str(study)


def load_study(study: StudyLike, overrides: Overrides | None = None) -> Study:
    return Reading(study, overrides or Overrides()).study()


class Reading:
    """A study of which all but the data has been read, so that one reading can serve each part of a table."""

    def __init__(self, study: StudyLike, overrides: Overrides) -> None:
        if not isinstance(study, Mapping | str | os.PathLike):
            raise StudyError(f"A study is a path or a mapping, not {type(study).__name__}.", "Pass data as data=.")
        document = (
            Document(dict(study), "the study", Path()) if isinstance(study, Mapping) else read_document(Path(study))
        )
        file = validated(StudyFile, document.value, document)
        source = read_model(file.model, document, ("model",))
        source = replace(source, written=with_constants(_with_a_hypothesis(source.written), overrides.constants))
        named = file.backends if overrides.backends is None else overrides.backends
        try:
            backends = check_names(named.split(",") if isinstance(named, str) else list(named))
        except StudyError as error:
            raise StudyError(
                error.cause, error.cure, None if overrides.backends else document.place("backends")
            ) from None
        sampling = file.sampling
        if overrides.seed is not None:
            sampling = validated(Sampling, sampling.model_dump(exclude_unset=True) | {"seed": overrides.seed}, OPTIONS)
        asked = validated(
            Analyses, {key: value for key, value in overrides.analyses.items() if value is not None}, OPTIONS
        )
        analyses = file.analyses.model_copy(update={key: getattr(asked, key) for key in asked.model_fields_set})
        _check_sensitivity(analyses, source.written, document.place("analyses") if not asked.sensitivity else None)
        self.overrides, self.document, self.file, self.source = overrides, document, file, source
        self.backends, self.sampling, self.analyses = backends, sampling, analyses
        try:
            self.needs, self.sources = _sources(file, source.written, document, overrides)
        except RecursionError:
            raise StudyError("The definitions are nested too deeply.", "Use fewer steps.", source.written.at) from None

    def split(self, column: str, warnings: list[str]) -> list[tuple[str, Table]]:
        """The table's rows for each value of a column."""
        return split_table(self.needs, self.sources, column, warnings)

    def study(self, part: Table | None = None) -> Study:
        """With the whole table, or with a part of it."""
        warnings: list[str] = []
        sources = self.sources if part is None else replace(self.sources, table=part)
        data = _data(self.needs, sources, self.overrides, warnings)
        checked = (type_model if self.overrides.stand_ins else check_model)(self.source.written, data.values)
        _check_stored_draws(checked, self.sampling, self.document.place("sampling"))
        self._check_constants(checked)
        settings = self.backends, self.sampling, self.file.precision, self.file.interval, self.analyses
        notes = tuple(dict.fromkeys([*warnings, *checked.warnings]))
        return Study(self.document.name, self.source, data, checked, *settings, notes)

    def _check_constants(self, checked: CheckedModel) -> None:
        written = self.source.written
        changed = (*self.source.overridden, *map(normal_name, self.overrides.constants))
        if not self.overrides.stand_ins:  # what a simulation states may read a constant too
            check_constants(written, checked, [(name, written.constants[name].at) for name in changed], swept=False)
        at = None if self.overrides.analyses.get("sensitivity") else self.document.place("analyses")
        check_constants(written, checked, [(normal_name(key), at) for key in self.analyses.sensitivity], swept=True)


def with_constants(model: WrittenModel, constants: Mapping[str, Any]) -> WrittenModel:
    changed = dict(model.constants)
    for key, value in constants.items():
        name, at = normal_name(key), Place(f"the setting of {key}")
        if name not in changed:
            raise StudyError(f"{name} is not a constant of the model.", suggestion(name, changed, "constants"), at)
        changed[name] = parse_expression(str(np.asarray(value).tolist()), at)
    return replace(model, constants=changed)


def _check_sensitivity(analyses: Analyses, model: WrittenModel, at: Place | None) -> None:
    with_constants(model, dict.fromkeys(analyses.sensitivity, 0))
    if math.prod(map(len, analyses.sensitivity.values())) > limits.ANALYSIS_POINTS:
        raise StudyError(f"The sensitivity grid has more than {limits.ANALYSIS_POINTS:,} points.", "Use fewer.", at)
    if len(model.hypotheses) < 2 and (analyses.sensitivity or analyses.sequential):
        raise StudyError("This analysis follows a Bayes factor, and there is one hypothesis.", "Add another.", at)


def _with_a_hypothesis(model: WrittenModel) -> WrittenModel:
    return replace(model, hypotheses=model.hypotheses or (WrittenHypothesis("H1", UNCONSTRAINED, model.at),))


def _sources(file: StudyFile, model: WrittenModel, document: Document, overrides: Overrides) -> tuple[Needs, Sources]:
    entries: dict[str, Any] = {}
    for key, entry in file.data.items():
        if (name := parse_name(key, document.place("data", key))) in entries:
            raise StudyError(f"{name} is given twice.", "Keep one of them.", document.place("data", key))
        entries[name] = entry
    table: Any = document.folder / file.table.file if file.table.file else None
    table = table if overrides.table is None else Path(overrides.table)
    if hasattr(overrides.data, "columns"):
        table = overrides.data
    elif isinstance(overrides.data, Mapping):
        entries |= {normal_name(str(key)): value for key, value in overrides.data.items()}
    elif overrides.data is not None:
        raise StudyError("data must be a mapping of arrays or a data frame.", "Pass data={'y': values}.")
    needs = needs_of(model, _scalars(entries))
    if clash := [name for name in entries if name in needs.defined]:
        cause = f"{clash[0]} is defined both in the model and under `data`."
        raise StudyError(
            cause, "Rename or remove one. A constant is changed under `constants`.", document.place("data", clash[0])
        )
    if overrides.stand_ins and table is None and (more := overrides.stand_ins(model, needs, entries)):
        entries |= more
        needs = needs_of(model, _scalars(entries))
    return needs, Sources(entries, file.table, table, document)


def _scalars(entries: Mapping[str, Any]) -> set[str]:
    return {name for name, entry in entries.items() if np.isscalar(entry) or getattr(entry, "ndim", 1) == 0}


def _data(needs: Needs, sources: Sources, overrides: Overrides, warnings: list[str]) -> Data:
    variables, entries, document = select_variables(needs, sources, warnings), sources.entries, sources.document
    passed = {normal_name(str(key)) for key in overrides.data} if isinstance(overrides.data, Mapping) else set()
    if (overrides.table is not None or hasattr(overrides.data, "columns")) and not any(v.table for v in variables):
        cause = f"The table is not used, because the study itself gives {listing(needs.names)} under `data`."
        raise StudyError(
            cause, "Remove those entries, or make them selections: {column: NAME}.", document.place("data")
        )
    if passed and passed.isdisjoint(needs.names):
        raise StudyError(f"The model uses none of {listing(sorted(passed))}.", f"It needs {listing(needs.names)}.")
    if unused := [name for name in entries if name not in needs.names]:
        warnings.append(f"The model does not use the data {listing(unused)}.")
    return line_up(variables, needs, sources.options, warnings)


def _check_stored_draws(checked: CheckedModel, sampling: Sampling, at: Place) -> None:
    size = max(h.model.elements for h in checked.hypotheses)
    if size * sampling.chains * sampling.draws > limits.STORED_DRAWS:
        cause = f"Chains times draws times {size:,} parameters is more than {limits.STORED_DRAWS:,}."
        raise StudyError(cause, "Ask for fewer draws.", at)
