"""Finds where the border of a chosen region runs through an association.

A fit cannot see a causal variant beyond the border, and gives its signal to whichever variants inside tag it best.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.stats.p_values import GENOME_WIDE

_REACH = 250_000
"""Significant variants that are no further apart than this many bases may have one cause."""


def cut_signal(table: pl.DataFrame, inside: NDArray[np.bool_]) -> list[str]:
    """Return a sentence on the strongest variant outside that outdoes all the significant ones near it inside."""
    significant = (
        table.select("chrom", "pos", strength=pl.col("log_p") / -np.log(10), inside=inside)
        .filter(pl.col("strength") > GENOME_WIDE)
        .drop_nulls()
    )
    within = significant.filter("inside").sort("pos").partition_by("chrom", as_dict=True)
    outside = significant.filter(~pl.col("inside"), pl.col("chrom").is_in([chrom for (chrom,) in within]))
    for chrom, pos, strength, _ in outside.sort("strength", descending=True, maintain_order=True).iter_rows():
        own = within[chrom,]
        first, last = own["pos"].to_numpy().searchsorted([pos - _REACH, pos + _REACH + 1])
        if first < last and own["strength"].to_numpy()[first:last].max() < strength:
            return [
                f"A stronger association lies just outside the regions, at {chrom}:{pos:,}. Loci near it may be only "
                "its tags, however sure they seem; move the border past it."
            ]
    return []
