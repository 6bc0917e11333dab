"""The site update: one variant's posterior, given all the others.

The variant has one effect t_d in each source d, and the likelihood exp Σ_d (r_d t_d − ½ a_d t_d²).
Under component k of the prior, t_d = λ_dk u + e_d, with a factor u ~ N(0, 1) and e_d ~ N(0, ψ_dk). With
s_d = 1/(1 + ψ_d a_d), the factor's posterior has variance v = 1/(1 + Σ λ_d² a_d s_d) and mean ū = v Σ λ_d r_d s_d, and

    log B_k = ½ (Σ ψ_d r_d² s_d + ū²/v) + ½ log(v Π s_d)        t_d | u ~ N(s_d (λ_d u + ψ_d r_d), ψ_d s_d)

With one source this is the familiar update for a mixture of normals. A component may have several factors, which
gives it any covariance, if ψ = 0 and Σ_d a_d λ_d λ'_d = 0 for each pair: they are then independent a posteriori.
Vectors run over components.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats
from betahat.kernels.jit import inline, kernel
from betahat.kernels.random import Stream, normal
from betahat.kernels.simd import (
    DOUBLES,
    Vector,
    aligned_zeros,
    erfc,
    exp,
    largest,
    load,
    maximum,
    splat,
    sqrt,
    store,
    total,
)


class Mixture(NamedTuple):
    """A prior as the kernels see it. Components are padded to whole vectors; component 0 is the null."""

    log_weights: Floats
    loadings: Floats
    """λ, (factors, sources, components)."""
    specific: Floats
    """ψ, (sources, components)."""
    included: Floats
    """(sources, components): the probability that the component counts as an effect in the source."""
    included_if_large: Floats
    """That probability in source 0 for a thin background, whose effects count only if they are detectable."""
    foreground: Floats
    """1 for each component but the null."""
    touches: NDArray[np.bool_]
    """(factors, sources, vectors): whether any of the vector has that loading or, at factor 0, any effect."""
    backgrounds: int
    """How many of the leading components, the null among them, are too small to count as an effect."""


class Site(NamedTuple):
    """One variant's likelihood, and scratch for its posterior."""

    a: Floats
    """(sources,): the likelihood's precision."""
    r: Floats
    """(sources,): the likelihood's score at t = 0."""
    mass: Floats
    """Each component's posterior weight, up to a constant."""
    height: Floats
    """Each component's √(v Π s_d), the factor of B_k outside the exponential."""
    factor_mean: Floats
    factor_variance: Floats
    """(factors, components), as are the means."""
    factors: Floats
    """A draw of the factors."""


@kernel
def empty_site(factors: int, sources: int, components: int) -> Site:
    """Scratch for one variant at a time."""
    rows = aligned_zeros((2 + 2 * factors) * components, np.float64).reshape(-1, components)
    means, variances = rows[2 : 2 + factors], rows[2 + factors :]
    return Site(np.zeros(sources), np.zeros(sources), rows[0], rows[1], means, variances, np.zeros(factors))


@inline
def _parts(site: Site, mixture: Mixture, f: int, d: int, k: int) -> tuple[Vector, Vector, Vector]:
    """λ, ψ and s for a vector of components."""
    components = len(site.mass)
    specific = load(mixture.specific, d * components + k)
    return load(mixture.loadings, (f * len(site.a) + d) * components + k), specific, 1.0 / (1.0 + specific * site.a[d])


@inline
def weigh(site: Site, mixture: Mixture, odds: float) -> tuple[float, float]:
    """Fill in the site's posterior. `odds` adds to the log weight of all but the null.

    Returns the sum of the masses, and the log of the constant that they were divided by.
    """
    components = len(site.mass)
    peaks = splat(-np.inf)
    for k in range(0, components, DOUBLES):
        fit = splat(0.0)
        shrinkage = splat(1.0)
        for f in range(len(site.factors)):
            pull = splat(0.0)
            precision = splat(1.0)
            for d in range(len(site.a)):
                if mixture.touches[f, d, k // DOUBLES] and site.a[d] > 0:
                    loading, specific, s = _parts(site, mixture, f, d, k)
                    shrinkage *= s
                    precision += loading * loading * s * site.a[d]
                    fit += specific * s * (site.r[d] * site.r[d])
                    pull += loading * s * site.r[d]
            variance = 1.0 / precision
            fit += pull * pull * variance
            shrinkage *= variance
            store(site.factor_mean, f * components + k, pull * variance)
            store(site.factor_variance, f * components + k, variance)
        exponent = load(mixture.log_weights, k) + load(mixture.foreground, k) * odds + 0.5 * fit
        peaks = maximum(peaks, exponent)
        store(site.mass, k, exponent)
        store(site.height, k, sqrt(shrinkage))
    peak = largest(peaks)
    masses = splat(0.0)
    for k in range(0, components, DOUBLES):
        mass = exp(load(site.mass, k) - peak) * load(site.height, k)
        store(site.mass, k, mass)
        masses += mass
    return total(masses), peak


@inline
def _component_moments(site: Site, mixture: Mixture, d: int, k: int) -> tuple[Vector, Vector, Vector]:
    """E t_d, E t_d² and, for the first factor, E u t_d, under each of a vector of components."""
    loading, specific, s = _parts(site, mixture, 0, d, k)
    factor = load(site.factor_mean, k)
    carried = s * loading * load(site.factor_variance, k)
    mean = s * (loading * factor + specific * site.r[d])
    variance = s * (specific + loading * carried)
    for f in range(1, len(site.factors)):
        if mixture.touches[f, d, k // DOUBLES]:
            loading = _parts(site, mixture, f, d, k)[0]
            at = f * len(site.mass) + k
            mean += loading * load(site.factor_mean, at)
            variance += loading * loading * load(site.factor_variance, at)
    return mean, mean * mean + variance, mean * factor + carried


@inline
def moments(site: Site, mixture: Mixture, d: int, norm: float) -> tuple[float, float]:
    """E t_d and E t_d². `norm` is one over the sum of the masses."""
    first = second = splat(0.0)
    for k in range(0, len(site.mass), DOUBLES):
        if mixture.touches[0, d, k // DOUBLES]:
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
def large_background(site: Site, mixture: Mixture, least: float) -> float:
    """The mass with which a thin background gives source 0 an effect that counts, for being beyond ±`least`."""
    loading = load(mixture.loadings, 0)  # The backgrounds are all in the first vector.
    mean = loading * load(site.factor_mean, 0)
    steepness = 1.0 / sqrt(2.0 * loading * loading * load(site.factor_variance, 0) + 1e-100)
    beyond = erfc((least - mean) * steepness) + erfc((least + mean) * steepness)
    return total(load(site.mass, 0) * load(mixture.included_if_large, 0) * beyond) / 2


@inline
def _accumulate(sums: Floats, at: int, vector: Vector) -> None:
    store(sums, at, load(sums, at) + vector)


@inline
def tally(site: Site, mixture: Mixture, norm: float, sums: Floats) -> None:
    """Add to `sums` what an M-step needs. By component, its rows are φ, φ E u², then φ E t_d², φ E u t_d for each d."""
    components = len(site.mass)
    for k in range(0, components, DOUBLES):
        weight = load(site.mass, k) * norm
        factor = load(site.factor_mean, k)
        _accumulate(sums, k, weight)
        _accumulate(sums, components + k, weight * (factor * factor + load(site.factor_variance, k)))
        for d in range(len(site.a)):
            if mixture.touches[0, d, k // DOUBLES]:
                _, square, product = _component_moments(site, mixture, d, k)
                _accumulate(sums, (2 + 2 * d) * components + k, weight * square)
                _accumulate(sums, (3 + 2 * d) * components + k, weight * product)


@inline
def draw_label(site: Site, mass: float, chance: float) -> int:
    """A component, for a uniform draw. `mass` is the sum of the masses."""
    left = (1 - chance) * mass
    for k in range(len(site.mass)):
        left -= site.mass[k]
        if left <= 0:
            return k
    return 0


@inline
def _deviation(mean: float, variance: float, stream: Stream) -> float:
    """A normal error that takes its orientation from the mean, so that the choice of allele changes no chain."""
    return math.copysign(math.sqrt(variance), mean) * normal(stream)


@inline
def draw_factors(site: Site, k: int, stream: Stream) -> None:
    """Set `site.factors` under component k."""
    for f in range(len(site.factors)):
        mean = site.factor_mean[f, k]
        site.factors[f] = mean + _deviation(mean, site.factor_variance[f, k], stream)


@inline
def draw_effect(site: Site, mixture: Mixture, d: int, k: int, stream: Stream) -> float:
    """t_d under component k, given the factors."""
    common = 0.0
    specific = mixture.specific[d, k]
    for f in range(len(site.factors)):
        common += mixture.loadings[f, d, k] * site.factors[f]
    if specific == 0:
        return common
    s = 1 / (1 + specific * site.a[d])
    mean = s * (common + specific * site.r[d])
    return mean + _deviation(mean, specific * s, stream)
