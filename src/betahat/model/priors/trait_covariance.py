"""This module samples the covariance Σ of a variant's effects on several traits.

Σ is held as log variances, each between bounds, and a correlation matrix P whose prior density is proportional to
|P|^−½. An effect is normal, with Σ's covariances within its *pattern*, or subset of the traits, and 0 elsewhere.

Σ is drawn twice over: given the effects, which suits strong evidence, and given the standard normals behind them, which
suits weak evidence (Yu and Meng 2011).
"""

import math
from collections.abc import Callable
from itertools import combinations

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.model.evidence.decorrelation import shrink_to_definite
from betahat.model.evidence.trait_effects import MovableEffects
from betahat.stats.slice_sampling import slice_draw

LEAST_EIGENVALUE = 0.002
"""P has no smaller eigenvalue, so two traits' effects have a correlation of at most 0.998."""
_STARTING_LEAST_EIGENVALUE = 0.2
"""The first guess at P is shrunk until it has no smaller eigenvalue."""
_LOG10_STEP_RANGE = (-1.7, -0.3)
"""A Metropolis step for a correlation has a standard deviation that is log-uniform from 0.02 to 0.5."""


def _log_correlation_prior(correlation: Floats) -> float:
    """Return −½ log |P|, or −∞ if P is too near to being singular."""
    eigenvalues = np.linalg.eigvalsh(correlation)
    return -0.5 * float(np.log(eigenvalues).sum()) if eigenvalues[0] >= LEAST_EIGENVALUE else -math.inf


class TraitCovariance:
    """Σ, for effects that have these `patterns`, (patterns, traits).

    Args:
        n_samples: Each trait's sample size.
        bounds: The least and the greatest log variance, with shape (2, traits).
        log_scale, correlation: First guesses at the log variances and at P.
        flat_in_sd: Whether the prior is flat in each standard deviation, and not in its log.
    """

    def __init__(
        self,
        patterns: Floats,
        n_samples: Floats,
        bounds: Floats,
        log_scale: Floats,
        correlation: Floats,
        *,
        flat_in_sd: bool = False,
    ) -> None:
        self.patterns = patterns
        self.inside = patterns[:, :, None] * patterns[:, None, :]
        """(patterns, traits, traits): 1 where the pattern has both traits."""
        self.bounds = bounds
        self.log_scale = np.clip(log_scale, *bounds)
        self.correlation = shrink_to_definite(correlation, _STARTING_LEAST_EIGENVALUE)
        self.flat_in_sd = flat_in_sd
        self._identity = np.eye(len(n_samples))
        self._by_size = self._identity[np.argsort(-n_samples)]
        self._pairs = np.array(list(combinations(range(len(n_samples)), 2)))

    def _sd(self) -> Floats:
        return np.exp(self.log_scale / 2)

    def matrix(self) -> Floats:
        """Return Σ, with shape (traits, traits)."""
        sd = self._sd()
        return shrink_to_definite(self.correlation, LEAST_EIGENVALUE) * np.outer(sd, sd)

    def restricted(self, matrix: Floats) -> Floats:
        """Return, for each pattern, this matrix within the pattern and the identity outside it.

        Each then has the determinant and the inverse of its submatrix, and all have the same shape.
        """
        return np.where(self.inside, matrix, self._identity)

    def roots(self) -> Floats:
        """Return each pattern's L, for which LL' is the covariance of its effects."""
        return np.linalg.cholesky(self.restricted(self.matrix())) * self.inside

    def set(self, covariance: Floats) -> None:
        """Take this value, or as near to it as the bounds allow."""
        variance = np.diag(covariance)
        self.log_scale[:] = np.clip(np.log(variance), *self.bounds)
        self.correlation[:] = shrink_to_definite(covariance / np.sqrt(np.outer(variance, variance)), LEAST_EIGENVALUE)

    def draw(self, effects: MovableEffects, pattern: Indices, relative_sd: Floats, rng: np.random.Generator) -> None:
        """Draw Σ, and move the effects along. Each has its `pattern`, and the covariance Σ × `relative_sd`²."""
        self._draw_centred(effects.effects / np.outer(self._sd(), relative_sd), pattern, rng)
        pairs = rng.permutation(self._pairs)[: len(self.log_scale)]
        if len(self.patterns) > 1:
            for first, second in pairs:
                self._propose_correlation(first, second, effects, pattern, rng)
            pairs = pairs[:0]
        self._draw_by_one_map(pairs, effects, rng)

    def _draw_centred(self, standardised: Floats, pattern: Indices, rng: np.random.Generator) -> None:
        """Draw each correlation and then each variance, given the effects in units of their standard deviations.

        A pattern k with n_k variants and the scatter S_k = Σ t t' adds −½ (n_k log |P_k| + tr(P_k⁻¹ S_k)).
        """
        counts = np.bincount(pattern, minlength=len(self.patterns))
        by_pattern = (standardised[:, pattern == k] for k in range(len(self.patterns)))
        scatter = np.array([part @ part.T for part in by_pattern])
        for first, second in self._pairs:
            has_both = np.flatnonzero(self.inside[:, first, second])

            def of_correlation(has_both: Indices = has_both) -> float:
                restricted = self.restricted(self.correlation)[has_both]
                _, log_determinants = np.linalg.slogdet(restricted)
                return (
                    -(counts[has_both] @ log_determinants + np.vdot(np.linalg.inv(restricted), scatter[has_both])) / 2
                )

            self._draw_correlation(first, second, of_correlation, rng)

        n_effects = counts @ self.patterns
        squares = (np.linalg.inv(self.restricted(self.correlation)) * scatter).sum(axis=0)
        self._draw_scales(lambda times: -n_effects @ np.log(times) - (1 / times) @ squares @ (1 / times) / 2, rng)

    def _draw_by_one_map(self, pairs: Indices, effects: MovableEffects, rng: np.random.Generator) -> None:
        """Draw these correlations and every variance, while the effects t = Lz become L_new L⁻¹ t.

        For a correlation, that is one map for all the effects only if they have one pattern.
        """
        log_likelihood = effects.likelihood_of_map()
        change = self._identity
        if len(pairs):
            inverse = np.linalg.inv(self._ordered_roots(self.correlation)[0])

            def present_change() -> Floats:
                return self._ordered_roots(self.correlation)[0] @ inverse

            for first, second in pairs:
                self._draw_correlation(first, second, lambda: log_likelihood(present_change()), rng)
            change = present_change()
        multipliers = self._draw_scales(lambda times: log_likelihood(times[:, None] * change), rng)
        effects.map(multipliers[:, None] * change)

    def _propose_correlation(
        self, first: int, second: int, effects: MovableEffects, pattern: Indices, rng: np.random.Generator
    ) -> None:
        """Take a Metropolis step for one entry of P, in which each pattern's effects get a map of their own."""
        step = rng.standard_normal() * 10 ** rng.uniform(*_LOG10_STEP_RANGE)
        proposal = self.correlation.copy()
        proposal[first, second] = proposal[second, first] = proposal[first, second] + step
        prior_loss = _log_correlation_prior(self.correlation) - _log_correlation_prior(proposal)
        if prior_loss == math.inf:
            return
        change = self._ordered_roots(proposal) @ np.linalg.inv(self._ordered_roots(self.correlation)) * self.inside
        moved = np.einsum("jtu,uj->tj", change[pattern], effects.effects)
        if effects.accept_if_better(moved, by=prior_loss - rng.standard_exponential()):
            self.correlation[:] = proposal

    def _ordered_roots(self, correlation: Floats) -> Floats:
        """Return each pattern's L at this P, with the largest studies first, so that their effects move least."""
        cholesky = np.linalg.cholesky(self._by_size @ self.restricted(correlation) @ self._by_size.T)
        return self._sd()[:, None] * self._by_size.T @ cholesky

    def _draw_correlation(
        self, first: int, second: int, log_likelihood: Callable[[], float], rng: np.random.Generator
    ) -> None:
        """Slice-sample one entry of P. `log_likelihood` reads P from this object."""
        matrix = self.correlation

        def log_density(value: float) -> float:
            matrix[first, second] = matrix[second, first] = value
            log_prior = _log_correlation_prior(matrix)
            return log_prior if log_prior == -math.inf else log_prior + log_likelihood()

        matrix[first, second] = matrix[second, first] = slice_draw(log_density, matrix[first, second], -1.0, 1.0, rng)

    def _draw_scales(self, log_likelihood: Callable[[Floats], float], rng: np.random.Generator) -> Floats:
        """Slice-sample each trait's variance, and return what that has multiplied the standard deviations by.

        `log_likelihood` is a function of those multipliers.
        """
        old = self.log_scale.copy()

        def multipliers() -> Floats:
            return np.exp((self.log_scale - old) / 2)

        for trait, (low, high) in enumerate(self.bounds.T.tolist()):

            def log_density(value: float, trait: int = trait) -> float:
                self.log_scale[trait] = value
                return log_likelihood(multipliers()) + self.flat_in_sd * value / 2

            self.log_scale[trait] = slice_draw(log_density, old[trait], low, high, rng)
        return multipliers()
