"""`betahat fit` fits the main model and writes its folder."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from betahat.cli import options
from betahat.cli.job import Job, long_job
from betahat.cli.record import shown_command
from betahat.parallel.machine import blas_libraries

_SMALL_FIT = 100_000
"""A number of variants. In a larger fit, loading the plots early would save little time and add to the peak memory."""


@click.command()
@options.genotypes()
@options.pheno()
@options.sumstats()
@options.ld()
@options.option("--genes", type=options.FILE, metavar="FILE", help="Name the genes at each locus, from GTF or BED.")
@options.annotations
@options.build
@options.choice("--model", "auto igess", "auto chooses by the data given; igess is IGESS (Dai et al. 2017).", "auto")
@options.choice("--prior", "auto bvsr bslmm ash", "The prior distribution of effects.", "auto")
@options.inference()
@options.choice(
    "--link", "auto linear probit", "The link for a case-control cohort; auto is linear where safe.", "auto"
)
@options.prevalence("gives heritability on the liability scale")
@options.option(
    "--ordinal", is_flag=True, help="The cohort's trait is ordinal; gives heritability on the liability scale."
)
@options.option(
    "--standardise/--no-standardise", default=True, help="In IGESS, scale genotypes to variance 1, or only centre them."
)
@options.option("--select-studies", "select", is_flag=True, help="Choose studies stepwise, by cross-validation.")
@options.option(
    "--folds",
    type=click.IntRange(2),
    default=5,
    show_default=True,
    metavar="N",
    help="The number of folds for --select-studies.",
)
@options.option("--outer-split/--no-outer-split", default=True, help="Test the selected studies in held-out samples.")
@options.option("--chains", type=click.IntRange(1), metavar="N", help="The number of MCMC chains.")
@options.max_iterations
@options.option(
    "--restarts",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Further starts for vb, of which the best ELBO is kept.",
)
@options.option("--exact-ld", is_flag=True, help="The LD is in-sample, so make no allowance for LD mismatch.")
@options.coverage
@options.seed
@long_job
def fit(
    genotypes: options.GenotypeFiles | None,
    pheno: options.PhenoFiles | None,
    sumstats: tuple[options.StudyFile, ...],
    ld: str | None,
    genes: Path | None,
    annotations: tuple[Path, ...],
    job: Job,
    **settings: Any,
) -> None:
    """Find loci, heritability and score weights in a cohort, studies or both.

    Without a cohort, --regions are widened past any association at their borders, and the results include the flanks.

    \b
    Examples:
      betahat fit --genotypes cohort --pheno traits.tsv --pheno-name hdl --out hdl
      betahat fit --sumstats height.tsv.gz --ld panel --out height
      betahat fit --genotypes cohort --pheno traits.tsv --sumstats a.gz --sumstats b.gz,n=5000 --out joint
    """
    if not genotypes and (pheno or not sumstats):
        raise click.UsageError("give a cohort with --genotypes and --pheno, studies with --sumstats, or both")
    if not (genotypes or ld or all(file.ld for file in sumstats)):
        raise click.UsageError(
            "without a cohort, --sumstats needs --ld: genotypes of the same ancestry, or an LD folder"
        )

    from betahat.analyses.fit.options import FitOptions
    from betahat.api.evidence import gather
    from betahat.api.fit import fit as fit_model
    from betahat.cli import inputs
    from betahat.formats.annotations.categories import read_annotations

    method = {name: settings.pop(name) for name in ("model", "prior", "inference", "build", "seed")}
    with job.folder() as (folder, workers):
        categories = read_annotations(annotations) if annotations else None
        evidence, panel = inputs.evidence(
            genotypes, pheno, sumstats, ld, workers, ordinal=settings["ordinal"], flanks=True
        )
        variants = gather("fit", evidence, ld=panel).reference_variants()
        assert variants is not None  # The options name a cohort or LD.
        all_genes = inputs.genes(genes, variants) if genes else None
        is_small = len(variants) < _SMALL_FIT
        once = iter([*evidence, panel])  # Once this is used up, the fit can free the tables as they were read.
        del evidence, panel, variants
        with loading_plots() if is_small else nullcontext():
            result = fit_model(
                once,
                **method,
                annotations=categories,
                genes=all_genes,
                check=True,
                options=FitOptions(**settings),
                workers=workers,
            )
        from betahat.api.fit_folder import fill_folder  # Only now, since it imports Matplotlib.

        page = fill_folder(result, folder, workers, shown_command())
    job.show(page)


@contextmanager
def loading_plots() -> Iterator[None]:
    """Import Matplotlib in the background. The import takes longer than the drawing, and kernels release the GIL."""
    blas_libraries()  # Finding them during another thread's import can deadlock.
    with ThreadPoolExecutor(1) as pool:
        for module in ("matplotlib.figure", "matplotlib.backends.backend_svg", "jinja2"):
            pool.submit(import_module, module)
        yield
