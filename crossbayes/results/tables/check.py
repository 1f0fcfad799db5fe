"""The table of `check`."""

from crossbayes.results.records.check import CheckRecord
from crossbayes.results.tables.rows import TidyRows


def _checks(record: CheckRecord) -> TidyRows:
    return [{"study": row["study"], **check} for row in record["studies"] for check in row["checks"]]


CHECK_TABLES = {"checks": _checks}
