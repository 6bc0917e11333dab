"""This module makes the tables of credible sets: one with a row for each set, and one with a row for each member."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from betahat.analyses.fit.border_proxies import Proxy
from betahat.analyses.fit.neighbours import Neighbours
from betahat.analyses.fit.options import Method
from betahat.arrays import Floats, Indices
from betahat.data.ld.reference import LD
from betahat.data.variants import VARIANT_SCHEMA, Variants
from betahat.inference.credible_sets import CredibleSet, credible_sets
from betahat.model.evidence.likelihood import Evidence
from betahat.model.evidence.study import StudySource

GENOME_ORDER = pl.col("chrom").cast(pl.Int64, strict=False), pl.col("chrom"), pl.col("start")
"""The keys by which loci and regions are sorted."""
_SET_SCHEMA = {
    "row": pl.List(pl.Int64),
    "lead_r2": pl.List(pl.Float64),
    "purity": pl.Float64(),
    "probability": pl.Float64(),
    "strained": pl.Boolean(),
}


def find_sets(
    pip: Floats, signals: list[Indices], evidence: Evidence, ld: LD | None, method: Method
) -> list[CredibleSet]:
    """Return the method's credible sets, given each variant's PIP and the variants with an effect in each draw."""
    return list(credible_sets(pip, signals, evidence, method.options.coverage, ld=ld, calibrated=method.is_calibrated))


def find_loci(
    variants: Variants, pip: Floats, signals: list[Indices], evidence: Evidence, ld: LD | None, method: Method
) -> pl.DataFrame:
    """Return a row for each of those sets."""
    sets = find_sets(pip, signals, evidence, ld, method)
    neighbours = Neighbours(evidence, ld, np.zeros(len(pip), bool))
    return locus_table(set_members(variants.with_columns(pip=pip), sets, [[] for _ in sets], neighbours, method))


def set_members(
    variants: pl.DataFrame,
    sets: Sequence[CredibleSet],
    proxies: Sequence[Sequence[Proxy]],
    neighbours: Neighbours,
    method: Method,
) -> pl.DataFrame:
    """Return the rows of `variants` that are in a set, the likeliest first, with their `row` and their set's columns.

    Variational Bayes and IGESS are too sure of which variant is causal, so their sets are given no probability.
    """
    has_ld_mismatch = np.zeros(len(neighbours.evidence.bounds) - 1, bool)
    for source in neighbours.evidence.sources:
        if isinstance(source, StudySource):
            has_ld_mismatch |= source.strained
    pip = variants["pip"].to_numpy()
    described = []
    for credible_set, own in zip(sets, proxies, strict=True):
        rows, r = _correlations(credible_set, own, neighbours)
        order = np.lexsort((rows, -pip[rows]))
        probability = credible_set.probability if method.is_calibrated else None
        is_strained = bool(has_ld_mismatch[credible_set.block])
        described.append((rows[order].tolist(), (r[order[0], order] ** 2).tolist(), r.min(), probability, is_strained))
    members = pl.DataFrame(described, _SET_SCHEMA, orient="row").with_row_index("set")
    members = members.explode("row", "lead_r2").drop_nulls("row")
    members = members.hstack(variants[members["row"]]).with_columns(start=pl.min("pos").over("set"))
    members = members.sort(*GENOME_ORDER, pl.first("row").over("set"), nulls_last=True, maintain_order=True)
    rounded = pl.col("lead_r2", "purity").round(2)  # Exact values could tell who carries a rare variant.
    return members.with_columns(rounded, locus=pl.col("set").rle_id() + 1).drop("set", "start")


def _correlations(
    credible_set: CredibleSet, proxies: Sequence[Proxy], neighbours: Neighbours
) -> tuple[Indices, Floats]:
    """Return a set's variants and the |r| among them. A proxy's are its member's, times the |r| between the two."""
    rows = np.array([*credible_set.members, *(proxy.variant for proxy in proxies)])
    in_block = np.array([*credible_set.members, *(proxy.member for proxy in proxies)])
    likeness = np.append(np.ones(len(credible_set.members)), [proxy.r for proxy in proxies])
    start = neighbours.evidence.bounds[credible_set.block]
    r = np.abs(neighbours.within(credible_set.block, in_block)[:, in_block - start]) * np.outer(likeness, likeness)
    np.fill_diagonal(r, 1)
    return rows, r


def locus_table(members: pl.DataFrame) -> pl.DataFrame:
    """Return `Fit.loci`, but for its regions, from the result of `set_members`."""
    return members.group_by("locus", maintain_order=True).agg(
        pl.first("chrom"),
        start=pl.min("pos"),
        end=pl.max("pos"),
        lead=pl.first("id"),
        lead_pip=pl.first("pip"),
        probability=pl.first("probability"),
        size=pl.len(),
        credible_set=pl.col("id").str.join(","),
        strained=pl.first("strained"),
        purity=pl.first("purity"),
    )


def member_table(members: pl.DataFrame) -> pl.DataFrame:
    """Return `Fit.credible_sets`, from the result of `set_members`."""
    return members.select("locus", *VARIANT_SCHEMA, "pip", "lead_r2", "beta", "neg_log10_p")
