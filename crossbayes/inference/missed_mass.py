"""Accounts for modes that somebody has found, and that an estimator never came near."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.protocol import Model
from crossbayes.backends.reference.interpreter import parameters_at
from crossbayes.evidence.estimate import Estimate, shares
from crossbayes.evidence.modes import Mode
from crossbayes.evidence.reasons import Reason
from crossbayes.inference.fits import Sample
from crossbayes.inference.problem import Part
from crossbayes.inference.search.survey import NEEDS_A_CHAIN, Survey
from crossbayes.models.ir.coordinates import unconstrain

_LAPLACE_HOLDS_UP_TO = 5  # dimensions; with more, the joint mode of a hierarchy lies far from its mass


def with_mass_elsewhere(estimate: Estimate, log_masses: Sequence[float]) -> Estimate:
    """Their share is added to the error, and flags the estimate if it is large."""
    missed = float(shares([estimate.value, *log_masses])[1:].sum())
    reason = Reason("missed_mass", "the posterior has separated modes, and they were not all visited")
    widened = Estimate(estimate.value, math.hypot(estimate.error, missed), estimate.reason)
    return widened.flagged(reason if missed > NEEDS_A_CHAIN else None)


def unvisited(found: Survey, model: Model, points: Array, chains_begun: int) -> list[float]:
    """The log masses of the survey's modes that no draw came near. So many chains began where it said."""
    dimension = points.shape[1]
    if len(found.modes) < 2:
        return []
    drawn = np.nan_to_num(unconstrain(found.cell, model.values(points)))

    def is_visited(mode: Mode, share: float) -> bool:
        if not mode.settled:
            return bool(((mode.point >= drawn.min(axis=0)) & (mode.point <= drawn.max(axis=0))).all())
        began_there = dimension > _LAPLACE_HOLDS_UP_TO and share * chains_begun > 1
        return began_there or bool(mode.distance(drawn).min() < math.sqrt(dimension) + 2)

    return [mode.log_mass for mode, share in zip(found.modes, found.shares, strict=True) if not is_visited(mode, share)]


def unseen_in_other_form(part: Part, visited: Callable[[], Sample | None]) -> list[float]:
    """The log masses of the modes that show only in the other form of a hierarchy, and lie outside what was visited.

    Effects that shrink to their mean have no mode when centred, only a funnel; and then are a plain peak non-centred.
    """
    other = part.in_form(replace(part.form, noncentred=not part.form.noncentred))
    if part.cell.dimension > _LAPLACE_HOLDS_UP_TO or other.cell.program == part.cell.program:
        return []
    if not (modes := [mode for mode in other.survey.modes if mode.settled]) or not (sample := visited()):
        return []
    peaks = parameters_at(other.cell, np.array([mode.point for mode in modes]))
    outside = np.zeros(len(modes), dtype=bool)
    for name, seen in sample.parameters.items():
        beyond = (peaks[name] < seen.min(axis=-1, keepdims=True)) | (peaks[name] > seen.max(axis=-1, keepdims=True))
        outside |= beyond.reshape(-1, len(modes)).any(axis=0)
    return [mode.log_mass for mode, is_outside in zip(modes, outside, strict=True) if is_outside]
