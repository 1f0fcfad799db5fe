"""PyMC models that people wrote themselves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CircularTransform
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import ancestors, graph_replace

from crossbayes.arrays import Array
from crossbayes.backends.native import (
    Given,
    NativePosterior,
    NativeScores,
    Probes,
    python_model,
    users_code,
)
from crossbayes.backends.protocol import rejecting
from crossbayes.backends.pymc.priors import coordinates_of, priors_of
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
    posterior = draws["posterior"]
    values = [_in_order(posterior[each.name], model.named_vars_to_dims.get(each.name, ())) for each in model.free_RVs]
    forward = _to_unconstrained(model)
    shape = values[0].shape[:2]
    rows = [
        np.concatenate([np.ravel(x) for x in forward(*(np.asarray(v[at]) for v in values))]) for at in np.ndindex(shape)
    ]
    function = model.logp_dlogp_function(
        [model.rvs_to_values[variable] for variable in model.free_RVs], ravel_inputs=True
    )
    function.set_extra_values({})

    scales, angles = list[int](), list[int]()
    for variable, where in coordinates_of(model).items():
        own, transform = range(where.start, where.stop), model.rvs_to_transforms[variable]
        scales += own if transform is not None and len(own) <= 6 else []
        angles += own if isinstance(transform, CircularTransform) else []

    # PyMC repeats an angle's density without end, so one turn of it is stretched over the whole line.
    def gradient(points: Array) -> tuple[Array, Array]:
        at, share = np.array(points, order="C"), np.tanh(points[:, angles])
        at[:, angles], stretch = np.pi * share, np.pi * (1 - share**2)
        log_density, slopes = map(np.array, zip(*(function(point) for point in at), strict=True))
        slopes[:, angles] = slopes[:, angles] * stretch - 2 * share
        with np.errstate(divide="ignore"):
            return rejecting(log_density + np.log(stretch).sum(axis=1)), slopes

    statistics = draws.get("sample_stats", {})
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else 0
    points, (terms, flat) = np.array(rows).reshape(*shape, -1), priors_of(model)
    points[..., angles] = np.arctanh(points[..., angles] / np.pi)
    return NativePosterior(
        points, lambda at: gradient(at)[0], gradient, tuple(scales), divergences, _warnings(model), flat, terms
    )


def _in_order(draws: Any, dims: Sequence[str | None]) -> Array:
    """Bambi, or a user, may have moved the axes."""
    return draws.transpose("chain", "draw", *(dims if {*dims} <= {*draws.dims} else ()), ...).values


def bambi_posterior(model: Any, draws: Any) -> NativePosterior:
    """A fit has lost the group offsets, and its intercept is moved. Bambi undoes both for its own likelihoods."""
    if model.backend is None or "posterior" not in getattr(draws, "children", ()):
        raise StudyError("A Bambi model needs its fit.", "Call log_evidence(model, model.fit()).")
    try:
        restored = model._re_center_intercept(draws)
    except KeyError as error:
        raise StudyError(f"The draws lack {error.args[0]}.", "Pass the fit of this model.") from None
    return native_posterior(model.backend.model, restored)


def _check_usable(model: Any, draws: Any) -> None:
    if "posterior" not in getattr(draws, "children", ()):
        raise StudyError("A PyMC model needs its draws.", "Call log_evidence(model, pm.sample(...)).")
    if discrete := [variable.name for variable in model.discrete_value_vars]:
        raise StudyError(
            f"{listing(discrete)} is discrete, and a bridge needs a density.",
            "Marginalise it, or write a study with a finite prior.",
        )
    if missing := [variable.name for variable in model.free_RVs if variable.name not in draws["posterior"]]:
        cure = "Pass the draws of this model, with every free variable. For a Bambi fit, pass the Bambi model itself."
        raise StudyError(f"The draws lack {listing(missing)}.", cure)
    computed = [variable for variable in ancestors([model.logp()]) if variable.owner or variable in model.value_vars]
    if any(getattr(variable, "dtype", "") == "float32" for variable in computed):
        raise StudyError(
            "The model computes in single precision, which loses digits of the evidence.",
            "Use floatX=float64, and float64 data.",
        )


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
