"""betahat ldsc"""

from pathlib import Path

import click

from betahat.cli import options
from betahat.cli.progress import working


@click.command()
@options.sumstats()
@options.ld()
@options.genotypes()
@options.pheno()
@click.option(
    "--intercept", type=click.FloatRange(0, 100), metavar="X", help="Fix the intercept of each study, as at 1."
)
@options.running
@options.out_folder
def ldsc(
    sumstats: tuple[options.StudyFile, ...],
    ld: str | None,
    genotypes: options.GenotypeFiles | None,
    pheno: options.PhenoFiles | None,
    intercept: float | None,
    threads: int | None,
    quiet: bool,
    out: Path,
    overwrite: bool,
) -> None:
    """Heritability and genetic correlation by LD score regression.

    \b
    Example:
      betahat ldsc --sumstats height.tsv.gz --sumstats bmi.tsv.gz --ld ld_eur --out ldsc
    """
    from betahat.analyses.ldsc import ldsc as regress
    from betahat.cli.closed_form import read_evidence, show, write_results
    from betahat.formats.output import output_folder
    from betahat.report.ldsc_page import ldsc_page

    with output_folder(out, overwrite) as folder, working(threads, quiet) as workers:
        evidence, panel = read_evidence(genotypes, pheno, sumstats, ld, workers, single=False)
        result = regress(*evidence, ld=panel, intercept=intercept, workers=workers)
        tables = {
            "heritability.tsv": result.heritability,
            "correlations.tsv": result.correlations,
            "ld_scores.tsv": result.scores,
            "dropped.tsv": result.dropped,
        }
        summary = {"studies": result.heritability.to_dicts(), "correlations": result.correlations.to_dicts()}
        write_results(folder, tables, {**summary, "notes": result.notes}, page := ldsc_page(result))
    show(page, out)
