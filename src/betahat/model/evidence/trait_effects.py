"""This module has the sums and moves that involve the effects on all traits at once. See `decorrelation`.

The pseudo-studies share one matrix M and one `scale`, so a linear map of the traits' effects is the same map of their
*images* M(scale ∘ t), and needs no pass over the LD.
"""

from collections.abc import Callable

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.model.evidence.decorrelation import Decorrelation
from betahat.model.evidence.likelihood import Likelihood


class ActiveEffects:
    """The variants that now have an effect in one chain.

    Attributes:
        scale: The pseudo-studies' common `scale` at each.
        effects, images: The pseudo-studies' effects t and their images, with shape (traits, variants).
    """

    def __init__(self, decorrelation: Decorrelation, likelihood: Likelihood) -> None:
        self.decorrelation = decorrelation
        self.likelihood = likelihood
        blocks = likelihood.blocks
        studies = decorrelation.studies
        self.index: Indices = np.flatnonzero(likelihood.effects[studies].any(axis=0))
        self.scale = blocks.scale[-1, self.index]
        self.effects = likelihood.effects[studies, self.index]
        self.images = blocks.z[studies, self.index] - blocks.residual[studies, self.index]

    def _products_by_region(self, values: Floats, starts: Indices) -> Floats:
        """Return the symmetric part of Σ_j t_j values_j' in each region, with shape (regions, traits, traits).

        The regions begin at the variants `starts`, and `values` has the shape of the effects.
        """
        region = np.searchsorted(starts, self.index, "right") - 1
        sums = np.array([[np.bincount(region, t * row, len(starts)) for row in values] for t in self.effects])
        return (sums.T + sums.T.mT) / 2

    def signal(self, starts: Indices) -> Floats:
        """Return the t'At by which each pseudo-study is tempered, with shape (traits, regions).

        Signals that correlate by ρ meet the same errors of the LD panel, which the likelihood takes as independent. So
        each pseudo-study's own t'At is multiplied by its Σ ρ², and k copies of one signal count no more than one.
        """
        explained = self._products_by_region(self.scale * self.images, starts)
        own = np.einsum("rtt->rt", explained)
        squared_correlations = explained**2 / (own[:, :, None] * own[:, None, :]).clip(1e-300, None)
        return (own * squared_correlations.clip(max=1).sum(axis=2)).T

    def covariance(self) -> Floats:
        """Return each block's genetic covariance t'Rt, with shape (blocks, traits, traits).

        The likelihood's matrix stands in for the LD matrix R off the diagonal.
        """
        decorrelation = self.decorrelation
        starts = self.likelihood.blocks.bounds[:-1]
        through_ld = self.scale * (self.images - self.scale * self.effects) / decorrelation.n_samples.mean()
        of_studies = self._products_by_region(self.effects + through_ld, starts)
        covariance = decorrelation.back @ of_studies @ decorrelation.back.T
        if decorrelation.pairs:  # The effects are then variational means, so their posterior covariance is added.
            squared_means = np.add.reduceat(self.likelihood.effects**2, starts, axis=1)
            variances = self.likelihood.totals.squares - squared_means
            covariance += decorrelation.second_moments(variances.T)
        return covariance


class MovableEffects:
    """The effects of the variants `index`, which are moved together while those of all others stay.

    `beside` holds those others, if the chain has no further effects. The images are then found by subtraction.

    Attributes:
        effects: The effects on the traits, with shape (traits, variants in `index`).
        images: Their images at every variant.
    """

    images: Floats

    def __init__(
        self,
        decorrelation: Decorrelation,
        likelihood: Likelihood,
        index: Indices,
        beside: "MovableEffects | None" = None,
    ) -> None:
        self.decorrelation = decorrelation
        self.likelihood = likelihood
        self.index = index
        blocks = likelihood.blocks
        studies = decorrelation.studies
        self._residual = blocks.residual[studies]
        self.effects = likelihood.effects[decorrelation.traits, index]
        if beside:
            self.images = decorrelation.back @ (blocks.z[studies] - self._residual) - beside.images
        else:
            self.images = self._images_of(self.effects)
        n_in_block = np.diff(np.searchsorted(index, blocks.bounds))
        self._weights = np.repeat(blocks.precision[studies], n_in_block, axis=1) * blocks.scale[-1, index]
        self._residual_without = self._residual[:, index] + decorrelation.forward @ self.images[:, index]

    def _images_of(self, effects: Floats) -> Floats:
        any_study = self.likelihood.by_source[-1]
        return np.array([any_study.image(self.index, row) for row in effects])

    def likelihood_of_map(self) -> Callable[[Floats], float]:
        """Return the log likelihood of the effects Bt, as a function of the matrix B. It is quadratic."""
        linear = (self._weights * self._residual_without) @ self.effects.T
        quadratic = (self._weights[:, None] * self.effects) @ self.images[:, self.index].T

        def log_likelihood(matrix: Floats) -> float:
            rows = self.decorrelation.forward @ matrix
            return float(np.vdot(rows, linear - (quadratic @ rows[..., None])[..., 0] / 2))

        return log_likelihood

    def map(self, matrix: Floats) -> None:
        """Replace the chain's effects t by Bt."""
        self._adopt(matrix @ self.effects, matrix @ self.images)

    def accept_if_better(self, effects: Floats, by: float) -> bool:
        """Adopt these effects if they raise the log likelihood by more than `by`, and say if they did."""
        images = self._images_of(effects)
        is_better = self._log_likelihood(effects, images) - self._log_likelihood(self.effects, self.images) > by
        if is_better:
            self._adopt(effects, images)
        return is_better

    def _log_likelihood(self, effects: Floats, images: Floats) -> float:
        forward = self.decorrelation.forward
        halfway = self._residual_without - forward @ images[:, self.index] / 2
        return float(np.vdot(self._weights * (forward @ effects), halfway))

    def _adopt(self, effects: Floats, images: Floats) -> None:
        self.likelihood.effects[:, self.index] = self.decorrelation.readout @ effects
        self._residual -= self.decorrelation.forward @ (images - self.images)
        self.effects = effects
        self.images = images
