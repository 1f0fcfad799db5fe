"""The record of `check` in words and a table, and how any job words a failed check."""

from crossbayes.reports.summary import Summary, TextTable
from crossbayes.results.records.check import CheckRecord
from crossbayes.results.records.common import CheckRow

_WORDS = {True: "pass", False: "FAIL", None: "–"}


def check_summary(record: CheckRecord) -> Summary:
    studies = record["studies"]
    rows = [[row["study"], *(_WORDS[passed] for passed in row["levels"].values())] for row in studies]
    problems = [
        f"{row['study']}: {message}"
        for row in studies
        for message in (*failure_messages(row["checks"]), *row["problems"])
    ]
    passed, count = sum(row["passed"] for row in studies), sum(len(row["checks"]) for row in studies)
    table = TextTable("Agreement by level", ["study", *studies[0]["levels"]], rows)
    return Summary(
        "The cross-check", [f"{passed} of {len(studies)} studies passed ({count} checks)."], [table], problems
    )


def failure_messages(checks: list[CheckRow]) -> list[str]:
    """Each failure once, with the hypotheses under which it shows, and the backends that passed the same test."""
    found: dict[str, list[str]] = {}
    for check in (check for check in checks if not check["passed"]):
        same = [
            other for other in checks if (other["test"], other["hypothesis"]) == (check["test"], check["hypothesis"])
        ]
        sound = list(dict.fromkeys(name for other in same if other["passed"] for name in other["backends"]))
        agreeing = f" {', '.join(sound)} agree." if len(sound) > 1 and not set(sound) & set(check["blamed"]) else ""
        found.setdefault(f"{check['level']} level: {check['message']}{agreeing}", []).append(check["hypothesis"])
    return [f"Under {', '.join(dict.fromkeys(names))}, {message}" for message, names in found.items()]
