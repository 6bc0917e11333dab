"""Finds a score's variants in the genotypes, and refuses a score of which too much is missing."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from betahat.arrays import Floats, evenly
from betahat.data.build import infer_build
from betahat.data.dropped import Dropped, DropReason, dropped
from betahat.data.genotypes import Genotypes
from betahat.data.harmonise.candidates import row_mask
from betahat.data.harmonise.sites import Counting, count_alleles
from betahat.data.variants import labels
from betahat.data.weights import Weights
from betahat.errors import InputError

Absent: TypeAlias = Literal["reference", "missing"]
"""What a site or a call that a VCF does not list stands for."""

_TYPICAL_HETEROZYGOSITY = 0.3
"""This stands for 2f(1 − f) when a score has no frequencies at all."""
_MOST_OF_UNKNOWN_REFERENCE = 0.01
"""The share of a score's variance that may be lost for want of REF. Only reference calls are lost, which is a bias."""
_SCARCE = 0.15
"""Reference calls usually outnumber heterozygous ones. With under this many for each, they have been left out."""
_MANY_MISSING = 0.3
_FEWEST_HETEROZYGOUS = 30
_VARIANTS_SAMPLED = 200

FREQUENCY = pl.col("frequency")
BETA = pl.col("beta")
DOMINANCE = pl.col("dominance")
_KNOWN_HETEROZYGOSITY = 2 * FREQUENCY * (1 - FREQUENCY)
_MEAN_HETEROZYGOSITY = _KNOWN_HETEROZYGOSITY.mean().fill_null(_TYPICAL_HETEROZYGOSITY)
HETEROZYGOSITY = _KNOWN_HETEROZYGOSITY.fill_null(_MEAN_HETEROZYGOSITY)


class MatchedScore(NamedTuple):
    """One score, matched to the genotypes and to the reference panel if there is one."""

    weights: Weights
    table: pl.DataFrame
    """The weights' table, with repeated rows zeroed and missing frequencies filled from the reference panel."""
    in_genotypes: Counting
    in_reference: Counting
    """With no reference panel, the genotypes are their own reference."""
    variance_matched: float
    dropped: Dropped
    notes: list[str]


def match_score(
    weights: Weights, genotypes: Genotypes, reference: Genotypes | None, min_matched: float, absent: Absent | None
) -> MatchedScore:
    """Find a score's variants. With a reference panel, only those that are in both sets of genotypes are used."""
    found = in_genotypes = in_reference = find_weights(weights, genotypes, "the genotypes", absent == "reference")
    table = _zero_repeats(weights.table.drop("genome_allele", strict=False), found.terms["weight"])
    if absent is None:
        _refuse_variant_only(genotypes, found, table)
    _refuse_unknown_reference(weights, table, found, genotypes.name)
    if reference is not None:
        in_reference = find_weights(weights, reference, "the reference panel", absent_is_reference=False)
        table = _fill_frequencies(table, reference, in_reference)
        in_genotypes = in_genotypes.shared_with(in_reference)
        in_reference = in_reference.shared_with(in_genotypes)

    used = in_genotypes.terms["weight"]
    share = variance_share(table, used, weights.lost_squares)
    if share < min_matched or not len(used):
        searched = genotypes.name if reference is None else f"{genotypes.name} and {reference.name}"
        raise InputError(
            f"{weights.source}: the {len(used):,} of its {weights.n_rows:,} variants found in {searched} hold "
            f"{share:.1%} of the score's variance, and {min_matched:.0%} is needed; {_likely_cause(weights, found)}"
            "check the genome build and that every chromosome is given, or lower --min-matched"
        )
    summary = f"{len(used):,} of its {weights.n_rows:,} rows are used, and hold {share:.1%} of the score's variance."
    notes = [*weights.reading, summary, *found.notes]
    if n_absent := in_genotypes.terms["variant"].null_count():
        notes.append(f"{n_absent:,} sites that the genotypes do not list are counted as homozygous reference.")
    if n_unknown := table["frequency"].gather(used).null_count():
        notes.append(f"{n_unknown:,} variants have no training frequency, so a missing call there adds nothing.")
    not_in_panel = row_mask(found.terms["weight"], len(table)) & ~row_mask(used, len(table))
    unused = dropped("variant", labels(table, not_in_panel), weights.source, DropReason.NOT_SCORED)
    all_dropped = pl.concat([weights.dropped, found.dropped, unused])
    return MatchedScore(weights, table, in_genotypes, in_reference, share, all_dropped, notes)


def find_weights(weights: Weights, genotypes: Genotypes, target: str, absent_is_reference: bool) -> Counting:
    """Count the alleles, by id alone if the two are known to be on different builds."""
    theirs = weights.build and infer_build(weights.table, weights.build)
    ours = (theirs or genotypes.build) and infer_build(genotypes.variants, genotypes.build)
    theirs = theirs or (ours and infer_build(weights.table))
    if not (theirs and ours and theirs != ours):
        return count_alleles(
            weights.table, genotypes, weights.source, target, absent_is_reference, len(weights.dropped)
        )
    if absent_is_reference or not weights.table["id"].is_in(genotypes.variants["id"].implode()).any():
        raise InputError(
            f"{weights.source}: its genome build is {theirs}, and that of {genotypes.name} is {ours}; "
            "lift it with a chain file"
        )
    unplaced = weights.table.with_columns(pos=pl.lit(None, pl.Int64))
    found = count_alleles(unplaced, genotypes, weights.source, target, n_left_out=len(weights.dropped))
    return found._replace(notes=(f"It is on {theirs} and {target} on {ours}, so only ids were used.", *found.notes))


def _refuse_variant_only(genotypes: Genotypes, found: Counting, table: pl.DataFrame) -> None:
    """In such a file, what is missing is nearly always homozygous reference, and no average can stand for it."""
    listed = genotypes.take_variants(found.terms["variant"].to_numpy())
    if not listed.shape[1] or not (genotypes.variant_only or _has_few_reference_calls(genotypes)):
        return
    lacks_sites = genotypes.other_is_reference and variance_share(table, found.terms["weight"]) < 1
    if lacks_sites or listed.moments.missing.any():
        raise InputError(
            f"{genotypes.name}: its homozygous-reference calls seem to be absent, as in a variant-only or merged "
            "VCF; count absent calls as reference with score's --absent reference, or give --absent missing if "
            "they are unknown"
        )


def _has_few_reference_calls(genotypes: Genotypes) -> bool:
    """Some callers list a few rejected sites as reference. Split sites have more, for carriers of the other ALTs."""
    sampled = evenly(genotypes.shape[1], _VARIANTS_SAMPLED)
    positions = genotypes.variants["pos"]
    repeats = positions.filter(positions.is_in(positions.gather(sampled).implode()))
    is_split = positions.gather(sampled).is_in(repeats.filter(repeats.is_duplicated()).implode()).fill_null(False)
    calls = genotypes.take_variants(sampled[~is_split.to_numpy()]).to_array()
    n_heterozygous = np.count_nonzero(np.abs(calls - 1) < 0.5)
    is_scarce = n_heterozygous >= _FEWEST_HETEROZYGOUS and np.count_nonzero(calls <= 0.5) < _SCARCE * n_heterozygous
    # Without a known REF, the counted allele may simply be the commoner one.
    return bool(is_scarce and (genotypes.other_is_reference or np.isnan(calls).mean() > _MANY_MISSING))


def _refuse_unknown_reference(weights: Weights, table: pl.DataFrame, found: Counting, name: str) -> None:
    unknown = found.unknown_reference
    has_genome = "genome_allele" in weights.table
    if len(unknown) and not has_genome and variance_share(table, unknown) > _MOST_OF_UNKNOWN_REFERENCE:
        raise InputError(
            f"{weights.source}: {len(unknown):,} of its variants are homozygous reference in {name}, which does "
            "not say which allele that is; give the reference genome with score's --fasta"
        )


def _likely_cause(weights: Weights, found: Counting) -> str:
    reasons = pl.concat([weights.dropped["reason"], found.dropped["reason"]])
    return f'the commonest reason is "{reasons.mode().min()!s}"; ' if len(reasons) else ""


def _fill_frequencies(table: pl.DataFrame, reference: Genotypes, counting: Counting) -> pl.DataFrame:
    """Give the reference panel's frequency of the effect allele to each weight that has no training frequency."""
    if not table["frequency"].has_nulls():
        return table
    rows, variants, base, slope = (column.to_numpy() for column in counting.terms)
    panel = reference.take_variants(variants)
    mean, _, n_missing = panel.moments
    copies = np.full(len(table), np.nan)
    copies[rows] = np.where(n_missing < panel.shape[0], base + slope * mean, np.nan)
    if len(thirds := counting.thirds):
        third_means = reference.take_variants(thirds["variant"].to_numpy()).moments.mean
        np.subtract.at(copies, thirds["weight"].to_numpy(), third_means)
    return table.with_columns(FREQUENCY.fill_null(pl.Series(copies.clip(0, 2) / 2).fill_nan(None)))


def _zero_repeats(table: pl.DataFrame, matched_rows: pl.Series) -> pl.DataFrame:
    """Zero the weight of each unmatched copy of a row, which would otherwise count as an absent variant."""
    if len(matched_rows) == len(table):
        return table
    matched = row_mask(matched_rows, len(table))
    content = table.hash_rows() if table["pos"].has_nulls() else table.drop("id").hash_rows()
    is_copy = ~content.is_first_distinct() | content.is_in(content.filter(matched).implode())
    is_repeat = ~pl.Series(matched) & is_copy
    return table.with_columns(pl.col("beta", "dominance") * pl.lit(~is_repeat))


def variances(table: pl.DataFrame) -> Floats:
    """Return the variance that each row gives to the score, assuming Hardy–Weinberg equilibrium.

    With heterozygosity H = 2f(1 − f) and dominance d, it is H(β + d(1 − 2f))² + (Hd)².
    """
    additive = BETA + DOMINANCE * (1 - 2 * FREQUENCY.fill_null(0.5))
    return table.select(HETEROZYGOSITY * additive**2 + (HETEROZYGOSITY * DOMINANCE) ** 2).to_series().to_numpy()


def variance_share(table: pl.DataFrame, used_rows: pl.Series, lost_squares: float = 0.0) -> float:
    """Return the share of the score's variance that these rows hold, assuming no LD."""
    variance = variances(table)
    lost = table.select(_MEAN_HETEROZYGOSITY).item() * lost_squares
    unmatched = np.delete(variance, used_rows.to_numpy()).sum() + lost
    return float(1 - unmatched / (variance.sum() + lost)) if unmatched else 1.0
