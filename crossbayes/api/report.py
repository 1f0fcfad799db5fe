"""What the results of `bench`, `simulate`, `calibrate` and a batch have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from crossbayes.api.recorded import Recorded
from crossbayes.errors import StudyError, listing
from crossbayes.reports.summary import Summary
from crossbayes.reports.terminal import as_text, summary_screen
from crossbayes.results.store import Writer, manifest_of, write_folder
from crossbayes.results.tables.run import Tables, as_csv, plain_rows

if TYPE_CHECKING:
    from crossbayes.reports.drawing import Plot


class Report(Recorded, ABC):
    """`record` is the JSON document, and the tables are pandas data frames."""

    kind: ClassVar[str]

    @abstractmethod
    def summary(self) -> Summary: ...

    @abstractmethod
    def _tables(self) -> Tables: ...

    @abstractmethod
    def _plots(self) -> Iterable["Plot"]: ...

    def table(self, name: str | None = None) -> Any:
        """By default, the main one."""
        import pandas as pd

        tables = self._tables()
        if name is not None and name not in tables:
            raise StudyError(f"There is no table {name!r}.", f"The tables are: {listing(tables)}.")
        return pd.DataFrame(plain_rows(tables[name or next(iter(tables))]()))

    def figures(self) -> dict[str, Any]:
        """Every plot of the report, by name, as a matplotlib figure."""
        from crossbayes.reports.drawing import drawn

        return {name: figure for name, (figure, _) in drawn(self._plots()).items()}

    def html(self) -> str:
        """The self-contained report."""
        from crossbayes.reports.page import summary_page

        return summary_page(self.record, self.summary(), self._plots())

    def files(self) -> dict[str, Writer]:
        """What `out` holds."""
        tables = {
            f"tables/{name}.csv": as_csv(rows) for name, make in self._tables().items() if (rows := plain_rows(make()))
        }
        return {f"{self.kind}.json": self.to_json(), "report.html": self.html(), **tables}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the whole result, or nothing. An earlier result there is replaced; other files never are."""
        manifest = manifest_of(Path(folder))
        if manifest.get("crossbayes") == self.kind and f"{self.kind}.json" not in manifest["files"]:
            raise StudyError(f"{folder} holds an interrupted job.", "Name another folder.")
        write_folder(Path(folder), self.kind, self.files())

    def __repr__(self) -> str:
        return as_text(summary_screen(self.record, self.summary()))

    def _repr_html_(self) -> str:
        from crossbayes.reports.page import summary_view

        return summary_view(self.record, self.summary())
