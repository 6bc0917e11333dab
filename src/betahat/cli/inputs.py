"""Reads the files that the shared options name, and describes them on stderr.

Import this module inside a command's body, because it loads the numerical layers.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import polars as pl

from betahat.cli.options import GenotypeFiles, PhenoFiles, StudyFile, ld_settings
from betahat.cli.progress import say
from betahat.cli.record import note_data
from betahat.data.cohort import Cohort
from betahat.data.genotypes import SERIAL, Genotypes
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.data.variants import Variants
from betahat.data.weights import Weights
from betahat.errors import InputError
from betahat.parallel import Workers

if TYPE_CHECKING:
    from betahat.formats.lists import VariantLists


def genotypes(files: GenotypeFiles, only: Variants | None = None, workers: Workers = SERIAL) -> Genotypes:
    """The genotypes that remain after the lists. Variants that are not in `only` may be skipped."""
    from betahat.formats.genotypes.filesets import read_genotypes
    from betahat.formats.lists import apply_lists

    lists = dict(vars(files))
    whole = read_genotypes(lists.pop("genotypes"), only=only, sample=lists.pop("sample"), workers=workers)
    chosen = apply_lists(whole, **lists)
    say(f"{files.genotypes}: {chosen.shape[0]:,} people, {chosen.shape[1]:,} variants")
    note_data(f"Genotypes were read for {chosen.shape[0]:,} people and {chosen.shape[1]:,} variants.")
    for note in chosen.notes:
        say(f"  {note}")
    return chosen


def cohort(files: GenotypeFiles | Genotypes, pheno: PhenoFiles | None, ordinal: bool = False) -> Cohort:
    """The genotyped people who have the trait and every covariate."""
    from betahat.formats.samples.phenotypes import read_cohort

    pheno = pheno or PhenoFiles()
    genotyped = files if isinstance(files, Genotypes) else genotypes(files)
    joined = read_cohort(
        genotyped,
        pheno.pheno,
        pheno_name=pheno.pheno_name,
        covar=pheno.covar,
        covar_names=pheno.covar_name or None,
        ordinal=ordinal,
    )
    n_samples = len(joined.phenotype)
    who = f"{n_samples:,} people"
    if joined.binary:
        n_cases = int(joined.phenotype.sum())
        who = f"{n_cases:,} cases and {n_samples - n_cases:,} controls"
    adjusted = f"; covariates: {', '.join(joined.covariate_names)}" if joined.covariate_names else ""
    say(f"{pheno.pheno or joined.genotypes.name}: {joined.trait} in {who}{adjusted}")
    note_data(f"{joined.trait} was read for {who}. Covariates given: {', '.join(joined.covariate_labels) or 'none'}.")
    for note in joined.genotypes.notes[len(genotyped.notes) :]:
        say(f"  {note}")
    return joined


def cohorts(files: GenotypeFiles, pheno: PhenoFiles, traits: Sequence[str]) -> list[Cohort]:
    """A cohort for each of several traits of the same people."""
    shared = genotypes(files)
    found = [cohort(shared, replace(pheno, pheno_name=trait)) for trait in traits]
    covariates = {name for each in found for name in each.covariate_names}
    for each in found:
        if each.trait in covariates:
            raise InputError(f"--covar: {each.trait} is both a trait and a covariate; choose with --covar-name")
    return found


def _ld(text: str, lists: "VariantLists", studies: Sequence[Study], workers: Workers) -> LD:
    """The LD that passes the lists: from a folder, converted now from another program's, or computed from genotypes."""
    from betahat.formats.ld.folder import MANIFEST, read_chosen
    from betahat.formats.ld.foreign.recognition import is_foreign

    name, settings = ld_settings(text)
    path = Path(name)
    if not (path / MANIFEST).is_file() and (is_foreign(path) or (settings and path.is_file())):
        found = _converted_ld(path, settings, lists, studies, workers)
    elif settings:
        raise InputError(f"{name}: found no matrix or other program's LD there, and only those take settings")
    else:
        found = read_chosen(path, lists, studies) if path.is_dir() else _computed_ld(name, lists, studies, workers)
    say(f"{name}: LD among {len(found.variants):,} variants, from {found.people:,} people")
    note_data(f"LD among {len(found.variants):,} variants came from {found.people:,} people.")
    if origin := found.settings.get("frequencies"):
        say(f"  Its allele frequencies are from {origin}.")
    return found


def _converted_ld(
    path: Path, settings: dict[str, Any], lists: "VariantLists", studies: Sequence[Study], workers: Workers
) -> LD:
    from betahat.data.ld.blocks import on_disk
    from betahat.formats.ld.foreign.importer import convert_foreign
    from betahat.formats.ld.foreign.matrix import MatrixFacts

    shrink = settings.pop("shrink", 1.0)
    return convert_foreign(path, MatrixFacts(**settings), lists, studies, shrink=shrink, store=on_disk, workers=workers)


def _computed_ld(name: str, lists: "VariantLists", studies: Sequence[Study], workers: Workers) -> LD:
    from betahat.analyses.ld.build import build_ld
    from betahat.data.ld.blocks import on_disk
    from betahat.formats.genotypes.filesets import read_genotypes

    panel = read_genotypes(name, workers=workers)
    if lists:
        panel = panel.take_variants(lists.passing(panel.variants, name, studies))
    return build_ld(panel, store=on_disk, workers=workers)


def genes(path: Path, variants: Variants) -> pl.DataFrame:
    """Read genes, and refuse by its name a file that does not suit the variants' chromosomes and build."""
    from betahat.data.genes import check_genes
    from betahat.formats.annotations.genes import read_genes

    found = read_genes(path, strand=True)
    check_genes(found, variants, str(path))
    return found


def studies_and_ld(
    files: Sequence[StudyFile],
    ld_path: str | None,
    workers: Workers,
    ld_lists: "VariantLists | None" = None,
    *,
    describe: bool = True,
    refine: bool = True,
    flanks: bool = False,
) -> tuple[list[Study], LD | None]:
    """Every study in the files, which are read in parallel, and the LD. By default it says how each study was read.

    The LD is chosen by the studies' lists, unless it has `ld_lists` of its own. With `flanks`, the studies' regions are
    widened past the associations at their borders.
    """
    from betahat.formats.lists import VariantLists

    lists = VariantLists(**files[0].lists) if files else VariantLists()
    by_file = workers.map(partial(_read_studies, refine=refine), files, "Reading summary statistics")
    whole = [(file, study) for file, in_file in zip(files, by_file, strict=True) for study in in_file]
    if flanks:
        lists.add_flanks([study for _, study in whole])
    references = {
        path: _ld(path, ld_lists or lists, [study for file, study in whole if (file.ld or ld_path) == path], workers)
        for path in dict.fromkeys([*(file.ld for file in files), ld_path])
        if path
    }
    found = []
    for file, study in whole:
        reference = references.get(file.ld or ld_path or "")
        chosen = lists.of_study(study, reference.variants if reference else None)
        found.append(replace(chosen, ld=reference if file.ld else None, overlap=file.overlap))
    for name, count in Counter(study.name for study in found).items():
        if count > 1:
            sources = " and ".join(study.source for study in found if study.name == name)
            raise InputError(f"{sources}: both studies are named {name}; name one with FILE,name=NAME")
    for study in found:
        size = study.table["n"].median()
        n = f", with a median {'effective ' * study.effective_n}n of {size:,.0f}" if isinstance(size, float) else ""
        note_data(f"Study {study.name} was read at {len(study.table):,} variants{n}.")
    if describe:
        for study in found:
            say("\n  ".join([study_heading(study), *study.reading]))
    return found, references.get(ld_path or "")


def study_heading(study: Study) -> str:
    """The line that introduces a study on the terminal."""
    return f"{study.source}: study {study.name}, {len(study.table):,} variants"


def _read_studies(file: StudyFile, refine: bool) -> list[Study]:
    """The studies of one file, lifted to another genome build if it has a chain."""
    from betahat.formats.liftover import lift
    from betahat.formats.sumstats.reader import read_studies

    found = read_studies(
        file.path,
        name=file.name,
        n=file.n,
        cases=file.cases,
        controls=file.controls,
        columns=file.columns,
        refine=refine,
    )
    if file.chain is None:
        return found
    note = f"Its positions were lifted with {file.chain}."
    return [
        replace(study, table=lift(study.table, file.chain, study.source), build=None, reading=(*study.reading, note))
        for study in found
    ]


def evidence(
    files: GenotypeFiles | None,
    pheno: PhenoFiles | None,
    sumstats: Sequence[StudyFile],
    ld_path: str | None,
    workers: Workers,
    *,
    ordinal: bool = False,
    flanks: bool = False,
) -> tuple[list[Study | Cohort], LD | None]:
    """The cohort and studies, and the LD. Without --pheno, the cohort's trait is the one in its fam or psam file."""
    from betahat.formats.lists import VariantLists

    found = [cohort(files, pheno, ordinal)] if files else []
    ld_lists = VariantLists.around(found[0].genotypes.variants, files.regions) if files and files.regions else None
    studies, reference = studies_and_ld(sumstats, ld_path, workers, ld_lists, flanks=flanks)
    return [*found, *studies], reference


def single_snp_evidence(
    files: GenotypeFiles | None,
    pheno: PhenoFiles | None,
    sumstats: Sequence[StudyFile],
    ld_path: str | None,
    workers: Workers,
    *,
    several: bool = False,
) -> tuple[list[Study | Cohort], LD | Genotypes | None]:
    """As `evidence`, for the commands that start from single-SNP tests. Here genotypes without --pheno are the LD."""
    if (pheno and not files) or not (pheno or sumstats):
        raise click.UsageError("give --sumstats with --ld, or --genotypes with --pheno")
    if files and ld_path and not pheno:
        raise click.UsageError("--genotypes without --pheno serves as LD; give it or --ld, not both")
    found, reference = evidence(files if pheno else None, pheno, sumstats, ld_path, workers)
    if len(found) > 1 and not several:
        raise click.UsageError("give one study or one cohort; `betahat meta` combines studies")
    return found, genotypes(files) if files and not pheno else reference


def weights(paths: Sequence[Path], chain: Path | None) -> tuple[list[Weights], Variants]:
    """Each score, on the genotypes' build, and the ids and positions that any of them needs."""
    from betahat.formats.liftover import lift
    from betahat.formats.results.weights import read_weights

    scores = [read_weights(path) for path in paths]
    if len({each.name for each in scores}) < len(scores):
        scores = [replace(each, name=each.source) for each in scores]
    if chain:
        scores = [replace(each, table=lift(each.table, chain, each.source), build=None) for each in scores]
    return scores, pl.concat([each.table.select("id", "chrom", "pos") for each in scores], rechunk=False)
