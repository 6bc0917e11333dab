"""This module integrates out a cohort's polygenic background u ~ N(0, hK), in the eigenvectors U of the kinship K.

Let T = h + σ² be the total variance, and w = h/T the background's share of it. The rotated residual r = U'(y − Xt) has
independent entries with the variances Tv, where v = 1 − w + wd and d holds K's eigenvalues. The prior is flat in √h,
and in σ² above a lower bound. With m residual degrees of freedom and S = Σ r²/v,

    log p(√w, log T | t) = −½ Σ log v − ½(m − 3) log T − ½ S/T

The sweep cannot afford all of K. It sees noise of the least variance, T min v, and the exact variances along a few
leading eigenvectors, the *axes*. What the other eigenvectors hold beyond that least variance, the *excess*, is drawn
anew before each sweep and subtracted from the trait. So the effects are sampled exactly, and since w is never
conditioned on a draw of u, it mixes well.
"""

import math
from collections.abc import Sequence

import numpy as np

from betahat.arrays import Floats
from betahat.model.evidence.kinship import Kinship
from betahat.stats.slice_sampling import slice_draw

_STARTING_SHARE = 0.3
"""The value of w when a chain starts."""
_LEAST_ROOT_SHARE = 1e-4
"""The lower bound of √w."""
_MOST_TOTAL = 100.0
"""The upper bound of T, for a trait of variance 1."""


class Polygenic:
    """The background in one chain.

    Its state is held in arrays, which a checkpoint fills in place. `least_noise` is the lower bound of σ². If `total`
    is given, T stays fixed at it, as it must for a liability.
    """

    def __init__(self, kinship: Kinship, least_noise: float, total: float | None = None) -> None:
        n_values = len(kinship.values)
        self.kinship = kinship
        self.least_noise = least_noise
        self.fixed_total = total
        self._share_and_total = np.array([_STARTING_SHARE, total or 1.0])
        self.trait = np.zeros(n_values)
        """The rotated trait U'y."""
        self.fitted = np.zeros(n_values)
        """The rotated fitted values U'Xt."""
        self.genetic = np.zeros(n_values)
        """The last draw of the rotated genetic values U'(Xt + u)."""
        self.recorded = np.zeros(n_values + 2)
        """The sum of α over the recorded draws, followed by the sum of h and the number of draws."""

    @property
    def share(self) -> float:
        """The background's share w of the total variance."""
        return float(self._share_and_total[0])

    @share.setter
    def share(self, value: float) -> None:
        self._share_and_total[0] = value

    @property
    def total(self) -> float:
        """The total variance T."""
        return float(self._share_and_total[1])

    @total.setter
    def total(self, value: float) -> None:
        self._share_and_total[1] = value

    @property
    def variance(self) -> float:
        """The background's variance h."""
        return self.share * self.total

    @property
    def noise(self) -> float:
        """The noise variance σ²."""
        return self.total - self.variance

    @property
    def genetic_squares(self) -> float:
        """The sum of squares ‖Xt + u‖²."""
        return float(self.genetic @ self.genetic)

    @property
    def residual(self) -> Floats:
        """The rotated residual r."""
        return self.trait - self.fitted

    def variances(self) -> Floats:
        """Return the variances σ² + hd of the rotated residual. The last is the least."""
        return self.noise + self.variance * self.kinship.values

    def axis_weights(self) -> Floats:
        """Return, for each axis, the share by which its precision falls short of that of the least variance."""
        variances = self.variances()
        n_axes = self.kinship.loadings.shape[1]
        return 1 - variances[-1] / variances[:n_axes]

    def root_share_range(self) -> tuple[float, float]:
        """Return the bounds of √w at the present T."""
        return _LEAST_ROOT_SHARE, math.sqrt(1 - self.least_noise / self.total)

    def draw_parameters(self, rng: np.random.Generator) -> None:
        """Draw w and then T, from the density at the top of this module."""
        squares = self.residual**2
        centred_values = self.kinship.values - 1
        total = self.total

        def of_root_share(root_share: float) -> float:
            v = 1 + root_share**2 * centred_values
            return -0.5 * float((np.log(v) + squares / (total * v)).sum())

        self.share = slice_draw(of_root_share, math.sqrt(self.share), *self.root_share_range(), rng) ** 2
        if self.fixed_total:
            return
        weighted_squares = float((squares / (1 + self.share * centred_values)).sum())

        def of_log_total(log_total: float) -> float:
            return -0.5 * ((len(squares) - 3) * log_total + weighted_squares * math.exp(-log_total))

        least_total = self.least_noise / (1 - self.share)
        log_total = slice_draw(of_log_total, math.log(total), math.log(least_total), math.log(_MOST_TOTAL), rng)
        self.total = math.exp(log_total)

    def _draw_part(self, prior_variances: Floats, rng: np.random.Generator) -> Floats:
        """Draw an independent normal part of the rotated residual, which has these prior variances, given the whole."""
        shrinkage = prior_variances / self.variances()
        sd = np.sqrt(prior_variances * (1 - shrinkage))
        return shrinkage * self.residual + sd * rng.standard_normal(len(sd))

    def _excess_variances(self) -> Floats:
        return self.variance * (self.kinship.values - self.kinship.values[-1])

    def draw_excess(self, rng: np.random.Generator) -> Floats:
        """Draw what the rotated residual holds beyond noise of the least variance."""
        return self._draw_part(self._excess_variances(), rng)

    def draw_genetic(self, rng: np.random.Generator) -> None:
        """Draw the samples' genetic values, from which the heritability is computed."""
        self.genetic[:] = self.fitted + self._draw_part(self.variance * self.kinship.values, rng)

    def alpha(self) -> Floats:
        """Return the rotated α = hr/(Tv), whose mean gives the background's effects."""
        return self.variance * self.residual / self.variances()

    def alpha_given_excess(self, excess: Floats, score: Floats, curvature: float) -> Floats:
        """Return another estimate of α's mean, from a draw of the excess x and the likelihood's score g at that draw.

        If e is the prior variance of x, then hg and hx/e both have that mean. Were the likelihood normal with this
        `curvature` I, their errors would cancel in h(g + Ix)/(1 + Ie). All the vectors are rotated.
        """
        return self.variance * (score + curvature * excess) / (1 + curvature * self._excess_variances())

    def record(self, alpha: Floats) -> None:
        """Count the present draw towards the posterior of the background's effects."""
        self.recorded[:-2] += alpha
        self.recorded[-2:] += self.variance, 1

    def mutable_arrays(self) -> list[Floats]:
        """Return every array that a chain changes."""
        return [self._share_and_total, self.genetic, self.trait, self.fitted, self.recorded]


def background_moments(chains: Sequence[Polygenic]) -> tuple[Floats, float]:
    """Return the posterior means of α = h(σ²I + hK)⁻¹(y − Xt), in lane order, and of h.

    The background's mean effects are WX'α.
    """
    sums = np.sum([chain.recorded for chain in chains], axis=0)
    means = sums[:-1] / sums[-1]
    return chains[0].kinship.rotate_back(means[:-1]), float(means[-1])
