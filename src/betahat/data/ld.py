"""Linkage disequilibrium as dense blocks of 16-bit correlations."""

import mmap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.data.variants import Dropped, Floats, Indices, Variants, dropped

UNIT = 32000
"""The stored integer that stands for a correlation of 1."""

MAX_BLOCK = 1024
"""The most variants in a block, unless more are asked for."""

_MAPPED_TOGETHER = 2**21
"""Reading one byte can map this many, so a block is released together with the bytes just before it."""

Block: TypeAlias = NDArray[np.int16]
BlockStore: TypeAlias = Callable[[Iterable[Block]], Sequence[Block]]
"""Keeps blocks as they are made: `list` keeps them in memory, and an LD folder on disk."""


def quantise(correlation: NDArray[Any]) -> Block:
    """Round correlations to the stored integers."""
    return np.rint(correlation * UNIT).astype(np.int16)


@dataclass(frozen=True, eq=False)
class LD:
    """Correlations between effect-allele counts, taken as 0 across blocks.

    Every block is positive definite as stored, with UNIT on its diagonal, and so is any subset of it.
    """

    variants: Variants
    """In genome order, with the effect allele's `frequency` as one more column.

    A reference built or imported here also has `cm`, each variant's `ld_score` from before shrinkage,
    and `lost_ld`: the r² above noise that was lost by the cut before the variant's block.
    """
    blocks: Sequence[Block]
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

    def take(self, which: Indices | NDArray[np.bool_]) -> "LD":
        """These variants, by index or mask, in the LD's own order. Blocks left whole are not copied."""
        kept = np.zeros(len(self.variants), bool)
        kept[which] = True
        blocks = []
        for number, block in enumerate(self.blocks):
            inside = np.flatnonzero(kept[self.span(number)])
            if len(inside) == len(block):
                blocks.append(block)
            elif len(inside):
                blocks.append(block.take(inside, axis=0).take(inside, axis=1))
                self.release([number])
        return replace(self, variants=self.variants.filter(kept), blocks=blocks)

    def release(self, blocks: Iterable[int]) -> None:
        """Give back the memory of those blocks that are mapped from disk. They remain readable."""
        for number in blocks:
            block = self.blocks[number]
            owner: Any = block
            while isinstance(owner, np.ndarray):
                owner = owner.base
            if isinstance(owner, mmap.mmap) and hasattr(owner, "madvise") and memoryview(owner).readonly:
                start = block.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
                lead = start % _MAPPED_TOGETHER
                owner.madvise(mmap.MADV_DONTNEED, start - lead, lead + block.nbytes)
