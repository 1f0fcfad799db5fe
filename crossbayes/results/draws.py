"""A fit's posterior as equally weighted draws, and as an ArviZ object."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.inference.fits import Fit, Sample
from crossbayes.models.language.shapes import Shape
from crossbayes.results.summaries import quantities, reported

_RESAMPLED = 4000


def equal_draws(fit: Fit, rng: np.random.Generator) -> Sample:
    """The chains as they are, if there is one set of them; otherwise one chain drawn by weight from all cells."""
    (_, _, first), *others = fit.posteriors
    if not others and first.chains and first.weights.all():
        return first
    weights = np.concatenate([share * sample.weights for share, _, sample in fit.posteriors])
    chosen = rng.permutation(
        np.searchsorted(np.cumsum(weights), (np.arange(_RESAMPLED) + 0.5) / _RESAMPLED * weights.sum())
    )
    parameters: Batch = {
        name: np.concatenate([s.parameters[name] for _, _, s in fit.posteriors], axis=-1)[..., chosen]
        for name in first.parameters
    }
    return Sample(parameters, np.full(_RESAMPLED, 1 / _RESAMPLED))


def _dataset(variables: Mapping[str, tuple[Shape, Array]], leading: tuple[str, ...]) -> Any:
    import xarray

    arrays, coordinates = {}, dict[str, Any]()
    for name, (shape, value) in variables.items():
        name = f"{name}_" if name in ("chain", "draw") else name.strip("`").replace("/", "_")  # a slash marks a group
        dims = [f"{name}_dim_{axis}" for axis in range(len(shape.dims))]
        arrays[name] = (*leading, *dims), value
        coordinates |= {dim: np.arange(size) for dim, size in zip((*leading, *dims), value.shape, strict=True)}
        coordinates |= {dim: list(axis.labels) for dim, axis in zip(dims, shape.axes, strict=True) if axis.labels}
    return xarray.Dataset(arrays, coordinates)


def data_tree(fit: Fit, values: Mapping[str, Array], rng: np.random.Generator, predictive: Mapping[str, Batch]) -> Any:
    """`predictive` holds outcomes by ArviZ's name for their group."""
    import xarray

    model, sample = fit.hypothesis.model, equal_draws(fit, rng)
    shapes = {name: model.definitions[name].shape for name in reported(fit.hypothesis)}
    chains = max(sample.chains, 1)
    drawn = {
        name: (shape, quantities(model, values, sample, [name]).T.reshape(chains, -1, *shape.dims))
        for name, shape in shapes.items()
    }
    groups = {"posterior": _dataset(drawn, ("chain", "draw"))}
    groups["observed_data"] = _dataset(
        {name: (Shape.of(values[name].shape), values[name]) for name in model.likelihoods}, ()
    )
    if sample.chains and (run := fit.posteriors[0][1].chains):
        statistics: dict[str, Array] = {"diverging": run.diverging, "n_steps": run.steps, "energy": run.energy}
        groups["sample_stats"] = _dataset(
            {name: (Shape(), value) for name, value in statistics.items()}, ("chain", "draw")
        )
    for group, outcomes in predictive.items():
        groups[group] = _dataset(
            {name: (Shape.of(x.shape[:-1]), np.moveaxis(x, -1, 0)[None]) for name, x in outcomes.items()},
            ("chain", "draw"),
        )
    return xarray.DataTree.from_dict(groups)
