"""This module partitions heritability by functional category.

It finds the posterior mode of the coefficients of `category_likelihood`, and turns them into each category's share.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import polars as pl
from scipy.special import expit, logit

from betahat.analyses.enrich.category_likelihood import CategoryLikelihood, Derivatives
from betahat.analyses.enrich.inputs import default_model, inputs_without_mhc
from betahat.arrays import Floats
from betahat.data.annotations import Annotations
from betahat.data.categories import Categories
from betahat.data.cohort import Cohort
from betahat.data.column_names import listing
from betahat.data.dropped import Dropped
from betahat.data.genotypes import Genotypes
from betahat.data.ld.blocks import MAX_BLOCK
from betahat.data.ld.partition import partition
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.display import Displayed
from betahat.errors import InputError
from betahat.kernels.lapack import inverse_factor
from betahat.parallel import Workers, single_threaded_blas
from betahat.stats.intervals import Interval
from betahat.stats.sparse_normal import sparse_posterior

COEFFICIENT_SD = 2.0
"""The prior sd of the coefficient of a category that is sure to matter. Others have less; see `_prior_variances`."""

_INTERCEPT_SD = 4.0
"""A source's intercept has a normal prior with this sd about its starting value."""
_TOLERANCE = 0.005
"""Fisher scoring stops when gradient × step, which is twice the expected gain in log posterior, is below this."""
_LONGEST_STEP = 2.0
"""No coefficient moves further than this in one step."""
_TEMPERING_STEPS = 3
"""The studies' weights follow the coefficients for this many steps, and are then fixed."""
_MOST_STEPS = 60
_INCLUSION_DRAWS = 400
_FEW_ANNOTATIONS = 10
"""The dispersion's median takes in this many ratios of 1, or a few annotations' own signals would pass for it."""
_NORMAL_95 = np.array([-1.959964, 1.959964])
_CONTINUOUS_NOTE = (
    "These annotations are continuous, so the coefficient is for one standard deviation, and the share is that of the "
    "variants with the highest values: {}."
)


@dataclass(frozen=True, eq=False, repr=False)
class CategoryEnrichment(Displayed):
    """Heritability by functional category, as `enrich_categories` returns it. Intervals are 95%.

    Attributes:
        trait: The name of the cohort's trait, or else of the first study.
        categories: A table with a row for each category.

            - `name`: The category.
            - `variants`, `variant_share`: The number of its variants, and their share of all variants. A continuous
              annotation's variants are the fifth with the highest values, as nearly as ties allow.
            - `coefficient`, `coefficient_se`: What it adds to the log variance of an effect, given the other
              categories, and the standard error of that. A continuous annotation's is for one standard deviation.
            - `share`, `share_low`, `share_high`: Its share of the heritability.
            - `fold`, `fold_low`, `fold_high`: Its enrichment, which is `share` over `variant_share`.
        heritability: The total SNP heritability, with `mean`, `low` and `high`.
        converged: Whether the estimates converged.
        dropped: A table of what was left out: `kind`, `id`, `source` and `reason`.
        notes: Sentences that a reader of the results must know.
    """

    trait: str
    categories: pl.DataFrame
    heritability: Interval
    converged: bool
    dropped: Dropped
    notes: tuple[str, ...]

    def _facts(self) -> dict[str, object]:
        return {"trait": self.trait, "categories": len(self.categories), "heritability": self.heritability.mean}

    def _main_table(self) -> pl.DataFrame:
        return self.categories


def enrich_categories(
    cohort: Cohort | None = None,
    studies: Sequence[Study] = (),
    ld: LD | Genotypes | None = None,
    *,
    annotations: Annotations,
    keep_mhc: bool = False,
    workers: Workers | None = None,
) -> CategoryEnrichment:
    """Estimate each category's share of heritability. Several sources share the coefficients, but not the total."""
    workers = workers or Workers()
    with single_threaded_blas():
        inputs, notes = inputs_without_mhc(cohort, studies, ld, keep_mhc, workers)
        categories = annotations.at(inputs.variants)
        if not categories.names:
            raise InputError(f"{annotations.source}: prior weights alone have no categories; add some annotations")
        if continuous := list(compress(categories.names, categories.is_continuous)):
            notes = [*notes, _CONTINUOUS_NOTE.format(listing(continuous))]
        if inputs.cohort and inputs.ld is None:  # This likelihood ignores LD between blocks, so they must be long.
            inputs = replace(inputs, bounds=partition(inputs.cohort.genotypes, MAX_BLOCK, workers))
        likelihood = CategoryLikelihood(default_model(inputs, workers), categories, workers)
        coefficients, covariance, converged = _posterior_mode(likelihood, categories.coefficient_scales, workers)
    reported = np.r_[0, likelihood.n_sources : len(coefficients)]  # The other sources' intercepts are left out.
    table, heritability = _partition_heritability(
        categories, likelihood.prior_sd, coefficients[reported], covariance[np.ix_(reported, reported)]
    )
    return CategoryEnrichment(inputs.trait, table, heritability, converged, inputs.dropped, (*notes, *categories.notes))


def _posterior_mode(likelihood: CategoryLikelihood, scales: Floats, workers: Workers) -> tuple[Floats, Floats, bool]:
    """Return the mode, found by Fisher scoring with step halving; its covariance; and whether it was reached."""
    prior_mean = likelihood.start
    longest_steps = _LONGEST_STEP * np.r_[np.ones(likelihood.n_sources), scales]
    coefficients = prior_mean
    likelihood.temper(coefficients)
    current = likelihood.at(coefficients)
    prior_variances = _prior_variances(current, COEFFICIENT_SD * scales)
    prior_precision = 1 / np.r_[[_INTERCEPT_SD**2] * likelihood.n_sources, prior_variances]
    step_length = 1.0
    for n_steps in range(1, _MOST_STEPS + 1):
        gradient = current.gradients.sum(axis=0) - prior_precision * (coefficients - prior_mean)
        step = np.linalg.solve(current.information + np.diag(prior_precision), gradient)
        is_tempering = n_steps <= _TEMPERING_STEPS
        converged = bool(step_length * gradient @ step < _TOLERANCE and not is_tempering)
        if converged:
            break
        proposal = coefficients + step * step_length / max(np.abs(step / longest_steps).max(), 1)
        if is_tempering:
            likelihood.temper(proposal)
        proposed = likelihood.at(proposal)
        prior_loss = 0.5 * prior_precision @ ((proposal - prior_mean) ** 2 - (coefficients - prior_mean) ** 2)
        if is_tempering or proposed.value - current.value > prior_loss:
            coefficients = proposal
            current = proposed
            step_length = min(2 * step_length, 1)
        else:
            step_length /= 2
        workers.progress("Partitioning heritability", n_steps, None)
    workers.progress("Partitioning heritability", n_steps, n_steps)
    return coefficients, _sandwich_covariance(current, prior_precision), converged


def _prior_variances(at_start: Derivatives, slab_sd: Floats) -> Floats:
    """Return each coefficient's slab variance, times the probability that it is not 0 if an unknown share of them are.

    Where a few variants hold much of the heritability, any large set of annotations can be fitted to single those out.
    The blocks' gradients then vary more than the information says. So the score tests that give those probabilities are
    tempered by this dispersion, and the variances are divided by it, which moves the mode as tempering would.
    """
    n_sources = len(at_start.information) - len(slab_sd)
    intercepts, categories = slice(n_sources), slice(n_sources, None)
    information = at_start.information
    slopes = np.linalg.solve(information[intercepts, intercepts], information[intercepts, categories])
    gradients = at_start.gradients[:, categories] - at_start.gradients[:, intercepts] @ slopes
    net = information[categories, categories] - information[categories, intercepts] @ slopes
    ratios = len(gradients) * gradients.var(axis=0) / net.diagonal().clip(1e-300)
    dispersion = max(np.median([*ratios, *np.ones(_FEW_ANNOTATIONS)]), 1)
    score = gradients.sum(axis=0)
    rng = np.random.default_rng(0)
    posterior = sparse_posterior(score / dispersion, net / dispersion, slab_sd[None], _INCLUSION_DRAWS, rng)
    return posterior.inclusion * slab_sd**2 / dispersion


def _sandwich_covariance(at_mode: Derivatives, prior_precision: Floats) -> Floats:
    """Return the inverse information, widened in each direction in which the blocks' gradients vary more than it says.

    They do when a few variants hold the heritability, and when sources share their effects.
    """
    whiten = inverse_factor(at_mode.information + np.diag(prior_precision))
    gradients = whiten @ (at_mode.gradients - at_mode.gradients.mean(axis=0)).T
    variances, directions = np.linalg.eigh(gradients @ gradients.T + (whiten * prior_precision) @ whiten.T)
    root = whiten.T @ directions * np.sqrt(np.maximum(variances, 1))
    return root @ root.T


def _partition_heritability(
    categories: Categories, prior_sd: Floats, coefficients: Floats, covariance: Floats
) -> tuple[pl.DataFrame, Interval]:
    """Return the table of categories and the total heritability, given one intercept and the categories' coefficients.

    Intervals are by the delta method. Let h_j be variant j's share and s_c category c's. With m_k = Σ h_j F_jk over all
    variants, and m_ck the same sum over those in c,

        ∂ logit s_c / ∂a_k = (m_ck − s_c m_k) / (s_c (1 − s_c))        ∂ log h² / ∂a_k = m_k
    """
    variances = prior_sd**2 * np.exp(coefficients[0] + categories.combine(coefficients[1:]))
    total = variances.sum()
    n_variants, share, overall = np.zeros((3, len(categories.names)))
    within = np.zeros((len(share), len(share)))
    for span in categories.spans():
        members = categories.members(span)
        weighted = categories.matrix(span) * (variances[span] / total)
        n_variants += members.sum(axis=1)
        share += members @ variances[span] / total
        overall += weighted.sum(axis=1)
        within += members @ weighted.T

    logit_gradients = (within - np.outer(share, overall)) / (share * (1 - share))[:, None]
    logit_se = np.sqrt(((logit_gradients @ covariance[1:, 1:]) * logit_gradients).sum(axis=1))
    share_low, share_high = expit(logit(share) + np.outer(_NORMAL_95, logit_se))
    log_total_gradient = np.r_[1, overall]
    total_low, total_high = total * np.exp(_NORMAL_95 * np.sqrt(log_total_gradient @ covariance @ log_total_gradient))

    table = pl.DataFrame(
        {
            "name": categories.names,
            "variants": n_variants.astype(np.int64),
            "variant_share": n_variants / len(prior_sd),
            "coefficient": coefficients[1:],
            "coefficient_se": np.sqrt(covariance.diagonal()[1:]),
            "share": share,
            "share_low": share_low,
            "share_high": share_high,
        }
    )
    folds = {f"fold{end}": pl.col(f"share{end}") / pl.col("variant_share") for end in ("", "_low", "_high")}
    return table.with_columns(**folds), Interval(float(total), float(total_low), float(total_high))
