"""The one alignment of another table's variants ("theirs") to those of an analysis ("ours").

It goes in four stages, each of which lists the rows that it loses: find candidates by position or id, keep those whose
alleles agree, resolve repeated rows, and settle the strand of A/T and C/G SNPs.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.arguments import check_type
from betahat.arrays import Indices
from betahat.data.dropped import Dropped, DropReason, dropped
from betahat.data.harmonise import alleles
from betahat.data.harmonise.alleles import ALLELE_COLUMNS, SIGN, THEIR_EFFECT, THEIR_FREQUENCY, THEIR_OTHER
from betahat.data.harmonise.candidates import MatchedBy, candidate_pairs, described, row_mask, take_rows
from betahat.data.study import Study, tested_rows
from betahat.data.study_table import STUDY_SCHEMA
from betahat.data.underflow import with_recovered_z
from betahat.data.variants import VARIANT_SCHEMA, Variants, as_variants, labels, with_schema
from betahat.errors import InputError

_MATCHED_SCHEMA = pl.Schema({**VARIANT_SCHEMA, "frequency": pl.Float64()})
_SIDES = ("their_row", "our_row")
_FEW_FLIPS = 0.01
"""If less than this share of variants agree only on the other strand, a file is taken to be on one strand."""

Describe = Callable[[pl.DataFrame], pl.DataFrame]
"""A function that adds each side's alleles to some pairs."""


class Match(NamedTuple):
    """The variants that two tables share, in our order. No row of either table appears twice."""

    theirs: Indices
    """Each shared variant's row in their table."""
    ours: Indices
    """Each shared variant's row in our table."""
    sign: NDArray[np.int8]
    """1 if the effect alleles are the same, −1 if they are opposite, and 0 if that cannot be known."""
    dropped: Dropped
    """Their other variants."""
    notes: tuple[str, ...]
    frequency: pl.Series
    """Their frequency of our effect allele, where it is known."""
    novel: NDArray[np.bool_]
    """For each of their rows, whether we have no such variant."""
    other_build: bool
    """Whether their positions are on another genome build, so that only ids were used."""


def align(study: Study, variants: Variants | Any) -> Study:
    """Put a study on the variants and the effect alleles of a reference. Every analysis does this itself.

    Variants are matched by position and alleles, or else by id. Swapped alleles and the other strand are allowed for.

    Args:
        study: The summary statistics.
        variants: A frame with id, or chrom and pos, and the alleles, such as `ld.variants`. A `frequency` column
            helps to settle the strand of A/T and C/G SNPs.

    Returns:
        The study with one row for each row of `variants`, and null statistics where it has none. Its `dropped` lists
        its unmatched rows. If none of its alleles can be compared, it comes back unsigned.

    Examples:
        >>> import betahat
        >>> study = betahat.Study.from_frame({"SNP": ["rs2"], "A1": ["G"], "A2": ["A"], "Z": [3.0]})
        >>> reference = {"SNP": ["rs1", "rs2"], "A1": ["C", "A"], "A2": ["T", "G"]}
        >>> betahat.align(study, reference).table["z"].to_list()
        [None, -3.0]
    """
    check_type("study", study, Study, hint="make one with Study.from_frame or read_study")
    is_standard = isinstance(variants, pl.DataFrame) and VARIANT_SCHEMA.items() <= variants.schema.items()
    ours = _complete(variants if is_standard else as_variants(variants), "variants")
    source = study.source or study.name
    table = tested_rows(study)
    match = match_variants(table, ours, source, signed=study.signed, n_left_out=_n_left_out(study))

    signed = study.signed and bool(match.sign.any())
    z = pl.col("z") * pl.Series(match.sign) if signed else pl.col("z").abs()
    found = take_rows(table.select("z", "log_p", "se", "n"), pl.Series(match.theirs))
    found = found.with_columns(frequency=match.frequency, z=z)
    usable = match.sign != 0 if signed else np.ones(len(found), bool)
    row_in_found = np.full(len(ours), len(found))  # A variant that the study lacks gets an extra row of nulls.
    row_in_found[match.ours[usable]] = np.flatnonzero(usable)
    statistics = pl.concat([found, found.clear(1)])[row_in_found]
    without_alleles = dropped("variant", labels(table[match.theirs[~usable]]), source, DropReason.NO_ALLELES)
    aligned = ours.drop("frequency").hstack(statistics).select(STUDY_SCHEMA.names())
    if signed and study.log_p_bounds:
        aligned = _without_bounds(aligned, study, ours)
    return replace(
        study,
        table=aligned,
        log_p_bounds=(),
        build=None if match.other_build else study.build,
        signed=signed,
        reading=(*study.reading, *match.notes),
        dropped=pl.concat([study.dropped, match.dropped, without_alleles], rechunk=False),
    )


def _n_left_out(study: Study) -> int:
    """How many of a file's variants are no longer in the study. Rows of other tests or traits are not its variants."""
    is_other_row = pl.col("reason").is_in([DropReason.NOT_ADDITIVE.value, DropReason.NOT_CHOSEN.value])
    return int(study.dropped.select(((pl.col("kind") == "variant") & ~is_other_row).sum()).item())


def _without_bounds(aligned: pl.DataFrame, study: Study, ours: Variants) -> pl.DataFrame:
    """Recover z where p underflowed, with the frequencies of the study, its own LD or the reference."""
    frequency = ours["frequency"]
    if study.ld is not None:
        own = match_variants(study.ld.variants, ours, study.ld.name, signed=False)
        frequency = frequency.clear(len(ours)).scatter(own.ours, study.ld.variants["frequency"].gather(own.theirs))
    aligned, n_bounded = with_recovered_z(aligned, study.log_p_bounds, pl.coalesce("frequency", frequency))
    if n_bounded:
        raise InputError(
            f"{study.source or study.name}: at {n_bounded:,} variants p underflowed, so it is only a bound, and a "
            "locus with such a flat top would be fitted as several; add standard errors, z or −log10 p, or effects "
            "with allele frequencies"
        )
    return aligned


def match_variants(
    theirs: Variants,
    ours: Variants,
    source: str,
    *,
    signed: bool = True,
    target: str = "the reference",
    n_left_out: int = 0,
) -> Match:
    """Find their variants among ours. Either table may lack ids, positions or alleles.

    A `frequency` column on both sides settles A/T and C/G SNPs and exposes a reversed file. Their further
    columns tell repeated rows, which are merged, from conflicting ones, which are dropped. If their values
    are not `signed`, no SNP is lost for its strand. Messages call theirs `source` and ours `target`, and count the
    `n_left_out` rows that their file had already lost.
    """
    values = theirs.drop("id", strict=False) if theirs.width > 1 else theirs
    theirs = _complete(theirs, source)
    ours = _complete(ours, target)
    candidates, matched_by = candidate_pairs(theirs, ours, source, target)
    describe = partial(described, theirs=theirs, ours=ours)
    agreeing, allele_notes = _agreeing(candidates, describe, source, target)
    single = _one_to_one(agreeing, describe, values)
    kept, strand_notes = _oriented(single, signed, source)
    _refuse_heavy_loss(kept, single, agreeing, source, target)
    stages = {
        DropReason.NOT_IN_REFERENCE.against(target): candidates,
        DropReason.ALLELES_DIFFER.against(target): agreeing,
        DropReason.CONFLICTING_ROWS: single,
        DropReason.UNKNOWN_STRAND: kept,
    }
    summary = (
        f"{len(kept):,} of its {len(theirs) + n_left_out:,} variants are among the {len(ours):,} of {target}, "
        f"matched by {matched_by}."
    )
    frequency = pl.when(SIGN > 0).then(THEIR_FREQUENCY).when(SIGN < 0).then(1 - THEIR_FREQUENCY)
    return Match(
        theirs=kept["their_row"].to_numpy().astype(np.int64),
        ours=kept["our_row"].to_numpy().astype(np.int64),
        sign=kept["sign"].to_numpy(),
        dropped=_lost(theirs, stages, source),
        notes=(summary, *allele_notes, *strand_notes),
        frequency=kept.select(frequency=frequency).to_series(),
        novel=~row_mask(agreeing["their_row"], len(theirs)),
        other_build=matched_by is MatchedBy.ID_ACROSS_BUILDS,
    )


def _complete(variants: Variants, name: str) -> pl.DataFrame:
    """The columns that matching reads, with nulls for any that is absent."""
    return with_schema(variants, _MATCHED_SCHEMA, name).select(_MATCHED_SCHEMA.names())


def _agreeing(pairs: pl.DataFrame, describe: Describe, source: str, target: str) -> tuple[pl.DataFrame, list[str]]:
    """The pairs whose alleles do not differ, and any note."""
    agreeing = pairs.drop_nulls("sign")
    if 2 * len(agreeing) > len(pairs) or any(
        2 * agreeing[side].n_unique() >= pairs[side].n_unique() for side in _SIDES
    ):
        # A lone allele that fits only the other strand is more often a third allele at that site.
        lone_flip = pl.col("flipped") & pl.col("lone")
        has_few_flips = 0 < agreeing["flipped"].sum() < _FEW_FLIPS * len(agreeing)
        return (agreeing.filter(~lone_flip) if has_few_flips else agreeing), []
    named = describe(pairs)
    if any(alleles.are_placeholders(named[f"{side}_effect"], named[f"{side}_other"]) for side in ("their", "our")):
        note = f"Its alleles, or those of {target}, are placeholders, so directions of effect are unknown."
        return pairs.with_columns(sign=pl.lit(0, pl.Int8), flipped=False), [note]
    example = named.filter(SIGN.is_null()).select(pl.col(ALLELE_COLUMNS).str.head(20)).row(0)
    raise InputError(
        f"{source}: the alleles differ from those of {target} at most shared variants, such as "
        f"{'{}/{} against {}/{}'.format(*example)}; check the genome build and which columns hold the alleles"
    )


def _one_to_one(pairs: pl.DataFrame, describe: Describe, values: pl.DataFrame) -> pl.DataFrame:
    """Where a row is in several pairs, keep the closest. Equally close rows of theirs must hold the same `values`."""
    is_contested = np.zeros(len(pairs), bool)
    for side in _SIDES:
        rows = pairs[side].to_numpy()
        is_contested |= np.bincount(rows)[rows] > 1
    if not is_contested.any():
        return pairs

    # The same strand matters most, then id, then the order of an indel's alleles (swapped, it may be another variant).
    is_indel = (THEIR_EFFECT.str.len_bytes() != THEIR_OTHER.str.len_bytes()).fill_null(False)
    distance = 4 * pl.col("flipped") + 2 * ~pl.col("same_id") + ((SIGN < 0) & is_indel).cast(pl.Int32)
    rivals = describe(pairs.filter(is_contested).sort(_SIDES))
    for side in _SIDES:
        rivals = rivals.filter(distance == distance.min().over(side))

    rivals = rivals.with_columns(content=take_rows(values, rivals["their_row"]).hash_rows())
    rivals = rivals.filter(pl.struct("content", "sign").n_unique().over("our_row") == 1)
    rivals = rivals.filter(pl.struct("our_effect", "our_other").n_unique().over("their_row") == 1)
    rivals = rivals.filter(pl.col(side).is_first_distinct() for side in _SIDES)
    return pl.concat([pairs.filter(~is_contested), rivals.select(pairs.columns)])


def _oriented(pairs: pl.DataFrame, signed: bool, source: str) -> tuple[pl.DataFrame, list[str]]:
    """The pairs in our order, with their final signs; and notes. Unsigned values need no strand, so all are kept."""
    columns = (*_SIDES, "sign", "their_frequency")
    if signed:
        pairs, notes = alleles.settle_strands(pairs, source)
        return pairs.select(columns).drop_nulls("sign").sort("our_row"), notes
    pairs, _ = alleles.settle_strands(pairs.with_columns(our_frequency=pl.lit(None, pl.Float64)), source)
    return pairs.select(columns).with_columns(SIGN.fill_null(0)).sort("our_row"), []


def _refuse_heavy_loss(
    kept: pl.DataFrame, single: pl.DataFrame, agreeing: pl.DataFrame, source: str, target: str
) -> None:
    """Stop if repeats or unknown strands cost most of the variants whose alleles agree."""
    if 2 * len(kept) >= len(agreeing) or 2 * len(kept) >= min(agreeing[side].n_unique() for side in _SIDES):
        return
    if 2 * len(kept) < len(single):
        cause = "are A/T or C/G SNPs of unknown strand; add a column of allele frequencies"
    else:
        cause = "appear on several rows that disagree; keep one row per variant, of one trait and one test"
    raise InputError(f"{source}: most of the variants that it shares with {target} {cause}")


def _lost(theirs: Variants, stages: dict[str, pl.DataFrame], source: str) -> Dropped:
    """Their rows that each stage lost. `stages` maps a reason to the pairs that survived it."""
    records = []
    before = np.ones(len(theirs), bool)
    for reason, pairs in stages.items():
        after = row_mask(pairs["their_row"], len(theirs))
        records.append(dropped("variant", labels(theirs, before & ~after), source, reason))
        before = after
    return pl.concat(records, rechunk=False)
