"""`betahat meta` combines studies by meta-analysis."""

from typing import TYPE_CHECKING

import click

from betahat.cli import options
from betahat.cli.job import Job, file_job, say_dropped, tell
from betahat.cli.progress import say

if TYPE_CHECKING:
    from betahat.api.meta import Weighting


@click.command()
@options.sumstats(required=True)
@options.choice(
    "--weighting",
    "auto inverse-variance sample-size",
    "auto is inverse variance if every study has standard errors.",
    "auto",
)
@options.option(
    "--shared-people", is_flag=True, help="Estimate the correlation that sample overlap causes, and allow for it."
)
@options.build
@options.seed
@file_job
def meta(
    sumstats: tuple[options.StudyFile, ...],
    weighting: "Weighting",
    shared_people: bool,
    build: str | None,
    seed: int,
    job: Job,
) -> None:
    """Meta-analyse studies, with tests of heterogeneity and CPASSOC.

    The result is a GWAS-SSF file, which `fit` takes as it is, with its metadata in OUT-meta.yaml.

    \b
    Example:
      betahat meta --sumstats first.tsv.gz --sumstats second.txt,n=4106 --out meta.tsv.gz
    """
    from betahat.api.meta import meta as combine
    from betahat.cli import inputs
    from betahat.formats.sumstats.metadata import METADATA_SUFFIX
    from betahat.formats.sumstats.ssf import write_ssf

    with job.file(METADATA_SUFFIX) as (path, workers):
        studies, _ = inputs.studies_and_ld(sumstats, None, workers, refine=False)  # As printed, as METAL takes them.
        result = combine(
            studies,
            weights=weighting,
            correlation="estimate" if shared_people else None,
            seed=seed,
            workers=workers,
        )
        write_ssf(result.study, path, result.tests, build=build)
    say("\n".join(result.study.reading))
    say_dropped(result.study.dropped)
    tell(f"{job.out}: {len(result.tests):,} variants", *(f"Warning: {caution}" for caution in result.cautions))
