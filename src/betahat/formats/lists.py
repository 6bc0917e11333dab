"""Lists of people, variants and regions to keep or to leave out."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.data.genotypes import Genotypes
from betahat.data.variants import People, Variants, chromosomes, full_names
from betahat.errors import InputError
from betahat.formats.layouts import SYNONYMS
from betahat.formats.people import read_people
from betahat.formats.tables import find_column, integers, listing, open_table, read_lines, require_column

Mask = NDArray[np.bool_]

_REGION = re.compile(r"(\w+)(?::(\d{1,12})(?:[-–](\d{1,12}))?)?")
_REGION_COLUMNS = {
    "chrom": SYNONYMS["chrom"].split(),
    "start": ["start", "chromStart", "begin", "from", "bp1"],
    "end": ["end", "stop", "chromEnd", "to", "bp2"],
}
_WHOLE = 2**62


def _is_blank(path: Path) -> bool:
    """An empty list, or a bare header, is what a filter writes when nothing fails it."""
    small = path.is_file() and path.stat().st_size < 4096
    return small and not re.sub(rb"#.*|\b(?:FID|IID|ID|SNP)\b|[\s,]", b"", path.read_bytes())


def _listed_people(path: Path, people: People) -> Mask:
    """Those in a file or, given FILE,COLUMN=VALUE, in its rows that have that value."""
    chosen = None if path.exists() else re.fullmatch(r"(.+),([^,=]+)=(.+)", str(path))
    rows = read_people(chosen[1] if chosen else path, people, ids_only=True, strict=False)
    listed, mask = rows.person, np.zeros(len(people), bool)
    if chosen:
        file, column, value = chosen.groups()
        cells = rows.values[require_column(rows.values.columns, column, source=file)]
        if len(cells) and value not in cells:
            found = listing(cells.drop_nulls().unique().sort().to_list())
            raise InputError(f"{file}: no genotyped person has {value} as {column}; choose from {found}")
        listed = listed.filter(cells == value)
    mask[listed.to_numpy()] = True
    return mask


def _listed_variants(path: Path, variants: Variants) -> Mask:
    """Those whose id, place or full name is in the column of ids or, with no header, in any column."""
    names = SYNONYMS["id"].split()
    table = open_table(path, header=None, known=names, ragged=True)
    column = find_column(table.columns, *names)
    if column:
        ids = table.read([column]).to_series()
    elif len(table.columns) == 6 and path.suffix == ".bim":
        ids = table.read().to_series(1)
    else:
        ids = pl.Series(read_lines(path)).str.extract_all(r'[^\s,;"]+').explode()
    ids = ids.drop_nulls()
    listed = variants["id"].is_in(ids.filter(ids != ".").implode()).fill_null(False)
    places = ids.str.extract(r"^(?:chr)?(\w+:\d+)$").drop_nulls()
    if len(places):
        place = variants.select(pl.format("{}:{}", "chrom", "pos")).to_series()
        listed |= place.is_in(places.implode()).fill_null(False)
    full = ids.str.extract(r"^(?:chr)?(\w+:\d+:.+:.+)$").drop_nulls()
    if len(full):
        listed |= full_names(variants).is_in(full.implode()).fill_null(False)
    return listed.to_numpy()


def _written_regions(words: list[str], source: str) -> pl.DataFrame:
    rows = []
    for word in words:
        found = _REGION.fullmatch(word)
        if not found:
            raise InputError(
                f"{source}: {word[:60]!r} is neither a file nor a region such as 22 or 6:25000000-34000000"
            )
        chrom, start, end = found.groups()
        rows.append((chrom, int(start or 1), int(end or start or _WHOLE)))
    return pl.DataFrame(rows, ["chrom", "start", "end"], orient="row")


def _split_regions(written: str) -> list[str]:
    """Commas part regions, except those that group the digits of a position."""
    return re.findall(r"[^\s,;]+", re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", written))


def read_regions(regions: str | Path) -> pl.DataFrame:
    """`chrom`, `start` and `end`, counted from 1 with both ends included.

    They come from text such as "21,22:1-20000000", from a file of such text, or from a table of three
    columns, whose starts count from 0 if it is named .bed.
    """
    source, path = str(regions), Path(regions)
    if len(source) > 255 or not path.exists():
        found = _written_regions(_split_regions(source), source[:100])
    elif (lines := read_lines(path)) and re.match(r'"?\w+:\d|\w+$', lines[-1]):
        found = _written_regions(_split_regions(" ".join(re.sub('"|#.*', "", line) for line in lines)), source)
    else:
        known = [name for names in _REGION_COLUMNS.values() for name in names]
        cells = open_table(path, header=None, known=known).read()
        if cells.width < 3:
            raise InputError(f"{source}: regions need three columns: chromosome, start and end")
        chrom, start, end = (
            cells[find_column(cells.columns, *names) or cells.columns[place]]
            for place, names in enumerate(_REGION_COLUMNS.values())
        )
        from_zero = ".bed" in path.name.lower()
        found = pl.DataFrame(
            {"chrom": chrom, "start": integers(start, source) + from_zero, "end": integers(end, source)}
        )
    found = found.with_columns(chromosomes(found["chrom"].cast(pl.String)))
    wrong = found.filter(pl.any_horizontal(pl.all().is_null()) | (pl.col("end") < pl.col("start") - 1))
    if len(wrong):
        raise InputError(
            "{}: {}:{}-{} is no region; give a chromosome, a start and a later end".format(source, *wrong.row(0))
        )
    return found


def _in_regions(regions: str | Path, variants: Variants) -> Mask:
    """A variant is inside if more regions have started than have ended by its position."""
    inside, positions = np.zeros(len(variants), bool), variants["pos"].fill_null(0).to_numpy()
    for (chrom,), spans in read_regions(regions).group_by("chrom"):
        here = (variants["chrom"] == chrom).fill_null(False).to_numpy()
        started = np.searchsorted(spans["start"].sort(), positions[here], "right")
        ended = np.searchsorted(spans["end"].sort(), positions[here], "left")
        inside[here] = (started > ended) | (spans["end"] == _WHOLE).any()
    return inside


def apply_lists(
    genotypes: Genotypes,
    *,
    keep: str | Path | None = None,
    remove: str | Path | None = None,
    extract: str | Path | None = None,
    exclude: str | Path | None = None,
    regions: str | Path | None = None,
    exclude_regions: str | Path | None = None,
) -> Genotypes:
    """The people and variants that pass every list. The others are listed as dropped."""
    for given, wanted, kind, reason in (
        (keep, True, "person", "not in the list to keep"),
        (remove, False, "person", "in the list to remove"),
        (extract, True, "variant", "not in the list to extract"),
        (exclude, False, "variant", "in the list to exclude"),
        (regions, True, "region", "outside the chosen regions"),
        (exclude_regions, False, "region", "in an excluded region"),
    ):
        if given is None or (not wanted and len(str(given)) < 256 and _is_blank(Path(given))):
            continue
        if kind == "person":
            table, take = genotypes.people, genotypes.take_people
            listed = _listed_people(Path(given), table)
        else:
            table, take = genotypes.variants, genotypes.take_variants
            listed = _in_regions(given, table) if kind == "region" else _listed_variants(Path(given), table)
        if not (listed == wanted).any():
            example = (
                table["IID"][0]
                if kind == "person"
                else "{} at {}:{}".format(*table.select("id", "chrom", "pos").row(0))
            )
            raise InputError(
                f"{given}: it leaves no {'person' if kind == 'person' else 'variant'} of {genotypes.name}, "
                f"such as {example}; check that it is the right list"
            )
        genotypes = take(listed == wanted, reason)
    return genotypes
