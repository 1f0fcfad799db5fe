"""Refuses improper priors that make a Bayes factor arbitrary, and posteriors that evidently do not exist."""

from collections.abc import Mapping

import numpy as np

from crossbayes.arrays import Array
from crossbayes.errors import StudyError, listing
from crossbayes.models.checker.unused import in_use
from crossbayes.models.ir.model import Deterministic, Hypothesis, Parameter, TypedModel
from crossbayes.models.language.evaluate import evaluate_once
from crossbayes.models.language.expressions import Law, Mixture, Name, Number, text_of
from crossbayes.models.language.families import REAL_LINE, Family
from crossbayes.models.language.laws import (
    arguments_as,
    is_compound,
    is_infinite,
    layers,
    location_and_scale,
    support_of,
)

_NO_SPREAD = 1e-12  # relative to the values: less than this is what subtraction leaves behind


def check_improper_priors(hypotheses: tuple[Hypothesis, ...]) -> None:
    improper = {p.name: p for h in hypotheses for p in h.model.parameters.values() if p.family.improper}
    for name, parameter in improper.items():
        opening = f"{name} has the improper prior {text_of(parameter.prior)}"
        cure = f"Give {name} a proper prior, such as a Normal or Cauchy of a plausible scale."
        for hypothesis in hypotheses:
            model, region = hypothesis.model, hypothesis.region
            differs = model.parameters.get(name) != parameter or name in hypothesis.pins
            if differs and len(hypotheses) > 1:
                cause = f"{opening}, but not under {hypothesis.name}. The Bayes factor would be an arbitrary number."
                raise StudyError(cause, cure, parameter.prior.at)
            if region is not None and name in model.ancestors([region]):
                raise StudyError(
                    f"{opening}, so the region of {hypothesis.name} has no prior mass.", cure, hypothesis.at
                )
            if name not in in_use(hypothesis) and hypothesis.free_elements(name):
                cause = f"{opening} and does not affect the data under {hypothesis.name}, so it has no posterior."
                raise StudyError(cause, f"Remove it. Or: {cure}", parameter.prior.at)
            if hypothesis.free_elements(name) and _may_go_unread(name, model):
                cause = f"{opening}, but a mixture can explain the data without it, so it has no posterior."
                raise StudyError(cause, cure, parameter.prior.at)


def _may_go_unread(name: str, model: TypedModel) -> bool:
    """Whether each likelihood that reads it has a component that does not."""

    def must_read(law: Law) -> bool:
        mixtures = [layer for layer in layers(law) if isinstance(layer, Mixture)]
        parts = mixtures[0].components if mixtures and name in model.ancestors(mixtures[0].expressions) else ()
        return all(map(must_read, parts)) if parts else name in model.ancestors(law.expressions)

    users = [model.likelihoods[observed] for observed in _users(name, model)]
    return bool(users) and not any(map(must_read, users))


def check_posterior_exists(hypothesis: Hypothesis, values: Mapping[str, Array]) -> None:
    model = hypothesis.model
    for name, parameter in model.parameters.items():
        if not hypothesis.free_elements(name):
            continue
        if parameter.family.improper:
            _check_enough_rows(parameter, hypothesis, values)
        restricted = hypothesis.region is not None and name in model.parameters_in(hypothesis.region)
        reaches_zero = parameter.family.dense_at_zero and support_of(parameter.prior)[0] == Number(0.0)
        if reaches_zero and not restricted and not parameter.shape.dims:
            _check_spread(parameter, hypothesis, values)


def _is_flat_location(family: Family) -> bool:
    return family.improper and family.support == REAL_LINE


def _users(name: str, model: TypedModel) -> list[str]:
    return [observed for observed, dist in model.likelihoods.items() if name in model.ancestors(dist.expressions)]


def _check_enough_rows(parameter: Parameter, hypothesis: Hypothesis, values: Mapping[str, Array]) -> None:
    """Each flat location uses up one observation. A scale needs one more with Jeffreys' prior, two with a flat one."""
    model = hypothesis.model
    users = _users(parameter.name, model)
    dists = [model.likelihoods[name] for name in users]
    if not all(arguments_as(dist, "location") and not is_compound(dist) for dist in dists):
        return
    locations = model.parameters_in(*(expr for dist in dists for expr in arguments_as(dist, "location")))
    flat = [name for name in locations if _is_flat_location(model.parameters[name].family)]
    needed = sum(len(hypothesis.free_elements(name)) for name in flat if set(_users(name, model)) <= set(users))
    is_scale = any(parameter.name in model.parameters_in(*arguments_as(dist, "scale")) for dist in dists)
    if is_scale and not _is_flat_location(parameter.family):
        needed += 2 + (parameter.family.power or 0)
    rows = sum(values[name].size for name in users)
    if rows < needed:
        cause = (
            f"{listing(users)} has too few rows: with these improper priors the posterior exists only from "
            f"{needed} observations on, and there are {rows}."
        )
        raise StudyError(cause, f"Add data, or give {parameter.name} a proper prior.", dists[0].at)


def _check_spread(scale: Parameter, hypothesis: Hypothesis, values: Mapping[str, Array]) -> None:
    """If the means can match the data exactly, the likelihood grows without bound as the scale goes to zero."""
    model = hypothesis.model
    users = _users(scale.name, model)
    rng = np.random.default_rng(0)
    point = dict(values)
    for name, entry in model.definitions.items():
        if isinstance(entry, Deterministic):
            point[name] = evaluate_once(entry.expr, point)
        else:
            elements = rng.uniform(0, 1, entry.shape.size) * (name != scale.name)
            elements[list(hypothesis.pins.get(name, {}))] = list(hypothesis.pins.get(name, {}).values())
            point[name] = elements.reshape(entry.shape.dims)
    free: set[str] = set()
    groups = rows = 0
    for name in users:
        if not (pair := location_and_scale(model.likelihoods[name])) or evaluate_once(pair[1], point).any():
            return
        observed = values[name].ravel()
        means = np.broadcast_to(evaluate_once(pair[0], point), values[name].shape).ravel()
        _, first, group = np.unique(means, return_index=True, return_inverse=True)
        movers = {p for p in model.parameters_in(pair[0]) - {scale.name} if hypothesis.free_elements(p)}
        if any(not is_infinite(end) for mover in movers for end in support_of(model.parameters[mover].prior)):
            return  # a bounded mean may not reach the data; if it does, the run is flagged
        fitted = observed[first][group] if movers else means
        if not np.abs(observed - fitted).max() <= _NO_SPREAD * np.abs(observed).max():
            return
        free |= movers
        groups, rows = groups + (len(first) if movers else 0), rows + len(observed)
    fits = groups <= sum(len(hypothesis.free_elements(name)) for name in free)
    noise_only = all(Name(scale.name) not in parameter.expressions for parameter in model.parameters.values())
    if users and fits and noise_only and rows > groups:
        cause = (
            f"{listing(users)} has no spread, so nothing keeps {scale.name} away from 0 and the posterior "
            f"under {hypothesis.name} is improper."
        )
        cure = f"Check the data. If they are right, give {scale.name} a prior that vanishes at 0, such as LogNormal."
        raise StudyError(cause, cure, model.likelihoods[users[0]].at)
