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


def _gauss(f, left, right):
    half = (right - left)[:, None] / 2
    return special.logsumexp(
        f((left[:, None] + half * (NODES + 1)).ravel()).reshape(-1, 10) + np.log(half * WEIGHTS), axis=1
    )


def log_integral(function, places, least, most, lower=-np.inf, upper=np.inf, tolerance=1e-10):
    """Panels widen from `least` to `most` around each of the places, and around each peak that shows between them."""

    def f(x):
        with np.errstate(all="ignore"):
            return np.nan_to_num(function(x), nan=-1e300, neginf=-1e300)

    def around(centres, first):
        steps = first * 4.0 ** np.arange(np.log(most / first) / np.log(4) + 1)
        return np.add.outer(centres, [*-steps, 0, *steps]).ravel()

    def inside(x):
        return np.unique(np.clip(x, lower, upper))

    x = inside(around([*places, *filter(np.isfinite, (lower, upper))], least))
    x = x[np.append(True, np.diff(x) > 0.2 * np.abs(x[1:, None] - np.array(places)).min(axis=1)) | (x == upper)]
    y = f(x)
    peaks = [i for i in range(1, len(x) - 1) if y[i - 1] < y[i] >= y[i + 1] and y[i] - min(y[i - 1], y[i + 1]) > 2]
    for i in peaks:
        top, width = _summit(f, x[i - 1], x[i + 1])
        more = around([top], width)
        more = np.setdiff1d(more[(more > x[i - 1]) & (more < x[i + 1])], x)
        x, y = np.append(x, more), np.append(y, f(more) if len(more) else more)
    x, y = np.sort(x), y[np.argsort(x)]
    with np.errstate(all="ignore"):
        least_mass = np.max(np.minimum(y[1:], y[:-1]) + np.log(np.diff(x)))
        matters = np.maximum(y[1:], y[:-1]) + np.log(np.diff(x)) > least_mass + np.log(tolerance) - 5
        left, right = x[:-1][matters], x[1:][matters]
        whole, done = _gauss(f, left, right), []
        for _ in range(60):
            middle = (left + right) / 2
            halves = _gauss(f, np.append(left, middle), np.append(middle, right)).reshape(2, -1)
            finer = np.logaddexp(*halves)
            total = special.logsumexp([*done, *finer])
            again = np.abs(np.exp(finer - total) - np.exp(whole - total)) > tolerance + 1e-14 * abs(total)
            again &= (right - left > 1e-13 * np.abs(left)) & (len(left) < 200)
            done += list(finer[~again])
            if not again.any():
                break
            left, right = np.append(left[again], middle[again]), np.append(middle[again], right[again])
            whole = halves[:, again].ravel()
    return total


def each(function):
    return lambda x: np.array([function(one) for one in x])
