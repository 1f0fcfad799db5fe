"""The report: one HTML file that needs nothing else."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import jinja2

from crossbayes.reports import tables
from crossbayes.reports.mathematics import hypothesis_lines, model_lines
from crossbayes.reports.methods import methods_paragraph
from crossbayes.reports.summary import Summary
from crossbayes.reports.tables import Record, Table
from crossbayes.reports.wording import METHODS, conclusions, failure_messages, number, verdict
from crossbayes.results.store import Outcome

if TYPE_CHECKING:
    from crossbayes.reports.drawing import Plot

_MOST_ROWS = 60
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("crossbayes.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _images(plots: Mapping[str, tuple[Any, str]]) -> dict[str, dict[str, str]]:
    import matplotlib

    from crossbayes.reports.drawing import style

    images = {}
    for name, (figure, caption) in plots.items():
        buffer = io.BytesIO()
        # A glyph that matplotlib's fonts lack is no fault here, since the browser draws the text.
        with matplotlib.rc_context(style()), warnings.catch_warnings(action="ignore"):
            figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
        images[name] = {
            "source": "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode(),
            "caption": caption,
        }
    return images


def _summary(record: Record) -> dict[str, Any]:
    return {
        "record": record,
        "conclusions": list(conclusions(record)),
        "verdict": verdict(record),
        "problems": [
            *failure_messages(record["agreement"]["checks"]),
            *(f"{name} could not run: {why}" for name, why in record["failures"].items()),
        ],
        "hypotheses": tables.hypotheses_table(record),
        "families": tables.families_table(record),
    }


def _checks_table(record: Record) -> Table:
    groups: dict[tuple[str, str], list[Record]] = {}
    for check in record["agreement"]["checks"]:
        groups.setdefault((check["level"], check["test"]), []).append(check)
    rows = []
    for (level, test), own in groups.items():
        worst = max(
            own,
            key=lambda check: (not check["passed"], float(check["statistic"] or 0) / (float(check["limit"] or 0) or 1)),
        )
        rows.append(
            [
                level,
                test,
                f"{sum(check['passed'] for check in own)} of {len(own)}",
                number(worst["statistic"], 3),
                number(worst["limit"], 3),
            ]
        )
    return Table("Checks", ["level", "test", "passed", "worst", "its limit"], rows, 2)


def _sampling_table(record: Record) -> Table:
    rows = []
    for row in record["sampling"]:
        own = [
            each
            for each in record["posterior"]
            if (each["backend"], each["hypothesis"]) == (row["backend"], row["hypothesis"]) and each["r_hat"]
        ]
        worst = (
            [f"{min(each['ess_bulk'] for each in own):.0f}", f"{max(float(each['r_hat']) for each in own):.3f}"]
            if own
            else ["–", "–"]
        )
        rows.append(
            [
                row["backend"],
                row["hypothesis"],
                ", ".join(row["remedies"]) or "none",
                str(row["draws"]),
                str(row["divergences"]),
                *worst,
            ]
        )
    return Table(
        "Sampling", ["backend", "hypothesis", "remedies", "draws", "divergent", "least ESS", "largest R-hat"], rows, 3
    )


def report_page(outcome: Outcome) -> str:
    from crossbayes.reports.plots import figures

    record, focus = outcome.record, tables.focus(outcome.record)
    paragraph, works = methods_paragraph(record)
    best = [row for name, row in record["hypotheses"].items() if row["method"]]
    return _TEMPLATES.get_template("report.html").render(
        **_summary(record),
        title=record["study"].replace("\\", "/").rsplit("/", 1)[-1].removesuffix(".yaml"),
        methods=", ".join(dict.fromkeys(METHODS[row["method"]] for row in best)),
        images=_images(figures(outcome)),
        model=model_lines(record["model"]),
        statements=hypothesis_lines(record["model"]),
        data=tables.data_table(record),
        estimates=tables.estimates_table(record),
        posterior=[tables.posterior_table(record, focus, _MOST_ROWS), *tables.finite_tables(record, focus, _MOST_ROWS)],
        other_posteriors=[
            tables.posterior_table(record, name, _MOST_ROWS) for name in record["hypotheses"] if name != focus
        ],
        curves={name: tables.curve_table(record, name, 12) for name in ("sensitivity", "sequential")},
        predictive=tables.predictive_table(record),
        diagnostics=[_checks_table(record), _sampling_table(record)],
        paragraph=paragraph,
        works=works,
        programs=outcome.programs,
    )


def notebook_view(record: Record) -> str:
    shown = _summary(record)
    posterior = tables.posterior_table(record, tables.focus(record), 10)
    return _TEMPLATES.get_template("notebook.html").render(
        **shown, tables=[shown["hypotheses"], shown["families"], posterior]
    )


def summary_page(record: Record, summary: Summary, plots: Iterable["Plot"]) -> str:
    from crossbayes.reports.drawing import drawn

    return _TEMPLATES.get_template("summary.html").render(record=record, summary=summary, images=_images(drawn(plots)))


def summary_view(record: Record, summary: Summary) -> str:
    return _TEMPLATES.get_template("notebook.html").render(record=record, verdict=summary.footer, **vars(summary))
