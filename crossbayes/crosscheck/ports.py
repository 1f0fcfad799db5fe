"""The density level for hand-written programs: the ports of one model against each other, with no spec."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.processes.engines import Engine
from crossbayes.crosscheck.checks import Check
from crossbayes.crosscheck.density import describe_gap, points_in
from crossbayes.crosscheck.derivatives import check_gradient
from crossbayes.inference.hand_written.problems import OpenPort, PortProblem, ProgramProblem

_POINTS = 32
_LIMIT, _SHARE = 1e-6, 1e-9  # the second is of the density's own size


def sizes_of(port: OpenPort) -> dict[str, int]:
    outline = port.cell.outline
    return {name: size for name in outline.layout if (size := math.prod(outline.shapes[name]))}


def check_ports(problem: ProgramProblem, engines: Mapping[str, Engine], depth: int) -> list[Check]:
    """Ports with other parameters are left to the levels of the posterior and the evidence."""
    ports = {name: problem.on(engine) for name, engine in engines.items() if problem.is_for(name)}
    points = {
        name: points_in(each.parts()[0], depth * _POINTS, each.rng("check", name)) for name, each in ports.items()
    }
    checks = [
        check_gradient(name, each.model(), problem.name, points[name][:8], 0.0)
        for name, each in ports.items()
        if each.port.cell.dimension
    ]
    pairs = [
        _compared(ports[one], ports[other], points[one], points[other])
        for one, other in combinations(ports, 2)
        if sizes_of(ports[one].port) == sizes_of(ports[other].port)
    ]
    failures = Counter(name for check in pairs if not check.passed for name in check.backends)
    return checks + [check if check.passed else _with_blame(check, failures) for check in pairs]


def _with_blame(check: Check, failures: Mapping[str, int]) -> Check:
    """The one that differs from more of the others; both if that cannot be told."""
    first, second = sorted(check.backends, key=lambda name: -failures[name])
    blamed = (first,) if failures[first] > failures[second] else (first, second)
    return replace(check, blamed=blamed, message=f"{first} differs from {second} {check.message}")


def _at_the_values_of(source: PortProblem, points: Array, target: PortProblem) -> Array:
    """The target's log density, which is -inf at values that it cannot reach."""
    if not points.shape[1]:
        return target.model().density(points)
    values, shapes = source.model().values(points), target.port.cell.outline.shapes
    given = {
        name: values.get(name, np.zeros(0)).reshape(*shapes[name], len(points)) for name in target.port.cell.layout
    }
    own = target.model().unconstrain(given)
    reached = np.isfinite(own).all(axis=1)
    again = target.model().values(own := np.where(reached[:, None], own, 0))
    for name, value in given.items():
        reached &= np.isclose(again[name], value, rtol=1e-6, atol=1e-9).reshape(-1, len(points)).all(axis=0)
    return np.where(reached, target.model().density(own), -np.inf)


def _compared(one: PortProblem, other: PortProblem, here: Array, there: Array) -> Check:
    # Each is scored through its own inverse, so that values that round onto a bound are lost to both alike.
    first, second = (
        np.concatenate([_at_the_values_of(one, here, each), _at_the_values_of(other, there, each)])
        for each in (one, other)
    )
    higher = np.maximum(first, second)
    counted = np.isfinite(higher) & (higher >= higher.max() - 200 - 20 * one.port.cell.dimension)
    gaps, sizes = first[counted] - second[counted], higher[counted]
    masses = one.port.mass.log_mass - other.port.mass.log_mass
    offset = float(np.median(gaps)) if np.isfinite(gaps).all() and len(gaps) else 0.0
    allowed = 6 * masses.stated_error
    gaps, limits = gaps - np.clip(offset, -allowed, allowed), _LIMIT + _SHARE * np.abs(sizes)
    opening = ("density", "ports", one.name, (one.port.cell.port.name, other.port.cell.port.name))
    if not len(gaps):
        return Check(*opening, 0.0, _LIMIT, True)
    worst = int(np.argmax(np.abs(gaps) / limits))
    if abs(gaps[worst]) <= limits[worst]:
        return Check(*opening, abs(gaps[worst]), limits[worst], True)
    how, cause = describe_gap(np.abs(gaps) if np.ptp(np.sign(gaps)) == 0 else gaps, limits, sizes)
    return Check(*opening, abs(gaps[worst]), limits[worst], False, (), f"{how}. Likely cause: {cause}.")
