"""The screens of the commands. Users' text is always a Text object, so it is never read as markup."""

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

import rich.box
import rich.table
from rich.console import Console, Group, RenderableType
from rich.text import Text

from crossbayes.reports.summary import Summary, TextTable
from crossbayes.results.records.doctor import DoctorRecord

_MOST_WARNINGS = 20


def plain(text: str, style: str = "") -> Text:
    """Without control characters, which a terminal would obey."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text), style)


def as_text(screen: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=110, force_jupyter=False, color_system=None).print(screen)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def shown(table: TextTable) -> Iterator[RenderableType]:
    if not table.rows:
        return
    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style=""
    )
    for i, name in enumerate(table.header):
        grid.add_column(plain(name), justify="left" if i < table.labels else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(plain, row))
    yield from (Text(), plain(table.title, "bold"), grid)
    if table.note:
        yield plain(table.note, "dim")


def summary_screen(summary: Summary) -> RenderableType:
    parts: list[RenderableType] = [plain(sentence, "bold") for sentence in summary.conclusions]
    parts += [*(part for table in summary.tables for part in shown(table)), Text()]
    if summary.footer:
        parts.append(plain(summary.footer, "bold red" if summary.problems else "green"))
    parts += [plain(problem, "red") for problem in summary.problems]
    parts += [plain(f"Warning: {warning}", "yellow") for warning in summary.warnings[:_MOST_WARNINGS]]
    if len(summary.warnings) > _MOST_WARNINGS:
        parts.append(plain(f"The JSON and the report have {len(summary.warnings) - _MOST_WARNINGS} more.", "yellow"))
    return Group(*parts)


def doctor_screen(record: DoctorRecord) -> RenderableType:
    lines = [
        plain(f"crossbayes {record['crossbayes']}, Python {record['python']}, {record['cores']} cores"),
        plain(f"cache: {record['cache']}"),
    ]
    for name, row in record["backends"].items():
        versions = ", ".join(f"{package} {version or 'missing'}" for package, version in row["versions"].items())
        lines += [
            Text(),
            plain(
                f"{name}: {'ready' if row['usable'] else 'cannot run'} ({versions})",
                "green" if row["usable"] else "red",
            ),
        ]
        lines.append(plain("  " + row["state"].replace("\n", "\n  ")))
    return Group(*lines)


def models_screen(models: Mapping[str, Mapping[str, Any]]) -> RenderableType:
    rows = [[name, about["tests"]] for name, about in models.items()]
    note = "`crossbayes init MODEL` prints a study for one, with its data, priors and source."
    return Group(*list(shown(TextTable("Library models", ["model", "what it tests"], rows, 2, note)))[1:])
