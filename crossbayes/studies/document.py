"""YAML 1.2 as plain values, with the line of every key."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from crossbayes.errors import Place, StudyError
from crossbayes.models import limits
from crossbayes.studies.files import decode, read_bytes

type Keys = tuple[str | int, ...]

_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None, ".nan": None}


@dataclass(frozen=True)
class Document:
    value: Any
    name: str
    folder: Path
    lines: dict[Keys, int] = field(default_factory=dict)

    def place(self, *keys: str | int) -> Place:
        line = next((self.lines[keys[:end]] for end in range(len(keys), 0, -1) if keys[:end] in self.lines), None)
        return Place(self.name, line, ".".join(map(str, keys)))


def read_document(path: Path, at: Place | None = None) -> Document:
    return parse_document(decode(read_bytes(path, limits.STUDY_FILE_BYTES, at), path), str(path), path.parent)


def parse_document(text: str, name: str, folder: Path) -> Document:
    builder = _Builder(name, YAML(typ="safe").parse(text))
    try:
        return Document(builder.document(), name, folder, builder.lines)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = text.splitlines()[mark.line : mark.line + 1] if mark else []
        cure = "Check the indentation, and put quotes around a value that has ': ' or starts with [, {, *, & or @."
        if line and "\t" in line[0]:
            cure = "Indent with spaces: YAML does not allow tabs."
        cause = f"This is not valid YAML: {getattr(error, 'problem', None) or str(error).splitlines()[0]}."
        raise StudyError(cause, cure, Place(name, mark and mark.line + 1)) from None


class _Builder:
    """Works from the parser's events, to see duplicate keys and to stop at a limit before the work is done."""

    def __init__(self, name: str, stream: Iterator[Any]) -> None:
        self.name, self.stream = name, stream
        self.lines: dict[Keys, int] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = 0

    def error(self, event: Any, cause: str, cure: str) -> StudyError:
        return StudyError(cause, cure, Place(self.name, event.start_mark.line + 1))

    def document(self) -> Any:
        starts = (event for event in self.stream if isinstance(event, events.DocumentStartEvent))
        value = self.value(next(self.stream), ()) if next(starts, None) else None
        for start in starts:
            if self.value(next(self.stream), ()) is not None:
                raise self.error(start, "The file holds a second document.", "Keep one study in a file.")
        return value

    def value(self, event: Any, keys: Keys) -> Any:
        before = self.count
        if len(keys) > limits.YAML_DEPTH or self.count > limits.YAML_VALUES:
            cause = f"The file is nested more than {limits.YAML_DEPTH} deep or has over {limits.YAML_VALUES:,} values."
            raise self.error(event, cause, "Keep large data in a table.")
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(event, f"*{event.anchor} names no earlier anchor.", "Put quotes around the value.")
            value, size = self.anchors[event.anchor]
            self.count += size
            return value
        self.count += 1
        if event.tag is not None:
            raise self.error(
                event, f"The tag {event.tag} is not supported.", "Remove it, or put quotes around the value."
            )
        if isinstance(event, events.ScalarEvent):
            value = event.value if event.style else _plain(event.value)
        elif isinstance(event, events.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.stream), events.SequenceEndEvent):
                value.append(self.value(item, (*keys, len(value))))
        else:
            value = self.mapping(keys, event.flow_style)
        if event.anchor:
            self.anchors[event.anchor] = value, self.count - before
        return value

    def mapping(self, keys: Keys, in_braces: bool) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while not isinstance(key := next(self.stream), events.MappingEndEvent):
            if not isinstance(key, events.ScalarEvent):
                raise self.error(key, "A key must be a plain name.", "Put quotes around it.")
            if key.value in entries:
                cause = f"{key.value} is given twice; it is also on line {self.lines[*keys, key.value]}."
                raise self.error(key, cause, "Keep one of them.")
            self.lines[*keys, key.value] = key.start_mark.line + 1
            event = next(self.stream)
            value = entries[key.value] = self.value(event, (*keys, key.value))
            if (
                in_braces
                and isinstance(value, str)
                and not getattr(event, "style", 1)
                and value.count("(") > value.count(")")
            ):
                cause = f"Inside {{...}}, YAML ends a value at a comma, which leaves only: {value}"
                raise self.error(key, cause, "Write each entry on a line of its own, or put quotes around the value.")
        return entries


def _plain(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() and len(text) < 19 else float(text)
    return _WORDS.get(text.lower(), text)
