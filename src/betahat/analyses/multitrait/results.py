"""This module holds what a fit of several traits returns, and assembles it from the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from betahat.analyses.fit.inputs import FitInputs
from betahat.analyses.fit.loci import find_loci
from betahat.analyses.fit.options import Method
from betahat.analyses.fit.results import Fit
from betahat.analyses.fit.solve import Model
from betahat.analyses.fit.summarise import summarise
from betahat.analyses.multitrait.colocalisation import Colocaliser
from betahat.analyses.multitrait.inputs import REQUIRED_OF_EVERY_TRAIT
from betahat.arrays import Floats, Indices
from betahat.data.dropped import Dropped
from betahat.data.variants import VARIANT_SCHEMA
from betahat.display import Displayed
from betahat.inference.multitrait import genetic_correlations
from betahat.inference.posterior import Posterior, credible_interval
from betahat.model.evidence.decorrelation import Decorrelation
from betahat.model.evidence.likelihood import Evidence
from betahat.model.priors.colocalisation import ColocalisationPrior
from betahat.model.priors.multitrait import patterns

AFFECTED = 0.95
"""A locus is said to affect a trait from this probability on."""

_NOTABLE_LOSS = 0.25
"""A note is added when more than this share of the variants is left out because some trait lacks them."""
_VB_NOTE = "Variational Bayes can also take chance for sharing, so leave to MCMC which traits a locus affects."


@dataclass(frozen=True, eq=False, repr=False)
class TraitsFit(Displayed):
    """A joint fit of several traits, as `fit_traits` returns it. `low` and `high` bound 95% credible intervals.

    Under variational Bayes they are NaN, and the loci are not credible sets.

    Attributes:
        fits: A `Fit` for each trait by name, with its variants, weights, loci and heritability. Each has borrowed
            from the other traits.
        traits: A table with a row for each `trait`: its sample size `n`, its `heritability` with `low` and `high`, and
            its number of `loci`.
        correlations: A table with a row for each pair, `trait` and `other`: their genetic `correlation` with `low`
            and `high`, and the `error_correlation` of their z-scores, which comes from shared samples.
        loci: A table of the credible sets for an effect on any trait. It has the columns of `Fit.loci`; then
            `probability_NAME` for each trait, the probability that the locus affects it; and `traits`, the names of
            those for which that is at least 0.95, joined by commas.
        variants: A table with a row for each variant: `id`, `chrom`, `pos`, `effect_allele`, `other_allele`, and the
            `pip` and `fdr` of an effect on any trait.
        patterns: A table with a row for each combination of `traits`, joined by commas: the expected number of
            `variants` that affect exactly those traits, with `low` and `high`.
        dropped: A table of what was left out: `kind`, `id`, `source` and `reason`.
        notes: Sentences that a reader of the results must know.
        colocalisation: If the traits were colocalised, a table with a row for each signal of a `trait` and each `other`
            trait. `locus` is the signal's number in the trait's own fit, and `chrom`, `pos` and `lead` give its lead
            variant. Three probabilities sum to 1: that its causal variant is `shared` with the other trait; that the
            other has only `distinct` causal variants in the region; and that it is `alone`, as the other has none.
        hypotheses: Likewise, a table with a row for each region (`chrom`, `start`, `end`) and pair (`trait`, `other`).
            It has the probabilities of coloc's H0 to H4: `neither`, `trait_only`, `other_only`, `distinct` and
            `shared`. A region is shared if any one variant affects both traits.

    Examples:
        >>> result = betahat.fit_traits(*example.studies, ld=betahat.build_ld(example.cohort.genotypes),
        ...                             inference="vb", error_correlation=np.eye(2))
        >>> list(result.fits)
        ['study1', 'study2']
        >>> result.correlations.columns
        ['trait', 'other', 'correlation', 'low', 'high', 'error_correlation']
    """

    fits: dict[str, Fit]
    traits: pl.DataFrame
    correlations: pl.DataFrame
    loci: pl.DataFrame
    variants: pl.DataFrame
    patterns: pl.DataFrame
    dropped: Dropped
    notes: tuple[str, ...]
    colocalisation: pl.DataFrame | None = None
    hypotheses: pl.DataFrame | None = None

    def _facts(self) -> dict[str, object]:
        return {"traits": list(self.fits), "variants": len(self.variants), "loci": len(self.loci)}

    def _main_table(self) -> pl.DataFrame:
        return self.traits if self.colocalisation is None else self.colocalisation


def summarise_traits(
    inputs: FitInputs, method: Method, decorrelation: Decorrelation, evidence: Evidence, posterior: Posterior
) -> TraitsFit:
    """Return everything that a fit of several traits reports. Row 0 of the posterior is for any trait."""
    names = [study.name for study in inputs.studies]
    any_trait_signals, trait_signals = _split_signals(posterior, method)
    one_source = Evidence([evidence.sources[-1]])  # A trait's summary needs only the LD, which all the sources share.
    fits = {}
    for trait_index, study in enumerate(inputs.studies):
        own_posterior = _trait_posterior(posterior, trait_index, trait_signals[trait_index])
        fits[study.name] = summarise(Model(inputs, method, one_source, [study], []), own_posterior)
    assert inputs.ld is not None
    regional = isinstance(posterior.prior, ColocalisationPrior)
    colocaliser = Colocaliser(inputs.ld, fits, trait_signals) if regional else None
    notes = [*_loss_notes(inputs, regional), *(note for fit in fits.values() for note in fit.notes)]
    if not method.uses_mcmc:
        notes.append(_VB_NOTE)
    return TraitsFit(
        fits=fits,
        traits=_trait_table(fits, decorrelation.n_samples),
        correlations=_correlation_table(posterior.parameters["genetic_covariance"], decorrelation.errors, names),
        loci=_locus_table(inputs, posterior.pip[0], any_trait_signals, trait_signals, evidence, method),
        variants=inputs.variants.select(
            *VARIANT_SCHEMA, pip=posterior.pip[0].clip(0, 1), fdr=posterior.fdr[0].clip(0, 1)
        ),
        patterns=_pattern_table(posterior, names),
        dropped=fits[names[0]].dropped,
        notes=tuple(dict.fromkeys(notes)),
        colocalisation=colocaliser.by_signal() if colocaliser else None,
        hypotheses=colocaliser.by_region() if colocaliser else None,
    )


def _split_signals(posterior: Posterior, method: Method) -> tuple[list[Indices], list[list[Indices]]]:
    """Return the draws of the variants that affect any trait, and for each trait the draws of those that affect it.

    MCMC has drawn each signal's traits. Under variational Bayes they are drawn here, from the traits' PIPs.
    """
    pip = posterior.pip
    n_traits = len(pip) - 1
    if method.uses_mcmc:
        trait_in_pattern = patterns(n_traits).T > 0
        draws = [(variants, trait_in_pattern[:, pattern]) for variants, pattern in posterior.signals]
    else:
        rng = np.random.default_rng([method.seed, 1])
        draws = [
            (variants, pip[1:, variants] > rng.random(len(variants)) * pip[0, variants])
            for variants in posterior.signals
        ]
    by_trait = [[variants[affects[trait_index]] for variants, affects in draws] for trait_index in range(n_traits)]
    return [variants for variants, _ in draws], by_trait


def _trait_posterior(posterior: Posterior, trait_index: int, signals: list[Indices]) -> Posterior:
    """Return one trait's part of the posterior, in the form of a single-trait fit's."""
    row = slice(1 + trait_index, 2 + trait_index)
    return replace(
        posterior,
        mean=posterior.mean[row],
        variance=posterior.variance[row],
        pip=posterior.pip[row],
        fdr=posterior.fdr[row],
        heritability=posterior.parameters["genetic_covariance"][:, :, trait_index, trait_index],
        signals=signals,
        parameters={},
        traces={name: trace for name, trace in posterior.traces.items() if name != "heritability"},
    )


def _trait_table(fits: dict[str, Fit], n_samples: Floats) -> pl.DataFrame:
    rows = [
        (name, round(n), *fit.heritability, len(fit.loci))
        for (name, fit), n in zip(fits.items(), n_samples, strict=True)
    ]
    return pl.DataFrame(rows, ["trait", "n", "heritability", "low", "high", "loci"], orient="row")


def _correlation_table(covariance: Floats, error_correlation: Floats, names: Sequence[str]) -> pl.DataFrame:
    pairs = combinations(range(len(names)), 2)
    rows = [
        (names[first], names[second], *credible_interval(draws), error_correlation[first, second])
        for (first, second), draws in zip(pairs, genetic_correlations(covariance).T, strict=True)
    ]
    numbers = dict.fromkeys(("correlation", "low", "high", "error_correlation"), float)
    return pl.DataFrame(rows, {"trait": str, "other": str, **numbers}, orient="row")


def _pattern_table(posterior: Posterior, names: Sequence[str]) -> pl.DataFrame:
    counts = posterior.parameters["pattern_weights"].T * posterior.pip.shape[1]
    rows = [
        (",".join(np.compress(pattern, names)), *credible_interval(draws))
        for pattern, draws in zip(patterns(len(names)), counts, strict=True)
    ]
    return pl.DataFrame(rows, ["traits", "variants", "low", "high"], orient="row")


def _locus_table(
    inputs: FitInputs,
    pip: Floats,
    signals: list[Indices],
    trait_signals: list[list[Indices]],
    evidence: Evidence,
    method: Method,
) -> pl.DataFrame:
    """A locus's probability of affecting a trait is the share of the signals drawn in it that include the trait."""
    ids = inputs.variants["id"]
    names = [study.name for study in inputs.studies]
    # Ids may repeat, so row numbers stand in for them until the sets' members have been read back.
    numbered = inputs.variants.with_columns(id=pl.row_index().cast(pl.String))
    loci = find_loci(numbered, pip, signals, evidence, inputs.ld, method)
    sets = loci["credible_set"].str.split(",").cast(pl.List(pl.Int64)).to_list()

    def times_drawn_in_each_set(draws: list[Indices]) -> Floats:
        times_drawn = np.bincount(np.concatenate(draws), minlength=len(ids))
        return np.array([times_drawn[members].sum() for members in sets], float)

    probability = np.array([times_drawn_in_each_set(draws) for draws in trait_signals]) / times_drawn_in_each_set(
        signals
    )
    affected = [",".join(np.compress(of_locus >= AFFECTED, names)) or None for of_locus in probability.T]
    return loci.with_columns(
        lead=ids[loci["lead"].cast(pl.Int64)],
        credible_set=pl.Series([ids[members].str.join(",").item() for members in sets], dtype=pl.String),
        traits=pl.Series(affected, dtype=pl.String),
        **{f"probability_{name}": of_trait for name, of_trait in zip(names, probability, strict=True)},
    )


def _loss_notes(inputs: FitInputs, regional: bool) -> list[str]:
    if regional:  # A gene's eQTL beside a whole GWAS leaves out nearly everything, as it should.
        return []
    reasons = [reason.value for reason in REQUIRED_OF_EVERY_TRAIT]
    n_lost = len(inputs.dropped.filter(pl.col("reason").is_in(reasons)))
    share = n_lost / (n_lost + inputs.studies[0].table["z"].count())
    if share <= _NOTABLE_LOSS:
        return []
    return [
        f"{share:.0%} of the variants were left out because a trait lacks them, or has them in an unusual number of "
        "people. A trait that has many more variants may do better apart."
    ]
