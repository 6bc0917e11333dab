"""This module says whether traits share their causal variants in a region, by counting posterior draws."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.analyses.fit.results import Fit
from betahat.arrays import Indices
from betahat.data.ld.reference import LD
from betahat.data.variants import Variants
from betahat.inference.credible_sets import PURITY
from betahat.kernels import UNIT

MOST_SPAN = 5_000_000
"""Traits are colocalised by default if their regions cover no more bases than this in all."""
_LEAST_GAP = 1_000_000
"""A region ends where this many bases have no variant."""

HYPOTHESES = ("neither", "trait_only", "other_only", "distinct", "shared")
"""What may hold for two traits in a region. These are coloc's H0 to H4."""
_REGION_SCHEMA = {"chrom": str, "start": int, "end": int, "trait": str, "other": str} | dict.fromkeys(HYPOTHESES, float)
_SIGNAL_SCHEMA = {"trait": str, "locus": int, "chrom": str, "pos": int, "lead": str, "other": str} | dict.fromkeys(
    ("shared", "distinct", "alone"), float
)


def find_regions(variants: Variants) -> pl.DataFrame:
    """Return each region's `chrom`, `start`, `end` and `first` row, for variants in genome order."""
    begins = pl.col("chrom").ne_missing(pl.col("chrom").shift()) | (pl.col("pos").diff() > _LEAST_GAP)
    regions = variants.with_row_index().group_by(begins.fill_null(False).cum_sum().alias("region"), maintain_order=True)
    return regions.agg(pl.first("chrom"), start=pl.min("pos"), end=pl.max("pos"), first=pl.first("index")).drop(
        "region"
    )


def is_regional(variants: Variants) -> bool:
    """Say whether the variants cover too little of the genome for a prior to be learnt from them."""
    regions = find_regions(variants)
    return (regions["end"] - regions["start"]).sum() <= MOST_SPAN


class _Effects(NamedTuple):
    """Every effect on one trait in any posterior draw."""

    draw: Indices
    variant: Indices
    region: Indices

    def shared_with(self, other: "_Effects") -> NDArray[np.bool_]:
        """Say for each effect whether its variant affects the other trait in the same draw."""
        return np.isin(self.draw << 32 | self.variant, other.draw << 32 | other.variant)


class Colocaliser:
    """Makes the tables of colocalisation. `signals` has, for each trait and draw, the variants with an effect."""

    def __init__(self, ld: LD, fits: dict[str, Fit], signals: Sequence[list[Indices]]) -> None:
        self.ld = ld
        self.fits = fits
        self.regions = find_regions(ld.variants)
        self.n_draws = len(signals[0])
        self.effects = dict(zip(fits, map(self._flattened, signals), strict=True))

    def _flattened(self, draws: list[Indices]) -> _Effects:
        variant = np.concatenate(draws).astype(np.int64)
        region = np.searchsorted(self.regions["first"], variant, "right") - 1
        return _Effects(np.repeat(np.arange(self.n_draws), list(map(len, draws))), variant, region)

    def _present(self, effects: _Effects, which: NDArray[np.bool_] | slice = slice(None)) -> NDArray[np.bool_]:
        """Say whether any of these effects is present, with shape (regions, draws)."""
        present = np.zeros((len(self.regions), self.n_draws), bool)
        present[effects.region[which], effects.draw[which]] = True
        return present

    def by_region(self) -> pl.DataFrame:
        """Return `TraitsFit.hypotheses`. One shared variant makes a region shared, whatever else it holds."""
        places = self.regions.drop("first").rows()
        rows = []
        for (trait, own), (other, others) in combinations(self.effects.items(), 2):
            first = self._present(own)
            second = self._present(others)
            shared = self._present(own, own.shared_with(others))
            holds = np.array([~first & ~second, first & ~second, ~first & second, first & second & ~shared, shared])
            rows += [(*place, trait, other, *each) for place, each in zip(places, holds.mean(axis=2).T, strict=True)]
        return pl.DataFrame(rows, _REGION_SCHEMA, orient="row")

    def by_signal(self) -> pl.DataFrame:
        """Return `TraitsFit.colocalisation`. Each signal is judged in the draws that have it."""
        rows = []
        for trait, own in self.effects.items():
            fit = self.fits[trait]
            leads = _lead_rows(fit)
            signal = self._signal_of_each(own, leads)
            for other, others in self.effects.items():
                if other == trait:
                    continue
                shared = own.shared_with(others)
                in_region = self._present(others)[own.region, own.draw]
                holds = np.array([shared, in_region & ~shared, ~in_region])
                for number, (locus, lead) in enumerate(zip(fit.loci["locus"], leads, strict=True)):
                    place = fit.variants.select("chrom", "pos", "id").row(lead)
                    rows.append((trait, locus, *place, other, *holds[:, signal == number].mean(axis=1)))
        return pl.DataFrame(rows, _SIGNAL_SCHEMA, orient="row")

    def _signal_of_each(self, effects: _Effects, leads: list[int]) -> Indices:
        """Return for each effect the number of the lead in strongest LD with it, or −1 if it is in no signal.

        A signal has one effect in a draw at most, which is the one in strongest LD with its lead.
        Counting only a credible set's members would leave out the very draws in which the signal lies elsewhere.
        """
        nearest = np.full(len(self.ld.variants), -1)
        strongest = np.full(len(nearest), PURITY * UNIT)
        for number, lead in enumerate(leads):
            block = int(np.searchsorted(self.ld.bounds, lead, "right")) - 1
            span = self.ld.span(block)
            strength = np.abs(self.ld.blocks[block][lead - span.start])
            nearest[span][strength > strongest[span]] = number
            np.maximum(strongest[span], strength, out=strongest[span])
        nearest[leads] = np.arange(len(leads))
        strongest[leads] = np.inf
        signal = nearest[effects.variant]
        closest_first = np.argsort(-strongest[effects.variant], kind="stable")
        _, first = np.unique((effects.draw * (len(leads) + 1) + signal)[closest_first], return_index=True)
        return np.where(np.isin(np.arange(len(signal)), closest_first[first]), signal, -1)


def _lead_rows(fit: Fit) -> list[int]:
    """Return the row of each locus's lead variant. Ids may repeat, so its PIP helps to find it."""
    variants = fit.variants
    leads = fit.loci.select("lead", "lead_pip").iter_rows()
    return [
        int(np.where(variants["id"] == lead, np.abs(variants["pip"] - pip), np.inf).argmin()) for lead, pip in leads
    ]
