"""Reads a study, applies a run's overrides, and checks it. Nothing here imports a backend's library."""

import copy
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crossbayes.backends.ports import Port
from crossbayes.backends.registry import check_names
from crossbayes.errors import Place, StudyError, listing, suggestion
from crossbayes.models import limits
from crossbayes.models.checker.check import check_model, type_model
from crossbayes.models.ir.model import CheckedModel, Hypothesis, TypedModel
from crossbayes.models.language.expressions import Number
from crossbayes.models.language.labels import numbers_of
from crossbayes.models.language.parse import normal_name, parse_expression, variable_name
from crossbayes.models.language.space import Space
from crossbayes.models.language.written import UNCONSTRAINED, Entries, WrittenHypothesis, WrittenModel
from crossbayes.studies.constants import check_constants
from crossbayes.studies.data_files import read_named_data
from crossbayes.studies.document import Document, parse_document, read_document
from crossbayes.studies.model_files import ModelSource, read_model
from crossbayes.studies.naming import NamedStudy, Shorthand, StudyLike
from crossbayes.studies.needs import Needs, needs_of
from crossbayes.studies.options import OPTIONS
from crossbayes.studies.own_distributions import check_own_distributions
from crossbayes.studies.programs import Programs, is_program, names_taken, needs_of_programs, read_programs, with_data
from crossbayes.studies.schema import Analyses, Interval, ModelFile, Sampling, StudyFile, validated
from crossbayes.studies.tables.rows import Data, line_up
from crossbayes.studies.tables.selection import Sources, header_of, select_variables, split_table
from crossbayes.studies.tables.table import Table

if TYPE_CHECKING:
    from crossbayes.studies.formulas import ExpandedFormula, FormulaModel


@dataclass(frozen=True)
class Overrides:
    """`data` is a mapping of arrays or a JSON file of them; or a data frame or another file in the table's place.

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
    trust: bool = False


@dataclass(frozen=True)
class Study:
    """A model with its data and settings, read and checked.

    If it has hand-written `programs`, its model is empty, and its `backends` are their libraries.
    """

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
    programs: Mapping[str, tuple[Port, ...]] = field(default_factory=dict)
    formula: ExpandedFormula | None = None

    @property
    def space(self) -> Space | None:
        return self.source.written.space

    def with_models(self, models: Iterable[int], typed_only: bool = False) -> Study:
        """With these models of its space among its hypotheses too."""
        space, written, checked = self.space, self.source.written, {each.name: each for each in self.checked.hypotheses}
        assert space is not None
        if not (new := tuple(space.hypothesis(model) for model in models if space.names[model] not in checked)):
            return self
        more = (type_model if typed_only else check_model)(
            replace(written, hypotheses=new, space=None), self.data.values
        )
        checked |= {each.name: each for each in more.hypotheses}
        every = tuple(sorted((*written.hypotheses, *new), key=lambda each: space.positions.get(each.name, len(space))))
        source = replace(self.source, written=replace(written, hypotheses=every))
        return replace(
            self, source=source, checked=replace(self.checked, hypotheses=tuple(checked[each.name] for each in every))
        )

    def with_every_model(self, how: str, typed_only: bool = False) -> Study:
        if self.space and len(self.space) > limits.HYPOTHESES:
            cause = f"These {len(self.space):,} models would be {how}, and the limit for that is {limits.HYPOTHESES}."
            raise StudyError(
                cause, "Write `compare: top` to leave out one term at a time, or `keep` some.", self.space.at
            )
        return self.with_models(range(len(self.space)), typed_only) if self.space else self

    @property
    def ports(self) -> list[Port]:
        return list({port.name: port for own in self.programs.values() for port in own}.values())

    def written_out(self, job: str) -> Study:
        """For a job that must know the model itself."""
        if self.programs:
            cause = f"{self.name} has hand-written programs, and {job} needs a model in the study's own language."
            raise StudyError(cause, "Programs can be given to run, check and bench.")
        return self

    def hypothesis(self, name: str) -> Hypothesis:
        by_name = {hypothesis.name: hypothesis for hypothesis in self.checked.hypotheses}
        if name not in by_name:
            raise StudyError(f"{name} is not a hypothesis of {self.name}.", suggestion(name, by_name, "hypotheses"))
        return by_name[name]


def load_study(study: StudyLike, overrides: Overrides | None = None) -> Study:
    return Reading(study, overrides or Overrides()).study()


class Reading:
    """A study of which all but the data has been read, so that one reading can serve each part of a table."""

    def __init__(self, study: StudyLike, overrides: Overrides) -> None:
        if not isinstance(study, Mapping | str | os.PathLike):
            raise StudyError(f"A study is a path or a mapping, not {type(study).__name__}.", "Pass data as data=.")
        study = Shorthand([study]) if is_program(study) else study
        document, overrides = _document_of(study), _with_data_read(overrides)
        file = validated(StudyFile, document.value, document)
        source = _source_of(file, document, overrides)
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
        self.overrides, self.document, self.file, self.source = overrides, document, file, source
        self.backends, self.sampling, self.analyses = backends, sampling, analyses
        self.programs: Programs = {}
        self.formula: FormulaModel | None = None
        if file.programs is not None:
            self._read_programs(file.programs, overrides.trust or isinstance(study, Shorthand))
            return
        if file.model and file.model.formula is not None:
            self._read_formula(file.model)
            return
        self._check_analyses(source)
        try:
            self.needs, self.sources = _sources(file, source.written, document, overrides)
        except RecursionError:
            raise StudyError("The definitions are nested too deeply.", "Use fewer steps.", source.written.at) from None

    def _check_analyses(self, source: ModelSource) -> None:
        at = None if self.overrides.analyses.get("sensitivity") else self.document.place("analyses")
        _check_sensitivity(self.analyses, source.written, at)

    def _read_formula(self, model: ModelFile) -> None:
        from crossbayes.studies.formulas import FormulaModel

        entries, table = _entries_and_table(
            _by_name(self.file, self.document), self.file, self.document, self.overrides, variable_name
        )
        if table is None and not entries:
            raise StudyError(
                "A formula needs data.", "Name a table: `table: FILE`, or --table FILE.", self.document.place("table")
            )
        self.sources = Sources(entries, self.file.table, table, self.document)
        self.formula = FormulaModel.read(model, self.document, partial(header_of, self.sources))
        response = self.formula.stated.formula.responses[0].column
        may_lack = self.overrides.stand_ins and response and self.formula.stated.family != "ordinal"
        self.needs = replace(self.formula.needs, optional=frozenset([response] if response and may_lack else ()))

    def _read_programs(self, files: dict[str, list[str]], trust: bool) -> None:
        overrides, document, file = self.overrides, self.document, self.file
        if overrides.stand_ins or self.analyses != Analyses():
            job = "a simulation" if overrides.stand_ins else "this analysis"
            cause = f"The study has hand-written programs, and {job} needs a model in the study's own language."
            raise StudyError(cause, "Programs can be given to run, check and bench, without analyses.")
        self.programs = read_programs(files, self.backends, document, trust)
        self.backends = tuple(dict.fromkeys(port.library for own in self.programs.values() for port in own))
        entries, table = _entries_and_table(file.data, file, document, overrides, str)
        for name, value in overrides.constants.items():
            if name not in (taken := names_taken(self.programs, entries)):
                raise StudyError(f"No program takes {name}.", suggestion(name, taken, "data"))
            entries[name] = parse_document(str(np.asarray(value).tolist()), f"the setting of {name}", Path()).value
        self.needs, self.sources = (
            needs_of_programs(self.programs, entries),
            Sources(entries, file.table, table, document),
        )

    def _of_programs(self, sources: Sources) -> Study:
        warnings: list[str] = []
        programs, data, sizes = with_data(self.programs, self.needs, sources, self.file.observed, warnings)
        if sources.table is not None and not data.tables:
            raise StudyError("The table is not used: no program takes any of its columns.", "Check their names.")
        empty, at = TypedModel({}, {}), self.document.place("programs")
        hypotheses = tuple(Hypothesis(name, own[0].name, at, empty, replaces=True) for name, own in programs.items())
        derived = {name: Number(size) for name, size in sizes.items()}
        values = {name: np.array(size) for name, size in sizes.items()} | {
            n: numbers_of(x) for n, x in data.values.items()
        }
        source = replace(self.source, written=replace(self.source.written, prepared=dict(derived)))
        settings = self.backends, self.sampling, self.file.precision, self.file.interval, self.analyses
        checked = CheckedModel(values, hypotheses, empty, {})
        return Study(self.document.name, source, data, checked, *settings, tuple(dict.fromkeys(warnings)), programs)

    def split(self, column: str, warnings: list[str]) -> list[tuple[str, Table]]:
        """The table's rows for each value of a column."""
        return split_table(self.needs, self.sources, column, warnings)

    def for_parts(self) -> Reading:
        """Without the whole table, which need not travel with each part."""
        lean, is_a_frame = copy.copy(self), hasattr(self.overrides.data, "columns")
        lean.sources = replace(self.sources, table=None)
        lean.overrides = replace(self.overrides, data=None) if is_a_frame else self.overrides
        return lean

    def data(self, part: Table, warnings: list[str]) -> Data:
        """Of a model in the study's own language, not yet checked against it."""
        return _data(self.needs, replace(self.sources, table=part), self.overrides, warnings)

    def study(self, part: Table | None = None) -> Study:
        """With the whole table, or with a part of it."""
        warnings: list[str] = []
        sources = self.sources if part is None else replace(self.sources, table=part)
        if self.programs:
            return self._of_programs(sources)
        data = _data(self.needs, sources, self.overrides, warnings)
        source, formula = self.source, None
        if self.formula:
            formula, source, data = self.formula.on(data, simulated=bool(self.overrides.stand_ins))
            source = replace(source, written=with_constants(source.written, self.overrides.constants))
            self._check_analyses(source)
        checked = (type_model if self.overrides.stand_ins else check_model)(source.written, data.values)
        check_own_distributions(checked)
        _check_stored_draws(checked, self.sampling, self.document.place("sampling"))
        self._check_constants(source, checked)
        settings = self.backends, self.sampling, self.file.precision, self.file.interval, self.analyses
        notes = tuple(dict.fromkeys([*warnings, *(formula.expansion.warnings if formula else checked.warnings)]))
        study = Study(self.document.name, source, data, checked, *settings, notes, formula=formula)
        return study.with_every_model("simulated one by one", typed_only=True) if self.overrides.stand_ins else study

    def _check_constants(self, source: ModelSource, checked: CheckedModel) -> None:
        written = source.written
        changed = (*source.overridden, *map(normal_name, self.overrides.constants))
        if not self.overrides.stand_ins:  # what a simulation states may read a constant too
            check_constants(written, checked, [(name, written.constants[name].at) for name in changed], swept=False)
        at = None if self.overrides.analyses.get("sensitivity") else self.document.place("analyses")
        check_constants(written, checked, [(normal_name(key), at) for key in self.analyses.sensitivity], swept=True)


def _document_of(study: StudyLike) -> Document:
    name = study.name if isinstance(study, NamedStudy) else "the study"
    document = Document(dict(study), name, Path()) if isinstance(study, Mapping) else read_document(Path(study))
    if isinstance(document.value, dict) and isinstance(file := document.value.get("data"), str | os.PathLike):
        data = read_named_data(document.folder / file, document.place("data"))
        return replace(document, value=document.value | {"data": data})
    return document


def _with_data_read(overrides: Overrides) -> Overrides:
    if not isinstance(file := overrides.data, str | os.PathLike):
        return overrides
    if Path(file).suffix.lower() == ".json":
        return replace(overrides, data=read_named_data(Path(file)))
    if overrides.table is not None:
        raise StudyError(f"{file} is read as a table, and another table is named.", "Name one of them.")
    return replace(overrides, data=None, table=file)


def _source_of(file: StudyFile, document: Document, overrides: Overrides) -> ModelSource:
    if file.model is not None and (file.programs is not None or file.observed is not None):
        key = "observed" if file.programs is None else "programs"
        raise StudyError(f"A study with a `model` cannot have `{key}`.", "Keep one of them.", document.place(key))
    if file.programs is not None or (file.model and file.model.formula is not None):  # a formula's comes with its data
        return ModelSource(WrittenModel({}, {}, Entries(), (), document.place("programs")))
    if file.model is None:
        raise StudyError(
            "`model` is missing.", "`crossbayes init` writes a study to start from.", document.place("model")
        )
    source = read_model(file.model, document, ("model",))
    return replace(source, written=with_constants(_with_a_hypothesis(source.written), overrides.constants))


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


def _by_name(file: StudyFile, document: Document) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, entry in file.data.items():
        if (name := variable_name(key)) in entries:
            raise StudyError(f"{name} is given twice.", "Keep one of them.", document.place("data", key))
        entries[name] = entry
    return entries


def _sources(file: StudyFile, model: WrittenModel, document: Document, overrides: Overrides) -> tuple[Needs, Sources]:
    entries, table = _entries_and_table(_by_name(file, document), file, document, overrides, variable_name)
    needs = needs_of(model, _ranks(entries))
    if clash := [name for name in entries if name in needs.defined]:
        cause = f"{clash[0]} is defined both in the model and under `data`."
        raise StudyError(
            cause, "Rename or remove one. A constant is changed under `constants`.", document.place("data", clash[0])
        )
    if overrides.stand_ins and table is None and (more := overrides.stand_ins(model, needs, entries)):
        entries |= more
        needs = needs_of(model, _ranks(entries))
    return needs, Sources(entries, file.table, table, document)


def _entries_and_table(
    own: Mapping[str, Any], file: StudyFile, document: Document, overrides: Overrides, spelled: Callable[[str], str]
) -> tuple[dict[str, Any], Any]:
    entries = dict(own)
    table: Any = document.folder / file.table.file if file.table.file else None
    table = table if overrides.table is None else Path(overrides.table)
    if hasattr(overrides.data, "columns"):
        table = overrides.data
    elif isinstance(overrides.data, Mapping):
        entries |= {spelled(str(key)): value for key, value in overrides.data.items()}
    elif overrides.data is not None:
        raise StudyError("data must be a mapping of arrays or a data frame.", "Pass data={'y': values}.")
    return entries, table


def _ranks(entries: Mapping[str, Any]) -> dict[str, int]:
    def rank(entry: Any) -> int:
        if isinstance(entry, Mapping):
            return 2 if "columns" in entry else 1
        if isinstance(entry, list | tuple):
            return 1 + any(isinstance(row, list | tuple | np.ndarray) for row in entry[:1])
        return 0 if np.isscalar(entry) else getattr(entry, "ndim", 1)

    return {name: rank(entry) for name, entry in entries.items()}


def _data(needs: Needs, sources: Sources, overrides: Overrides, warnings: list[str]) -> Data:
    variables, entries, document = select_variables(needs, sources, warnings), sources.entries, sources.document
    passed = {variable_name(str(key)) for key in overrides.data} if isinstance(overrides.data, Mapping) else set()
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
    size = max(_stored_elements(h.model) for h in checked.hypotheses)
    if size * sampling.chains * sampling.draws > limits.STORED_DRAWS:
        cause = f"Chains times draws times {size:,} parameters is more than {limits.STORED_DRAWS:,}."
        raise StudyError(cause, "Ask for fewer draws.", at)


def _stored_elements(model: TypedModel) -> int:
    """A long vector of classes is stored in bytes."""
    return sum(each.shape.size // (10 if each.family.finite else 1) for each in model.parameters.values())
