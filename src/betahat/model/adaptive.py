"""The default prior: a point mass and a few normals whose variances keep fixed ratios but slide together.

Every component's effects are large enough to show in the data. Smaller ones would add little to a large study's
predictions, blur what an inclusion probability means, and slow the sampler. A small cohort is the exception: most of
a polygenic trait's effects are far below its standard errors, so there the point mass becomes a background of tiny
effects.
"""

import math
from typing import Any

import numpy as np

from betahat.data.variants import Floats, Indices
from betahat.kernels.sweep import State
from betahat.model.likelihood import Likelihood, Split
from betahat.model.prior import Prior, draw_log_weights, label_counts, slice_draw

RATIOS = np.array([1.0, 8.0, 64.0])
"""Each component's variance over the smallest."""
CONCENTRATION = 0.5
NULL_CONCENTRATION = 5.0
_CONCENTRATIONS = np.array([NULL_CONCENTRATION, *[CONCENTRATION] * len(RATIOS)])
LEAST_SIGNAL = 0.5
"""The least n × variance of the smallest component."""

POWER, POWER_SD = 0.5, 0.3
"""The prior on γ, where a standardised effect's variance goes as (2f(1 − f))^γ."""


def scale_range(people: float) -> tuple[float, float]:
    """The bounds of the log variance of the smallest component, whose prior is flat between them."""
    high = math.log(0.1)
    return min(math.log(LEAST_SIGNAL / people), high - 2), high


def spread_at(log_variance: Floats, power: float) -> Floats:
    """Each variant's prior standard deviation, from the centred log of its genotype variance."""
    return np.exp(log_variance * (power / 2))


class Adaptive(Prior):
    """For one source. Sampling also learns how effect size depends on allele frequency, or else a `background`.

    The root of the background's total variance is uniform on (0, 1).
    """

    def __init__(self, people: float, log_variance: Floats, *, pi: float = 0.003, background: bool = False) -> None:
        self.range, self.log_variance, self.power = scale_range(people), log_variance, POWER
        self.log_weights = np.log([1.0, *(pi / np.sqrt(RATIOS))])
        self.log_scale = np.clip([math.log(3 / people)], *self.range)
        self.ratios, self.draws, self.background = np.array([0.0, *RATIOS]), 0, 0.3 * background

    def variances(self) -> Floats:
        """Of each component."""
        variances = self.ratios * math.exp(self.log_scale[0])
        variances[0] = self.background**2 / len(self.log_variance)
        return variances

    def components(self) -> tuple[Floats, Floats]:
        return np.sqrt(self.variances())[None], np.zeros((1, len(self.ratios)))

    def maximise(self, sums: Floats) -> None:
        counts, squares = sums[0, : len(self.ratios)], sums[2, 1 : len(self.ratios)]
        self.maximise_weights(counts)
        self.log_scale[:] = np.clip(np.log((squares / RATIOS).sum() / counts[1:].sum()), *self.range)

    def draw(self, state: State, likelihood: Likelihood, rng: np.random.Generator) -> None:
        index, labels, counts = label_counts(state, len(self.ratios))
        self.log_weights[:] = draw_log_weights(counts + _CONCENTRATIONS, rng)

        effects = state.effects[0, index]
        squares = (effects / state.spread[index]) ** 2 / self.ratios[labels]
        total = float(squares.sum())
        centred = slice_draw(
            lambda x: -0.5 * (len(index) * x + total * math.exp(-x)), float(self.log_scale[0]), *self.range, rng
        )
        if self.background:
            large = state.effects[0] * (state.labels != 0)
            parts = np.array([large, state.effects[0] - large])
            self._draw_scales(likelihood.split(0, np.arange(len(large)), parts), centred, rng)
            return
        self._draw_scales(likelihood.split(0, index, effects[None]), centred, rng)
        self.draws += 1
        if self.draws % 8 == 0:
            self._draw_power(state, index, squares * math.exp(-centred), rng)

    def _draw_scales(self, split: Split, log_scale: float, rng: np.random.Generator) -> None:
        """The non-centred moves, which scale the effects along with their standard deviations."""
        old, rest = self.background, [1.0] * (len(split.parts) - 1)
        self.log_scale[0] = slice_draw(
            lambda x: split.log_likelihood(math.exp((x - log_scale) / 2), *rest), log_scale, *self.range, rng
        )
        times = math.exp((self.log_scale[0] - log_scale) / 2)
        if old:
            self.background = slice_draw(lambda x: split.log_likelihood(times, x / old), old, 1e-3, 1, rng)
            rest = [self.background / old]
        split.apply(times, *rest)

    def _draw_power(self, state: State, index: Indices, squares: Floats, rng: np.random.Generator) -> None:
        """`squares` are the squared effects over their present prior variances."""
        log_variance = self.log_variance[index]
        total = float(log_variance.sum())

        def target(power: float) -> float:
            fit = power * total + squares @ np.exp((self.power - power) * log_variance)
            return float(-0.5 * (fit + ((power - POWER) / POWER_SD) ** 2))

        self.power = slice_draw(target, self.power, -0.5, 1.5, rng)
        state.spread[:] = spread_at(self.log_variance, self.power)

    def moving_parts(self) -> list[Floats]:
        return [self.log_weights, self.log_scale]

    def describe(self) -> dict[str, Any]:
        return {"weights": self.weights(), "variances": self.variances(), "frequency_exponent": self.power - 1}
