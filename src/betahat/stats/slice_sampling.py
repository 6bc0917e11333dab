"""Slice sampling, which draws every parameter that has no conjugate form."""

import math
from collections.abc import Callable

import numpy as np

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
