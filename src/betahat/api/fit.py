"""The public `fit`: Bayesian multi-SNP regression on a cohort, summary statistics, or both."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from betahat.analyses.fit import fitting
from betahat.analyses.fit.options import FitOptions, InferenceName, Method, ModelName, PriorName
from betahat.analyses.fit.results import Fit
from betahat.api.conversions import GENE_COLUMNS, as_annotations, as_genome_table, check_running
from betahat.api.evidence import EvidenceLike, GivenSources, LDLike, StudyLike, gather
from betahat.arguments import check_flag, check_optional
from betahat.data.annotations import Annotations
from betahat.data.cohort import Cohort
from betahat.data.genes import check_genes, name_genes
from betahat.errors import InputError
from betahat.parallel import Workers


def fit(
    *evidence: EvidenceLike,
    ld: LDLike | None = None,
    regions: str | Path | pl.DataFrame | None = None,
    model: ModelName = "auto",
    prior: PriorName = "auto",
    inference: InferenceName | None = None,
    annotations: Annotations | pl.DataFrame | None = None,
    genes: pl.DataFrame | None = None,
    build: str | None = None,
    check: bool = False,
    seed: int = 0,
    options: FitOptions | None = None,
    workers: Workers | None = None,
    cohort: Cohort | None = None,
    studies: Iterable[StudyLike] = (),
) -> Fit:
    """Find loci, heritability and score weights by Bayesian regression on all variants at once.

    The usual calls are `fit(X, y)`, `fit(cohort)`, `fit(study, ld=ld)` and `fit(cohort, study1, study2)`.

    Args:
        *evidence: At most one cohort and any number of studies, in any order, singly or in lists. A cohort is a
            `Cohort`, or a (samples, variants) array of allele counts followed by the trait. A study is a `Study`,
            or a pandas or Polars frame with any of the column names that `read_study` knows.
        ld: An `LD` reference of the studies' ancestry, or `Genotypes` to compute one from. By default the cohort
            serves. `LD.from_matrix` makes one from a correlation matrix.
        regions: For studies without a cohort, the regions to fit, as in `apply_lists`. A border within 250 kb of a
            variant with p < 5e-8 is moved outward until it is clear of all such variants, so that tags are judged
            given their cause. The results include these flanks.
        model: "auto" is sparse regression for a cohort, RSS (Zhu and Stephens 2017) for a study, and the joint
            model for several sources. "igess" is IGESS (Dai et al. 2017), which reads only the studies' p-values.
        prior: The distribution of effects: "auto", "bvsr" (spike and slab), "bslmm" (sparse effects and a
            polygenic background) or "ash" (a mixture of normals).
        inference: "mcmc" gives calibrated probabilities, and is the default except in IGESS. "vb" is variational
            Bayes, which is a faster way to score weights but overstates probabilities.
        annotations: Binary or continuous annotations, whose bearing on the odds and the size of effects is learnt,
            or prior weights; see `read_annotations`. They need the default model and prior.
        genes: A frame with the columns gene, chrom, start and end, as from `read_genes`, to name each locus by.
            The fit keeps them for its plots.
        build: The genome build of the genotypes or the LD, such as "GRCh38", which is written with the weights.
            By default it is inferred from their header and positions, and is None if those do not show it.
        check: Whether to run `check` on each study too, as the command does for its report.
        seed: The same seed gives the same result on any number of threads.
        options: The settings that few fits need; see `FitOptions`.
        workers: Threads, progress reports and checkpoints. By default every granted core is used, silently.
        cohort: The cohort, for those who prefer to pass it by keyword.
        studies: The studies, likewise.

    Returns:
        A `Fit`, with `heritability` as a mean and, under MCMC, a 95% interval; `converged`; and these Polars frames:

        - `variants`: id, chrom, pos, effect_allele, other_allele; beta and beta_sd, the posterior mean and standard
          deviation of the effect of one allele; pip, fdr, global_fdr, log10_bf, frequency and neg_log10_p.
        - `loci`: locus, chrom, start, end, lead, lead_pip, probability, size, credible_set, strained, purity and
          region. With `genes`, it also has genes, nearest_gene and gene_distance.
        - `credible_sets`: a row for each variant of each locus.
        - `regions`: the loci and every association with p < 5e-8, grouped by position, as resolved or not.
        - `chromosomes`: the heritability of each, as chrom, variants, mean, low and high.
        - `dropped`: each variant and person left out, as kind, id, source and reason.

    Examples:
        >>> rng = np.random.default_rng(1)
        >>> X = rng.binomial(2, 0.3, size=(400, 50))
        >>> y = X[:, 7] + rng.normal(size=400)
        >>> betahat.fit(X, y, inference="vb").loci["lead"].to_list()
        ['snp8']

        Summary statistics need LD, here from genotypes:

        >>> betahat.fit(example.studies[0], ld=example.cohort.genotypes, inference="vb").model
        'rss'
    """
    check_running(workers, seed)
    check_flag("check", check)
    check_optional("options", options, FitOptions)
    workers = workers or Workers()
    method = Method(model, prior, inference or ("vb" if model == "igess" else "mcmc"), seed, options or FitOptions())
    given = gather("fit", *evidence, cohort, studies, ld=ld)
    if genes is not None:
        genes = _checked_genes(genes, given)
    build = given.build(build)
    given = given.in_regions(regions)
    annotations = None if annotations is None else as_annotations(annotations)
    if annotations and not method.is_default:
        raise InputError("annotations: they need the default model and prior; leave those choices out")
    inputs = fitting.prepare(given.cohort(), given.studies, given.ld, method, workers, check=check)
    del given  # The chains can use the memory of whatever the caller has not kept.
    result = fitting.fit(inputs, method, workers, annotations)
    if genes is not None:
        kept = genes.filter(pl.col("chrom").is_in(result.chromosomes["chrom"].implode()))
        result = replace(result, loci=name_genes(result.loci, genes), genes=kept.select(*GENE_COLUMNS, "^strand$"))
    return replace(result, build=build)


def _checked_genes(given_genes: pl.DataFrame, given: GivenSources) -> pl.DataFrame:
    genes = as_genome_table("genes", given_genes, GENE_COLUMNS)
    if (variants := given.reference_variants()) is not None:
        check_genes(genes, variants)
    return genes
