"""The public `score`: polygenic scores from weights and genotypes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from betahat.analyses.fit.results import Fit
from betahat.analyses.score import scoring
from betahat.analyses.score.matching import Absent
from betahat.analyses.score.projection import candidate_markers
from betahat.analyses.score.scoring import MIN_MATCHED, Scores
from betahat.api.conversions import as_genotypes, check_optional_number, check_running
from betahat.arguments import check_choice, check_flag, check_number
from betahat.data.build import infer_build
from betahat.data.cohort import Cohort
from betahat.data.frames import as_frame, is_frame
from betahat.data.genotypes import Genotypes
from betahat.data.weights import Weights
from betahat.errors import InputError
from betahat.formats.genome import genome_alleles
from betahat.formats.panel import read_groups
from betahat.formats.paths import as_path, is_path
from betahat.formats.text.tables import PathOrFrame
from betahat.parallel import Workers

WeightsLike: TypeAlias = Weights | Fit | pl.DataFrame


def score(
    genotypes: Genotypes | Cohort | ArrayLike,
    weights: WeightsLike | Sequence[WeightsLike],
    *,
    reference: Genotypes | Cohort | ArrayLike | None = None,
    groups: PathOrFrame | ArrayLike | None = None,
    prevalence: float | None = None,
    min_matched: float = MIN_MATCHED,
    absent: Absent | None = None,
    fasta: str | Path | None = None,
    build: str | None = None,
    intervals: bool = True,
    workers: Workers | None = None,
) -> Scores:
    """Compute any number of polygenic scores, in one pass over the genotypes.

    A missing call or an absent variant counts at its frequency in the training data, or else in the `reference`.
    If neither is known, it adds nothing.

    Args:
        genotypes: `Genotypes` or a `Cohort`. A (samples, variants) array serves for a fit that was made from an array
            with the same columns.
        weights: A `Fit`, `Weights`, a pandas or Polars frame of variants, alleles and weights (see `Weights.of`), or
            a list of these.
        reference: The genotypes to which z-scores and percentiles are relative. By default they are those scored.
            Samples are projected on its principal components, and both are adjusted for ancestry.
        groups: The group of each sample of the `reference`, such as its population: labels in the samples' order, or
            a file or frame with IID and a column `group`, `SuperPop` or `Population`.
        prevalence: The disease's prevalence in the population. It gives absolute risks, from a case-control fit.
        min_matched: A score is refused if the variants found hold less than this share of its variance.
        absent: What a site or a call that a VCF does not list stands for: "reference" or "missing". It must be
            given for a variant-only or merged VCF.
        fasta: The reference genome. It says which allele is REF where a gVCF or a variant-only VCF does not.
        build: The genotypes' genome build, such as "GRCh38". Weights on another build are matched by id alone.
        intervals: Whether a score from an MCMC fit gets a 95% credible interval, which costs a sum for each draw.
        workers: Threads and progress reports; see `Workers`.

    Returns:
        `Scores`, which `evaluate` takes. Its `by_name()` gives each score as an array, and its tables are:

        - `table`, with a row for each score and sample: FID, IID, score, z, percentile, name, risk (given a
          prevalence) and called, the share of the matched variants with a call. With none, the score is null.
          An MCMC fit adds score_low and score_high, and a fit to a cohort adds predicted, the trait in its own units.
          A `reference` adds the columns of `ancestry`.
        - `ancestry`, with a `reference`: FID, IID, the most similar group, whether the sample is far from everyone in
          the reference, and PC1, PC2 and so on.
        - `coverage`, with a row for each score: name, variants, matched and variance_matched.

    Examples:
        >>> fit = betahat.fit(example.cohort, inference="vb")
        >>> scores = betahat.score(example.test, fit)
        >>> scores.table.columns
        ['FID', 'IID', 'score', 'z', 'percentile', 'name', 'called', 'predicted']
    """
    check_running(workers)
    check_flag("intervals", intervals)
    check_optional_number("prevalence", prevalence)
    check_number("min_matched", min_matched, 0, 1)
    if absent is not None:
        check_choice("absent", absent, Absent)
    if isinstance(genotypes, Fit | Weights):
        raise InputError("score: give the genotypes first and then the weights, as in score(genotypes, fit)")
    scores = _as_scores(weights)
    scored = _scorable("genotypes", genotypes, scores)
    if build is not None:
        scored = replace(scored, build=infer_build(scored.variants, stated=build, source=scored.name))
    panel = None if reference is None else _scorable("reference", reference, scores)
    all_weights = scoring.as_weights(scores)
    markers = None
    if fasta is not None and panel is not None:
        *all_weights, markers = _with_genome_alleles([*all_weights, candidate_markers(panel)], as_path("fasta", fasta))
    elif fasta is not None:
        all_weights = _with_genome_alleles(all_weights, as_path("fasta", fasta))
    return scoring.score(
        scored,
        all_weights,
        reference=panel,
        groups=None if groups is None else _as_groups(groups, panel),
        markers=markers,
        prevalence=prevalence,
        min_matched=min_matched,
        absent=absent,
        intervals=intervals,
        workers=workers,
    )


def _as_groups(groups: Any, panel: Genotypes | None) -> pl.Series:
    """A label for each of the panel's samples, as text."""
    if panel is None:
        raise InputError("groups: they are those of a reference panel; give the reference too")
    if is_path(groups) or is_frame(groups):
        return read_groups(groups, panel)
    labels = np.asarray(groups, object)
    if labels.shape != panel.shape[:1]:
        raise InputError(f"groups: found shape {labels.shape}, expected a label for each of {panel.shape[0]:,} samples")
    is_absent = [str(label) in ("None", "nan", "<NA>") for label in labels]
    if all(is_absent):
        raise InputError("groups: every label is missing")
    return pl.Series(labels.astype(str)).set(pl.Series(is_absent), None)


def _with_genome_alleles(scores: list[Weights], fasta: Path) -> list[Weights]:
    alleles = genome_alleles(fasta, [each.table for each in scores])
    return [
        replace(each, table=each.table.with_columns(genome_allele=found))
        for each, found in zip(scores, alleles, strict=True)
    ]


def _as_scores(weights: Any) -> list[WeightsLike]:
    """A list of the scores, with any frame as a Polars frame."""
    items = list(weights) if isinstance(weights, list | tuple) else [weights]
    for item in items:
        if not (isinstance(item, Weights | Fit) or is_frame(item)):
            raise InputError(
                f"weights: found {type(item).__name__}, expected a Fit, Weights or a data frame of variants, alleles "
                "and weights; open files with read_weights"
            )
    return [as_frame(item, "weights") if is_frame(item) else item for item in items]


def _scorable(name: str, given: Any, scores: list[WeightsLike]) -> Genotypes:
    """The genotypes. An array names no variants, so every score must have been made for just its columns."""
    genotypes = as_genotypes(name, given)
    if isinstance(given, Genotypes | Cohort):
        return genotypes
    if not all(_made_for(each, genotypes) for each in scores):
        raise InputError(
            f"{name}: the weights were not fitted to an array with these {genotypes.shape[1]:,} columns; "
            "name the array's variants and alleles, with Genotypes.from_array(array, variants)"
        )
    return genotypes


def _made_for(weights: WeightsLike, genotypes: Genotypes) -> bool:
    """Whether the genotypes have every variant of the weights, and no variant that a fit never saw."""
    if isinstance(weights, pl.DataFrame):
        weights = Weights.of(weights)
    table = weights.variants if isinstance(weights, Fit) else weights.table
    absent = table.join(genotypes.variants, ["id", "effect_allele"], how="anti")
    if isinstance(weights, Weights):
        return absent.is_empty()
    seen = pl.concat([table["id"], weights.dropped["id"]])
    return absent.is_empty() and bool(genotypes.variants["id"].is_in(seen.implode()).all())
