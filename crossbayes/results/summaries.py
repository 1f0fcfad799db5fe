"""Posterior summaries of parameters and deterministics, and the tables of finite parameters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crossbayes.backends.reference.densities import DENSITIES
from crossbayes.backends.reference.written import with_deterministics
from crossbayes.evidence.diagnostics import convergence, pareto_k
from crossbayes.inference.fits import CellFit, Fit, Sample
from crossbayes.inference.problem import Plan
from crossbayes.inference.search.far_tails import bulk_of
from crossbayes.models.ir.finite_states import possible_values
from crossbayes.models.ir.model import Array, Hypothesis, Model, Parameter
from crossbayes.models.language.evaluate import Batch, batch_of, evaluate
from crossbayes.results.moments import parameters_at, paths_to_poles, tail_index
from crossbayes.studies.schema import Interval

MOST_DERIVED_ELEMENTS = 2000  # of one deterministic; a longer one runs over the rows of the data
_NUMBERS_AT_ONCE = 2**21
_NO_MEAN = "the mean and the sd do not exist, since a tail of the posterior is too heavy"
_NO_SD = "the sd does not exist, since a tail of the posterior is too heavy"
_HEAVY_DRAWS = "a tail of the posterior is too heavy for the mean and the sd to be estimated"
_HEAVY_SD = "a tail of the posterior is too heavy for the sd to be estimated"
_UNSOUND = "the evidence is unreliable, so these numbers may be too"
_AT_THE_EDGE = 1.01  # a tail index is measured, and a mean with the index 1 does not exist
_RIM = 1e-8  # the share of a quadrature's mass, in its lightest nodes, that shows what its range cuts off


def reported(hypothesis: Hypothesis) -> list[str]:
    model = hypothesis.model
    names = (name for name in model.written_order if name in model.definitions and name not in hypothesis.idle)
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


def _groups(hypothesis: Hypothesis) -> Iterator[list[str]]:
    """Names in groups of modest size, to bound the memory."""
    model, group, size = hypothesis.model, list[str](), 0
    for name in reported(hypothesis):
        if group and size + model.definitions[name].shape.size > 256:
            yield group
            group, size = [], 0
        group, size = [*group, name], size + model.definitions[name].shape.size
    if group:
        yield group


def posterior_rows(plan: Plan, fit: Fit) -> Iterator[dict[str, Any]]:
    model = fit.hypothesis.model
    for names in _groups(fit.hypothesis) if fit.parts else ():
        with np.errstate(all="ignore"):
            columns, reasons = _summary(plan, fit, names)
        elements = [element for name in names for element in model.definitions[name].shape.element_names(name)]
        for i, element in enumerate(elements):
            numbers = {key: None if column is None else float(column[i]) for key, column in columns.items()}
            reason = {"reason": str(reasons[i])} if reasons[i] else {}
            yield {"backend": fit.backend, "hypothesis": fit.hypothesis.name, "name": element, **numbers, **reason}


def _tail_index(plan: Plan, fit: Fit, names: list[str]) -> Array:
    """For each element, the order from which its moments are infinite."""
    model = fit.hypothesis.model
    index = np.full(sum(model.definitions[name].shape.size for name in names), np.inf)
    for number, part in enumerate(fit.cells):
        if part.sample is None or part.cell.states is not None:
            continue
        found = plan.survey(fit.hypothesis, number, part.form)
        poles = paths_to_poles(model, plan.values, names, part.cell, *bulk_of(found))
        for paths in filter(None, (plan.paths_out(fit.hypothesis, number, part.form), poles)):
            far = Sample(parameters_at(part.cell, paths.points), paths.log_masses.ravel())
            index = np.minimum(index, tail_index(paths, quantities(model, plan.values, far, names)))
    return index


def _summary(plan: Plan, fit: Fit, names: list[str]) -> tuple[dict[str, Array | None], Array]:
    """The columns, in which NaN is what cannot be given; and for each element the reason, if any."""
    model, values = fit.hypothesis.model, plan.values
    drawn = [quantities(model, values, sample, names) for _, _, sample in fit.parts]
    moments = [
        _moments(part, sample, x, model, values, names) for (_, part, sample), x in zip(fit.parts, drawn, strict=True)
    ]
    mean, mcse = fit.mixed([each.mean for each in moments], [each.error for each in moments])
    variance = sum(w * (m.variance + (m.mean - mean) ** 2) for (w, _, _), m in zip(fit.parts, moments, strict=True))
    pooled = drawn[0] if len(drawn) == 1 else np.hstack(drawn)
    weights = np.concatenate([weight * sample.weights for weight, _, sample in fit.parts])
    between_nodes = fit.method == "quadrature" and not any(p.family.finite for p in model.parameters.values())
    lower, median, upper = np.array([_quantiles(x, weights, plan.study.interval, between_nodes) for x in pooled]).T
    fixed, index = np.ptp(pooled, axis=1) == 0, _tail_index(plan, fit, names)
    heavy_mean, heavy_sd = np.any([(each.heavy_mean, each.heavy_sd) for each in moments], axis=0)
    lacks = [index < _AT_THE_EDGE, heavy_mean | ~np.isfinite(mean), index < 2 * _AT_THE_EDGE, heavy_sd]
    lacks = [each & ~fixed for each in lacks]
    no_mean, no_sd, unsound = lacks[0] | lacks[1], np.any(lacks, axis=0), ~fixed & (not fit.integral.reliable)
    reasons = np.select([unsound, *lacks], [_UNSOUND, _NO_MEAN, _HEAVY_DRAWS, _NO_SD, _HEAVY_SD], "")
    columns: dict[str, Array | None] = {
        "mean": np.where(fixed, pooled[:, 0], np.where(no_mean, np.nan, mean)),
        "sd": np.where(fixed, 0, np.where(no_sd, np.nan, np.sqrt(variance))),
        "mcse": np.where(fixed, 0, np.where(no_mean | unsound, np.nan, mcse)),
        "median": median,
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
    return columns, reasons


def _convergence(rows: Array, chains: int) -> Array:
    return np.hstack(
        [convergence(rows[i : i + 128].T.reshape(chains, -1, len(rows[i : i + 128]))) for i in range(0, len(rows), 128)]
    )


@dataclass(frozen=True)
class _Moments:
    """`error` is the mean's. A moment is `heavy` if it rests on a few draws, or on the very rim of a quadrature."""

    mean: Array
    variance: Array
    error: Array
    heavy_mean: Array
    heavy_sd: Array


def _moments(
    part: CellFit, sample: Sample, drawn: Array, model: Model, values: Mapping[str, Array], names: list[str]
) -> _Moments:
    blocks = [sample.mean_of(drawn[i : i + 128], part.exact) for i in range(0, len(drawn), 128)]
    mean, error = np.hstack(blocks)
    if part.rules is None:
        heavy = np.array([not part.exact and _rests_on_few(x[sample.weights > 0]) for x in drawn])
        return _Moments(mean, np.square(drawn - mean[:, None]) @ sample.weights, error, heavy, heavy)
    last, coarser = part.rules
    lightest = np.sort(last.weights)
    rim = last.weights <= lightest[np.searchsorted(np.cumsum(lightest), _RIM)]
    (shift, square), (rim_shift, rim_square) = _sums(
        last, [last.weights, last.weights * rim], mean, model, values, names
    )
    coarser_shift = shift if coarser is last else _sums(coarser, [coarser.weights], mean, model, values, names)[0, 0]
    variance = np.maximum(square - shift**2, 0)
    error = np.abs(shift - coarser_shift) + np.sqrt(variance) * (1e-7 + part.estimate.error) + 3 * np.abs(rim_shift)
    typical = np.abs(drawn - mean[:, None]) @ sample.weights
    return _Moments(mean + shift, variance, error, np.abs(rim_shift) > 0.01 * typical, rim_square > 0.01 * variance)


def _sums(
    rule: Sample, weights: list[Array], centre: Array, model: Model, values: Mapping[str, Array], names: list[str]
) -> Array:
    """For each set of weights, the first two moments about the centre."""
    sums, done = np.zeros((len(weights), 2, len(centre))), 0
    for chunk in _in_chunks(model, values, rule.parameters, len(rule.weights), names):
        centred, own = chunk - centre[:, None], np.array([each[done : done + chunk.shape[1]] for each in weights])
        sums += np.stack([own @ centred.T, own @ np.square(centred).T], axis=1)
        done += chunk.shape[1]
    return sums


def _rests_on_few(draws: Array) -> bool:
    """By Pareto's k, which is costly, and so is asked only if the most extreme draw is far out."""
    distances = np.abs(draws - np.median(draws[:: max(len(draws) // 500, 1)]))
    return bool(distances.max() > 15 * distances.mean() and 0.7 < pareto_k(distances) < np.inf)


def _quantiles(x: Array, weights: Array, interval: Interval, between_nodes: bool) -> tuple[float, float, float]:
    """The interval's lower end, the median, and the upper end. A quadrature's node stands for the stretch around it."""
    order = np.argsort(x)
    ordered, weights = x[order], weights[order]
    if between_nodes and np.isfinite(ordered[[0, -1]]).all():
        firsts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
        own = np.add.reduceat(weights, firsts)
        even = (np.arange(10_000) + 0.5) / 10_000
        ordered, weights = np.interp(even * own.sum(), np.cumsum(own) - own / 2, ordered[firsts]), np.ones(len(even))
    below, end = np.cumsum(weights), len(ordered) - 1
    low, middle, high = np.searchsorted(below, np.array([1 - interval.prob, 1, 1 + interval.prob]) / 2 * below[-1])
    if interval.kind == "hdi":
        last = np.searchsorted(below, below - weights + (interval.prob - 1e-12) * below[-1])
        first = np.flatnonzero(last <= end)
        low = first[np.argmin(ordered[last[first]] - ordered[first])] if len(first) else 0
        high = last[low]
    return ordered[min(low, end)], ordered[min(middle, end)], ordered[min(high, end)]


def finite_tables(fit: Fit, values: Mapping[str, Array]) -> Iterator[dict[str, Any]]:
    model = fit.hypothesis.model
    for name, parameter in model.parameters.items() if fit.parts else ():
        is_shown = parameter.family.finite and name not in fit.hypothesis.idle
        for position, element in enumerate(parameter.shape.element_names(name) if is_shown else ()):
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
