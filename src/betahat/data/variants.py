"""The tables that describe variants and samples, and how users' own tables become them."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.arrays import Indices
from betahat.data.column_names import CM, SAMPLE_COLUMNS, VARIANT_COLUMNS, listing, with_standard_names
from betahat.data.frames import as_frame, as_series, is_frame
from betahat.errors import InputError

Variants: TypeAlias = pl.DataFrame
"""One row per variant, with at least VARIANT_SCHEMA's columns. What is unknown is null.

Chromosomes have no prefix and X is "X"; alleles are upper case. Genotypes count `effect_allele`.
"""

VARIANT_SCHEMA = pl.Schema(
    {
        "id": pl.String,
        "chrom": pl.String,
        "pos": pl.Int64,
        "effect_allele": pl.String,
        "other_allele": pl.String,
    }
)

MHC = (pl.col("chrom") == "6") & pl.col("pos").is_between(25_000_000, 34_000_000)
"""Whether a variant lies in the human MHC, on GRCh37 or GRCh38."""

SampleTable: TypeAlias = pl.DataFrame
"""One row per sample, with at least the text columns FID and IID."""
NO_FID = "no_FID"
"""A table of samples has this column if its file gave no family ids, so that each FID is a copy of the IID."""

_CHROMOSOME_ALIASES = {
    **dict.fromkeys(("XY", "PAR1", "PAR2", "X_PAR1", "X_PAR2", "X_NONPAR"), "X"),
    **dict.fromkeys(("M", "NC_012920"), "MT"),
}
_HUMAN_CODES = {"23": "X", "24": "Y", "25": "X", "26": "MT"}
"""PLINK's numbers for the human chromosomes that are not autosomes. 25 is the pseudo-autosomal part of X."""
_BEYOND_HUMAN = {str(number) for number in range(27, 61)}
_OUTSIDE_HUMAN = {"25": (3_000_000, 88_000_000), "26": (17_000, 2**62)}
"""Where a human has no variant: between the first PAR and the X-transposed region, and past the end of MT."""
_ARRAY_GAP = 500
"""The median gap between an array's variants is above this many bases. Between common human variants it is near 200."""


def numbered_variants(count: int) -> Variants:
    """Placeholder variants for data that come as a bare array."""
    position = pl.int_range(1, count + 1, dtype=pl.Int64)
    return pl.select(
        id=pl.format("snp{}", position),
        chrom=pl.lit("1"),
        pos=position,
        effect_allele=pl.lit("A"),
        other_allele=pl.lit("G"),
    )


def numbered_people(count: int) -> SampleTable:
    """Placeholder unrelated samples for data that come as a bare array."""
    name = pl.format("person{}", pl.int_range(1, count + 1))
    return pl.select(FID=name, IID=name)


def as_variants(given: Any, name: str = "variants") -> Variants:
    """A user's frame of variants, or list of ids, with the standard names, types and spelling.

    Standard columns that it lacks are null, and its other columns are kept. Errors call it `name`.
    """
    table = as_frame(given, name) if is_frame(given) else as_series(given, name).to_frame("id")
    table = with_standard_names(table, {**VARIANT_COLUMNS, "cm": CM})
    if not identifies_variants(table.columns):
        raise InputError(f"{name}: it needs the columns id or chrom and pos; it has {listing(table.columns)}")
    table = with_schema(table, VARIANT_SCHEMA, name)
    return table.with_columns(
        chromosomes(table["chrom"], table["pos"]),
        upper_case(table["effect_allele"]),
        upper_case(table["other_allele"]),
    )


def as_samples(given: Any, name: str = "people") -> SampleTable:
    """A user's frame of samples, or list of ids, with FID and IID as text. Without an FID, it is the IID."""
    table = as_frame(given, name) if is_frame(given) else as_series(given, name).to_frame("IID")
    table = with_standard_names(table, SAMPLE_COLUMNS)
    if "IID" not in table:
        raise InputError(f"{name}: no column is named IID; it has {listing(table.columns)}")
    table = with_schema(table, {"FID": pl.String(), "IID": pl.String()}, name)
    table = table.with_columns(FID=pl.coalesce("FID", "IID"))
    if table["IID"].has_nulls():
        raise InputError(f"{name}: a row has no IID; give every person one")
    repeated = table["IID"].filter(table.select("FID", "IID").is_duplicated())
    if len(repeated):
        raise InputError(f"{name}: {repeated[0]} is listed more than once; give each person their own id")
    return table


def identifies_variants(columns: Any) -> bool:
    """Whether these standard column names include an id, or a chromosome and a position."""
    return "id" in columns or ("chrom" in columns and "pos" in columns)


def with_schema(table: pl.DataFrame, schema: Mapping[str, pl.DataType], name: str) -> pl.DataFrame:
    """The table with the schema's columns cast to their types, and null where it has no such column."""
    for column, kind in schema.items():
        if column not in table:
            table = table.with_columns(pl.lit(None, kind).alias(column))
        elif table[column].dtype != kind:
            values = table[column]
            try:
                if kind == pl.String and values.dtype.is_float() and (values % 1 == 0).all():
                    values = values.cast(pl.Int64)  # pandas makes floats of whole-number ids if one is missing.
                table = table.with_columns(values.cast(kind))
            except pl.exceptions.PolarsError as error:
                expected = "numbers" if kind.is_numeric() else "text"
                raise InputError(f"{name}: column {column} must hold {expected}") from error
    return table


def check_table(name: str, table: object, schema: Mapping[str, pl.DataType], hint: str) -> None:
    """Refuse anything but a Polars frame with the schema's columns. It reads no values, so it is cheap."""
    if not isinstance(table, pl.DataFrame):
        raise InputError(f"{name}: found {type(table).__name__}, expected a Polars frame; {hint}")
    found = table.schema
    for column, kind in schema.items():
        if column not in found:
            raise InputError(f"{name}: it has no column {column}; {hint}")
        fits = found[column].is_numeric() if kind.is_numeric() else found[column] == kind
        if not fits and found[column] != pl.Null:
            raise InputError(f"{name}: column {column} has the type {found[column]}, expected {kind}; {hint}")


def upper_case(alleles: pl.Series) -> pl.Series:
    """Alleles in upper case. Most already are, and looking is much quicker than converting."""
    longer = alleles.filter(alleles.str.len_bytes() > 1)
    any_lower = (alleles >= "a").any() or longer.str.contains("[a-z]").any()
    return alleles.str.to_uppercase() if any_lower else alleles


def chromosomes(cells: pl.Series, pos: pl.Series | None = None, *, many_autosomes: bool | None = None) -> pl.Series:
    """Chromosome names with no prefix, and null for PLINK's 0.

    PLINK's 23 to 26 are X, Y, X and MT, unless the species has `many_autosomes`. By default the names, and the
    positions if they are given, decide that.
    """
    names = {cell: _chromosome(cell) for cell in cells.unique().drop_nulls()}
    if _HUMAN_CODES.keys().isdisjoint(names.values()):
        return _renamed(cells, names)
    if many_autosomes is None:
        many_autosomes = has_many_autosomes(names) or (pos is not None and _lie_outside_human(cells, pos))
    codes = {} if many_autosomes else _HUMAN_CODES
    return _renamed(cells, {cell: codes.get(name or "", name) for cell, name in names.items()})


def plain_chromosomes(cells: pl.Series) -> pl.Series:
    """As `chromosomes`, but 23 to 26 stay. It suits a part of the data, which may not show the species."""
    return chromosomes(cells, many_autosomes=True)


def chromosomes_like(cells: pl.Series, variants: Variants) -> pl.Series:
    """Chromosome names for the species of these variants, among which 23 to 26 can only be autosomes."""
    numbers = [*_HUMAN_CODES, *_BEYOND_HUMAN]
    return chromosomes(cells, many_autosomes=variants["chrom"].is_in(numbers).any() or None)


def has_many_autosomes(cells: Iterable[str]) -> bool:
    """Whether these chromosomes show more than 22 autosomes: they pass 26, or X is beside 23 and 24."""
    names = {_chromosome(cell) for cell in cells}
    return not names.isdisjoint(_BEYOND_HUMAN) or {"X", "23", "24"} <= names


def _lie_outside_human(cells: pl.Series, pos: pl.Series) -> bool:
    """Whether most variants of 25 or 26 are where no human has any, as in sheep or zebrafish."""
    names = plain_chromosomes(cells)
    on_each = ((pos.filter(names == name), span) for name, span in _OUTSIDE_HUMAN.items())
    return any(2 * positions.is_between(*span).sum() > len(positions) for positions, span in on_each)


def _renamed(cells: pl.Series, names: Mapping[str, str | None]) -> pl.Series:
    changed = {cell: name for cell, name in names.items() if name != cell}
    return cells.replace(changed) if changed else cells


def _chromosome(cell: str) -> str | None:
    """The plain name of chr1, CHR_01 or NC_000001.11."""
    name = re.sub(r"^(?:CHR_?|NC_)?0*(\d{1,2}|[A-Z].*?)(?:\.\d+)?$", r"\1", cell.upper())
    return None if name in ("0", "", ".", "NA") else _CHROMOSOME_ALIASES.get(name, name)


def genome_order(variants: Variants) -> Indices:
    """The rows sorted by chromosome, numbered ones first, and then by position. Ties keep their order."""
    keys = [pl.col("chrom").cast(pl.Int64, strict=False), pl.col("chrom"), pl.col("pos")]
    order = variants.select(pl.arg_sort_by(keys, nulls_last=True, maintain_order=True))
    return order.to_series().to_numpy().astype(np.int64)


def is_array_like(variants: Variants) -> bool:
    """Whether the variants are as sparse as an array's, and so lack most causal variants."""
    gap = pl.col("pos").diff().filter(pl.col("chrom") == pl.col("chrom").shift())
    return bool(variants.select(gap.median() > _ARRAY_GAP).item())


def chromosome_bounds(variants: Variants) -> Indices:
    """The row at which each run of one chromosome starts, and then the number of rows."""
    return np.cumsum([0, *variants["chrom"].rle().struct.field("len")])


def chromosome_spans(variants: Variants) -> list[slice]:
    """The rows of each run of one chromosome."""
    return [slice(first, end) for first, end in pairwise(chromosome_bounds(variants).tolist())]


def chromosome_sizes(variants: Variants) -> dict[str, int]:
    """The number of variants on each chromosome."""
    return dict(variants.group_by("chrom", maintain_order=True).len().rows())


def labels(variants: Variants, mask: NDArray[np.bool_] | pl.Series | None = None) -> pl.Series:
    """What to call variants in a list: the id, or else chromosome:position."""
    named = variants.select("id", "chrom", "pos") if variants["id"].has_nulls() else variants.select("id")
    if mask is not None:
        named = named.filter(mask)
    if not named["id"].has_nulls():
        return named["id"]
    return named.select(pl.coalesce("id", pl.format("{}:{}", "chrom", "pos"), pl.lit("."))).to_series()


def full_names(variants: Variants) -> pl.Series:
    """chromosome:position:other:effect, which tells apart the variants that share an id."""
    return variants.select(pl.format("{}:{}:{}:{}", "chrom", "pos", "other_allele", "effect_allele")).to_series()
