"""What `run`, `check`, `bench`, `simulate`, `calibrate` and `load` return."""

import json
import os
from pathlib import Path
from typing import Any

from crossbayes.api.kinds import KINDS
from crossbayes.errors import StudyError, listing
from crossbayes.reports.summary import Summary
from crossbayes.reports.terminal import as_text, summary_screen
from crossbayes.results.folders import Writer
from crossbayes.results.records.run import is_unconstrained
from crossbayes.results.store import Contents, write_contents
from crossbayes.results.tables.rows import as_csv, plain_rows


class Result:
    """The numbers of one job. `record` is its JSON document, and the tables are pandas data frames.

    `kind` is "run", "batch", "check", "bench", "simulation" or "calibration".
    """

    def __init__(self, contents: Contents[Any]) -> None:
        self.contents, self.kind, self.record = contents, contents.kind, contents.record
        self._kind = KINDS[contents.kind]

    @property
    def exit_code(self) -> int:
        """0 sound; 1 a check failed or a value is unreliable; 2 some input was refused; 3 a backend could not run."""
        return self.record["exit_code"]

    @property
    def sound(self) -> bool:
        return self.exit_code == 0

    @property
    def passed(self) -> bool:
        """The verdict of a check or a calibration; for any other job, whether it is sound."""
        return self.record.get("passed", self.sound)

    @property
    def warnings(self) -> list[str]:
        return self.summary().warnings

    @property
    def programs(self) -> dict[str, str]:
        """The source that each backend ran, by file name."""
        return self.contents.programs

    def table(self, name: str | None = None) -> Any:
        """By default, the main one."""
        import pandas as pd

        tables = self._kind.tables
        if name is not None and name not in tables:
            raise StudyError(f"There is no table {name!r}.", f"The tables are: {listing(tables)}.")
        return pd.DataFrame(plain_rows(tables[name or next(iter(tables))](self.record)))

    def _as_attribute(self, table: str) -> Any:
        if table not in self._kind.tables:
            raise AttributeError(f"A {self.kind} has no {table}. Its tables are: {listing(self._kind.tables)}.")
        return self.table(table)

    @property
    def hypotheses(self) -> Any:
        """The headline of each hypothesis, indexed by its name."""
        return self._as_attribute("hypotheses").set_index("hypothesis")

    @property
    def estimates(self) -> Any:
        return self._as_attribute("estimates")

    @property
    def posterior(self) -> Any:
        return self._as_attribute("posterior")

    @property
    def checks(self) -> Any:
        return self._as_attribute("checks")

    def draws(self, backend: str | None = None, hypothesis: str | None = None) -> Any:
        """An xarray DataTree for ArviZ: by default the first backend's, under the unconstrained hypothesis."""
        draws = self.contents.draws
        if not (keys := [key for key in draws if backend in (None, key[0]) and hypothesis in (None, key[1])]):
            cause = f"There are no draws of {backend or 'a backend'} under {hypothesis or 'a hypothesis'}."
            cure = f"There are draws for: {listing(map(' '.join, draws))}." if draws else "Only a single run keeps any."
            raise StudyError(cause, cure)
        return draws[min(keys, key=lambda key: not is_unconstrained(self.record["hypotheses"][key[1]]))]()

    def summary(self) -> Summary:
        """The conclusions and the main tables, as text."""
        return self._kind.summary(self.record)

    def figures(self) -> dict[str, Any]:
        """Every plot of the report, by name, as a matplotlib figure. Its `savefig` writes SVG, PDF or PNG."""
        from crossbayes.reports.drawing import drawn

        return {name: figure for name, (figure, _) in drawn(self._kind.drawn(self.contents)).items()}

    def html(self) -> str:
        """The self-contained report."""
        from crossbayes.reports import page

        return getattr(page, self._kind.page)(self.contents, self.summary(), self._kind.drawn(self.contents))

    def to_json(self) -> str:
        return json.dumps(self.record, allow_nan=False, indent=1)

    def shown_files(self) -> dict[str, Writer]:
        """The files of its folder that are made from the record."""
        tables = {name: rows for name, make in self._kind.tables.items() if (rows := plain_rows(make(self.record)))}
        return {
            "report.html": self.html(),
            **{f"tables/{name}.csv": as_csv(rows) for name, rows in tables.items()},
            **{name: make(self.record) for name, make in self._kind.files.items()},
        }

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes the whole result, or nothing. An earlier result there is replaced; other files never are.

        It takes `force` to replace the run of another study, or one whose study.yaml was edited.
        """
        write_contents(self.contents, self.shown_files(), Path(folder), force)

    def __repr__(self) -> str:
        return as_text(summary_screen(self.summary()))

    def _repr_html_(self) -> str:
        from crossbayes.reports.page import notebook_view

        return notebook_view(self.summary())
