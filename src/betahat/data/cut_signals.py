"""Finds where the border of a chosen region runs through an association, and how far to move it.

A fit cannot see a causal variant beyond the border, and gives its signal to whichever variants inside tag it best.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.data.variants import Variants
from betahat.stats.p_values import GENOME_WIDE

_REACH = 250_000
"""A significant variant may share its cause with the variants within this many bases."""
_STRENGTH = pl.col("log_p") / -np.log(10)
IS_SIGNIFICANT = _STRENGTH > GENOME_WIDE
"""Which rows of a study's table are genome-wide significant."""
_SAMPLED_ROWS = 1000
"""About this many other rows help to tell whether a study is on the reference's genome build."""


def significant_variants(table: pl.DataFrame, reference: Variants) -> Variants:
    """Return a study's significant rows, placed on the reference's genome build.

    Those that the reference lacks keep their own positions, unless its other variants show that the builds differ.
    """
    rows = pl.concat([table.filter(IS_SIGNIFICANT), table.gather_every(1 + len(table) // _SAMPLED_ROWS)])
    named = reference.filter(pl.col("id").is_in(rows["id"].implode()), pl.col("id") != ".")
    places = named.select("id", ours=pl.struct("chrom", "pos")).unique("id", keep="none")
    rows = rows.join(places, "id", "left", maintain_order="left")
    ours = pl.col("ours").struct
    has_moved = rows.select((pl.col("pos") != ours["pos"]).mean() > 0.5).item()
    placed = rows.with_columns(ours[name] if has_moved else pl.coalesce(ours[name], name) for name in ("chrom", "pos"))
    return placed.drop("ours").filter(IS_SIGNIFICANT, pl.col("pos") > 0).unique(maintain_order=True)


def associated_stretches(significant: Variants, chosen: Variants) -> pl.DataFrame:
    """Return the chrom, start and end of the stretches of association that hold any of the `chosen` variants.

    A stretch is a run of overlapping windows, one around each significant variant. So neither of its ends is within
    reach of a significant variant, and to add it to a region cuts no other signal.
    """
    begins = (pl.col("pos").diff().over("chrom") > 2 * _REACH).fill_null(True)
    stretches = (
        significant.select("chrom", "pos")
        .filter(pl.col("pos") > 0)
        .sort("chrom", "pos")
        .group_by("chrom", begins.cum_sum().alias("stretch"))
        .agg(start=pl.min("pos") - _REACH, end=pl.max("pos") + _REACH)
        .sort("start")
    )
    positions = chosen.select("chrom", "pos").filter(pl.col("pos") > 0).sort("pos")
    with_next_chosen = stretches.join_asof(
        positions, left_on="start", right_on="pos", by="chrom", strategy="forward", check_sortedness=False
    )
    return with_next_chosen.filter(pl.col("pos") <= pl.col("end")).select("chrom", "start", "end")


def cut_signal(table: pl.DataFrame, inside: NDArray[np.bool_]) -> list[str]:
    """Return a sentence on the strongest variant outside that outdoes all the significant ones near it inside."""
    rows = table.with_columns(strength=_STRENGTH, inside=inside)
    significant = rows.filter(IS_SIGNIFICANT).select("chrom", "pos", "strength", "inside").drop_nulls()
    within = significant.filter("inside").sort("pos").partition_by("chrom", as_dict=True)
    outside = significant.filter(~pl.col("inside"), pl.col("chrom").is_in([chrom for (chrom,) in within]))
    for chrom, pos, strength, _ in outside.sort("strength", descending=True, maintain_order=True).iter_rows():
        own = within[chrom,]
        first, last = own["pos"].to_numpy().searchsorted([pos - _REACH, pos + _REACH + 1])
        if first < last and own["strength"].to_numpy()[first:last].max() < strength:
            return [
                f"A stronger association lies just outside the regions, at {chrom}:{pos:,}. Loci near it may be only "
                "its tags, however sure they seem; choose regions and LD that include it."
            ]
    return []
