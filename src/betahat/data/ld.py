"""Linkage disequilibrium as dense blocks of 16-bit correlations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.variants import Dropped, Floats, Indices, Variants, dropped

UNIT = 32000
"""The stored integer that stands for a correlation of 1."""


def quantise(correlation: NDArray[Any]) -> NDArray[np.int16]:
    """Round correlations to the stored integers."""
    return np.rint(correlation * UNIT).astype(np.int16)


@dataclass(frozen=True, eq=False)
class LD:
    """Correlations between effect-allele counts, taken as 0 across blocks.

    Every block is positive definite as stored, with UNIT on its diagonal, and so is any subset of it.
    """

    variants: Variants
    """In genome order, with the effect allele's `frequency` as one more column."""
    blocks: Sequence[NDArray[np.int16]]
    """Square, contiguous, and over consecutive variants. They may be mapped from disk."""
    people: int
    """The size of the panel."""
    name: str = "ld"
    settings: dict[str, Any] = field(default_factory=dict)
    """How it was made."""
    dropped: Dropped = field(default_factory=dropped)

    @cached_property
    def bounds(self) -> Indices:
        """Block b covers the variants from bounds[b] up to bounds[b + 1]."""
        return np.cumsum([0, *map(len, self.blocks)])

    def span(self, block: int) -> slice:
        """The variants of one block."""
        return slice(self.bounds[block], self.bounds[block + 1])

    def correlation(self, block: int) -> Floats:
        """One block as a correlation matrix."""
        return self.blocks[block] / UNIT
