"""This module turns one block of a study's z-scores into a Gaussian likelihood that tolerates LD mismatch.

For standardised effects t and LD matrix R, and with o the variants that the study has,

    z ~ N(Gt, C)        G = diag(√n) R_o·        C = R_oo ∘ O + εI

O_jk = √(min(n_j, n_k)/max(n_j, n_k)) allows for nested samples of unequal size (Zhu 2015). The white noise ε is learnt
from how much the z-scores vary in directions where the LD says that they cannot. With the Cholesky factor LL' = C, the
*whitened* z-scores L⁻¹z have independent errors, and

    q = (L⁻¹G)'(L⁻¹z)        A = (L⁻¹G)'(L⁻¹G)

Variants missing from the study are informed by the study's variants in LD with them. q always lies in the range of A,
so no fit can diverge.

Most of that work can be spared. Give a missing variant n = 0, and sort the variants by n. Then G = C diag(√n) + E,
where E is triangular: E_jk = R_jk (n_j − n_k)/√n_j for k < j, and E_jj = −ε√n_j. So F = L⁻¹E is triangular too, and

    q = √n ∘ z + F'(L⁻¹z)        A_jk = R_jk max(n_j, n_k) − εn_j δ_jk + (F'F)_jk
"""

from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.data.ld.blocks import LDBlock
from betahat.errors import InputError
from betahat.kernels import UNIT
from betahat.kernels.blocks import normalise
from betahat.kernels.lapack import Matrix, add_outer_products, factorise, solve
from betahat.kernels.whitening import (
    factor_without,
    fill_covariance,
    fill_information,
    fill_remainder,
    mirror,
    reordered,
)

LEAST_NOISE = 0.001
"""The lower bound of ε."""
MOST_NOISE = 1.0
"""The upper bound of ε."""
_PRIOR_DIRECTIONS = 4.0
"""The estimate of ε is shrunk towards its present value, as if so many more directions agreed with that value."""
_CLOSE_ENOUGH = (0.4, 1.4)
"""ε is kept once the ratio of its estimate to it is between these."""
_MOST_NOISE_UPDATES = 5
"""ε is changed at most this many times."""
_N_PROBES = 15
"""The number of random vectors with which traces and diagonals are estimated."""
_PROBE_LENGTH = 2**14
"""The length of those vectors, which no block may exceed."""

_OUTLYING_JOINT_RATIO = 3
"""An outlier would need a joint effect that is this many times the block's largest z-score."""
_OUTLYING_ERRORS = 5.0
"""It is this many standard errors from its prediction, and this many times the upper quartile of the block's errors."""
_MOST_SUSPECTS = 15
"""The standard error is computed exactly for this many of the likeliest outliers."""
_MOST_OUTLIERS = 8
"""At most this many z-scores are set aside in one block."""

_STRIP = 128
"""Triangular matrices are worked on in strips of this width, so that most of their zeros are passed over."""
_LEAST_INFORMATION = 1e-6
"""A variant is ignored if A_jj is no greater than this."""
_ROUNDING_RIDGE = 0.7
"""M's rounding errors have a spectral norm near √(width/3)/UNIT. A ridge of this × √width/UNIT keeps M definite."""


class Whitened(NamedTuple):
    """One block of a `Source`, and how well its z-scores agreed with the LD."""

    scale: Floats
    z: Floats
    noise: float
    """The white noise ε, or 0 if the study has none of the block's variants."""
    outliers: Indices
    """The positions in the block of the z-scores that were set aside."""


def whiten_block(ld: LDBlock, z: Floats, n: Floats, noise: float, *, exact: bool = False) -> tuple[Whitened, LDBlock]:
    """Return the likelihood of one block, and its M.

    Args:
        ld: The block's LD matrix.
        z: The z-scores, with NaN where the study lacks a variant. The shape is (variants,), or (responses, variants)
            for several responses with independent errors, which then share everything but the result's `z`.
        n: The sample size of each variant.
        noise: A first guess at ε.
        exact: Whether to take ε as given, and look for no outliers.
    """
    width = len(ld)
    block = _ObservedBlock(ld, z, n, np.float64 if exact else np.float32)
    if not len(block.z):
        no_data = Whitened(scale=np.zeros(width), z=np.zeros(z.shape), noise=0.0, outliers=np.empty(0, np.int64))
        return no_data, UNIT * np.eye(width, dtype=np.int16)
    block.whiten(noise)
    if not exact:
        block.learn_noise_and_outliers()

    q, information = block.likelihood()
    ridge = 0.0 if exact else _ROUNDING_RIDGE * np.sqrt(width) / UNIT
    no_covariates = np.empty((width, 0))
    scale = np.empty(width)
    matrix = np.empty((width, width), np.int16)
    normalise(information.astype(np.float32, copy=False), no_covariates, _LEAST_INFORMATION, ridge, scale, matrix)
    scores = q / np.where(scale > 0, scale, np.inf)
    places = np.argsort(block.order)
    whitened = Whitened(scale[places], scores[:, places].reshape(z.shape), block.noise, np.array(block.outliers, int))
    return whitened, _in_order(matrix, places)


def white_noise(ld: LDBlock, z: Floats, n: Floats, guess: float) -> float:
    """Return just the `noise` of `whiten_block`."""
    block = _ObservedBlock(ld, z, n, np.float32)
    if not len(block.z):
        return 0.0
    block.whiten(guess)
    block.learn_noise_and_outliers()
    return block.noise


def _in_order(matrix: LDBlock, order: Indices) -> LDBlock:
    """Return a symmetric matrix with its rows and columns in this order, without a copy if they are so already."""
    return matrix if (np.diff(order) > 0).all() else reordered(matrix, order)


@cache
def _probes() -> Matrix:
    """Return standard normal columns. They are always the same, so that a source does not depend on the seed."""
    return np.random.default_rng(0).standard_normal((_PROBE_LENGTH, _N_PROBES), np.float32)


def _column_squares(matrix: Matrix) -> Matrix:
    return np.einsum("ij,ij->j", matrix, matrix)


class _ObservedBlock:
    """The z-scores of one block that are still in use, with the factor L of their covariance.

    The arithmetic is done in the floating-point type `dtype`.

    Attributes:
        order: The block's variants in rising order of n, which `ld` and `n` follow.
        z: The z-scores of the last of them, whose n is not 0, with shape (variants, responses).
    """

    noise: float
    factor: Matrix
    whitened_z: Matrix

    def __init__(self, ld: LDBlock, z: Floats, n: Floats, dtype: type[np.floating]) -> None:
        responses = np.atleast_2d(z)
        n = np.where(np.isnan(responses).any(axis=0), 0.0, n)
        self.order = np.argsort(n, kind="stable")
        self.ld = _in_order(ld, self.order)
        self.n = n[self.order]
        self.z: Matrix = np.array(responses.T[self.order[self.n > 0]], dtype, order="C")
        self.outliers: list[int] = []

    def whiten(self, noise: float) -> None:
        """Factorise C at this ε, and whiten the z-scores."""
        covariance = np.empty((len(self.z), len(self.z)), self.z.dtype)
        fill_covariance(self.ld, self.n, noise, covariance)
        if not factorise(covariance):
            raise InputError("ld: a block is not positive definite; make the LD with `betahat ld` or `build_ld`")
        self.noise = noise
        self.factor = covariance
        self.whitened_z = solve(self.factor, self.z.copy())

    def learn_noise_and_outliers(self) -> None:
        """Set outliers aside one at a time, and update ε whenever none is left, until both have settled."""
        low, high = _CLOSE_ENOUGH
        for n_updates in range(_MOST_NOISE_UPDATES + 1):
            while len(self.outliers) < _MOST_OUTLIERS and (worst := self._worst_outlier()) is not None:
                self._set_aside(worst)
            estimate = self._estimate_noise()
            if low < estimate / self.noise < high or n_updates == _MOST_NOISE_UPDATES:
                return
            self.whiten(estimate)

    def likelihood(self) -> tuple[Floats, Matrix]:
        """Return q, with shape (responses, variants), and A. Both follow `order`."""
        width = len(self.n)
        n_missing = width - len(self.z)
        remainder = np.empty((len(self.z), width), self.z.dtype)
        information = np.empty((width, width), self.z.dtype)
        fill_remainder(self.ld, self.n, self.noise, remainder)
        fill_information(self.ld, self.n, self.noise, information)
        for first in range(0, len(self.z), _STRIP):
            stop = n_missing + first + _STRIP
            start = stop - _STRIP if first else 0
            solve(self.factor[first:, first:], remainder[first:, start:stop])
            add_outer_products(information[:stop, :stop], remainder[first : first + _STRIP, :stop], 1)
        mirror(information)
        q = (self.whitened_z.T @ remainder).astype(float)
        q[:, n_missing:] += np.sqrt(self.n[n_missing:]) * self.z.T
        return q, information

    def _set_aside(self, position: int) -> None:
        """Make the z-score at this position of `z` a missing one."""
        place = len(self.n) - len(self.z) + position
        self.outliers.append(self.order[place])
        self.z = np.delete(self.z, position, axis=0)
        self.factor = factor_without(self.factor, position)
        self.whitened_z = solve(self.factor, self.z.copy())
        self.n[place] = 0
        order = np.argsort(self.n, kind="stable")
        self.order, self.ld, self.n = self.order[order], _in_order(self.ld, order), self.n[order]

    def _estimate_noise(self) -> float:
        """Return the ε at which the whitened z-scores would have variance 1, in the directions where ε dominates C.

        The filter εL⁻¹L⁻ᵀ picks out those directions, which real effects hardly reach. What it lets through of the
        whitened z-scores is compared with what it lets through of standard normal probes.
        """
        columns = np.concatenate([self.whitened_z, _probes()[: len(self.factor)]], axis=1)
        filtered = solve(self.factor, solve(self.factor, columns, transposed=True))
        squares = (self.noise**2 * _column_squares(filtered) + _PRIOR_DIRECTIONS).tolist()
        estimate = self.noise * fmean(squares[:-_N_PROBES]) / fmean(squares[-_N_PROBES:])
        return min(max(estimate, LEAST_NOISE), MOST_NOISE)

    def _worst_outlier(self) -> int | None:
        """Find a z-score that is far from what its neighbours predict, and further than its own effect could put it.

        (C⁻¹z)_j is the variant's joint effect, and (C⁻¹z)_j/√(C⁻¹)_jj its error of prediction in standard errors.
        """
        n_observed = len(self.z)
        joint = np.abs(solve(self.factor, self.whitened_z.copy(), transposed=True))
        too_large = joint > _OUTLYING_JOINT_RATIO * np.abs(self.z).max(axis=0)
        suspects = np.flatnonzero(too_large.any(axis=1))
        if not len(suspects):
            return None

        # The diagonal of C⁻¹ is estimated roughly for all variants, and computed exactly for the likeliest outliers.
        rough_diagonal = np.square(solve(self.factor, _probes()[:n_observed].copy(), transposed=True)).mean(axis=1)
        rough_errors = joint.max(axis=1) / np.sqrt(rough_diagonal)
        suspects = suspects[np.argsort(-rough_errors[suspects])[:_MOST_SUSPECTS]]
        unit_vectors = (np.arange(n_observed)[:, None] == suspects).astype(self.z.dtype)
        errors = joint[suspects].max(axis=1) / np.sqrt(_column_squares(solve(self.factor, unit_vectors)))
        if errors.max() > _OUTLYING_ERRORS and errors.max() > _OUTLYING_ERRORS * np.quantile(rough_errors, 0.75):
            return int(suspects[errors.argmax()])
        return None
