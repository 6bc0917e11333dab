"""betahat region"""

from pathlib import Path

import click

from betahat.cli import options
from betahat.cli.progress import working


@click.command()
@options.sumstats()
@options.ld()
@options.genotypes()
@options.pheno()
@click.option("--genes", type=options.FILE, metavar="FILE", help="Genes or other regions: GTF, BED or a table.")
@click.option("--flank", type=click.IntRange(0, 10**9), default=0, metavar="BASES", help="Widen each on both sides.")
@click.option(
    "--window",
    type=click.IntRange(1, 10**9),
    metavar="BASES",
    help="Without --genes: the size of windows.  [default: 250000]",
)
@click.option(
    "--explained",
    type=float,
    multiple=True,
    metavar="SHARE",
    help="A share of variance that a region may explain; repeatable.  [default: 2, 8, 32 and 128 over n]",
)
@options.running
@options.out_folder
def region(
    sumstats: tuple[options.StudyFile, ...],
    ld: str | None,
    genotypes: options.GenotypeFiles | None,
    pheno: options.PhenoFiles | None,
    genes: Path | None,
    flank: int,
    window: int | None,
    explained: tuple[float, ...],
    threads: int | None,
    quiet: bool,
    out: Path,
    overwrite: bool,
) -> None:
    """Bayes factors for genes, windows or the regions of a BED file.

    \b
    Example:
      betahat region --sumstats height.tsv.gz --ld ld_eur --genes genes.gtf.gz --flank 20000 --out genes
    """
    from betahat.analyses.region import WINDOW
    from betahat.analyses.region import region as weigh
    from betahat.cli.closed_form import read_evidence, show, write_results
    from betahat.formats.genes import read_genes
    from betahat.formats.output import output_folder
    from betahat.report.region_page import region_page

    if genes and window:
        raise click.UsageError("give --genes or --window, not both; --flank widens genes")
    with output_folder(out, overwrite) as folder, working(threads, quiet) as workers:
        regions = read_genes(genes) if genes else None
        (evidence,), panel = read_evidence(genotypes, pheno, sumstats, ld, workers)
        result = weigh(
            evidence,
            ld=panel,
            genes=regions,
            flank=flank,
            window=window or WINDOW,
            explained=explained,
            source=str(genes),
            workers=workers,
        )
        summary = {"study": result.study, "regions": len(result.table), "flank": flank, "notes": result.notes}
        tables = {"regions.tsv": result.table, "dropped.tsv": result.dropped}
        write_results(folder, tables, summary, page := region_page(result))
    show(page, out)
