"""Positive numbers by their logs, and shares by their logits, for priors that reach beyond a double.

Half of Gamma(0.001, 0.001) lies below 1e-308. As plain numbers such draws are all zero, and tie.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import special as sp

from crossbayes.arrays import Array, Batch
from crossbayes.backends.reference.tails import Tails, log1mexp
from crossbayes.models.language.evaluate import evaluate
from crossbayes.models.language.expressions import Apply, Expr, Name, Number, names_in
from crossbayes.models.language.functions import FUNCTIONS
from crossbayes.models.language.kernels import indexed

_POWER_LAW = -100.0  # a log below which the leading term of a distribution function is exact (DLMF 8.7.1, 8.17.22)
_PLAIN = 340.0  # the logs that a plain value keeps, so that its square is still a double
_ORDER_KEEPING = ("list", "concat", "maximum", "minimum", "max", "min")


def _gamma_below(y: Array, shape: Array) -> Array:
    return np.where(y < _POWER_LAW, shape * y - sp.gammaln(shape + 1), np.log(sp.gammainc(shape, np.exp(y))))


def _gamma_above(y: Array, shape: Array) -> Array:
    return np.where(y < _POWER_LAW, log1mexp(_gamma_below(y, shape)), np.log(sp.gammaincc(shape, np.exp(y))))


def _gamma_from(inverse: Callable[..., Array], log_area: Array, log_below: Array, shape: Array) -> Array:
    """SciPy's inverse is slow where its answer would underflow, so it is not asked there."""
    logs = (log_below + sp.gammaln(shape + 1)) / shape
    near = ~(logs < _POWER_LAW)
    logs[near] = np.log(inverse(shape[near], np.exp(log_area[near])))
    return logs


def _gamma_from_below(log_p: Array, shape: Array) -> Array:
    return _gamma_from(sp.gammaincinv, log_p, log_p, shape)


def _gamma_from_above(log_q: Array, shape: Array) -> Array:
    return _gamma_from(sp.gammainccinv, log_q, log1mexp(log_q), shape)


def _beta_below(y: Array, a: Array, b: Array) -> Array:
    near = np.log(np.where(y < 0, sp.betainc(a, b, sp.expit(y)), sp.betaincc(b, a, sp.expit(-y))))
    high = np.where(-y < _POWER_LAW, log1mexp(-b * y - np.log(b) - sp.betaln(a, b)), near)
    return np.where(y < _POWER_LAW, a * y - np.log(a) - sp.betaln(a, b), high)


def _beta_from_below(log_p: Array, a: Array, b: Array) -> Array:
    low, high = ((log + np.log(s) + sp.betaln(a, b)) / s for log, s in ((log_p, a), (log1mexp(log_p), b)))
    near = np.log(sp.betaincinv(a, b, np.exp(log_p))) - np.log(sp.betainccinv(b, a, np.exp(log_p)))
    return np.where(low < _POWER_LAW, low, np.where(high < _POWER_LAW, -high, near))


# The distribution of a family's log; for Beta, of its logit.
LOG_GAMMA = Tails(
    lambda y, shape, rate: _gamma_below(y + np.log(rate), shape),
    lambda y, shape, rate: _gamma_above(y + np.log(rate), shape),
    lambda log_p, shape, rate: _gamma_from_below(log_p, shape) - np.log(rate),
    lambda log_q, shape, rate: _gamma_from_above(log_q, shape) - np.log(rate),
)
LOG_INVERSE_GAMMA = Tails(
    lambda y, shape, scale: _gamma_above(np.log(scale) - y, shape),
    lambda y, shape, scale: _gamma_below(np.log(scale) - y, shape),
    lambda log_p, shape, scale: np.log(scale) - _gamma_from_above(log_p, shape),
    lambda log_q, shape, scale: np.log(scale) - _gamma_from_below(log_q, shape),
)
LOGIT_BETA = Tails(
    _beta_below,
    lambda y, a, b: _beta_below(-y, b, a),
    _beta_from_below,
    lambda log_q, a, b: -_beta_from_below(log_q, b, a),
)


@dataclass
class StretchedDraws:
    """The logs and logits of draws, beside their plain values in `batch`.

    `lost` marks the points at which a bound was needed more finely than its plain value holds it, and `clipped` those
    with any draw beyond a plain value. If `squeezed`, such draws keep their order instead of tying.
    """

    batch: Batch
    definitions: Mapping[str, Expr]
    squeezed: bool = False
    logs: Batch = field(default_factory=dict)
    logits: Batch = field(default_factory=dict)
    lost: Array = field(default_factory=lambda: np.zeros(1, dtype=bool))
    clipped: Array = field(default_factory=lambda: np.zeros(1, dtype=bool))

    def add(self, name: str, is_share: bool, stretched: Array) -> None:
        self.logs[name] = sp.log_expit(stretched) if is_share else stretched
        plain = self.logs[name].clip(-_PLAIN, _PLAIN)
        beyond = self.logs[name] - plain
        self.clipped = self.clipped | (beyond != 0).reshape(-1, beyond.shape[-1]).any(axis=0)
        self.batch[name] = np.exp(plain + np.arcsinh(beyond) if self.squeezed else plain)
        if is_share:
            self.logits[name] = stretched

    def bound(self, expr: Expr, is_share: bool) -> Array:
        """As a log, or for a share as a logit. Past the end of its support, that is infinite."""
        match expr:
            case Name(name) if is_share and name in self.logits:
                return self.logits[name]
            case Name(name) if name in self.definitions:
                return self.bound(self.definitions[name], is_share)
            case Apply("-", (Number(1), other)) if is_share:
                return -self.bound(other, is_share)
            case Apply("index", (base, position)):
                return indexed(self.bound(base, is_share), evaluate(position, self.batch))
            case Apply(op, args) if op in _ORDER_KEEPING:
                return FUNCTIONS[op].value(*(self.bound(arg, is_share) for arg in args))
        log = np.where(np.signbit(evaluate(expr, self.batch)), -np.inf, self._log_size(expr))
        return np.where(log < 0, log - log1mexp(log), np.inf) if is_share else log

    def _log_size(self, expr: Expr) -> Array:
        match expr:
            case Name(name) if name in self.logs:
                return self.logs[name]
            case Name(name) if name in self.definitions:
                return self._log_size(self.definitions[name])
            case Apply("neg", (inner,)):
                return self._log_size(inner)
            case Apply("*" | "/" as op, (left, right)):
                return self._log_size(left) + self._log_size(right) * (1 if op == "*" else -1)
            case Apply("**", (base, power)):
                return self._log_size(base) * evaluate(power, self.batch)
            case Apply("sqrt" | "square" as op, (inner,)):
                return self._log_size(inner) * (0.5 if op == "sqrt" else 2)
            case Apply("index", (base, position)):
                return indexed(self._log_size(base), evaluate(position, self.batch))
            case Apply("list" | "concat" as op, parts):
                return FUNCTIONS[op].value(*map(self._log_size, parts))
            case Apply("+", parts) if all((evaluate(part, self.batch) >= 0).all() for part in parts):
                return np.logaddexp(*map(self._log_size, parts))
        log = np.log(np.abs(evaluate(expr, self.batch)))
        if any(name in self.logs or name in self.definitions for name in names_in(expr)):
            self.lost = self.lost | (np.abs(log) > _PLAIN - 30).reshape(-1, log.shape[-1]).any(axis=0)
        return log
