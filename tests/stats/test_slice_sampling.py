"""Each kind of step must keep its density, even one with two modes or none."""

import numpy as np
import pytest
from exact import assert_mean_is, midpoints

from betahat.stats.slice_sampling import overrelaxed_draw, slice_draw

LOG_DENSITIES = {
    "flat": lambda x: 0 * x,
    "at a bound": lambda x: -8 * x,
    "narrow": lambda x: -0.5 * ((x - 0.3) / 0.01) ** 2,
    "two modes": lambda x: np.logaddexp(-0.5 * ((x - 0.2) / 0.03) ** 2, -1 - 0.5 * ((x - 0.6) / 0.1) ** 2),
}


def chain(draw, log_density, count):
    rng = np.random.default_rng(0)
    draws = [0.31]
    for _ in range(count):
        draws.append(draw(log_density, draws[-1], 0.0, 1.0, rng))
    return np.array(draws)


@pytest.mark.parametrize("draw", [slice_draw, overrelaxed_draw])
@pytest.mark.parametrize("shape", LOG_DENSITIES)
def test_the_draws_have_the_densitys_quantiles(draw, shape):
    grid = midpoints(20_000)
    mass = np.exp(LOG_DENSITIES[shape](grid)).cumsum()
    shares = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    quantiles = np.interp(shares, mass / mass[-1], grid)
    assert_mean_is(chain(draw, LOG_DENSITIES[shape], 4000)[:, None] < quantiles, shares)


def test_overrelaxed_draws_alternate_about_the_mode():
    draws = chain(overrelaxed_draw, LOG_DENSITIES["narrow"], 2000)
    assert np.corrcoef(draws[1:], draws[:-1])[0, 1] < -0.7
