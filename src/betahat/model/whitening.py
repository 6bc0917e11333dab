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
_PROBES = 15
_OUTLYING = 5.0
_MOST_OUTLIERS = 8
_MOST_ATTEMPTS = 5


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
    return np.random.default_rng(0).standard_normal((2**14, _PROBES), np.float32)


def _wanted_noise(whiten: Matrix, z: Matrix, noise: float) -> float:
    """The ε at which the whitened z-scores would be as large as white noise, in the directions that ε dominates.

    εL⁻¹L⁻ᵀ picks out those directions; real effects hardly reach them.
    """
    filtered = noise * (whiten @ (whiten.T @ np.column_stack([whiten @ z, _probes()[: len(z)]])))
    energy = (filtered**2).sum(axis=0) + _PRIOR_DIRECTIONS
    return float(np.clip(noise * energy[:-_PROBES].mean() / energy[-_PROBES:].mean(), LEAST_NOISE, MOST_NOISE))


def _worst_outlier(whiten: Matrix, z: Matrix) -> int | None:
    """A z-score far from what its neighbours predict, and further than an effect of its own could put it."""
    joint = np.abs(whiten.T @ (whiten @ z))
    errors = joint / np.sqrt(np.einsum("ij,ij->j", whiten, whiten))[:, None]
    surprise = (errors * (joint > 3 * np.abs(z).max(axis=0))).max(axis=1)
    if surprise.max() > _OUTLYING and surprise.max() > _OUTLYING * np.quantile(errors, 0.75):
        return int(surprise.argmax())
    return None


def _covariance(rows: Matrix, seen: Indices, n: Floats) -> Matrix:
    covariance = rows.copy() if len(seen) == rows.shape[1] else rows.take(seen, axis=1)
    if n.min() < 0.98 * n.max():
        root = np.sqrt(n).astype(rows.dtype)
        covariance *= np.minimum.outer(root, root) / np.maximum.outer(root, root)
    return covariance


def whiten_block(ld: Block, z: Floats, n: Floats, noise: float, *, exact: bool = False) -> Whitened:
    """The likelihood of one block. `z` is NaN where the study lacks a variant, and `noise` is a first guess at ε.

    With `exact`, ε is taken as given and no z-score is doubted. `z` may have a row for each of several responses
    with independent errors. They then share all but the result's `z`, which has the same shape.
    """
    width, real = len(ld), np.float64 if exact else np.float32
    columns = np.atleast_2d(z).T
    seen, outliers = np.flatnonzero(~np.isnan(columns).any(axis=1)), []
    if not len(seen):
        return Whitened(UNIT * np.eye(width, dtype=np.int16), np.zeros(width), np.zeros(z.shape), 0.0, seen)
    attempts = 0
    while True:
        rows = np.multiply(ld if len(seen) == width else ld[seen], 1 / UNIT, dtype=real)
        covariance, scores = _covariance(rows, seen, n[seen]), columns[seen].astype(real)
        np.fill_diagonal(covariance, 1 + noise)
        whiten = inverse_factor(covariance)
        if exact:
            break
        if len(outliers) < _MOST_OUTLIERS and (worst := _worst_outlier(whiten, scores)) is not None:
            outliers.append(seen[worst])
            seen = np.delete(seen, worst)
            continue
        wanted = _wanted_noise(whiten, scores, noise)
        if 0.4 < wanted / noise < 1.4 or attempts == _MOST_ATTEMPTS:
            break
        noise, attempts = wanted, attempts + 1
    design, response = (whiten * np.sqrt(n[seen]).astype(real)) @ rows, whiten @ scores
    scale = np.empty(width)
    ridge = 0.0 if exact else 0.7 * np.sqrt(width) / UNIT  # Above the spectral norm of the rounding errors.
    matrix = normalise((design.T @ design).astype(np.float32, copy=False), np.empty((width, 0)), 1e-6, ridge, scale)
    pull = (response.T @ design).reshape(z.shape) / np.where(scale > 0, scale, np.inf)
    return Whitened(matrix, scale, pull, noise, np.array(outliers, np.int64))
