"""This module chooses the markers of a mixed model's kinship, and which of them each variant's test leaves out.

A kinship that held a variant, or markers in LD with it, would absorb part of its effect (Yang et al. 2014). So each
chromosome is tested with the kinship of the others. Everything here takes variants in genome order.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.analyses.qc.statistics import is_autosomal
from betahat.arrays import Indices, evenly
from betahat.data.genotypes import Genotypes
from betahat.data.variants import Variants, chromosome_bounds, genome_order

_LEAST_MAF = 0.01
_MOST_MARKERS = 100_000
_FEWEST_MARKERS = 100
"""With fewer markers than this, there is no kinship."""
_MOST_ON_ONE_CHROMOSOME = 0.7
"""If one chromosome has a greater share of the markers, segments are left out in place of chromosomes."""
_MOST_GROUPS = 40
"""Chromosomes or scaffolds beyond this number are left out several at a time."""
_SEGMENTS = 10
_SHORTEST_SPAN = 10_000_000
"""Markers within this many base pairs are one region. Their likeness between samples is LD, and not kinship."""


class Group(NamedTuple):
    """Variants that are tested with one kinship."""

    tested: slice
    left_out: slice
    """The variants that may not inform its kinship, which include those tested."""
    markers_left_out: slice
    """The same, counted among the markers."""


@dataclass(frozen=True, eq=False)
class LeaveOut:
    """The markers of the kinship, if there is one, and the groups that together test every variant."""

    markers: Genotypes | None
    groups: list[Group]
    by_segment: bool = False


def plan_leave_out(genotypes: Genotypes) -> LeaveOut:
    """Leave out each chromosome in turn or, if there is only one, each tenth of it along with the tenths beside it."""
    if genotypes.genome:
        return _plan_in_genome(genotypes)
    markers = kinship_markers(genotypes)
    bounds = chromosome_bounds(genotypes.variants)
    n_variants = genotypes.shape[1]

    def group(tested: tuple[int, int], left_out: tuple[int, int]) -> Group:
        return Group(slice(*tested), slice(*left_out), slice(*np.searchsorted(markers, left_out).tolist()))

    if len(markers) < _FEWEST_MARKERS or _is_one_region(genotypes.variants[markers]):
        return LeaveOut(None, [group(span, span) for span in pairwise(_merged(bounds))])
    if np.diff(np.searchsorted(markers, bounds)).max() <= _MOST_ON_ONE_CHROMOSOME * len(markers):
        return LeaveOut(genotypes.take_variants(markers), [group(span, span) for span in pairwise(_merged(bounds))])
    cuts = [0, *markers[np.arange(1, _SEGMENTS) * len(markers) // _SEGMENTS].tolist(), n_variants]
    flanked = zip([0, *cuts[:-2]], [*cuts[2:], n_variants], strict=True)
    return LeaveOut(genotypes.take_variants(markers), list(map(group, pairwise(cuts), flanked)), by_segment=True)


def _plan_in_genome(chosen: Genotypes) -> LeaveOut:
    """Return the whole genome's plan, cut down to the groups that test any of the chosen variants."""
    genome = chosen.whole_genome()
    genome = genome.take_variants(genome_order(genome.variants))
    plan = plan_leave_out(genome)
    by_row = np.argsort(genome.rows)
    places = np.maximum.accumulate(by_row[np.searchsorted(genome.rows, chosen.rows, sorter=by_row)])

    def among_chosen(span: slice) -> slice:
        return slice(*np.searchsorted(places, [span.start, span.stop]).tolist())

    groups = [Group(among_chosen(tested), among_chosen(left_out), gap) for tested, left_out, gap in plan.groups]
    return replace(plan, groups=[group for group in groups if group.tested.start < group.tested.stop])


def kinship_markers(genotypes: Genotypes) -> Indices:
    """Choose common autosomal variants, evenly thinned."""
    mean, variance, _ = genotypes.moments
    common = np.flatnonzero(is_autosomal(genotypes) & (np.abs(mean - 1) <= 1 - 2 * _LEAST_MAF) & (variance > 0))
    return common[evenly(len(common), _MOST_MARKERS)]


def _is_one_region(markers: Variants) -> bool:
    """Say whether the markers are known to lie close together. Positions that only number the variants say nothing."""
    span, step = markers.select(span=pl.max("pos") - pl.min("pos"), step=pl.col("pos").diff().median()).row(0)
    return markers["chrom"].n_unique() == 1 and step is not None and step > 1 and span < _SHORTEST_SPAN


def _merged(bounds: Indices) -> list[int]:
    """Return the chromosomes' bounds or, if they are too many, those nearest to even steps."""
    if len(bounds) - 1 > _MOST_GROUPS:
        bounds = np.unique(bounds[np.searchsorted(bounds, np.linspace(0, bounds[-1], _MOST_GROUPS + 1))])
    return bounds.tolist()
