"""`betahat ld` builds or imports an LD reference."""

from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from betahat.cli import options
from betahat.cli.job import Job, long_job, tell

_OF_AN_IMPORT = ("people", "variants", "frequencies", "counted")


def _gathering_import(command: options.Command) -> options.Command:
    """Pass the options that describe an import, with its lists, as the argument `imported`."""

    @wraps(command)
    def gather(**given: Any) -> Any:
        imported = {name: value for name in _OF_AN_IMPORT if (value := given.pop(name)) is not None}
        if given["source"] and not given["genotypes"]:
            imported |= options.taken_lists(given)
        return command(**given, imported=imported)

    return gather


@click.command()
@_gathering_import
@options.genotypes()
@options.option(
    "--import",
    "source",
    type=options.FILE,
    metavar="PATH",
    help="LD to convert: a matrix of r, such as PLINK's --r square, PolyFun's .npz or LDstore's .bcor; or a folder "
    "made for GCTB, SBayesRC, PRS-CS or magenpy.",
)
@options.option("--people", type=int, metavar="N", help="The sample size of an imported panel, if its files lack it.")
@options.option(
    "--variants",
    type=options.FILE,
    metavar="FILE",
    help="A matrix's variants, as a bim file or a table.  [default: the file of the matrix's stem]",
)
@options.option(
    "--frequencies",
    metavar="FILE",
    help="A matrix's allele frequencies: PLINK's .frq or .afreq file, a table such as a study's, or none.",
)
@options.choice("--counted", "listed minor", "The alleles that a matrix counts.  [default: as its log or signs show]")
@options.option(
    "--map",
    "maps",
    type=options.FILE,
    multiple=True,
    metavar="PATH",
    help="A genetic map, or a folder of them; repeatable.  [default: the cM column, else 1 cM/Mb]",
)
@options.option(
    "--blocks",
    type=options.FILE,
    metavar="FILE",
    help="LD blocks, such as LDetect's.  [default: cut where LD is weakest]",
)
@options.option("--max-block", type=int, metavar="N", help="The most variants in a block.  [default: by density]")
@options.option(
    "--shrink",
    type=float,
    metavar="X",
    help="Shrink the correlations as for a panel X times smaller; 0 keeps them exact, not for sharing.  [default: 1]",
)
@options.build
@long_job
def ld(
    genotypes: options.GenotypeFiles | None,
    source: Path | None,
    imported: dict[str, Any],
    maps: tuple[Path, ...],
    blocks: Path | None,
    max_block: int | None,
    shrink: float | None,
    build: str | None,
    job: Job,
) -> None:
    """Build or import a reusable LD reference.

    \b
    Examples:
      betahat ld --genotypes '1kg/chr{1..22}' --keep europeans.txt --map maps/ --out ld_eur
      betahat ld --import ldblk_1kg_eur --people 503 --out ld_eur
      betahat ld --import locus.ld --variants locus.bim --frequencies locus.frq --out ld_locus
    """
    if (genotypes is None) == (source is None):
        raise click.UsageError("give one of --genotypes and --import")
    if source and blocks:
        raise click.UsageError("--blocks needs --genotypes")
    if genotypes and imported:
        raise click.UsageError(f"--{next(iter(imported))} needs --import; choose genotypes with --keep and --extract")

    from betahat.api.ld import build_ld
    from betahat.cli import inputs
    from betahat.data.build import infer_build
    from betahat.formats.annotations.regions import read_regions
    from betahat.formats.ld.folder import block_store, write_description
    from betahat.formats.ld.foreign.importer import import_ld
    from betahat.formats.ld.maps import read_map

    with job.folder() as (folder, workers):
        given = {"max_block": max_block, "shrink": shrink, "cm": read_map(*maps) if maps else None}
        settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        settings |= {"store": block_store(folder), "workers": workers}
        if genotypes:
            made = build_ld(inputs.genotypes(genotypes), blocks=read_regions(blocks) if blocks else None, **settings)
        elif source:
            made = import_ld(source, **imported, **settings)
        build = infer_build(made.variants, made.build, build, made.name)
        write_description(replace(made, settings=made.settings | {"build": build}), folder)
    megabytes = sum(block.nbytes for block in made.blocks) / 1e6
    tell(
        f"{job.out}: {len(made.variants):,} variants in {len(made.blocks):,} blocks ({megabytes:,.1f} MB), "
        f"from {made.people:,} people; map positions from {made.settings['map']}"
        + (f"; frequencies from {made.settings['frequencies']}" if "frequencies" in made.settings else "")
    )
