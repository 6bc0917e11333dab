"""This module finds credible sets, from posterior draws of which variants have an effect.

A credible set is a group of variants in LD, each with all the others, of which at least one has a detectable effect in,
say, 95% of the draws. Draws are held as bits, so that a set's coverage is the count of the bits in the union of its
members' rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.ld.reference import LD
from betahat.data.mapped import release
from betahat.kernels import UNIT
from betahat.model.evidence.likelihood import Evidence

COVERAGE = 0.95
"""The chains' agreement is judged on sets that hold an effect in this share of the draws."""
PURITY = 0.5
"""Every two members of a set have at least this |r|. SuSiE's default is the same."""
_LEAST_LEAD_FREQUENCY = 0.02
"""A set is grown only from a variant that has an effect in this share of the draws."""
_LEAST_LONE_FREQUENCY = 0.5
"""A variant whose PIP reaches the coverage is a set by itself, if its effect is detectable in this share of draws."""
_BLOCKS_AT_ONCE = 256
"""The draws are turned into bits for this many blocks at a time, since they take up to 256 bytes for each variant."""


class CredibleSet(NamedTuple):
    """The variants of one set with the likeliest first, the probability that they hold an effect, and their block."""

    members: Indices
    probability: float
    block: int


def _draws_as_bits(signals: list[Indices], start: int, stop: int) -> NDArray[np.uint64]:
    """Return a row for each variant of a span, whose bit k says whether the variant has an effect in draw k."""
    n_words = (len(signals) + 63) // 64
    bits = np.zeros((stop - start, n_words), np.uint64)
    for draw, variants in enumerate(signals):
        first, last = variants.searchsorted(np.array([start, stop], variants.dtype))
        bits[variants[first:last] - start, draw // 64] |= np.uint64(1 << draw % 64)
    return bits


def correlations(evidence: Evidence, ld: LD | None, block: int, rows: Indices) -> Floats:
    """Return the correlations of some of a block's variants, given by their places in it, with all of them.

    They are those of the LD reference. The likelihood's own stand in for them if there is a cohort or no reference, and
    at variants that the reference's ancestry lacks. Elsewhere they would overstate the LD of untyped variants.
    """

    def rows_of(matrix: NDArray[np.int16]) -> Floats:
        values = matrix[rows] / UNIT
        release(matrix)
        return values

    own = evidence.sources[evidence.ld_source[block]].matrices[block]
    if ld is None or evidence.cohort:
        return rows_of(own)
    if "varies" not in ld.variants:
        return rows_of(ld.blocks[block])
    varies = ld.variants["varies"][ld.span(block)].to_numpy()
    return np.where(np.outer(varies[rows], varies), rows_of(ld.blocks[block]), rows_of(own))


def _n_draws_covered(bits: NDArray[np.uint64]) -> int:
    return int(np.bitwise_count(np.bitwise_or.reduce(bits)).sum())


def _pure_cover(bits: NDArray[np.uint64], pip: Floats, in_ld: NDArray[np.bool_], n_needed: float) -> list[int]:
    """Choose rows that are all in LD with one another until enough draws are covered, or none if that fails.

    Each step takes the row that covers most new draws, and among equals the one with the highest PIP.
    """
    chosen = []
    while n_needed > 0:
        gains = np.bitwise_count(bits).sum(axis=1)
        best = int(np.argmax(gains + 0.5 * pip))
        if not gains[best]:
            return []
        chosen.append(best)
        n_needed -= int(gains[best])
        bits = (bits & ~bits[best]) * in_ld[best, :, None]
    return chosen


def _block_sets(
    bits: NDArray[np.uint64],
    n_draws: int,
    pip: Floats,
    correlations_of: Callable[[Indices], Floats],
    coverage: float,
    calibrated: bool,
) -> Iterator[tuple[Indices, float]]:
    """Yield the members and probability of each set in one block, trying leads from the likeliest down.

    A lead is tried again if its neighbours made a set without it, since they were then another signal. That needs
    `calibrated` draws: variational Bayes can divide one signal between two variants, and be sure of both.
    """
    n_needed = coverage * n_draws
    frequency = np.bitwise_count(bits).sum(axis=1) / n_draws
    leads = np.flatnonzero(frequency >= _LEAST_LEAD_FREQUENCY)
    leads = leads[np.argsort(-frequency[leads], kind="stable")]
    near_lead = np.abs(correlations_of(leads)) >= PURITY
    could_cover = near_lead @ frequency >= coverage
    for lead, neighbours in zip(leads, near_lead & could_cover[:, None], strict=True):
        if pip[lead] >= coverage > frequency[lead] >= _LEAST_LONE_FREQUENCY:
            frequency[lead] = 0
            yield np.array([lead]), float(pip[lead])
        while frequency[lead] and neighbours[lead]:
            candidates = np.flatnonzero(neighbours & (frequency > 0))
            if _n_draws_covered(bits[candidates]) < n_needed:
                break
            in_ld = np.abs(correlations_of(candidates)[:, candidates]) >= PURITY
            members = candidates[_pure_cover(bits[candidates], pip[candidates], in_ld, n_needed)]
            if len(members):
                frequency[members] = 0  # No variant may join a second set.
                yield members, _n_draws_covered(bits[members]) / n_draws
            if not (len(members) and calibrated):
                break


def credible_sets(
    pip: Floats,
    signals: list[Indices],
    evidence: Evidence,
    coverage: float = COVERAGE,
    *,
    ld: LD | None = None,
    calibrated: bool = True,
) -> Iterator[CredibleSet]:
    """Yield every credible set, given each variant's PIP and the sorted variants with an effect in each draw."""
    for first_block in range(0, len(evidence.bounds) - 1, _BLOCKS_AT_ONCE):
        bounds = evidence.bounds[first_block : first_block + _BLOCKS_AT_ONCE + 1]
        bits = _draws_as_bits(signals, bounds[0], bounds[-1])
        for block, (start, stop) in enumerate(pairwise(bounds), first_block):
            own = bits[start - bounds[0] : stop - bounds[0]]
            if np.bitwise_count(own).sum() < coverage * len(signals) and pip[start:stop].max() < coverage:
                continue
            in_block = partial(correlations, evidence, ld, block)
            for members, probability in _block_sets(own, len(signals), pip[start:stop], in_block, coverage, calibrated):
                yield CredibleSet(start + members, probability, block)
