"""The density level, continued: each backend's Jacobian and gradient against finite differences of its own values."""

import numpy as np

from crossbayes.backends.protocol import Model
from crossbayes.models.program import Cell
from crossbayes.models.spec import Array
from crossbayes.runners.agreement.checks import Check

_STEP = 1e-4
_BEYOND_ANY_LOG = 750
_EPSILON = np.finfo(float).eps


def check_jacobian(backend: str, model: Model, cell: Cell, hypothesis: str, points: Array) -> Check:
    """Each draw depends on earlier ones only, so the determinant is a product over the draws."""
    moves, blocks = list[Array](), []
    for draw in cell.program.draws:
        axes = np.eye(cell.dimension)[cell.layout[draw.name]] if draw.prior.family == "Dirichlet" else None
        if axes is None:  # its elements do not depend on each other, so one step moves them all
            axes = np.zeros((1, cell.dimension))
            axes[0, cell.layout[draw.name]] = 1
        if axes.any():
            blocks.append((draw, slice(len(moves), len(moves) + len(axes))))
            moves += list(axes)
    steps = _STEP * np.array(moves)[:, None] * np.where(np.abs(points) > _BEYOND_ANY_LOG, np.abs(points), 1)
    ahead, behind = (model.values((points + sign * steps).reshape(-1, cell.dimension)) for sign in (1, -1))
    expected, limit = np.zeros(len(points)), np.full(len(points), 1e-6 * (1 + cell.dimension))
    with np.errstate(all="ignore"):
        for draw, rows in blocks:
            high, low = (x[draw.name].reshape(-1, len(moves), len(points))[:, rows] for x in (ahead, behind))
            if draw.prior.family == "Dirichlet":
                expected += np.linalg.slogdet(np.moveaxis((high - low)[:-1], -1, 0) / (2 * _STEP))[1]
            else:
                expected += np.log(np.abs(high - low)[:, 0] / (2 * steps[rows.start].T[cell.layout[draw.name]])).sum(
                    axis=0
                )
                limit += (4 * _EPSILON * np.abs(high) / np.abs(high - low))[:, 0].sum(axis=0)
        density = model.density(points)
        gaps, limit = model.evaluate(points) - density - expected, limit + 1e-13 * np.abs(density)
    return _verdict("jacobian", backend, hypothesis, gaps, limit, "log Jacobian", "a missing or extra Jacobian term")


def check_gradient(backend: str, model: Model, hypothesis: str, points: Array, rounding: float) -> Check:
    """Along the lines between the points, which have the posterior's own scale. Two step sizes show the error."""
    directions = (np.roll(points, 1, axis=0) - points) / np.sqrt(points.shape[1])
    log_density, gradient = model.gradient(points)
    offsets = 10 * _STEP * np.array([1, -1, 2, -2])[:, None, None] * directions
    near, back, far, far_back = model.evaluate((points + offsets).reshape(-1, points.shape[1])).reshape(4, -1)
    with np.errstate(all="ignore"):
        slope, rougher = (near - back) / (20 * _STEP), (far - far_back) / (40 * _STEP)
        bend = np.abs(far + far_back - 4 * (near + back) + 6 * log_density) / (10 * _STEP)  # large across a kink
        size = np.abs(gradient * directions).sum(axis=1)
        limit = 1e-4 * (1 + size) + 3 * np.abs(slope - rougher) + bend + rounding / _STEP
        gaps = np.nan_to_num((gradient * directions).sum(axis=1), nan=np.inf) - slope
    return _verdict(
        "gradient", backend, hypothesis, gaps, limit, "gradient", "a wrong derivative, which slows the sampler"
    )


def _verdict(test: str, backend: str, hypothesis: str, gaps: Array, limit: Array, what: str, cause: str) -> Check:
    with np.errstate(invalid="ignore"):
        usable = np.isfinite(limit) & ~np.isnan(gaps)
        worst = int(np.argmax(np.where(usable, np.abs(gaps) / limit, -1)))
    if not usable.any() or abs(gaps[worst]) <= limit[worst]:
        return Check("density", test, hypothesis, (backend,), abs(gaps[worst]), limit[worst], True)
    message = (
        f"{backend}'s {what} differs from finite differences by up to {abs(gaps[worst]):.3g}. Likely cause: {cause}."
    )
    return Check("density", test, hypothesis, (backend,), abs(gaps[worst]), limit[worst], False, (backend,), message)
