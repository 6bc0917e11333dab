"""The Gram matrix X'X of consecutive variants, made a few thousand samples at a time so that memory stays fixed."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.genotypes import Genotypes
from betahat.data.store import CALLS_PER_BYTE
from betahat.kernels import packed, short_products
from betahat.kernels.noise import add_noise

_SAMPLES_AT_ONCE = 8 * packed.CHUNK
_STEPS_PER_COPY = 16 * 127
"""A stored dosage is then a whole number of steps, and two copies are within the range of `short_products`."""
_CALLED = [0, 2, 3]
_STEPS_OF_CALLS = _STEPS_PER_COPY * np.array([2, 1, 0])
"""The steps of those columns of a table, which are for two copies, one and none."""


class Noise(NamedTuple):
    """Uniform noise to add to each variant's allele counts."""

    keys: NDArray[np.uint32]
    """Variants with the same key get the same noise."""
    bounds: Floats
    """It lies within ± this many copies. A negative bound negates it."""

    def part(self, span: slice) -> "Noise":
        """That of some variants."""
        return Noise(self.keys[span], self.bounds[span])


def _unpack_from(rows: packed.Rows, first: int, mask: NDArray[np.float32]) -> NDArray[np.float32]:
    """(variants, lanes) values for whole chunks of samples, starting with the stored sample `first`."""
    values = np.empty((len(rows.address), len(mask)), np.float32)
    offset = np.where(rows.dosage, first, first // CALLS_PER_BYTE)
    packed.unpack(rows._replace(address=rows.address + offset), mask, values)
    return values


def unpack_people(rows: packed.Rows, lanes: Indices) -> NDArray[np.float32]:
    """(variants, samples) values for the samples in these lanes, which are in rising order."""
    first = lanes[0] // packed.CHUNK * packed.CHUNK
    end = (lanes[-1] // packed.CHUNK + 1) * packed.CHUNK
    values = _unpack_from(rows, first, np.ones(end - first, np.float32))
    return values if len(lanes) == end - first else values.take(lanes - first, axis=1)


def gram(
    genotypes: Genotypes, tables: NDArray[np.float32], span: slice, noise: Noise | None = None
) -> NDArray[np.float32]:
    """X'X for a slice of the variants, decoded by `tables` that centre them, and with any `noise` added.

    Genotypes are counted in integer steps. Only their mean is rounded, which changes X'X by the square of that error.
    """
    rows = genotypes.kernel_rows(tables, span)
    step = (rows.tables[:, 0] - rows.tables[:, 3]) / (2 * _STEPS_PER_COPY)
    in_steps = (rows.tables / np.where(step != 0, step, np.inf)[:, None]).astype(np.float32)
    in_steps[:, _CALLED] = np.rint(in_steps[:, 3:]) + _STEPS_OF_CALLS
    rows = rows._replace(tables=in_steps)

    sums = short_products.empty_sums(len(step))
    sample_of_lane = np.zeros(len(genotypes.mask), np.uint32)
    sample_of_lane[genotypes.lanes] = np.arange(1, genotypes.shape[0] + 1)
    for first in range(0, len(genotypes.mask), _SAMPLES_AT_ONCE):
        mask = genotypes.mask[first : first + _SAMPLES_AT_ONCE]
        values = _unpack_from(rows, first, mask)
        if noise is not None:
            bounds = (noise.bounds[span] * _STEPS_PER_COPY).astype(np.float32)
            add_noise(values, noise.keys[span], bounds, sample_of_lane[first : first + _SAMPLES_AT_ONCE])
        worth_compacting = len(values) > 128 and mask.mean() < 0.5
        if worth_compacting:
            values = values.take(np.flatnonzero(mask), axis=1)
        units = np.ones(math.ceil(values.shape[1] / short_products.RUN), np.float32)
        words = short_products.empty_words(len(units), len(values))
        short_products.round_columns(values, words)
        for strip, out in enumerate(sums):
            short_products.add_products(words, units, strip, out)
    return short_products.symmetric(sums, step)
