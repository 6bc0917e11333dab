"""Measuring the LD between blocks in a panel's genotypes.

Strong LD is kept pair by pair, as links. *Weak LD* is too faint to see in any one pair, but a polygenic trait adds it
up over thousands of them. So each block gets the mean r², less that of sampling noise, with the blocks around it.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.genotypes import Genotypes
from betahat.data.gram import unpack_people
from betahat.data.ld.blocks import spans_between
from betahat.data.ld.links import LINK_SAMPLES, WEAK_LD_BLOCKS, Links, joined, least_correlation, links_after
from betahat.data.variants import chromosome_bounds
from betahat.parallel import Workers

_FEWEST_CARRIERS = 5
"""Variants with fewer carriers in the sample correlate strongly by chance, so they are given no LD between blocks."""
_WEAK_LD_VARIANTS = 32
"""Weak LD is measured at this many evenly spaced variants of each block."""
_COMMON = 0.05
"""LD that is averaged over pairs is measured at variants of at least this frequency, where there are any."""
_UNLINKED_BP = 5_000_000
"""Blocks with a gap of this many bases between them have no weak LD, so that sampling noise is not taken for some."""


class PanelSample:
    """The first stored samples of a panel, net of the covariates whose orthonormal columns are `basis`."""

    def __init__(self, genotypes: Genotypes, basis: Floats | None) -> None:
        people = np.argsort(genotypes.lanes)[:LINK_SAMPLES]
        mean = genotypes.moments.mean
        covariates = np.ones((len(people), 1))
        if basis is not None:
            covariates = np.hstack([covariates, basis[people]])
        self.genotypes = genotypes
        self.frequency = mean / 2
        self.is_common = np.abs(self.frequency - 0.5) <= 0.5 - _COMMON
        self.tables = genotypes.tables(missing=mean, centre=mean)
        self.lanes = genotypes.lanes[people]
        self.basis = np.linalg.qr(covariates)[0].astype(np.float32)
        self.degrees_of_freedom = max(len(people) - covariates.shape[1], 2)

    def unit_rows(self, variants: slice | Indices) -> NDArray[np.float32]:
        """(variants, samples) residuals of unit length, whose products are correlations. Very rare variants get 0."""
        values = unpack_people(self.genotypes.kernel_rows(self.tables, variants), self.lanes)
        values -= np.dot(values @ self.basis, self.basis.T)
        squares = np.einsum("jk,jk->j", values, values)
        values *= np.where(squares > _FEWEST_CARRIERS - 0.5, squares, np.inf)[:, None] ** -0.5
        return values

    def between(self, rows: slice, columns: slice) -> NDArray[np.float32]:
        """The correlations between a run of variants and the run that follows it."""
        values = self.unit_rows(slice(rows.start, columns.stop))
        n_rows = rows.stop - rows.start
        return values[:n_rows] @ values[n_rows:].T


def find_links(sample: PanelSample, bounds: Indices, workers: Workers) -> Links:
    """The links from every block to the later blocks of its chromosome."""
    pos = sample.genotypes.variants["pos"].to_numpy()
    borders = chromosome_bounds(sample.genotypes.variants)

    def links_of(block: slice) -> Links:
        end = borders[np.searchsorted(borders, block.stop)]
        return links_after(block, sample.between, pos[:end], sample.frequency[:end], sample.degrees_of_freedom)

    return joined(workers.map(links_of, [block for block in spans_between(bounds) if block.stop not in borders]))


def weak_ld(sample: PanelSample, bounds: Indices, workers: Workers) -> Floats:
    """For each variant, the mean r² beyond chance between its block and the `WEAK_LD_BLOCKS` blocks on each side."""
    first_blocks = np.searchsorted(bounds, chromosome_bounds(sample.genotypes.variants))
    chromosomes = [bounds[first : end + 1] for first, end in pairwise(first_blocks)]
    by_block = workers.map(lambda chromosome: _weak_ld_of_chromosome(sample, chromosome), chromosomes)
    return np.repeat(np.concatenate(by_block), np.diff(bounds))


def _weak_ld_of_chromosome(sample: PanelSample, bounds: Indices) -> Floats:
    """Each neighbour counts in proportion to its width. No pair counts for more than the weakest link would."""
    widths = np.diff(bounds)
    pos = sample.genotypes.variants["pos"].to_numpy()
    chance = 1 / sample.degrees_of_freedom
    most = least_correlation(sample.degrees_of_freedom) ** 2
    sums = np.zeros(len(widths))
    weights = np.zeros(len(widths))
    recent: list[NDArray[np.float32]] = []
    for block, span in enumerate(spans_between(bounds)):
        rows = sample.unit_rows(_spaced_variants(sample, span))
        rows = rows[rows.any(axis=1)]
        for earlier, earlier_rows in enumerate(recent, block - len(recent)):
            squares = np.minimum(np.square(rows @ earlier_rows.T), most)
            is_near = pos[span.start] - pos[bounds[earlier + 1] - 1] < _UNLINKED_BP
            excess = squares.mean() - chance if is_near and squares.size else 0.0
            for own, other in (block, earlier), (earlier, block):
                sums[own] += widths[other] * excess
                weights[own] += widths[other]
        recent = [*recent, rows][-WEAK_LD_BLOCKS:]
    return sums / weights.clip(1)


def _spaced_variants(sample: PanelSample, block: slice) -> Indices:
    is_common = sample.is_common[block]
    candidates = block.start + np.flatnonzero(is_common | ~is_common.any())
    places = (np.arange(_WEAK_LD_VARIANTS) + 0.5) * len(candidates) / _WEAK_LD_VARIANTS
    return candidates[np.unique(places.astype(int))]
