"""Genomes made by repeating the coalescent pool of validation/, and how well a fit to them did."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from verdicts import Result

import betahat
from betahat.data.variants import numbered_variants

sys.path.append(str(Path(__file__).resolve().parents[1] / "validation"))
import coalescent
import peers
import real_cohorts
import realistic

__all__ = ["coalescent", "effects", "peers", "real_cohorts", "realistic", "tiled_variants", "time_fits"]


def tiled_variants(count, spacing=1, chromosomes=22):
    """Variants for repeats of the pool, or of every `spacing`-th SNP of it."""
    per_region = coalescent.REGION_SNPS // spacing
    region = np.arange(count) // per_region
    chromosome = region * chromosomes // (region[-1] + 1)
    inside = np.resize(coalescent.pool().variants["pos"].to_numpy()[::spacing] % coalescent.REGION_SPACING, count)
    return numbered_variants(count).with_columns(
        id=pl.col("id").str.replace("snp", "rs"),
        chrom=pl.Series(chromosome + 1).cast(pl.String),
        pos=inside + 2_000_000 * (region - region[np.searchsorted(chromosome, chromosome)]),
    )


def effects(table, count):
    """A table's `beta` for the first `count` of those variants, with 0 for any that it lacks."""
    beta = np.zeros(count)
    place = table["id"].str.strip_prefix("rs").cast(pl.Int64).to_numpy() - 1
    beta[place[place < count]] = table["beta"].to_numpy()[place < count]
    return beta


def time_fits(bench, data, options, call, peer, share):
    """Yield the Result of `betahat fit` and of its API. `share` gives the accuracy of a table of id and beta."""
    for route, timing in bench.routes(data, f"fit {options} --out fit", call):
        if route == "CLI":
            fit = betahat.read_fit(data.folder / "fit")
            table = fit.variants.select("id", "beta", converged=fit.converged)
        else:
            table = pl.read_ipc(data.folder / "fit.arrow")
        yield Result(route, timing, peer, share(table), "" if table["converged"][0] else "convergence")
