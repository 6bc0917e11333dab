"""Building an LD reference from genotypes."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from betahat.data.genotypes import Genotypes
from betahat.data.gram import gram
from betahat.data.ld import LD, MAX_BLOCK, Block, BlockStore
from betahat.data.ld_map import centimorgans
from betahat.data.ld_partition import WINDOW, chromosome_bounds, chromosome_sizes, cut, cut_at, lost_before, lost_ld
from betahat.data.ld_shrink import ld_scores, shrunk, stored
from betahat.data.variants import VARIANT_SCHEMA, Floats, genome_order
from betahat.errors import InputError
from betahat.parallel import Workers, single_threaded_blas

MIN_PEOPLE = 10
BLOCK_LIMIT = 16384

_ENTRIES_AT_ONCE = 2**24
"""Correlations that each thread makes before they are handed to the store."""


def build_ld(
    genotypes: Genotypes,
    *,
    cm: pl.DataFrame | None = None,
    blocks: pl.DataFrame | None = None,
    max_block: int = MAX_BLOCK,
    shrink: float = 1.0,
    basis: Floats | None = None,
    store: BlockStore = list,
    workers: Workers | None = None,
) -> LD:
    """Correlations between variants, in positive definite blocks cut where LD is weakest.

    Args:
        cm: A genetic map, with the columns chrom, pos and cm. Without one, the variants' `cm` column
            is used, or else 1 cM/Mb.
        blocks: Blocks to use, with the columns chrom, start and end (1-based, inclusive). Any with
            more than `max_block` variants is cut further.
        max_block: The most variants in a block. Typical blocks grow in proportion to it.
        shrink: Shrink as Wen and Stephens (2010) would for a panel this many times smaller.
            0 or False gives the sample's own correlations.
        basis: Orthonormal columns over the people, such as a cohort's covariates, to project out first.
        store: Where the blocks go as they are made; by default they stay in memory.
    """
    workers, people = workers or Workers(), genotypes.shape[0]
    check_settings(genotypes.name, people, max_block, shrink)
    genotypes = usable_variants(genotypes)
    position, source = centimorgans(genotypes.variants, cm)
    lost = lost_ld(genotypes, WINDOW, workers)
    if blocks is None:
        bounds = cut(lost, chromosome_bounds(genotypes.variants), max_block)
    else:
        bounds = cut_at(lost, genotypes.variants, blocks, max_block)
    mean, variance, _ = genotypes.moments
    tables, ridges = genotypes.standardised * np.float32(people**-0.5), []
    scores = np.empty(len(tables))
    loadings = np.empty(0) if basis is None else genotypes.dot(tables, basis, workers)

    def make(span: slice) -> tuple[Block, float]:
        correlation = gram(genotypes, tables, span)
        if basis is not None:
            correlation -= loadings[span] @ loadings[span].T
            scale = correlation.diagonal().clip(1e-6) ** -0.5
            correlation *= np.outer(scale, scale)
        scores[span] = ld_scores(correlation, people)
        if shrink:
            haplotype_variance = variance[span] * people / (people - 1) / 2
            correlation = shrunk(correlation, haplotype_variance, position[span], people / shrink)
        return stored(correlation)

    def made() -> Iterator[Block]:
        spans = [slice(*pair) for pair in pairwise(bounds)]
        batch = np.cumsum(np.diff(bounds) ** 2) // (_ENTRIES_AT_ONCE * workers.threads)
        for first, end in pairwise([*np.unique(batch, return_index=True)[1], len(spans)]):
            for block, ridge in workers.map(make, spans[first:end]):
                ridges.append(ridge)
                yield block
            workers.progress("Computing LD", int(end), len(spans))

    with single_threaded_blas():
        kept = store(made())
    settings = {
        "shrink": float(shrink),
        "map": source,
        "max_block": max_block,
        "cuts": "weakest LD" if blocks is None else "given blocks",
        "largest_ridge": max(ridges),
        "scored_variants": chromosome_sizes(genotypes.variants),
    }
    variants = genotypes.variants.select(
        *VARIANT_SCHEMA, frequency=mean / 2, cm=position, ld_score=scores, lost_ld=lost_before(lost, bounds)
    )
    return LD(variants, kept, people, genotypes.name, settings, genotypes.dropped)


def check_settings(name: str, people: int, max_block: int, shrink: float) -> None:
    """Refuse a panel or an option that is past a limit."""
    if people < MIN_PEOPLE:
        raise InputError(f"{name}: {people} people are too few for LD; give at least {MIN_PEOPLE}")
    if not 1 <= max_block <= BLOCK_LIMIT:
        raise InputError(f"max_block: found {max_block}, expected from 1 to {BLOCK_LIMIT} variants")
    if not 0 <= shrink <= people:
        raise InputError(f"shrink: found {shrink}, expected a number from 0 to the panel's size, {people}")


def usable_variants(genotypes: Genotypes) -> Genotypes:
    """The variants that have a place and vary, in genome order."""
    placed = ((pl.col("chrom") != "0") & (pl.col("pos") > 0)).fill_null(False)
    genotypes = genotypes.take_variants(genotypes.variants.select(placed).to_series().to_numpy(), "no position")
    if genotypes.shape[1]:
        genotypes = genotypes.take_variants(genotypes.moments.variance > 0, "monomorphic")
    if not genotypes.shape[1]:
        raise InputError(f"{genotypes.name}: no variant both varies and has a position, so there is no LD")
    return genotypes.take_variants(genome_order(genotypes.variants))
