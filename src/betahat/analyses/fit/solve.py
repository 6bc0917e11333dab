"""This module builds a model from a fit's inputs, and runs the inference that gives its posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from betahat.analyses.fit.inputs import FitInputs
from betahat.analyses.fit.memory import check_memory
from betahat.analyses.fit.options import Method
from betahat.analyses.fit.prior_choice import check_prior_suits, choose_prior, choose_prior_sd, integrates_background
from betahat.analyses.fit.structure import with_structure
from betahat.analyses.fit.variant_union import expected_genotype_sd
from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.study import Study
from betahat.inference import mcmc, vb
from betahat.inference.ancestries import AncestriesState, with_foreign_variants
from betahat.inference.model_state import ModelState
from betahat.inference.posterior import Posterior
from betahat.model.evidence.ancestry import AncestrySource, borrow_correlations
from betahat.model.evidence.cohort import CohortSource, cohort_source
from betahat.model.evidence.likelihood import Evidence
from betahat.model.evidence.probit import ProbitSource
from betahat.model.evidence.study import StudySource, study_source
from betahat.model.priors.annotation_odds import AnnotationOdds, VariantPriors
from betahat.model.priors.odds import PriorOdds, PValueOdds, p_value_rows
from betahat.parallel import Workers
from betahat.parallel.checkpointing import KeyFunction
from betahat.parallel.freezing import fingerprint

_PI_FACTORS = (1.0, 0.3, 3.0, 0.1)
"""Chains and restarts begin with these multiples of the usual share of causal variants, in turn."""
_PI_FACTOR_DECAY = 0.7
"""Each further pass through that list is multiplied by this, so that no two starts are the same."""
_QUICK_SWEEP_SECONDS = 0.005
"""A model whose sweep is expected to be quicker than this gets four chains, and others get two."""
_FEWEST_DRAWS = 500
"""The chains are first judged when they have at least this many draws in all."""
_FEWEST_SWEEPS = 8
"""A chain takes at least this many sweeps, so that each half of its draws has a variance."""


@dataclass(frozen=True, eq=False)
class Model:
    """The evidence and the recipe for a prior, from which any number of chains can be started.

    Attributes:
        studies: The studies that this model uses, which may be fewer than those of `inputs`.
        p_values: In IGESS, what `PValueOdds` needs of each study. Otherwise it is empty.
        variant_priors: Each variant's own chance and size of effect, if there are annotations or prior weights.
    """

    inputs: FitInputs
    method: Method
    evidence: Evidence
    studies: Sequence[Study]
    p_values: list[Floats]
    variant_priors: VariantPriors | None = None

    @property
    def has_ancestries(self) -> bool:
        """Whether the studies are of several ancestries, or of another than the cohort's."""
        return any(isinstance(source, AncestrySource) for source in self.evidence.sources)

    def key(self) -> str:
        """Return the hash that identifies this fit in a checkpoint."""
        priors = (self.variant_priors.level, self.variant_priors.sd) if self.variant_priors else ()
        designs = [(study.signed, "n" in study.table and study.table["n"].count()) for study in self.studies]
        return fingerprint(
            self.method.key, self.evidence.key, self.inputs.log_variance, designs, *self.p_values, *priors
        )

    def start(self, number: int = 0) -> ModelState:
        """Return the starting state of the chain or restart with this number."""
        n_passes, position = divmod(number, len(_PI_FACTORS))
        pi_factor = _PI_FACTORS[position] * _PI_FACTOR_DECAY**n_passes
        log_variance = self.inputs.log_variance
        prior = choose_prior(self.evidence, self.studies, self.method, log_variance, pi_factor)
        prior_sd = choose_prior_sd(self.method, log_variance)
        prior_odds: PriorOdds | None = None
        if self.variant_priors:
            prior_sd *= self.variant_priors.sd
            prior_odds = AnnotationOdds(self.variant_priors, prior)
        elif self.p_values:
            prior_odds = PValueOdds(self.p_values)
        kind = AncestriesState if self.has_ancestries else ModelState
        return kind(self.evidence, prior, prior_sd, prior_odds)


class ModelBuilder:
    """Makes models from any subset of a fit's samples and studies. Each study's matrices are prepared only once."""

    def __init__(self, inputs: FitInputs, method: Method, workers: Workers) -> None:
        check_prior_suits(method, n_sources=len(inputs.studies) + (1 if inputs.cohort else 0))
        check_memory(inputs, method)
        self.inputs = inputs
        self.method = method
        self._sources: dict[str, StudySource] = {}
        self._p_values: dict[str, Floats] = {}
        for study in inputs.studies:
            if method.is_igess:
                self._p_values[study.name] = p_value_rows(study.table["log_p"].to_numpy())
            else:
                self._sources[study.name] = self._study_source(study, workers)
        ancestries = [source for source in self._sources.values() if isinstance(source, AncestrySource)]
        if ancestries and not inputs.cohort:
            borrow_correlations(ancestries)

    def _study_source(self, study: Study, workers: Workers) -> StudySource:
        inputs = self.inputs
        if not study.table["n"].count():  # Any guess serves, since the prior learns the scale of such a study.
            guess = len(inputs.cohort.phenotype) if inputs.cohort else inputs.studies[0].table["n"].median()
            study = replace(study, table=study.table.with_columns(n=pl.lit(guess, pl.Float64)))
        genotype_scale = np.ones(1)
        if study.ld is not None:  # Across ancestries it is the effect per allele that carries over.
            genotype_scale = expected_genotype_sd(study.ld.variants) / inputs.genotype_sd
        ld = study.ld or inputs.ld
        assert ld is not None
        source = study_source(study, ld, workers, exact=self.method.options.exact_ld, genotype_scale=genotype_scale)
        return AncestrySource.of(source, ld.variants["varies"].to_numpy()) if "varies" in ld.variants else source

    def cohort_source(self, cohort: Cohort, workers: Workers) -> CohortSource:
        """Return the evidence of the fit's cohort, or of some of its samples."""
        inputs = self.inputs
        screening = inputs.screening_of(cohort, self.method.link, workers)
        genotype_scale = inputs.genotype_scale(screening)
        with_kinship = integrates_background(self.method, cohort)
        prior_sd = choose_prior_sd(self.method, inputs.log_variance) if with_kinship else None
        source = cohort_source(cohort, inputs.bounds, workers, genotype_scale=genotype_scale, prior_sd=prior_sd)
        return ProbitSource.of(source) if screening.probit else source

    def model(self, cohort: CohortSource | None, names: Sequence[str] | None = None) -> Model:
        """Return the model of a cohort, if one is given, and of the named studies, which by default are all."""
        by_name = {study.name: study for study in self.inputs.studies}
        studies = list(by_name.values()) if names is None else [by_name[name] for name in names]
        sources = [self._sources[study.name] for study in studies if study.name in self._sources]
        p_values = [self._p_values[study.name] for study in studies if study.name in self._p_values]
        return Model(self.inputs, self.method, Evidence([cohort, *sources] if cohort else sources), studies, p_values)

    def full_model(self, workers: Workers) -> Model:
        """Return the model of all the fit's samples and studies."""
        cohort = self.inputs.cohort
        return self.model(self.cohort_source(cohort, workers) if cohort else None)

    def key(self, cohort: Cohort, workers: Workers) -> str:
        """Return the hash that identifies work on folds of this cohort. It costs a pass over the genotypes."""
        genotypes = cohort.genotypes
        trait_products = genotypes.dot(genotypes.standardised, cohort.phenotype[:, None], workers)
        return fingerprint(
            self.method.key,
            trait_products,
            cohort.phenotype,
            cohort.basis,
            genotypes.lanes,
            self.inputs.bounds,
            [(name, source.key) for name, source in self._sources.items()],
            *self._p_values.values(),
            [study.signed for study in self.inputs.studies],
        )


def schedule(evidence: Evidence, method: Method, most_sweeps: int | None = None) -> mcmc.Schedule:
    """Choose the number and length of the chains. `most_sweeps` replaces the usual limit, but not the user's.

    Small problems can afford more chains and longer ones. The time of a sweep is predicted from sizes and never
    measured, so the result does not depend on the machine.
    """

    def sweeps_in(seconds: float, least: int, most: int) -> int:
        affordable = min(max(seconds / evidence.sweep_seconds, least), most)
        return mcmc.ROUND * math.ceil(affordable / mcmc.ROUND)

    chains = method.options.chains or (4 if evidence.sweep_seconds < _QUICK_SWEEP_SECONDS else 2)
    burn_in = sweeps_in(0.05, least=100, most=300)
    most_sweeps = method.options.max_iterations or most_sweeps or sweeps_in(30, least=3000, most=20000)
    return mcmc.Schedule(
        chains=chains,
        least_burn_in=burn_in if len(evidence.sources) <= 2 else 2 * burn_in,  # More studies take turns to be drawn.
        least_draws=sweeps_in(0.15, least=max(_FEWEST_DRAWS // chains, 100), most=1000),
        most_sweeps=max(most_sweeps, _FEWEST_SWEEPS),
    )


def best_variational_fit(
    starts: list[ModelState], method: Method, workers: Workers, key: KeyFunction
) -> vb.VariationalFit:
    """Move each start by a brief spell of sampling, take it to its optimum, and return the highest of these."""

    def explore(model_states: Sequence[ModelState], workers: Workers) -> None:
        if method.is_igess:  # As published, its first start has no effects. Only restarts are moved.
            model_states = model_states[1:]
        streams = np.random.default_rng(method.seed).spawn(len(model_states))
        for model_state, rng in zip(model_states, streams, strict=True):
            mcmc.explore(model_state, rng, workers)

    tolerance = vb.default_tolerance(len(starts[0].state.prior_sd))
    most_sweeps = method.options.max_iterations or vb.MAX_ITERATIONS
    fits = vb.maximise(starts, tolerance, most_sweeps, workers, key, explore)
    return max(fits, key=lambda fit: fit.elbos[-1])


def solve(model: Model, workers: Workers) -> Posterior:
    """Run the model's inference to its end. The mean effects include those of population structure."""
    posterior = with_foreign_variants(_infer(model, workers), model.evidence)
    return with_structure(posterior, model.evidence.cohort)


def _infer(model: Model, workers: Workers) -> Posterior:
    method = model.method
    chromosomes = model.inputs.chromosome_of_block
    if method.uses_mcmc:
        return mcmc.sample(model.start, schedule(model.evidence, method), chromosomes, method.seed, workers, model.key)
    starts = [model.start(number) for number in range(1 + method.options.restarts)]
    return vb.summarise(best_variational_fit(starts, method, workers, model.key), chromosomes, method.seed)
