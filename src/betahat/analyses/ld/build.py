"""Building an LD reference from the genotypes of a panel."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.analyses.ld.between_blocks import PanelSample, find_links, weak_ld
from betahat.analyses.ld.masking import excess_ld_scores, masked_links, masking_noise
from betahat.analyses.ld.reach import shrinkage_needed
from betahat.analyses.ld.relatives import effective_size
from betahat.arrays import Floats, Indices
from betahat.data.dropped import DropReason, dropped
from betahat.data.genotypes import Genotypes
from betahat.data.gram import Noise, gram
from betahat.data.ld.blocks import MAX_BLOCK, BlockStore, LDBlock, batches, check_settings, spans_between
from betahat.data.ld.genetic_map import centimorgans
from betahat.data.ld.lost_ld import WINDOW, lost_before, lost_ld
from betahat.data.ld.partition import block_limit, cut, cut_at
from betahat.data.ld.reference import LD
from betahat.data.ld.shrinkage import ld_scores, shrunk, stored
from betahat.data.variants import VARIANT_SCHEMA, chromosome_bounds, chromosome_sizes, genome_order
from betahat.errors import InputError
from betahat.parallel import Workers, single_threaded_blas
from betahat.parallel.checkpointing import KeyFunction
from betahat.parallel.freezing import fingerprint
from betahat.parallel.machine import require_memory

_PRODUCTS_PER_BATCH = 2**32
"""About this many products of two genotypes make one piece of work."""
_LEAST_RESIDUAL_VARIANCE = 1e-6
"""This keeps correlations finite at a variant that the covariates explain completely."""


class _Batch(NamedTuple):
    """Some consecutive blocks, with all that their correlations depend on. It may be sent to a cluster."""

    genotypes: Genotypes
    bounds: Indices
    tables: NDArray[np.float32]
    """They scale each variant to unit length, so that X'X is a correlation matrix."""
    loadings: Floats
    """(variants, covariates): X'Q, for the orthonormal covariates Q."""
    variance: Floats
    cm: Floats
    noise: Noise | None

    def part(self, blocks: slice) -> "_Batch":
        """Some of these blocks."""
        bounds = self.bounds[blocks.start : blocks.stop + 1]
        span = slice(bounds[0], bounds[-1])
        return _Batch(
            self.genotypes.part(span),
            bounds - bounds[0],
            self.tables[span],
            self.loadings[span],
            self.variance[span],
            self.cm[span],
            self.noise and self.noise.part(span),
        )


def build_ld(
    genotypes: Genotypes,
    *,
    cm: pl.DataFrame | None = None,
    blocks: pl.DataFrame | None = None,
    max_block: int | None = None,
    shrink: float = 1.0,
    basis: Floats | None = None,
    mask: bool = False,
    store: BlockStore = list,
    workers: Workers | None = None,
) -> LD:
    """Correlations between variants, in positive definite blocks that are cut where LD is weakest.

    Args:
        cm: A genetic map, with the columns chrom, pos and cm. Without one, the variants' `cm` column
            is used, or else 1 cM/Mb.
        blocks: Blocks to use, with the columns chrom, start and end (1-based, inclusive). Any with
            more than `max_block` variants is cut further.
        max_block: The most variants in a block. Typical blocks grow in proportion to it. By default it follows
            the variants' density.
        shrink: Shrink as Wen and Stephens (2010) would for a panel this many times smaller.
            0 or False gives the sample's own correlations.
        basis: Orthonormal columns over the samples, such as a cohort's covariates, to project out first.
        mask: Whether to add the noise that hides single samples, for LD that may be shared. Not with a `basis`.
        store: Where the blocks go as they are made; by default they stay in memory.
    """
    workers = workers or Workers()
    n_samples = genotypes.shape[0]
    full_block = MAX_BLOCK if max_block is None else max_block
    check_settings(genotypes.name, n_samples, full_block, shrink)
    genotypes.check_reference_calls()
    genotypes = usable_variants(genotypes)
    max_block = max_block or block_limit(genotypes.variants)
    position, map_source = centimorgans(genotypes.variants, cm)
    lost = lost_ld(genotypes, WINDOW, workers)
    if blocks is None:
        bounds = cut(lost, chromosome_bounds(genotypes.variants), max_block, full_block)
    else:
        bounds = cut_at(lost, genotypes.variants, blocks, max_block)
    _check_memory(genotypes.name, np.diff(bounds), store is list, workers)

    sample = PanelSample(genotypes, basis)
    shrink *= shrinkage_needed(sample, position)
    mean, variance, _ = genotypes.moments
    tables = genotypes.standardised * np.float32(n_samples**-0.5)
    loadings = np.empty((len(tables), 0)) if basis is None else genotypes.dot(tables, basis, workers)
    noise = masking_noise(genotypes, workers) if mask else None
    without_records = replace(genotypes, dropped=dropped(), left_out=())
    genome = _Batch(without_records, bounds, tables, loadings, variance, position, noise)
    key = partial(fingerprint, "ld", n_samples, shrink, mask, bounds, mean, variance, lost, position, loadings)
    kept, largest_ridge, scores = _make_blocks(genome, shrink, store, workers, key)
    with single_threaded_blas():
        links = find_links(sample, bounds, workers)
        weak = weak_ld(sample, bounds, workers)
        effective_people = effective_size(sample)

    settings = {
        "shrink": float(shrink),
        "map": map_source,
        "max_block": max_block,
        "cuts": "weakest LD" if blocks is None else "given blocks",
        "largest_ridge": largest_ridge,
        "scored_variants": chromosome_sizes(genotypes.variants),
        "build": genotypes.build,
    }
    if mask:
        links = masked_links(links, n_samples)
        settings["masked"] = True
    if effective_people:
        settings["effective_people"] = effective_people
    variants = genotypes.variants.select(
        *VARIANT_SCHEMA,
        frequency=mean / 2,
        cm=position,
        ld_score=scores,
        lost_ld=lost_before(lost, bounds),
        weak_ld=weak,
    )
    return LD(variants, kept, n_samples, genotypes.name, settings, genotypes.dropped, links)


def usable_variants(genotypes: Genotypes) -> Genotypes:
    """The variants that have a position and vary, in genome order."""
    is_placed = ((pl.col("chrom") != "0") & (pl.col("pos") > 0)).fill_null(False)
    genotypes = genotypes.take_variants(genotypes.variants.select(is_placed).to_series(), DropReason.NO_POSITION)
    if genotypes.shape[1]:
        genotypes = genotypes.take_variants(genotypes.moments.variance > 0, DropReason.MONOMORPHIC)
    if not genotypes.shape[1]:
        raise InputError(f"{genotypes.name}: no variant both varies and has a position, so there is no LD")
    return genotypes.take_variants(genome_order(genotypes.variants))


def _make_blocks(
    genome: _Batch, shrink: float, store: BlockStore, workers: Workers, key: KeyFunction
) -> tuple[list[LDBlock], float, Floats]:
    """All blocks as `store` keeps them, the largest ridge that any needed, and every variant's LD score."""
    entries = int(np.clip(_PRODUCTS_PER_BATCH / genome.genotypes.shape[0], 2**18, 2**22))
    pieces = map(genome.part, batches(genome.bounds, entries))
    ridges: list[float] = []
    scores: list[Floats] = []

    def made() -> Iterator[LDBlock]:
        for results in workers.distribute(partial(_correlate, shrink), pieces, "Computing LD", key=key):
            for block, ridge, block_scores in results:
                ridges.append(ridge)
                scores.append(block_scores)
                yield block

    with single_threaded_blas():
        kept = list(store(made()))
    return kept, max(ridges), np.concatenate(scores)


def _correlate(shrink: float, batch: _Batch, workers: Workers) -> list[tuple[LDBlock, float, Floats]]:
    """Each block as stored, the ridge that it needed, and its LD scores."""
    n_samples = batch.genotypes.shape[0]

    def make_block(span: slice) -> tuple[LDBlock, float, Floats]:
        correlation = gram(batch.genotypes, batch.tables, span, batch.noise)
        if batch.loadings.size:  # Partial correlations: X'X − X'QQ'X, scaled to a unit diagonal.
            correlation -= batch.loadings[span] @ batch.loadings[span].T
            _scale_to_unit_diagonal(correlation)
        scores = ld_scores(correlation, n_samples)
        if batch.noise:
            scores -= excess_ld_scores(correlation.diagonal().astype(float), n_samples)
            _scale_to_unit_diagonal(correlation)
        if shrink:
            haplotype_variance = batch.variance[span] * n_samples / (n_samples - 1) / 2
            correlation = shrunk(correlation, haplotype_variance, batch.cm[span], n_samples / shrink)
        block, ridge = stored(correlation)
        return block, ridge, scores

    return workers.map(make_block, spans_between(batch.bounds))


def _scale_to_unit_diagonal(covariance: NDArray[np.float32]) -> None:
    scale = covariance.diagonal().clip(_LEAST_RESIDUAL_VARIANCE) ** -0.5
    covariance *= scale
    covariance *= scale[:, None]


def _check_memory(name: str, widths: Indices, in_memory: bool, workers: Workers) -> None:
    """A stored entry takes 2 bytes. Making a block takes three single-precision copies of it, or 12 bytes an entry."""
    entries = np.sort(widths.astype(float) ** 2)
    kept = 2 * entries.sum() if in_memory else 0
    working = 0 if workers.cluster else 12 * entries[-workers.threads :].sum()
    remedy = "write it to a folder with `betahat ld`" if in_memory else "use fewer threads or a smaller --max-block"
    require_memory(max(kept, working), f"{name}: its LD", remedy)
