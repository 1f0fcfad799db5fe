"""The draws of a fit that cmdstanpy has made, with its program and data."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.backends.native import NativePosterior, check_observed
from crossbayes.backends.ports import Port
from crossbayes.backends.stan.hand_written.port import StanPort
from crossbayes.backends.stan.hand_written.reading import quiet, whole_source
from crossbayes.errors import Place, StudyError


def _data_of(data: Any) -> dict[str, Array]:
    try:
        given = data if isinstance(data, Mapping | None) else json.loads(Path(data).read_bytes())
        return {name: np.asarray(value) for name, value in (given or {}).items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise StudyError(f"The data cannot be read: {error}", "Pass a mapping, or a JSON file, as data=.") from None


def _values(fit: Any, names: list[str]) -> Batch:
    return {name: np.moveaxis(fit.stan_variable(name), 0, -1) for name in names}


def native_posterior(model: Any, fit: Any, data: Any, observed: tuple[str, ...] | None) -> NativePosterior:
    if model.stan_file is None:
        raise StudyError("The Stan program's text is needed, to measure its prior.", "Give CmdStanModel a stan_file.")
    file, folders = Path(model.stan_file), model._stanc_options.get("include-paths", [])
    source = whole_source(file.read_text(encoding="utf-8"), file, folders=tuple(map(str, np.atleast_1d(folders))))
    port = StanPort(Port(file.name, "stan", file, source, _data_of(data), observed), quiet)
    check_observed(observed or (), [*port.data, *port.declared])
    names = [name for name in port.declared if name in fit.metadata.stan_vars]
    empty = {name: np.zeros((0, fit.chains * fit.num_draws_sampling)) for name in port.declared if name not in names}
    try:
        points = port.unconstrain(_values(fit, names) | empty)
    except ValueError:
        raise StudyError(
            "The fit has other parameters.", "Pass the model and the data of this fit.", Place(str(file))
        ) from None
    _check_belongs(port, points, fit.method_variables()["lp__"].T.ravel())
    with tempfile.TemporaryDirectory() as folder:
        if not np.isfinite(points).all():
            fit = _continued(model, fit, port, points, folder)
            points = port.unconstrain(_values(fit, names) | empty)
        return NativePosterior.of(port, points.reshape(fit.chains, -1, points.shape[1]), int(fit.divergences.sum()))


def _check_belongs(port: StanPort, points: Array, recorded: Array) -> None:
    """lp__ lacks a constant at most, unless a unit vector's length was in it."""
    if any(each.constraint == "UnitVector" for each in port.declared.values()):
        return
    some = np.flatnonzero(np.isfinite(points).all(axis=1))[:: max(len(points) // 200, 1)]
    gaps = port.evaluate(points[some]) - recorded[some] if len(some) else np.zeros(1)
    # A few are far off where rounded draws lie next to a bound.
    if not np.ptp(np.quantile(gaps, [0.05, 0.95], method="nearest")) < 0.05 + 1e-4 * np.abs(recorded).max():
        cause = "The program and data do not give the fit's own lp__."
        raise StudyError(cause, "Pass the model and the data of this fit.")


def _continued(model: Any, fit: Any, port: StanPort, points: Array, folder: str) -> Any:
    """Draws with too few digits may break a constraint. Then the chains go on, already tuned, with every digit."""
    by_chain = points.reshape(fit.chains, -1, points.shape[1])
    last = np.array([own[np.isfinite(own).all(axis=1)][-1:].sum(axis=0) for own in by_chain])
    first = port.library.constrain(last, list(port.declared))
    return model.sample(
        data=port.data,
        chains=fit.chains,
        inits=[{name: value[..., chain] for name, value in first.items()} for chain in range(fit.chains)],
        metric=fit.metric_type,
        inv_metric=list(fit.inv_metric),
        step_size=fit.step_size.tolist(),
        adapt_engaged=False,
        iter_warmup=0,
        iter_sampling=fit.num_draws_sampling,
        seed=1,
        sig_figs=17,
        output_dir=folder,
        show_progress=False,
    )
