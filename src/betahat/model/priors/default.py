"""This module is the default prior for one source: a point mass, a polygenic background and normals of fixed variances.

    t_j ~ (1 − π) × (point mass or thin background) + π Σ_k w_k N(0, c_k)        w ~ Dirichlet(½, …, ½)

`effect_sizes` gives the variances c_k and the prior on π.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.arrays import Floats
from betahat.kernels.state import State
from betahat.model.evidence.likelihood import Likelihood
from betahat.model.priors.effect_sizes import SIZE_CONCENTRATION, EffectShare
from betahat.model.priors.frequency import FrequencyDependence
from betahat.model.priors.prior import Prior, draw_log_shares, label_counts, single_source_components
from betahat.model.priors.thin_background import ThinBackground
from betahat.stats.slice_sampling import slice_draw_nearby

_LOG_MULTIPLIER_INTERVAL = 3.0
"""The slice sampler for the log of the effects' multiplier starts from an interval of this width."""


class DefaultPrior(Prior):
    """The components are the point mass, the thin background if there is one, and then the normals.

    Args:
        sizes: The variances of the normals.
        share: The share π of the variants that are in the normals.
        thin: The background, unless the likelihood integrates one out.
        frequency: The dependence of the variances on allele frequency, if it is learnt.
    """

    def __init__(
        self,
        sizes: Floats,
        share: EffectShare,
        thin: ThinBackground | None = None,
        frequency: FrequencyDependence | None = None,
    ) -> None:
        self.sizes = sizes
        self.share = share
        self.thin = thin
        self.frequency = frequency
        self._log_background_shares = np.log([1 - thin.density, thin.density] if thin else [1.0])
        self.backgrounds = len(self._log_background_shares)
        self.log_weights = np.concatenate([self._log_background_shares, share.starting_weights(sizes)])

    def variances(self) -> Floats:
        """Return the variance of each component."""
        backgrounds = [0.0, self.thin.sd**2] if self.thin else [0.0]
        return np.concatenate([backgrounds, self.sizes])

    def components(self) -> tuple[Floats, Floats]:
        return single_source_components(self.variances())

    def draw(self, state: State, likelihood: Likelihood, rng: np.random.Generator) -> None:
        index, labels, counts = label_counts(state, self.n_components)
        by_size = counts[self.backgrounds :]
        n_without = int(counts[: self.backgrounds].sum())
        log_pi, log_rest = self.share.draw(int(by_size.sum()), n_without, rng)
        self.log_weights[: self.backgrounds] = log_rest + self._log_background_shares
        self.log_weights[self.backgrounds :] = log_pi + draw_log_shares(by_size + SIZE_CONCENTRATION, rng)
        if self.frequency:
            self.frequency.draw(state, index, self.variances()[labels], rng)
        if self.thin:
            self.thin.draw(np.ones(1), np.zeros(1), state, likelihood, rng)

    def rescale(self, state: State, rng: np.random.Generator, log_likelihood: Callable[[float], float]) -> float:
        """The multiplier c changes the m standard normals u behind the detectable effects, and the background's σ.

        With the Jacobian, log c has the log density log L(c) + m log c − ½ c² u'u, and log c more if there is a σ.
        """
        detectable = np.flatnonzero(state.labels >= self.backgrounds)
        squares = float(state.factors[detectable] @ state.factors[detectable])
        n_scaled = len(detectable) + bool(self.thin)
        if not n_scaled:
            return 1.0

        def log_density(log_multiplier: float) -> float:
            multiplier = math.exp(log_multiplier)
            if self.thin and not self.thin.allows(multiplier * self.thin.sd):
                return -math.inf
            return log_likelihood(multiplier) + n_scaled * log_multiplier - 0.5 * multiplier**2 * squares

        multiplier = math.exp(slice_draw_nearby(log_density, _LOG_MULTIPLIER_INTERVAL, rng))
        state.effects[0] *= multiplier
        state.factors[detectable] *= multiplier
        if self.thin:
            self.thin.sd *= multiplier
        return multiplier

    def describe(self) -> dict[str, Any]:
        """The reported π includes the background effects that are large enough to count towards a PIP."""
        weights = self.weights()
        pi = weights[self.backgrounds :].sum()
        if self.thin:
            pi += self.thin.detectable_share(1, self.thin.n_samples)
        parameters = {"pi": pi, "weights": weights, "variances": self.variances()}
        return parameters | (self.frequency.describe() if self.frequency else {})
