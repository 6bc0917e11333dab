"""The site update: one variant's posterior, given all the others.

The variant has one effect t_d in each source d, and the likelihood exp Σ_d (r_d t_d − ½ a_d t_d²).
Under component k of the prior, t_d = λ_dk u + e_d, with a factor u ~ N(0, 1) and e_d ~ N(0, ψ_dk). With
s_d = 1/(1 + ψ_d a_d), the factor's posterior has variance v = 1/(1 + Σ λ_d² a_d s_d) and mean ū = v Σ λ_d r_d s_d, and

    log B_k = ½ (Σ ψ_d r_d² s_d + ū²/v) + ½ log(v Π s_d)        t_d | u ~ N(s_d (λ_d u + ψ_d r_d), ψ_d s_d)

With one source this is the familiar update for a mixture of normals. Vectors run over components.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.kernels.jit import inline, kernel
from betahat.kernels.random import Stream, normal, uniform
from betahat.kernels.simd import DOUBLES, Vector, exp, largest, load, maximum, splat, sqrt, store, total

Array = NDArray[np.float64]


class Mixture(NamedTuple):
    """A prior as the kernels see it. Components are padded to whole vectors; component 0 is the background."""

    log_weights: Array
    loadings: Array
    """λ, (sources, components)."""
    specific: Array
    """ψ, (sources, components)."""
    included: Array
    """(sources, components): 1 where the component counts as an effect in the source."""
    foreground: Array
    """1 for each component but the background."""
    touches: NDArray[np.bool_]
    """(sources, vectors): whether any component in the vector has an effect in the source."""


class Site(NamedTuple):
    """One variant's likelihood, and scratch for its posterior."""

    a: Array
    r: Array
    mass: Array
    """Each component's posterior weight, up to a constant."""
    height: Array
    factor_mean: Array
    factor_variance: Array


@kernel
def empty_site(sources: int, components: int) -> Site:
    """Scratch for one variant at a time."""
    rows = np.zeros((4, components))
    return Site(np.zeros(sources), np.zeros(sources), rows[0], rows[1], rows[2], rows[3])


@inline
def weigh(site: Site, mixture: Mixture, odds: float) -> tuple[float, float]:
    """Fill in the site's posterior. `odds` adds to the log weight of all but the background.

    Returns the sum of the masses, and the log of the constant that they were divided by.
    """
    components = len(site.mass)
    peaks = splat(-np.inf)
    for k in range(0, components, DOUBLES):
        fit = pull = splat(0.0)
        precision = shrinkage = splat(1.0)
        for d in range(len(site.a)):
            if mixture.touches[d, k // DOUBLES]:
                loading, specific = (
                    load(mixture.loadings, d * components + k),
                    load(mixture.specific, d * components + k),
                )
                s = 1.0 / (1.0 + specific * site.a[d])
                shrinkage *= s
                precision += loading * loading * s * site.a[d]
                fit += specific * s * (site.r[d] * site.r[d])
                pull += loading * s * site.r[d]
        variance = 1.0 / precision
        mean = pull * variance
        exponent = load(mixture.log_weights, k) + load(mixture.foreground, k) * odds + 0.5 * (fit + pull * mean)
        peaks = maximum(peaks, exponent)
        store(site.mass, k, exponent)
        store(site.height, k, sqrt(shrinkage * variance))
        store(site.factor_mean, k, mean)
        store(site.factor_variance, k, variance)
    peak = largest(peaks)
    masses = splat(0.0)
    for k in range(0, components, DOUBLES):
        mass = exp(load(site.mass, k) - peak) * load(site.height, k)
        store(site.mass, k, mass)
        masses += mass
    return total(masses), peak


@inline
def _component_moments(site: Site, mixture: Mixture, d: int, k: int) -> tuple[Vector, Vector, Vector]:
    """E t_d, E t_d² and E u t_d under each of a vector of components."""
    at = d * len(site.mass) + k
    loading, specific = load(mixture.loadings, at), load(mixture.specific, at)
    factor, variance = load(site.factor_mean, k), load(site.factor_variance, k)
    s = 1.0 / (1.0 + specific * site.a[d])
    mean = s * (loading * factor + specific * site.r[d])
    carried = s * loading * variance
    return mean, mean * mean + s * (specific + loading * carried), mean * factor + carried


@inline
def moments(site: Site, mixture: Mixture, d: int, norm: float) -> tuple[float, float]:
    """E t_d and E t_d². `norm` is one over the sum of the masses."""
    first = second = splat(0.0)
    for k in range(0, len(site.mass), DOUBLES):
        if mixture.touches[d, k // DOUBLES]:
            mean, square, _ = _component_moments(site, mixture, d, k)
            first += load(site.mass, k) * mean
            second += load(site.mass, k) * square
    return total(first) * norm, total(second) * norm


@inline
def inclusion(site: Site, mixture: Mixture, d: int, norm: float) -> tuple[float, float]:
    """The probabilities of an effect in source d and of none, each exact when it is tiny."""
    present = absent = splat(0.0)
    for k in range(0, len(site.mass), DOUBLES):
        included = load(mixture.included, d * len(site.mass) + k)
        present += load(site.mass, k) * included
        absent += load(site.mass, k) * (1.0 - included)
    return total(present) * norm, total(absent) * norm


@inline
def _accumulate(sums: Array, at: int, vector: Vector) -> None:
    store(sums, at, load(sums, at) + vector)


@inline
def tally(site: Site, mixture: Mixture, norm: float, sums: Array) -> None:
    """Add what an M-step needs to `sums`. Its rows are, by component: φ, φ E u², then φ E t_d², φ E u t_d for each d."""
    components = len(site.mass)
    for k in range(0, components, DOUBLES):
        weight, factor = load(site.mass, k) * norm, load(site.factor_mean, k)
        _accumulate(sums, k, weight)
        _accumulate(sums, components + k, weight * (factor * factor + load(site.factor_variance, k)))
        for d in range(len(site.a)):
            if mixture.touches[d, k // DOUBLES]:
                _, square, product = _component_moments(site, mixture, d, k)
                _accumulate(sums, (2 + 2 * d) * components + k, weight * square)
                _accumulate(sums, (3 + 2 * d) * components + k, weight * product)


@inline
def draw_label(site: Site, mass: float, stream: Stream) -> int:
    """A component, with probability proportional to its mass."""
    left = uniform(stream) * mass
    for k in range(len(site.mass)):
        left -= site.mass[k]
        if left <= 0:
            return k
    return 0


@inline
def draw_factor(site: Site, k: int, stream: Stream) -> float:
    """The factor under component k."""
    return site.factor_mean[k] + math.sqrt(site.factor_variance[k]) * normal(stream)


@inline
def draw_effect(site: Site, mixture: Mixture, d: int, k: int, factor: float, stream: Stream) -> float:
    """t_d under component k, given the factor."""
    loading, specific = mixture.loadings[d, k], mixture.specific[d, k]
    if specific == 0:
        return loading * factor
    s = 1 / (1 + specific * site.a[d])
    return s * (loading * factor + specific * site.r[d]) + math.sqrt(specific * s) * normal(stream)
