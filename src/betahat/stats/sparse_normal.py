"""The posterior of pairs of coefficients that have a normal likelihood, where an unknown share of the pairs are 0.

log likelihood = h'x − ½ x'Ix        x_k ~ (1 − ρ) δ₀ + ρ N(0, diag τ_k²)        ρ ~ Uniform(0, 1)

A pair pools its evidence, and all pairs share ρ (Scott and Berger 2010). So many useless pairs make ρ small and add
little noise, while a few that are all useful are hardly shrunk.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from betahat.arrays import Floats


class SparsePosterior(NamedTuple):
    """The Rao–Blackwellised posterior mean, (2, pairs); and the draws behind it, along a first axis."""

    mean: Floats
    draws: Floats


def sparse_posterior(
    shift: Floats, information: Floats, slab_sd: Floats, n_draws: int, rng: np.random.Generator
) -> SparsePosterior:
    """Sample by Gibbs, given τ as (2, pairs), and h and I in the order of its flattened elements.

    Each sweep draws the pairs in turn, and then all that are not 0 together, since they may be nearly collinear.
    """
    n_pairs = slab_sd.shape[1]
    order = np.arange(slab_sd.size).reshape(2, n_pairs).T.ravel()
    sd = slab_sd.ravel()[order]
    pairs = _Pairs(sd * shift[order], np.outer(sd, sd) * information[np.ix_(order, order)])
    means, draws = np.empty((2, n_draws + n_draws // 4, n_pairs, 2))
    for mean, draw in zip(means, draws, strict=True):
        mean[:] = pairs.draw_each(rng)
        pairs.draw_together(rng)
        draw[:] = pairs.values
    return SparsePosterior(slab_sd * means[-n_draws:].mean(axis=0).T, slab_sd * draws[-n_draws:].transpose(0, 2, 1))


class _Pairs:
    """The state of the sampler. Coefficients are in units of τ, with the two of each pair side by side."""

    def __init__(self, shift: Floats, information: Floats) -> None:
        n_pairs = len(shift) // 2
        self.shift = shift
        self.information = information
        self.values = np.zeros((n_pairs, 2))
        own = information.reshape(n_pairs, 2, n_pairs, 2)[np.arange(n_pairs), :, np.arange(n_pairs)]
        self._covariance = np.linalg.inv(own + np.eye(2))
        self._root = np.linalg.cholesky(self._covariance)

    def draw_each(self, rng: np.random.Generator) -> Floats:
        """Draw ρ, and then each pair given the others. Return the pairs' conditional means."""
        n_pairs = len(self.values)
        n_in = np.count_nonzero(self.values[:, 0])
        share = rng.beta(1 + n_in, 1 + n_pairs - n_in)
        log_odds = np.log(share / (1 - share) * self._root[:, 0, 0] * self._root[:, 1, 1])
        uniforms = rng.random(n_pairs)
        errors = np.einsum("kij,kj->ki", self._root, rng.standard_normal((n_pairs, 2)))
        means = np.empty((n_pairs, 2))
        rows = zip(self.shift.reshape(n_pairs, 2), self.information.reshape(n_pairs, 2, -1), strict=True)
        for k, (shift, information) in enumerate(rows):
            self.values[k] = 0
            pull = shift - information.dot(self.values.ravel())
            slab_mean = self._covariance[k].dot(pull)
            probability = 1 / (1 + math.exp(-log_odds[k] - pull.dot(slab_mean) / 2))
            means[k] = probability * slab_mean
            if uniforms[k] < probability:
                self.values[k] = slab_mean + errors[k]
        return means

    def draw_together(self, rng: np.random.Generator) -> None:
        """Draw all the pairs that are not 0 from their joint normal posterior."""
        index = np.flatnonzero(self.values)
        if len(index):
            factor = np.linalg.cholesky(self.information[np.ix_(index, index)] + np.eye(len(index)))
            error = solve_triangular(factor, rng.standard_normal(len(index)), lower=True, trans="T")
            self.values.ravel()[index] = cho_solve((factor, True), self.shift[index]) + error
