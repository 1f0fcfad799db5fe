"""Posterior summaries of parameters and deterministics, and the tables of finite parameters."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from crossbayes.backends.reference.densities import DENSITIES
from crossbayes.backends.reference.written import with_deterministics
from crossbayes.evidence.diagnostics import convergence
from crossbayes.models.evaluate import Batch, batch_of, evaluate
from crossbayes.models.finite import possible_values
from crossbayes.models.spec import Array, Model, Parameter
from crossbayes.runners.fits import CellFit, Fit, Sample
from crossbayes.runners.study.schema import Interval

MOST_DERIVED_ELEMENTS = 2000  # of one deterministic; a longer one runs over the rows of the data
_NUMBERS_AT_ONCE = 2**21


def reported(model: Model) -> list[str]:
    names = (name for name in model.written_order if name in model.definitions)
    return [
        name
        for name in names
        if name in model.parameters or model.definitions[name].shape.size <= MOST_DERIVED_ELEMENTS
    ]


def _in_chunks(
    model: Model, values: Mapping[str, Array], parameters: Batch, count: int, names: list[str]
) -> Iterator[Array]:
    """The elements of the named definitions, one a row, for successive stretches of the points."""
    needed = set(names) | model.ancestors(
        (e for name in names for e in model.definitions[name].expressions), through_priors=False
    )
    width = max(_NUMBERS_AT_ONCE // sum(model.definitions[name].shape.size for name in needed), 1)
    for start in range(0, count, width):
        batch = with_deterministics(
            model, values, {k: v[..., start : start + width] for k, v in parameters.items()}, needed
        )
        size = min(width, count - start)
        yield np.vstack(
            [np.broadcast_to(batch[name], (*batch[name].shape[:-1], size)).reshape(-1, size) for name in names]
        )


def quantities(model: Model, values: Mapping[str, Array], sample: Sample, names: list[str]) -> Array:
    return np.hstack(list(_in_chunks(model, values, sample.parameters, len(sample.weights), names)))


def _groups(model: Model) -> Iterator[list[str]]:
    """Names in groups of modest size, to bound the memory."""
    group, size = list[str](), 0
    for name in reported(model):
        if group and size + model.definitions[name].shape.size > 256:
            yield group
            group, size = [], 0
        group, size = [*group, name], size + model.definitions[name].shape.size
    if group:
        yield group


def posterior_rows(fit: Fit, values: Mapping[str, Array], interval: Interval) -> Iterator[dict[str, Any]]:
    model = fit.hypothesis.model
    for names in _groups(model) if fit.parts else ():
        with np.errstate(all="ignore"):
            columns = _summary(fit, values, names, interval)
        elements = [element for name in names for element in model.definitions[name].shape.element_names(name)]
        for i, element in enumerate(elements):
            numbers = {key: None if column is None else float(column[i]) for key, column in columns.items()}
            yield {"backend": fit.backend, "hypothesis": fit.hypothesis.name, "name": element, **numbers}


def _summary(fit: Fit, values: Mapping[str, Array], names: list[str], interval: Interval) -> dict[str, Array | None]:
    model = fit.hypothesis.model
    drawn = [quantities(model, values, sample, names) for _, _, sample in fit.parts]
    moments = [
        _moments(part, sample, x, model, values, names) for (_, part, sample), x in zip(fit.parts, drawn, strict=True)
    ]
    mean, mcse = fit.mixed([m for m, _, _ in moments], [error for _, _, error in moments])
    variance = sum(w * (v + (m - mean) ** 2) for (w, _, _), (m, v, _) in zip(fit.parts, moments, strict=True))
    pooled = drawn[0] if len(drawn) == 1 else np.hstack(drawn)
    weights = np.concatenate([weight * sample.weights for weight, _, sample in fit.parts])
    lower, upper = np.array([_interval(row, weights, interval) for row in pooled]).T
    fixed = np.ptp(pooled, axis=1) == 0
    columns: dict[str, Array | None] = {
        "mean": np.where(fixed, pooled[:, 0], mean),
        "sd": np.where(fixed, 0, np.sqrt(variance)),
        "mcse": np.where(fixed, 0, mcse),
        "lower": lower,
        "upper": upper,
        "ess_bulk": None,
        "r_hat": None,
    }
    chained = [
        (w, _convergence(x, sample.chains)) for (w, _, sample), x in zip(fit.parts, drawn, strict=True) if sample.chains
    ]
    if chained:
        inside = [np.mean(sample.weights > 0) for _, _, sample in fit.parts if sample.chains]
        ess = 1 / sum(w**2 / (ess * share) for (w, (ess, _)), share in zip(chained, inside, strict=True))
        r_hat = np.max([r_hat for _, (_, r_hat) in chained], axis=0)
        columns |= {"ess_bulk": np.where(fixed, np.nan, ess), "r_hat": np.where(fixed, np.nan, r_hat)}
    return columns


def _convergence(rows: Array, chains: int) -> Array:
    return np.hstack(
        [convergence(rows[i : i + 128].T.reshape(chains, -1, len(rows[i : i + 128]))) for i in range(0, len(rows), 128)]
    )


def _moments(
    part: CellFit, sample: Sample, drawn: Array, model: Model, values: Mapping[str, Array], names: list[str]
) -> tuple[Array, Array, Array]:
    """Mean, variance, and the mean's error."""
    blocks = [sample.mean_of(drawn[i : i + 128], part.exact) for i in range(0, len(drawn), 128)]
    mean, error = np.hstack(blocks)
    if part.rules is None:
        return mean, np.square(drawn - mean[:, None]) @ sample.weights, error
    sums = np.zeros((2, 2, len(mean)))
    for rule, total in zip(part.rules, sums, strict=True):
        done = 0
        for chunk in _in_chunks(model, values, rule.parameters, len(rule.weights), names):
            centred, weights = chunk - mean[:, None], rule.weights[done : done + chunk.shape[1]]
            total += centred @ weights, np.square(centred) @ weights
            done += chunk.shape[1]
    (shift, square), (coarser_shift, _) = sums
    variance = np.maximum(square - shift**2, 0)
    return mean + shift, variance, np.abs(shift - coarser_shift) + np.sqrt(variance) * (1e-7 + part.estimate.error)


def _interval(x: Array, weights: Array, interval: Interval) -> tuple[float, float]:
    order = np.argsort(x)
    ordered, below = x[order], np.cumsum(weights[order])
    if interval.kind == "eti":
        ends = np.searchsorted(below, np.array([1 - interval.prob, 1 + interval.prob]) / 2 * below[-1]).clip(
            max=len(x) - 1
        )
        return ordered[ends[0]], ordered[ends[1]]
    last = np.searchsorted(below, below - weights[order] + (interval.prob - 1e-12) * below[-1])
    first = np.flatnonzero(last < len(x))
    shortest = first[np.argmin(ordered[last[first]] - ordered[first])] if len(first) else 0
    return ordered[shortest], ordered[last.clip(max=len(x) - 1)[shortest]]


def finite_tables(fit: Fit, values: Mapping[str, Array]) -> Iterator[dict[str, Any]]:
    model = fit.hypothesis.model
    for name, parameter in model.parameters.items() if fit.parts else ():
        for position, element in enumerate(parameter.shape.element_names(name) if parameter.family.finite else ()):
            states = possible_values(parameter, position, values)
            order = np.argsort(states)
            each = []
            for _, _, sample in fit.parts:
                drawn = sample.parameters[name].reshape(parameter.shape.size, -1)[position]
                each.append(
                    np.bincount(order[np.searchsorted(states, drawn, sorter=order)], sample.weights, len(states))
                )
            posterior, error = fit.mixed(each, [np.zeros(len(states))] * len(each))
            yield {
                "backend": fit.backend,
                "hypothesis": fit.hypothesis.name,
                "name": element,
                "values": states.tolist(),
                "prior": _finite_prior(parameter, position, states, model, values),
                "posterior": posterior.tolist(),
                "error": error.tolist(),
                "mode": float(states[np.argmax(posterior)]),
            }


def _finite_prior(
    parameter: Parameter, position: int, states: Array, model: Model, values: Mapping[str, Array]
) -> list[float] | None:
    """As written, before any constraint; None if it depends on other parameters."""
    prior = parameter.prior
    if model.ancestors(prior.expressions):
        return None
    args = [evaluate(arg, batch_of(values)) for arg in prior.args]
    if prior.family == "Discrete":
        weights = args[1][:, 0]
    else:
        with np.errstate(all="ignore"):
            weights = np.exp(DENSITIES[prior.family](states, *(arg[position] if arg.ndim > 1 else arg for arg in args)))
    return (weights / weights.sum()).tolist()
