"""PyMC models that people wrote themselves."""

from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import ancestors, graph_replace

from crossbayes.arrays import Array
from crossbayes.backends.native import (
    FlatPrior,
    FlatRange,
    Given,
    NativePosterior,
    NativeScores,
    Probes,
    python_model,
    users_code,
)
from crossbayes.backends.protocol import rejecting
from crossbayes.errors import StudyError, listing


def _to_unconstrained(model: Any) -> Any:
    """A function from the free variables' constrained values to their unconstrained ones."""
    given = [variable.type() for variable in model.free_RVs]
    outputs = [
        variable.copy()
        if (transform := model.rvs_to_transforms[variable]) is None
        else transform.forward(variable, *variable.owner.inputs)
        for variable in model.free_RVs
    ]
    return pm.compile(
        given,
        graph_replace(outputs, dict(zip(model.free_RVs, given, strict=True)), strict=False),
        on_unused_input="ignore",
    )


def native_posterior(model: Any, draws: Any) -> NativePosterior:
    _check_usable(model, draws)
    posterior, start = draws["posterior"], model.initial_point()
    values = [posterior[variable.name].transpose("chain", "draw", ...).values for variable in model.free_RVs]
    forward = _to_unconstrained(model)
    shape = values[0].shape[:2]
    rows = [
        np.concatenate([np.ravel(x) for x in forward(*(np.asarray(v[at]) for v in values))]) for at in np.ndindex(shape)
    ]
    function = model.logp_dlogp_function(
        [model.rvs_to_values[variable] for variable in model.free_RVs], ravel_inputs=True
    )
    function.set_extra_values({})

    def gradient(points: Array) -> tuple[Array, Array]:
        log_density, slopes = zip(*(function(point) for point in np.ascontiguousarray(points)), strict=True)
        return rejecting(np.array(log_density)), np.array(slopes)

    scales, first = list[int](), 0
    for variable in model.free_RVs:
        size = start[model.rvs_to_values[variable].name].size
        scales += range(first, first + size) if model.rvs_to_transforms[variable] is not None and size <= 6 else []
        first += size
    statistics = draws.get("sample_stats", {})
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else 0
    points = np.array(rows).reshape(*shape, -1)
    flat = tuple(
        FlatPrior(variable.name, value[0, 0].size, _range_of(model, variable))
        for variable, value in zip(model.free_RVs, values, strict=True)
        if isinstance(variable.owner.op, pm.Flat | pm.HalfFlat)
    )
    return NativePosterior(
        points, lambda at: gradient(at)[0], gradient, tuple(scales), divergences, _warnings(model), flat
    )


def _range_of(model: Any, variable: Any) -> FlatRange:
    transform = getattr(model.rvs_to_transforms[variable], "name", None)
    if transform == "log" or (transform is None and isinstance(variable.owner.op, pm.HalfFlat)):
        return "positive numbers"
    return "another range" if transform else "all numbers"


def _check_usable(model: Any, draws: Any) -> None:
    if "posterior" not in getattr(draws, "children", ()):
        raise StudyError("A PyMC model needs its draws.", "Call log_evidence(model, pm.sample(...)).")
    if discrete := [variable.name for variable in model.discrete_value_vars]:
        raise StudyError(
            f"{listing(discrete)} is discrete, and a bridge needs a density.",
            "Marginalise it, or write a study with a finite prior.",
        )
    if missing := [variable.name for variable in model.free_RVs if variable.name not in draws["posterior"]]:
        raise StudyError(
            f"The draws lack {listing(missing)}.", "Pass the draws of this model, with every free variable."
        )
    computed = [variable for variable in ancestors([model.logp()]) if variable.owner or variable in model.value_vars]
    if any(getattr(variable, "dtype", "") == "float32" for variable in computed):
        raise StudyError(
            "The model computes in single precision, which loses digits of the evidence.",
            "Use floatX=float64, and float64 data.",
        )
    if narrowed := [variable.name for variable in model.free_RVs if _is_narrowed(model, variable)]:
        cause = (
            f"A transform narrows the support of {listing(narrowed)} without renormalising its "
            "prior, so the evidence would be off."
        )
        raise StudyError(cause, "Use pm.Truncated, or state the constraint as a hypothesis in a study.")


def _is_narrowed(model: Any, variable: Any) -> bool:
    transform, usual = model.rvs_to_transforms[variable], _default_transform(variable.owner.op, variable)
    is_flat = isinstance(variable.owner.op, pm.Flat | pm.HalfFlat)
    return transform is not None and not is_flat and getattr(transform, "name", None) != getattr(usual, "name", None)


def _warnings(model: Any) -> tuple[str, ...]:
    if not model.potentials:
        return ()
    return (f"The potentials {listing(p.name for p in model.potentials)} are taken as they are, constants included.",)


def native_scores(file: Path, given: Given, probes: Probes) -> NativeScores:
    with users_code(file):
        build = python_model(file, given)
        with pm.Model() as model:
            returned = build()
        if isinstance(returned, pm.Model) and returned is not model:
            model = build()  # it opens a model of its own, which must not be nested in ours
        plain = remove_value_transforms(model)
        start = plain.initial_point()
        sizes = {variable.name: start[variable.name].size for variable in model.free_RVs}
        if (values := probes.matching(sizes)) is None:
            return NativeScores(sizes, None)
        log_density, forward = (
            plain.compile_fn(
                pt.as_tensor(plain.logp(jacobian=False)), inputs=plain.value_vars, on_unused_input="ignore"
            ),
            _to_unconstrained(model),
        )
        scores = []
        for i in range(probes.count):
            point = {name: values[name][..., i].reshape(start[name].shape).astype(start[name].dtype) for name in sizes}
            # A transform may narrow the support, which the density alone does not show.
            reachable = not any(np.isnan(x).any() for x in forward(*point.values()))
            scores.append(log_density(point) if reachable else -np.inf)
        return NativeScores(sizes, rejecting(np.array(scores)))
