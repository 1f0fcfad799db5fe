"""`crossbayes.check`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from crossbayes.api.recorded import Recorded
from crossbayes.reports.junit import junit_xml
from crossbayes.reports.progress import progress_display
from crossbayes.reports.terminal import as_text, check_screen
from crossbayes.results.store import check_destination, write_folder
from crossbayes.runners.check import check_studies
from crossbayes.studies.load import Overrides, StudyLike


class Agreement(Recorded):
    """The outcome of `check`. `record` is its JSON document."""

    @property
    def passed(self) -> bool:
        return self.record["passed"]

    @property
    def checks(self) -> Any:
        """One row for each check, as a pandas data frame."""
        import pandas as pd

        return pd.DataFrame(
            [{"study": row["study"], **check} for row in self.record["studies"] for check in row["checks"]]
        )

    def to_junit(self) -> str:
        return junit_xml(self.record)

    def __repr__(self) -> str:
        return as_text(check_screen(self.record))


def check(
    *studies: StudyLike | Sequence[StudyLike],
    level: str | None = None,
    against: str | os.PathLike[str] | None = None,
    hypothesis: str | None = None,
    data: Any = None,
    table: str | os.PathLike[str] | None = None,
    backends: Sequence[str] | str | None = None,
    seed: int | None = None,
    constants: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Agreement:
    """The agreement tests alone, in depth, on studies or folders of studies.

    `level="density"` needs no sampling. `against` names a hand-written Stan, PyMC or NumPyro model to hold against
    `hypothesis`, by default the unconstrained one. `out` is a folder for check.json and junit.xml.
    """
    if out is not None:
        check_destination(Path(out), "check")
    with progress_display(progress) as show:
        overrides = Overrides(backends, seed, constants or {}, table, data)
        agreement = Agreement(
            check_studies(studies, overrides, show, level, Path(against) if against else None, hypothesis)
        )
    if out is not None:
        write_folder(Path(out), "check", {"check.json": agreement.to_json(), "junit.xml": agreement.to_junit()})
    return agreement
