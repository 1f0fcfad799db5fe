"""The record of `check`. docs/cross-check.md describes it."""

from typing import NotRequired, TypedDict

from crossbayes.results.records.common import CheckRow, Versions


class CheckedStudy(TypedDict):
    study: str
    exit_code: int
    passed: bool
    checks: list[CheckRow]
    levels: dict[str, bool | None]
    problems: list[str]


class CheckRecord(TypedDict):
    format: int
    exit_code: int
    passed: bool
    studies: list[CheckedStudy]
    versions: NotRequired[Versions]
