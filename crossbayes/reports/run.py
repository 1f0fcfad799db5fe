"""A run's record in words and tables."""

import math
from collections.abc import Iterator

from crossbayes.inference.methods import METHODS
from crossbayes.reports import model_space as space
from crossbayes.reports import run_tables as tables
from crossbayes.reports.check import failure_messages
from crossbayes.reports.summary import Summary, TextTable
from crossbayes.reports.wording import bayes_factor_text, log_evidence_text
from crossbayes.results.records.common import real
from crossbayes.results.records.run import CURVES, HypothesisRow, RunNumbers, RunRecord

_MOST_ROWS, _MOST_FAILURES, _MOST_MODELS, _MOST_EFFECTS = 14, 8, 10, 30


def run_summary(record: RunRecord) -> Summary:
    problems = [*failure_messages(record["agreement"]["checks"])[:_MOST_FAILURES], *backend_failures(record)]
    title = record["study"].replace("\\", "/").rsplit("/", 1)[-1].removesuffix(".yaml")
    title = record["study"] if "~" in record["study"] and "formula" in record else title
    said, shown = (space.conclusions, _of_a_space) if "space" in record else (conclusions, _of_hypotheses)
    last = [
        tables.predictive_table(record, tables.focus(record)),
        space.columns_table(record),
        tables.data_table(record),
    ]
    return Summary(
        title, list(said(record)), shown(record) + last, problems, record["warnings"], footer=verdict(record)
    )


def early_lines(record: RunRecord) -> list[str]:
    """The conclusions from the first backends to finish. Each line has the mark, since any may be copied alone."""
    if not all(row["reliable"] for row in record["hypotheses"].values()):
        return []
    said = space.conclusions(record) if "space" in record else conclusions(record)
    return [f"Not yet cross-checked: {sentence}" for sentence in said]


def _of_hypotheses(record: RunRecord) -> list[TextTable]:
    focus = tables.focus(record)
    return [
        tables.hypotheses_table(record),
        tables.families_table(record),
        tables.programs_table(record),
        tables.estimates_table(record),
        tables.posterior_table(record, focus, _MOST_ROWS),
        *tables.finite_tables(record, focus, _MOST_ROWS)[:3],
        *(tables.curve_table(record, analysis, 8) for analysis in CURVES),
    ]


def _of_a_space(record: RunRecord) -> list[TextTable]:
    return [
        space.models_table(record, _MOST_MODELS),
        space.inclusion_table(record),
        space.further_table(record),
        space.effects_table(record, _MOST_EFFECTS),
        space.post_hoc_table(record, _MOST_EFFECTS),
        *([tables.estimates_table(record)] if record["sampling"] or record["space"]["models"] == 1 else []),
        *(space.inclusion_curve_table(record, analysis, 5) for analysis in CURVES),
    ]


def backend_failures(record: RunNumbers) -> list[str]:
    return [f"{backend} could not run: {why}" for backend, why in record["failures"].items()]


def conclusions(record: RunRecord) -> Iterator[str]:
    """A sentence for each hypothesis against the reference."""
    reference, rows = record["reference"], record["hypotheses"]
    for name, row in rows.items():
        flag = "" if row["reliable"] else f" This value is UNRELIABLE: {row['reason']}."
        if row["method"] is None:
            yield f"There is no estimate for {name}."
        elif len(rows) == 1:
            value = log_evidence_text(row)
            yield f"The log evidence of {name} is {value} ({METHODS[row['method']].label}).{flag}"
        elif name != reference:
            yield _comparison(name, row, reference, rows[reference]) + flag


def _comparison(name: str, row: HypothesisRow, reference: str, base: HypothesisRow) -> str:
    log_bf = real(row["log_bf"])
    own, other = f"{name} ({row['statement']})", f"{reference} ({base['statement']})"
    if math.isnan(log_bf):
        return f"{own} cannot be compared with {other}."
    winner, loser, favoured = (own, other, name) if log_bf >= 0 else (other, own, reference)
    if math.isinf(log_bf) and row["reliable"]:
        return f"The data rule out {loser}, but not {winner}."
    if not row["reliable"]:
        return (
            f"The Bayes factor of {own} against {other} came out as {bayes_factor_text(log_bf, math.inf).rstrip('?')}."
        )
    if abs(log_bf) <= 2 * real(row["error"]) + 1e-12:
        return (
            f"The data favour neither {own} nor {other}: the Bayes factor is {bayes_factor_text(log_bf, row['error'])}."
        )
    return (
        f"The data are {bayes_factor_text(abs(log_bf), row['error'])} times as likely under {winner} as under {loser}: "
        f"{row['category']} evidence for {favoured}."
    )


def verdict(record: RunRecord) -> str:
    checks = record["agreement"]["checks"]
    failed = [check for check in checks if not check["passed"]]
    if failed:
        return f"The cross-check FAILED: {len(failed)} of {len(checks)} checks."
    between = [check for check in checks if len(check["backends"]) > 1 or "programs" not in record["model"]]
    named = dict.fromkeys(name for check in between for name in check["backends"])
    parties = sorted(named, key=lambda name: name == "reference")
    levels = ", ".join(dict.fromkeys(check["level"] for check in checks))
    if parties == ["reference"]:
        return "No sampler ran, so only the reference was checked, against the model as written. It passed."
    if "programs" in record["model"] and not between:
        return f"No model has a second port, so each was checked only against itself. All {len(checks)} checks passed."
    return f"The cross-check passed: {', '.join(parties)} agree in {len(checks)} checks ({levels})."
