"""This module puts the sources of a fit together. `Evidence` is their data, and `Likelihood` is one chain's state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.data.genotypes import SERIAL
from betahat.kernels.blocks import Axes, Blocks
from betahat.kernels.cohort import CohortResidual
from betahat.kernels.lapack import add_multiple
from betahat.kernels.packed import Rows
from betahat.kernels.sweep import DETECTABLE, Totals
from betahat.model.evidence.cohort import CohortLikelihood, CohortSource
from betahat.model.evidence.source import Source
from betahat.parallel import Workers

_NO_COHORT = CohortResidual(
    rows=Rows(np.empty(0, np.int64), np.empty(0, np.bool_), np.empty((0, 4), np.float32)),
    mask=np.empty(0, np.float32),
    loadings=np.empty((0, 0)),
    residual=np.empty(0),
    single=np.empty(0, np.float32),
    coordinates=np.empty(0),
    change=np.empty(0),
    wanted=np.empty(0, np.int64),
    products=np.empty((0, 0)),
)
"""The sweep is given this in a fit with no cohort, so that one compiled version serves all fits."""


def _stack(rows: list[Floats]) -> Floats:
    """Stack rows, without copying a lone one."""
    return rows[0][None] if len(rows) == 1 else np.stack(rows)


class Evidence:
    """Sources over one partition of the variants into blocks. All chains share it.

    Attributes:
        sources: The sources. If there is a cohort, it is the first.
        cohort: That cohort, or None.
        bounds: The first variant of each block, and then the number of variants.
        scale, z: The sources' arrays of those names, with shape (sources, variants).
        size: The sample sizes, with shape (sources, blocks).
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = tuple(sources)
        self.cohort = sources[0] if isinstance(sources[0], CohortSource) else None
        self.bounds = sources[0].bounds
        self.scale = _stack([source.scale for source in sources])
        self.z = _stack([source.z for source in sources])
        self.size = _stack([source.size for source in sources])

    @property
    def key(self) -> str:
        """A hash that identifies the evidence in a checkpoint."""
        return "".join(source.key for source in self.sources)

    @property
    def sweep_seconds(self) -> float:
        """A rough estimate of the time that one core takes for an MCMC iteration, from the dimensions alone."""
        n_sources, n_variants = self.z.shape
        n_samples = len(self.cohort.cohort.phenotype) if self.cohort else 0
        overhead = 4e-4 * min(n_sources, 3)
        widths = np.diff(self.bounds)
        changes_few_effects = self.has_kinship and n_sources == 1
        of_rows = 20 if changes_few_effects else max(20, widths @ widths / n_variants / 20)
        return overhead + 1e-9 * n_variants * (20 + of_rows * n_sources + 0.02 * n_samples)

    @cached_property
    def ld_source(self) -> Indices:
        """For each block, the source that informs most of its variants. Its M serves as the block's LD matrix."""
        n_informed = np.add.reduceat(self.scale > 0, self.bounds[:-1], axis=1, dtype=np.int64)
        return n_informed.argmax(axis=0)

    @cached_property
    def n_samples(self) -> Floats:
        """Each source's median sample size over the blocks in which it has data, or 1 if there are none."""
        return np.array([np.median(size[size > 1]) if size.max() > 1 else 1.0 for size in self.size])

    @property
    def has_kinship(self) -> bool:
        """Whether there is a cohort whose polygenic background is integrated out."""
        return bool(self.cohort and self.cohort.kinship)

    @cached_property
    def largest_effects(self) -> Floats:
        """Each source's greatest squared marginal effect, z²/n."""
        return (self.z**2).max(axis=1) / self.n_samples

    @cached_property
    def coverage(self) -> Floats:
        """The share of the variants about which each source has information."""
        return (self.scale > 0).mean(axis=1)

    @cached_property
    def detectable(self) -> Floats:
        """The least detectable effect at each variant: `DETECTABLE` standard errors in all the samples together."""
        by_block = DETECTABLE / np.sqrt(self.size.sum(axis=0))
        return np.repeat(by_block, np.diff(self.bounds))


def _starting_blocks(evidence: Evidence) -> Blocks:
    """Lay the evidence out for the kernels, with no effects and with noise of variance 1."""
    addresses = np.stack([source.addresses for source in evidence.sources])
    kinship = evidence.cohort.kinship if evidence.cohort else None
    loadings = kinship.loadings if kinship else np.empty((0, 0), np.float32)
    n_axes = loadings.shape[1]
    return Blocks(
        bounds=evidence.bounds,
        matrices=addresses,
        guides=addresses[evidence.ld_source, np.arange(addresses.shape[1])],
        precision=np.ones(addresses.shape),
        size=evidence.size,
        scale=evidence.scale,
        z=evidence.z,
        residual=evidence.z.copy(),
        axes=Axes(loadings, weights=np.zeros(n_axes, np.float32), coordinates=np.zeros(n_axes, np.float32)),
    )


def _empty_totals(n_sources: int, n_blocks: int) -> Totals:
    return Totals(
        explained=np.zeros((n_sources, n_blocks)),
        diagonal=np.zeros((n_sources, n_blocks)),
        squares=np.zeros((n_sources, n_blocks)),
        variance_term=np.zeros((n_sources, n_blocks)),
        divergence=np.zeros(n_blocks),
    )


class Likelihood:
    """One chain's effects, and the residuals that go with them.

    Attributes:
        effects: The standardised effects, with shape (sources, variants).
        by_source: The `SourceLikelihood` of each source.
        blocks, totals, cohort_residual: The arrays that the sweep reads and writes.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.effects = np.zeros(evidence.z.shape)
        self.blocks = _starting_blocks(evidence)
        self.totals = _empty_totals(*self.blocks.precision.shape)
        self.by_source = [
            source.likelihood(self.blocks, self.totals, source_index)
            for source_index, source in enumerate(evidence.sources)
        ]
        first = self.by_source[0]
        self.cohort_residual = first.cohort_residual if isinstance(first, CohortLikelihood) else _NO_COHORT

    def __getstate__(self) -> tuple[Evidence, Floats, list[Floats]]:
        """Views and addresses do not survive pickling, so a copy builds its own arrays and fills them from these."""
        return self.evidence, self.effects, self.mutable_arrays()

    def __setstate__(self, state: tuple[Evidence, Floats, list[Floats]]) -> None:
        evidence, effects, saved_arrays = state
        Likelihood.__init__(self, evidence)
        self.effects = effects
        for array, saved in zip(self.mutable_arrays(), saved_arrays, strict=True):
            array[...] = saved

    def mutable_arrays(self) -> list[Floats]:
        """Return every array, other than the effects, that a fit changes between sweeps."""
        of_sources = [array for source in self.by_source for array in source.mutable_arrays()]
        return [self.blocks.precision, *self.totals, *of_sources]

    @property
    def study_precision(self) -> Floats:
        """A view of the studies' noise precisions, with shape (studies, blocks)."""
        first_study = 1 if self.evidence.cohort else 0
        return self.blocks.precision[first_study:]

    def refresh(self) -> None:
        """Recompute every residual from the effects, which clears the rounding errors that have built up."""
        for source, effects in zip(self.by_source, self.effects, strict=True):
            index = np.flatnonzero(effects != 0)
            source.residual[:] = source.residual_with(index, effects[index])

    @contextmanager
    def keeping_first_matrices(self) -> Iterator[None]:
        """Keep more of the first source's matrices in memory within a `with` block. Several traits all share those."""
        sources = self.evidence.sources
        for source, own in zip(sources, self.by_source, strict=True):
            own.long_chain = source.matrices is sources[0].matrices
        try:
            yield
        finally:
            for own in self.by_source:
                own.long_chain = False

    @contextmanager
    def working_with(self, workers: Workers) -> Iterator[None]:
        """Let the sources use these threads within a `with` block."""
        for source in self.by_source:
            source.workers = workers
        try:
            yield
        finally:
            for source in self.by_source:
                source.workers = SERIAL


class ScaledParts:
    """One source's log likelihood when each part of its effects is multiplied by a number of its own.

    If the effects are Σ_c x_c t_c, the log likelihood is Σ_c x_c q't_c − ½ Σ_c Σ_c' x_c x_c' t_c'A t_c'. These products
    are computed once, so a non-centred move can try many values of x at almost no cost.

    Each row of `parts` holds effects at the variants `index`, and the rows must sum to all of the source's effects.
    Put the densest part last: its image is found by subtraction, without a pass over the data.
    """

    def __init__(self, likelihood: Likelihood, source_index: int, index: Indices, parts: Floats) -> None:
        source = likelihood.by_source[source_index]
        self.source = source
        self.effects = likelihood.effects[source_index]
        self.index = index
        self.parts = parts
        self.nonzero_parts = np.flatnonzero(parts.any(axis=1)).tolist() or [0]

        self.images = []
        for part in parts[self.nonzero_parts[:-1]]:
            nonzero = np.flatnonzero(part != 0)
            self.images.append(source.image(index[nonzero], part[nonzero]))
        last_image = source.baseline - source.residual
        for image in self.images:
            last_image -= image
        self.images.append(last_image)

        products = source.products(index, parts[self.nonzero_parts], self.images, [source.baseline, *self.images])
        self.linear = products[:, 0].tolist()  # At this size, plain floats are quicker than arrays.
        self.quadratic = products[:, 1:].tolist()

    def log_likelihood(self, *multipliers: float) -> float:
        """Return the log likelihood, relative to no effects, given a multiplier for each part."""
        x = [multipliers[c] for c in self.nonzero_parts]
        total = 0.0
        for x_c, linear, row in zip(x, self.linear, self.quadratic, strict=True):
            total += x_c * (linear - 0.5 * sum(map(float.__mul__, row, x)))
        return total

    def apply(self, *multipliers: float) -> None:
        """Multiply each part of the chain's effects, and update the residual."""
        self.effects[self.index] = np.dot(multipliers, self.parts)
        self.source.residual[:] = self.source.baseline
        for c, image in zip(self.nonzero_parts, self.images, strict=True):
            add_multiple(self.source.residual, -multipliers[c], image)
