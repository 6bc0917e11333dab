"""`betahat gwas` tests each variant for association."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from betahat.cli import options
from betahat.cli.job import Job, file_job, say_dropped, tell
from betahat.cli.record import with_run

if TYPE_CHECKING:
    from betahat.analyses.gwas.scan import TestName

_REPORT_SUFFIX = "-report.html"


@click.command()
@options.genotypes(required=True)
@options.pheno()
@options.sumstats()
@options.ld()
@options.choice(
    "--test",
    "auto linear logistic plain",
    "auto is the mixed model. The others are regressions for unrelated samples; plain picks one to suit the trait.",
    "auto",
)
@options.option("--genes", type=options.FILE, metavar="FILE", help="Name the gene at each peak, from GTF or BED.")
@options.build
@file_job
def gwas(
    genotypes: options.GenotypeFiles,
    pheno: options.PhenoFiles | None,
    sumstats: tuple[options.StudyFile, ...],
    ld: str | None,
    test: "TestName",
    genes: Path | None,
    build: str | None,
    job: Job,
) -> None:
    """Test each variant for association with a trait, by a mixed model.

    It writes a GWAS-SSF file, which `fit` and `meta` read, and a report beside it. With --sumstats, each study's
    polygenic score from the other chromosomes is a covariate, which adds power.

    \b
    Examples:
      betahat gwas --genotypes cohort --pheno traits.tsv --covar age_sex.tsv --out height.tsv.gz
      betahat gwas --genotypes cohort --pheno traits.tsv --sumstats giant.tsv.gz --out height.tsv.gz
    """
    if ld and not sumstats:
        raise click.UsageError("--ld is the LD of --sumstats; give that too, or leave --ld out")
    if sumstats and test != "auto":
        raise click.UsageError(f"only the mixed model uses --sumstats; leave out either that or --test {test}")

    from betahat.api.gwas import gwas as run
    from betahat.cli import inputs
    from betahat.formats.sumstats.metadata import METADATA_SUFFIX
    from betahat.formats.sumstats.ssf import write_ssf
    from betahat.report.gwas_page import gwas_page

    with job.file(METADATA_SUFFIX, _REPORT_SUFFIX) as (path, workers):
        cohort = inputs.cohort(inputs.genotypes(genotypes, workers=workers), pheno)
        all_genes = inputs.genes(genes, cohort.genotypes.variants) if genes else None
        studies, panel = inputs.studies_and_ld(sumstats, ld, workers)
        study = run(cohort, studies, ld=panel, test=test, workers=workers)
        write_ssf(replace(study, build=cohort.genotypes.build), path, build=build)
        page = with_run(gwas_page(study, all_genes, mixed=test == "auto")).write(f"{path}{_REPORT_SUFFIX}")
    say_dropped(study.dropped)
    tell(page.text(), f"{job.out}: {len(study.table):,} variants", f"Report: {job.out}{_REPORT_SUFFIX}")
