"""This module groups signals into regions, and finds the significant associations that no credible set accounts for.

A signal with the χ² statistic S gives about r²S to a variant in LD with it. It *accounts for* that variant if this is
a quarter of the variant's own χ², and so half of its z-score. −log p stands in for χ², since it needs no sign.
The loci of an LD block also account for a variant if their effects together give it half of its z-score.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.analyses.fit.loci import GENOME_ORDER
from betahat.analyses.fit.neighbours import Neighbours
from betahat.arrays import Floats, Indices
from betahat.data.harmonise.candidates import take_rows
from betahat.data.variants import Variants, labels
from betahat.stats.p_values import GENOME_WIDE

_ACCOUNTED_SHARE = 0.25
"""The share of a variant's χ² that a signal must explain to account for it."""
_REGION_GAP = 250_000
"""Signals are in one region if no more than this many bases lie between their variants."""
_NOTABLY_STRONGER = math.log10(20)
"""A variant that was not fitted is an association of its own if its −log₁₀ p is this far above its neighbours'."""

_SIGNAL_SCHEMA = {"locus": pl.UInt32(), "unresolved": pl.String(), "row": pl.List(pl.Int64)}


def find_regions(
    variants: pl.DataFrame,
    members: pl.DataFrame,
    effects: Floats,
    neighbours: Neighbours,
    significant: Sequence[Variants] = (),
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `Fit.regions`, and a table of each `locus` with its `region`.

    `members` is from `set_members`, and `effects` has every variant's posterior mean standardised effect. `significant`
    has each study's significant rows as given, with the reported study's first.
    """
    signals = pl.DataFrame(list(_signals(variants, members, effects, neighbours)), _SIGNAL_SCHEMA, orient="row")
    points = signals.with_row_index("signal").explode("row").drop_nulls("row")
    points = points.hstack(take_rows(variants.select("id", "chrom", "pos", "neg_log10_p", "pip"), points["row"]))
    for number, rows in enumerate(significant):  # Another study's p-values are not to be compared with the first's.
        missed = _missed(rows, variants, points, margin=math.inf if number else _NOTABLY_STRONGER)
        missed = missed.with_row_index("signal", len(signals) + len(points)).with_columns(unresolved="id")
        points = pl.concat([points, missed], how="diagonal_relaxed")
    points = points.with_columns(start=pl.min("pos").over("signal"), end=pl.max("pos").over("signal"))
    points = points.sort(*GENOME_ORDER, "signal", nulls_last=True)
    gap = pl.col("start") - pl.col("end").cum_max().shift().over("chrom")
    opens_region = pl.col("signal").is_first_distinct() & (gap > _REGION_GAP).fill_null(True)
    points = points.with_columns(region=opens_region.cum_sum())
    regions = (
        points.sort("neg_log10_p", "pip", descending=True, nulls_last=True, maintain_order=True)
        .group_by("region")
        .agg(
            pl.first("chrom"),
            start=pl.min("pos"),
            end=pl.max("pos"),
            lead=pl.first("id"),
            neg_log10_p=pl.first("neg_log10_p"),
            loci=pl.col("locus").drop_nulls().n_unique(),
            unresolved=pl.col("unresolved").drop_nulls().unique(maintain_order=True).str.join(",").replace("", None),
        )
    )
    status = (
        pl.when(pl.col("loci") == 0)
        .then(pl.lit("unresolved"))
        .when(pl.col("unresolved").is_not_null())
        .then(pl.lit("partly resolved"))
        .otherwise(pl.lit("resolved"))
    )
    regions = regions.sort("region").select(pl.exclude("unresolved"), status.alias("status"), "unresolved")
    return regions, points.select("locus", "region").drop_nulls().unique()


def _missed(significant: Variants, variants: Variants, points: pl.DataFrame, margin: float) -> pl.DataFrame:
    """Return the leads of a study's associations that lie amid the fitted variants, but that no signal stands for.

    A signal's point stands for a variant within `_REGION_GAP`, unless that variant is stronger by more than `margin`.
    """
    rows = significant.select(labels(significant), "chrom", "pos", neg_log10_p=pl.col("log_p") / -math.log(10))
    rows = rows.join(points, ["chrom", "pos"], "anti")
    leads = [rows.clear()]
    for (chrom,), own in rows.sort("neg_log10_p", "pos", descending=True).group_by("chrom", maintain_order=True):
        fitted = variants.lazy().filter(chrom=chrom).select("pos").collect()["pos"].to_numpy()
        near = points.filter(chrom=chrom).select("pos", pl.col("neg_log10_p").fill_nan(0).fill_null(0)).to_numpy()
        pos, strength = own.select("pos", "neg_log10_p").to_numpy().T
        is_open = _within_gap(pos, np.sort(fitted))
        for row in np.flatnonzero(is_open).tolist():
            rivals = near[np.abs(near[:, 0] - pos[row]) <= _REGION_GAP, 1]
            if is_open[row] and (not len(rivals) or strength[row] > rivals.max() + margin):
                leads.append(own[row])
                is_open &= np.abs(pos - pos[row]) > _REGION_GAP
    return pl.concat(leads)


def _within_gap(pos: Floats, sorted_others: Floats) -> NDArray[np.bool_]:
    return np.searchsorted(sorted_others, pos - _REGION_GAP) < np.searchsorted(
        sorted_others, pos + _REGION_GAP, "right"
    )


def _signals(
    variants: pl.DataFrame, members: pl.DataFrame, effects: Floats, neighbours: Neighbours
) -> Iterator[tuple[int | None, str | None, list[int]]]:
    """Yield each credible set's number, then each unresolved association's lead, with the variants that it spans."""
    strength: Floats = variants["neg_log10_p"].fill_nan(0).fill_null(0).to_numpy().clip(max=1e300)
    is_open = strength > GENOME_WIDE

    def accounted_for(lead: int) -> Indices:
        """A lead may have no test of its own, so its strength is the most that any neighbour's implies."""
        rows, r_squared = neighbours.around(lead)
        expected = r_squared * (r_squared * strength[rows]).max()
        rows = rows[is_open[rows] & (expected >= _ACCOUNTED_SHARE * strength[rows])]
        is_open[rows] = False
        return rows

    is_open[members["row"].to_numpy()] = False
    sets = members.group_by("locus", maintain_order=True).agg("row")
    spanned = {locus: [*rows, *accounted_for(rows[0]).tolist()] for locus, rows in sets.iter_rows()}
    for row, locus in _accounted_for_together(np.flatnonzero(is_open), members, effects, neighbours):
        spanned[locus].append(row)
        is_open[row] = False
    for locus, rows in spanned.items():
        yield locus, None, rows
    left = np.flatnonzero(is_open)
    for lead in left[np.argsort(-strength[left], kind="stable")].tolist():
        if is_open[lead]:
            yield None, variants["id"][lead], [lead, *accounted_for(lead).tolist()]


def _accounted_for_together(
    rows: Indices, members: pl.DataFrame, effects: Floats, neighbours: Neighbours
) -> Iterator[tuple[int, int]]:
    """Yield each of these rows for which its block's loci account together, with the locus that gives it most."""
    evidence = neighbours.evidence
    member_rows, loci = members["row"].to_numpy(), members["locus"].to_numpy()
    member_blocks, blocks = neighbours.block_of(member_rows), neighbours.block_of(rows)
    for block in np.intersect1d(member_blocks, blocks):
        own, targets = member_blocks == block, rows[blocks == block]
        sources = member_rows[own]
        r = neighbours.within(block, sources)[:, targets - evidence.bounds[block]]
        z = evidence.z[0, targets]
        names = np.unique(loci[own])
        own_z = evidence.sources[0].sensitivity * evidence.scale[0, sources] * effects[sources]
        given = ((names[:, None] == loci[own]) * own_z) @ r * np.sign(z)
        is_accounted = given.sum(axis=0) > _ACCOUNTED_SHARE**0.5 * np.abs(z)
        yield from zip(targets[is_accounted].tolist(), names[given.argmax(axis=0)][is_accounted].tolist(), strict=True)
