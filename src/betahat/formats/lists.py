"""Applies lists of samples, variants and regions to genotypes, studies and LD, as PLINK's --keep and --extract do."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.arguments import check_type
from betahat.data.column_names import CHROM, ID, POS, find_column, listing, require_column
from betahat.data.cut_signals import associated_stretches, cut_signal, significant_variants
from betahat.data.dropped import DropReason
from betahat.data.genotypes import Genotypes
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.data.variants import SampleTable, Variants, chromosomes_like, full_names
from betahat.errors import InputError
from betahat.formats.annotations.regions import in_regions, read_regions
from betahat.formats.paths import is_path
from betahat.formats.samples.ids import SampleRows, read_sample_rows
from betahat.formats.text.cells import integers
from betahat.formats.text.tables import FrameTable, PathOrFrame, open_input, open_table
from betahat.formats.text.textfile import TextFile

Mask = NDArray[np.bool_]
Data = TypeVar("Data", Genotypes, Study, LD)

_FEWEST_FOR_GENOME = 500
_STRETCH = 10_000_000
"""Chosen variants stand for the genome if they are that many, and lie in most of its stretches of this many bases."""


def apply_lists(
    genotypes: Data,
    *,
    keep: PathOrFrame | None = None,
    remove: PathOrFrame | None = None,
    extract: PathOrFrame | None = None,
    exclude: PathOrFrame | None = None,
    regions: PathOrFrame | None = None,
    exclude_regions: PathOrFrame | None = None,
) -> Data:
    """Take the samples and variants that pass every list. Each list is a file, or a Polars or pandas frame.

    Args:
        genotypes: What `read_genotypes` returns; or a `Study` or `LD`, which take only the lists of variants.
        keep: The samples to keep, as FID and IID or as IID alone. "FILE,COLUMN=VALUE" takes only the rows of a file
            that have that value.
        remove: The samples to leave out, given likewise.
        extract: The variants to keep, as ids, as chromosome:position, as chromosome:position:other:effect, or as
            columns of chromosomes and positions.
        exclude: The variants to leave out, given likewise.
        regions: The regions to keep, as columns of chromosome, start and end, or as text such as "21,22:1-20000000".
            They count from 1 and include both ends, except in a file named .bed. The cut is exact, even through a
            signal; to fine-map a region of a study, give it to `fit` instead.
        exclude_regions: The regions to leave out, given likewise.

    Returns:
        A view of the genotypes, whose `dropped` table lists what was left out and why; or the smaller study or LD.

    Examples:
        >>> import betahat
        >>> genotypes = betahat.Genotypes.from_array([[0, 1, 2], [1, 1, 0], [2, 0, 1]])
        >>> fewer = betahat.apply_lists(genotypes, remove=genotypes.people.head(1), regions="1:2-3")
        >>> fewer.dropped.select("id", "reason").rows()
        [('person1', 'in the list to remove'), ('snp1', 'outside the chosen regions')]
    """
    hint = "make them with read_genotypes or Genotypes.from_array"
    check_type("genotypes", genotypes, Genotypes, Study, LD, hint=hint)
    lists = VariantLists(extract, exclude, regions, exclude_regions)
    if isinstance(genotypes, Genotypes):
        return _listed_genotypes(genotypes, keep, remove, lists)  # type: ignore[return-value]
    if keep is not None or remove is not None:
        raise InputError(f"{genotypes.name}: it has no samples to keep or remove; only genotypes do")
    if isinstance(genotypes, LD):
        return genotypes.take(lists.passing(genotypes.variants, genotypes.name))  # type: ignore[return-value]
    return _listed_study(genotypes, lists)


def with_flanks(
    regions: PathOrFrame, studies: Sequence[Study], ld: LD | Genotypes | None
) -> tuple[list[Study], LD | Genotypes | None]:
    """The studies and their LD in the regions, and in the flanks that `VariantLists.add_flanks` describes."""
    lists = VariantLists(regions=regions)
    lists.add_flanks(studies)
    if ld is not None:
        kept = lists.passing(ld.variants, ld.name)
        ld = ld.take(kept) if isinstance(ld, LD) else ld.take_variants(kept)
    return [_listed_study(study, lists, None if ld is None else ld.variants) for study in studies], ld


def _listed_study(study: Study, lists: "VariantLists", reference: Variants | None = None) -> Study:
    """The rows of a study that pass, with its own LD. That comes before the `reference`, which has already passed."""
    own_ld = study.ld and study.ld.take(lists.passing(study.ld.variants, study.ld.name, [study]))
    return replace(lists.of_study(study, own_ld.variants if own_ld else reference), ld=own_ld)


def _listed_genotypes(genotypes: Genotypes, keep: Any, remove: Any, lists: "VariantLists") -> Genotypes:
    samples = (("keep", keep, True, DropReason.NOT_KEPT), ("remove", remove, False, DropReason.REMOVED))
    for argument, given, keeps_listed, reason in samples:
        if given is not None:
            find_listed = partial(_listed_samples, given, argument)
            genotypes = _List(_source(given, argument), "person", find_listed, keeps_listed, reason).of(genotypes)
    for each in lists.each:
        chosen = each.of(genotypes)
        if genotypes.genome and not each.keeps_listed:
            chosen = replace(
                chosen, genome=genotypes.genome.take_variants(~each.find_listed(genotypes.genome.variants))
            )
        elif not genotypes.genome and each.keeps_listed and not _stands_for(chosen.variants, genotypes.variants):
            chosen = replace(chosen, genome=genotypes)
        genotypes = chosen
    return genotypes


def _stands_for(chosen: Variants, variants: Variants) -> bool:
    """Whether the chosen variants are many enough, and far enough spread, to stand for the genome."""
    if len(chosen) < min(_FEWEST_FOR_GENOME, len(variants) / 2):
        return False
    stretch = pl.struct("chrom", pl.col("pos") // _STRETCH)
    n_chosen, n_all = (table.select(stretch.n_unique()).item() for table in (chosen, variants))
    return bool(2 * n_chosen > n_all)


class VariantLists:
    """The lists of variants and regions of `apply_lists`, read once. It is false if there is none."""

    def __init__(
        self,
        extract: PathOrFrame | None = None,
        exclude: PathOrFrame | None = None,
        regions: PathOrFrame | None = None,
        exclude_regions: PathOrFrame | None = None,
    ) -> None:
        arguments = (
            ("extract", extract, _variant_finder, True, DropReason.NOT_EXTRACTED),
            ("exclude", exclude, _variant_finder, False, DropReason.EXCLUDED),
            ("regions", regions, _region_finder, True, DropReason.OUTSIDE_REGIONS),
            ("exclude_regions", exclude_regions, _region_finder, False, DropReason.IN_EXCLUDED_REGION),
        )
        self.each = [
            _List(_source(given, argument), "variant", finder(given, argument), keeps_listed, reason)
            for argument, given, finder, keeps_listed, reason in arguments
            if given is not None
        ]
        self._widening: Sequence[Study] = ()
        """The studies whose associations widen the regions; see `add_flanks`."""

    @classmethod
    def around(cls, variants: Variants, regions: PathOrFrame) -> "VariantLists":
        """The regions that chose these variants, and the variants themselves wherever another build puts them."""
        lists = cls(regions=regions)
        (inside,) = lists.each
        lists.each = [inside._replace(find_listed=lambda table: inside.find_listed(table) | _shared(table, variants))]
        return lists

    def add_flanks(self, studies: Sequence[Study]) -> None:
        """From now on, widen the regions of a reference until no border is near a variant significant in any study.

        A fit needs this, since it gives the signal of a cause that it cannot see to the tags that it can. The other
        lists hold in the flanks too.
        """
        if any(each.reason is DropReason.OUTSIDE_REGIONS for each in self.each):
            self._widening = studies

    def __bool__(self) -> bool:
        return bool(self.each)

    def passing(self, variants: Variants, name: str, studies: Sequence[Study] = ()) -> Mask:
        """Which variants of a reference pass. If a list names none of them, the `studies` may know them by its ids."""
        kept = np.ones(len(variants), bool)
        allowed = kept.copy()
        for each in self.each:
            listed = each.find_listed(variants)
            if not (each.is_of_regions or listed.any()):
                for study in studies:
                    listed = listed | _shared(variants, study.table.filter(each.find_listed(study.table)))
            kept &= listed == each.keeps_listed
            each.require_any(kept, variants, name)
            if each.reason is not DropReason.OUTSIDE_REGIONS:
                allowed &= listed == each.keeps_listed
        if self._widening:
            significant = pl.concat(significant_variants(study.table, variants) for study in self._widening)
            significant = significant.filter(~_shared(significant, variants.filter(~allowed)))
            kept |= allowed & in_regions(associated_stretches(significant, variants.filter(kept)), variants)
        return kept

    def of_study(self, study: Study, reference: Variants | None = None) -> Study:
        """The rows that pass, or that are among the variants of a `reference` that have passed.

        So regions are on the reference's genome build, and the study needs no positions. The other rows are not added
        to `dropped`, where they would be millions for one locus.
        """
        if not self:
            return study
        table = study.table
        name = study.source or study.name
        in_reference = np.zeros(len(table), bool) if reference is None else _shared(table, reference)
        kept = np.ones(len(table), bool)
        inside = kept.copy()
        for each in self.each:
            if each.is_of_regions and reference is None and not table["pos"].count():
                raise InputError(f"{name}: it has no positions; choose its variants by id, or choose regions of its LD")
            passes = each.find_listed(table) == each.keeps_listed
            kept &= passes if each.reason is DropReason.EXCLUDED else passes | in_reference
            each.require_any(kept, table, name)
            if each.is_of_regions:
                inside &= passes | in_reference
        note = f"{kept.sum():,} of its {len(table):,} variants pass the lists of variants and regions."
        reading = (*study.reading, note, *self._flanks_note(reference), *cut_signal(table, inside))
        return replace(study, table=table.filter(kept), reading=reading)

    def _flanks_note(self, reference: Variants | None) -> list[str]:
        if not self._widening or reference is None:
            return []
        regions = next(each for each in self.each if each.reason is DropReason.OUTSIDE_REGIONS)
        n_beyond = np.count_nonzero(~regions.find_listed(reference))
        if not n_beyond:
            return []
        return [
            f"An association reaches a border of the regions, so they were widened by {n_beyond:,} variants of the LD. "
            "The results include those."
        ]


class _List(NamedTuple):
    """What one argument of `apply_lists` does."""

    source: str
    kind: Literal["person", "variant"]
    find_listed: Callable[[pl.DataFrame], Mask]
    keeps_listed: bool
    reason: DropReason

    @property
    def is_of_regions(self) -> bool:
        return self.reason in (DropReason.OUTSIDE_REGIONS, DropReason.IN_EXCLUDED_REGION)

    def of(self, genotypes: Genotypes) -> Genotypes:
        table = genotypes.people if self.kind == "person" else genotypes.variants
        kept = self.find_listed(table) == self.keeps_listed
        self.require_any(kept, table, genotypes.name)
        take = genotypes.take_people if self.kind == "person" else genotypes.take_variants
        remaining = take(kept, self.reason)
        if kept.all() and not self.keeps_listed:
            return replace(remaining, notes=(*remaining.notes, f"{Path(self.source).name} removes no {self.kind}."))
        return remaining

    def require_any(self, kept: Mask, table: pl.DataFrame, name: str) -> None:
        if not kept.any():
            raise InputError(
                f"{self.source}: it leaves no {self.kind} of {name}, such as {self._example(table)}; "
                "check that it is the right list"
            )

    def _example(self, table: pl.DataFrame) -> str:
        if self.kind == "person":
            return table["IID"][0]
        name, chrom, pos = table.select("id", "chrom", "pos").row(0)
        return " at ".join(filter(None, [name, pos and f"{chrom}:{pos}"]))


def _source(given: PathOrFrame, argument: str) -> str:
    return str(given) if is_path(given) else argument


def _shared(variants: Variants, others: Variants) -> Mask:
    """Which variants have the id or the position of one of the others."""
    rows = variants.select("chrom", "pos").with_row_index()
    shared = _is_among(variants["id"], others["id"].filter(others["id"] != ".")).to_numpy(writable=True)
    shared[rows.join(others, ["chrom", "pos"], "semi")["index"].to_numpy()] = True
    return shared


def _is_blank(opened: TextFile | FrameTable) -> bool:
    """An empty list, or a bare header, is what a filter writes when nothing fails it."""
    if isinstance(opened, FrameTable):
        return opened.frame.is_empty()
    return not any(re.sub(r'#.*|\b(?i:FID|IID|ID|SNP)\b|[\s,;"]', "", line) for line in opened)


def split_selection(given: PathOrFrame) -> re.Match[str] | None:
    """The `file`, `column` and `value` of FILE,COLUMN=VALUE, or None for anything else."""
    if not is_path(given) or Path(given).exists():
        return None
    return re.fullmatch(r"(?P<file>.+),(?P<column>[^,=]+)=(?P<value>.+)", str(given))


def _listed_samples(given: PathOrFrame, argument: str, people: SampleTable) -> Mask:
    """Which samples are in a table or, given FILE,COLUMN=VALUE, in those of its rows that have the value."""
    selection = split_selection(given)
    opened = open_input(selection["file"] if selection else given, argument)
    listed = np.zeros(len(people), bool)
    if _is_blank(opened):
        return listed
    rows = read_sample_rows(opened, argument, people, is_list=True)
    indices = rows.sample_index
    if selection:
        indices = indices.filter(_has_value(rows, selection["column"], selection["value"], selection["file"]))
    listed[indices.to_numpy()] = True
    return listed


def _has_value(rows: SampleRows, column: str, value: str, source: str) -> pl.Series:
    cells = rows.values[require_column(rows.values.columns, column, source=source)]
    if len(cells) and value not in cells:
        found = listing(cells.drop_nulls().unique().sort().to_list())
        raise InputError(f"{source}: no genotyped person has {value} as {column}; choose from {found}")
    return cells == value


def _variant_finder(given: PathOrFrame, argument: str) -> Callable[[Variants], Mask]:
    """A function that tells which variants are listed by their id, their position, or their position and alleles."""
    opened = open_input(given, argument)
    if _is_blank(opened):
        return lambda variants: np.zeros(len(variants), bool)
    names = _variant_names(opened).drop_nulls()
    capital_rsids = names.filter(names.str.contains(r"^R[Ss]\d+$"))
    names = pl.concat([names.filter(names != "."), capital_rsids.str.to_lowercase()])
    return lambda variants: (_is_among(variants["id"], names) | _listed_by_position(variants, names)).to_numpy()


def _listed_by_position(variants: Variants, names: pl.Series) -> pl.Series:
    """Which variants are named as chromosome:position or as chromosome:position:other:effect."""
    chrom, rest = names.str.extract_groups(r"^(\w+)(:\d+(?::.+:.+)?)$").struct.unnest().drop_nulls()
    loci = chromosomes_like(chrom, variants) + rest.str.to_uppercase()
    listed = pl.repeat(False, len(variants), eager=True)
    if len(loci):
        listed |= _is_among(variants.select(pl.format("{}:{}", "chrom", "pos")).to_series(), loci)
    if loci.str.contains(":.*:").any():
        listed |= _is_among(full_names(variants), loci)
    return listed


def _is_among(names: pl.Series, listed: pl.Series) -> pl.Series:
    return names.is_in(listed.implode()).fill_null(False)


def _variant_names(opened: TextFile | FrameTable) -> pl.Series:
    """The column of ids, or else chromosome:position from those two columns, or else every word."""
    table = open_table(opened, header=None, known=(*ID, *CHROM, *POS), ragged=True)
    if ids := find_column(table.columns, *ID):
        return table.read([ids]).to_series()
    chrom = find_column(table.columns, *CHROM)
    pos = find_column(table.columns, *POS)
    if chrom and pos:
        cells = table.read([chrom, pos])
        return cells[chrom] + ":" + integers(cells[pos], table.source).cast(pl.String)
    if isinstance(opened, FrameTable):
        if len(table.columns) > 1:
            raise InputError(f"{table.source}: it needs a column id, or chrom and pos; it has {listing(table.columns)}")
        return table.read().to_series()
    if len(table.columns) == 6 and opened.path.suffix.lower() == ".bim":
        return table.read().to_series(1)
    lines = pl.Series(opened.filled_lines())
    return lines.filter(~lines.str.starts_with("#")).str.extract_all(r'[^\s,;"]+').explode()


def _region_finder(given: PathOrFrame, argument: str) -> Callable[[Variants], Mask]:
    return partial(in_regions, read_regions(given, argument))
