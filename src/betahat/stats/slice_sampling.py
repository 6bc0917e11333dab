"""Slice sampling, which draws every parameter that has no conjugate form."""

import math
from collections.abc import Callable

import numpy as np

_REFLECTED_SHARE = 0.85
"""This share of overrelaxed steps are reflections. The rest keep a value from swinging between two points for ever."""
_BISECTIONS = 6
"""The ends of a slice are found to within 1/2⁶ of an interval that holds it."""

_NARROWEST = 1e-12
"""If the interval shrinks to this width with no proposal accepted, the value stays where it is."""


def slice_draw(
    log_density: Callable[[float], float], x: float, low: float, high: float, rng: np.random.Generator
) -> float:
    """Take one slice-sampling step from `x` by shrinking the interval (low, high) towards it (Neal 2003)."""
    level = log_density(x) + math.log(1 - rng.random())
    while high - low > _NARROWEST:
        proposal = low + (high - low) * rng.random()
        if log_density(proposal) >= level:
            return proposal
        if proposal < x:
            low = proposal
        else:
            high = proposal
    return x


def slice_draw_nearby(log_density: Callable[[float], float], width: float, rng: np.random.Generator) -> float:
    """Take one step from 0, for a value with no bounds. The first interval lies at random, to keep the step exact."""
    low = -width * rng.random()
    return slice_draw(log_density, 0.0, low, low + width, rng)


def overrelaxed_draw(
    log_density: Callable[[float], float], x: float, low: float, high: float, rng: np.random.Generator
) -> float:
    """Step to the mirror image of `x` in the slice (Neal 2003, section 6).

    A value that can move only a little at a time then tends to keep its direction, and needs about half as many steps.
    """
    if rng.random() > _REFLECTED_SHARE:
        return slice_draw(log_density, x, low, high, rng)
    level = log_density(x) - rng.exponential()
    while log_density(middle := (low + high) / 2) < level:
        if not low < middle < high:
            return x
        low, high = (low, middle) if x < middle else (middle, high)
    left, right, width = low, high, high - low
    for _ in range(_BISECTIONS):
        width /= 2
        left += width * (log_density(left + width) < level)
        right -= width * (log_density(right - width) < level)
    mirror = left + right - x
    return mirror if low < mirror < high and log_density(mirror) >= level else x
