"""These tests check the joint prior's densities, and check its moves by the test of Geweke (2004)."""

import numpy as np
import pytest
from exact import (
    assert_mean_is,
    dense_source,
    geweke,
    midpoints,
    run_of,
    share_moments,
)
from panels import chain_correlation

from betahat.model.priors import joint, joint_parameters
from betahat.model.priors.effect_sizes import EffectShare
from betahat.model.priors.frequency import POWER, POWER_SD, FrequencyDependence
from betahat.model.priors.joint import JointPrior
from betahat.model.priors.joint_components import UNSEEN, components_of
from betahat.model.priors.joint_parameters import SourceDesign
from betahat.model.priors.thin_background import ThinBackground

CORRELATION = chain_correlation([0.95, -0.95, 0.95, -0.95])


@pytest.mark.parametrize("studies", [1, 2])
@pytest.mark.long
def test_fresh_data_leave_the_joint_prior_as_it_is(studies, monkeypatch):
    """With unseen, small and large common effects, private ones and both thin backgrounds."""
    # The real priors' spikes and tails would need a far longer chain.
    monkeypatch.setattr(
        joint_parameters,
        "log_shared_fraction_prior",
        lambda sharing, agreement: np.log1p(agreement * (2 * sharing - 1)),
    )
    monkeypatch.setattr(
        joint_parameters, "log_amplitude_ratio_prior", lambda log_ratio, _: -0.5 * ((log_ratio + 0.3) / 0.4) ** 2
    )
    monkeypatch.setattr(joint_parameters, "_SCALE_SD", 0.3)
    scales = (5, 8, 6)[: 1 + studies]
    sources = [dense_source(np.zeros(5), CORRELATION, scale) for scale in scales]
    designs = [SourceDesign(25), SourceDesign(64), SourceDesign(36, signed=False)][: 1 + studies]
    private = [np.array([0.1])] * (1 if studies == 1 else 3)
    table = components_of(np.array([0.01, 0.04, 0.2]), private, [UNSEEN, 0], 0.02)
    shares = [EffectShare(100, 5, 0.3, 4.0), *(EffectShare(100, 5, 0.1) for _ in private)]
    frequency = FrequencyDependence(np.linspace(-1.5, 1.5, 5))
    backgrounds = [ThinBackground(label, 50, 5, move_interval=3) for label in (1, 2)]
    prior = JointPrior(designs, table, shares, backgrounds, frequency=frequency)

    def watch(prior):
        backgrounds = [thin.sd / thin.sd_range[1] for thin in prior.thin]
        ratio = prior.cross_source.log_amplitude[1] - prior.cross_source.log_amplitude[0]
        scale = prior.cross_source.log_amplitude[1:].max()
        common = prior.weights()[table.group == 0].sum()
        return [
            ratio,
            scale,
            scale**2,
            *prior.cross_source.angle[:2],
            prior.cross_source.shared_fraction - prior.cross_source.best_correlation() / 6,
            common,
            *backgrounds,
            frequency.power,
            (frequency.power - POWER) ** 2,
        ]

    agreeing = 0.1 * np.sqrt(2 / np.pi)
    either_way = 0.5 * agreeing + 0.5 * np.pi / 2
    first = 0.8 * agreeing + 0.2 * np.pi / 4
    angles = [either_way, 0] if studies == 1 else [first, either_way]
    common = (share_moments(shares[0], 1, 0) / share_moments(shares[0], 0, 0)).item()
    draws = geweke(run_of(sources, prior), CORRELATION, watch, 6000, 6)
    assert_mean_is(draws, [-0.3, 0, 0.3**2 * (studies > 1), *angles, 0.5, common, 0.5, 0.5, POWER, POWER_SD**2])


def test_the_joint_priors_densities_integrate_to_one():
    for density, low, high in [
        (lambda x: joint_parameters.log_shared_fraction_prior(x, 0.95), 0, 1),
        (lambda x: joint_parameters.log_amplitude_ratio_prior(x, True), -8, 8),
        (lambda x: joint_parameters.log_amplitude_ratio_prior(x, False), -8, 8),
        (lambda x: joint_parameters.log_angle_prior(x, np.pi, 0.5), 0, np.pi),
    ]:
        assert np.exp([density(x) for x in midpoints(8000, low, high)]).mean() * (high - low) == pytest.approx(1, 1e-3)


@pytest.mark.long
def test_fresh_data_leave_the_joint_scale_of_bvsr_uniform(monkeypatch):
    monkeypatch.setattr(joint, "LOG_SCALE_RANGE", (-1.0, 0.5))
    sources = [dense_source(np.zeros(5), CORRELATION, scale) for scale in (5, 8)]
    size = np.array([0.05])
    shares = [EffectShare(100, 5, 0.3, 4.0), EffectShare(100, 5, 0.1)]
    prior = JointPrior(
        [SourceDesign(25), SourceDesign(64)], components_of(size, [size], [], 0), shares, learns_scale=True
    )
    draws = geweke(run_of(sources, prior), CORRELATION, lambda prior: (prior.log_scale[0] + 1) / 1.5, 4000, 7)
    assert_mean_is(np.column_stack([draws, draws**2]), [1 / 2, 1 / 3])


def test_an_unseen_effect_counts_only_as_far_as_effects_carry_over():
    table = components_of(np.array([1e-5, 1e-2]), [], [], 1e-3)
    prior = JointPrior([SourceDesign(1000), SourceDesign(10**6)], table, [EffectShare(10**6, 10**5, 0.01)])
    prior.cross_source.shared_fraction = 0.6
    prior.cross_source.angle[0] = np.pi / 3
    assert prior.mixture().included[0, :4] == pytest.approx([0, 0.6 * 0.5, 1, 0])
    assert prior.components()[0][0, 1] == pytest.approx(0.6 * 0.5 * 1e-5**0.5)
