"""Noise that keeps a sample's genotypes from being read out of an LD reference.

If two variants differ in one sample, the difference of their rows of covariances is that sample's centred genotypes
over n. Normal noise of variance c/n in every genotype adds to it a random mixture of all samples' genotypes, with 2c
times the variance of one sample's. The correlations stay positive semi-definite, and those of common variants move by
a few times 1/n, against a sampling error of 1/√n.
"""

import hashlib

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.linalg import lapack

from betahat.arrays import Floats
from betahat.data.ld.links import LINK_SAMPLES, Links

_NOISE = 2.0
"""c: the sum of squares of the noise in a variant's allele counts."""
_LEAST_TWIN_CORRELATION = 0.9999
_LINK_STEP = 8.0
"""Links are rounded to steps of this over the number of samples, which hides a genotype as well as the noise does."""


def masked(correlation: NDArray[np.float32], variance: Floats, n_samples: int) -> NDArray[np.float32]:
    """Return a block's correlations as if there were noise in the genotypes, whose variances are given.

    Normal noise is the same in any rotation, so it is added to a factor of the matrix, at a cost that does not grow
    with the samples. Its seed is a hash of the exact matrix, which no reader has. Variants in perfect LD share their
    noise, so that they stay so and cannot be averaged to remove it.
    """
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(correlation.tobytes()).digest()))
    are_twins = np.abs(correlation) >= _LEAST_TWIN_CORRELATION
    np.fill_diagonal(are_twins, True)
    twin = are_twins.argmax(axis=1)
    sign = np.sign(correlation[np.arange(len(twin)), twin])
    factor = _factor(correlation)
    length = np.linalg.norm(factor, axis=1, keepdims=True)
    noise_sd = np.sqrt(_NOISE / variance, dtype=np.float32) / n_samples
    factor += noise_sd[:, None] * rng.standard_normal(factor.shape, np.float32)
    factor *= length / np.linalg.norm(factor, axis=1, keepdims=True)
    factor = sign[:, None] * factor[twin]
    return factor @ factor.T


def masked_links(links: Links, n_samples: int) -> Links:
    """Round the correlations between blocks, to steps that start from ±1."""
    step = _LINK_STEP / min(n_samples, LINK_SAMPLES)
    r = pl.col("r")
    return links.with_columns(r=r.sign() * (1 - step * ((1 - r.abs()) / step).round()))


def _factor(correlation: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return F of shape (variants, rank), with FF' the matrix, by Cholesky's method with pivoting."""
    lower, pivots, rank, _ = lapack.spstrf(correlation, lower=True)
    return np.tril(lower[:, :rank])[np.argsort(pivots)]
