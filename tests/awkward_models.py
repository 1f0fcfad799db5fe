"""Random models of one to three parameters, each with its log evidence by brute force.

They have units from 1e-6 to 1e6, priors of any other scale, priors that the data contradict, heavy tails, outliers,
kinks, ridges and orders. Given one parameter the others are independent, so no integral has more than two levels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tests.brute_force import POSITIVE, REAL, each, log_integral
from tests.helpers import study

LIGHT_TAILED = ("HalfNormal", "Exponential", "Gamma", "InverseGamma")
OUTER = {"tolerance": 1e-9}


@dataclass(frozen=True)
class Real:
    family: str
    loc: float
    scale: float

    def __str__(self):
        return f"{self.family}{self.loc!r}, {self.scale!r})"

    def __call__(self, x):
        return REAL[self.family]((x - self.loc) / self.scale) - np.log(self.scale)


@dataclass(frozen=True)
class Positive:
    family: str
    scale: float

    def __str__(self):
        return POSITIVE[self.family][1](self.scale)

    def integral(self, given, near, lower=-np.inf, upper=np.inf, tolerance=1e-9):
        """Over the log of the parameter, of a function of that log."""
        density, centre = POSITIVE[self.family][0], np.log(self.scale)
        return log_integral(
            lambda u: density(u - centre) + given(u), [centre, *near], 0.5, 100, lower, upper, tolerance
        )


@dataclass(frozen=True)
class Rows:
    family: str
    y: np.ndarray

    @cached_property
    def summary(self):
        return len(self.y), self.y.mean(), self.y.var()

    def text(self, loc, scale):
        return f"{self.family}{loc}, {scale})"

    def at(self, loc, scale):
        if self.family == "Normal(":  # by the sum of squares, since these sets are the long ones
            count, mean, variance = self.summary
            return -count * (((mean - loc) ** 2 + variance) / (2 * scale**2) + np.log(scale * np.sqrt(2 * np.pi)))
        return REAL[self.family]((self.y[:, None] - loc) / scale).sum(axis=0) - len(self.y) * np.log(scale)

    @property
    def places(self):
        smooth = self.family in ("Normal(", "Logistic(")
        return [self.y.mean()] if smooth else list(self.y)

    def over_location(self, prior, scale, lower=-np.inf, upper=np.inf):
        least = max(min(prior.scale, scale) / 2, 1e-14 * np.abs(self.y).max() * (scale < prior.scale))
        most = 1e6 * max(prior.scale, scale, *np.abs(self.y - prior.loc))
        return log_integral(
            lambda m: prior(m) + self.at(m, scale), [prior.loc, *self.places], least, most, lower, upper
        )


def between(prior, lower=-np.inf, upper=np.inf):
    most = 1e13 * max(prior.scale, *(abs(end - prior.loc) for end in (lower, upper) if np.isfinite(end)))
    return log_integral(prior, [prior.loc], prior.scale / 2, most, lower, upper)


class Maker:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.unit = self.power(-6, 6)

    def power(self, low, high):
        return float(f"{10 ** self.rng.uniform(low, high):.3g}")

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def scale(self):
        """Half of the priors suit the data's unit."""
        return self.pick(self.unit * self.power(-1, 1), self.power(-6, 6))

    def real(self):
        return Real(self.pick("Normal(", "Normal(", "Cauchy(", *REAL), self.pick(0.0, 0.0, self.unit), self.scale())

    def positive(self):
        """A light tail a million times too short would leave a log evidence with no digit after the point."""
        family, scale = self.pick(*POSITIVE), self.scale()
        return Positive(
            family, float(np.clip(scale, self.unit / 1e4, self.unit * 1e4)) if family in LIGHT_TAILED else scale
        )

    def rows(self, fewest=1):
        """Half lie up to 1,000 units from where the priors expect them; a third of the sets have outliers."""
        family = self.pick("Normal(", "Normal(", "Normal(", *REAL)
        count = max(self.pick(1, 2, 3, 5, 8, 200 if family == "Normal(" else 12), fewest)
        y = self.rng.normal(self.pick(0.5, self.pick(-1, 1) * self.power(0, 3)), 1, count)
        y += self.pick(0, 0, self.power(0.5, 2)) * (self.rng.uniform(size=count) < 0.4)
        return Rows(family, y * self.unit)

    def log_spreads(self, *sets):
        return [np.log(self.unit), *(np.log(np.abs(rows.y).max()) for rows in sets)]

    def location(self):
        prior, rows = self.real(), self.rows()
        return {"m": prior}, {"y": (rows, "m", self.unit)}, None, lambda: rows.over_location(prior, self.unit)

    def spread(self):
        prior, rows = self.positive(), self.rows()

        def answer():
            return prior.integral(lambda u: rows.at(0, np.exp(u)), self.log_spreads(rows))

        return {"s": prior}, {"y": (rows, 0, "s")}, None, answer

    def locations_and_spread(self, count):
        priors, sets, spread = (
            [self.real() for _ in range(count)],
            [self.rows(2) for _ in range(count)],
            self.positive(),
        )

        def given(u):
            return sum(rows.over_location(prior, np.exp(u)) for prior, rows in zip(priors, sets, strict=True))

        observed = {f"y{i}": (rows, f"m{i}", "s") for i, rows in enumerate(sets)}
        named = {f"m{i}": prior for i, prior in enumerate(priors)} | {"s": spread}
        return named, observed, None, lambda: spread.integral(each(given), self.log_spreads(*sets))

    def location_and_spread(self):
        return self.locations_and_spread(1)

    def two_locations_and_spread(self):
        return self.locations_and_spread(2)

    def effect_size(self):
        family, width, spread, rows = self.pick("Cauchy(", *REAL), self.power(-1, 1), self.positive(), self.rows(2)

        def given(u):
            return rows.over_location(Real(family, 0.0, width * np.exp(u)), np.exp(u))

        priors = {"d": Real(family, 0.0, width), "s": spread}
        return priors, {"y": (rows, "d * s", "s")}, None, lambda: spread.integral(each(given), self.log_spreads(rows))

    def hierarchy(self):
        family, spread = self.pick("Normal(", *REAL), self.positive()
        sets = [self.rows() for _ in range(self.pick(1, 2))]

        def given(u):
            return sum(rows.over_location(Real(family, 0.0, np.exp(u)), self.unit) for rows in sets)

        priors = {"tau": spread} | {f"m{i}": f"{family}0, tau)" for i in range(len(sets))}
        observed = {f"y{i}": (rows, f"m{i}", self.unit) for i, rows in enumerate(sets)}
        # A peak where prior and data meet halfway can stand on a plateau, and show at neither's own scale.
        ends = self.log_spreads(*sets)
        halfway = np.linspace(np.log(spread.scale), max(ends), 8)
        return priors, observed, None, lambda: spread.integral(each(given), [*ends, *halfway])

    def product(self):
        first, second = Real(self.pick(*REAL), 0.0, self.power(-2, 2)), Real(self.pick(*REAL), 0.0, self.scale())
        rows = self.rows()

        def given(u):
            product = Real(second.family, 0.0, second.scale * np.exp(u))
            return np.log(2) + u + first(np.exp(u)) + rows.over_location(product, self.unit)

        def answer():
            near = [np.log(first.scale), *(spread - np.log(second.scale) for spread in self.log_spreads(rows))]
            return log_integral(each(given), near, 0.5, 100, **OUTER)

        return {"a": first, "b": second}, {"y": (rows, "a * b", self.unit)}, None, answer

    def order(self, count):
        priors, sets = [self.real() for _ in range(count)], [self.rows() for _ in range(count)]

        def over_the_second(own, others):
            places = [
                *(prior.loc for prior in priors),
                *(x for rows in sets for x in rows.places if others is not None),
            ]
            scales = [self.unit, *(prior.scale for prior in priors)]
            return log_integral(each(own), places, min(scales) / 2, 1e10 * max(*scales, *np.abs(places)), **OUTER)

        def joint(x):
            above = sets[2].over_location(priors[2], self.unit, lower=x) if count == 3 else 0
            return (
                priors[1](x)
                + sets[1].at(np.array([x]), self.unit)[0]
                + sets[0].over_location(priors[0], self.unit, upper=x)
                + above
            )

        def prior_alone(x):
            return priors[1](x) + between(priors[0], upper=x) + (between(priors[2], lower=x) if count == 3 else 0)

        names = "abc"[:count]
        observed = {f"y{name}": (rows, name, self.unit) for name, rows in zip(names, sets, strict=True)}

        def answer():
            return over_the_second(joint, sets) - over_the_second(prior_alone, None)

        return dict(zip(names, priors, strict=True)), observed, " < ".join(names), answer

    def order_of_two(self):
        return self.order(2)

    def order_of_three(self):
        return self.order(3)

    def ordered_rates(self):
        """Gamma priors down to the vague ones of BUGS."""
        shapes, rates = np.array([[self.power(-3, 2) for _ in range(2)], [self.power(-3, 3) for _ in range(2)]])
        counts, exposure = np.array([int(self.power(0, 3)) for _ in range(2)]), self.power(-2, 2)
        ratio = self.pick(1, 1, 2)

        def log_share(a, rate):
            """The log of the ratio of two standard gammas is a logistic beta."""

            def density(u):
                return a[0] * special.log_expit(u) + a[1] * special.log_expit(-u) - special.betaln(*a)

            return log_integral(density, [0, np.log(a[0] / a[1])], 0.01, 1e7, upper=np.log(rate[0] / (ratio * rate[1])))

        def answer():
            ways = special.gammaln(shapes + counts) - special.gammaln(shapes) - special.gammaln(counts + 1)
            whole = ways + shapes * np.log(rates / (rates + exposure)) + counts * np.log(exposure / (rates + exposure))
            return whole.sum() + log_share(shapes + counts, rates + exposure) - log_share(shapes, rates)

        priors = {name: f"Gamma({a}, {rate})" for name, a, rate in zip("pq", shapes, rates, strict=True)}
        observed = {f"k{name}": (int(k), f"Poisson({exposure} * {name})") for name, k in zip("pq", counts, strict=True)}
        return priors, observed, f"{ratio} * p < q", answer


KINDS = (
    *("location", "location", "spread", "location_and_spread", "location_and_spread", "two_locations_and_spread"),
    *("effect_size", "hierarchy", "product", "order_of_two", "order_of_three", "ordered_rates"),
)


def awkward_model(seed):
    """Its kind, the study with the one hypothesis H, and a function that computes the log evidence."""
    kind = KINDS[seed % len(KINDS)]
    priors, observed, region, answer = getattr(Maker(seed), kind)()
    likelihoods, data = {}, {}
    for name, (rows, *arguments) in observed.items():
        likelihoods[name], data[name] = (
            (rows.text(*arguments), rows.y.tolist()) if isinstance(rows, Rows) else (*arguments, rows)
        )
    texts = {name: str(prior) for name, prior in priors.items()}
    return kind, study(texts, likelihoods, {"H": region or "unconstrained"}, data), answer
