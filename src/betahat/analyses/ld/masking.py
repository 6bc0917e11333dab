"""Noise that keeps a sample's genotypes from being read out of an LD reference.

If two variants differ in one sample, the difference of their rows of covariances is that sample's centred genotypes
over n. Noise of variance c/n in every genotype adds to it a random mixture of all samples' genotypes, with 2c times the
variance of one sample's. The correlations stay positive semi-definite, and those of common variants move by a few
times 1/n, against a sampling error of 1/√n.
"""

import numpy as np
import polars as pl

from betahat.arrays import Floats
from betahat.data.genotypes import Genotypes
from betahat.data.gram import Noise
from betahat.data.ld.links import LINK_SAMPLES, Links
from betahat.data.ld.reference import LD
from betahat.parallel import Workers

_NOISE = 2.0
"""c: the expected sum of squares of the noise in a variant's allele counts."""
_LINK_STEP = 8.0
"""Links are rounded to steps of this over the number of samples, which hides a genotype as well as the noise does."""
_N_SUMS, _GREATEST_WEIGHT, _STEPS_PER_COPY = 4, 128, 1024
_GREATEST_PRIME = 2**32 - 5


def masking_noise(genotypes: Genotypes, workers: Workers) -> Noise:
    """Key each variant's noise by a hash of its genotypes, which no reader has.

    Variants in perfect LD then share their noise, so that they stay so and cannot be averaged to remove it. The hash is
    made of weighted sums of the allele counts less 1. For hard calls they are exact, and swapping alleles negates them.
    """
    n_samples = genotypes.shape[0]
    rng = np.random.default_rng(0)
    weights = rng.integers(-_GREATEST_WEIGHT, _GREATEST_WEIGHT, size=(n_samples, _N_SUMS))
    sums = genotypes.dot(genotypes.tables(missing=1.5, centre=1.0), weights, workers)
    hashes = np.rint(sums * _STEPS_PER_COPY).astype(np.int64) @ rng.integers(2**28, size=_N_SUMS)
    keys = (np.abs(hashes) % _GREATEST_PRIME).astype(np.uint32)
    return Noise(keys, np.copysign(np.sqrt(3 * _NOISE / n_samples), hashes))


def masked_share(ld: LD) -> Floats:
    """The share of each variant's variance that is expected to be the mask's noise, which is 0 without a mask."""
    if not ld.settings.get("masked"):
        return np.zeros(len(ld.variants))
    frequency = ld.variants["frequency"].to_numpy()
    return _NOISE / (_NOISE + ld.people * 2 * frequency * (1 - frequency))


def excess_ld_scores(variances: Floats, n_samples: int) -> Floats:
    """What the noise is expected to add to a block's LD scores, given the variances that it has raised from 1.

    It adds to no covariance on average, but it widens the sampling error of each.
    """
    others = variances * (variances.sum() - variances) - (len(variances) - 1)
    return variances**2 - 1 + others / n_samples


def masked_links(links: Links, n_samples: int) -> Links:
    """Round the correlations between blocks, to steps that start from ±1."""
    step = _LINK_STEP / min(n_samples, LINK_SAMPLES)
    r = pl.col("r")
    return links.with_columns(r=r.sign() * (1 - step * ((1 - r.abs()) / step).round()))
