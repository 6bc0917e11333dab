"""One block of a study's z-scores as a Gaussian likelihood that tolerates imperfect LD.

For standardised effects t, and with o the variants that the study has,

    z ~ N(Gt, C)        G = diag(√n) R_o·        C = R_oo ∘ O + εI

O_jk = √(min(n_j, n_k)/max(n_j, n_k)) allows for nested samples of unequal size (Zhu 2015). The white noise ε is
learnt: it is whatever the z-scores show in directions where the LD says they cannot vary. Then q = G'C⁻¹z and
A = G'C⁻¹G. A variant that the study lacks still gets evidence through its neighbours, and q always lies in
the range of A, so no fit can diverge.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.data.ld import UNIT, Block
from betahat.data.variants import Floats, Indices
from betahat.kernels.blocks import normalise

Matrix = NDArray[Any]

LEAST_NOISE = 0.001
MOST_NOISE = 1.0
_PRIOR_DIRECTIONS = 4.0
_OUTLYING = 5.0
_MOST_OUTLIERS = 8


class Whitened(NamedTuple):
    """One block of a `Source`, and how well its z-scores agreed with the LD."""

    matrix: Block
    scale: Floats
    z: Floats
    noise: float
    """ε; 0 if the study has none of the block's variants."""
    outliers: Indices


def inverse_factor(covariance: Matrix) -> Matrix:
    """L⁻¹, where LL' = covariance. Halving puts the work into matrix products, which release the GIL."""
    if len(covariance) <= 32:
        return np.linalg.inv(np.linalg.cholesky(covariance))
    half, inverse = len(covariance) // 2, np.zeros_like(covariance)
    inverse[:half, :half] = upper = inverse_factor(covariance[:half, :half])
    below = covariance[half:, :half] @ upper.T
    inverse[half:, half:] = lower = inverse_factor(covariance[half:, half:] - below @ below.T)
    inverse[half:, :half] = -(lower @ below) @ upper
    return inverse


@cache
def _probes() -> Matrix:
    return np.random.default_rng(0).standard_normal((2**14, 15), np.float32)


def _with_noise(covariance: Matrix, noise: float) -> Matrix:
    np.fill_diagonal(covariance, 1 + noise)
    return inverse_factor(covariance)


def _learn_noise(covariance: Matrix, z: Matrix, noise: float) -> tuple[float, Matrix]:
    """Scale ε until the whitened z-scores are no larger than white noise in the directions that ε dominates.

    εL⁻¹L⁻ᵀ picks out those directions; real effects hardly reach them.
    """
    for attempt in range(6):
        whiten = _with_noise(covariance, noise)
        filtered = noise * whiten @ (whiten.T @ np.column_stack([whiten @ z, _probes()[: len(z)]]))
        energy = (filtered**2).sum(axis=0) + _PRIOR_DIRECTIONS
        wanted = float(np.clip(noise * energy[0] / energy[1:].mean(), LEAST_NOISE, MOST_NOISE))
        if 0.5 < wanted / noise < 1.4 or attempt == 5:
            break
        noise = wanted
    return noise, whiten


def _worst_outlier(whiten: Matrix, z: Matrix) -> int | None:
    """A z-score far from what its neighbours predict, and further than an effect of its own could put it."""
    joint = whiten.T @ (whiten @ z)
    surprise = np.abs(joint) / np.sqrt(np.einsum("ij,ij->j", whiten, whiten)) * (np.abs(joint) > 3 * np.abs(z).max())
    return int(surprise.argmax()) if surprise.max() > _OUTLYING else None


def _covariance(rows: Matrix, seen: Indices, n: Floats) -> Matrix:
    covariance = rows.copy() if len(seen) == rows.shape[1] else rows.take(seen, axis=1)
    if n.min() < 0.98 * n.max():
        root = np.sqrt(n).astype(rows.dtype)
        covariance *= np.minimum.outer(root, root) / np.maximum.outer(root, root)
    return covariance


def whiten_block(ld: Block, z: Floats, n: Floats, noise: float, *, exact: bool = False) -> Whitened:
    """The likelihood of one block. `z` is NaN where the study lacks a variant, and `noise` is a first guess at ε.

    With `exact`, ε is taken as given and no z-score is doubted.
    """
    width, real = len(ld), np.float64 if exact else np.float32
    seen, outliers = np.flatnonzero(~np.isnan(z)), []
    if not len(seen):
        return Whitened(UNIT * np.eye(width, dtype=np.int16), np.zeros(width), np.zeros(width), 0.0, seen)
    guess = noise
    while True:
        rows, scores = np.multiply(ld if len(seen) == width else ld[seen], 1 / UNIT, dtype=real), z[seen].astype(real)
        covariance = _covariance(rows, seen, n[seen])
        noise, whiten = (noise, _with_noise(covariance, noise)) if exact else _learn_noise(covariance, scores, guess)
        worst = None if exact or len(outliers) == _MOST_OUTLIERS else _worst_outlier(whiten, scores)
        if worst is None:
            break
        outliers.append(seen[worst])
        seen = np.delete(seen, worst)
    design, response = (whiten * np.sqrt(n[seen]).astype(real)) @ rows, whiten @ scores
    scale = np.empty(width)
    ridge = 0.0 if exact else 0.7 * np.sqrt(width) / UNIT  # Above the spectral norm of the rounding errors.
    matrix = normalise((design.T @ design).astype(np.float32, copy=False), np.empty((width, 0)), 1e-6, ridge, scale)
    pull = (response @ design) / np.where(scale > 0, scale, np.inf)
    return Whitened(matrix, scale, pull, noise, np.array(outliers, np.int64))
