"""Interval arithmetic: an interval that holds a function's result, given one for each argument."""

import math

type Range = tuple[float, float]

EVERYTHING: Range = (-math.inf, math.inf)
NOT_NEGATIVE: Range = (0.0, math.inf)


def unknown(*arguments: Range) -> Range:
    return EVERYTHING


def of_the_first(first: Range, *others: Range) -> Range:
    return first


def not_negative(*arguments: Range) -> Range:
    return NOT_NEGATIVE


def hull(*parts: Range) -> Range:
    return min(part[0] for part in parts), max(part[1] for part in parts)


def times(left: Range, right: Range) -> Range:
    corners = [a * b if a and b else 0.0 for a in left for b in right]
    return min(corners), max(corners)


def over(top: Range, bottom: Range) -> Range:
    if bottom[0] < 0 < bottom[1]:
        return EVERYTHING
    high, low = (1 / end if end else math.inf if bottom[0] >= 0 else -math.inf for end in bottom)
    return times(top, (low, high))


def absolute(x: Range) -> Range:
    return max(x[0], -x[1], 0.0), max(-x[0], x[1])


def square(x: Range) -> Range:
    near, far = absolute(x)
    return near * near, far * far


def power(base: Range, exponent: Range) -> Range:
    return square(base) if exponent == (2, 2) else NOT_NEGATIVE if base[0] >= 0 else EVERYTHING


def of_a_sum(x: Range) -> Range:
    return (0.0 if x[0] >= 0 else -math.inf), (0.0 if x[1] <= 0 else math.inf)
