"""Reads annotations of variants from BED files, and from the tables of ldsc, PolyFun and SBayesRC."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from betahat.data.annotations import MAX_CATEGORIES, WEIGHT_COLUMNS, Annotations, Listed, Values, packed
from betahat.data.column_names import (
    CHROM,
    CM,
    END,
    ID,
    POS,
    REGION_COLUMNS,
    START,
    ZERO_BASED_START,
    find_column,
    listing,
    require_column,
)
from betahat.data.frames import is_frame
from betahat.data.variants import chromosomes, plain_chromosomes
from betahat.errors import InputError
from betahat.formats.paths import is_path
from betahat.formats.text.cells import NUMBER, integers, label_keys, numbers, text
from betahat.formats.text.tables import PathOrFrame, Table, open_table

_BED = ("chrom", "start", "end", "category")
_CATEGORY = ("category", "annotation", "name")
_VARIANT_COLUMNS = {
    "id": ID,
    "chrom": CHROM,
    "pos": POS,
    "effect_allele": ("A1", "effect_allele"),
    "other_allele": ("A2", "other_allele"),
}
_KNOWN = (*CHROM, *START, *END, *ID, *POS)
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_FEW_NAMES = 20
"""A BED file's fourth column may always name this many categories, and more only if names repeat."""


def read_annotations(paths: PathOrFrame | Iterable[PathOrFrame]) -> Annotations:
    """Read annotations of variants: categories such as coding, continuous scores, or prior weights.

    A table of regions, such as a BED file, is one category that is named after the file, unless its fourth column
    names categories. A table with a row for each variant, as ldsc, PolyFun and SBayesRC use, has a column of numbers
    for each annotation, or prior weights in a column named SNPVAR or prior_weight. Annotations with the same name are
    joined, so there may be a file for each chromosome.

    Args:
        paths: A file or a Polars or pandas frame, or a list with any mixture of them. In a file's name, @ stands for
            the number of each chromosome.

    Returns:
        An `Annotations` object, which `fit` and `enrich_categories` take.

    Examples:
        >>> import betahat, polars as pl
        >>> table = pl.DataFrame({"SNP": ["rs1", "rs2", "rs3"], "coding": [1, 0, 0], "conserved": [1, 1, 0]})
        >>> betahat.read_annotations(table).listed[0].names
        ('coding', 'conserved')
    """
    regions: list[pl.DataFrame] = []
    listed: dict[tuple[str, ...], list[Listed]] = {}
    notes: list[str] = []
    sources = []
    for argument, given in _each_input(paths):
        table = open_table(given, argument, header=None, known=_KNOWN, names=_BED)
        sources.append(table.source)
        if find_column(table.columns, *START) and ".annot" not in Path(table.file_name).suffixes:
            regions.append(_read_regions(table, notes))
        else:
            part = _read_listed(table, notes)
            listed.setdefault(tuple(sorted(part.names)), []).append(part)
        del table  # A Parquet file is held whole, so only one should be at a time.
    return Annotations(
        pl.concat(regions) if regions else None,
        tuple(_joined(parts) for parts in listed.values()),
        sources[0] if len(sources) == 1 else listing([Path(source).name for source in sources], 3),
        tuple(dict.fromkeys(notes)),
    )


def _each_input(paths: PathOrFrame | Iterable[PathOrFrame]) -> list[tuple[str, PathOrFrame]]:
    """Each file or frame, under the name by which messages call a frame."""
    if is_path(paths) or is_frame(paths) or not isinstance(paths, Iterable):
        inputs = {"annotations": paths}
    else:
        inputs = {f"annotations[{i}]": given for i, given in enumerate(paths)}
    if not inputs:
        raise InputError("annotations: no file was given")
    return [(argument, each) for argument, given in inputs.items() for each in _by_chromosome(given)]


def _by_chromosome(given: PathOrFrame) -> list[PathOrFrame]:
    """The files that a name with @ for the chromosome stands for. Anything else stands for itself."""
    if not is_path(given) or "@" not in Path(given).name or Path(given).exists():
        return [given]
    paths = (Path(given).with_name(Path(given).name.replace("@", str(name))) for name in (*range(1, 100), "X", "Y"))
    return [path for path in paths if path.exists()] or [given]


def _joined(parts: list[Listed]) -> Listed:
    """Join tables that list different variants for the same annotations."""
    return parts[0]._replace(
        packed_variants=[run for part in parts for run in part.packed_variants],
        columns={name: [batch for part in parts for batch in part.columns[name]] for name in parts[0].names},
        lengths=[length for part in parts for length in part.lengths],
    )


def _read_regions(table: Table, notes: list[str]) -> pl.DataFrame:
    """The columns category, chrom, start and end, counted from 1. It may add to `notes`."""
    chrom, start, end = (
        require_column(table.columns, *names, source=table.source) for names in REGION_COLUMNS.values()
    )
    category = find_column(table.columns, *_CATEGORY)
    cells = table.read(name for name in (chrom, start, end, category) if name)
    names = cells[category] if category else pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    from_zero = ".bed" in table.file_name.lower() or not table.has_header or find_column([start], *ZERO_BASED_START)
    regions = pl.DataFrame(
        {
            "category": _category_names(names, table, notes),
            "chrom": chromosomes(cells[chrom]),
            "start": integers(cells[start], table.source) + (1 if from_zero else 0),
            "end": integers(cells[end], table.source),
        }
    ).drop_nulls()
    if regions.is_empty() or (regions["end"] < regions["start"] - 1).any():
        raise InputError(
            f"{table.source}: its rows are not a chromosome, a start and a later end; check the order of columns"
        )
    return regions


def _category_names(names: pl.Series, table: Table, notes: list[str]) -> pl.Series:
    """Each region's category, in the first of its spellings. A region with none takes the file's name."""
    short_source = table.file_name or table.source
    own_name = short_source.removesuffix(".gz").removesuffix(".zst").rsplit(".", 1)[0]
    names = names.fill_null(own_name)
    names = names.to_frame("name").select(pl.first("name").over(label_keys(names))).to_series()
    n_names = names.n_unique()
    if n_names > min(MAX_CATEGORIES, max(_FEW_NAMES, len(names) // 2)):
        notes.append(f"{short_source} is taken as one category, since its {n_names:,} names seem to be those of rows.")
        return pl.repeat(own_name, len(names), eager=True)
    return names


def _read_listed(table: Table, notes: list[str]) -> Listed:
    """Read a table with a row for each variant, keeping the columns of numbers. It may add to `notes`."""
    keys = {
        meaning: found for meaning, names in _VARIANT_COLUMNS.items() if (found := find_column(table.columns, *names))
    }
    names = [name for name in table.columns if name not in keys.values() and not find_column([name], *CM)]
    if not names or not ("id" in keys or {"chrom", "pos"} <= keys.keys()):
        raise InputError(
            f"{table.source}: it needs the columns SNP or CHR and BP, and one for each category; it has "
            f"{listing(table.columns, 6)}. A thin .annot file needs those columns from its bim file"
        )
    weights = find_column(names, *WEIGHT_COLUMNS)
    columns = {WEIGHT_COLUMNS[0]: weights} if weights else {name: name for name in names}
    with_text: set[str] = set()

    def batches() -> Iterator[tuple[pl.DataFrame, dict[str, Values]]]:
        for cells in table.batches([*keys.values(), *columns.values()], dict.fromkeys(columns.values(), pl.Float64)):
            values = {name: _values(cells[column], table.source) for name, column in columns.items()}
            with_text.update(name for name in values if values[name] is None)
            zeros = np.zeros(len(cells), np.float32)
            yield _variants(cells, keys, table.source), {name: zeros if v is None else v for name, v in values.items()}

    listed = Listed.of(batches(), table.source)
    if len(with_text) == len(columns):
        raise InputError(f"{table.source}: no column holds numbers; give each category a column of 0 and 1")
    if with_text:
        notes.append(f"These annotations were left out, as they hold text: {listing(sorted(with_text))}.")
    variants = listed.variants
    if "chrom" in variants:
        variants = variants.with_columns(chromosomes(variants["chrom"], variants.get_column("pos", default=None)))
    kept = {name: parts for name, parts in listed.columns.items() if name not in with_text}
    return listed._replace(packed_variants=[packed(variants)], columns=kept)


def _values(cells: pl.Series, source: str) -> Values | None:
    """A column's numbers, with NaN where one is missing, and 1 and 0 for TRUE and FALSE. Other text gives None.

    A few words among numbers are an error.
    """
    try:
        return numbers(cells, source).cast(pl.Float32).to_numpy()
    except InputError:
        words = label_keys(text(cells))
        if words.is_in(list(_TRUTH)).all():
            return words.replace_strict(_TRUTH, default=0.0).cast(pl.Float32).to_numpy()
        if 2 * words.str.contains(f"^(?:{NUMBER.pattern})$").sum() >= words.count():
            raise
        return None


def _variants(cells: pl.DataFrame, keys: dict[str, str], source: str) -> pl.DataFrame:
    columns = {meaning: text(cells[name]) for meaning, name in keys.items()}
    if "chrom" in columns:
        columns["chrom"] = plain_chromosomes(columns["chrom"])
    if "pos" in columns:
        columns["pos"] = integers(columns["pos"], source)
    for allele in columns.keys() & {"effect_allele", "other_allele"}:  # They tell apart the variants at one position.
        columns[allele] = columns[allele].str.to_uppercase().str.extract("^([ACGT]+)$")
    return pl.DataFrame(columns)
