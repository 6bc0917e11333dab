"""This module makes the size of effects depend on the allele frequency f.

The variance of a standardised effect is proportional to (2f(1 − f))^γ. The variance of an effect per allele then has
the exponent γ − 1, which is called α in LDpred2 and S in BayesS.
"""

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.kernels.state import State
from betahat.stats.slice_sampling import slice_draw

POWER = 0.5
"""The mean of the normal prior on γ, and the value of γ where it is not learnt."""
POWER_SD = 0.3
"""The standard deviation of that prior."""
POWER_RANGE = (-0.5, 1.5)
"""The bounds of γ."""
_DRAW_INTERVAL = 4
"""γ is drawn once in so many sweeps, because each draw rescales the prior of every variant."""


def relative_prior_sd(log_variance: Floats, power: float) -> Floats:
    """Return each variant's relative prior standard deviation, given the centred log of its genotype variance."""
    return np.exp(log_variance * (power / 2))


class FrequencyDependence:
    """The exponent γ in one chain. `log_variance` is the centred log of each variant's genotype variance."""

    def __init__(self, log_variance: Floats) -> None:
        self.log_variance = log_variance
        self.power = POWER
        self.n_calls = 0

    def draw(self, state: State, index: Indices, variances: Floats, rng: np.random.Generator) -> None:
        """Every few calls, draw γ with the effects held fixed, and update `state.prior_sd`.

        `index` lists the variants that have an effect, and `variances` gives the variance of each one's component.
        """
        if self.is_due():
            squares = (state.effects[0][index] / state.prior_sd[index]) ** 2 / variances
            self.draw_given_normals(state, index, np.ones(len(index)), squares, rng)

    def is_due(self) -> bool:
        """Count a sweep, and say whether γ is to be drawn after it."""
        self.n_calls += 1
        return self.n_calls % _DRAW_INTERVAL == 0

    def draw_given_normals(
        self, state: State, index: Indices, n_normals: Floats, squares: Floats, rng: np.random.Generator
    ) -> None:
        """Draw γ, given how many standard normals lie behind each variant's effects, and their sum of squares."""
        old = self.power
        log_variance = self.log_variance[index]
        total_log_variance = float(n_normals @ log_variance)

        def log_density(power: float) -> float:
            deviance = power * total_log_variance + squares @ np.exp((old - power) * log_variance)
            return float(-0.5 * (deviance + ((power - POWER) / POWER_SD) ** 2))

        self.power = slice_draw(log_density, old, *POWER_RANGE, rng)
        state.prior_sd[:] *= relative_prior_sd(self.log_variance, self.power - old)
        state.factors[index] *= relative_prior_sd(log_variance, old - self.power)

    def describe(self) -> dict[str, float]:
        """Return the exponent for effects per allele."""
        return {"frequency_exponent": self.power - 1}
