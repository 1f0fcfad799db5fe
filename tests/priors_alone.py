"""For the tests of hand-written priors, each of which is a model without data."""

import numpy as np

from crossbayes.inference.hand_written.integrals import log_integral
from crossbayes.inference.hand_written.normalising import prior_mass


def possible_points(port):
    points = np.random.default_rng(0).uniform(-1, 1, (32, len(port.outline.bounded)))
    return points[np.isfinite(port.evaluate(points))]


def measured(port, precision=0.01):
    return prior_mass(port, possible_points(port), precision, np.random.default_rng(0))


def assert_is(estimate, want, most=0.02):
    assert estimate.reliable, estimate.reason
    assert abs(estimate.value - want) < 5 * estimate.error + 1e-7
    assert estimate.error < most


def log_evidence_alone(port):
    """The integral of the library's whole density, over the mass that was found for it. None if that is flagged."""
    mass = measured(port, 0.1)
    if mass.improper or not mass.log_mass.reliable:
        return None
    with np.errstate(all="ignore"):
        return log_integral(port.evaluate, possible_points(port)[:4], 0.1, np.random.default_rng(1)) - mass.log_mass
