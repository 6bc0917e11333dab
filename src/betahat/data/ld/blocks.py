"""How a block of LD is stored: as a square matrix of 16-bit integers, in which UNIT stands for a correlation of 1."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.arguments import check_type
from betahat.arrays import Indices
from betahat.data.mapped import nameless_file
from betahat.errors import InputError
from betahat.kernels import UNIT

MAX_BLOCK = 1024
"""The most variants in a block, unless more are asked for."""
BLOCK_LIMIT = 16384
"""The most that can be asked for."""
MIN_PANEL = 10
"""The fewest samples from which LD is made."""

LDBlock: TypeAlias = NDArray[np.int16]
BlockStore: TypeAlias = Callable[[Iterable[LDBlock]], Sequence[LDBlock]]
"""A function that keeps blocks as they are made: `list` keeps them in memory, and an LD folder's store on disk."""


def quantise(correlation: NDArray[Any]) -> LDBlock:
    """Round correlations to the stored integers."""
    return np.rint(correlation * UNIT).astype(np.int16)


def on_disk(blocks: Iterable[LDBlock]) -> list[LDBlock]:
    """A `BlockStore` for LD that is read only once or twice. It maps the blocks from a temporary file."""
    widths = []
    with nameless_file() as file:
        for block in blocks:
            file.write(block.data)
            widths.append(len(block))
        file.flush()
        entries = np.asarray(np.memmap(file, np.int16, "r"))
    parts = np.split(entries, np.cumsum(np.square(widths))[:-1])
    return [part.reshape(width, width) for part, width in zip(parts, widths, strict=True)]


def spans_between(bounds: Indices) -> list[slice]:
    """The variants of each block."""
    return [slice(first, end) for first, end in pairwise(bounds.tolist())]


def batches(bounds: Indices, entries: int) -> list[slice]:
    """Runs of blocks with about this many matrix entries in all, to hand to a worker."""
    batch_of_block = np.cumsum(np.diff(bounds) ** 2) // entries
    _, firsts = np.unique(batch_of_block, return_index=True)
    return spans_between(np.append(firsts, len(bounds) - 1))


def check_settings(name: str, people: int, max_block: int, shrink: float) -> None:
    """Refuse a panel of too few samples, or an option for making LD that is past its limit."""
    check_type("people", people, int, np.integer)
    check_type("max_block", max_block, int, np.integer)
    check_type("shrink", shrink, float, int, np.number)
    if people < MIN_PANEL:
        raise InputError(f"{name}: {people} people are too few for LD; give at least {MIN_PANEL}")
    if not 1 <= max_block <= BLOCK_LIMIT:
        raise InputError(f"max_block: found {max_block}, expected from 1 to {BLOCK_LIMIT} variants")
    if not 0 <= shrink <= people:
        raise InputError(f"shrink: found {shrink}, expected a number from 0 to the panel's size, {people}")
