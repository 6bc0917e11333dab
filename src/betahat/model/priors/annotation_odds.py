"""This module gives each variant its own probability of an effect and its own size of effect.

With q̄ the probability of any effect under the prior's own weights, the polygenic background included, variant j has

    q_j = x_j / (1 + x_j⁴)^¼        x_j = exp(c + η_j)        c such that the mean of q_j is q̄

and its effect's variance is multiplied by exp(ζ_j). So q_j is proportional to exp(η_j) until it nears 1, and η only
moves effects from some variants to others. That leaves the prior to learn how many there are, just as it does with no
annotations: the number of effects is the sufficient statistic for c, and its expectation is orthogonal to η.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from betahat.arrays import Floats
from betahat.model.priors.odds import PriorOdds
from betahat.model.priors.prior import Prior

_LEVELS = np.linspace(-10, 10, 641)
"""η is rounded to these values, so that sums over variants are sums over levels."""
_MOST_LOG_SIZE = 3.0
"""ζ lies no further than this from its mean."""
_INTERCEPT_RANGE = (-60.0, 60.0)
_LOG_ODDS_RANGE = (-40.0, 20.0)
"""The prior's own log odds are taken to lie in this range, within which there is always a c."""


@dataclass(frozen=True, eq=False)
class VariantPriors:
    """What tells one variant's prior from another's. It is fixed during a fit, and all chains share it.

    Attributes:
        level: The number of each variant's η among the levels.
        counts: The number of variants at each level.
        sd: Each variant's exp(ζ/2), scaled to leave the expected sum of squared effects as it was.
    """

    level: NDArray[np.uint16]
    counts: Floats
    sd: NDArray[np.float32]

    @classmethod
    def of(cls, log_chance: Floats, log_size: Floats) -> "VariantPriors":
        """Make the priors from each variant's η and ζ, whose means do not matter."""
        centred = (log_chance - log_chance.mean()).clip(_LEVELS[0], _LEVELS[-1])
        level = ((centred - _LEVELS[0]) / (_LEVELS[1] - _LEVELS[0])).round().astype(np.uint16)
        size = np.exp((log_size - log_size.mean()).clip(-_MOST_LOG_SIZE, _MOST_LOG_SIZE))
        size /= np.average(size, weights=np.exp(centred))
        return cls(level, np.bincount(level, minlength=len(_LEVELS)).astype(float), np.sqrt(size).astype(np.float32))

    def log_odds(self, overall: float) -> Floats:
        """Return the logit of q at each level, given the logit of q̄."""

        def at(intercept: float) -> Floats:
            log_q = log_expit(4 * (intercept + _LEVELS)) / 4
            return log_q - np.log(-np.expm1(log_q))

        def excess(intercept: float) -> float:
            logits = at(intercept)
            return np.log((self.counts @ expit(logits)) / (self.counts @ expit(-logits))) - overall

        return at(scipy.optimize.brentq(excess, *_INTERCEPT_RANGE))  # SciPy imports this slow module on first use.


def overall_log_odds(prior: Prior) -> float:
    """Return the log odds of any effect under the prior's own weights."""
    return float(np.clip(np.logaddexp.reduce(prior.log_weights[1:]) - prior.log_weights[0], *_LOG_ODDS_RANGE))


class AnnotationOdds(PriorOdds):
    """The odds that turn the prior's q̄ into each variant's q_j. They follow the prior, and have nothing to learn."""

    def __init__(self, variant_priors: VariantPriors, prior: Prior) -> None:
        self.variant_priors = variant_priors
        self.prior = prior

    def odds(self) -> Floats:
        overall = overall_log_odds(self.prior)
        return (self.variant_priors.log_odds(overall) - overall).take(self.variant_priors.level)

    def update(self, included: Floats, prior: Prior, rng: np.random.Generator | None) -> None:
        pass

    def log_normaliser(self, prior: Prior) -> float:
        overall = overall_log_odds(prior)
        by_level = np.logaddexp(0, self.variant_priors.log_odds(overall)) - np.logaddexp(0, overall)
        return float(self.variant_priors.counts @ by_level)

    def extrapolated_arrays(self) -> list[Floats]:
        return []

    def describe(self) -> dict[str, Any]:
        return {}
