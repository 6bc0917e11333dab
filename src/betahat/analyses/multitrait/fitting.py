"""This module fits several genetically correlated traits together.

Traits that share samples have correlated errors. Their z-scores are first decorrelated, after which the single-trait
sweep treats them as independent studies under a prior that links their effects. The prior is learnt from a genome, and
is fixed in a region, where the traits are colocalised.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from betahat.analyses.fit.inputs import FitInputs
from betahat.analyses.fit.memory import check_memory
from betahat.analyses.fit.options import FitOptions, InferenceName, Method
from betahat.analyses.fit.prior_choice import choose_prior_sd
from betahat.analyses.fit.solve import best_variational_fit, schedule
from betahat.analyses.meta import checked_correlation
from betahat.analyses.multitrait.colocalisation import find_regions, is_regional
from betahat.analyses.multitrait.inputs import estimate_error_correlation, line_up, prepare_traits
from betahat.analyses.multitrait.results import TraitsFit, summarise_traits
from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.errors import InputError
from betahat.inference import mcmc, vb
from betahat.inference.multitrait import ColocalisationState, MultiTraitState, count_signals
from betahat.inference.posterior import Posterior
from betahat.model.evidence.decorrelation import Decorrelation, decorrelated_evidence, power
from betahat.model.evidence.likelihood import Evidence
from betahat.model.evidence.study import scores, whitened_source
from betahat.model.priors.colocalisation import SHARED_PRIOR, ColocalisationPrior, crowding, effect_sd
from betahat.model.priors.multitrait import MultiTraitPrior
from betahat.model.priors.prior import STARTING_PI
from betahat.parallel import Workers, single_threaded_blas
from betahat.parallel.freezing import fingerprint

_DEFAULT_CHAINS = 2
_DEFAULT_MOST_SWEEPS = 3000
_REGIONAL_CHAINS = 4
_REGIONAL_DRAWS = 500
"""Each chain in a region takes at least this many draws, so that a probability's Monte Carlo error is near 0.01."""
_START_SHRINKAGE = 10
"""The starting correlations add this over √variants to each trait's excess χ², which is several times its noise."""


def fit_traits(
    *traits: Study | Cohort,
    ld: LD | None = None,
    inference: InferenceName = "mcmc",
    seed: int = 0,
    chains: int | None = None,
    max_iterations: int | None = None,
    error_correlation: ArrayLike | None = None,
    colocalise: bool | None = None,
    shared_prior: float | None = None,
    coverage: float = 0.95,
    workers: Workers | None = None,
) -> TraitsFit:
    """Fit up to eight traits of one ancestry together. `betahat.fit_traits` documents the arguments."""
    workers = workers or Workers()
    options = FitOptions(chains=chains, max_iterations=max_iterations, coverage=coverage)
    method = Method(inference=inference, seed=seed, options=options)
    with single_threaded_blas():
        traits = prepare_traits(traits, workers)
        inputs, lost_leads = line_up(traits, ld, workers, with_untyped=method.is_calibrated)
        studies, panel = inputs.studies, inputs.ld
        assert panel is not None
        regional = _colocalises(panel, method, colocalise, shared_prior)
        chains = chains or (_REGIONAL_CHAINS if regional else _DEFAULT_CHAINS)
        method = replace(method, options=replace(method.options, chains=chains))
        check_memory(inputs, method, one_set_of_matrices=True)
        notes = [note for trait in traits if isinstance(trait, Cohort) for note in trait.notes]
        notes += lost_leads if regional else []
        if error_correlation is None:
            errors, assumptions = estimate_error_correlation(traits, studies, panel, workers, regional=regional)
            notes += assumptions
        else:
            errors = checked_correlation(error_correlation, len(traits), "error_correlation")

        z = np.array([scores(study) for study in studies])
        n_samples = np.array([study.table["n"][0] for study in studies])
        correlation = _starting_correlation(z, errors)
        leading_eigenvector = np.linalg.eigh(correlation)[1][:, -1]
        decorrelation = Decorrelation(errors, n_samples, np.copysign(1, leading_eigenvector), not method.uses_mcmc)
        mean_n = np.full(z.shape[1], n_samples.mean())
        whitened = whitened_source("the traits", power(errors, -0.5) @ z, mean_n, panel, workers)
        evidence = decorrelated_evidence(decorrelation, whitened)

        if regional:
            posterior = _solve_regions(inputs, method, decorrelation, evidence, shared_prior or SHARED_PRIOR, workers)
        else:
            posterior = _solve(inputs, method, decorrelation, evidence, correlation, workers)
        result = summarise_traits(inputs, method, decorrelation, evidence, posterior)
    return replace(result, notes=(*dict.fromkeys(notes), *result.notes))


def _colocalises(ld: LD, method: Method, asked: bool | None, shared_prior: float | None) -> bool:
    """Say whether to fit with the fixed prior of colocalisation. A `shared_prior` asks for it too."""
    if shared_prior is not None and asked is False:
        raise InputError("shared_prior: it is for colocalisation, which is turned off; leave one of the two out")
    if asked is None and shared_prior is None:
        return method.uses_mcmc and is_regional(ld.variants)
    if asked is not False and not method.uses_mcmc:
        raise InputError("inference: colocalisation needs mcmc, since vb overstates its probabilities")
    return asked is not False


def _solve_regions(
    inputs: FitInputs,
    method: Method,
    decorrelation: Decorrelation,
    evidence: Evidence,
    shared_prior: float,
    workers: Workers,
) -> Posterior:
    chromosomes = inputs.chromosome_of_block
    genotype_sd = inputs.genotype_sd
    traits = zip(inputs.studies, decorrelation.n_samples, strict=True)
    sd = np.array([effect_sd(scores(study), n, genotype_sd, case_control=study.effective_n) for study, n in traits])

    def state_with(log_odds: Floats | float) -> ColocalisationState:
        prior = ColocalisationPrior(decorrelation, sd, shared_prior)
        model_state = ColocalisationState(evidence, prior, genotype_sd, chromosomes)
        model_state.state.odds[:] = log_odds
        return model_state

    first_rows = find_regions(inputs.variants)["first"].to_numpy().astype(np.int64)
    n_variants = np.diff(first_rows, append=len(genotype_sd))
    n_signals = count_signals(state_with(0.0), first_rows, method.seed, workers)
    log_odds = np.repeat(np.log(crowding(n_signals, n_variants)), n_variants)

    key = partial(fingerprint, method.key, evidence.key, genotype_sd, decorrelation.readout, sd, shared_prior)
    usual = schedule(evidence, method, _DEFAULT_MOST_SWEEPS)
    chain_schedule = replace(usual, least_burn_in=2 * mcmc.ROUND, least_draws=_REGIONAL_DRAWS)
    return mcmc.sample(lambda _: state_with(log_odds), chain_schedule, chromosomes, method.seed, workers, key)


def _starting_correlation(z: Floats, error_correlation: Floats) -> Floats:
    """Estimate the genetic correlations by moments from z, (traits, variants). A weak trait's are shrunk towards 0."""
    z = z[:, ~np.isnan(z[0])]
    n_variants = z.shape[1]
    excess = z @ z.T / n_variants - error_correlation
    sd = np.sqrt(np.maximum(np.diag(excess), 0) + _START_SHRINKAGE / np.sqrt(n_variants))
    correlation = np.clip(excess / np.outer(sd, sd), -1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _solve(
    inputs: FitInputs,
    method: Method,
    decorrelation: Decorrelation,
    evidence: Evidence,
    correlation: Floats,
    workers: Workers,
) -> Posterior:
    chromosomes = inputs.chromosome_of_block
    prior_sd = choose_prior_sd(method, inputs.log_variance)

    def start(number: int) -> MultiTraitState:
        pi = STARTING_PI / 3 if number % 2 else STARTING_PI  # Chains that start apart make R-hat a real test.
        prior = MultiTraitPrior(decorrelation, correlation, len(prior_sd) if method.uses_mcmc else None, pi=pi)
        return MultiTraitState(evidence, prior, prior_sd, chromosomes)

    def key() -> str:
        return fingerprint(
            method.key, evidence.key, prior_sd, decorrelation.errors, decorrelation.n_samples, correlation
        )

    if method.uses_mcmc:
        chain_schedule = schedule(evidence, method, _DEFAULT_MOST_SWEEPS)
        return mcmc.sample(start, chain_schedule, chromosomes, method.seed, workers, key)
    return vb.summarise(best_variational_fit([start(0)], method, workers, key), chromosomes, method.seed)
