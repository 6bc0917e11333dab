"""`betahat traits` fits several traits together."""

from typing import Any

import click

from betahat.api import REPORT
from betahat.cli import options
from betahat.cli.job import Job, long_job
from betahat.cli.record import with_run


@click.command()
@options.sumstats()
@options.ld()
@options.genotypes()
@options.pheno(several=True)
@options.inference("mcmc")
@options.option(
    "--colocalise/--no-colocalise",
    default=None,
    help="Say whether each signal is shared or distinct.  [default: if the variants cover at most 5 Mb]",
)
@options.option(
    "--shared-prior",
    type=float,
    metavar="P",
    help="To colocalise, the prior probability that a variant affects two traits.  [default: 1e-5]",
)
@options.option(
    "--error-correlation",
    type=click.FloatRange(-1, 1, min_open=True, max_open=True),
    metavar="R",
    help="For two traits, the correlation of null z-scores from shared samples.  [default: estimated]",
)
@options.coverage
@options.option("--chains", type=click.IntRange(1), metavar="N", help="The number of MCMC chains.")
@options.max_iterations
@options.build
@options.seed
@long_job
def traits(
    sumstats: tuple[options.StudyFile, ...],
    ld: str | None,
    genotypes: options.GenotypeFiles | None,
    pheno: options.PhenoFiles | None,
    job: Job,
    **settings: Any,
) -> None:
    """Fit several traits together, for weights, correlations and colocalisation.

    Without a cohort, --regions are widened past any association at their borders, and the results include the flanks.

    \b
    Examples:
      betahat traits --sumstats ldl.tsv.gz --sumstats hdl.tsv.gz --sumstats tg.tsv.gz --ld ld_eur --out lipids
      betahat traits --sumstats gwas.tsv.gz --sumstats eqtl.tsv,n=400 --ld ld_eur --out coloc
      betahat traits --genotypes cohort --pheno traits.tsv --pheno-name ldl,hdl,tg --out lipids
    """
    names = pheno.pheno_name.split(",") if pheno and pheno.pheno_name else []
    if bool(genotypes) != bool(names) or (pheno and not names):
        raise click.UsageError("a cohort needs --genotypes, --pheno, and its traits in --pheno-name")
    if len(names) + len(sumstats) < 2:
        raise click.UsageError("give two or more traits, with --sumstats or --pheno-name; `betahat fit` takes one")
    if settings["error_correlation"] is not None and len(names) + len(sumstats) > 2:
        raise click.UsageError("--error-correlation is for two traits; for more, pass a matrix to fit_traits in Python")
    if not (genotypes or ld):
        raise click.UsageError("--sumstats needs --ld: genotypes of the same ancestry, or an LD folder")

    from betahat.analyses.multitrait.inputs import check_count
    from betahat.api.traits import fit_traits
    from betahat.cli import inputs
    from betahat.formats.results.folders import write_traits
    from betahat.report.traits_page import traits_page

    check_count(len(names) + len(sumstats))
    with job.folder() as (folder, workers):
        cohorts = inputs.cohorts(genotypes, pheno, names) if genotypes and pheno else []
        studies, panel = inputs.studies_and_ld(sumstats, ld, workers, flanks=True)
        result = fit_traits(cohorts, studies, ld=panel, **settings, workers=workers)
        write_traits(result, folder)
        page = with_run(traits_page(result)).write(folder / REPORT)
    job.show(page)
