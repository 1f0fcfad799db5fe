"""Tests that probabilities are calibrated, and that ranks are uniform."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.optimize import minimize_scalar
from scipy.special import chdtrc, expit

from crossbayes.arrays import Array

SUREST = 30.0  # log odds
_SHAPES = ("shifted", "too narrow or too wide", "skewed", "wrong in its tails")


@dataclass(frozen=True)
class Correction:
    """What fits the outcomes best, its standard error if none is needed, and the chance of so good a fit then."""

    value: float
    error: float
    p: float


def correction(log_odds: Array, happened: Array, feature: Array) -> Correction:
    """The b in: true log odds = stated log odds + b * feature, by the likelihood ratio.

    A constant feature finds a wrong factor, and the log odds themselves find overconfidence (Cox 1958, Two further
    applications of a model for binary regression).
    """

    def misfit(b: float) -> float:
        return float(np.logaddexp(0, np.where(happened, -1, 1) * (log_odds + b * feature)).sum())

    information = float((expit(log_odds) * expit(-log_odds) * feature**2).sum())
    best = minimize_scalar(misfit, bounds=(-SUREST, SUREST), method="bounded")
    return Correction(best.x, 1 / math.sqrt(information + 1e-300), float(chdtrc(1, max(2 * (misfit(0) - best.fun), 0))))


def uniformity(shares: Array) -> tuple[float, str]:
    """The chance of ranks so far from uniform, and what that mostly says of the posterior.

    Neyman's (1937) smooth test, with four Legendre polynomials.
    """
    scores = legvander(2 * shares - 1, len(_SHAPES))[:, 1:].sum(axis=0)
    squares = scores**2 * (2 * np.arange(1, len(_SHAPES) + 1) + 1) / len(shares)
    return float(chdtrc(len(_SHAPES), squares.sum())), _SHAPES[int(np.argmax(squares))]
