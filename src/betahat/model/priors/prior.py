"""This module defines what MCMC and variational Bayes need from a prior, and the tools that priors share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.kernels.simd import DOUBLES
from betahat.kernels.site import Mixture
from betahat.kernels.state import State
from betahat.model.evidence.likelihood import Likelihood

STARTING_PI = 0.003
"""The share of the variants that have an effect when a fit starts."""
LEAST_WEIGHT = 1e-10
"""The M-step gives no component a smaller weight, so that every log weight stays finite."""
_PADDING_LOG_WEIGHT = -1e30
"""The log weight of the components that only fill up the kernels' last SIMD vector."""


class ExpectedSums(NamedTuple):
    """The sums over variants that an M-step needs. φ is a variant's posterior probability of being in a component."""

    counts: Floats
    """Σ φ, with shape (components,)."""
    factor_squares: Floats
    """Σ φ E u², with shape (components,)."""
    effect_squares: Floats
    """Σ φ E t_d², with shape (sources, components)."""
    cross_products: Floats
    """Σ φ E u t_d, with shape (sources, components)."""

    @classmethod
    def of(cls, sums: Floats, n_components: int) -> "ExpectedSums":
        """Name the rows that `kernels.site.tally` fills, and drop their padding."""
        rows = sums[:, :n_components]
        return cls(counts=rows[0], factor_squares=rows[1], effect_squares=rows[2::2], cross_products=rows[3::2])


class Prior(ABC):
    """A mixture of normals for each variant's effects, measured in units of the variant's `State.prior_sd`.

    Under component k, the effect in source d is t_d = λ_dk u + e_d, with a factor u ~ N(0, 1) that all sources share
    and a specific part e_d ~ N(0, ψ_dk). Component 0 is the null.
    """

    log_weights: Floats
    """The log prior probability of each component, up to a constant."""
    backgrounds = 1
    """The number of leading components, the null among them, whose effects are too small to count towards a PIP."""
    sparse = True
    """Whether the null component is a point mass at 0, so that a sweep may skip most variants."""

    @abstractmethod
    def components(self) -> tuple[Floats, Floats]:
        """Return the loadings λ and the specific variances ψ, each with shape (sources, components).

        With several factors, the loadings have shape (factors, sources, components).
        """

    @abstractmethod
    def draw(self, state: State, likelihood: Likelihood, rng: np.random.Generator) -> None:
        """Update the parameters by MCMC moves, which may also rescale the effects."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the parameters to report, as numbers or arrays."""

    def rescale(self, state: State, rng: np.random.Generator, log_likelihood: Callable[[float], float]) -> float:
        """Multiply all effects by a number that has this log likelihood, and return it. A prior may leave it at 1."""
        return 1.0

    def maximise(self, sums: Floats) -> None:
        """Take the M-step of variational EM, given the sums of `kernels.site.tally`."""
        self.maximise_weights(ExpectedSums.of(sums, self.n_components).counts)

    def extrapolated_arrays(self) -> list[Floats]:
        """Return the parameters that variational Bayes extrapolates in place, on scales where any value is valid."""
        return [self.log_weights]

    def inclusion(self) -> Floats | float:
        """Return the probability that each component's effect, if it has one, counts towards the first source's PIP."""
        return 1.0

    @property
    def n_components(self) -> int:
        """The number of components, including the null."""
        return len(self.log_weights)

    def weights(self) -> Floats:
        """Return the prior probability of each component."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    def maximise_weights(self, counts: Floats) -> None:
        """Set the weights to the expected share of the variants in each component."""
        self.log_weights[:] = np.log(np.maximum(counts / counts.sum(), LEAST_WEIGHT))

    def mixture(self) -> Mixture:
        """Lay the prior out for the kernels, with its components padded to whole SIMD vectors."""
        loadings, specific = self.components()
        n_sources, n_components = specific.shape
        n_factors = loadings.size // specific.size
        width = math.ceil(n_components / DOUBLES) * DOUBLES

        log_weights = np.full(width, _PADDING_LOG_WEIGHT)
        log_weights[:n_components] = np.log(np.maximum(self.weights(), 1e-300))
        padded_loadings = np.zeros((n_factors, n_sources, width))
        padded_loadings[..., :n_components] = loadings
        padded_specific = np.zeros((n_sources, width))
        padded_specific[:, :n_components] = specific
        foreground = np.ones(width)
        foreground[0] = 0

        in_use = padded_loadings != 0
        has_effect = in_use.any(axis=0) | (padded_specific != 0)
        in_use[0] = has_effect  # The kernels handle the specific variances along with the first factor.

        included = has_effect * foreground
        included[0, :n_components] *= self.inclusion()
        included_if_large = included[0] * (np.arange(width) < self.backgrounds)
        included[:, : self.backgrounds] = 0
        return Mixture(
            log_weights=log_weights,
            loadings=padded_loadings,
            specific=padded_specific,
            included=included,
            included_if_large=included_if_large,
            foreground=foreground,
            touches=in_use.reshape(n_factors, n_sources, -1, DOUBLES).any(axis=3),
            backgrounds=self.backgrounds,
        )


def single_source_components(variances: Floats) -> tuple[Floats, Floats]:
    """Return the loadings and specific variances of normals with these variances in one source."""
    return np.sqrt(variances)[None], np.zeros((1, len(variances)))


def label_counts(state: State, n_components: int) -> tuple[Indices, NDArray[np.uint8], Indices]:
    """Return the variants outside the null component, their components, and how many each component has."""
    index = np.flatnonzero(state.labels != 0)
    labels = state.labels[index]
    counts = np.bincount(labels, minlength=n_components)
    counts[0] = len(state.labels) - len(index)
    return index, labels, counts


def draw_log_weights(concentration: NDArray[Any], rng: np.random.Generator) -> Floats:
    """Return the logs of a Dirichlet draw, up to a constant.

    Gamma(a) is drawn as Gamma(a + 1) × U^(1/a) with U uniform, whose log does not underflow when a is small.
    """
    log_gamma = np.log(rng.standard_gamma(concentration + 1))
    return log_gamma - rng.standard_exponential(len(concentration)) / concentration


def draw_log_shares(concentration: NDArray[Any], rng: np.random.Generator) -> Floats:
    """Return the logs of Dirichlet draws, which sum to 1 along the last axis."""
    logs = draw_log_weights(concentration.ravel(), rng).reshape(concentration.shape)
    return logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)
