"""Integrals by brute force, for models whose every special place is known. It shares no code with the product."""

import numpy as np
from scipy import special

LOG_PI = np.log(np.pi)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(10)


def student(z, df):
    return -(df + 1) / 2 * np.log1p(z * z / df) - special.betaln(df / 2, 0.5) - np.log(df) / 2


# Standard log densities, by the family and its first arguments as a study writes them.
REAL = {
    "Normal(": lambda z: -z * z / 2 - np.log(2 * np.pi) / 2,
    "Cauchy(": lambda z: -np.log1p(z * z) - LOG_PI,
    "StudentT(3, ": lambda z: student(z, 3),
    "StudentT(10, ": lambda z: student(z, 10),
    "Laplace(": lambda z: -np.abs(z) - np.log(2),
    "Logistic(": lambda z: -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))),
}
# The log density of u = log(x / scale), and the text for that scale.
POSITIVE = {
    "HalfNormal": (lambda u: REAL["Normal("](np.exp(u)) + np.log(2) + u, lambda s: f"HalfNormal({s!r})"),
    "HalfCauchy": (lambda u: -np.logaddexp(u, -u) + np.log(2) - LOG_PI, lambda s: f"HalfCauchy({s!r})"),
    "HalfStudentT": (lambda u: student(np.exp(u), 4) + np.log(2) + u, lambda s: f"HalfStudentT(4, {s!r})"),
    "Exponential": (lambda u: u - np.exp(u), lambda s: f"Exponential(1 / {s!r})"),
    "Gamma": (lambda u: 0.5 * u - np.exp(u) - LOG_PI / 2, lambda s: f"Gamma(0.5, 1 / {s!r})"),
    "InverseGamma": (lambda u: -2 * u - np.exp(-u), lambda s: f"InverseGamma(2, {s!r})"),
    "LogNormal": (lambda u: REAL["Normal("](u), lambda s: f"LogNormal(log({s!r}), 1)"),
}


def _summit(f, low, high):
    """Ever finer grids around the highest point; and the size of the last."""
    for _ in range(40):
        x = np.linspace(low, high, 12)
        y = f(x)
        best = int(y.argmax())
        if y[best] - y.min() < 2 or x[1] - x[0] < 1e-15 * abs(x[best]):
            break
        low, high = x[max(best - 1, 0)], x[min(best + 1, 11)]
    return x[best], x[-1] - x[0]


def _log_sum(logs):
    top = logs.max(axis=-1)
    return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))


def _gauss(f, left, right):
    half = (right - left)[:, None] / 2
    return _log_sum(f((left[:, None] + half * (NODES + 1)).ravel()).reshape(-1, 10) + np.log(half * WEIGHTS))


@np.errstate(all="ignore")
def log_integral(function, places, least, most, lower=-np.inf, upper=np.inf, tolerance=1e-10):
    """Panels widen from `least` to `most` around each of the places, and around each peak that shows between them."""
    ends = [end for end in (lower, upper) if abs(end) < np.inf]
    places, most = np.clip([*places, *ends], lower, upper), max([most, *(1e10 * abs(end) for end in ends)])

    def f(x):
        return np.fmax(function(x), -1e300)

    def around(centre, first):
        steps = first * 4.0 ** np.arange(np.log(most / first) / np.log(4) + 1)
        return centre + np.concatenate([-steps, [0], steps])

    # Each place keeps the edges that are nearer to it than to another.
    places = np.unique(places)
    x = around(places[:, None], least)
    borders = np.concatenate([[lower], (places[1:] + places[:-1]) / 2, [upper]])[:, None]
    x = np.unique(x[(x >= borders[:-1]) & (x <= borders[1:])])
    y = f(x)
    rises, falls = y[1:-1] - y[:-2], y[1:-1] - y[2:]
    for i in 1 + np.flatnonzero((rises > 0) & (falls >= 0) & (rises + falls > 3)):
        more = around(*_summit(f, x[i - 1], x[i + 1]))
        more = more[(more > x[i - 1]) & (more < x[i + 1])]
        x, y = np.append(x, more), np.append(y, f(more) if len(more) else more)
    x, first = np.unique(x, return_index=True)
    y, log_widths = y[first], np.log(np.diff(x))
    least_mass = np.max(np.minimum(y[1:], y[:-1]) + log_widths)
    matters = np.maximum(y[1:], y[:-1]) + log_widths >= least_mass + np.log(tolerance) - 1
    left, right = x[:-1][matters], x[1:][matters]
    whole, done = _gauss(f, left, right), np.zeros(0)
    for _ in range(60):
        middle = (left + right) / 2
        halves = _gauss(f, np.append(left, middle), np.append(middle, right)).reshape(2, -1)
        finer = np.logaddexp(*halves)
        total = _log_sum(np.append(done, finer))
        again = np.abs(np.exp(finer - total) - np.exp(whole - total)) > 10 * tolerance + 1e-14 * abs(total)
        again &= (right - left > 1e-9 * np.abs(left)) & (len(left) < 200)
        if not again.any():
            break
        left, right = np.append(left[again], middle[again]), np.append(middle[again], right[again])
        whole, done = halves[:, again].ravel(), np.append(done, finer[~again])
    return total


def each(function):
    return lambda x: np.array([function(one) for one in x])
