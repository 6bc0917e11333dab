"""Annotations of variants as the user gave them: categories such as coding, continuous scores, and prior weights.

`Annotations.at` puts them on the variants of one analysis, as `Categories`.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.arguments import check_type
from betahat.arrays import Indices
from betahat.data.categories import Categories, Mask, coded, is_binary
from betahat.data.column_names import CM, REGION_COLUMNS, VARIANT_COLUMNS, find_column, listing, with_standard_names
from betahat.data.frames import as_frame
from betahat.data.genes import variant_ranges
from betahat.data.harmonise.align import match_variants
from betahat.data.mapped import nameless_file, release
from betahat.data.variants import (
    VARIANT_SCHEMA,
    Variants,
    as_variants,
    chromosomes,
    genome_order,
    identifies_variants,
    with_schema,
)
from betahat.display import Displayed
from betahat.errors import InputError

MAX_CATEGORIES = 200

WEIGHT_COLUMNS = ("SNPVAR", "prior_weight")
"""A table with such a column gives prior weights and nothing else, since PolyFun puts the study's z beside them."""

Values = NDArray[np.float32]
"""One annotation at some variants, with NaN where it is missing."""

_STATISTICS = ("z", "z_score", "p", "pval", "p_value", "log10p", "chisq", "beta", "or", "se", "n", "pip")
"""A continuous column of such a name is left out. A prior that is learnt from the study would count it twice."""
_LEAST_WEIGHT = 1e-3
"""No prior weight is below this share of the mean, so that strong evidence can overrule it."""
_MATCHED_AT_ONCE = 1_000_000
"""Matching takes 300 bytes a variant, so more than this many are matched in pieces."""
_SPAN_SCHEMA = pl.Schema({"category": pl.String, "chrom": pl.String, "start": pl.Int64, "end": pl.Int64})
_SPAN_COLUMNS = {"category": ("category", "annotation", "name"), **REGION_COLUMNS}
_HINT = "make annotations with Annotations.from_frame or read_annotations"


class Listed(NamedTuple):
    """Annotations that are given variant by variant, kept in the batches of rows in which they were read."""

    packed_variants: Sequence[bytes]
    """Runs of the variants, compressed, since they are read once and would take more memory than the annotations."""
    columns: Mapping[str, Sequence[NDArray[Any]]]
    """Each annotation's batches. They are mapped from a temporary file, where one of 0 and 1 is packed into bits."""
    lengths: Sequence[int]
    """The number of rows in each batch."""
    source: str

    @classmethod
    def of(cls, batches: Iterable[tuple[Variants, Mapping[str, Values]]], source: str) -> "Listed":
        """Store batches of variants, each with its values of the same annotations."""
        variants = []
        stored: dict[str, list[tuple[slice, np.dtype[Any]]]] = {}
        end = 0
        with nameless_file() as file:
            for batch, annotations in batches:
                variants.append(batch)
                for name, values in annotations.items():
                    if np.isinf(values).any():
                        raise InputError(f"{source}: column {name} holds an infinite value; write NA if it is missing")
                    part = np.packbits(values == 1) if ((values == 0) | (values == 1)).all() else values
                    stored.setdefault(name, []).append(
                        (slice(end, end := end + file.write(part.tobytes())), part.dtype)
                    )
            file.flush()
            mapped = np.asarray(np.memmap(file, np.uint8, "r")) if end else np.empty(0, np.uint8)
        columns = {name: [mapped[span].view(dtype) for span, dtype in parts] for name, parts in stored.items()}
        return cls([packed(pl.concat(variants))], columns, [len(batch) for batch in variants], source)

    @property
    def variants(self) -> Variants:
        """The variant of each row."""
        return pl.concat(map(pl.read_ipc, self.packed_variants), how="diagonal")

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the annotations."""
        return tuple(self.columns)

    def values(self, name: str) -> Values:
        """Return one annotation at every row."""
        parts = zip(self.columns[name], self.lengths, strict=True)
        unpacked = [np.unpackbits(part, count=length) if part.dtype == np.uint8 else part for part, length in parts]
        values = np.concatenate(unpacked, dtype=np.float32)
        for part in self.columns[name]:
            release(part)
        return values


def packed(variants: Variants) -> bytes:
    """Return variants in the form in which `Listed` keeps them."""
    return variants.write_ipc(None, compression="zstd").getvalue()


@dataclass(frozen=True, eq=False, repr=False)
class Annotations(Displayed):
    """Annotations of variants, given by spans of the genome or variant by variant.

    Make them with `read_annotations` or `Annotations.from_frame`.

    Attributes:
        spans: A row per span, with category, chrom, start and end (1-based, inclusive); or None.
        listed: The tables that give annotations or prior weights variant by variant.
        source: What messages call these annotations.
        notes: Sentences on how they were read.

    Examples:
        >>> import betahat
        >>> betahat.Annotations.from_frame({"SNP": ["rs1", "rs2"], "coding": [1, 0], "conserved": [1, 1]})
        <Annotations: source=annotations, categories=2>
    """

    spans: pl.DataFrame | None = None
    listed: tuple[Listed, ...] = ()
    source: str = "annotations"
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_type("listed", self.listed, tuple, list, hint=_HINT)
        for listed in self.listed:
            check_type("listed", listed, Listed, hint=_HINT)
        if self.spans is not None:
            object.__setattr__(self, "spans", _checked_spans(self.spans, self.source))
        elif not self.listed:
            raise InputError(f"{self.source}: there are no categories; {_HINT}")

    def _facts(self) -> Mapping[str, object]:
        return {"source": self.source, "categories": len(self._names())}

    def _names(self) -> list[str]:
        of_spans = [] if self.spans is None else self.spans["category"].unique(maintain_order=True).to_list()
        return list(dict.fromkeys([*of_spans, *(name for listed in self.listed for name in listed.names)]))

    @classmethod
    def from_frame(cls, frame: pl.DataFrame | Mapping[str, Any] | Any) -> "Annotations":
        """Make annotations from a table.

        Args:
            frame: A Polars or pandas frame, or a dict of arrays, under any of the usual column names. It has either a
                row per variant, with id or chrom and pos, and a column of numbers for each annotation or one named
                prior_weight; or a row per span, with category, chrom, start and end (1-based, inclusive).

        Returns:
            The annotations.

        Examples:
            >>> import betahat
            >>> betahat.Annotations.from_frame({"category": ["exon"], "chrom": ["chr1"], "start": [10], "end": [90]})
            <Annotations: source=annotations, categories=1>
        """
        table = as_frame(frame, "annotations")
        if all(find_column(table.columns, *names) for names in _SPAN_COLUMNS.values()):
            return cls(spans=table)
        variants, values = _split_variants(table)
        if not values.width or not identifies_variants(variants.columns):
            raise InputError("annotations: they need the columns id or chrom and pos, and one for each category")
        if weights := find_column(values.columns, *WEIGHT_COLUMNS):
            values = values.select(pl.col(weights).alias(WEIGHT_COLUMNS[0]))
        for column in values:
            if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
                raise InputError(f"annotations: column {column.name} must hold numbers, or true and false")
        variants = as_variants(variants, "annotations").select(variants.columns)
        columns = {column.name: column.cast(pl.Float32).to_numpy() for column in values}
        return cls(listed=(Listed.of([(variants, columns)], "annotations"),))

    def at(self, variants: Variants | Any) -> Categories:
        """Find the annotations of some variants. One that is the same at all of them is left out, with a note.

        Args:
            variants: A frame with id, or chrom and pos, such as `ld.variants`.

        Returns:
            The annotations' `names`, their (annotations, variants) `matrix()`, and any prior `weights`. A continuous
            annotation is in standard deviations from its mean.
        """
        if len(self._names()) > MAX_CATEGORIES:
            raise InputError(f"{self.source}: the categories are past the limit of {MAX_CATEGORIES}; give fewer")
        variants = as_variants(variants)
        notes = list(self.notes)
        rows = {}
        faults = {}
        weights = None
        for name, values in self._values(variants, notes):
            if name == WEIGHT_COLUMNS[0]:
                weights = _relative_weights(values, self.source)
            elif fault := _fault(name, values):
                faults[name] = fault
            else:
                rows[name] = coded(values)
        if not rows and weights is None:
            name, fault = next(iter(faults.items()))
            others = ", and no other category can be used" if len(faults) > 1 else ""
            raise InputError(f"{self.source}: category {name[:40]!r} {fault}{others}")
        notes += [f"Category {name} was left out: it {fault}." for name, fault in faults.items()]
        return Categories(tuple(rows), tuple(rows.values()), len(variants), weights, tuple(notes))

    def _values(self, variants: Variants, notes: list[str]) -> Iterator[tuple[str, Values]]:
        """Each annotation's name and values at the variants. Of several values for one variant, the highest is kept."""
        if self.spans is not None:
            order = placed_order(variants, self.source)
            ranges = variant_ranges(self.spans, variants.select("chrom", "pos")[order], 0, self.source)
        rows = [_matching_rows(listed, variants, notes) for listed in self.listed]
        for name in self._names():
            values = np.full(len(variants), np.nan, np.float32)
            if self.spans is not None and (own := (self.spans["category"] == name).to_numpy()).any():
                values[order] = cover(ranges[own], len(order))
            for listed, row in zip(self.listed, rows, strict=True):
                if name in listed.columns:
                    np.fmax(values, np.append(listed.values(name), np.float32("nan"))[row], out=values)
            yield name, values


def _matching_rows(listed: Listed, variants: Variants, notes: list[str]) -> Indices:
    """Each variant's row in the table, or −1 if it has none. It may add to `notes`."""
    theirs = listed.variants
    rows = np.full(len(variants), -1)
    for candidates, span in _pieces(theirs, variants):
        match = match_variants(theirs.filter(candidates), variants[span], listed.source, signed=False)
        rows[span.start + match.ours] = np.flatnonzero(candidates)[match.theirs]
    if absent := np.count_nonzero(rows < 0):
        notes.append(f"{absent:,} variants are not listed for {listed.names[0]} and any annotations beside it.")
    return rows


def _pieces(theirs: Variants, ours: Variants) -> list[tuple[Mask, slice]]:
    """Divide a large matching into spans of our variants, each with the rows of theirs that could match it."""
    n_pieces = math.ceil(min(len(theirs), len(ours)) / _MATCHED_AT_ONCE)
    whole = [(np.ones(len(theirs), bool), slice(0, len(ours)))]
    if n_pieces < 2:
        return whole
    key = "chrom" if "id" not in theirs or ("chrom" in theirs and ours["chrom"].count()) else "id"
    spans = starmap(slice, pairwise(np.linspace(0, len(ours), n_pieces + 1, dtype=int).tolist()))
    pieces = [
        (theirs[key].is_in(ours[key][span].unique().implode(), nulls_equal=True).to_numpy(), span) for span in spans
    ]
    return [piece for piece in pieces if piece[0].any()] or whole


def _relative_weights(values: Values, source: str) -> Values:
    """Prior weights over their mean. A variant that has none gets 1."""
    if (values < 0).any() or not (values > 0).any():
        raise InputError(
            f"{source}: prior weights cannot be negative, and some must be above 0; of PolyFun's, give the constrained"
        )
    relative = (values / np.nanmean(values, dtype=float)).astype(np.float32)
    return np.nan_to_num(relative, nan=1.0).clip(_LEAST_WEIGHT)


def _checked_spans(given: Any, source: str) -> pl.DataFrame:
    frame = as_frame(given, source)
    spans = with_standard_names(frame, _SPAN_COLUMNS)
    if not set(_SPAN_SCHEMA) <= set(spans.columns):
        found = listing(frame.columns)
        raise InputError(f"{source}: spans need the columns category, chrom, start and end, not {found}; {_HINT}")
    spans = with_schema(spans, _SPAN_SCHEMA, source).select(_SPAN_SCHEMA.names())
    spans = spans.with_columns(chromosomes(spans["chrom"]))
    if spans.is_empty() or any(column.has_nulls() for column in spans) or (spans["end"] < spans["start"] - 1).any():
        raise InputError(f"{source}: each span needs a category, a chromosome, a start, and an end after its start")
    return spans


def _split_variants(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The columns that describe variants, under their standard names, and the columns of categories."""
    text = table.select(pl.selectors.string(include_categorical=True)).columns
    synonyms = {}
    for meaning, names in VARIANT_COLUMNS.items():
        # A category of 0 and 1 may well be called "marker" or "ref", so ids and alleles must be text.
        candidates = table.columns if meaning in ("chrom", "pos") else text
        if found := find_column(candidates, *names):
            synonyms[meaning] = [found]
    table = with_standard_names(table, synonyms)
    variants = table.select(name for name in VARIANT_SCHEMA if name in table)
    values = table.drop(variants.columns)
    genetic_position = find_column(values.columns, *CM)  # LDSC's .annot files have one.
    return variants, values.drop(genetic_position) if genetic_position else values


def _fault(name: str, values: Values) -> str | None:
    if not is_binary(values):
        if find_column([name], *_STATISTICS):
            return "is named as a study's statistic; rename it if it is an annotation"
        return "has the same value at every variant" if np.nanmin(values) == np.nanmax(values) else None
    if not (values == 1).any():
        return "covers no variant; check its chromosomes and genome build"
    return "covers every variant, so there is nothing to compare it with" if (values == 1).all() else None


def placed_order(variants: Variants, source: str) -> Indices:
    """The rows that have a position, in genome order."""
    order = genome_order(variants)
    is_placed = (variants["chrom"].is_not_null() & variants["pos"].is_not_null()).to_numpy()
    order = order[is_placed[order]]
    if not len(order):
        raise InputError(f"{source}: the variants have no positions to set against it; give genotypes or LD that do")
    return order


def cover(ranges: Indices, count: int) -> Mask:
    """Which of `count` rows lie in any of these half-open ranges, which are given as (ranges, 2)."""
    opened, closed = (np.bincount(ends, minlength=count + 1) for ends in ranges.T)
    return np.cumsum(opened - closed)[:count] > 0
