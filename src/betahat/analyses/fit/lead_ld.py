"""This module measures the LD between each lead variant and those around it, by which a locus plot is coloured.

A rare variant's signed correlations would give its carriers' genotypes away. So only r² is kept, rounded down to a
tenth, from `LEAST_R2` up, and between variants that have enough carriers.
"""

import numpy as np
import polars as pl

from betahat.analyses.fit.inputs import FitInputs
from betahat.arrays import Floats, Indices
from betahat.data.genotypes import Genotypes
from betahat.data.ld.reference import LD
from betahat.kernels import UNIT
from betahat.stats.p_values import GENOME_WIDE

LEAST_R2 = 0.2
"""A variant whose r² with the lead is lower has no row."""
_FEWEST_COPIES = 10
"""A variant needs this many copies of its minor allele, and so at least 5 carriers."""
FLANK = 250_000
"""A locus's window reaches this many bases beyond its ends."""
_FLANKING_VARIANTS = 60
"""Where variants are sparse, it reaches on until it holds this many on each side."""
_ROUNDING = 0.005
"""Stored LD has a slight ridge, so an r² that is this close to the next tenth is rounded up."""


def window(pos: Indices, start: int, end: int) -> slice:
    """Return the variants that are drawn with a locus, given the sorted positions on its chromosome."""
    first, near_first = np.searchsorted(pos, [start, start - FLANK])
    stop, near_stop = np.searchsorted(pos, [end, end + FLANK], "right")
    first = max(min(near_first, first - _FLANKING_VARIANTS), 0)
    return slice(int(first), int(max(near_stop, stop + _FLANKING_VARIANTS)))


def has_enough_carriers(frequency: Floats, n_samples: int) -> np.ndarray:
    """Say for each variant whether its LD in so many samples may be kept."""
    return np.rint(2 * n_samples * np.minimum(frequency, 1 - frequency)) >= _FEWEST_COPIES


def unresolved_peaks(variants: pl.DataFrame, regions: pl.DataFrame) -> pl.DataFrame:
    """Return each region's strongest association that no locus accounts for, as chrom, start, end and lead.

    `variants` is the fit's table. An association that only another study has, or that was not fitted, is left out.
    """
    leads = regions["unresolved"].drop_nulls().str.split(",").list.first()
    peaks = variants.filter(pl.col("id").is_in(leads.implode()), pl.col("neg_log10_p") > GENOME_WIDE)
    return peaks.select("chrom", start="pos", end="pos", lead="id").unique("lead", keep="first", maintain_order=True)


def lead_ld(inputs: FitInputs, *leads: pl.DataFrame) -> pl.DataFrame:
    """Return `Fit.lead_ld` for tables of loci and of unresolved peaks. A cohort's LD comes before a panel's."""
    loci = pl.concat(leads, how="diagonal_relaxed")
    variants = inputs.variants.select("id", "chrom", "pos").with_row_index("row")
    pairs = [pl.DataFrame(schema={"lead": pl.String, "id": pl.String, "r2": pl.Float64})]
    for (chrom,), on_chromosome in loci.drop_nulls(["chrom", "start"]).group_by("chrom", maintain_order=True):
        placed = variants.filter(pl.col("chrom") == chrom, pl.col("pos").is_not_null()).sort("pos")
        pos = placed["pos"].to_numpy()
        for lead, start, end in on_chromosome.select("lead", "start", "end").iter_rows():
            around = placed[window(pos, start, end)]
            if (place := around["id"].index_of(lead)) is not None:
                r2 = _coarse_r2(inputs, around["row"].to_numpy().astype(np.int64), place)
                kept = np.flatnonzero(r2 >= LEAST_R2)
                pairs.append(pl.DataFrame({"lead": [lead] * len(kept), "id": around["id"][kept], "r2": r2[kept]}))
    return pl.concat([pairs[0], *filter(len, pairs)], rechunk=True).unique(["lead", "id"], maintain_order=True)


def _coarse_r2(inputs: FitInputs, rows: Indices, lead: int) -> Floats:
    """Return the r² of each of these variants with the one at the place `lead`, or 0 where it may not be kept."""
    if inputs.cohort:
        genotypes = inputs.cohort.genotypes
        r = _r_in_genotypes(genotypes, rows, rows[lead])
        allowed = has_enough_carriers(genotypes.moments.mean[rows] / 2, genotypes.shape[0])
    else:
        assert inputs.ld is not None
        r = _r_in_reference(inputs.ld, rows, rows[lead])
        allowed = has_enough_carriers(inputs.variants["frequency"][rows].to_numpy(), inputs.ld.people)
    r[lead] = 1
    return np.floor(10 * (r**2 + _ROUNDING)).clip(0, 10) / 10 * (allowed & allowed[lead])


def _r_in_genotypes(genotypes: Genotypes, rows: Indices, lead: int) -> Floats:
    tables = genotypes.standardised
    values = genotypes.unpack(tables, slice(lead, lead + 1))[0, genotypes.lanes]
    return genotypes.dot(tables, values, index=rows) / len(values)


def _r_in_reference(ld: LD, rows: Indices, lead: int) -> Floats:
    """The lead's block gives most of the correlations, and the links give the strong ones beyond it."""
    block = int(np.searchsorted(ld.bounds, lead, "right")) - 1
    span = ld.span(block)
    inside = (rows >= span.start) & (rows < span.stop)
    r = np.zeros(len(rows))
    r[inside] = ld.blocks[block][lead - span.start][rows[inside] - span.start] / UNIT
    ld.release([block])
    first, second, linked_r = (column.to_numpy() for column in ld.links.select("first", "second", "r"))
    links = np.flatnonzero((first == lead) | (second == lead))
    _, places, found = np.intersect1d(rows, first[links] + second[links] - lead, return_indices=True)
    r[places] = linked_r[links[found]]
    return r
