"""From comparisons to verdicts, at one false-alarm rate for the whole run.

A comparison raises an alarm past a Bonferroni limit that gives each level an equal part of FIRST_RATE. The alarm
counts if fresh draws show the same difference, in the same direction, at CONFIRMING_RATE.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from crossbayes.crosscheck.checks import Check
from crossbayes.crosscheck.comparisons import Comparison

FIRST_RATE = 0.03
CONFIRMING_RATE = 0.005

type Alarms = dict[object, dict[str, float]]  # by comparison and subject, the direction


def _limits(comparisons: Sequence[Comparison]) -> list[float]:
    counts = Counter[str]()
    for comparison in comparisons:
        counts[comparison.level] += len(comparison.subjects)
    return [float(-stdtrit(each.dof, FIRST_RATE / len(counts) / counts[each.level] / 2)) for each in comparisons]


def raised(comparisons: Sequence[Comparison]) -> Alarms:
    alarms: Alarms = {}
    for comparison, limit in zip(comparisons, _limits(comparisons), strict=True):
        z = comparison.z
        if over := {comparison.subjects[i]: float(np.sign(z[i])) for i in np.flatnonzero(np.abs(z) > limit)}:
            alarms[comparison.key] = over
    return alarms


def verdicts(
    comparisons: Sequence[Comparison], alarms: Alarms, confirming: Sequence[Comparison], wrong: Collection[str] = ()
) -> list[Check]:
    """`confirming` are the comparisons made again, with fresh draws wherever there was an alarm.

    `wrong` are the backends whose density is known to be, which explains any difference from them.
    """
    again = {comparison.key: comparison for comparison in confirming}
    count = sum(len(subjects) for subjects in alarms.values())
    outcomes = []
    for first, limit in zip(comparisons, _limits(comparisons), strict=True):
        comparison, z = first, np.abs(first.z)
        if first.key in alarms and first.key in again:
            comparison, limit = again[first.key], float(-stdtrit(first.dof, CONFIRMING_RATE / min(count, 3)))
            z = comparison.z * [alarms[first.key].get(subject, 0) for subject in comparison.subjects]
        worst = int(np.argmax(z))
        outcomes.append((comparison, worst, max(float(z[worst]), 0.0), limit))
    failed = [comparison for comparison, _, z, limit in outcomes if z > limit]
    return [_check(*outcome, failed, wrong) for outcome in outcomes]


def _odd_ones(comparison: Comparison, failed: Sequence[Comparison]) -> tuple[str, ...]:
    """Of a pair, the one that also fails on its own or against more of the others; both if that cannot be told."""
    counts: Mapping[str, int] = Counter(
        backend for other in failed for backend in other.backends if other.hypothesis == comparison.hypothesis
    )
    most = max(counts[backend] for backend in comparison.backends)
    return tuple(backend for backend in comparison.backends if counts[backend] == most)


def _check(
    comparison: Comparison, worst: int, z: float, limit: float, failed: Sequence[Comparison], wrong: Collection[str]
) -> Check:
    opening = (comparison.level, comparison.test, comparison.hypothesis, comparison.backends, z, limit)
    if z <= limit:
        return Check(*opening, True)
    blamed = tuple(backend for backend in comparison.backends if backend in wrong) or _odd_ones(comparison, failed)
    first, *others = sorted(comparison.backends, key=lambda backend: backend not in blamed)
    gap = comparison.differences[worst] * (1 if first == comparison.backends[0] else -1)
    who = f"{first} differs from {others[0]}" if others else f"{first} is off"
    message = (
        f"{who} in {comparison.subjects[worst]} by {gap:.3g}, which is {z:.3g} standard errors"
        f"{', also on fresh draws' if comparison.sources else ''}. Likely cause: {comparison.cause}."
    )
    return Check(*opening, False, blamed, message)
