"""The variance of the polygenic background, by restricted maximum likelihood (REML), and what the solvers return.

Beyond the covariates, the trait y has the covariance σ²V, with V = I + λK for the kinship K. Let K have the eigenvalues
d, and y the coordinates t along its eigenvectors. With σ² at its best value and ν degrees of freedom,

    −2 log L(λ) = Σ log(1 + λd) + ν log Σ t²/(1 + λd) + a constant.

For a case-control trait σ² is 1, and the second term is Σ t²/(1 + λd).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from betahat.arrays import Floats

_HERITABILITIES = np.linspace(0, 0.99, 991)
"""The likelihood is evaluated at each of these, since it may have several peaks."""
_LEAST_VARIANCE = 1e-8
"""This keeps the scale of a sample finite when the covariates decide its case status."""


class Noise(NamedTuple):
    """How the samples' residuals vary apart from the background. Solvers work with residuals divided by `sd`.

    A change in log odds moves a risk μ by w = μ(1 − μ) times as much, which is `sd`². So on that scale a case-control
    trait's genotypes and covariates are multiplied by `sd`.
    """

    sd: Floats
    basis: Floats
    """Orthonormal columns that span the covariates on that scale."""
    is_known: bool
    """Whether `sd` is the standard deviation itself, and not merely proportional to it."""

    @classmethod
    def even(cls, basis: Floats) -> "Noise":
        """The noise of a quantitative trait."""
        return cls(np.ones(len(basis)), basis, False)

    @classmethod
    def of_cases(cls, basis: Floats, risk: Floats) -> "Noise":
        """The noise of a case-control trait, given each sample's risk."""
        sd = np.sqrt(np.maximum(risk * (1 - risk), _LEAST_VARIANCE))
        return cls(sd, np.linalg.qr(sd[:, None] * basis)[0], True)

    def project(self, rows: Floats) -> Floats:
        """Adjust a vector over the samples, or each row of a matrix, for the covariates."""
        return rows - rows @ self.basis @ self.basis.T


class Spectrum(NamedTuple):
    """Weights on the eigenvalues of K, or on the nodes of a quadrature, for sums of the form Σ weight × f(value)."""

    values: Floats
    weights: Floats


class Background(NamedTuple):
    """The size of the polygenic background."""

    ratio: float
    """λ."""
    heritability: float
    """The background's share of the variance that the covariates leave."""


class Solution(NamedTuple):
    """The mixed model's solution. P is V⁻¹ beyond the covariates, with the kinship of a group of variants."""

    background: Background
    solved: Floats
    """Py, with shape (groups, samples)."""
    relative_precision: Floats
    """x'Px/x'x for each variant's adjusted genotypes x."""


def quadrature(diagonal: Floats, beside: Floats) -> Spectrum:
    """Return Gauss's nodes and weights for v'f(K)v, given the tridiagonal matrix of Lanczos' iteration from v."""
    values, vectors = eigh_tridiagonal(diagonal, beside)
    return Spectrum(values.clip(0), vectors[0] ** 2)


def estimate_background(kinship: Spectrum, trait: Spectrum, noise: Noise) -> Background:
    """Maximise the likelihood. The weights of `kinship` count eigenvalues, and those of `trait` are t²."""
    degrees_of_freedom = kinship.weights.sum()
    mean_eigenvalue = max(kinship.values @ kinship.weights / degrees_of_freedom, 1e-2 * np.mean(noise.sd**2))
    ratios = _HERITABILITIES / (1 - _HERITABILITIES) / mean_eigenvalue
    log_determinant = np.log1p(np.outer(ratios, kinship.values)) @ kinship.weights
    sum_of_squares = (1 / (1 + np.outer(ratios, trait.values))) @ trait.weights
    misfit = sum_of_squares if noise.is_known else degrees_of_freedom * np.log(sum_of_squares)
    best = np.argmin(log_determinant + misfit)
    return Background(float(ratios[best]), float(_HERITABILITIES[best]))
