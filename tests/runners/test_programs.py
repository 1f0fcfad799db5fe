"""Studies of hand-written programs: a centred hierarchy in three libraries, whose evidence is one integral."""

import json

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import integrate, stats

import crossbayes
from crossbayes.studies.load import Overrides, load_study
from tests.helpers import FITNESS, assert_evidence, command

Y = [0.4, -0.3, 1.1, 0.2, -0.8, 0.6]
FILES = {
    "groups.stan": """
data { int<lower=1> n; vector[n] y; real width; }
parameters { vector[n] effect; real<lower=0> tau; }
transformed parameters { real variance = tau^2; }
model { effect ~ normal(0, tau); tau ~ normal(0, width); y ~ normal(effect, 1); }
""",
    "groups_pymc.py": """
import pymc as pm

def model(n, y, width):
    effect = pm.Normal("effect", 0, pm.HalfNormal("tau", width), shape=n)
    pm.Normal("y", effect, 1, observed=y)
""",
    "groups_numpyro.py": """
import numpyro
import numpyro.distributions as dist

def model(y, width):
    tau = numpyro.sample("tau", dist.HalfNormal(width))
    numpyro.sample("y", dist.Normal(numpyro.sample("effect", dist.Normal(0, tau).expand([len(y)])), 1), obs=y)
""",
    "null.py": """
import numpyro
import numpyro.distributions as dist

def model(y):
    numpyro.sample("y", dist.Normal(0, 1), obs=y)
""",
    "flat.py": """
import numpyro
import numpyro.distributions as dist

def model(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("m", dist.Normal().mask(False)), 1), obs=y)
""",
    "signs.py": """
import numpyro
import numpyro.distributions as dist

def model(y):
    root = numpyro.sample("root", dist.Normal(0.5, 2))
    numpyro.sample("y", dist.Normal(root**2 - 9, 1), obs=y)
""",
    "data.json": json.dumps({"y": Y, "width": 2}),
}
PORTS = ["groups.stan", "groups_pymc.py", "groups_numpyro.py"]
NULL = stats.norm.logpdf(Y).sum()
GROUPS = np.log(
    integrate.quad(
        lambda tau: stats.halfnorm.pdf(tau, 0, 2) * stats.norm.pdf(Y, 0, np.hypot(1, tau)).prod(), 0, 30, epsabs=0
    )[0]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    (folder / "slip.py").write_text(FILES["groups_numpyro.py"].replace("(width)", "(1.02 * width)"))
    return folder


def study_in(folder, **content):
    (file := folder / "study.yaml").write_text(json.dumps({"data": "data.json", **content}))
    return file


@pytest.fixture(scope="module")
def result(folder):
    study = study_in(folder, programs={"H0": "null.py", "H1": PORTS}, sampling={"draws": 1000, "tune": 500})
    return crossbayes.run(study, trust=True, progress=False, out=folder / "out")


def test_three_ports_agree_with_the_integral_once_they_are_not_centred(result):
    assert_evidence(result.record, {"H1": GROUPS}, PORTS)
    assert_evidence(result.record, {"H0": NULL})
    assert all(row["noncentred"] for row in result.record["sampling"])
    row = result.record["hypotheses"]["H1"]
    assert (row["log_prior_mass"], row["improper"]) == (pytest.approx(np.log(0.5), abs=1e-6), [])
    between = {check["level"] for check in result.record["agreement"]["checks"] if len(check["backends"]) == 2}
    assert between == {"density", "posterior", "evidence"}


def test_the_result_has_draws_of_what_is_derived_and_can_be_run_again(result, folder):
    stored = crossbayes.load(folder / "out")
    posterior = stored.draws("groups.stan", "H1")["posterior"]
    assert np.allclose(posterior["variance"], posterior["tau"] ** 2)
    assert stored.programs["groups.stan"] == FILES["groups.stan"]
    assert "its prior was normalised numerically" in stored.html()
    again = load_study(folder / "out" / "study.yaml", Overrides(trust=True))
    assert [port.name for port in again.ports] == ["null.py", *PORTS]
    assert again.programs["H1"][0].data["y"].tolist() == Y


def test_the_odd_port_is_named_without_any_sampling(folder):
    study = study_in(folder, programs={"H1": ["groups.stan", "slip.py", "groups_numpyro.py"]})
    (checked,) = crossbayes.check(study, level="density", trust=True, progress=False).record["studies"]
    assert {name for check in checked["checks"] for name in check["blamed"]} == {"slip.py"}


def test_a_prior_that_only_one_model_leaves_improper_makes_the_factor_arbitrary(folder):
    record = crossbayes.run([folder / "null.py", folder / "flat.py"], data={"y": Y}, progress=False).record
    row = record["hypotheses"]["flat"]
    assert (record["exit_code"], row["improper"], row["reason_code"]) == (1, ["m"], "improper")


def test_separated_modes_are_added_up(folder):
    grid = np.linspace(-5, 5, 20001)
    heights = stats.norm.pdf(grid, 0.5, 2) * stats.norm.pdf(np.array(Y)[:, None], grid**2 - 9).prod(axis=0)
    record = crossbayes.run(folder / "signs.py", data={"y": Y}, progress=False).record
    assert_evidence(record, {"signs": np.log(np.trapezoid(heights, grid))})
    assert [row["remedies"] for row in record["estimates"] if row["method"] == "bridge"] == [["each mode by itself"]]
    (root,) = record["posterior"]
    assert root["mean"] == pytest.approx(np.average(grid, weights=heights), abs=5 * root["mcse"])


def test_a_benchmark_ranks_the_ports(folder):
    timed = crossbayes.bench(
        folder / "groups.stan", data=folder / "data.json", repeats=1, cold_repeats=0, error=0.01, progress=False
    )
    (case,) = timed.record["cases"]
    assert (timed.exit_code, list(case["backends"]), case["remedies"][0]) == (
        0,
        ["groups.stan"],
        "non-centred under groups",
    )


def test_columns_sizes_and_labels_come_from_a_table(folder):
    (folder / "rows.csv").write_text("y;site;note\n1,5;b;x\n;a;y\n2,5;a;\n3;c;z\n")
    (folder / "sites.stan").write_text("data { int N; int J; vector[N] y; array[N] int<lower=1, upper=J> site; }")
    (folder / "sites.py").write_text("import numpyro\ndef model(y, site, n_sites, J, spare=3): pass")
    study = load_study(
        study_in(folder, programs={"H": ["sites.py", "sites.stan"]}, data={}, table="rows.csv"), Overrides(trust=True)
    )
    python, stan = (port.data for port in study.ports)
    assert (stan["N"], stan["J"], stan["y"].tolist(), stan["site"].positions.tolist()) == (
        3,
        3,
        [1.5, 2.5, 3],
        [1, 0, 2],
    )
    assert (python["n_sites"], python["J"], "spare" in python) == (3, 3, False)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"programs": {"H": "null.py"}}, "--trust"),
        ({"programs": {"H": "groups.stan"}, "data": {"y": Y}}, "groups.stan: It asks for width"),
        ({"programs": {"H": "groups.stan"}, "data": {"y": Y, "n": 5, "width": 1}}, "line 2: Stan rejects the data"),
        ({"programs": {"H": "groups.stan"}, "data": {"y": Y, "width": -1}}, "Scale parameter is -1"),
        ({"programs": {"H": "broken.stan"}}, "broken.stan, line 3: Stan cannot read"),
        ({"programs": {"H": "groups.stan"}, "observed": ["yy"]}, "Did you mean y?"),
        ({"programs": {"H": "groups.stan"}, "analyses": {"sequential": True}}, "without analyses"),
        ({"programs": {"H": "data.json"}}, "not a Stan, PyMC or NumPyro model"),
        ({"programs": {"H": "groups.stan"}, "model": "binomial"}, "cannot have `programs`"),
    ],
)
def test_bad_input(folder, content, words):
    (folder / "broken.stan").write_text(FILES["groups.stan"].replace("tau; }", "tau }"))
    with pytest.raises(crossbayes.StudyError) as raised:
        crossbayes.run(study_in(folder, **content), progress=False)
    assert words in str(raised.value)


def test_programs_on_the_command_line(folder):
    done = command(
        "check", "groups.stan", "--against", "slip.py", "--data", "data.json", "--level", "density", cwd=folder
    )
    assert (done.returncode, "differs from" in done.stdout) == (1, True), done.stderr


def test_live_models(folder):
    study, at = study_in(folder, programs={"H1": PORTS}), {"tau": 0.7, "effect": np.linspace(-1, 1, 6)}
    want = stats.norm.logpdf([*at["effect"], *Y], [*np.zeros(6), *at["effect"]], [0.7] * 6 + [1] * 6).sum()
    function, data = crossbayes.live_model(study, "numpyro", trust=True)
    assert log_density(function, (), data, at)[0] == pytest.approx(want + stats.halfnorm.logpdf(0.7, 0, 2), rel=1e-5)
    assert [each.name for each in crossbayes.live_model(study, "pymc", trust=True).model.free_RVs] == ["tau", "effect"]
    generated = crossbayes.live_model(FITNESS, "pymc", "H0").model
    assert {each.name for each in generated.free_RVs} >= {"sigma", "mu"}
    assert not jax.config.jax_enable_x64
