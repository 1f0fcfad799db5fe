"""The `check` job: the agreement tests alone, in depth, on many studies."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from crossbayes.backends.processes.engines import Progress, launch
from crossbayes.crosscheck.checks import LEVELS, Check
from crossbayes.errors import CrossbayesError, StudyError, suggestion, worst_exit_code
from crossbayes.results.strict_json import strict
from crossbayes.studies.load import Overrides, Study, StudyLike, load_study, studies_in

DEPTH = 4  # times the points that a run's density level takes


def check_studies(
    given: Iterable[StudyLike | Sequence[StudyLike]],
    overrides: Overrides,
    progress: Progress,
    level: str | None,
    against: Path | None,
    hypothesis: str | None,
) -> dict[str, Any]:
    if level is not None and level not in LEVELS:
        raise StudyError(f"{level} is not a level.", suggestion(level, LEVELS, "levels"))
    if hypothesis is not None and against is None:
        raise StudyError(
            "A hypothesis is chosen only for a hand-written model.", "Add --against FILE, or leave it out."
        )
    studies = studies_in(given)
    levels = ("density",) if against else (level,) if level else LEVELS
    rows = []
    for study in studies:
        name = "the study" if isinstance(study, Mapping) else str(study)
        progress("", f"checking {name}")
        try:
            rows.append(_checked(load_study(study, overrides), progress, levels, against, hypothesis))
        except CrossbayesError as error:
            if len(studies) == 1:
                raise
            rows.append(
                {
                    "study": name,
                    "exit_code": error.exit_code,
                    "passed": False,
                    "levels": dict.fromkeys(levels),
                    "checks": [],
                    "problems": [str(error)],
                }
            )
    worst = worst_exit_code(row["exit_code"] for row in rows)
    return {"format": 1, "exit_code": worst, "passed": worst == 0, "studies": rows}


def _checked(
    study: Study, progress: Progress, levels: tuple[str, ...], against: Path | None, hypothesis: str | None
) -> dict[str, Any]:
    checks: list[Check]
    failures, doubts = [], []
    if against:
        from crossbayes.crosscheck.hand_written import check_against

        checks = [check_against(study, against, hypothesis)]
    else:
        findings = launch(study, progress, sample=levels != ("density",), depth=DEPTH)
        checks = [check for check in findings.checks if check.level in levels]
        failures = [f"{backend} could not run: {error}" for backend, error in findings.failures.items()]
        unreliable = {task: fit.integral.reason for task, fit in findings.fits.items() if task[0] != "reference"}
        doubts = [
            f"{backend} could not be compared under {name}: {reason}."
            for (backend, name), reason in unreliable.items()
            if reason
        ]
    from crossbayes.results.run_record import agreement_record

    by_level = {level: [check.passed for check in checks if check.level == level] for level in levels}
    code = 3 if failures else int(bool(doubts) or not all(check.passed for check in checks))
    return strict(
        {"study": study.name, "exit_code": code, **agreement_record(checks), "passed": code == 0}
        | {
            "levels": {level: all(passed) and not failures if passed else None for level, passed in by_level.items()},
            "problems": failures + doubts,
        }
    )
