"""This module is the likelihood of a cohort, whose genotypes and trait are known for each sample.

    y = Za + Xt + u + e        e ~ N(0, σ²I)

X holds the standardised genotypes. The covariates Z are integrated out, which leaves q = X'y/σ² and A = X'X/σ² in the
residuals on them. The polygenic background u is integrated out too if the source has a kinship (see `polygenic`), and
is otherwise left to the prior. Any axes of population structure are among the covariates.

Vectors over samples are in *lane order*, the padded order in which the kernels unpack genotypes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.fine_structure import structure_for_trait
from betahat.data.gram import gram
from betahat.data.ld.blocks import batches
from betahat.data.mapped import release
from betahat.data.structure import Structure, net_of
from betahat.kernels.blocks import Blocks, normalise, quadratic_forms
from betahat.kernels.cohort import CohortResidual
from betahat.kernels.sweep import Totals
from betahat.model.evidence.kinship import Kinship, kinship_of
from betahat.model.evidence.polygenic import Polygenic, background_moments
from betahat.model.evidence.source import Rescaling, Source, SourceLikelihood, empty_matrices
from betahat.parallel import Workers

LOG_2PI = math.log(2 * math.pi)
TRAIT_ON_AXES = "trait_on_axes"
"""The name of the parameter that holds the trait's coordinates along the axes of structure."""

_LEAST_VARIANCE_LEFT = 1e-4
"""A variant is ignored if the covariates leave less than this share of its variance."""
_LEAST_NOISE = 1e-6
"""The least σ² when there is no integrated background, as a share of the trait's variance."""
_LEAST_NOISE_WITH_BACKGROUND = 0.001
"""The least σ² beside an integrated background. With less, the rounding of the Gram matrices would show."""
_LEAST_BINARY_NOISE = 1 - 2 / math.pi
"""The same for a trait of 0s and 1s. It is the share that is left when a normal liability is wholly genetic. With no
such bound, enough variants could fit the trait exactly, and the normal likelihood would reward that without limit."""
_LEAST_LINKED_Z = 0.5
"""Effects of fewer standard errors are almost independent, so a block's variance leaves out the LD between them."""
_ENTRIES_PER_TASK = 2**20
"""A thread computes Gram matrices with about this many entries at a time."""
_SHARD_SAMPLES = 1536
"""The samples are shared among the threads of one sweep in shards of this many."""
_LEAST_SHARDS = 4
"""With fewer shards than this, threads would spend their time waiting for one another."""


@dataclass(frozen=True, eq=False)
class CohortSource(Source):
    """A cohort as a source. M is the correlation matrix of a block's genotypes, given the covariates."""

    cohort: Cohort
    """The cohort, with any axes of `structure` after its own covariates."""
    tables: NDArray[np.float32]
    """The standardised value of each genotype code, with shape (variants, 4)."""
    loadings: Floats
    """X'Q with shape (variants, covariates), for an orthonormal basis Q of the covariates other than the intercept."""
    unit: float
    """The trait is divided by this for the fit."""
    kinship: Kinship | None
    structure: Structure | None

    probit = False

    def _key_parts(self) -> tuple[object, ...]:
        return self.cohort.phenotype, self.cohort.genotypes.lanes, self.probit, self.kinship is None

    def likelihood(self, blocks: Blocks, totals: Totals, source_index: int) -> "CohortLikelihood":
        return CohortLikelihood(self, blocks, totals)

    @cached_property
    def background_shares(self) -> Floats:
        """Each block's share of the background, if that is integrated out."""
        assert self.kinship is not None
        return np.add.reduceat(self.kinship.shares, self.bounds[:-1])

    @property
    def shards(self) -> int:
        """The greatest number of threads that one sweep can use."""
        n_shards = len(self.cohort.genotypes.mask) // _SHARD_SAMPLES
        return n_shards if n_shards >= _LEAST_SHARDS else 1


def cohort_source(
    cohort: Cohort,
    bounds: Indices,
    workers: Workers,
    *,
    genotype_scale: Floats | None = None,
    prior_sd: Floats | None = None,
) -> CohortSource:
    """Compute a cohort's marginal statistics and the Gram matrix of each block.

    Args:
        cohort: The genotypes, trait and covariates.
        bounds: The first variant of each block, and then the number of variants.
        workers: The threads to use.
        genotype_scale: What each variant's standardised genotypes are multiplied by.
        prior_sd: Each variant's relative prior standard deviation. If it is given, a background is integrated out.
    """
    genotypes = cohort.genotypes
    n_samples = len(cohort.phenotype)
    tables = genotypes.standardised
    if genotype_scale is not None:
        tables = tables * genotype_scale[:, None].astype(np.float32)
    structure = structure_for_trait(cohort, tables, workers)
    cohort = net_of(structure, cohort)
    kinship = None if prior_sd is None else kinship_of(cohort, tables, prior_sd, workers)

    trait = cohort.project(cohort.phenotype)
    unit = float(trait.std()) or 1.0
    products = genotypes.dot(tables, np.column_stack([trait / unit, cohort.basis[:, 1:]]), workers)
    loadings = np.ascontiguousarray(products[:, 1:])

    spans = [slice(start, stop) for start, stop in pairwise(bounds.tolist())]
    matrices = empty_matrices(bounds)
    scale = np.empty(len(tables))
    least_squares = _LEAST_VARIANCE_LEFT * n_samples

    def correlate(task: slice) -> None:
        for span, matrix in zip(spans[task], matrices[task], strict=True):
            normalise(gram(genotypes, tables, span), loadings[span], least_squares, 0.0, scale[span], matrix)
            release(matrix)

    workers.map(correlate, batches(bounds, _ENTRIES_PER_TASK), "Correlating variants")
    return CohortSource(
        bounds=bounds,
        matrices=matrices,
        scale=scale,
        z=products[:, 0] / np.where(scale > 0, scale, np.inf),
        size=np.full(len(spans), float(n_samples)),
        cohort=cohort,
        tables=tables,
        loadings=loadings,
        unit=unit,
        kinship=kinship,
        structure=structure,
    )


class CohortLikelihood(SourceLikelihood):
    """One chain's residual over the samples, which is orthogonal to the covariates.

    With an integrated background, the `baseline` is the `trait` less the part of the background that is drawn for each
    sweep. Otherwise the two are equal.
    """

    fixed_total: float | None = None
    """The variance of the noise and the background together, if it is not learnt."""

    def __init__(self, source: CohortSource, blocks: Blocks, totals: Totals) -> None:
        cohort = source.cohort
        self.source = source
        self.blocks = blocks
        self.totals = totals
        self.genotypes = cohort.genotypes
        self.basis = self.genotypes.to_lanes(cohort.basis.T)
        """An orthonormal basis of the covariates, with shape (covariates, lanes)."""
        self.degrees_of_freedom = len(cohort.phenotype) - len(self.basis)
        self.trait = self.genotypes.to_lanes(cohort.project(cohort.phenotype) / source.unit)
        self.baseline = self.trait.copy()
        self.residual = self.trait.copy()
        self.cohort_residual = self._kernel_arrays()

        half_of_variance = float(self.trait @ self.trait) / (2 * self.degrees_of_freedom)
        self.noise = self.fixed_total or half_of_variance or 1.0
        self.axes = slice(len(blocks.axes.weights))
        """The leading eigenvectors of the kinship, which the sweep allows for exactly."""
        self.polygenic: Polygenic | None = None
        if source.kinship:
            least_noise = _LEAST_BINARY_NOISE if cohort.binary and not source.probit else _LEAST_NOISE_WITH_BACKGROUND
            self.polygenic = Polygenic(source.kinship, least_noise, self.fixed_total)
            self.polygenic.trait[:] = source.kinship.rotate(self.trait)
            self._set_noise(self.polygenic)

    def _kernel_arrays(self) -> CohortResidual:
        """Gather the genotypes, the residual and scratch space for the sweep."""
        source = self.source
        widest = int(np.diff(source.bounds).max())
        return CohortResidual(
            rows=self.genotypes.kernel_rows(source.tables),
            mask=self.genotypes.mask,
            loadings=source.loadings,
            residual=self.residual,
            single=self.genotypes.to_lanes(np.zeros(len(source.cohort.phenotype), np.float32)),
            coordinates=np.zeros(len(self.basis) - 1),
            change=np.zeros(len(source.scale)),
            wanted=np.empty(widest, np.int64),
            products=np.empty((source.shards, widest)),
        )

    @property
    def noise(self) -> float:
        """The variance of the noise that the sweep sees."""
        return float(1 / self.blocks.precision[0, 0])

    @noise.setter
    def noise(self, variance: float) -> None:
        self.blocks.precision[0] = 1 / variance

    @property
    def background_variance(self) -> float:
        return self.polygenic.variance if self.polygenic else 0.0

    def _set_noise(self, polygenic: Polygenic) -> None:
        """Give the sweep the least variance of the rotated residual, and the corrections to it along the axes."""
        self.noise = polygenic.variances()[-1]
        self.blocks.axes.weights[:] = polygenic.axis_weights()

    def project(self, vector: Floats) -> Floats:
        """Return the residual of a vector on the covariates."""
        return vector - (self.basis @ vector) @ self.basis

    def _times_precision(self, vectors: Floats) -> Floats:
        """Multiply vectors by the precision matrix of the noise, (I − U diag(weights) U')/noise for the axes U."""
        if kinship := self.source.kinship:
            along_axes = kinship.rotate(vectors, self.axes) * self.blocks.axes.weights
            vectors = vectors - kinship.rotate_back(along_axes, self.axes)
        return vectors / self.noise

    def prepare(self) -> None:
        self.cohort_residual.single[:] = self.residual
        if self.source.kinship:
            self.blocks.axes.coordinates[:] = self.source.kinship.rotate(self.residual, self.axes)

    def settle(self) -> None:
        self.residual[:] = self.project(self.residual)
        self.cohort_residual.coordinates[:] = 0

    def add_image(self, index: Indices, values: Floats, out: Floats) -> None:
        image = self.genotypes.combine(self.source.tables, values[:, None], self.workers, index)[:, 0]
        out += self.project(self.genotypes.to_lanes(image))

    def score(self, index: Indices, residual: Floats) -> Floats:
        weighted = self._times_precision(residual)[self.genotypes.lanes, None]
        return self.genotypes.dot(self.source.tables, weighted, self.workers, index)[:, 0]

    def products(self, index: Indices, parts: Floats, images: Sequence[Floats], residuals: Sequence[Floats]) -> Floats:
        return self._times_precision(np.array(images)) @ np.array(residuals).T

    def _expected_squares(self) -> float:
        """Return E ‖y − Xt‖² = ‖y − X E t‖² + Σ_j ‖x_j‖² Var t_j. The last term is 0 under MCMC."""
        return float(self.residual @ self.residual + self.totals.variance_term[0].sum())

    def expected_log_likelihood(self, effects: Floats) -> float:
        """It is in the trait's own units, and leaves out the constant −½ log |Z'Z|."""
        log_variance = math.log(self.noise * self.source.unit**2)
        return -0.5 * (self.degrees_of_freedom * (LOG_2PI + log_variance) + self._expected_squares() / self.noise)

    def update_noise(self, rng: np.random.Generator | None, rescale: Rescaling | None = None) -> None:
        """σ² has a flat prior. The usual 1/σ² gives an improper posterior when the variants can fit every sample."""
        if self.polygenic and rng:
            fitted = self.baseline - self.residual
            self.polygenic.fitted[:] = self.polygenic.kinship.rotate(fitted)
            self._draw_background(self.polygenic, fitted, rng)
            return
        divisor = self.degrees_of_freedom if rng is None else rng.chisquare(max(self.degrees_of_freedom - 2, 1))
        self.noise = max(self._expected_squares() / divisor, _LEAST_NOISE)

    def _draw_background(self, polygenic: Polygenic, fitted: Floats, rng: np.random.Generator) -> None:
        """Draw the variances given `fitted` = Xt, and then the part of the background that lies off the axes."""
        polygenic.draw_parameters(rng)
        polygenic.draw_genetic(rng)
        off_axes = slice(self.axes.stop, None)
        excess = polygenic.draw_excess(rng)[off_axes]
        self.baseline[:] = self.trait - polygenic.kinship.rotate_back(excess, off_axes)
        self.residual[:] = self.baseline - fitted
        self._set_noise(polygenic)

    def record(self) -> None:
        if self.polygenic:
            self.polygenic.record(self.polygenic.alpha())

    def clear_record(self) -> None:
        if self.polygenic:
            self.polygenic.recorded[:] = 0

    def heritability(self, effects: Floats) -> Floats:
        """The total is Var(Xt + u)/(Var(Xt + u) + σ²).

        It is divided among the blocks in proportion to the variance of their own effects plus their share of u.
        """
        source = self.source
        variance_term = self.totals.variance_term[0]
        index = np.flatnonzero(effects != 0)
        z = effects[index] * source.scale[index]
        explained = quadratic_forms(source.bounds, source.addresses, index, z, _LEAST_LINKED_Z)
        by_block = explained.clip(0) + variance_term
        if self.polygenic:
            genetic_squares = self.polygenic.genetic_squares
            noise = self.polygenic.noise
            by_block += self.degrees_of_freedom * self.polygenic.variance * source.background_shares
        else:
            fitted = self.baseline - self.residual
            genetic_squares = float(fitted @ fitted + variance_term.sum())
            noise = self.noise
        shares = by_block / (by_block.sum() or 1.0)
        return shares * genetic_squares / (genetic_squares + self.degrees_of_freedom * noise)

    def _unadjusted_trait(self) -> Floats:
        """Return the trait with what the covariates explain of it, in the cohort's order of samples."""
        return self.source.cohort.phenotype / self.source.unit

    def describe(self) -> dict[str, Any]:
        source = self.source
        parameters: dict[str, Any] = {"residual_variance": (self.polygenic or self).noise * source.unit**2}
        if self.polygenic:
            parameters["background_variance"] = self.polygenic.variance * source.unit**2
        if source.structure:
            parameters[TRAIT_ON_AXES] = self._unadjusted_trait() @ source.structure.axes
        return parameters

    def mutable_arrays(self) -> list[Floats]:
        background = self.polygenic.mutable_arrays() if self.polygenic else []
        return [*self.extrapolated_arrays(), self.baseline, self.trait, self.blocks.axes.weights, *background]


def background_effects(likelihoods: Sequence[SourceLikelihood]) -> tuple[Floats, Floats] | None:
    """Return the posterior mean and variance of each variant's background effect, or None if none was integrated out.

    `likelihoods` holds the first source of each chain. The mean is hWX'(σ²I + hK)⁻¹(y − Xt), averaged over the draws.
    One variant's background is so small that its variance can be computed as if all else were noise of variance 1.
    """
    cohorts = [each for each in likelihoods if isinstance(each, CohortLikelihood)]
    backgrounds = [each.polygenic for each in cohorts if each.polygenic]
    if not backgrounds:
        return None
    first = cohorts[0]
    alpha, background_variance = background_moments(backgrounds)
    alpha = first.project(alpha)  # Rounding in the eigenvectors leaves a little of α along the covariates.
    products = first.genotypes.dot(first.source.tables, alpha[first.genotypes.lanes, None], first.workers)
    shares = backgrounds[0].kinship.shares
    prior_variance = shares * background_variance
    return shares * products[:, 0], prior_variance / (1 + prior_variance * first.source.scale**2)
