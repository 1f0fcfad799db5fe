"""Chooses which parameters of a region are bounded by which.

In a < b, the later one is written as the earlier plus a distance. If the data pin b a thousand times more tightly than
a, that distance must follow a along a thin, curved ridge. With the tighter parameter first there is no ridge.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.reference.interpreter import parameters_at
from crossbayes.inference.search.starts import Terrain
from crossbayes.inference.search.survey import survey
from crossbayes.models.ir.model import Hypothesis
from crossbayes.models.language.expressions import Name
from crossbayes.models.passes.lower import lower

_UNLIKE = 8.0  # a ratio of widths; below it, hypotheses had better go on sharing one program
_POINTS = 200


def tightest_first(hypothesis: Hypothesis, values: Mapping[str, Array]) -> Hypothesis:
    """The same hypothesis, with its definitions in another order if that is needed."""
    model = hypothesis.model
    related = set() if hypothesis.region is None else model.parameters_in(hypothesis.region)
    names = [
        n for n, p in model.parameters.items() if n in related and hypothesis.free_elements(n) and not p.family.finite
    ]
    if len(names) < 2 or not (widths := _widths(replace(hypothesis, region=None), values, names)):
        return hypothesis
    if not any(widths[earlier] > _UNLIKE * widths[later] for i, earlier in enumerate(names) for later in names[i:]):
        return hypothesis
    needed = [model.ancestors([Name(name)]) for name in sorted(names, key=widths.__getitem__)]
    order = [name for each in (*needed, model.definitions) for name in model.definitions if name in each]
    reordered = replace(hypothesis, model=replace(model, definitions={name: model.definitions[name] for name in order}))
    # Solved for another unknown, an inequality may no longer make a bound.
    return hypothesis if any(cell.leftover for cell in lower([reordered], values)[hypothesis.name]) else reordered


def _widths(whole: Hypothesis, values: Mapping[str, Array], names: list[str]) -> dict[str, float] | None:
    """Of each one's tightest element, in the posterior without the region. The seed has no say in a program."""
    rng, cells = np.random.default_rng(0), lower([whole], values)[whole.name]
    if not cells or not (found := survey(Terrain(cells[0]), rng)).has_peak:
        return None
    drawn = parameters_at(found.cell, found.near_posterior(_POINTS, rng))
    quartiles = {name: np.quantile(drawn[name].reshape(-1, _POINTS), [0.25, 0.75], axis=1) for name in names}
    return {name: float((high - low)[whole.free_elements(name)].min()) for name, (low, high) in quartiles.items()}
