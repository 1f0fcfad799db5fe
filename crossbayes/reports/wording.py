"""Numbers as text, with as many digits as their errors allow."""

import math

from crossbayes.results.records.common import LogBayesFactor, Real, Reliability, real
from crossbayes.results.records.run import EstimateRow, HypothesisRow


def error_of(row: LogBayesFactor) -> float:
    """An unreliable value has no error bound, whatever a stored record says."""
    return real(row["error"]) if row["reliable"] else math.inf


def log_evidence_text(row: HypothesisRow | EstimateRow) -> str:
    return with_error(row["log_evidence"], row["log_evidence_error"] if row["reliable"] else math.inf)


def flagged_bayes_factor(row: LogBayesFactor) -> str:
    return flagged(bayes_factor_text(row["log_bf"], error_of(row)), row)


def flagged(text: str, row: Reliability) -> str:
    return text if row["reliable"] else f"{text} (!)"


def counted(count: int, noun: str) -> str:
    """The noun, in the plural if there is more than one."""
    return f"{noun}s" if count > 1 else noun


def number(value: Real, digits: int = 4) -> str:
    if math.isnan(x := real(value)):
        return "–"
    return f"{x:.0f}" if 10**digits <= abs(x) < 1e9 else f"{x:.{digits}g}"


def with_error(value: Real, error: Real, most: int = 6) -> str:
    """Rounded at the error's leading digit, and to at most `most` decimals."""
    x, e = real(value), real(error)
    if not math.isfinite(x):
        return number(x)
    if not math.isfinite(e):
        return f"{number(x)}?"
    decimals = min(max(-math.floor(math.log10(e * 0.5)), 0), most) if e > 0 else most
    shown = f"{x:.{decimals}f}"
    return shown if e == 0 else f"{shown} ± {max(e, 10.0**-decimals):.{decimals}f}"


def rounded(value: Real, error: Real) -> str:
    """Only the digits that the error leaves meaningful."""
    return (
        number(float(with_error(value, error).split(" ")[0].rstrip("?")))
        if math.isfinite(real(value))
        else number(value)
    )


def bayes_factor_text(log_bf: Real, error: Real) -> str:
    """The Bayes factor with its error, however far beyond a float's range."""
    x, e = real(log_bf), real(error)
    if not math.isfinite(x):
        return "–" if math.isnan(x) else "infinite" if x > 0 else "0"
    power = math.floor(x / math.log(10))
    shift = 0 if -3 <= power < 6 else power
    value = math.exp(x - shift * math.log(10))
    if not e <= 0.3:
        rough = f"{float(f'{value:.2g}'):g}{f'e{shift}' if shift else ''}"
        return f"{rough} (within a factor of {math.exp(min(e, 99)):.2g})" if math.isfinite(e) else f"{rough}?"
    text = with_error(value, value * e, most=5 - (power - shift))
    return f"({text})e{shift}" if shift and e else f"{text}e{shift}" if shift else text


def probability_text(value: Real, error: Real = 0) -> str:
    """Never 0 or 1 for what is only nearly so, unless the record itself cannot tell."""
    if math.isnan(p := real(value)):
        return "–"
    if real(error) == math.inf:
        return f"{p:.2g}?"
    if 0 < p < 1e-4:
        return f"{p:.1e}"
    if 1 - 1e-5 < p <= 1:
        return "> 0.99999"
    return f"{p:.5f}" if not real(error) >= 1e-5 else with_error(p, error)
