"""What a result has to say, as text: the same for the terminal, a notebook and the page."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class TextTable:
    """The first `labels` columns hold words, and the rest numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    note: str = ""


def thinned[T](rows: list[T], most: int | None) -> list[T]:
    return (
        rows
        if most is None or len(rows) <= most
        else [rows[round(i * (len(rows) - 1) / (most - 1))] for i in range(most)]
    )


@dataclass(frozen=True)
class Summary:
    """`problems` are why the result is not sound, and the `footer` closes it. `method` is on the page only."""

    title: str
    conclusions: list[str]
    tables: list[TextTable]
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    method: str = ""
    footer: str = ""
