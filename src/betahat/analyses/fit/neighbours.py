"""This module looks up the LD of a fit's variants, within their blocks and across the cuts."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.ld.links import no_links
from betahat.data.ld.reference import LD
from betahat.inference.credible_sets import correlations
from betahat.model.evidence.likelihood import Evidence


class Neighbours:
    """The correlations are those of the LD reference, unless there is a cohort. Links are kept for the `wanted`."""

    def __init__(self, evidence: Evidence, ld: LD | None, wanted: NDArray[np.bool_]) -> None:
        self.evidence = evidence
        self.ld = ld
        links = ld.links if ld else no_links()
        both_ways = links, links.select(first="second", second="first", r="r")
        kept = pl.concat(each.filter(wanted[each["first"].to_numpy()]) for each in both_ways)
        self._origin, self._target, self._r = (column.to_numpy() for column in kept.sort("first", "second"))

    def block_of(self, variants: Indices) -> Indices:
        """Return the block of each variant."""
        return np.searchsorted(self.evidence.bounds, variants, "right") - 1

    def within(self, block: int, variants: Indices) -> Floats:
        """Return the correlations of some of a block's variants with all of them."""
        return correlations(self.evidence, self.ld, block, variants - self.evidence.bounds[block])

    def across(self, variant: int) -> tuple[Indices, Floats]:
        """Return the variants of other blocks to which a wanted one is linked, and its correlations with them."""
        own = slice(*np.searchsorted(self._origin, np.array([variant, variant + 1], self._origin.dtype)))
        return self._target[own].astype(np.int64), self._r[own].astype(float)

    def around(self, variant: int) -> tuple[Indices, Floats]:
        """Return every variant whose LD with a wanted one is known, and the r²."""
        (block,) = self.block_of(np.array([variant]))
        linked, r = self.across(variant)
        in_block = np.arange(*self.evidence.bounds[block : block + 2])
        return np.append(in_block, linked), np.append(self.within(block, np.array([variant])), r) ** 2
