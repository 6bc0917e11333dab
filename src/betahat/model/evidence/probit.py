"""This module is the probit link: a sample is a case if its latent liability is positive.

The liabilities are drawn as by Albert and Chib (1993), and take the trait's place in the cohort's likelihood. Given
them, the intercept, the background's share of the variance and the size of the effects can hardly move, least of all
when cases are few. So those are also drawn with the liabilities integrated out, and the background's mean is estimated
without them.
"""

import math
from dataclasses import dataclass, fields
from statistics import NormalDist

import numpy as np
from scipy import special

from betahat.arrays import Floats
from betahat.kernels.blocks import Blocks
from betahat.kernels.sweep import Totals
from betahat.model.evidence.cohort import LOG_2PI, CohortLikelihood, CohortSource
from betahat.model.evidence.polygenic import Polygenic
from betahat.model.evidence.source import Rescaling
from betahat.stats.slice_sampling import slice_draw, slice_draw_nearby

PROBIT_NOISE = 0.5
"""The variance of noise and background together. A liability's scale is arbitrary, and this one suits the priors."""
_INTERCEPT_INTERVAL = 10
"""The slice sampler for the intercept starts from an interval that is this many standard errors wide."""


def _inverse_mills_ratio(x: Floats) -> Floats:
    """Return φ(x)/Φ(x), which is the slope of log Φ, and the mean of a standard normal that exceeds −x."""
    return np.exp(-0.5 * (x**2 + LOG_2PI) - special.log_ndtr(x))


@dataclass(frozen=True, eq=False)
class ProbitSource(CohortSource):
    """A case-control cohort. Its effects are reported in standard deviations of the noise and background together."""

    probit = True

    @classmethod
    def of(cls, linear: CohortSource) -> "ProbitSource":
        """Convert the source of a case-control cohort under the linear link."""
        values = {field.name: getattr(linear, field.name) for field in fields(linear)}
        values["unit"] = PROBIT_NOISE**-0.5
        return cls(**values)

    @property
    def information(self) -> float:
        """With a share P of cases, a status holds φ(Φ⁻¹(P))²/(P(1 − P)) of the information in a measured liability."""
        case_share = float(self.cohort.phenotype.mean())
        normal = NormalDist()
        return normal.pdf(normal.inv_cdf(case_share)) ** 2 / (case_share * (1 - case_share))

    @property
    def sensitivity(self) -> float:
        """The effects are on the liability, but `z` is that of the 0/1 trait."""
        return math.sqrt(self.information / PROBIT_NOISE)

    def likelihood(self, blocks: Blocks, totals: Totals, source_index: int) -> "ProbitLikelihood":
        return ProbitLikelihood(self, blocks, totals)


class ProbitLikelihood(CohortLikelihood):
    """One chain's liabilities. They are held as `covariate_effects` @ `basis` + `trait`."""

    fixed_total = PROBIT_NOISE
    _alpha: Floats
    """The last draw's estimate of the background's α."""

    def __init__(self, source: CohortSource, blocks: Blocks, totals: Totals) -> None:
        super().__init__(source, blocks, totals)
        self.signs = self.genotypes.to_lanes(2 * source.cohort.phenotype - 1)
        """This is 1 for a case, −1 for a control, and 0 in an unused lane."""
        intercept = special.ndtri(source.cohort.phenotype.mean()) / source.unit
        self.covariate_effects = self.basis @ (intercept * self.genotypes.mask)
        self.update_noise(None)

    def _log_likelihood(self, predicted: Floats, variance: float) -> float:
        """Return Σ log Φ(± predicted/√variance), in which the liabilities are integrated out."""
        return float(special.log_ndtr(self.signs * predicted / math.sqrt(variance)) @ self.genotypes.mask)

    def expected_log_likelihood(self, effects: Floats) -> float:
        predicted = self.covariate_effects @ self.basis + self.baseline - self.residual
        at_means = self._log_likelihood(predicted, self.noise)
        return at_means - 0.5 * float(self.totals.variance_term[0].sum()) / self.noise

    def update_noise(self, rng: np.random.Generator | None, rescale: Rescaling | None = None) -> None:
        """Draw the liabilities, the covariates' effects and the background or, with no generator, take their means."""
        fitted = self.baseline - self.residual
        if rng is None:
            self._set_liabilities(self.covariate_effects @ self.basis + fitted, None)
        else:
            predicted = self._draw_predictions(fitted, rng)
            if rescale:
                self._rescale(predicted, fitted, rescale)
            self._set_liabilities(predicted, rng)
        if self.polygenic and rng:
            self._draw_background(self.polygenic, fitted, rng)
        else:
            self.baseline[:] = self.trait
            self.residual[:] = self.trait - fitted

    def _draw_predictions(self, fitted: Floats, rng: np.random.Generator) -> Floats:
        """Draw the mean of each liability given `fitted` = Xt, by adding the covariates and the background to it."""
        predicted = rng.normal(self.covariate_effects, math.sqrt(self.noise)) @ self.basis + fitted
        if not (polygenic := self.polygenic):
            return predicted + self._draw_intercept_shift(predicted, rng)
        polygenic.fitted[:] = polygenic.kinship.rotate(fitted)
        excess, rotated_excess = self._draw_background_share(polygenic, predicted, rng)
        predicted += excess
        predicted += self._draw_intercept_shift(predicted, rng)
        score = polygenic.kinship.rotate(self._score(predicted, self.noise))
        self._alpha = polygenic.alpha_given_excess(rotated_excess, score, self.source.information / PROBIT_NOISE)
        return predicted

    def _rescale(self, predicted: Floats, fitted: Floats, rescale: Rescaling) -> None:
        """Multiply the effects by one number, and change the `fitted` Xt and the `predicted` liabilities to match."""
        others = predicted - fitted
        multiplier = rescale(lambda times: self._log_likelihood(others + times * fitted, self.noise))
        fitted *= multiplier
        predicted[:] = others + fitted
        if self.polygenic:
            self.polygenic.fitted *= multiplier

    def _score(self, predicted: Floats, variance: float) -> Floats:
        """Return the gradient of `_log_likelihood`."""
        steepness = self.signs / math.sqrt(variance)
        return steepness * _inverse_mills_ratio(steepness * predicted)

    def record(self) -> None:
        if self.polygenic:
            self.polygenic.record(self._alpha)

    def _draw_background_share(
        self, polygenic: Polygenic, predicted: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Draw the background's excess and then its share w. Return the excess at the new w, as it is and rotated.

        The rotated excess is √w z, with z ~ N(0, e) and e = T(d − min d). Let g be the score with no background, and I
        the variance of that score. Then z has a posterior mean near √w e g/(1 + eI/2). The move holds z's departure
        from that mean fixed, so it only shifts z, and its Jacobian is 1.
        """
        kinship = polygenic.kinship
        old_root = math.sqrt(polygenic.share)
        e = PROBIT_NOISE * (kinship.values - kinship.values[-1])
        z = polygenic.draw_excess(rng) / old_root
        score = self._score(predicted, PROBIT_NOISE)
        damped_score = kinship.rotate(score) / (1 + e * (score @ score) / (2 * self.degrees_of_freedom))

        z_in_samples = kinship.rotate_back(z)
        slope_in_samples = kinship.rotate_back(e * damped_score)
        prior_linear = float(z @ damped_score)
        prior_quadratic = float(e @ damped_score**2)

        def excess(root: float) -> Floats:
            return root * (z_in_samples + (root - old_root) * slope_in_samples)

        def log_density(root: float) -> float:
            step = root - old_root
            least_variance = PROBIT_NOISE * (1 + root**2 * (kinship.values[-1] - 1))
            log_likelihood = self._log_likelihood(predicted + excess(root), least_variance)
            return log_likelihood - step * prior_linear - 0.5 * step**2 * prior_quadratic

        root = slice_draw(log_density, old_root, *polygenic.root_share_range(), rng)
        polygenic.share = root**2
        self._set_noise(polygenic)
        return excess(root), root * (z + (root - old_root) * e * damped_score)

    def _draw_intercept_shift(self, predicted: Floats, rng: np.random.Generator) -> float:
        """Draw a change of the intercept."""
        width = _INTERCEPT_INTERVAL / math.sqrt(self.source.size[0] * self.source.information)
        return slice_draw_nearby(lambda shift: self._log_likelihood(predicted + shift, self.noise), width, rng)

    def _set_liabilities(self, predicted: Floats, rng: np.random.Generator | None) -> None:
        """Draw each liability from a normal about its prediction that is truncated at 0, or take the mean of that."""
        sd = math.sqrt(self.noise)
        margin = self.signs * predicted / sd
        if rng is None:
            error = _inverse_mills_ratio(margin)
        else:  # This is −Φ⁻¹(U Φ(margin)) for a uniform U, computed in logs so that it holds far into the tail.
            error = -special.ndtri_exp(special.log_ndtr(margin) - rng.exponential(size=len(margin)))
        liability = self.signs * (margin + error) * sd
        self.covariate_effects[:] = self.basis @ liability
        self.trait[:] = self.project(liability)
        if self.polygenic:
            self.polygenic.trait[:] = self.polygenic.kinship.rotate(self.trait)

    def _unadjusted_trait(self) -> Floats:
        return (self.covariate_effects @ self.basis + self.trait)[self.genotypes.lanes]

    def extrapolated_arrays(self) -> list[Floats]:
        return [self.residual, self.baseline, self.covariate_effects]
