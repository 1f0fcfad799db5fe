"""Exact prior densities for the plots, with the two Savage-Dickey ordinates."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from crossbayes.backends.reference.densities import DENSITIES
from crossbayes.backends.reference.tails import TAILS, log_mass, quantile
from crossbayes.models.ir.model import Array, Hypothesis, Parameter
from crossbayes.models.language.evaluate import batch_of, evaluate
from crossbayes.models.language.expressions import text_of
from crossbayes.models.language.families import family_of, support_of
from crossbayes.studies.load import Study

_MOST_CURVES = 4
_SCALES = ("scale", "log_scale", "rate")


def prior_curves(study: Study, record: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """For the elements that hypotheses test; or if none is, for the first few."""
    hypotheses = study.checked.hypotheses
    wide = next(
        (hypothesis for hypothesis in hypotheses if hypothesis.unconstrained),
        min(hypotheses, key=lambda h: len(h.stated_pins)),
    )
    model = wide.model
    plain = {
        name: p
        for name, p in model.parameters.items()
        if p.prior.family in TAILS and not p.family.finite and not model.ancestors(p.expressions)
    }
    tested = [(name, i) for h in hypotheses for name, pins in h.stated_pins.items() for i in pins]
    tested += [(name, 0) for h in hypotheses if h.region for name in sorted(h.model.parameters_in(h.region))]
    elements = [e for e in dict.fromkeys(tested) if e[0] in plain and e[1] in wide.free_elements(e[0])]
    elements = elements or [(name, wide.free_elements(name)[0]) for name in plain if wide.free_elements(name)]
    for name, position in elements[:_MOST_CURVES] if wide.region is None else ():
        nulls = (
            h
            for h in hypotheses
            if h.model == model
            and h.region is None
            and not wide.pins
            and list(h.stated_pins) == [name]
            and list(h.stated_pins[name]) == [position]
        )
        yield _curve(plain[name], position, wide, next(nulls, None), study.checked.values, record)


def _between(first: float, last: float, lower: Array, upper: Array) -> Array:
    return np.linspace(max(first, lower[0]), min(last, upper[0]), 241)


def _curve(
    parameter: Parameter,
    position: int,
    wide: Hypothesis,
    null: Hypothesis | None,
    values: Mapping[str, Array],
    record: Mapping[str, Any],
) -> dict[str, Any]:
    prior, element = parameter.prior, parameter.shape.element_names(parameter.name)[position]
    *args, lower, upper = (
        x[position] if (x := evaluate(e, batch_of(values))).ndim > 1 else x for e in (*prior.args, *support_of(prior))
    )

    def density(x: Array, arguments: list[Array]) -> Array:
        with np.errstate(all="ignore"):
            inside = np.exp(DENSITIES[prior.family](x, *arguments) - log_mass(prior.family, arguments, lower, upper))
        return np.where((x >= lower) & (x <= upper), inside, 0.0)

    rows = [row for row in record["posterior"] if (row["hypothesis"], row["name"]) == (wide.name, element)]
    intervals = [(float(row["lower"]), float(row["upper"])) for row in rows[:1] if row["lower"] != row["upper"]]
    reach = [x for low, high in intervals for x in (low - (high - low) / 2, high + (high - low) / 2)]
    bulk = quantile(prior.family, args, lower, upper, np.array([0.1, 0.9]))
    at = [] if null is None else [null.pins[parameter.name][position]]
    ends = np.clip([*(reach or bulk), *at], lower, upper)
    near = _between(ends.min() - np.ptp(ends) / 4, ends.max() + np.ptp(ends) / 10, lower, upper)
    far = _between(bulk[0] - np.ptp(bulk) / 3, bulk[1] + np.ptp(bulk) / 3, lower, upper)
    keys = list(family_of(prior).arguments)
    scaled = [i for i, key in enumerate(keys) if key in _SCALES or prior.family == "Beta"]
    variants = [
        [arg * factor if i in scaled else arg for i, arg in enumerate(args)]
        for factor in ((0.5, 1, 2) if scaled else (1,))
    ]
    curve = {
        "name": parameter.name,
        "position": position,
        "element": element,
        "hypothesis": wide.name,
        "prior": text_of(prior),
        "x": near,
        "density": density(near, args),
    }
    curve["scales"] = [
        {
            "label": f"{prior.family}({', '.join(f'{arg[0]:.4g}' for arg in own)})",
            "used": own is variants[len(variants) // 2],
            "x": far,
            "density": density(far, own),
        }
        for own in variants
    ]
    curve["null"] = None
    if null is not None:
        one, other = (record["hypotheses"][hypothesis.name] for hypothesis in (null, wide))
        if one["reliable"] and other["reliable"]:
            # The posterior ordinate follows from the Bayes factor, far more exactly than from smoothed draws.
            ordinate, log_ratio = (
                density(np.array(at), args)[0],
                float(one["log_evidence"]) - float(other["log_evidence"]),
            )
            posterior, error = (
                ordinate * math.exp(min(log_ratio, 700)),
                math.hypot(one["log_evidence_error"], other["log_evidence_error"]),
            )
            curve["null"] = (
                {
                    "hypothesis": null.name,
                    "value": at[0],
                    "prior": ordinate,
                    "posterior": posterior,
                    "error": posterior * error,
                }
                if 0 < ordinate < math.inf
                else None
            )
    return curve
