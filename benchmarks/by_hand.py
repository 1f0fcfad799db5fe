"""The fitness study as one would write it in each library, at that library's defaults. It samples, and no more.

    python benchmarks/by_hand.py [--rows N] --cache FOLDER pymc numpyro stan

The folder keeps the Stan programs and their executables. With --rows, the scores are made up.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

TABLE = Path(__file__).parent.parent / "configs" / "data" / "fitness.csv"
STAN = """
data {{ int N; vector[N] z; vector[N] side; }}
parameters {{ real mu; real<lower=0> sigma; {declared} }}
model {{ mu ~ std_normal(); sigma ~ std_normal(); {prior} z ~ normal(mu{shift}, sigma); }}
"""


def scores(rows):
    """Standardised, with each row's side of the grand mean."""
    if rows:
        side = np.resize([0.5, -0.5], rows)
        y = np.random.default_rng(rows).normal(side * 8 / rows**0.5)
    else:
        table = list(csv.DictReader(TABLE.read_text().splitlines()))
        y, side = np.array([(float(row["score"]), (row["group"] == "club") - 0.5) for row in table]).T
    return (y - y.mean()) / y.std(), side


def pymc(prior, z, side, folder):
    import pymc as pm

    with pm.Model():
        mu, sigma = pm.Normal("mu"), pm.HalfNormal("sigma")
        delta = getattr(pm, prior)("delta", **{"alpha": 0} if prior == "Cauchy" else {}, beta=0.707) if prior else 0
        pm.Normal("z", mu + side * delta * sigma, sigma, observed=z)
        return pm.sample(2000, chains=4, progressbar=False).posterior["sigma"].values


def numpyro(prior, z, side, folder):
    import jax
    from numpyro import distributions as dist
    from numpyro import infer, sample

    def model():
        mu, sigma = sample("mu", dist.Normal()), sample("sigma", dist.HalfNormal())
        delta = sample("delta", getattr(dist, prior)(scale=0.707)) if prior else 0
        sample("z", dist.Normal(mu + side * delta * sigma, sigma), obs=z)

    chains = infer.MCMC(infer.NUTS(model), num_warmup=1000, num_samples=2000, num_chains=4)
    chains.run(jax.random.key(0))
    return np.asarray(chains.get_samples()["sigma"])


def stan(prior, z, side, folder):
    import cmdstanpy

    file, bound = folder / f"effect_{prior}.stan", "<lower=0>" if prior == "HalfCauchy" else ""
    parts = {
        "declared": f"real{bound} delta;",
        "prior": "delta ~ cauchy(0, 0.707);",
        "shift": " + side * (delta * sigma)",
    }
    if not file.exists():
        file.write_text(STAN.format(**(parts if prior else dict.fromkeys(parts, ""))))
    data = {"N": len(z), "z": z, "side": side}
    return cmdstanpy.CmdStanModel(stan_file=file).sample(data, iter_sampling=2000, show_progress=False).sigma


if __name__ == "__main__":
    libraries, parser = {each.__name__: each for each in (pymc, numpyro, stan)}, argparse.ArgumentParser()
    parser.add_argument("libraries", nargs="+", choices=libraries)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--cache", type=Path, required=True)
    given = parser.parse_args()
    for name in given.libraries:
        for prior in (None, "Cauchy", "HalfCauchy"):
            print(name, prior, "sigma:", libraries[name](prior, *scores(given.rows), given.cache).mean())
