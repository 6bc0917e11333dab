"""This module samples a polygenic background as tiny effects of one learnt variance at a fixed share of the variants.

It serves where the background cannot be integrated out. It is called *thin* because a few of the variants stand for all
of them, at a fraction of the cost. Their share is set before the fit, because the data say almost nothing about which
variants carry such effects, so a learnt share would not mix. It is just large enough to keep the effects too small to
be detected one by one, so that the likelihood hardly differs from that of an effect at every variant.

In source d the effects are σ(λ_d u + e_d), with u standard normal. So many sampled effects pin their standard deviation
σ down far more tightly than the data do, so σ has two moves. One holds the effects fixed. The other moves them as their
posterior mean would move:

    g = the score for u when the background is taken out        c = g'Ag/g'g
    E u ≈ m(σ) g        m(σ) = σ/(1 + σ²c)

It holds e and u − m(σ) g fixed. Neither g nor c depends on u, so its Jacobian is 1, and it is exact however rough the
approximation m may be.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.kernels.lapack import add_multiple
from betahat.kernels.state import State
from betahat.kernels.sweep import DETECTABLE
from betahat.model.evidence.likelihood import Evidence, Likelihood
from betahat.model.evidence.source import Source, SourceLikelihood
from betahat.stats.slice_sampling import overrelaxed_draw, slice_draw

MOST_DENSITY = 0.1
"""At most this share of the variants carry the background. Through LD, they can stand for all the others."""
_LEAST_DENSITY = 0.01
"""A smaller share would save no time."""
_TYPICAL_SIGNAL = 1.0
"""The share is such that n σ² would be this, if the background were as large as the z-scores allow."""
MOST_SIGNAL = 2.0
"""The greatest n σ². Larger effects are left to the prior's other components."""
_LEAST_SD_RATIO = 1e-3
"""The lower bound of σ, as a share of its upper bound."""
_COSTLY_MOVE_INTERVAL = 4
"""With a cohort or several studies, the effects move with σ once in so many draws, since that costs about a sweep.

For one study it costs a quarter of a sweep, and making the move every time halves the heritability's autocorrelation.
"""


class _SourceBackground(NamedTuple):
    """The background in one source, at the variants that carry it."""

    likelihood: SourceLikelihood
    effects: Floats
    image: Floats
    residual_without: Floats
    """The source's residual when the background is taken out."""

    @classmethod
    def of(cls, likelihood: SourceLikelihood, effects: Floats, index: Indices, others: Indices) -> "_SourceBackground":
        """The background is at `index`. Its image is found from that of the `others`, which are far fewer."""
        residual_without = likelihood.residual_with(others, effects[others])
        return cls(likelihood, effects[index], residual_without - likelihood.residual, residual_without)


class ThinBackground:
    """The background that is component number `label` of a prior.

    σ has a flat prior, up to the point at which n σ² is `MOST_SIGNAL` or the background explains the whole trait.

    Args:
        density: The share of the variants that carry it.
        move_interval: The effects move with σ once in so many draws.
    """

    def __init__(
        self, label: int, n_samples: float, n_variants: int, density: float = MOST_DENSITY, move_interval: int = 1
    ) -> None:
        self.label = label
        self.n_samples = n_samples
        self.density = density
        self.move_interval = move_interval
        largest = math.sqrt(min(MOST_SIGNAL / n_samples, 1 / (density * n_variants)))
        self.sd_range = _LEAST_SD_RATIO * largest, largest
        self.sd = largest / 3
        """The standard deviation σ."""
        self.n_draws = 0

    @classmethod
    def of(cls, label: int, n_samples: float, sources: Sequence[Source], evidence: Evidence) -> "ThinBackground":
        """Return the background of these sources, which are some or all of those in the evidence."""
        density = sum(source.most_signal for source in sources) / _TYPICAL_SIGNAL
        is_one_study = len(evidence.sources) == 1 and not evidence.cohort
        return cls(
            label,
            n_samples,
            n_variants=evidence.bounds[-1],
            density=min(max(density, _LEAST_DENSITY), MOST_DENSITY),
            move_interval=1 if is_one_study else _COSTLY_MOVE_INTERVAL,
        )

    def allows(self, sd: float) -> bool:
        """Say whether σ can have this value."""
        return self.sd_range[0] <= sd <= self.sd_range[1]

    def detectable_share(self, loading: float, n_samples: float) -> float:
        """Return the prior probability that a variant has a background effect which so many samples could detect."""
        return self.density * math.erfc(DETECTABLE / (math.sqrt(2 * n_samples) * self.sd * abs(loading) + 1e-300))

    def draw(
        self, loadings: Floats, specific: Floats, state: State, likelihood: Likelihood, rng: np.random.Generator
    ) -> None:
        """Draw σ, given each source's λ and the variance of its e. This changes the effects, factors and residuals."""
        index = np.flatnonzero(state.labels == self.label)
        self._draw_keeping_effects(index, loadings, specific, state, rng)
        if self.n_draws % self.move_interval == 0:
            self._draw_with_effects(index, loadings, state, likelihood, rng)
        self.n_draws += 1

    def _draw_keeping_effects(
        self, index: Indices, loadings: Floats, specific: Floats, state: State, rng: np.random.Generator
    ) -> None:
        """Draw σ given the effects, so that the standard normals behind them scale as 1/σ."""
        old_sd = self.sd
        factors = state.factors[index]
        n_normals = len(index)
        squares = float(factors @ factors)
        for d in np.flatnonzero(specific):
            specific_part = state.effects[d][index] / (old_sd * state.prior_sd[index]) - loadings[d] * factors
            n_normals += len(index)
            squares += float(specific_part @ specific_part) / specific[d]

        def log_density(sd: float) -> float:
            return -n_normals * math.log(sd) - squares * (old_sd / sd) ** 2 / 2

        self.sd = slice_draw(log_density, old_sd, *self.sd_range, rng)
        state.factors[index] = factors * (old_sd / self.sd)

    def _draw_with_effects(
        self, index: Indices, loadings: Floats, state: State, likelihood: Likelihood, rng: np.random.Generator
    ) -> None:
        """Draw σ while u moves by (m(σ) − m(σ_old)) g. The effects t become a multiple of t plus one of v = λg."""
        prior_sd = state.prior_sd[index]
        others = np.flatnonzero((state.labels != self.label) & (state.labels != 0))
        sources = {
            d: _SourceBackground.of(likelihood.by_source[d], effects, index, others)
            for d, effects in enumerate(state.effects)
            if effects[index].any()
        }
        g = np.zeros(len(index))
        for d, source in sources.items():
            g += loadings[d] * prior_sd * source.likelihood.score(index, source.residual_without)

        directions = {}
        products = np.zeros((2, 3))
        for d, source in sources.items():
            v = loadings[d] * prior_sd * g
            v_image = source.likelihood.image(index, v)
            directions[d] = v, v_image
            images = [source.image, v_image]
            parts = np.array([source.effects, v])
            products += source.likelihood.products(index, parts, images, [source.residual_without, *images])

        old_sd = self.sd
        self.sd, step = self._draw_along(products, float(g @ g), float(g @ state.factors[index]), rng)
        t_times = self.sd / old_sd
        v_times = self.sd * step
        state.factors[index] += step * g
        for d, source in sources.items():
            v, v_image = directions[d]
            state.effects[d][index] = t_times * source.effects + v_times * v
            add_multiple(source.likelihood.residual, 1 - t_times, source.image)
            add_multiple(source.likelihood.residual, -v_times, v_image)

    def _draw_along(self, products: Floats, gg: float, gu: float, rng: np.random.Generator) -> tuple[float, float]:
        """Return a draw of σ and its step m(σ) − m(σ_old), given g'g and g'u.

        The rows of `products` are (t'q, t'At, t'Av) and (v'q, v'At, v'Av), summed over the sources.
        """
        old_sd = self.sd
        (tq, tt, tv), (vq, _, vv) = products.tolist()
        curvature = vv / (gg + 1e-300)

        def step_to(sd: float) -> float:
            return sd / (1 + sd**2 * curvature) - old_sd / (1 + old_sd**2 * curvature)

        def log_density(sd: float) -> float:
            step = step_to(sd)
            t_times = sd / old_sd
            v_times = sd * step
            log_likelihood = t_times * tq + v_times * vq
            log_likelihood -= 0.5 * (t_times**2 * tt + v_times**2 * vv) + t_times * v_times * tv
            return log_likelihood - step * gu - 0.5 * step**2 * gg

        sd = overrelaxed_draw(log_density, old_sd, *self.sd_range, rng)
        return sd, step_to(sd)
