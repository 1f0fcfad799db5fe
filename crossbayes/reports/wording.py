"""Numbers with as many digits as their errors allow, and the conclusion in words."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

METHODS = {
    "bridge": "bridge sampling",
    "savage_dickey": "Savage-Dickey",
    "savage_dickey_kde": "kernel density (tutorials)",
    "region": "weighted points",
    "enumeration": "enumeration",
    "direct": "direct",
    "quadrature": "quadrature",
}


def real(value: Any) -> float:
    """A record's number, which may be "inf" or null."""
    return math.nan if value is None else float(value)


def error_of(row: Mapping[str, Any], key: str = "error") -> float:
    """An unreliable value has no error bound, whatever a stored record says."""
    return real(row[key]) if row["reliable"] else math.inf


def number(value: Any, digits: int = 4) -> str:
    if math.isnan(x := real(value)):
        return "–"
    return f"{x:.0f}" if 10**digits <= abs(x) < 1e9 else f"{x:.{digits}g}"


def with_error(value: Any, error: Any, most: int = 6) -> str:
    """Rounded at the error's leading digit, and to at most `most` decimals."""
    x, e = real(value), real(error)
    if not math.isfinite(x):
        return number(x)
    if not math.isfinite(e):
        return f"{number(x)}?"
    decimals = min(max(-math.floor(math.log10(e * 0.5)), 0), most) if e > 0 else most
    shown = f"{x:.{decimals}f}"
    return shown if e == 0 else f"{shown} ± {max(e, 10.0**-decimals):.{decimals}f}"


def rounded(value: Any, error: Any) -> str:
    """Only the digits that the error leaves meaningful."""
    return number(with_error(value, error).split(" ")[0]) if math.isfinite(real(value)) else number(value)


def bayes_factor_text(log_bf: Any, error: Any) -> str:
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


def probability_text(value: Any, error: Any = 0) -> str:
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


def conclusions(record: Mapping[str, Any]) -> Iterator[str]:
    """A sentence for each hypothesis against the reference."""
    reference, rows = record["reference"], record["hypotheses"]
    for name, row in rows.items():
        flag = "" if row["reliable"] else f" This value is UNRELIABLE: {row['reason']}."
        if row["method"] is None:
            yield f"There is no estimate for {name}."
        elif len(rows) == 1:
            value = with_error(row["log_evidence"], error_of(row, "log_evidence_error"))
            yield f"The log evidence of {name} is {value} ({METHODS[row['method']]}).{flag}"
        elif name != reference:
            yield _comparison(name, row, reference, rows[reference]) + flag


def _comparison(name: str, row: Mapping[str, Any], reference: str, base: Mapping[str, Any]) -> str:
    log_bf = real(row["log_bf"])
    own, other = f"{name} ({row['statement']})", f"{reference} ({base['statement']})"
    if math.isnan(log_bf):
        return f"{own} cannot be compared with {other}."
    winner, loser, favoured = (own, other, name) if log_bf >= 0 else (other, own, reference)
    if math.isinf(log_bf) and row["reliable"]:
        return f"The data rule out {loser}, but not {winner}."
    if not row["reliable"]:
        return (
            f"The Bayes factor of {own} against {other} came out as {bayes_factor_text(log_bf, math.inf).rstrip('?')}."
        )
    if abs(log_bf) <= 2 * real(row["error"]) + 1e-12:
        return (
            f"The data favour neither {own} nor {other}: the Bayes factor is {bayes_factor_text(log_bf, row['error'])}."
        )
    return (
        f"The data are {bayes_factor_text(abs(log_bf), row['error'])} times as likely under {winner} as under {loser}: "
        f"{row['category']} evidence for {favoured}."
    )


def verdict(record: Mapping[str, Any]) -> str:
    checks = record["agreement"]["checks"]
    failed = [check for check in checks if not check["passed"]]
    if failed:
        return f"The cross-check FAILED: {len(failed)} of {len(checks)} checks."
    named = dict.fromkeys(name for check in checks for name in check["backends"])
    parties = sorted(named, key=lambda name: name == "reference")
    levels = ", ".join(dict.fromkeys(check["level"] for check in checks))
    if parties == ["reference"]:
        return "No sampler ran, so only the reference was checked, against the model as written. It passed."
    return f"The cross-check passed: {', '.join(parties)} agree in {len(checks)} checks ({levels})."


def failure_messages(checks: list[dict[str, Any]]) -> list[str]:
    """Each failure once, with the hypotheses under which it shows, and the backends that passed the same test."""
    found: dict[str, list[str]] = {}
    for check in (check for check in checks if not check["passed"]):
        same = [
            other for other in checks if (other["test"], other["hypothesis"]) == (check["test"], check["hypothesis"])
        ]
        sound = list(dict.fromkeys(name for other in same if other["passed"] for name in other["backends"]))
        agreeing = f" {', '.join(sound)} agree." if len(sound) > 1 and not set(sound) & set(check["blamed"]) else ""
        found.setdefault(f"{check['level']} level: {check['message']}{agreeing}", []).append(check["hypothesis"])
    return [f"Under {', '.join(dict.fromkeys(names))}, {message}" for message, names in found.items()]
