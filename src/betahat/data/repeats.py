"""Samples that repeat one another's genotypes: duplicates, identical twins, and plots of one inbred line.

Comparing every pair would cost n². Instead the markers are dealt into bands, and only samples that agree throughout
some band are compared. Repeats do so in many bands, in spite of errors and a few missing calls, and others seldom do.
Only a sample with a missing call in most bands is compared with everyone.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from betahat.arrays import Floats, Indices
from betahat.data.cohort import MIN_PEOPLE, Cohort
from betahat.data.dropped import DropReason
from betahat.data.genotypes import SERIAL, Genotypes
from betahat.data.markers import distant_markers
from betahat.errors import InputError
from betahat.kernels.nearest import nearest_earlier
from betahat.parallel import Workers

_MARKERS_PER_PART = 512
_BAND = 16
"""A band has this many markers, whose calls fill two 16-bit words."""
_BANDS_PER_WORD = 64 // _BAND
_MOST_DISCORDANCE = 0.08
"""Repeats differ in at most this share of the calls in which two random samples do: about 4% of common markers."""
_MOST_INBRED_DISCORDANCE = 0.02
"""Distinct inbred lines can be as close as that. So they must be this close, unless one has the other's trait value."""
_LEAST_OUTBRED_HETEROZYGOSITY = 0.25
"""Samples are inbred if they have fewer heterozygous calls than this share of those in which two of them differ."""
_LEAST_CALLED = 0.25
"""Two samples can be compared if both are called at this share of the markers."""
_FALSE_REPEATS = 0.01
"""Genotypes prove repeats only if chance would give fewer than this many in the whole cohort."""
_MOST_PARTIAL_MATCHES = 0.5
"""With more matches in just one part than this for each match in both, the latter could be relatives too."""
_FALSE_COPIES = 0.05
"""Rows that agree in genotypes and trait are copies if chance would give at most this share of them."""
_LEAST_MARKERS_FOR_NOTE = 100
"""With fewer markers, samples match as a matter of course, and no note says so."""
_SEARCHES_AT_ONCE = 64
_N_RANDOM_PAIRS = 1000
_MISSING = 3

Calls = NDArray[np.uint16]
"""(samples, 2, bands): the low and the high bits of each call, which is an allele count or `_MISSING`."""
Pairs = tuple[Indices, Indices]


class _Matches(NamedTuple):
    """The sets of samples whose genotypes agree."""

    group: Indices
    """A label for each sample's set."""
    n_missing: Indices
    """Each sample's number of missing calls."""
    n_markers: int
    are_repeats: bool
    """Whether the genotypes prove it, in that neither chance nor kinship would make samples agree so well."""

    def kept_for(self, group: Indices) -> Indices:
        """Return for each sample the first in its `group` of those with fewest missing calls."""
        best_first = np.argsort(self.n_missing, kind="stable")
        _, first_of_group = np.unique(group[best_first], return_index=True)
        return best_first[first_of_group][np.unique(group, return_inverse=True)[1]]


def find_repeats(genotypes: Genotypes, trait: Floats | None = None, workers: Workers = SERIAL) -> Indices | None:
    """Return for each sample the one that stands for its set of repeats, which is itself if it has none.

    That is the first of those with fewest missing calls. If the variants cannot tell samples apart, return None.
    A quantitative `trait` helps to tell a copied row from a sister line.
    """
    matches = _find_matches(genotypes, trait, workers)
    return matches.kept_for(matches.group) if matches and matches.are_repeats else None


def merge_repeats(cohort: Cohort, workers: Workers = SERIAL) -> Cohort:
    """Return the cohort with one sample for each set of repeats. The others are listed in `genotypes.dropped`.

    If the variants cannot tell samples apart, only copied rows are merged, and a note counts the other matches.
    """
    genome = cohort.genotypes.whole_genome().measured(workers)
    matches = _find_matches(genome, None if cohort.binary else cohort.phenotype, workers)
    if matches is None:
        return cohort
    group = matches.group if matches.are_repeats else _copied_rows(matches.group, cohort.phenotype)
    n_undecided = _n_groups(group) - _n_groups(matches.group)
    if n_undecided and matches.n_markers >= _LEAST_MARKERS_FOR_NOTE:
        cohort = cohort.noting(
            "Samples that match another, but were kept because these variants cannot tell a repeat from a relative "
            f"or a chance match: {n_undecided:,}. Repeats would inflate the results; `betahat qc` finds them in "
            "genome-wide data."
        )
    return _merged(cohort, matches.kept_for(group))


def _merged(cohort: Cohort, kept_for: Indices) -> Cohort:
    """Keep one sample of each set, with the set's mean trait and covariates or, in a case-control cohort, its own."""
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


def _find_matches(genotypes: Genotypes, trait: Floats | None, workers: Workers) -> _Matches | None:
    """Group the samples that agree at two parts of the genome. Return None if there is too little to compare.

    Relatives can agree throughout both parts only where many more agree in just one, as along a single chromosome.
    """
    distant = distant_markers(genotypes, _MARKERS_PER_PART)
    parts = distant or _regional_markers(genotypes)
    if parts is None:
        return None
    first, second = workers.map(_packed_calls, parts)
    by_chance = _random_discordance(first, second)
    if not by_chance.any():
        return None
    calls = np.concatenate([first, second], axis=2)
    n_markers = _BAND * calls.shape[2]
    n_missing = _count(_missing(calls))
    typical = by_chance.mean()
    heterozygosity = _count(calls[:, 0] & ~calls[:, 1]).sum() / (n_markers - n_missing).sum()
    is_outbred = heterozygosity > _LEAST_OUTBRED_HETEROZYGOSITY * typical

    group = with_relatives = np.arange(len(calls))
    for left, right in _candidate_pairs(calls, workers):
        is_new = group[left] != group[right]
        left, right = left[is_new], right[is_new]
        is_copied = trait is not None and trait[left] == trait[right]
        limit = np.where(is_outbred | is_copied, _MOST_DISCORDANCE, _MOST_INBRED_DISCORDANCE)
        overall = _discordance(calls[left], calls[right]) / typical
        in_closer_part = np.fmin(*(_discordance(part[left], part[right]) for part in (first, second))) / typical
        agrees = overall <= limit
        agrees_in_one_part = (in_closer_part <= limit) & (overall > _MOST_DISCORDANCE)
        group = _joined(group, left, right, agrees)
        with_relatives = _joined(with_relatives, left, right, agrees | agrees_in_one_part)

    n_matches = len(calls) - _n_groups(group)
    n_partial_matches = _n_groups(group) - _n_groups(with_relatives)
    could_be_relatives = n_matches > 0 and n_partial_matches > _MOST_PARTIAL_MATCHES * n_matches
    are_repeats = distant is not None and _rules_out_chance(by_chance, len(calls)) and not could_be_relatives
    return _Matches(group, n_missing, n_markers, are_repeats)


def _copied_rows(group: Indices, trait: Floats) -> Indices:
    """Split the groups by trait value if their members share values far beyond chance, or else dissolve them."""
    n_samples = len(group)
    value = np.unique(trait, return_inverse=True)[1]
    copies = group * n_samples + value
    expected = _n_pairs(group) * _n_pairs(value) / math.comb(n_samples, 2)
    return copies if expected <= _FALSE_COPIES * _n_pairs(copies) else np.arange(n_samples)


def _n_groups(labels: Indices) -> int:
    return len(np.unique(labels))


def _n_pairs(labels: Indices) -> float:
    """Count the pairs of samples that have the same label."""
    return float(special.comb(np.unique(labels, return_counts=True)[1], 2).sum())


def _regional_markers(genotypes: Genotypes) -> tuple[Genotypes, Genotypes] | None:
    """Return the two halves of the most variable markers, whatever their LD, or None if they cannot fill two bands."""
    variance = genotypes.moments.variance
    varying = np.flatnonzero(variance > 0)
    if len(varying) < 2 * _BAND:
        return None
    chosen = np.sort(varying[np.argsort(-variance[varying], kind="stable")[: 2 * _MARKERS_PER_PART]])
    first, second = map(genotypes.take_variants, np.array_split(chosen, 2))
    return first, second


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


def _random_discordance(first: Calls, second: Calls) -> Floats:
    """Return the (2, pairs) discordance of random pairs of samples in each part."""
    left, right = np.random.default_rng(0).integers(len(first), size=(2, _N_RANDOM_PAIRS))
    by_part = np.array([_discordance(calls[left], calls[right]) for calls in (first, second)])
    return by_part[:, np.isfinite(by_part).all(axis=0) & (left != right)]


def _rules_out_chance(by_part: Floats, n_samples: int) -> bool:
    """Say whether no unrelated pair would pass for repeats, by how far the parts disagree about random pairs."""
    standard_error = np.std(by_part[0] - by_part[1]) / 2
    errors_needed = -special.ndtri(_FALSE_REPEATS / (n_samples**2 / 2))
    return bool((1 - _MOST_DISCORDANCE) * by_part.mean() > errors_needed * standard_error)


def _candidate_pairs(calls: Calls, workers: Workers) -> list[Pairs]:
    """Return batches of the pairs that are worth comparing."""
    in_bands = workers.map(partial(_neighbours_in_band, calls), range(calls.shape[2]))
    return [*in_bands, _nearest_to_poorly_called(calls, workers)]


def _nearest_to_poorly_called(calls: Calls, workers: Workers) -> Pairs:
    """Pair each sample that has a missing call in most bands with its closest match among those better called."""
    n_bands = calls.shape[2]
    n_broken_bands = np.count_nonzero(_missing(calls), axis=1)
    order = np.argsort(n_broken_bands, kind="stable")
    poor = np.flatnonzero(n_broken_bands[order] > n_bands / 2)
    if not len(poor):
        return poor, poor
    padded = np.pad(calls[order], [(0, 0), (0, 0), (0, -n_bands % _BANDS_PER_WORD)], constant_values=2**_BAND - 1)
    low, high = np.ascontiguousarray(padded.transpose(1, 0, 2)).view(np.uint64)
    search = partial(nearest_earlier, low, high, _LEAST_CALLED * _BAND * n_bands)
    nearest = workers.map(search, np.array_split(poor, math.ceil(len(poor) / _SEARCHES_AT_ONCE)))
    return order[poor], order[np.concatenate(nearest)]


def _neighbours_in_band(calls: Calls, band: int) -> Pairs:
    """Return the pairs that agree throughout a band and are adjacent when sorted by it, and then by the band before."""
    words = np.ascontiguousarray(calls[:, :, [band - 1, band]].transpose(0, 2, 1))
    keys = words.reshape(len(calls), 4).view("<u8")[:, 0]
    order = np.argsort(keys, kind="stable")
    agrees = np.diff(keys[order] >> 32) == 0
    return order[:-1][agrees], order[1:][agrees]


def _joined(group: Indices, left: Indices, right: Indices, which: NDArray[np.bool_]) -> Indices:
    """Return each sample's group once the groups of the chosen pairs are joined."""
    if not which.any():
        return group
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(which.sum()), (group[left[which]], group[right[which]])), shape=(len(group), len(group)))
    return csgraph.connected_components(links, directed=False)[1][group].astype(np.int64)
