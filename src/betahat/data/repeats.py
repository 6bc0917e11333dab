"""Samples that repeat one another's genotypes: duplicates, identical twins, and plots of one inbred line.

Comparing every pair would cost n². Instead the markers are dealt into bands, and only samples that agree throughout
some band are compared. Repeats do so in many bands, in spite of errors and missing calls, and others seldom do.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from betahat.arrays import Floats, Indices
from betahat.data.cohort import MIN_PEOPLE, Cohort
from betahat.data.dropped import DropReason
from betahat.data.genotypes import SERIAL, Genotypes
from betahat.data.markers import distant_markers
from betahat.errors import InputError
from betahat.parallel import Workers

_MARKERS_PER_PART = 512
_BAND = 16
"""A band has this many markers, whose calls fill two 16-bit words."""
_MOST_DISCORDANCE = 0.08
"""Repeats differ in at most this share of the calls in which two random samples do: about 4% of common markers."""
_MOST_INBRED_DISCORDANCE = 0.02
"""Distinct inbred lines can be as close as that. So they must be this close, unless one has the other's trait value."""
_LEAST_OUTBRED_HETEROZYGOSITY = 0.25
"""Samples are inbred if they have fewer heterozygous calls than this share of those in which two of them differ."""
_LEAST_CALLED = 0.25
"""Two samples can be compared if both are called at this share of the markers."""
_FALSE_REPEATS = 0.01
"""Repeats are sought only if chance would give fewer than this many in the whole cohort."""
_N_RANDOM_PAIRS = 1000
_MISSING = 3

Calls = NDArray[np.uint16]
"""(samples, 2, bands): the low and the high bits of each call, which is an allele count or `_MISSING`."""


def find_repeats(genotypes: Genotypes, trait: Floats | None = None, workers: Workers = SERIAL) -> Indices | None:
    """Return for each sample the one that stands for its set of repeats, which is itself if it has none.

    That is the first of those with fewest missing calls. If the variants cannot tell samples apart, return None.
    A quantitative `trait` helps to tell a copied row from a sister line.
    """
    parts = distant_markers(genotypes, _MARKERS_PER_PART)
    if parts is None:
        return None
    first, second = workers.map(_packed_calls, parts)
    typical = _typical_discordance(first, second)
    if typical is None:
        return None
    calls = np.concatenate([first, second], axis=2)
    heterozygosity = _count(calls[:, 0] & ~calls[:, 1]).mean() / (_BAND * calls.shape[2])
    is_outbred = heterozygosity > _LEAST_OUTBRED_HETEROZYGOSITY * typical
    group = np.arange(len(calls))
    for left, right in workers.map(partial(_neighbours_in_band, calls), range(calls.shape[2])):
        is_new = group[left] != group[right]
        left, right = left[is_new], right[is_new]
        is_copied = trait is not None and trait[left] == trait[right]
        limit = np.where(is_outbred | is_copied, _MOST_DISCORDANCE, _MOST_INBRED_DISCORDANCE)
        is_repeat = _discordance(calls[left], calls[right]) <= limit * typical
        if is_repeat.any():
            group = _joined(group, left[is_repeat], right[is_repeat])
    best_first = np.argsort(_count(_missing(calls)), kind="stable")
    _, first_of_group = np.unique(group[best_first], return_index=True)
    return best_first[first_of_group][np.unique(group, return_inverse=True)[1]]


def merge_repeats(cohort: Cohort, workers: Workers = SERIAL) -> Cohort:
    """Return the cohort with one sample for each set of repeats. The others are listed in `genotypes.dropped`.

    It takes the set's mean trait and covariates. In a case-control cohort it keeps its own.
    """
    kept_for = find_repeats(
        cohort.genotypes.whole_genome().measured(workers), None if cohort.binary else cohort.phenotype, workers
    )
    if kept_for is None:
        return cohort
    kept, group, sizes = np.unique(kept_for, return_inverse=True, return_counts=True)
    if len(kept) == len(kept_for):
        return cohort
    values = np.column_stack([cohort.phenotype, cohort.covariates])
    merged = values[kept]
    if not cohort.binary:  # Departures are averaged, so that copies of one value give exactly that value.
        np.add.at(merged, group, (values - values[kept_for]) / sizes[group, None])
    if len(kept) < MIN_PEOPLE + cohort.covariates.shape[1] or np.ptp(merged[:, 0]) == 0:
        raise InputError(
            f"{cohort.genotypes.name}: its {len(kept_for):,} samples are repeats of only {len(kept):,}, "
            f"which are too few to analyse {cohort.trait}"
        )
    genotypes = cohort.genotypes.take_people(kept, DropReason.REPEATED)
    return replace(cohort, genotypes=genotypes, phenotype=merged[:, 0].copy(), covariates=merged[:, 1:].copy())


def _packed_calls(markers: Genotypes) -> Calls:
    """Deal the markers into bands in turn, so that those of one band lie far apart. Dosages are rounded."""
    n_bands = markers.shape[1] // _BAND
    tables = markers.tables(missing=-1.0)
    words = np.zeros((2, n_bands, len(markers.mask)), np.uint16)
    for bit in range(_BAND):
        counts = markers.unpack(tables, slice(bit * n_bands, (bit + 1) * n_bands))
        codes = np.rint(counts).astype(np.int16).view(np.uint16) & _MISSING
        words[0] |= (codes & 1) << bit
        words[1] |= (codes >> 1) << bit
    return np.ascontiguousarray(words.transpose(2, 0, 1)[markers.lanes])


def _missing(calls: Calls) -> NDArray[np.uint16]:
    return calls[:, 0] & calls[:, 1]


def _count(words: NDArray[np.uint16]) -> Indices:
    return np.bitwise_count(words).sum(axis=1, dtype=np.int64)


def _discordance(left: Calls, right: Calls) -> Floats:
    """Return the share of the markers called in both at which each pair differs, or NaN if those are too few."""
    called = ~(_missing(left) | _missing(right))
    differs = np.bitwise_or.reduce(left ^ right, axis=1)
    n_called = _count(called)
    return _count(differs & called) / np.where(n_called >= _LEAST_CALLED * _BAND * left.shape[2], n_called, np.nan)


def _typical_discordance(first: Calls, second: Calls) -> float | None:
    """Return the mean discordance of random pairs, or None if some of them would pass for repeats by chance.

    Chance is measured by how far the two parts of the genome disagree about random pairs.
    """
    n_samples = len(first)
    rng = np.random.default_rng(0)
    left, right = rng.integers(n_samples, size=(2, _N_RANDOM_PAIRS))
    by_part = np.array([_discordance(calls[left], calls[right]) for calls in (first, second)])
    by_part = by_part[:, np.isfinite(by_part).all(axis=0) & (left != right)]
    if not by_part.size:
        return None
    typical = float(by_part.mean())
    standard_error = np.std(by_part[0] - by_part[1]) / 2
    errors_needed = -special.ndtri(_FALSE_REPEATS / (n_samples**2 / 2))
    return typical if (1 - _MOST_DISCORDANCE) * typical > errors_needed * standard_error else None


def _neighbours_in_band(calls: Calls, band: int) -> tuple[Indices, Indices]:
    """Return the pairs that agree throughout a band and are adjacent when sorted by it, and then by the band before."""
    words = np.ascontiguousarray(calls[:, :, [band - 1, band]].transpose(0, 2, 1))
    keys = words.reshape(len(calls), 4).view("<u8")[:, 0]
    order = np.argsort(keys, kind="stable")
    agrees = np.diff(keys[order] >> 32) == 0
    return order[:-1][agrees], order[1:][agrees]


def _joined(group: Indices, left: Indices, right: Indices) -> Indices:
    """Return each sample's group once the groups of these pairs are joined."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(left)), (group[left], group[right])), shape=(len(group), len(group)))
    return csgraph.connected_components(links, directed=False)[1][group]
