"""Hand-written models, right and subtly wrong, against the fitness study."""

import pytest

import crossbayes
from tests.helpers import FITNESS, command

STAN = """
data { int n1; int n2; vector[n1] z1; vector[n2] z2; real r; }
parameters { real delta; real<lower=0> sigma; real mu; }
model {
  target += cauchy_lpdf(delta | 0, r) + normal_lpdf(mu | 0, 1);
  target += normal_lpdf(sigma | 0, 1) + log(2);
  target += normal_lpdf(z1 | mu + delta * sigma / 2, sigma) + normal_lpdf(z2 | mu - delta * sigma / 2, sigma);
}
"""
PYMC = """
import pymc as pm

def model(z1, z2, r):
    with pm.Model() as built:
        delta, mu = pm.Cauchy("delta", 0, r), pm.Normal("mu", 0, 1)
        sigma = pm.HalfNormal("sigma", 1)
        pm.Normal("z1", mu + delta * sigma / 2, sigma, observed=z1)
        pm.Normal("z2", mu - delta * sigma / 2, sigma, observed=z2)
    return built
"""
NUMPYRO = """
import numpyro
import numpyro.distributions as dist

def model(z1, z2, r):
    delta, mu = numpyro.sample("delta", dist.Cauchy(0, r)), numpyro.sample("mu", dist.Normal(0, 1))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    numpyro.sample("z1", dist.Normal(mu + delta * sigma / 2, sigma), obs=z1)
    numpyro.sample("z2", dist.Normal(mu - delta * sigma / 2, sigma), obs=z2)
"""
SAME, CONSTANT, DIFFERENT = None, "same posterior, but is off by a constant, -0.693147", "is a different model"
NUMPYRO_UNNORMALISED = (
    'dist.ImproperUniform(dist.constraints.positive, (), ()))\n    numpyro.factor("p", dist.Normal().log_prob(sigma)'
)


def written(tmp_path, source):
    file = tmp_path / ("model.stan" if "target" in source else "model.py")
    file.write_text(source)
    return file


@pytest.mark.parametrize(
    ("source", "hypothesis", "verdict"),
    [
        pytest.param(STAN, None, SAME, id="stan"),
        pytest.param(STAN.replace(" + log(2)", ""), None, CONSTANT, id="stan without log 2"),
        pytest.param(NUMPYRO.replace("0, r)", "0, 0.7071)"), None, DIFFERENT, id="numpyro with a rounded scale"),
        pytest.param(STAN, "H+", DIFFERENT, id="stan without the bound"),
        pytest.param(PYMC, None, SAME, id="pymc"),
        pytest.param(PYMC.replace('Cauchy("delta", 0,', 'HalfCauchy("delta",'), "H+", SAME, id="pymc one-sided"),
        pytest.param(
            PYMC.replace('HalfNormal("sigma", 1', 'Normal("sigma", 0, 1, transform=pm.distributions.transforms.log'),
            None,
            CONSTANT,
            id="pymc unnormalised",
        ),
        pytest.param(
            PYMC.replace("2, sigma, observed=z2", "2, tau=sigma, observed=z2"),
            None,
            DIFFERENT,
            id="pymc with a precision",
        ),
        pytest.param(
            NUMPYRO.replace("def model", "@numpyro.handlers.reparam(config={})\ndef model"),
            None,
            SAME,
            id="numpyro decorated",
        ),
        pytest.param(
            NUMPYRO.replace("dist.HalfNormal(1)", NUMPYRO_UNNORMALISED), None, CONSTANT, id="numpyro unnormalised"
        ),
        pytest.param(NUMPYRO.replace("mu - delta", "mu + delta"), None, DIFFERENT, id="numpyro with a wrong sign"),
        pytest.param(NUMPYRO, "H0", "its parameters are", id="numpyro with a parameter too many"),
    ],
)
def test_a_hand_written_model(tmp_path, source, hypothesis, verdict):
    agreement = crossbayes.check(FITNESS, against=written(tmp_path, source), hypothesis=hypothesis, progress=False)
    (check,) = agreement.record["studies"][0]["checks"]
    assert agreement.exit_code == (0 if verdict is SAME else 1), check
    assert (verdict or "") in check["message"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (NUMPYRO.replace("z2, r)", "z2, scale)"), "asks for scale"),
        (NUMPYRO.replace("dist.HalfNormal", "dist.HalfNorml"), "line 7: AttributeError"),
        (STAN.replace("real mu;", "real mu"), "Stan cannot read"),
    ],
)
def test_a_file_that_cannot_run_is_bad_input(tmp_path, source, words):
    done = command("check", FITNESS, "--against", written(tmp_path, source))
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
