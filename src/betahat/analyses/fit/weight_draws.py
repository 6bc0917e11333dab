"""This module turns a chain's draws into draws of the score's weights, with what the chain had integrated out.

A background's effects are drawn by correcting a draw u₀ from their prior, with noise e₀, for the data:

    u = u₀ + WX'α        α = h(σ²I + hK)⁻¹(y − Xt − Xu₀ − e₀)

The axes of structure were covariates, so along each of them a draw's score is the mean's, plus the trait's noise.

The result has a number for each variant and none for any sample. The random numbers come from the cohort as well as the
seed, so nobody who lacks the cohort can subtract u₀ and be left with a sum of its genotypes.

Only one span of variants is unpacked at a time, so u₀ is made twice: once for α, and once for the result.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.analyses.fit.solve import Model
from betahat.analyses.fit.trait_scale import per_allele_factor
from betahat.analyses.fit.variant_union import onto_typed
from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.variants import genome_order
from betahat.data.weight_draws import pack_draws
from betahat.inference.draws import Background, Draw, effects_by_span
from betahat.inference.posterior import Posterior
from betahat.model.evidence.cohort import CohortSource
from betahat.model.evidence.kinship import Singles
from betahat.parallel import Workers

_FEWEST_DRAWS = 8
_FEWEST_SAMPLES = 100
"""A smaller cohort keeps no draws, which must be far fewer than its samples to say nothing of any one."""
_SECRET_VARIANTS = 32


def weight_draws(model: Model, posterior: Posterior, workers: Workers) -> pl.DataFrame | None:
    """Return `Fit.draws`. Variational Bayes has none, and IGESS's model is too far from the truth to give intervals."""
    inputs = model.inputs
    is_tiny = inputs.cohort is not None and len(inputs.cohort.phenotype) < _FEWEST_SAMPLES
    if len(posterior.draws) < _FEWEST_DRAWS or model.method.is_igess or is_tiny:
        return None
    per_allele, _ = per_allele_factor(model)
    mean = posterior.mean[0]
    runs = [range(segment[0], segment[-1] + 1) for segment in model.evidence.sources[0].segments]
    spans = [slice(inputs.bounds[run.start], inputs.bounds[run.stop]) for run in runs]
    if source := model.evidence.cohort:
        by_span = cohort_draws(source, posterior.draws, mean, spans, model.method.seed, workers)
    else:
        by_span = effects_by_span(posterior.draws, spans)

    def packed(run: range, span: slice, draws: Singles) -> pl.DataFrame:
        effects: NDArray[Any] = np.vstack([mean[span], draws.T], dtype=np.float32).T
        if inputs.typed is None or inputs.ld is None:
            return pack_draws(effects * per_allele[span, None].astype(np.float32))
        effects = onto_typed(effects, inputs.ld, inputs.typed, run)
        return pack_draws(effects * per_allele[span, None].astype(np.float32)).filter(inputs.typed[span])

    table = pl.concat(map(packed, runs, spans, by_span), rechunk=False)
    if inputs.union and inputs.typed is not None:
        return table[genome_order(inputs.variants.filter(inputs.typed))]
    return table


def cohort_draws(
    source: CohortSource, draws: Sequence[Draw], mean: Floats, spans: Sequence[slice], seed: int, workers: Workers
) -> Iterator[Singles]:
    """Yield the whole standardised effects in each span, with shape (variants, draws)."""
    genotypes = source.cohort.genotypes
    tables, kinship, structure = source.tables, source.kinship, source.structure
    if not (kinship or structure):
        yield from effects_by_span(draws, spans)
        return
    secret = _secret(source.cohort)
    rng, prior_seed = np.random.default_rng([seed, secret, 0]), [seed, secret, 1]
    backgrounds = [draw.background for draw in draws if draw.background]

    def uncorrected() -> Iterator[tuple[Indices, Singles]]:
        """Yield the variants of each span, and t + u₀. Every call gives the same."""
        prior_rng = np.random.default_rng(prior_seed)
        sd = np.sqrt([background.variance for background in backgrounds], dtype=np.float32)
        for span, effects in zip(spans, effects_by_span(draws, spans), strict=True):
            if kinship:
                normals = prior_rng.standard_normal(effects.T.shape, np.float32).T
                effects += normals * sd * np.sqrt(kinship.shares[span, None], dtype=np.float32)
            yield np.arange(span.start, span.stop), effects

    fitted = np.zeros((genotypes.shape[0], len(draws)))
    for index, effects in uncorrected():
        fitted += genotypes.combine(tables, effects, workers, index)
    if kinship:
        alpha = _correction(source, backgrounds, fitted, rng)
    if structure:
        astray = structure.axes.T @ (fitted - genotypes.combine(tables, mean[:, None], workers))
        if kinship:
            on_axes = kinship.shares[:, None] * genotypes.dot(tables, structure.axes, workers)
            astray += genotypes.combine(tables, on_axes, workers).T @ alpha
        along_axes = rng.normal(0, source.information**-0.5, astray.shape) - astray
    for index, effects in uncorrected():
        if kinship:
            effects += kinship.shares[index, None] * genotypes.dot(tables, alpha, workers, index)
        if structure:
            effects += structure.weights[index] @ along_axes
        yield effects


def _secret(cohort: Cohort) -> int:
    """Return a number that only the cohort's owner knows. A trait alone could be guessed, if its cases come first."""
    calls = np.nan_to_num(cohort.genotypes.to_array(slice(_SECRET_VARIANTS)), nan=-1)
    return int.from_bytes(sha256(np.column_stack([cohort.phenotype, calls]).astype(np.float32).tobytes()).digest())


def _correction(
    source: CohortSource, backgrounds: list[Background], fitted: Floats, rng: np.random.Generator
) -> Floats:
    """Return α, given `fitted` = X(t + u₀). Both have the shape (samples, draws)."""
    kinship = source.kinship
    assert kinship is not None
    genotypes = source.cohort.genotypes
    variance, noise, trait = (np.array(part).reshape(len(backgrounds), -1) for part in zip(*backgrounds, strict=True))
    errors = rng.standard_normal(fitted.shape) * np.sqrt(noise.T)
    left = trait - kinship.rotate(genotypes.to_lanes(source.cohort.project(fitted + errors).T))
    alpha = kinship.rotate_back(variance * left / (noise + variance * kinship.values))[:, genotypes.lanes]
    return source.cohort.project(alpha.T)
