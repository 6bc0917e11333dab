"""Finding the pairs of rows that may be the same variant: by position, or by id where positions fail.

"Theirs" is the table being aligned, and "ours" is the one that it is aligned to. A table of pairs has the columns
`their_row` and `our_row`, `same_id` and `same_rsid`, and those that `alleles.py` describes. It holds no text, which
would take most of the memory of a large study.
"""

from enum import StrEnum
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.data.harmonise import alleles
from betahat.data.harmonise.other_build import build_mismatch
from betahat.data.variants import Variants
from betahat.errors import InputError

_WINDOW = 1_000_000
"""Base pairs over which variants count as evenly spread, when judging matches by chance."""
_SAME_BUILD_SHARE = 0.03
"""Positions are not trusted if fewer than this share of those that could coincide do."""
_CHANCE_MULTIPLE = 5
"""Nor are they trusted if they coincide less than about this many times as often as by chance."""
_OTHER_NAMING = 0.8
"""Two sets of ids are of different kinds if their shares of rsIDs differ by more than this."""
_PAIRS_AT_ONCE = 500_000
"""Ids and alleles are compared for this many pairs at a time."""


class MatchedBy(StrEnum):
    """What identified the variants. The value completes the sentence "They were matched by …"."""

    POSITION = "position"
    ID = "id"
    BOTH = "position, else by id"
    ID_ACROSS_BUILDS = "id, as its positions are on another genome build"


def candidate_pairs(theirs: Variants, ours: Variants, source: str, target: str) -> tuple[pl.DataFrame, MatchedBy]:
    """The pairs that share a position or an id, with their alleles compared. Errors name `source` and `target`."""
    by_position = _by_position(theirs, ours)
    settled = by_position.drop_nulls("sign")
    by_id = _by_id(theirs, ours, settled)
    n_moved = int((theirs["pos"].gather(by_id["their_row"]) != ours["pos"].gather(by_id["our_row"])).sum())
    by_chance = len(by_position) > 0 and _could_be_chance(by_position, theirs, ours)
    if n_moved > len(settled) or (by_chance and n_moved):
        return _by_id(theirs, ours, settled.clear()), MatchedBy.ID_ACROSS_BUILDS
    found = pl.concat([side.select("their_row", "our_row") for side in (settled, by_id)])
    unmatched = ~row_mask(found["their_row"], len(theirs)), ~row_mask(found["our_row"], len(ours))
    # Where both have rsIDs, variants that had moved would have been found by those.
    if not _confirmed_by_rsids(by_position) and (cause := build_mismatch(theirs, ours, *unmatched, target)):
        raise InputError(
            f"{source}: only {len(found):,} of its {len(theirs):,} variants are in {target}, and its ids do not help; "
            f"it is on another genome build ({cause}), so lift it with a chain file"
        )
    if by_chance and len(by_id) <= len(by_position):
        raise InputError(
            f"{source}: only {len(by_position):,} positions are in {target}, as by chance, and its "
            "ids do not help; it seems to be on another genome build, so lift it with a chain file"
        )
    if by_position.is_empty() and by_id.is_empty():
        raise InputError(
            f"{source}: no variant is in {target}, by position or by id (its first is {_example(theirs)}, "
            f"against {_example(ours)}); check the genome build and the chromosomes"
        )
    if by_chance or by_position.is_empty():
        _refuse_other_naming(
            theirs["id"].filter(unmatched[0]), ours["id"].filter(unmatched[1]), len(by_id), source, target
        )
        return by_id, MatchedBy.ID
    if by_id.is_empty():
        return by_position, MatchedBy.POSITION
    only_by_id = by_id.join(by_position, on=["their_row", "our_row"], how="anti")
    return pl.concat([by_position, only_by_id]), MatchedBy.BOTH


def _refuse_other_naming(theirs: pl.Series, ours: pl.Series, n_matched: int, source: str, target: str) -> None:
    """Stop if most of both tables is unmatched, and only one of them has rsIDs there. The series are those ids."""
    if n_matched >= min(len(theirs), len(ours)):
        return
    their_share, our_share = (int(ids.str.starts_with("rs").sum()) / len(ids) for ids in (theirs, ours))
    if abs(their_share - our_share) > _OTHER_NAMING:
        raise InputError(
            f"{source}: only {n_matched:,} of its {n_matched + len(theirs):,} variants are in {target}, as its ids are "
            f"of another kind ({(theirs[0] or '.')[:40]!r} against {(ours[0] or '.')[:40]!r}) and positions do not "
            "help; give both the same kind of id, or positions on one genome build"
        )


def take_rows(table: pl.DataFrame, index: pl.Series) -> pl.DataFrame:
    """table[index], without first copying a long table that was read in pieces into one."""
    if table.n_chunks() == 1 or index.is_empty():
        return table[index]
    first, last = cast(int, index.min()), cast(int, index.max())
    table, index = table[first : last + 1], index - first
    chosen = table.filter(row_mask(index, len(table)))
    return chosen if len(chosen) == len(index) and index.is_sorted() else chosen[index.rank("dense") - 1]


def row_mask(rows: pl.Series, count: int) -> NDArray[np.bool_]:
    """Whether each of `count` rows is among these."""
    mask = np.zeros(count, bool)
    mask[rows.to_numpy()] = True
    return mask


def _by_position(theirs: Variants, ours: Variants) -> pl.DataFrame:
    # One integer key joins faster than two columns. Its rare collisions are removed by comparing chromosomes.
    place = pl.col("pos").reinterpret(signed=False) ^ pl.col("chrom").hash()
    rows = _equal_rows(theirs.select(place).to_series(), ours.select(place).to_series()).sort("their_row")
    their_chrom = take_rows(theirs.select("chrom"), rows["their_row"])["chrom"]
    return _compared(rows.filter(their_chrom == ours["chrom"].gather(rows["our_row"])), theirs, ours)


def _by_id(theirs: Variants, ours: Variants, settled: pl.DataFrame) -> pl.DataFrame:
    """The pairs that share an id, among the rows that are in no settled pair."""
    our_free_rows = pl.Series(np.flatnonzero(~row_mask(settled["our_row"], len(ours))), dtype=pl.UInt32)
    our_ids = ours["id"].gather(our_free_rows)
    rows = _equal_rows(theirs["id"], our_ids.set(our_ids == ".", None))
    rows = rows.with_columns(our_row=our_free_rows.gather(rows["our_row"]))
    theirs_settled = row_mask(settled["their_row"], len(theirs))
    return _compared(rows.filter(~theirs_settled[rows["their_row"]]), theirs, ours)


def _equal_rows(theirs: pl.Series, ours: pl.Series) -> pl.DataFrame:
    """The pairs of rows at which the two hold the same value."""
    if not theirs.count() or not ours.count():
        return pl.DataFrame(schema={"their_row": pl.UInt32, "our_row": pl.UInt32})
    left = pl.LazyFrame({"key": theirs}).with_row_index("their_row")
    right = pl.LazyFrame({"key": ours}).with_row_index("our_row")
    return left.join(right, on="key").select("their_row", "our_row").collect()


def described(pairs: pl.DataFrame, theirs: Variants, ours: Variants) -> pl.DataFrame:
    """The pairs with each side's id, alleles and frequency."""
    columns = ["id", "effect_allele", "other_allele", "frequency"]
    left = take_rows(theirs.select(columns), pairs["their_row"])
    left.columns = ["their_id", "their_effect", "their_other", "their_frequency"]
    right = take_rows(ours.select(columns), pairs["our_row"])
    right.columns = ["our_id", "our_effect", "our_other", "our_frequency"]
    return pairs.with_columns(*left, *right)


def _compared(rows: pl.DataFrame, theirs: Variants, ours: Variants) -> pl.DataFrame:
    """Pairs of rows with each side's frequency, and the comparison of their ids and alleles."""
    same_id = (pl.col("their_id") == pl.col("our_id")).fill_null(False)
    same_rsid = same_id & pl.col("their_id").str.starts_with("rs")

    def compare(part: pl.DataFrame) -> pl.DataFrame:
        pairs = described(part, theirs, ours).with_columns(same_id=same_id, same_rsid=same_rsid)
        return alleles.compare(pairs.drop("their_id", "our_id"))

    return pl.concat(map(compare, rows.iter_slices(_PAIRS_AT_ONCE) if len(rows) else [rows]))


def _confirmed_by_rsids(pairs: pl.DataFrame) -> bool:
    return bool(2 * pairs["same_rsid"].sum() > len(pairs))


def _could_be_chance(pairs: pl.DataFrame, theirs: Variants, ours: Variants) -> bool:
    """Whether so few positions coincide that two different genome builds would do as well.

    A window with a and b variants on the two sides has at most min(a, b) matches, and ab/_WINDOW by chance.
    """
    if 2 * len(pairs) >= min(len(theirs), len(ours)) or _confirmed_by_rsids(pairs):
        return False
    their_counts, our_counts = (
        side.lazy().group_by("chrom", pl.col("pos") // _WINDOW).agg(pl.len().cast(pl.Float64))
        for side in (theirs, ours)
    )
    possible, expected = (
        their_counts.join(our_counts, on=["chrom", "pos"])
        .select(most=pl.min_horizontal("len", "len_right").sum(), chance=pl.col("len").dot("len_right") / _WINDOW)
        .collect()
        .row(0)
    )
    convincing = max(_SAME_BUILD_SHARE * possible, _CHANCE_MULTIPLE * expected + 3)
    return bool(len(pairs) < min(0.5 * possible, convincing))


def _example(variants: Variants) -> str:
    if variants.is_empty():
        return "none"
    name, chrom, pos = variants.select("id", "chrom", "pos").row(0)
    place = f"{chrom}:{pos}" if chrom and pos else "no position"
    return f"{(name or 'no id')[:40]!r} at {place}"
