"""This module is the prior for several traits: a mixture over which traits a variant affects (after Urbut et al. 2019).

A variant has no effect, or an effect of relative variance c = 1, 8 or 64 on one *pattern*, or subset, of the traits.
Its effects are N(0, cΣ) within the pattern and 0 elsewhere. The weights and Σ are learnt (see `trait_covariance`).

Under MCMC there is a polygenic background too, as in `thin_background`: a fixed share of the other variants have tiny
effects on all the traits, with a covariance of their own. Without it, a trait with no detectable effect would lose its
patterns, and its heritability with them. Without it and with one trait, this is the prior in `scale_mixture`.

A small study says little about most effects, so the prior decides how near 1 a genetic correlation can come. It
therefore gives real weight to a pattern having no variants at all, and to effects that are almost proportional.
"""

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.kernels.state import State
from betahat.model.evidence.decorrelation import Decorrelation
from betahat.model.evidence.likelihood import Likelihood
from betahat.model.evidence.trait_effects import MovableEffects
from betahat.model.priors.effect_sizes import NULL_CONCENTRATION, SIZE_CONCENTRATION
from betahat.model.priors.prior import STARTING_PI, ExpectedSums, Prior, draw_log_shares, label_counts
from betahat.model.priors.scale_mixture import LEAST_SIGNAL, RATIOS, STARTING_SIGNAL, log_scale_range
from betahat.model.priors.thin_background import MOST_DENSITY, MOST_SIGNAL, ThinBackground
from betahat.model.priors.trait_covariance import TraitCovariance

PATTERN_CONCENTRATION = 0.1
"""The concentration of the Dirichlet prior that divides the effects among the patterns."""
_ABOVE_BACKGROUND = 4 * MOST_SIGNAL
"""Beside a background, n × each variance in Σ is at least this, for the n of the largest study."""
_MOST_TRAITS_WITH_EVERY_PATTERN = 4
"""With more traits than this, the patterns are only the single traits, the pairs and all the traits."""


def patterns(n_traits: int) -> Floats:
    """Return the patterns, with shape (patterns, traits) and 1 for each trait that is affected."""
    sizes = range(1, n_traits + 1) if n_traits <= _MOST_TRAITS_WITH_EVERY_PATTERN else (1, 2, n_traits)
    subsets = [subset for size in sizes for subset in combinations(range(n_traits), size)]
    return np.array([np.isin(np.arange(n_traits), subset) for subset in subsets], float)


def pattern_loadings(decorrelation: Decorrelation, roots: Floats) -> Floats:
    """Write each pattern's covariance LL' as a sum over factors, the greatest first, given the `roots` L.

    The site update needs factors that are independent a posteriori, so they are rotated until their loadings on the
    pseudo-studies are orthogonal. The sweep then turns them to suit each block's precisions. The loadings are returned
    with shape (factors, sources, patterns).
    """
    on_studies = decorrelation.forward @ roots
    _, rotation = np.linalg.eigh(on_studies.mT @ on_studies)
    factors = roots @ rotation[..., ::-1]  # (patterns, traits, factors)
    pattern_sizes = roots.any(axis=2).sum(axis=1)
    factors *= np.arange(decorrelation.n_traits) < pattern_sizes[:, None, None]  # The others are only rounding error.
    return (decorrelation.readout @ factors).T


def _background(n_samples: Floats, n_variants: int, correlation: Floats) -> TraitCovariance:
    """Return the background's covariance. Each trait's standard deviation has the prior that it would have alone."""
    alone = [ThinBackground(1, n, n_variants) for n in n_samples]
    bounds = 2 * np.log([each.sd_range for each in alone]).T
    log_scale = 2 * np.log([each.sd for each in alone])
    return TraitCovariance(np.ones((1, len(alone))), n_samples, bounds, log_scale, correlation, flat_in_sd=True)


class MultiTraitPrior(Prior):
    """The components are the null, any background, and then, pattern by pattern, one for each relative variance.

    `correlation` is a first guess at the effects' correlations, and `pi` sets the starting weights. There is a
    background if the number of variants is given.
    """

    def __init__(
        self,
        decorrelation: Decorrelation,
        correlation: Floats,
        n_variants: int | None = None,
        *,
        pi: float = STARTING_PI,
    ) -> None:
        self.decorrelation = decorrelation
        n_samples = decorrelation.n_samples
        self.patterns = patterns(len(n_samples))
        self.background = _background(n_samples, n_variants, correlation) if n_variants else None
        self._log_background_shares = np.log([1 - MOST_DENSITY, MOST_DENSITY] if self.background else [1.0])
        self.backgrounds = len(self._log_background_shares)
        starting_weights = np.outer(pi / self.patterns.sum(axis=1) ** 2, RATIOS**-0.5)
        self.log_weights = np.append(self._log_background_shares, np.log(starting_weights))

        n_largest = n_samples.max()  # A small study may share effects that only the largest can detect.
        least_signal = _ABOVE_BACKGROUND if self.background else LEAST_SIGNAL
        bounds = np.outer(log_scale_range(n_largest * LEAST_SIGNAL / least_signal), np.ones(len(n_samples)))
        log_scale = np.full(len(n_samples), math.log(STARTING_SIGNAL / n_largest))
        self.covariance = TraitCovariance(self.patterns, n_samples, bounds, log_scale, correlation)

    def pattern_of(self, labels: NDArray[np.uint8]) -> Indices:
        """Return the index of the pattern of each of these components, which must be beyond the background."""
        return (labels.astype(np.int64) - self.backgrounds) // len(RATIOS)

    def _by_pattern(self, values: Floats) -> Floats:
        """Drop the backgrounds from a leading axis over components, and split that axis into (patterns, variances)."""
        return values[self.backgrounds :].reshape(len(self.patterns), len(RATIOS), *values.shape[1:])

    def components(self) -> tuple[Floats, Floats]:
        by_pattern = pattern_loadings(self.decorrelation, self.covariance.roots())
        n_factors, n_sources, _ = by_pattern.shape
        loadings = np.zeros((n_factors, n_sources, self.n_components))
        if self.background:
            loadings[..., 1:2] = pattern_loadings(self.decorrelation, self.background.roots())
        loadings[..., self.backgrounds :] = (by_pattern[..., None] * np.sqrt(RATIOS)).reshape(n_factors, n_sources, -1)
        return loadings, np.zeros((n_sources, self.n_components))

    def inclusion(self) -> Floats:
        """The background has no pattern, so its effects count towards no PIP."""
        return (np.arange(self.n_components) >= self.backgrounds).astype(float)

    def maximise(self, sums: Floats) -> None:
        """Take an EM step for Σ, in which the effects that a pattern leaves out are missing data.

        Pattern k has n_k variants, the scatter S_k = Σ_j E t t'/c, and the inverse Ω_k of its part of Σ. Then

            Σ ← Σ + Σ [sum of (Ω_k S_k Ω_k − n_k Ω_k)] Σ / (sum of n_k)
        """
        expected = ExpectedSums.of(sums, self.n_components)
        self.maximise_weights(expected.counts)
        counts = self._by_pattern(expected.counts).sum(axis=1)
        squares = (self._by_pattern(expected.effect_squares.T) / RATIOS[:, None]).sum(axis=1)
        scatter = self.decorrelation.second_moments(squares)

        covariance = self.covariance.matrix()
        precision = np.linalg.inv(self.covariance.restricted(covariance)) * self.covariance.inside
        gradient = (precision @ scatter @ precision - counts[:, None, None] * precision).sum(axis=0)
        self.covariance.set(covariance + covariance @ gradient @ covariance / counts.sum())

    def draw(self, state: State, likelihood: Likelihood, rng: np.random.Generator) -> None:
        """Draw the weights, then Σ, and then the background's covariance."""
        index, labels, counts = label_counts(state, self.n_components)
        self._draw_weights(counts.astype(float), rng)
        has_pattern = labels >= self.backgrounds
        labels = labels[has_pattern]
        large = MovableEffects(self.decorrelation, likelihood, index[has_pattern])
        relative_sd = state.prior_sd[large.index] * np.sqrt(RATIOS[(labels - self.backgrounds) % len(RATIOS)])
        self.covariance.draw(large, self.pattern_of(labels), relative_sd, rng)
        if self.background:
            small = MovableEffects(self.decorrelation, likelihood, index[~has_pattern], beside=large)
            self.background.draw(small, np.zeros(len(small.index), np.int64), state.prior_sd[small.index], rng)

    def _draw_weights(self, counts: Floats, rng: np.random.Generator) -> None:
        """Draw each weight as P(an effect) × P(the pattern | an effect) × P(the variance | the pattern)."""
        by_pattern = self._by_pattern(counts)
        of_one_trait = len(RATIOS) * SIZE_CONCENTRATION
        # Variational Bayes samples only to find a start, and could not revive a pattern that was empty there.
        of_pattern = of_one_trait if self.decorrelation.pairs else PATTERN_CONCENTRATION
        of_any_effect = max(of_one_trait, of_pattern * len(by_pattern))

        n_without = counts[: self.backgrounds].sum()
        null_or_not = np.array([n_without + NULL_CONCENTRATION, by_pattern.sum() + of_any_effect])
        log_null, log_effect = draw_log_shares(null_or_not, rng)
        log_pattern = draw_log_shares(by_pattern.sum(axis=1) + of_pattern, rng)
        log_variance = draw_log_shares(by_pattern + SIZE_CONCENTRATION, rng)
        self.log_weights[: self.backgrounds] = log_null + self._log_background_shares
        self.log_weights[self.backgrounds :] = (log_effect + log_pattern[:, None] + log_variance).ravel()

    def extrapolated_arrays(self) -> list[Floats]:
        return [self.log_weights, self.covariance.log_scale, self.covariance.correlation]

    def describe(self) -> dict[str, Any]:
        pattern_weights = self._by_pattern(self.weights()).sum(axis=1)
        return {"pattern_weights": pattern_weights, "effect_covariance": self.covariance.matrix()}
