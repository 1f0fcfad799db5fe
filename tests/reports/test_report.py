import io
import math
import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import crossbayes
from crossbayes.reports.wording import bayes_factor_text, probability_text, with_error
from tests.helpers import FITNESS, ROOT, study

HOSTILE = "<script>alert(1)</script>[/red]$\\x$"


@pytest.fixture(scope="module")
def fitness():
    return crossbayes.run(
        FITNESS,
        backends="stan,reference",
        sensitivity={"r": [0.5, 1]},
        sequential={"step": 20},
        predictive=True,
        progress=False,
    )


def test_the_report_says_what_was_found_and_needs_nothing_else(fitness):
    page = fitness.html()
    for words in (
        "328.972",
        "extreme evidence for H1",
        "<mi>δ</mi>",
        "60 rows read",
        "Meng, X.-L.",
        "cauchy_lpdf",
        "cross-check passed",
    ):
        assert words in page
    assert not re.search(r"(src|href)=\"(?!data:)|<script", page)
    assert "328.972" in fitness._repr_html_()


def test_every_plot_is_a_figure_that_saves_in_three_formats(fitness):
    figures = fitness.figures()
    assert set(figures) == {
        "prior_odds",
        "prior_and_posterior",
        "priors",
        "backends",
        "posteriors",
        "sensitivity",
        "sequential",
        "predictive",
        "traces",
    }
    for kind, opening in {"svg": b"<?xml", "pdf": b"%PDF", "png": b"\x89PNG"}.items():
        figures["prior_and_posterior"].savefig(buffer := io.BytesIO(), format=kind)
        assert buffer.getvalue().startswith(opening)
    dots = [line.get_ydata()[0] for line in figures["prior_and_posterior"].axes[0].lines if len(line.get_ydata()) == 1]
    assert dots == pytest.approx([stats.cauchy.pdf(0, 0, 0.707), stats.cauchy.pdf(0, 0, 0.707) / 328.972], rel=1e-5)


def test_a_finite_prior_and_its_posterior_are_points():
    axes = (
        crossbayes.run(ROOT / "configs" / "villagers_7.yaml", backends="reference", progress=False)
        .figures()["finite"]
        .axes[0]
    )
    assert [sum(line.get_ydata()) for line in axes.lines] == pytest.approx([1, 1])


def test_users_text_stays_text():
    source = study(
        {"効果[群]": "Normal(0, 1)"},
        {"y": "Normal(効果[群], 1)"},
        {HOSTILE: "効果 == 0", "H1": "unconstrained"},
        {"y": [1, 2], "群": [HOSTILE, "対照"]},
    )
    result = crossbayes.run(source, backends="reference", predictive=True, progress=False)
    for page in (result.html(), result._repr_html_()):
        assert "<script" not in page
        assert "&lt;script&gt;" in page
        assert "対照" in page
    assert HOSTILE in repr(result)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        (bayes_factor_text(math.log(328.972), 1e-4), "328.97 ± 0.03"),
        (bayes_factor_text(1000 * math.log(10) + math.log(2.5), 0.02), "(2.50 ± 0.05)e1000"),
        (bayes_factor_text(math.log(280), 0.7), "280 (within a factor of 2)"),
        (bayes_factor_text("-inf", 0), "0"),
        (probability_text(1 - 1e-9), "> 0.99999"),
    ],
)
def test_a_number_shows_the_digits_that_its_error_allows(text, want):
    assert text == want


@given(st.floats(-1e6, 1e6), st.floats(1e-9, 1e3))
def test_rounding_never_hides_an_error(value, error):
    shown, stated = map(float, with_error(value, error).split(" ± "))
    assert stated >= 0.8 * error
    assert abs(shown - value) <= stated


@pytest.mark.browser
def test_the_report_loads_in_chromium(fitness, tmp_path):
    """A second page measures the report in a narrow frame, since the report itself allows no script."""
    (tmp_path / "report.html").write_text(fitness.html(), encoding="utf-8")
    measure = (
        "d = this.contentDocument; document.title = [d.images.length, [...d.images].filter(i => i.naturalWidth > "
        "0).length, d.documentElement.scrollWidth <= 360, "
        "d.querySelector('mfrac').getBoundingClientRect().height > 20]"
    )
    (tmp_path / "frame.html").write_text(
        f'<title></title><iframe width="360" src="report.html" onload="{measure}"></iframe>'
    )
    quiet = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    flags = [
        *quiet.split(),
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    call = [shutil.which("chromium") or "chromium", *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    assert (
        "<title>9,9,true,true</title>"
        in subprocess.run(call, capture_output=True, text=True, check=True, timeout=120).stdout
    )
