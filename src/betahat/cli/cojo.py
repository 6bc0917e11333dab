"""betahat cojo"""

from pathlib import Path

import click

from betahat.cli import options
from betahat.cli.progress import working


@click.command()
@options.sumstats()
@options.ld()
@options.genotypes()
@options.pheno()
@click.option("--given", multiple=True, metavar="IDS", help="Condition on these, such as rs1,rs2, with no search.")
@click.option("--threshold", default=5e-8, show_default=True, metavar="P", help="The p-value that a signal must beat.")
@click.option(
    "--collinearity", default=0.9, show_default=True, metavar="R2", help="The most R² with the chosen variants."
)
@options.running
@options.out_folder
def cojo(
    sumstats: tuple[options.StudyFile, ...],
    ld: str | None,
    genotypes: options.GenotypeFiles | None,
    pheno: options.PhenoFiles | None,
    given: tuple[str, ...],
    threshold: float,
    collinearity: float,
    threads: int | None,
    quiet: bool,
    out: Path,
    overwrite: bool,
) -> None:
    """Independent signals, by stepwise conditional and joint analysis.

    \b
    Examples:
      betahat cojo --sumstats height.tsv.gz --ld ld_eur --out signals
      betahat cojo --genotypes cohort --pheno traits.tsv --given rs7412 --out given_apoe
    """
    from betahat.analyses.cojo import cojo as analyse
    from betahat.cli.closed_form import read_evidence, show, write_results
    from betahat.formats.output import output_folder
    from betahat.report.cojo_page import cojo_page

    if pheno and ld:
        raise click.UsageError("a cohort is analysed with its own genotypes; leave out --ld")
    ids = " ".join(given).replace(",", " ").split()
    with output_folder(out, overwrite) as folder, working(threads, quiet) as workers:
        (evidence,), panel = read_evidence(genotypes, pheno, sumstats, ld, workers)
        result = analyse(evidence, ld=panel, given=ids, threshold=threshold, collinearity=collinearity, workers=workers)
        tables = {"signals.tsv": result.signals, "conditional.tsv": result.conditional, "dropped.tsv": result.dropped}
        summary = {"study": result.study, "signals": len(result.signals), "threshold": threshold, "notes": result.notes}
        write_results(folder, tables, summary, page := cojo_page(result))
    show(page, out)
