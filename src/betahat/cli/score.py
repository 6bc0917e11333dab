"""`betahat score` applies polygenic score weights to genotypes."""

from contextlib import nullcontext
from pathlib import Path
from typing import Literal

import click

from betahat.cli import options
from betahat.cli.job import Job, file_job, tell
from betahat.cli.progress import say


@click.command()
@options.weights(required=True)
@options.chain
@options.genotypes(required=True)
@options.option(
    "--reference",
    metavar="PATH[,COLUMN=VALUE]",
    help="A panel of genotypes, or those of its samples with that value. z and percentile are relative to it, and "
    "adjusted for ancestry.",
)
@options.option(
    "--groups",
    metavar="FILE[,COLUMN]",
    help="A table of the panel's groups, or a column of its psam file.  [default: its SuperPop or Population]",
)
@options.prevalence("gives absolute risks, from a case-control fit")
@options.min_matched
@options.absent
@options.build
@options.option("--no-intervals", is_flag=True, help="Save the time that an MCMC fit's credible intervals take.")
@options.option("--dropped", type=options.FILE, metavar="FILE", help="Also list the weights not used, and why.")
@file_job
def score(
    weights: tuple[Path, ...],
    chain: Path | None,
    genotypes: options.GenotypeFiles,
    reference: str | None,
    groups: str | None,
    prevalence: float | None,
    min_matched: float,
    absent: Literal["reference", "missing"] | None,
    fasta: Path | None,
    build: str | None,
    no_intervals: bool,
    dropped: Path | None,
    job: Job,
) -> None:
    """Compute polygenic scores from weights and genotypes.

    It writes FID, IID, score, z, percentile, the score's name and the share of variants called, with a row for each
    person and score. An MCMC fit adds a 95% interval, and a fit to a cohort the predicted trait. --reference adds the
    most similar group, whether the person is far from them all, and the principal components. `betahat plot` draws
    the table.

    \b
    Example:
      betahat score --weights height_fit --genotypes 'new/chr{1..22}' --out scores.tsv
    """
    if dropped and dropped.resolve() == job.out.resolve():
        raise click.UsageError("--dropped and --out name the same file")
    if groups and not reference:
        raise click.UsageError("--groups are those of a panel; give --reference too")

    import polars as pl

    from betahat.analyses.score.projection import candidate_markers
    from betahat.api.score import score as run
    from betahat.cli import inputs
    from betahat.formats.output import output_file, write_table
    from betahat.formats.panel import read_panel

    with job.file() as (path, workers), output_file(dropped, job.overwrite) if dropped else nullcontext() as listing:
        scores, needed = inputs.weights(weights, chain)
        panel, labels = read_panel(reference, groups, workers) if reference else (None, None)
        if panel:
            needed = pl.concat([needed, candidate_markers(panel).table.select(needed.columns)])
        result = run(
            inputs.genotypes(genotypes, needed, workers),
            scores,
            reference=panel,
            groups=labels,
            prevalence=prevalence,
            min_matched=min_matched,
            absent=absent,
            fasta=fasta,
            build=build,
            intervals=not no_intervals,
            workers=workers,
        )
        say("\n".join(result.notes))
        write_table(result.table, path)
        if listing:
            write_table(result.dropped, listing)
    tell(f"{job.out}: {len(result.table) // len(scores):,} people")
