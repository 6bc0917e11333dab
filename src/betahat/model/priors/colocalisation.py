"""This module is the prior for several traits in one region, which has too few signals for a prior to be learnt.

It is that of coloc (Giambartolomei et al. 2014), with any number of causal variants and traits. A variant affects one
given trait with probability p₁, a given two with p₁₂, and a given k with p₁ (p₁₂/p₁)^(k − 1). Its effects per allele
are independent normals.

Those probabilities suit a region in which a trait has one causal variant at most. `crowding` raises them for others.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.kernels.relocation import PatternPrior, relocate
from betahat.kernels.state import State
from betahat.model.evidence.decorrelation import Decorrelation
from betahat.model.evidence.likelihood import Likelihood
from betahat.model.priors.multitrait import pattern_loadings, patterns
from betahat.model.priors.prior import Prior

SINGLE_PRIOR = 1e-4
"""p₁, the prior probability that a variant affects one given trait alone."""
SHARED_PRIOR = 1e-5
"""The default p₁₂, the prior probability that a variant affects both of two traits."""
QUANTITATIVE_SD = 0.15
"""The prior standard deviation of an allele's effect, in standard deviations of the trait."""
LOG_ODDS_SD = 0.2
"""The prior standard deviation of an allele's log odds ratio."""
_MOST_SDS = 2.0
"""The prior is widened until a trait's strongest association is within this many standard deviations."""
_IMPOSSIBLE = -1e9
"""The log weight of a group of traits that is not among the patterns."""


def effect_sd(z: Floats, n_samples: float, genotype_sd: Floats, *, case_control: bool) -> float:
    """Return the prior standard deviation of a trait's effects per allele, in standard deviations of the trait.

    A strong eQTL lies far outside coloc's prior, which would then favour splitting it between two variants in LD. So
    the prior is widened to suit the lead variant's effect, less the χ² of 2 log p that chance gives the best of p.
    """
    usual = LOG_ODDS_SD / 2 if case_control else QUANTITATIVE_SD  # At its effective size, case status has sd ½.
    lead = np.nanargmax(np.abs(z))
    excess = max(z[lead] ** 2 - 2 * math.log(np.count_nonzero(~np.isnan(z))), 0)
    return max(usual, math.sqrt(excess / n_samples) / genotype_sd[lead] / _MOST_SDS)


def crowding(n_signals: Floats, n_variants: Indices) -> Floats:
    """Return what multiplies each region's prior odds of any effect, given its signals as (traits, regions).

    Two signals in LD are one shared variant, and not two distinct ones, with the prior odds p₁₂/p₁². Where causal
    variants are far commoner than p₁, that is far too sure. So both p₁ and p₁₂ are raised until p₁ expects as many
    further signals as the traits have beyond their first. A signal's prior chance of being shared stays as it was.
    A trait with no signal shows no such crowding, and would only be given effects that its study cannot rule out.
    """
    further = (n_signals - 1).mean(axis=0) * (n_signals >= 1).all(axis=0)
    return np.maximum(further / (SINGLE_PRIOR * n_variants), 1)


class ColocalisationPrior(Prior):
    """The components are the null and then the patterns. `sd` has each trait's `effect_sd`, and `shared` is p₁₂."""

    def __init__(self, decorrelation: Decorrelation, sd: Floats, shared: float = SHARED_PRIOR) -> None:
        self.decorrelation = decorrelation
        affected = patterns(len(sd))
        weights = SINGLE_PRIOR * (shared / SINGLE_PRIOR) ** (affected.sum(axis=1) - 1)
        self.log_weights = np.log([1 - weights.sum(), *weights])
        by_pattern = pattern_loadings(decorrelation, affected[:, None, :] * np.diag(sd))
        self._loadings = np.pad(by_pattern, [(0, 0), (0, 0), (1, 0)])

        codes = np.array([0, *affected @ 2 ** np.arange(len(sd))], np.int64)
        labels = np.zeros(2 ** len(sd), np.int64)
        labels[codes] = np.arange(len(codes))
        log_weights = np.full(len(labels), _IMPOSSIBLE)
        log_weights[codes] = self.log_weights
        self._for_kernel = PatternPrior(log_weights, labels, codes, sd, decorrelation.readout)

    def pattern_of(self, labels: NDArray[np.uint8]) -> Indices:
        """Return the index of the pattern of each of these components, none of which may be the null."""
        return labels.astype(np.int64) - 1

    def components(self) -> tuple[Floats, Floats]:
        return self._loadings, np.zeros(self._loadings.shape[1:])

    def draw(self, state: State, likelihood: Likelihood, rng: np.random.Generator) -> None:
        """There are no parameters to draw, but each trait's effects get a move of their own."""
        relocate(likelihood.blocks, state, self._for_kernel, int(rng.integers(1, 2**62)))

    def describe(self) -> dict[str, Any]:
        return {}
