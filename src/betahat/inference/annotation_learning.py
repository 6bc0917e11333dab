"""This module learns from a short pilot chain how annotations F change the chance and the size of effects.

    η_j = log weight_j + Σ_k F_jk a_k        ζ_j = Σ_k F_jk b_k        (see `annotation_odds`)

Drawing a given the chain's labels would barely move it, since most labels are the background's, which follow the prior.
So the chain estimates the score of the marginal likelihood instead, to which such labels add nothing:

    ∂/∂η_j = E (P_j − q_j)(1 + q_j)(1 + q_j²)      P_j = the probability of an effect, given all other effects
    ∂/∂ζ_j = E ½ (u_j² − 1)                        u_j = the effect over its prior sd, if it is above the background

LD blocks are nearly independent, so the spread of their scores gives the information. Score and information make a
normal likelihood for a and b. Their posterior mean, if each annotation has both or neither, is the next round's value.
Only two passes over the annotations are needed in a round.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise, starmap

import numpy as np
from scipy.special import expit

from betahat.arrays import Floats, Indices, evenly
from betahat.data.categories import Categories
from betahat.inference.chain import Chain
from betahat.inference.mcmc import advanced
from betahat.inference.model_state import ModelState
from betahat.kernels.site import Mixture
from betahat.kernels.state import ABSENT, PRESENT
from betahat.model.priors.annotation_odds import AnnotationOdds, VariantPriors, overall_log_odds
from betahat.parallel import Workers
from betahat.parallel.checkpointing import KeyFunction
from betahat.stats.sparse_normal import sparse_posterior

SLAB_SD = (1.5, 0.5)
"""The prior sd of a binary annotation's a and b, if they are not 0. In a round, neither moves by more than a's."""
_WARMING_SWEEPS = 40
_SETTLING_SWEEPS = 4
"""After the coefficients change, the chain takes this many sweeps before its scores count."""
_SCORING_SWEEPS = 24
_RATES = (1, 1, 2 / 3, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 6)
"""Each round's weight in the running means. The first rounds move fast, and the later ones average out noise."""
_DRAWS_IN_A_ROUND = 60
_FINAL_DRAWS = 400
_COVARIANCE_SPANS = 24
"""The annotations' correlations are measured in this many spans of variants, from all over the genome."""


def variant_priors(categories: Categories, coefficients: Floats) -> VariantPriors:
    """Return the priors that follow from any given weights, and from a and b as (2, annotations)."""
    log_chance, log_size = (
        categories.combine(coefficients) if categories.names else np.zeros((2, categories.n_variants))
    )
    if categories.weights is not None:
        log_chance += np.log(categories.weights)
    return VariantPriors.of(log_chance, log_size)


class _PilotState(ModelState):
    """A state whose sweeps record the probability of any effect, however small, in place of the PIP."""

    def mixture(self) -> Mixture:
        mixture = super().mixture()
        mixture.included[0] = mixture.foreground
        mixture.included_if_large[:] = 0
        return mixture


@dataclass
class _Pilot:
    """The chain and what it has learnt so far, which is all that a checkpoint needs.

    Attributes:
        priors: What the chain now runs under.
        coefficients: The a and b for the next round, (2, annotations).
        centre: The running mean of the coefficients at which the scores were taken.
        scores: The running means of ∂/∂η and ∂/∂ζ, (2, variants).
        draws: Posterior draws of the coefficients, (draws, 2, annotations).
    """

    chain: Chain
    priors: VariantPriors
    coefficients: Floats
    centre: Floats
    scores: Floats
    draws: Floats = field(default_factory=lambda: np.empty(0))
    n_rounds: int = 0

    def adopt(self, priors: VariantPriors) -> None:
        """Have the chain run under these priors from now on."""
        model_state = self.chain.model_state
        model_state.state.prior_sd[:] *= priors.sd / self.priors.sd
        model_state.prior_odds = AnnotationOdds(priors, model_state.prior)
        self.priors = priors

    def probabilities(self, overall: float) -> Floats:
        """Return each variant's q_j, given the logit of q̄."""
        return expit(self.priors.log_odds(overall)).take(self.priors.level)


def learn_coefficients(
    start: ModelState,
    categories: Categories,
    seed: int,
    workers: Workers,
    key: KeyFunction | None = None,
    most_sweeps: int | None = None,
) -> tuple[Floats, Floats]:
    """Return the posterior mean of a and b as (2, annotations), and draws of them. `start` has no annotations.

    No further round begins once the pilot has taken `most_sweeps`.
    """
    workers = workers.holding(start.evidence)
    checkpoint = workers.checkpoint(key)
    pilot = checkpoint.load() or _started(start, categories, seed)
    del start  # The pilot has a state of its own.
    bounds = pilot.chain.model_state.evidence.bounds
    while pilot.n_rounds < len(_RATES) and pilot.chain.n_sweeps < (most_sweeps or math.inf):
        pilot.adopt(variant_priors(categories, pilot.coefficients))
        (pilot,) = workers.distribute(_scored, [pilot])
        _step(pilot, categories, bounds)
        checkpoint.save(pilot)
        workers.progress("Learning from annotations", pilot.n_rounds, len(_RATES))
    return pilot.coefficients, pilot.draws


def _started(start: ModelState, categories: Categories, seed: int) -> _Pilot:
    model_state = _PilotState(start.evidence, start.prior, start.state.prior_sd)
    chain = Chain(model_state, np.random.default_rng([seed, 1]), np.zeros(len(start.evidence.bounds) - 1, np.int64))
    coefficients, centre = np.zeros((2, 2, len(categories.names)))
    scores = np.zeros((2, categories.n_variants))
    return _Pilot(chain, VariantPriors.of(*scores), coefficients, centre, scores)


def _scored(pilot: _Pilot, workers: Workers) -> _Pilot:
    """Run the chain for a round, and add its scores to the running means."""
    chain = advanced(_SETTLING_SWEEPS if pilot.n_rounds else _WARMING_SWEEPS, False, pilot.chain, workers)
    state = chain.model_state.state
    prior = chain.model_state.prior
    rate = _RATES[pilot.n_rounds]
    weight = rate / _SCORING_SWEEPS
    pilot.scores *= 1 - rate
    state.posterior[:] = 0
    overall = 0.0
    for _ in range(_SCORING_SWEEPS):
        overall += overall_log_odds(prior) / _SCORING_SWEEPS
        chain.advance(1, True, workers)
        detectable = np.flatnonzero(state.labels >= prior.backgrounds)
        pilot.scores[1, detectable] += weight * (state.factors[detectable] ** 2 - 1) / 2
    chain.signals.clear()
    q = pilot.probabilities(overall)
    surprise = state.posterior[0, :, PRESENT] * (1 - q) - state.posterior[0, :, ABSENT] * q
    pilot.scores[0] += weight * surprise * (1 + q) * (1 + q**2)
    pilot.centre += rate * (pilot.coefficients - pilot.centre)
    pilot.n_rounds += 1
    return pilot


def _step(pilot: _Pilot, categories: Categories, bounds: Indices) -> None:
    """Move the coefficients to their posterior mean under the normal likelihood that the running means give."""
    q = pilot.probabilities(overall_log_odds(pilot.chain.model_state.prior))
    score, information = score_and_information(categories, bounds, pilot.scores, q)
    slab_sd = np.outer(SLAB_SD, categories.coefficient_scales)
    posterior = sparse_posterior(
        shift=score + information @ pilot.centre.ravel(),
        information=information,
        slab_sd=slab_sd,
        n_draws=_FINAL_DRAWS if pilot.n_rounds == len(_RATES) else _DRAWS_IN_A_ROUND,
        rng=pilot.chain.rng,
    )
    pilot.coefficients += (posterior.mean - pilot.coefficients).clip(-slab_sd[0], slab_sd[0])
    pilot.draws = posterior.draws


def score_and_information(categories: Categories, bounds: Indices, scores: Floats, q: Floats) -> tuple[Floats, Floats]:
    """Return the score of a and then b, and their information, given each variant's scores and its q_j.

    Each annotation is centred on its mean among effects, since the prior itself learns their number and overall size.
    A block is expected to have a share of the score that is its share of Σ q_j F_j². The blocks cannot show the
    information in a category that has no effects, so none has less than it would have if its values were shuffled.
    """
    vectors = np.vstack([scores, q, np.ones(len(q))], dtype=np.float32)
    products = np.empty((len(bounds) - 1, 6, len(categories.names)))
    for block, span in enumerate(starmap(slice, pairwise(bounds))):
        matrix = categories.matrix(span)
        products[block] = np.vstack([vectors[:, span] @ matrix.T, vectors[2:, span] @ np.square(matrix).T])
    q_f, f, q_ff, ff = products[:, 2:].transpose(1, 0, 2)
    totals = np.add.reduceat(vectors, bounds[:-1], axis=1).T[:, :, None]
    among_effects = q_f.sum(axis=0) / q.sum()
    gradients = products[:, :2] - totals[:, :2] * among_effects
    score = gradients.sum(axis=0)

    leverage = (q_ff - 2 * among_effects * q_f + among_effects**2 * totals[:, 2]).clip(1e-300)
    deviations = (gradients - score * (leverage / leverage.sum(axis=0))[:, None]).reshape(len(gradients), -1)
    variance = ff.sum(axis=0) / len(q) - (f.sum(axis=0) / len(q)) ** 2
    score_products = scores @ scores.T
    if_shuffled = np.outer(score_products.diagonal(), variance).ravel()
    sd = np.sqrt(np.maximum(np.square(deviations).sum(axis=0), if_shuffled))
    return score.ravel(), np.outer(sd, sd) * _score_correlations(deviations, score_products, categories)


def _score_correlations(deviations: Floats, score_products: Floats, categories: Categories) -> Floats:
    """Return the correlations of the coefficients' scores, given each block's deviations as (blocks, coefficients).

    A few strong loci can make any two scores look alike, and one annotation would then take the other's credit. So the
    blocks' correlations are shrunk to those of shuffled annotations, which count as one block for each coefficient.
    """
    spans = categories.spans()
    sample = np.hstack([categories.matrix(spans[i]) for i in evenly(len(spans), _COVARIANCE_SPANS)])
    sample -= sample.mean(axis=1, keepdims=True)
    if_shuffled = np.kron(_correlations(score_products), _correlations((sample @ sample.T).astype(float)))
    squares = np.square(deviations)
    sizes = squares @ (1 / squares.sum(axis=0).clip(1e-300))
    n_effective_blocks = sizes.sum() ** 2 / max(sizes @ sizes, 1e-300)
    weight = n_effective_blocks / (n_effective_blocks + len(if_shuffled))
    return weight * _correlations(deviations.T @ deviations) + (1 - weight) * if_shuffled


def _correlations(products: Floats) -> Floats:
    """Scale sums of products to a diagonal of 1. What never varies is correlated with nothing."""
    sd = np.sqrt(products.diagonal()).clip(1e-150)
    correlations = products / np.outer(sd, sd)
    np.fill_diagonal(correlations, 1)
    return correlations
