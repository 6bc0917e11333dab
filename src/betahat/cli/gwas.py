"""betahat gwas."""

from pathlib import Path
from typing import Literal

import click

from betahat.cli import options
from betahat.cli.progress import say, working


@click.command()
@options.genotypes(required=True)
@options.pheno()
@click.option(
    "--test",
    type=click.Choice(["auto", "linear", "logistic"]),
    default="auto",
    help="[default: logistic for a case-control trait, else linear]",
)
@options.running
@options.out_file
def gwas(
    genotypes: options.GenotypeFiles,
    pheno: options.PhenoFiles | None,
    test: Literal["auto", "linear", "logistic"],
    threads: int | None,
    quiet: bool,
    out: Path,
    overwrite: bool,
) -> None:
    """Test each variant for association with a trait.

    Writes GWAS-SSF, which `fit` and `meta` read. The people should be unrelated: see `qc`.

    \b
    Example:
      betahat gwas --genotypes cohort --pheno traits.tsv --covar qc/covariates.tsv --out height.tsv.gz
    """
    from betahat.analyses.gwas import gwas as run
    from betahat.cli import inputs
    from betahat.formats.output import output_file
    from betahat.formats.ssf import write_ssf

    with output_file(out, overwrite) as path, working(threads, quiet) as workers:
        study = run(inputs.cohort(genotypes, pheno), test=test, workers=workers)
        write_ssf(study, path)
    say(f"{study.reading[0]} {len(study.table):,} variants were tested.")
    for kind, reason, count in study.dropped.group_by("kind", "reason", maintain_order=True).len().iter_rows():
        say(f"Left out, {reason}: {count:,} {'variants' if kind == 'variant' else 'people'}")
    click.echo(out)
