"""The liability scale: a binary or ordinal trait read as a thresholded standard normal variable.

K is the prevalence, P the share of cases in the sample, τ = Φ⁻¹(1 − K) the threshold, and φ the normal density.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import NormalDist
from typing import Literal

from betahat.arguments import check_number
from betahat.errors import InputError

Link = Literal["auto", "linear", "probit"]
"""Whether a fit takes case status as a number, or as a liability past its threshold, or lets the data decide."""

_NORMAL = NormalDist()


def check_prevalence(prevalence: float) -> None:
    """Refuse a prevalence that is not a proportion."""
    check_number("prevalence", prevalence)
    if not 0 < prevalence < 1:
        raise InputError(f"prevalence: found {prevalence:g}, expected a proportion such as 0.01 for 1%")


def _threshold(prevalence: float) -> float:
    check_prevalence(prevalence)
    return -_NORMAL.inv_cdf(prevalence)


def liability_factor(prevalence: float, case_share: float = 0.5) -> float:
    """Return the factor that takes h² from the observed scale to the liability scale.

    It is K²(1 − K)²/(P(1 − P) φ(τ)²) (Lee et al. 2011). Give the true P if h² was estimated with the total sample
    size, and ½ if with the effective one.
    """
    density = _NORMAL.pdf(_threshold(prevalence))
    return (prevalence * (1 - prevalence) / density) ** 2 / (case_share * (1 - case_share))


def ordinal_factor(scores: Sequence[float], shares: Sequence[float]) -> float:
    """Return `liability_factor` for an ordinal trait in an unascertained sample (Gianola 1979).

    The trait takes the increasing `scores` s_k in these `shares` of the sample, which may be counts. The factor is
    Var(y)/(Σ (s_{k+1} − s_k) φ(τ_k))², where τ_k is the threshold above score k.
    """
    steps = [high - low for low, high in pairwise(scores)]
    if len(scores) != len(shares) or not steps or min(steps) <= 0 or min(shares) <= 0:
        raise InputError("an ordinal trait needs two or more increasing scores, each with a share above 0")
    weights = [share / sum(shares) for share in shares]
    mean = math.fsum(weight * score for weight, score in zip(weights, scores, strict=True))
    variance = math.fsum(weight * (score - mean) ** 2 for weight, score in zip(weights, scores, strict=True))
    densities = [_NORMAL.pdf(_NORMAL.inv_cdf(below)) for below in accumulate(weights[:-1])]
    covariance = math.fsum(step * density for step, density in zip(steps, densities, strict=True))
    return variance / covariance**2


def liability_r2(observed: float, prevalence: float, case_share: float) -> float:
    """Convert a score's R² with case status to the liability scale, correcting for ascertainment (Lee et al. 2012).

    The result is CR²/(1 + Cd(d − τ)R²), capped at 1. C is `liability_factor`, and d = φ(τ)(P − K)/(K(1 − K)) is the
    shift in mean liability that ascertainment causes.
    """
    threshold = _threshold(prevalence)
    shift = _NORMAL.pdf(threshold) / prevalence * (case_share - prevalence) / (1 - prevalence)
    scaled = liability_factor(prevalence, case_share) * observed
    return scaled / max(1 + scaled * shift * (shift - threshold), scaled)
