"""This module is the joint model's prior, for a variant's effects in several sources that may or may not agree.

Source 0 is the one whose effects are reported, usually a cohort, and the others are studies. A variant has no effect,
or an effect of variance c in one of these patterns, with u and each e_d standard normal:

    shared          t_d = √c A_d (cos θ_d · u + sin θ_d · e_d) in every source d
    studies only    the same, but with no effect in source 0
    unseen          the same in the studies, and t_0 = ρ √c A_0 cos θ_0 · u
    private to d    t_d = √c e_d, and no effect elsewhere

The effects of the first three patterns are *common* to the studies, and a fraction ρ of them are shared. So ρ = 1 with
θ = 0 throughout is a fixed-effect meta-analysis.

The unseen pattern replaces the first two when c is small. A small cohort cannot tell whether it shares a small effect,
and tens of thousands of labels sampled from the prior alone would stop ρ from mixing. So source 0 gets the mean of such
an effect, and its own polygenic background takes the rest. The studies' polygenic background is unseen too.

`joint_components` lists the components, and `joint_parameters` holds A, θ and ρ with their priors.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.kernels.state import State
from betahat.model.evidence.likelihood import Likelihood, ScaledParts
from betahat.model.priors.effect_sizes import SIZE_CONCENTRATION, EffectShare
from betahat.model.priors.frequency import FrequencyDependence
from betahat.model.priors.joint_components import NO_GROUP, SHARED, STUDIES_ONLY, UNSEEN, Components
from betahat.model.priors.joint_parameters import CrossSourceParameters, SourceDesign
from betahat.model.priors.prior import ExpectedSums, Prior, draw_log_shares, label_counts
from betahat.model.priors.thin_background import ThinBackground
from betahat.stats.slice_sampling import slice_draw

LOG_SCALE_RANGE = (-4.0, 4.0)
"""The bounds of the log of the learnt multiplier of all standard deviations. Its prior is flat between them."""
_CENTRED_SIGNAL = 4.0
"""From this n × variance a source measures an effect well, so that a move mixes best if it holds the effect fixed."""
_MOST_TURNS = 8
"""The studies take turns to have their parameters drawn, and each has a turn at least once in this many sweeps."""
_PSEUDOCOUNT = 1e-3
"""This is added to each component's count, so that the reported correlations exist even with no effects."""


class _NonNull(NamedTuple):
    """The variants outside the null component."""

    variants: Indices
    labels: NDArray[np.uint8]
    sd: Floats
    """Each variant's `State.prior_sd` times the √c of its component."""
    n_shared: int
    n_studies_only: int


class JointPrior(Prior):
    """The prior on a variant's effects in all the sources.

    Args:
        designs: What is known about each source.
        table: The components.
        shares: For each group of components, the share of the variants that are in it.
        thin: The thin polygenic backgrounds, which are components 1, 2 and so on.
        learns_scale: Whether all variances are multiplied by one learnt number, as in BVSR.
        frequency: The dependence of the variances on allele frequency, if it is learnt.
    """

    def __init__(
        self,
        designs: Sequence[SourceDesign],
        table: Components,
        shares: Sequence[EffectShare],
        thin: Sequence[ThinBackground] = (),
        *,
        learns_scale: bool = False,
        frequency: FrequencyDependence | None = None,
    ) -> None:
        self.designs = designs
        self.table = table
        self.shares = shares
        self.thin = thin
        self.learns_scale = learns_scale
        self.frequency = frequency
        self.backgrounds = 1 + len(thin)

        source_index = np.arange(len(designs))[:, None]
        in_studies = np.isin(table.pattern, (STUDIES_ONLY, UNSEEN)) & (source_index > 0)
        self.is_common = (table.pattern == SHARED) | in_studies
        """(sources, components): whether the source has the component's effect as √c A (cos θ · u + sin θ · e)."""
        self.is_private = table.pattern == source_index
        """(sources, components): whether the component's effect is private to the source."""
        self.is_unseen = table.pattern == UNSEEN
        self.groups = [np.flatnonzero(table.group == group) for group in np.unique(table.group) if group != NO_GROUP]

        self.cross_source = CrossSourceParameters(designs)
        self.log_scale = np.zeros(1)
        self.log_weights = np.zeros(len(table.variance))
        starting_weights = [
            share.starting_weights(np.unique(table.variance[group]))
            for share, group in zip(shares, self.groups, strict=True)
        ]
        self._set_weights(0.0, starting_weights)

        self.counts = self.weights()
        """The number of variants in each component at the last update, up to a constant."""
        self.integrated_variance = 0.0
        """The variance of source 0's polygenic background, if its likelihood integrates one out."""
        self.n_draws = 0

    def _set_weights(self, log_undetectable: float, by_group: Sequence[Floats]) -> None:
        """Set the weights, given the log weights of no detectable effect and of each variance in each group."""
        densities = [background.density for background in self.thin]
        self.log_weights[: self.backgrounds] = log_undetectable + np.log([1 - sum(densities), *densities])
        for group, log_weights in zip(self.groups, by_group, strict=True):
            self.log_weights[group] = log_weights[self.table.variance_index[group]]
        self.log_weights[self.table.pattern == SHARED] += math.log(self.cross_source.shared_fraction)
        self.log_weights[self.table.pattern == STUDIES_ONLY] += math.log1p(-self.cross_source.shared_fraction)

    def variances(self) -> Floats:
        """Return each component's variance c."""
        variances = self.table.variance * math.exp(2 * self.log_scale[0])
        variances[1 : self.backgrounds] = [background.sd**2 for background in self.thin]
        return variances

    def _unit_components(self) -> tuple[Floats, Floats]:
        """Return the loadings and the specific variances that the components would have at c = 1."""
        parameters = self.cross_source
        amplitude = np.exp(parameters.log_amplitude)[:, None]
        common_loading = amplitude * (np.cos(parameters.angle) * parameters.signed)[:, None]
        specific_sd = amplitude * np.sin(parameters.angle)[:, None]
        loadings = self.is_common * common_loading
        specific = self.is_common * specific_sd**2
        loadings[0] += self.is_unseen * parameters.shared_fraction * common_loading[0]
        # A private thin background is written as a loading, because `ThinBackground` moves its effects through u.
        loadings[:, : self.backgrounds] += self.is_private[:, : self.backgrounds]
        specific[:, self.backgrounds :] += self.is_private[:, self.backgrounds :]
        return loadings, specific

    def components(self) -> tuple[Floats, Floats]:
        loadings, specific = self._unit_components()
        variances = self.variances()
        return loadings * np.sqrt(variances), specific * variances

    def inclusion(self) -> Floats:
        """An unseen effect counts in source 0 with probability ρ |cos θ_0 cos θ_d|, for the study that agrees best."""
        carried_over = self.cross_source.shared_fraction * self.cross_source.best_correlation()
        return np.where(self.is_unseen, carried_over, 1.0)

    def draw(self, state: State, likelihood: Likelihood, rng: np.random.Generator) -> None:
        """Draw the scale, the parameters of some of the sources, the backgrounds' variances and the weights."""
        index, labels, counts = label_counts(state, self.n_components)
        if self.learns_scale:
            self._draw_scale(index, labels, state, rng)
        if self.frequency and self.frequency.is_due():
            n_specific, squares = self._specific_normals(index, labels, state)
            self.frequency.draw_given_normals(state, index, n_specific + 1, squares + state.factors[index] ** 2, rng)
        non_null = _NonNull(
            variants=index,
            labels=labels,
            sd=state.prior_sd[index] * np.sqrt(self.variances())[labels],
            n_shared=int(counts[self.table.pattern == SHARED].sum()),
            n_studies_only=int(counts[self.table.pattern == STUDIES_ONLY].sum()),
        )
        for source_index in self._sources_in_turn():
            self._draw_source(source_index, non_null, state, likelihood, rng)
        loadings, specific = self._unit_components()
        for background in self.thin:
            background.draw(loadings[:, background.label], specific[:, background.label], state, likelihood, rng)
        self._draw_weights(counts, rng)
        self.counts = counts.astype(float) + _PSEUDOCOUNT
        self.integrated_variance = likelihood.by_source[0].background_variance
        self.n_draws += 1

    def _sources_in_turn(self) -> list[int]:
        """Return source 0, and the studies whose turn it is."""
        studies = range(1, self.cross_source.n_free)
        n_turns = max(min(len(studies), _MOST_TURNS), 1)
        return [0, *studies[self.n_draws % n_turns :: n_turns]]

    def _draw_weights(self, counts: Indices, rng: np.random.Generator) -> None:
        """Draw the weights by stick-breaking.

        Each group takes a share of the variants that the groups before it leave, and divides it among its variances.
        """
        n_left = int(counts.sum())
        log_left = 0.0
        by_group = []
        for group, share in zip(self.groups, self.shares, strict=True):
            by_variance = np.bincount(self.table.variance_index[group], counts[group])
            n_in_group = int(by_variance.sum())
            n_left -= n_in_group
            log_share, log_rest = share.draw(n_in_group, n_left, rng)
            by_group.append(log_left + log_share + draw_log_shares(by_variance + SIZE_CONCENTRATION, rng))
            log_left += log_rest
        self._set_weights(log_left, by_group)

    def _specific_normals(self, index: Indices, labels: NDArray[np.uint8], state: State) -> tuple[Floats, Floats]:
        """Return how many standard normals e lie behind each variant's effects, and their sum of squares."""
        loadings, specific = self.components()
        parts = state.effects[:, index] / state.prior_sd[index] - loadings[:, labels] * state.factors[index]
        precision = 1 / np.where(specific > 0, specific, np.inf)
        return (specific > 0).sum(axis=0, dtype=float)[labels], (parts**2 * precision[:, labels]).sum(axis=0)

    def _draw_scale(self, index: Indices, labels: NDArray[np.uint8], state: State, rng: np.random.Generator) -> None:
        """Multiply every standard deviation by e^x with the effects held fixed, so that each u is divided by e^x.

        If m standard normals u and e lie behind the effects, with the sum of squares S, log p(x) = −mx − ½ S e^(−2x).
        """
        n_specific, specific_squares = self._specific_normals(index, labels, state)
        factors = state.factors[index[self.is_common[-1, labels]]]
        n_normals = int(n_specific.sum()) + len(factors)
        squares = float(specific_squares.sum() + factors @ factors)

        def log_density(x: float) -> float:
            return -n_normals * x - 0.5 * squares * math.exp(-2 * x)

        low, high = (end - self.log_scale[0] for end in LOG_SCALE_RANGE)
        shift = slice_draw(log_density, 0.0, low, high, rng)
        self.log_scale += shift
        state.factors[index] /= math.exp(shift)

    def _draw_source(
        self, d: int, non_null: _NonNull, state: State, likelihood: Likelihood, rng: np.random.Generator
    ) -> None:
        """Draw source d's parameters twice, since no one move suits both small and large effects.

        A common effect is sd × (λu + se): a factor part and a specific part. The first move is non-centred: it holds u
        and e fixed, so all the parts scale with λ and s. The second does the same for the small effects, but holds the
        large ones fixed, and weighs them by their prior density instead.
        """
        parameters = self.cross_source
        old_loading, old_specific_sd, old_fraction = parameters.of_source(d)
        effects = state.effects[d][non_null.variants]
        factors = state.factors[non_null.variants]
        factor_part = old_loading * parameters.signed[d] * factors * non_null.sd
        specific_part = effects - factor_part

        well_measured = self.designs[d].n_samples * self.variances() >= _CENTRED_SIGNAL
        large = (self.is_common[d] & well_measured)[non_null.labels]
        small = self.is_common[d, non_null.labels] & ~large
        private = self.is_private[d, non_null.labels]
        unseen = (self.is_unseen & (d == 0))[non_null.labels]
        large_parts = [effects * private, factor_part * large, specific_part * large]
        small_parts = [specific_part * small, factor_part * small, effects * unseen]
        scaled = ScaledParts(likelihood, d, non_null.variants, np.array(large_parts + small_parts))

        def large_multipliers(loading: float, specific_sd: float, fraction: float) -> tuple[float, float, float]:
            return 1.0, loading / old_loading, specific_sd / old_specific_sd

        def small_multipliers(loading: float, specific_sd: float, fraction: float) -> tuple[float, float, float]:
            ratio = loading / old_loading
            return specific_sd / old_specific_sd, ratio, ratio * fraction / old_fraction

        def non_centred(*values: float) -> float:
            return scaled.log_likelihood(*large_multipliers(*values), *small_multipliers(*values))

        parameters.draw(d, non_centred, non_null.n_shared, non_null.n_studies_only, rng)

        held = large_multipliers(*parameters.of_source(d))
        _, factor_ratio, specific_ratio = held
        u = factors[large] * parameters.signed[d]
        t = (factor_ratio * factor_part[large] + specific_ratio * specific_part[large]) / non_null.sd[large]
        uu = float(u @ u)
        ut = float(u @ t)
        tt = float(t @ t)

        def partly_centred(loading: float, specific_sd: float, fraction: float) -> float:
            """Add the density of the large effects, t ~ N(λu, s²), to the likelihood."""
            log_likelihood = scaled.log_likelihood(*held, *small_multipliers(loading, specific_sd, fraction))
            squares = tt - 2 * loading * ut + loading**2 * uu
            return log_likelihood - len(t) * math.log(specific_sd) - 0.5 * squares / specific_sd**2

        parameters.draw(d, partly_centred, non_null.n_shared, non_null.n_studies_only, rng)
        scaled.apply(*held, *small_multipliers(*parameters.of_source(d)))

    def maximise(self, sums: Floats) -> None:
        """Regress each source's common effects t/√c on the factor u. The slope is λ, and the residual variance s²."""
        parameters = self.cross_source
        expected = ExpectedSums.of(sums, self.n_components)
        variances = np.maximum(self.variances(), 1e-300)
        counts = expected.counts + 1e-300
        factor_squares = expected.factor_squares + 1e-300
        effect_squares = expected.effect_squares / variances
        cross_products = expected.cross_products / np.sqrt(variances)

        self.maximise_weights(counts)
        self.counts = counts
        parameters.shared_fraction = counts[self.is_common[0]].sum() / counts[self.is_common[-1]].sum()

        tt = (self.is_common * effect_squares).sum(axis=1)
        ut = (self.is_common * cross_products).sum(axis=1)
        loading = parameters.signed * ut / (self.is_common @ factor_squares)
        residual_squares = np.maximum(tt - loading * ut, 1e-6 * tt)
        specific_sd = np.sqrt(residual_squares / (self.is_common @ counts))
        if self.learns_scale:
            squares = self.is_common[-1] @ factor_squares + (self.is_private * effect_squares).sum()
            growth = math.sqrt(squares / counts[1:].sum())
            self.log_scale += math.log(growth)
            specific_sd /= growth
        free = slice(parameters.n_free)
        parameters.log_amplitude[free] = np.log(np.hypot(loading, specific_sd) + 1e-12)[free]
        parameters.angle[free] = np.arctan2(specific_sd, loading)[free]

    def extrapolated_arrays(self) -> list[Floats]:
        return [self.log_weights, self.cross_source.log_amplitude, self.cross_source.angle, self.log_scale]

    def describe(self) -> dict[str, Any]:
        """The correlations with source 0 are over all variants, so effects that are not shared lower them."""
        loadings, specific = self.components()
        variances = loadings**2 + specific
        total_variance = variances @ self.counts
        total_variance[0] += self.integrated_variance
        covariance = (loadings * loadings[0]) @ self.counts
        covariance[0] = total_variance[0]
        shared_variance = variances @ (self.counts * (self.table.pattern == SHARED))
        parameters = {
            "effect_correlation": covariance / np.sqrt(total_variance * total_variance[0]),
            "variance_at_shared_variants": shared_variance / total_variance,
            "pi": self._prior_inclusion_probability(loadings[0], variances[0]),
            "shared_fraction": self.cross_source.shared_fraction,
        }
        return parameters | (self.frequency.describe() if self.frequency else {})

    def _prior_inclusion_probability(self, loadings: Floats, variances: Floats) -> float:
        """Return the prior probability of an effect that counts in source 0, given its loadings and variances."""
        included = (variances > 0) * self.inclusion()
        pi = (self.weights() * included)[self.backgrounds :].sum()
        n_samples = sum(design.n_samples for design in self.designs)
        for background in self.thin:
            unit_loading = loadings[background.label] / background.sd
            pi += included[background.label] * background.detectable_share(unit_loading, n_samples)
        return pi
