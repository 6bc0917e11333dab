"""This module holds the joint model's parameters for how effects carry over between sources, with their priors.

A shared effect of variance 1 is A_d (cos θ_d · u + sin θ_d · e_d) in source d, with u and each e_d standard normal.

    A_d    the amplitude: how large the common effects are in source d
    θ_d    the angle: the shared effects in sources d and d' have the correlation cos θ_d cos θ_d'
    ρ      the shared fraction: how many of the studies' common effects source 0 has too

The likelihood depends on A and θ through the loading λ = A cos θ and the specific standard deviation s = A sin θ.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from betahat.stats.slice_sampling import slice_draw

LEAST_ANGLE = 1e-3
"""θ stays this far from 0 and π, because the moves divide by sin θ."""
LOG_AMPLITUDE_RANGE = (-8.0, 8.0)
"""The bounds of log A."""
SHARED_FRACTION_RANGE = (1e-4, 1 - 1e-6)
"""The bounds of ρ."""
_SCALE_SD = 0.02
"""The greatest of the studies' log A is N(0, this²). Were it freer, it would trade off against the effects' sizes."""
_STARTING_ANGLE = 0.3
"""The θ of a signed source when a fit starts."""
_STARTING_SHARED_FRACTION = 0.5
"""ρ when a fit starts."""
_ROOT_2PI = math.sqrt(2 * math.pi)


class SourceDesign(NamedTuple):
    """What the joint prior needs to know about a source."""

    n_samples: float
    signed: bool = True
    """Whether the source gives directions of effect. If not, its signs are arbitrary between loci and θ is π/2."""
    size_known: bool = True
    """Whether the source states its sample size. If not, `n_samples` is a guess and A may be far from the others'."""


def _normal_density(x: float, sd: float) -> float:
    z = x / sd
    return math.exp(-0.5 * z * z) / (sd * _ROOT_2PI)


def log_amplitude_ratio_prior(log_ratio: float, size_known: bool) -> float:
    """Return the log prior density of log(A_d/A_0).

        0.45 N(0, 0.1²) + 0.25 N(0, 0.3²) + 0.3 Uniform(−4, 0)        if the sample size is known
        0.7 N(0, 1) + 0.3 Uniform(−4, 0)                              if it is not

    The normals are for a study of the same trait, and the uniform is for a study of little relevance. Large ratios must
    be improbable, or a study's own signals could pass for shared ones that are too small for source 0 to refute.
    """
    if size_known:
        same_trait = 0.45 * _normal_density(log_ratio, 0.1) + 0.25 * _normal_density(log_ratio, 0.3)
    else:
        same_trait = 0.7 * _normal_density(log_ratio, 1.0)
    other_trait = 0.3 / 4 if -4 < log_ratio < 0 else 0.0
    return math.log(same_trait + other_trait + 1e-300)


def log_angle_prior(angle: float, widest: float, near_zero: float) -> float:
    """Return the log prior density of θ: |N(0, 0.1²)| with probability `near_zero`, or else Uniform(0, `widest`)."""
    return math.log(2 * near_zero * _normal_density(angle, 0.1) + (1 - near_zero) / widest)


def log_shared_fraction_prior(shared_fraction: float, correlation: float) -> float:
    """Return the log prior density of ρ: Beta(200, 1) with probability 0.7 × correlation⁸, or else uniform.

    The Beta is for a study of the same trait. Its weight falls steeply with the `correlation` of the shared effects,
    or a study's own signals could all pass for shared ones that are too small for source 0 to refute.
    """
    same_trait = 0.7 * correlation**8
    return math.log(same_trait * 200 * shared_fraction**199 + 1 - same_trait)


def _best_correlation(cosines: list[float]) -> float:
    return cosines[0] * max(cosines[1:])


class CrossSourceParameters:
    """Each source's log A and θ, and the shared fraction ρ.

    With only two sources, u is defined as the effect in the second. That source then has A = 1 and θ = 0, and the first
    source's parameters describe the pair.
    """

    def __init__(self, designs: Sequence[SourceDesign]) -> None:
        self.designs = designs
        self.two_sources = len(designs) == 2
        self.signed = np.array([designs[1].signed, True] if self.two_sources else [each.signed for each in designs])
        self.log_amplitude = np.zeros(len(designs))
        self.angle = np.where(self.signed, _STARTING_ANGLE, math.pi / 2)
        if self.two_sources:
            self.angle[1] = 0.0
        self.shared_fraction = _STARTING_SHARED_FRACTION

    @property
    def n_free(self) -> int:
        """The number of leading sources whose A and θ are learnt."""
        return 1 if self.two_sources else len(self.designs)

    def of_source(self, d: int) -> tuple[float, float, float]:
        """Return source d's λ and s, and ρ."""
        amplitude = math.exp(self.log_amplitude[d])
        return amplitude * math.cos(self.angle[d]), amplitude * math.sin(self.angle[d]), self.shared_fraction

    def best_correlation(self) -> float:
        """Return max_d |cos θ_0 cos θ_d|, the correlation of source 0's shared effects with the closest study's."""
        return _best_correlation(self._cosines())

    def _cosines(self) -> list[float]:
        return [abs(math.cos(angle)) for angle in self.angle.tolist()]

    def _log_amplitude_prior(self, d: int, log_amplitude: float) -> float:
        """Return the terms of the amplitudes' log prior that involve source d."""
        first, *of_studies = self.log_amplitude.tolist()
        if d == 0:
            pairs = zip(of_studies, self.designs[1:], strict=True)
            return sum(log_amplitude_ratio_prior(own - log_amplitude, study.size_known) for own, study in pairs)
        of_studies[d - 1] = log_amplitude
        of_scale = -0.5 * (max(of_studies) / _SCALE_SD) ** 2
        return of_scale + log_amplitude_ratio_prior(log_amplitude - first, self.designs[d].size_known)

    def draw(
        self,
        d: int,
        log_likelihood: Callable[[float, float, float], float],
        n_shared: int,
        n_studies_only: int,
        rng: np.random.Generator,
    ) -> None:
        """Slice-sample source d's log A and θ in turn, and for source 0 also ρ.

        `log_likelihood` takes λ, s and ρ. The two counts are the numbers of variants with each of those patterns.
        """
        log_amplitude = float(self.log_amplitude[d])
        angle = float(self.angle[d])
        fraction = self.shared_fraction
        cosines = self._cosines()
        # With more than two sources, θ_0 ≤ π/2 settles the sign of u.
        widest, near_zero = (math.pi, 0.5) if d > 0 or self.two_sources else (math.pi / 2, 0.8)

        def polar_log_likelihood(log_amplitude: float, angle: float, fraction: float) -> float:
            amplitude = math.exp(log_amplitude)
            return log_likelihood(amplitude * math.cos(angle), amplitude * math.sin(angle), fraction)

        def of_log_amplitude(value: float) -> float:
            return polar_log_likelihood(value, angle, fraction) + self._log_amplitude_prior(d, value)

        def of_angle(value: float) -> float:
            cosines[d] = abs(math.cos(value))
            log_density = polar_log_likelihood(log_amplitude, value, fraction)
            log_density += log_shared_fraction_prior(fraction, _best_correlation(cosines))
            return log_density + log_angle_prior(value, widest, near_zero)

        def of_fraction(value: float) -> float:
            log_density = polar_log_likelihood(log_amplitude, angle, value)
            log_density += log_shared_fraction_prior(value, correlation)
            return log_density + n_shared * math.log(value) + n_studies_only * math.log1p(-value)

        log_amplitude = slice_draw(of_log_amplitude, log_amplitude, *LOG_AMPLITUDE_RANGE, rng)
        self.log_amplitude[d] = log_amplitude
        if self.signed[d]:
            angle = slice_draw(of_angle, angle, LEAST_ANGLE, min(widest, math.pi - LEAST_ANGLE), rng)
            self.angle[d] = angle
        if d == 0:
            correlation = self.best_correlation()
            self.shared_fraction = slice_draw(of_fraction, fraction, *SHARED_FRACTION_RANGE, rng)
