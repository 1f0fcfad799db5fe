"""Simulated studies whose log evidence is known from a closed form, or from a grid over at most three scales."""

import numpy as np
from scipy import integrate, special, stats

from tests.helpers import study


def gaussian_hierarchy(y, groupings):
    """y = mu + group effects + noise, with mu ~ Normal(0, 1) and half-normal scales, in a balanced design.

    There the covariance's parts commute, so one rotation makes them all diagonal.
    """
    parts = [np.eye(len(y)), *(1.0 * (group[:, None] == group) for group in groupings), np.ones((len(y), len(y)))]
    axes = np.linalg.eigh(sum(np.pi**i * part for i, part in enumerate(parts)))[1]
    kinds, kind = np.unique(
        np.array([(axes * (part @ axes)).sum(axis=0) for part in parts]).round(6), axis=1, return_inverse=True
    )
    counts, squares = np.bincount(kind), np.bincount(kind, (y @ axes) ** 2)
    logs = [np.linspace(-2, 1, 301), *[np.linspace(-18, 2.5, 1 + 2000 // len(groupings) ** 3)] * len(groupings)]
    grid = np.meshgrid(*logs, indexing="ij", sparse=True)
    total = sum(
        stats.halfnorm.logpdf(np.exp(u)) + u + np.log(own[1] - own[0]) for u, own in zip(grid, logs, strict=True)
    )
    for weights, count, square in zip(kinds.T, counts, squares, strict=True):
        variance = sum(w * np.exp(2 * u) for w, u in zip(weights, grid, strict=False)) + weights[-1]
        total = total - count / 2 * np.log(2 * np.pi * variance) - square / (2 * variance)
    return special.logsumexp(total)


def random_intercepts(groups, rng):
    group = np.repeat(np.arange(groups), 3)
    y = 0.3 + rng.normal(0, 0.8, groups)[group] + rng.normal(size=len(group))
    priors = {"tau": "HalfNormal(1)", "sigma": "HalfNormal(1)", "mu": "Normal(0, 1)", "z[g]": "Normal(0, 1)"}
    return study(priors, {"y": "Normal(mu + tau * z[g], sigma)"}, data={"y": y, "g": group}), gaussian_hierarchy(
        y, [group]
    )


def crossed_effects(rng):
    row, column = np.divmod(np.arange(60), 5)
    y = rng.normal(0, 0.7, 12)[row] + rng.normal(0, 0.5, 5)[column] + rng.normal(size=60)
    priors = dict.fromkeys(("s", "t", "sigma"), "HalfNormal(1)") | dict.fromkeys(
        ("mu", "a[row]", "b[column]"), "Normal(0, 1)"
    )
    likelihood = {"y": "Normal(mu + s * a[row] + t * b[column], sigma)"}
    return study(priors, likelihood, data={"y": y, "row": row, "column": column}), gaussian_hierarchy(y, [row, column])


def regression(columns, rng):
    design = rng.normal(size=(80, columns)) + rng.normal(size=(80, 1))
    y = design @ rng.normal(size=columns) + rng.normal(size=80)
    priors = {"v": "InverseGamma(3, 2)", f"b[{columns}]": "Normal(0, sqrt(v))"}
    exact = stats.multivariate_t(np.zeros(80), 2 / 3 * (np.eye(80) + design @ design.T), df=6).logpdf(y)
    return study(priors, {"y": "Normal(X @ b, sqrt(v))"}, data={"y": y, "X": design}), exact


def one_sample(rng):
    y = rng.normal(0.6, 1, 15)

    def given(g):
        covariance = np.eye(15) + g
        return stats.multivariate_t(np.zeros(15), 2 / 3 * covariance, df=6).pdf(y) * stats.invgamma.pdf(
            g, 0.5, scale=0.5
        )

    source = study(
        {"delta": "Cauchy(0, 1)", "v": "InverseGamma(3, 2)"}, {"y": "Normal(delta * sqrt(v), sqrt(v))"}, data={"y": y}
    )
    return source, np.log(integrate.quad(lambda u: given(np.exp(u)) * np.exp(u), -8, 17, epsabs=0)[0])


def skewed_rates(rng):
    counts = rng.poisson(1.5, 8)
    return study({"rate[8]": "Gamma(1.5, 1)"}, {"k": "Poisson(rate)"}, data={"k": counts}), stats.nbinom.logpmf(
        counts, 1.5, 0.5
    ).sum()


def heavy_tails(rng):
    y = rng.normal(0, 1, 3)
    return study({"m[3]": "Cauchy(0, 1)"}, {"y": "Cauchy(m, 1)"}, data={"y": y}), stats.cauchy.logpdf(y, 0, 2).sum()


def problems():
    rng = np.random.default_rng(2027)
    return {
        "one-sample t": one_sample(rng),
        "Cauchy tails": heavy_tails(rng),
        "skewed rates": skewed_rates(rng),
        "crossed effects": crossed_effects(rng),
        "regression": regression(30, rng),
        "random intercepts": random_intercepts(40, rng),
    }
