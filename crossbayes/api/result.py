"""What `crossbayes.run` returns."""

import os
from pathlib import Path
from typing import Any

from crossbayes.api.recorded import Recorded
from crossbayes.errors import StudyError, listing
from crossbayes.reports.terminal import as_text, run_screen
from crossbayes.results.store import Outcome, write_outcome
from crossbayes.results.tables.run import TABLES, tidy_rows


class Result(Recorded):
    """A run's numbers. `record` is its JSON document, and the tables are pandas data frames."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.record)
        self.outcome = outcome

    @property
    def warnings(self) -> list[str]:
        return self.record["warnings"]

    @property
    def programs(self) -> dict[str, str]:
        """The source that each backend ran, by file name."""
        return self.outcome.programs

    def table(self, name: str) -> Any:
        import pandas as pd

        if name not in TABLES:
            raise StudyError(f"There is no table {name!r}.", f"The tables are: {listing(TABLES)}.")
        return pd.DataFrame(tidy_rows(self.record, name))

    @property
    def hypotheses(self) -> Any:
        """The headline of each hypothesis, indexed by its name."""
        return self.table("hypotheses").set_index("hypothesis")

    @property
    def estimates(self) -> Any:
        return self.table("estimates")

    @property
    def posterior(self) -> Any:
        return self.table("posterior")

    @property
    def checks(self) -> Any:
        return self.table("checks")

    def draws(self, backend: str | None = None, hypothesis: str | None = None) -> Any:
        """An xarray DataTree for ArviZ: by default the first backend's, under the unconstrained hypothesis."""
        statements = {name: row["statement"].lower() for name, row in self.record["hypotheses"].items()}
        keys = [key for key in self.outcome.draws if backend in (None, key[0]) and hypothesis in (None, key[1])]
        if not keys:
            cure = f"There are draws for: {listing(' '.join(key) for key in self.outcome.draws)}."
            raise StudyError(
                f"There are no draws of {backend or 'a backend'} under {hypothesis or 'a hypothesis'}.", cure
            )
        return self.outcome.draws[min(keys, key=lambda key: statements[key[1]] != "unconstrained")]()

    def figures(self) -> dict[str, Any]:
        """Every plot of the report, by name, as a matplotlib figure. Its `savefig` writes SVG, PDF or PNG."""
        from crossbayes.reports.plots import figures

        return {name: figure for name, (figure, _) in figures(self.outcome).items()}

    def html(self) -> str:
        """The self-contained report."""
        from crossbayes.reports.page import report_page

        return report_page(self.outcome)

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes the whole result, or nothing. An earlier result there is replaced; other files never are.

        It takes `force` to replace the result of another study, or one whose study.yaml was edited.
        """
        write_outcome(self.outcome, Path(folder), {"report.html": self.html()}, force)

    def __repr__(self) -> str:
        return as_text(run_screen(self.record))

    def _repr_html_(self) -> str:
        from crossbayes.reports.page import notebook_view

        return notebook_view(self.record)
