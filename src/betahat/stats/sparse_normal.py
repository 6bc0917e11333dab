"""The posterior of groups of coefficients that have a normal likelihood, where an unknown share of the groups are 0.

log likelihood = h'x − ½ x'Ix        x_k ~ (1 − ρ) δ₀ + ρ N(0, diag τ_k²)        ρ ~ Uniform(0, 1)

A group pools its evidence, and all groups share ρ (Scott and Berger 2010). So many useless groups make ρ small and add
little noise, while a few that are all useful are hardly shrunk.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from betahat.arrays import Floats


class SparsePosterior(NamedTuple):
    """Rao–Blackwellised summaries of the posterior, and the draws behind them."""

    mean: Floats
    """Each coefficient's mean, with shape (members, groups)."""
    inclusion: Floats
    """Each group's probability of not being 0."""
    draws: Floats
    """Draws of the coefficients, along a first axis."""


def sparse_posterior(
    shift: Floats, information: Floats, slab_sd: Floats, n_draws: int, rng: np.random.Generator
) -> SparsePosterior:
    """Sample by Gibbs, given τ as (members, groups), and h and I in the order of its flattened elements.

    Each sweep draws the groups in turn, and then all that are not 0 together, since they may be nearly collinear.
    """
    n_members, n_groups = slab_sd.shape
    order = np.arange(slab_sd.size).reshape(slab_sd.shape).T.ravel()
    sd = slab_sd.ravel()[order]
    groups = _Groups(sd * shift[order], np.outer(sd, sd) * information[np.ix_(order, order)], n_members)
    means, draws = np.empty((2, n_draws + n_draws // 4, n_groups, n_members))
    inclusions = np.empty(means.shape[:2])
    for mean, inclusion, draw in zip(means, inclusions, draws, strict=True):
        mean[:], inclusion[:] = groups.draw_each(rng)
        groups.draw_together(rng)
        draw[:] = groups.values
    return SparsePosterior(
        mean=slab_sd * means[-n_draws:].mean(axis=0).T,
        inclusion=inclusions[-n_draws:].mean(axis=0),
        draws=slab_sd * draws[-n_draws:].transpose(0, 2, 1),
    )


class _Groups:
    """The state of the sampler. Coefficients are in units of τ, with the members of each group side by side."""

    def __init__(self, shift: Floats, information: Floats, n_members: int) -> None:
        n_groups = len(shift) // n_members
        self.shift = shift
        self.information = information
        self.values = np.zeros((n_groups, n_members))
        own = information.reshape(self.values.shape * 2)[np.arange(n_groups), :, np.arange(n_groups)]
        self._covariance = np.linalg.inv(own + np.eye(n_members))
        self._root = np.linalg.cholesky(self._covariance)

    def draw_each(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw ρ, and then each group given the others. Return their conditional means and inclusion probabilities."""
        shape = self.values.shape
        n_groups = len(self.values)
        n_in = np.count_nonzero(self.values[:, 0])
        share = rng.beta(1 + n_in, 1 + n_groups - n_in)
        log_odds = np.log(share / (1 - share) * self._root.diagonal(axis1=1, axis2=2).prod(axis=1))
        uniforms = rng.random(n_groups)
        errors = np.einsum("kij,kj->ki", self._root, rng.standard_normal(shape))
        means = np.empty(shape)
        inclusion = np.empty(n_groups)
        rows = zip(self.shift.reshape(shape), self.information.reshape(*shape, -1), strict=True)
        for k, (shift, information) in enumerate(rows):
            self.values[k] = 0
            pull = shift - information.dot(self.values.ravel())
            slab_mean = self._covariance[k].dot(pull)
            inclusion[k] = 1 / (1 + math.exp(-log_odds[k] - pull.dot(slab_mean) / 2))
            means[k] = inclusion[k] * slab_mean
            if uniforms[k] < inclusion[k]:
                self.values[k] = slab_mean + errors[k]
        return means, inclusion

    def draw_together(self, rng: np.random.Generator) -> None:
        """Draw all the groups that are not 0 from their joint normal posterior."""
        index = np.flatnonzero(self.values)
        if len(index):
            factor = np.linalg.cholesky(self.information[np.ix_(index, index)] + np.eye(len(index)))
            error = solve_triangular(factor, rng.standard_normal(len(index)), lower=True, trans="T")
            self.values.ravel()[index] = cho_solve((factor, True), self.shift[index]) + error
