"""betahat score."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from betahat.cli import options
from betahat.cli.progress import say, working

if TYPE_CHECKING:
    from betahat.data.variants import Variants
    from betahat.data.weights import Weights

weights_option = click.option(
    "--weights",
    type=options.FILE,
    multiple=True,
    metavar="DIR_OR_FILE",
    help="A fit's folder, a PGS Catalog file, or a table of ids, alleles and weights; repeat it for more.",
)
min_matched_option = click.option(
    "--min-matched",
    type=click.FloatRange(0, 1),
    default=0.75,
    metavar="SHARE",
    show_default=True,
    help="Stop if the variants found hold less of a score's variance.",
)


def read_all_weights(paths: Sequence[Path], chain: Path | None) -> "tuple[list[Weights], Variants]":
    """Each score, on the genotypes' build, and the ids and positions that any of them needs."""
    import polars as pl

    from betahat.formats.liftover import lift
    from betahat.formats.weights import read_weights

    scores = [read_weights(path) for path in paths]
    if len({each.name for each in scores}) < len(scores):
        scores = [replace(each, name=each.source) for each in scores]
    if chain:
        scores = [replace(each, table=lift(each.table, chain, each.source)) for each in scores]
    return scores, pl.concat([each.table.select("id", "pos") for each in scores], rechunk=False)


@click.command()
@weights_option
@options.chain
@options.genotypes(required=True)
@click.option(
    "--reference",
    metavar="PATH",
    help="Genotypes that set z-scores, percentiles and any frequency that the weights lack.",
)
@options.prevalence("gives absolute risks, from a case-control fit")
@min_matched_option
@click.option("--dropped", type=options.FILE, metavar="FILE", help="Also list the weights not used, and why.")
@options.running
@options.out_file
def score(
    weights: tuple[Path, ...],
    chain: Path | None,
    genotypes: options.GenotypeFiles,
    reference: str | None,
    prevalence: float | None,
    min_matched: float,
    dropped: Path | None,
    threads: int | None,
    quiet: bool,
    out: Path,
    overwrite: bool,
) -> None:
    """Apply polygenic score weights to people.

    Writes FID, IID, score, z, percentile and the score's name, with a row for each person and score.

    \b
    Example:
      betahat score --weights height_fit --genotypes 'new/chr{1..22}' --out scores.tsv
    """
    if not weights:
        raise click.UsageError("Missing option '--weights'.")
    if dropped and dropped.resolve() == out.resolve():
        raise click.UsageError("--dropped and --out name the same file")
    from contextlib import nullcontext

    from betahat.analyses.score import score as run
    from betahat.cli import inputs
    from betahat.formats.genotypes import read_genotypes
    from betahat.formats.output import output_file, write_table

    with (
        output_file(out, overwrite) as path,
        output_file(dropped, overwrite) if dropped else nullcontext() as listing,
        working(threads, quiet) as workers,
    ):
        scores, needed = read_all_weights(weights, chain)
        result = run(
            inputs.genotypes(genotypes, needed),
            scores,
            reference=read_genotypes(reference, only=needed) if reference else None,
            prevalence=prevalence,
            min_matched=min_matched,
            workers=workers,
        )
        say("\n".join(result.notes))
        write_table(result.table, path)
        if listing:
            write_table(result.dropped, listing)
    click.echo(out)
