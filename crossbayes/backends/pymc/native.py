"""The draws of a PyMC or Bambi model that someone has sampled, and a file's density at given values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms

from crossbayes.arrays import Array
from crossbayes.backends.native import NativePosterior, NativeScores, Probes
from crossbayes.backends.ports import Port
from crossbayes.backends.protocol import rejecting
from crossbayes.backends.pymc.port import PyMCPort, builder, to_unconstrained
from crossbayes.backends.python_files import users_code
from crossbayes.errors import StudyError, listing


def native_posterior(model: Any, draws: Any, observed: tuple[str, ...] | None) -> NativePosterior:
    if "posterior" not in getattr(draws, "children", ()):
        raise StudyError("A PyMC model needs its draws.", "Call log_evidence(model, pm.sample(...)).")
    port, posterior = PyMCPort(model, observed), draws["posterior"]
    if missing := [name for name in port.outline.layout if name not in posterior]:
        cure = "Pass the draws of this model, with every free variable. For a Bambi fit, pass the Bambi model itself."
        raise StudyError(f"The draws lack {listing(missing)}.", cure)
    values = {name: _in_order(posterior[name], model.named_vars_to_dims.get(name, ())) for name in port.outline.layout}
    points = port.unconstrain({name: np.moveaxis(np.concatenate(value), 0, -1) for name, value in values.items()})
    statistics = draws.get("sample_stats", {})
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else 0
    return NativePosterior.of(port, points.reshape(posterior.sizes["chain"], -1, points.shape[1]), divergences)


def _in_order(draws: Any, dims: Sequence[str | None]) -> Array:
    """Bambi, or a user, may have moved the axes."""
    return draws.transpose("chain", "draw", *(dims if {*dims} <= {*draws.dims} else ()), ...).values


def bambi_posterior(model: Any, draws: Any, observed: tuple[str, ...] | None) -> NativePosterior:
    """A fit has lost the group offsets, and its intercept is moved. Bambi undoes both for its own likelihoods."""
    if model.backend is None or "posterior" not in getattr(draws, "children", ()):
        raise StudyError("A Bambi model needs its fit.", "Call log_evidence(model, model.fit()).")
    try:
        restored = model._re_center_intercept(draws)
    except KeyError as error:
        raise StudyError(f"The draws lack {error.args[0]}.", "Pass the fit of this model.") from None
    return native_posterior(model.backend.model, restored, observed)


def native_scores(port: Port, probes: Probes) -> NativeScores:
    with users_code(port.file):
        model = builder(port)(port.data)
        plain = remove_value_transforms(model)
        start = plain.initial_point()
        sizes = {variable.name: start[variable.name].size for variable in model.free_RVs}
        if (values := probes.matching(sizes)) is None:
            return NativeScores(sizes, None)
        log_density, forward = (
            plain.compile_fn(
                pt.as_tensor(plain.logp(jacobian=False)), inputs=plain.value_vars, on_unused_input="ignore"
            ),
            to_unconstrained(model),
        )
        scores = []
        for i in range(probes.count):
            point = {name: values[name][..., i].reshape(start[name].shape).astype(start[name].dtype) for name in sizes}
            # A transform may narrow the support, which the density alone does not show.
            reachable = not any(np.isnan(x).any() for x in forward(*point.values()))
            scores.append(log_density(point) if reachable else -np.inf)
        return NativeScores(sizes, rejecting(np.array(scores)))
