"""betahat meta."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from betahat.cli import options
from betahat.cli.progress import say, working

if TYPE_CHECKING:
    from betahat.analyses.meta import Weights


@click.command()
@options.sumstats(required=True)
@click.option(
    "--weighting",
    type=click.Choice(["auto", "inverse-variance", "sample-size"]),
    default="auto",
    help="By default, inverse variance if every study has standard errors.",
)
@click.option("--shared-people", is_flag=True, help="Estimate the correlation between studies, and allow for it.")
@options.seed
@options.running
@options.out_file
def meta(
    sumstats: tuple[options.StudyFile, ...],
    weighting: "Weights",
    shared_people: bool,
    seed: int,
    threads: int | None,
    quiet: bool,
    out: Path,
    overwrite: bool,
) -> None:
    """Combine studies: fixed effects, heterogeneity and CPASSOC.

    The result is a GWAS-SSF file, which `fit` takes as it is.

    \b
    Example:
      betahat meta --sumstats first.tsv.gz --sumstats second.txt,n=4106 --out meta.tsv.gz
    """
    from betahat.analyses.meta import meta as combine
    from betahat.cli import inputs
    from betahat.formats.output import output_file
    from betahat.formats.ssf import write_ssf

    with output_file(out, overwrite) as path, working(threads, quiet) as workers:
        result = combine(
            inputs.studies(sumstats, workers, refine=False),  # Effects as printed, as METAL takes them.
            weights=weighting,
            correlation="estimate" if shared_people else None,
            seed=seed,
            workers=workers,
        )
        write_ssf(result.study, path, result.tests)
    say("\n".join(result.study.reading))
    for (source, reason), rows in result.study.dropped.group_by("source", "reason", maintain_order=True):
        say(f"{source}: left out {len(rows):,}, such as {rows['id'][0]}: {reason}")
    click.echo(f"{out}: {len(result.tests):,} variants")
