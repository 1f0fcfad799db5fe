"""The hand-written programs of a study: their files, and the data that each declares."""

import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends import python_files
from crossbayes.backends.native import check_observed, lacking
from crossbayes.backends.ports import Port
from crossbayes.backends.stan.hand_written import reading as stan_files
from crossbayes.errors import Place, StudyError, listing
from crossbayes.models import limits
from crossbayes.models.language.expressions import Name
from crossbayes.models.language.labels import Labels
from crossbayes.studies.document import Document
from crossbayes.studies.files import decode, read_bytes
from crossbayes.studies.needs import Needs
from crossbayes.studies.tables.rows import Data, line_up
from crossbayes.studies.tables.selection import Sources, select_variables

type Programs = dict[str, tuple[Port, ...]]

SUFFIXES = (".stan", ".py")


def is_program(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given).suffix.lower() in SUFFIXES


def read_port(file: Path, name: str, at: Place | None = None) -> Port:
    text = decode(read_bytes(file, limits.STUDY_FILE_BYTES, at), file)
    if file.suffix.lower() == ".stan":
        return Port(name, "stan", file, stan_files.whole_source(text, file, _announce))
    if file.suffix.lower() == ".py" and (library := python_files.library_of(text, file)):
        return Port(name, library, file, text)
    cure = "Give a .stan file, or a .py file that imports one of pymc, bambi and numpyro."
    raise StudyError("This is not a Stan, PyMC or NumPyro model.", cure, Place(str(file)))


def _announce(message: str) -> None:
    """CmdStan may have to be installed before a study can be read."""
    print(message, file=sys.stderr)


def read_programs(
    files: Mapping[str, list[str]], libraries: Collection[str], document: Document, trust: bool
) -> Programs:
    """Only the ports in these `libraries` are kept."""
    if not 1 <= len(files) <= limits.HYPOTHESES:
        cause = f"A study has from 1 to {limits.HYPOTHESES} hypotheses, not {len(files)}."
        raise StudyError(cause, "Name a file for each, as H1: effect.stan.", document.place("programs"))
    written = dict.fromkeys(os.path.normpath(file) for own in files.values() for file in own)
    counts, programs = Counter(Path(file).name for file in written), {}
    for hypothesis, own in files.items():
        at, ports = document.place("programs", hypothesis), []
        for file in dict.fromkeys(map(os.path.normpath, own)):
            port = read_port(document.folder / file, Path(file).name if counts[Path(file).name] == 1 else file, at)
            if port.library in libraries and port.library != "stan" and not trust:
                cure = "Read the file. If you trust it, run again with --trust (in Python, trust=True)."
                raise StudyError(f"{file} is Python, so running this study would run whatever it says.", cure, at)
            ports += [port] if port.library in libraries else []
        if not ports:
            cause = f"{hypothesis} has no program for {listing(libraries)}."
            raise StudyError(cause, "Leave the backends out: each file is run by its own library.", at)
        programs[hypothesis] = tuple(ports)
    return programs


def _declared(port: Port, entries: Mapping[str, Any]) -> dict[str, bool]:
    """The names that a program takes, with whether it must have each."""
    if port.library == "stan":
        return dict.fromkeys(stan_files.tree_of(port.source, port.file).declared("data"), True)
    found = python_files.arguments_in(port.source)
    return dict.fromkeys(entries, False) if found is None else found


def names_taken(programs: Programs, entries: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys(name for own in programs.values() for port in own for name in _declared(port, entries)))


def _as_numbers(entry: Any) -> Array | None:
    """A program's data may have any shape, and nothing is dropped from them."""
    if not isinstance(entry, Mapping | np.ma.MaskedArray | None):
        with suppress(ValueError, TypeError):
            return np.asarray(entry, dtype=np.int64 if np.asarray(entry).dtype.kind in "iub" else float)
    return None


def needs_of_programs(programs: Programs, entries: Mapping[str, Any]) -> Needs:
    """What must come from tables, or be read as labels. Columns that are chosen alike keep their rows together."""
    ports = [port for own in programs.values() for port in own]
    places = {name: Place(str(port.file)) for port in ports for name in _declared(port, entries)}
    names = {name: Name(name, at) for name, at in places.items() if _as_numbers(entries.get(name)) is None}
    trees = (stan_files.tree_of(port.source, port.file) for port in ports if port.library == "stan")
    declared = [each for tree in trees for each in tree.declared("data").values()]
    numeric = {each.name for each in declared if each.type.base != "int"}
    # A single number is never a column, even if a column has its name.
    single = {each.name for each in declared if not each.sizes and each.name not in entries}
    partners = {
        name: repr([entry.get(key) or None for key in ("file", "where")])
        if isinstance(entry := entries.get(name, {}), Mapping)
        else name
        for name in names
    }
    names = {name: each for name, each in names.items() if name not in single}
    return Needs(names, numeric, set(), partners, frozenset(names), frozenset(names))


def with_data(
    programs: Programs, needs: Needs, sources: Sources, observed: Sequence[str] | None, warnings: list[str]
) -> tuple[Programs, Data, dict[str, int]]:
    """With all their data together, and the sizes that were worked out."""
    data = line_up(select_variables(needs, sources, warnings), needs, sources.options, warnings)
    wanted = names_taken(programs, sources.entries)
    plain = {name: _as_numbers(entry) for name, entry in sources.entries.items() if name in wanted}
    columns = {name: python_files.with_integers(value) for name, value in data.values.items()}
    data = replace(data, values={name: value for name, value in plain.items() if value is not None} | columns)
    if unused := [name for name in sources.entries if name not in wanted]:
        warnings.append(f"No program takes the data {listing(unused)}.")
    bound, sizes = {}, dict[str, int]()
    for hypothesis, ports in programs.items():
        own, shared = list[Port](), dict[str, int]()
        for port in sorted(ports, key=lambda port: port.library != "stan"):  # Stan's sizes serve the other ports
            found = shared | _implied_sizes(port, data.values)
            given = {name: np.array(size) for name, size in found.items()} | data.values
            declared = _declared(port, sources.entries)
            if missing := [name for name, required in declared.items() if required and name not in given]:
                raise lacking(missing[0], [*data.values, *sources.entries], port.file)
            taken = {
                name: given[name] for name in declared if name in given and (declared[name] or name in data.values)
            }
            own.append(replace(port, data=taken, observed=None if observed is None else tuple(observed)))
            shared |= found if port.library == "stan" else {}
            sizes |= {name: size for name, size in found.items() if name in taken}
        bound[hypothesis] = tuple(sorted(own, key=lambda port: [each.name for each in ports].index(port.name)))
    _check_observed(bound, observed, sources.document.place("observed"))
    return bound, data, sizes


def _implied_sizes(port: Port, values: Mapping[str, Array | Labels]) -> dict[str, int]:
    if port.library == "stan":
        return stan_files.implied_sizes(stan_files.tree_of(port.source, port.file), values)
    return python_files.implied_sizes(python_files.arguments_in(port.source) or (), values)


def _check_observed(programs: Programs, observed: Sequence[str] | None, at: Place) -> None:
    """With a slip here, a likelihood would be taken for a prior."""
    known: list[str] = []
    for port in (port for own in programs.values() for port in own) if observed is not None else ():
        if port.library != "stan":
            known += [*port.data, *re.findall(r"""["']([^"'\n]+)["']""", port.source)]
            continue
        known += (own := [*port.data, *stan_files.tree_of(port.source, port.file).declared("parameters")])
        if observed and not set(own) & set(observed):
            check_observed(observed, known, at)
            raise StudyError(f"{port.name} takes none of {listing(observed)}.", "List its outcomes too.", at)
    check_observed(observed or (), known, at)
