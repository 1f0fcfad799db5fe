"""The record of `doctor`."""

from typing import TypedDict

from crossbayes.results.records.common import Versions


class BackendState(TypedDict):
    usable: bool
    state: str
    versions: Versions


class DoctorRecord(TypedDict):
    exit_code: int
    crossbayes: str
    python: str
    cores: int
    cache: str
    backends: dict[str, BackendState]
