"""Products of consecutive variants with each other."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np
from numpy.typing import NDArray

from betahat.data.genotypes import Genotypes
from betahat.kernels import packed

_PEOPLE_AT_ONCE = 24 * packed.CHUNK


def gram(genotypes: Genotypes, tables: NDArray[np.float32], span: slice) -> NDArray[np.float32]:
    """X'X for a span of variants, taking a few thousand people at a time so that memory stays fixed."""
    rows = genotypes.kernel_rows(tables, span)

    def parts() -> Iterator[NDArray[np.float32]]:
        for first in range(0, len(genotypes.mask), _PEOPLE_AT_ONCE):
            mask = genotypes.mask[first : first + _PEOPLE_AT_ONCE]
            values = np.empty((len(rows.address), len(mask)), np.float32)
            packed.unpack(rows._replace(address=rows.address + np.where(rows.dosage, first, first // 4)), mask, values)
            if len(values) > 128 and mask.mean() < 0.7:
                values = values.take(np.flatnonzero(mask), axis=1)
            yield values @ values.T

    return reduce(iadd, parts())
