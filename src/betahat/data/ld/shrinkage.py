"""Turning a block of sample correlations into the block that is stored: shrunk, rounded and positive definite."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

from betahat.arrays import Floats
from betahat.data.ld.blocks import LDBlock, quantise
from betahat.kernels import UNIT
from betahat.kernels.lapack import factorise

POPULATION_SIZE = 11418
"""The effective population size Ne that HapMap's genetic map assumes for Europeans."""

_LEAST_RIDGE = 2.0**-12
_RIDGES = (0.0, *(_LEAST_RIDGE * 2**doublings for doublings in range(13)))
"""The ridges to try, in order. The last is 1, which always succeeds."""
_MARGIN = 2
"""The least eigenvalue that a stored block must exceed, in stored units, to cover the rounding in the test."""


def ld_scores(correlation: NDArray[Any], people: float) -> Floats:
    """Each variant's Σ r², less the (1 − r²)/(m − 2) that sampling m people adds to each term."""
    squares = np.einsum("jk,jk->j", correlation, correlation).astype(float)
    return squares - (len(correlation) - squares) / (people - 2)


def decay_per_cm(people: float) -> float:
    """The rate ρ/2m at which the shrinkage's weights fall, for a panel of m people."""
    return 4 * POPULATION_SIZE / 100 / (2 * people)


def shrunk(correlation: NDArray[Any], variance: Floats, cm: Floats, people: float) -> NDArray[Any]:
    """Wen and Stephens's (2010) estimate, in place. `variance` is that of each variant's 0/1 haplotypes.

    For m people, with ρ = 4 Ne × distance in Morgans and H = Σ 1/i over i < 2m,

        Σ̂ = (1 − θ)² Σ ∘ exp(−ρ/2m) + (θ/2)(1 − θ/2) I        θ = 1/(2mH + 1).

    The weights are themselves a correlation matrix and none is cut off, so the result is positive definite.
    """
    harmonic_sum = digamma(2 * people) + np.euler_gamma
    theta = 1 / (2 * people * harmonic_sum + 1)
    kept_variance = (1 - theta) ** 2 * variance
    scale = np.sqrt(kept_variance / (kept_variance + theta / 2 * (1 - theta / 2))).astype(correlation.dtype)
    place = ((cm - cm[0]) * decay_per_cm(people)).astype(correlation.dtype)

    # One scratch matrix serves every step, since a block can be large.
    scratch = np.subtract.outer(place, place)
    np.copysign(scratch, -1, out=scratch)
    correlation *= np.exp(scratch, out=scratch)
    correlation *= np.outer(scale, scale, out=scratch)
    np.fill_diagonal(correlation, 1)
    return correlation


def stored(correlation: NDArray[Any]) -> tuple[LDBlock, float]:
    """(1 − ε) R + ε I as integers, and the least ε among 0 and the powers of two that leaves it positive definite."""
    for ridge in _RIDGES:
        block = quantise(correlation * (1 - ridge) if ridge else correlation)
        np.fill_diagonal(block, UNIT)
        trial = block.astype(np.float32)
        np.fill_diagonal(trial, UNIT - _MARGIN)
        if factorise(trial):
            break
    return block, ridge


def repaired(correlation: NDArray[Any]) -> tuple[LDBlock, float]:
    """A block for correlations that may be far from positive definite, and the most that any of them changed.

    A ridge that was large enough would weaken every correlation, so negative eigenvalues are raised to about 0 first.
    """
    nearest = correlation
    if not factorise((correlation + _LEAST_RIDGE * np.eye(len(correlation))).astype(np.float32)):
        values, vectors = np.linalg.eigh(correlation)
        factor = vectors * np.sqrt(values.clip(_LEAST_RIDGE))
        factor /= np.linalg.norm(factor, axis=1, keepdims=True)
        nearest = factor @ factor.T
    block, _ = stored(nearest)
    return block, float(np.abs(block / UNIT - correlation).max())
