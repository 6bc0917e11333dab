"""Signals and their credible sets, from draws of which variants have an effect."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.data.ld import UNIT, Block
from betahat.data.mapped import release
from betahat.data.variants import Floats, Indices, Variants
from betahat.model.likelihood import Evidence
from betahat.model.study import StudySource

COVERAGE = 0.95
PURITY = 0.5
"""The least |r| between a set's lead and its other members."""

_LEAST_LEAD = 0.02


def _membership(signals: list[Indices], variants: int) -> NDArray[np.uint64]:
    """For each variant, one bit per draw."""
    bits = np.zeros((variants, -(-len(signals) // 64)), np.uint64)
    for number, index in enumerate(signals):
        bits[index, number // 64] |= np.uint64(1 << number % 64)
    return bits


def _cover(bits: NDArray[np.uint64], pip: Floats, needed: float) -> tuple[list[int], int]:
    """Add the row that covers most new draws, and among equals the likeliest, until enough are covered."""
    chosen, covered = [], 0
    while covered < needed:
        gains = np.bitwise_count(bits).sum(axis=1)
        best = int(np.argmax(gains + 0.5 * pip))
        chosen.append(best)
        covered, bits = covered + int(gains[best]), bits & ~bits[best]
    return chosen, covered


def _block_sets(bits: NDArray[np.uint64], draws: int, pip: Floats, ld: Block) -> Iterator[tuple[Indices, float]]:
    """Each set's members and probability, taking leads from the likeliest down."""
    share, needed = np.bitwise_count(bits).sum(axis=1) / draws, COVERAGE * draws
    leads = np.flatnonzero(share >= _LEAST_LEAD)
    leads = leads[np.argsort(-share[leads], kind="stable")]
    linked = np.abs(ld[leads]) >= PURITY * UNIT
    hopeful = linked @ share >= COVERAGE
    for lead, near in zip(leads[hopeful], linked[hopeful], strict=True):
        members = np.flatnonzero(near & (share > 0))
        if share[lead] and np.bitwise_count(np.bitwise_or.reduce(bits[members])).sum() >= needed:
            chosen, covered = _cover(bits[members], pip[members], needed)
            share[members[chosen]] = 0
            yield members[chosen], covered / draws


def find_loci(variants: Variants, pip: Floats, signals: list[Indices], evidence: Evidence) -> pl.DataFrame:
    """One row per set of linked variants that holds a detectable effect in at least 95% of the draws."""
    bits, bounds = _membership(signals, len(variants)), evidence.bounds
    flags = [source.strained for source in evidence.sources if isinstance(source, StudySource)]
    strained = np.any([np.zeros(len(bounds) - 1, bool), *flags], axis=0)
    expected = np.add.reduceat(np.bitwise_count(bits).sum(axis=1), bounds[:-1]) / len(signals)
    rows = []
    for b in np.flatnonzero(expected >= COVERAGE):
        span, ld = slice(bounds[b], bounds[b + 1]), evidence.sources[evidence.guide[b]].matrices[b]
        for members, probability in _block_sets(bits[span], len(signals), pip[span], ld):
            rows.append(((span.start + members).tolist(), probability, bool(strained[b])))
        release(ld)
    schema = {"row": pl.List(pl.Int64), "probability": pl.Float64(), "strained": pl.Boolean()}
    listed = pl.DataFrame(rows, schema, orient="row").with_row_index("set").explode("row").drop_nulls()
    listed = listed.hstack(variants.select("id", "chrom", "pos", pip=pip)[listed["row"]])
    loci = (
        listed.sort("pip", "row", descending=[True, False])
        .group_by("set")
        .agg(
            pl.first("chrom", "row"),
            start=pl.min("pos"),
            end=pl.max("pos"),
            lead=pl.first("id"),
            lead_pip=pl.first("pip"),
            probability=pl.first("probability"),
            size=pl.len(),
            credible_set=pl.col("id").str.join(","),
            strained=pl.first("strained"),
        )
    )
    order = pl.col("chrom").cast(pl.Int64, strict=False), "chrom", "start", "row"
    return loci.sort(order, nulls_last=True).drop("set", "row").with_row_index("locus", offset=1)
