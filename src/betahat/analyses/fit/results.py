"""This module holds what a fit returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from betahat.analyses.verdicts import StudyVerdict
from betahat.arrays import Floats
from betahat.data.dropped import Dropped
from betahat.data.variants import is_array_like
from betahat.display import Displayed
from betahat.stats.intervals import Interval

if TYPE_CHECKING:
    from betahat.analyses.check.ld_agreement import Check

FittedModel = Literal["cohort", "rss", "joint", "igess"]

LIABILITY_UNITS = "standard deviations of liability"
"""These are a fit's `units` under the probit link."""


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Displayed):
    """The course and the outcome of a forward stepwise selection of studies.

    Attributes:
        metric: The measure of accuracy: "auc" for a case-control trait, and otherwise the correlation "r".
        path: A table with a row for each candidate in each round. Its columns are `round`; `study`, which is null for
            the cohort alone; `score`, the cross-validated accuracy; and `outcome`, which is "start", "added",
            "kept" for the next round, or "discarded".
        selected: The names of the chosen studies, in the order in which they were added.
        outer: The accuracy, with a 95% interval, in samples that a repeat of the selection did not see. It is None
            if `outer_split` was turned off.
    """

    metric: Literal["r", "auc"]
    path: pl.DataFrame
    selected: tuple[str, ...]
    outer: Interval | None

    def _facts(self) -> dict[str, object]:
        return {"selected": self.selected, "metric": self.metric}

    def _main_table(self) -> pl.DataFrame:
        return self.path


@dataclass(frozen=True)
class FitData:
    """What a fit was made from, as its report states it.

    Attributes:
        cases: The number of cases in a case-control cohort, and otherwise None.
        covariates: The names of the cohort's covariates. A categorical one is named once, without its levels.
        study_sizes: The median sample size of each study that was used and has one, by name.
        effective_sizes: The studies whose size is the effective one of a case-control design.
        ld_people: The number of samples in the studies' LD reference, or None if the fit needed none.
    """

    cases: int | None
    covariates: list[str]
    study_sizes: dict[str, int]
    effective_sizes: list[str]
    ld_people: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """A fitted model, as `fit` and `read_fit` return it. It holds no individual's data but the ids in `dropped`.

    Tables are Polars frames. An interval has a `mean`, and the `low` and `high` ends of its 95% range. The "first
    source" is the cohort or, without one, the first study with signed effects. Variational Bayes gives
    estimates alone, with NaN for `low` and `high`.

    Attributes:
        model: "cohort" for a cohort alone, "rss" for one study, "joint" for several sources, or "igess".
        prior: The name of the prior on effects: "auto", "bvsr", "bslmm" or "ash".
        inference: "mcmc", or "vb" for variational Bayes.
        trait: The name of the cohort's trait, or else of the first study.
        variants: A table with a row for each variant.

            - `id`, `chrom`, `pos`: The variant's name and position.
            - `effect_allele`, `other_allele`: `beta` and `frequency` refer to the first of these.
            - `beta`, `beta_sd`: The posterior mean and standard deviation of the effect of one allele, in `units`.
            - `pip`: The posterior inclusion probability. The `notes` say what it means under the model used.
            - `fdr`: The local false discovery rate, 1 − `pip`.
            - `global_fdr`: The expected share of false discoveries among the variants with this `fdr` or less.
            - `log10_bf`: The log₁₀ Bayes factor for including the variant.
            - `frequency`: The frequency of the effect allele in the training data.
            - `neg_log10_p`: The −log₁₀ p-value of the single-SNP test in the first source. It may be null.
            - `weight`: Only if the panel has variants that the cohort, or else every study, lacks. It is the score
              weight of each of the others, which also carries the effects of those.
        loci: A table with a row for each signal. Its variants are a credible set if
            `has_credible_sets`, and otherwise only mark the region.

            - `locus`: Its number, from 1.
            - `chrom`, `start`, `end`: The span of its variants.
            - `lead`, `lead_pip`: The id and PIP of its most probable variant.
            - `probability`: The probability that it holds an effect. A set grows until this reaches `coverage`. It is
              null unless the sets are credible sets.
            - `size`, `credible_set`: The number of its variants, and their ids joined by commas.
            - `strained`: Whether a study's z-scores and the LD disagree in its LD block.
            - `purity`: The least |r| between two of its variants. A set is made only where this reaches 0.5.
            - `region`: Its number in `regions`.
            - `genes`, `nearest_gene`, `gene_distance`: Only from `betahat fit --genes`. They are the genes that
              overlap it, the closest within 500 kb, and the distance to that in bases.
        credible_sets: A table with a row for each variant of each locus, the likeliest first: `locus`; `id`, `chrom`,
            `pos`, `effect_allele`, `other_allele`, `pip`, `beta` and `neg_log10_p`, as in `variants`; and `lead_r2`,
            its r² with the locus's lead. It is None, as `regions` is, for a folder that was saved without it.
        regions: A table with a row for each stretch of the genome that has loci or variants with p < 5e-8.

            - `region`: Its number, from 1.
            - `chrom`, `start`, `end`: The span of those variants.
            - `lead`, `neg_log10_p`: The id and −log₁₀ p of the most significant.
            - `loci`: The number of its loci.
            - `status`: "resolved" if its loci account for every significant variant, "partly resolved" if they do
              not, and "unresolved" if it has none.
            - `unresolved`: The lead variant of each association that no locus accounts for, joined by commas.
        coverage: The probability with which each credible set holds an effect.
        heritability: The SNP heritability, as an interval.
        chromosomes: A table of heritability by chromosome: `chrom`; `variants`, the number fitted there; and the
            interval `mean`, `low`, `high`.
        converged: Whether the stopping rule was met before the limit on iterations.
        iterations: The number of sweeps that each chain, or the variational fit, took.
        traces: The course of the fit, as arrays of (chains, iterations). Variational Bayes gives "bound", the ELBO.
            MCMC gives "heritability" and "causal", the number of variants with an effect, burn-in included.
        dropped: A table of what was left out: `kind` ("variant" or "person"), `id`, its `source`, and the `reason`.
        seed: The seed of the random numbers.
        people: The cohort's sample size, or None without a cohort.
        binary: Whether the trait is case-control.
        units: What `beta` is measured in.
        build: The genome build of the positions, such as "GRCh38", or None if it is unknown or not human.
        liability_heritability: The heritability on the liability scale, if `prevalence` or `ordinal` was given.
        studies: For each study, a `StudyVerdict`: its `name`, whether it was `used` and the `reason`, its number of
            `variants`, its sample `overlap` and `overlap_with` whom, its `effect_correlation` and IGESS's `alpha`.
        selection: With `FitOptions(select=True)`, the `Selection` of studies: `metric`, `path`, `selected`, `outer`.
        parameters: The posterior means of the model's own parameters, as plain numbers, lists and text.
        diagnostics: Under MCMC, `r_hat` and `effective_samples` of the heritability; `pip_r_hat` and
            `pip_effective_samples`, which 95% of the loci's leads meet; `disagreement`, the Monte Carlo share of the
            polygenic score's variance; `burn_in`; and `chains`.
        notes: Sentences that a reader of the results must know.
        ancestries: If a study has its own LD, the score weights of each ancestry by its study's name. Each is a table
            of that study's variants, with their `frequency` in its LD and their `weight` in its units.
        checks: With `check=True`, a `Check` of each study. `read_fit` does not load these.
        data: The numbers of `cases`, the `covariates`, the `study_sizes` and `ld_people`. Older folders give None.
        lead_ld: A table of the variants in LD with each lead variant: `lead`, `id` and `r2`, which is rounded down to
            a tenth and is at least 0.2. Variants with few carriers are left out. Older folders give None.
        genes: The `gene`, `chrom`, `start`, `end` and any `strand` of the genes that were given, or None.
        draws: Under MCMC, 32 posterior draws of the score's weights, from which `score` makes intervals. It has a row
            for each weight: the `weight`, a `step`, and `draw1`, `draw2` and so on, in steps. Otherwise it is None.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, test_people=20, variants=100, causal=2))
        >>> result = betahat.fit(data.cohort, inference="vb")
        >>> result.model, result.people
        ('cohort', 200)
        >>> result.variants.sort("pip", descending=True).select("id", "beta", "pip").head(3).shape
        (3, 3)
    """

    model: FittedModel
    prior: str
    inference: Literal["mcmc", "vb"]
    trait: str
    variants: pl.DataFrame
    loci: pl.DataFrame
    heritability: Interval
    chromosomes: pl.DataFrame
    converged: bool
    iterations: int
    traces: dict[str, Floats]
    dropped: Dropped
    seed: int
    people: int | None = None
    binary: bool = False
    units: str = "the trait's units"
    liability_heritability: Interval | None = None
    studies: tuple[StudyVerdict, ...] = ()
    selection: Selection | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    checks: "tuple[Check, ...]" = ()
    build: str | None = None
    data: FitData | None = None
    lead_ld: pl.DataFrame | None = None
    genes: pl.DataFrame | None = None
    draws: pl.DataFrame | None = None
    credible_sets: pl.DataFrame | None = None
    regions: pl.DataFrame | None = None
    coverage: float = 0.95
    ancestries: dict[str, pl.DataFrame] = field(default_factory=dict)

    @property
    def has_credible_sets(self) -> bool:
        """Whether the loci are credible sets. Those of variational Bayes and IGESS cover far less."""
        return self.inference == "mcmc" and self.model != "igess"

    @property
    def tagged(self) -> bool:
        """Whether the variants are as sparse as an array's, so that a locus tags a signal and may lack its cause."""
        return is_array_like(self.variants)

    def _facts(self) -> dict[str, object]:
        return {
            "trait": self.trait,
            "model": self.model,
            "variants": len(self.variants),
            "loci": len(self.loci),
            "heritability": self.heritability.mean,
            "converged": self.converged,
        }

    def _main_table(self) -> pl.DataFrame:
        return self.loci
