"""This module adapts the state of inference to a fit of several traits."""

from typing import Any

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.inference.chain import Chain
from betahat.inference.model_state import ModelState
from betahat.model.evidence.likelihood import Evidence
from betahat.model.evidence.study import StudyLikelihood
from betahat.model.evidence.trait_effects import ActiveEffects
from betahat.model.priors.colocalisation import ColocalisationPrior
from betahat.model.priors.multitrait import MultiTraitPrior
from betahat.parallel import Workers

_PILOT_SWEEPS = 41
"""Signals are counted in this many sweeps, after as many of burn-in. It is odd, so that a median is a whole number."""


def genetic_correlations(covariance: Floats) -> Floats:
    """Turn genetic covariances, (..., chromosomes, traits, traits), into genome-wide correlations, (..., pairs).

    A correlation is 0 where either trait has no effect.
    """
    total = covariance.sum(axis=-3)
    first, second = np.triu_indices(covariance.shape[-1], 1)
    sd = np.sqrt(np.maximum(np.einsum("...tt->...t", total), 1e-12))
    return total[..., first, second] / (sd[..., first] * sd[..., second])


class MultiTraitState(ModelState):
    """The state of a fit of several traits. Its posterior has a row for an effect on any trait, then one for each.

    `chromosomes` gives the number of each LD block's chromosome.
    """

    prior: MultiTraitPrior | ColocalisationPrior
    watched: tuple[str, ...] = ("genome_wide",)

    def __init__(
        self, evidence: Evidence, prior: MultiTraitPrior | ColocalisationPrior, prior_sd: Floats, chromosomes: Indices
    ) -> None:
        super().__init__(evidence, prior, prior_sd, reported=prior.decorrelation.traits.stop)
        self.decorrelation = prior.decorrelation
        self._chromosome_of_block = np.eye(chromosomes.max() + 1)[:, chromosomes]

    def temper(self, rate: float) -> None:
        studies = self.likelihood.by_source[self.decorrelation.studies]
        likelihoods = [likelihood for likelihood in studies if isinstance(likelihood, StudyLikelihood)]
        signal = ActiveEffects(self.decorrelation, self.likelihood).signal(likelihoods[0].source.panel.starts)
        for likelihood, explained in zip(likelihoods, signal, strict=True):
            likelihood.temper_for(explained, rate)

    def signals(self, rng: np.random.Generator) -> Indices:
        """Return two rows: the variants whose effects together are detectable, and which pattern of traits each has."""
        variants = np.flatnonzero(self.state.labels >= self.prior.backgrounds)
        effects = self.state.effects[self.decorrelation.studies, variants]
        return self._with_patterns(variants[(effects**2).mean(axis=0) > self.evidence.detectable[variants] ** 2])

    def _with_patterns(self, variants: Indices) -> Indices:
        return np.array([variants, self.prior.pattern_of(self.state.labels[variants])], np.int32)

    def describe(self) -> dict[str, Any]:
        """Return the prior's parameters, each chromosome's genetic covariance, and the genome's h² and correlations."""
        by_block = ActiveEffects(self.decorrelation, self.likelihood).covariance()
        covariance = np.tensordot(self._chromosome_of_block, by_block, 1)
        genome_wide = np.append(np.einsum("ctt->t", covariance), genetic_correlations(covariance))
        return self.prior.describe() | {"genetic_covariance": covariance, "genome_wide": genome_wide}


class ColocalisationState(MultiTraitState):
    """The state of a fit of several traits in a region, under a `ColocalisationPrior`."""

    watched = ()

    def temper(self, rate: float) -> None:
        """Traits with independent errors are tempered by their own signals alone, whose sharing is what is in doubt."""
        if np.triu(self.decorrelation.errors, 1).any():
            super().temper(rate)
            return
        studies = self.decorrelation.studies
        for likelihood, effects in zip(self.likelihood.by_source[studies], self.state.effects[studies], strict=True):
            likelihood.temper(effects, rate)

    def signals(self, rng: np.random.Generator) -> Indices:
        """Return two rows: the variants with an effect of any size, and which pattern of traits each has."""
        return self._with_patterns(np.flatnonzero(self.state.labels))

    def describe(self) -> dict[str, Any]:
        """The patterns' weights are not learnt, so the share of the variants that now has each stands in for them."""
        counts = np.bincount(self.state.labels, minlength=self.prior.n_components)
        return super().describe() | {"pattern_weights": counts[1:] / counts.sum()}


def count_signals(model_state: ColocalisationState, first_rows: Indices, seed: int, workers: Workers) -> Floats:
    """Return a short chain's median number of effects, as (traits, regions). The regions begin at the `first_rows`."""
    n_blocks = len(model_state.evidence.bounds) - 1
    chain = Chain(model_state, np.random.default_rng([seed, 1]), np.zeros(n_blocks, np.int64))
    counts = []
    for _ in range(2 * _PILOT_SWEEPS):
        chain.advance(1, record=False, workers=workers)
        effects = model_state.state.effects[model_state.decorrelation.traits]
        counts.append(np.add.reduceat(effects != 0, first_rows, axis=1, dtype=np.int64))
    return np.median(counts[_PILOT_SWEEPS:], axis=0)
