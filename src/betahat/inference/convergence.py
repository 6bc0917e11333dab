"""This module decides whether Markov chains have converged.

They must agree on the heritability, on the PIPs of the loci that they found, and on the polygenic score.
"""

from typing import NamedTuple

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.inference.chain import Chain, averages, heritabilities, pips_by_chain
from betahat.inference.credible_sets import credible_sets
from betahat.inference.diagnostics import effective_samples, r_hat
from betahat.kernels.state import MEAN
from betahat.model.evidence.cohort import background_effects

R_HAT = 1.05
"""R-hat must be below this."""
EFFECTIVE_SAMPLES = 100
"""The effective sample size must reach this."""
PIP_QUANTILE = 0.95
"""This share of the loci's lead variants must meet both. Among hundreds, the worst would miss them by chance alone."""
DISAGREEMENT = 0.02
"""The Monte Carlo variance of the polygenic score must be below this share of the score's variance."""
WARM_R_HAT = 1.2
"""Below this R-hat a burn-in may end. It is also the limit for vectors of parameters, of which the worst is judged."""
_SURE = 0.95
"""A chain is sure of a variant to which it gives this PIP."""


class Verdict(NamedTuple):
    """Whether the chains have converged, and the diagnostics behind that."""

    converged: bool
    diagnostics: dict[str, float]
    slow_blocks: Indices
    """The LD blocks with a locus on which the chains do not yet agree."""


def _mean_effects(chain: Chain) -> Floats:
    """Return the first source's posterior mean effects so far, with any polygenic background."""
    background = background_effects([chain.model_state.likelihood.by_source[0]])
    return averages(chain.model_state.state.posterior[0])[:, MEAN] + (background[0] if background else 0)


def _score_disagreement(chains: list[Chain]) -> float:
    """Return the Monte Carlo variance of the polygenic score, as a share of the score's variance.

    With m chains whose mean effects are b_c and average b, and with Q(b) the sum of squares of b's score, this is

        Σ_c Q(b_c − b) / (m (m − 1)) / (Q(b) + 1)

    The 1 is one sample's worth of variance, which lets a trait with no signal converge.
    """
    n_chains = len(chains)
    if n_chains == 1:
        return 0.0
    likelihood = chains[0].model_state.likelihood.by_source[0]
    means = np.array([_mean_effects(chain) for chain in chains])
    all_variants = np.arange(means.shape[1])
    average = means.mean(axis=0)

    def sum_of_squares(effects: Floats) -> float:
        image = [likelihood.image(all_variants, effects)]
        return likelihood.products(all_variants, effects[None], image, image).item()

    monte_carlo_variance = sum(map(sum_of_squares, means - average)) / (n_chains * (n_chains - 1))
    return monte_carlo_variance / (sum_of_squares(average) + 1)


def _lead_indicators(chains: list[Chain]) -> tuple[Indices, Floats]:
    """Return the lead variants, and whether each has an effect, as (leads, chains, draws).

    They are the lead of each credible set, and any variant of which one chain is sure. If the others are not, it may be
    in no set. These sets take their purity from the likelihood's matrix, and not from the LD reference.
    """
    draws = [np.atleast_2d(draw)[0] for chain in chains for draw in chain.signals]
    pips = pips_by_chain(chains)
    sets = credible_sets(pips.mean(axis=0), draws, chains[0].model_state.evidence)
    set_leads = np.array([credible_set.members[0] for credible_set in sets], np.int32)
    leads = np.union1d(set_leads, np.flatnonzero(pips.max(axis=0) >= _SURE))
    present = np.array([np.isin(leads, draw) for draw in draws], float)
    return leads, present.T.reshape(len(leads), len(chains), len(draws) // len(chains))


def _pip_diagnostics(chains: list[Chain]) -> tuple[dict[str, float], Indices]:
    """Return the diagnostics of the lead variants, and the blocks in which one of them misses a bound."""
    leads, indicators = _lead_indicators(chains)
    if not len(leads):
        return {}, leads
    r_hats = r_hat(indicators)
    sizes = effective_samples(indicators)
    diagnostics = {
        "pip_r_hat": float(np.quantile(r_hats, PIP_QUANTILE)),
        "pip_effective_samples": float(np.quantile(sizes, 1 - PIP_QUANTILE)),
    }
    slow_leads = leads[(r_hats >= R_HAT) | (sizes < EFFECTIVE_SAMPLES)]
    return diagnostics, np.unique(np.searchsorted(chains[0].model_state.evidence.bounds, slow_leads, "right") - 1)


def _agree_on(name: str, chains: list[Chain]) -> bool:
    """Say whether the chains agree on every element of a vector parameter."""
    draws = np.array([[draw[name] for draw in chain.parameters] for chain in chains])
    return bool((r_hat(draws.transpose(2, 0, 1)) < WARM_R_HAT).all())


def judge(chains: list[Chain], burn_in: int, *, last: bool) -> Verdict:
    """Judge whether the chains have converged.

    The score is the slowest to judge. If anything else fails, it is judged only the `last` time.
    """
    heritability = heritabilities(chains, burn_in)
    diagnostics = {"r_hat": float(r_hat(heritability)), "effective_samples": float(effective_samples(heritability))}
    of_pips, slow_blocks = _pip_diagnostics(chains)
    diagnostics |= of_pips
    converged = (
        diagnostics["r_hat"] < R_HAT
        and diagnostics["effective_samples"] >= EFFECTIVE_SAMPLES
        and diagnostics.get("pip_r_hat", 1) < R_HAT
        and diagnostics.get("pip_effective_samples", np.inf) >= EFFECTIVE_SAMPLES
        and all(_agree_on(name, chains) for name in chains[0].model_state.watched)
    )
    if converged or last:
        diagnostics["disagreement"] = _score_disagreement(chains)
        converged &= diagnostics["disagreement"] < DISAGREEMENT
    return Verdict(converged, diagnostics | {"burn_in": burn_in, "chains": len(chains)}, slow_blocks)
