"""This module is the likelihood of a GWAS study: regression with summary statistics (RSS; Zhu and Stephens 2017).

It allows for LD mismatch in two ways. `whitening` learns the white noise in each block's z-scores once, before the fit.
`panel_error` raises a block's noise variance during burn-in, according to the signal that is found there.
`spillover` takes out of each block what the signals of other blocks add to its z-scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.ld.blocks import LDBlock, batches
from betahat.data.ld.reference import LD
from betahat.data.mapped import release
from betahat.data.study import Study
from betahat.kernels.blocks import Blocks, multiply
from betahat.kernels.sweep import Totals
from betahat.model.evidence.panel_error import PanelError
from betahat.model.evidence.source import Source, SourceLikelihood, empty_matrices
from betahat.model.evidence.spillover import BlockScores, without_spillover
from betahat.model.evidence.whitening import LEAST_NOISE, Whitened, white_noise, whiten_block
from betahat.parallel import Workers
from betahat.stats.marginal import rss_z

_BATCH_ENTRIES = 2**21
"""Blocks are whitened in batches of about this many matrix entries."""
_EXACT_NOISE = 1e-9
"""The white noise with in-sample LD. It serves only to make the matrix positive definite."""
_TYPICAL_PANEL_NOISE = 2
"""The first guess at the white noise is this over the size of the LD panel."""
_PILOT_BLOCKS = 12
"""That guess is improved on about this many blocks, if there are over four times as many in all."""
_MISMATCH_NOISE = 0.015
"""A block is flagged for LD mismatch only if its white noise is above this."""
_MISMATCH_PANEL_NOISE = 7
"""Its white noise must also be above this over the size of the LD panel."""


@dataclass(frozen=True, eq=False)
class StudySource(Source):
    """A study as a source. M is the LD matrix, less the directions in which the z-scores are only noise."""

    panel: PanelError
    noise: Floats
    """The variance of each block's white noise, which is large where the LD does not match the study."""
    outliers: Indices
    """The variants whose z-scores were set aside for disagreeing with their neighbours'."""

    @property
    def strained(self) -> NDArray[np.bool_]:
        """Whether each block has LD mismatch, with z-scores noisier than the size of the panel can explain."""
        return self.noise > max(_MISMATCH_NOISE, _MISMATCH_PANEL_NOISE / self.panel.n_samples)

    def _key_parts(self) -> tuple[object, ...]:
        panel = self.panel
        return panel.n_samples, panel.starts, panel.weak_ld, panel.link_noise, panel.taken_out, *panel.neighbour_ld

    def likelihood(self, blocks: Blocks, totals: Totals, source_index: int) -> "StudyLikelihood":
        return StudyLikelihood(self, blocks, totals, source_index)


def scores(study: Study) -> Floats:
    """Return the z-scores β̂/ŝ that RSS models, which are the marginal correlations times √n."""
    return rss_z(study.table["z"].to_numpy(), study.table["n"].to_numpy())


def study_source(
    study: Study, ld: LD, workers: Workers, *, exact: bool = False, genotype_scale: Floats | float = 1.0
) -> StudySource:
    """Make the source of a study that has directions of effect and is aligned to the LD. See `whitened_source`."""
    n = study.table["n"].to_numpy()
    return whitened_source(
        study.name,
        scores(study),
        n,
        ld,
        workers,
        exact=exact,
        signed=study.signed,
        genotype_scale=genotype_scale,
        frequency=study.table["frequency"],
    )


def whitened_source(
    name: str,
    z: Floats,
    n: Floats,
    ld: LD,
    workers: Workers,
    *,
    exact: bool = False,
    signed: bool = True,
    genotype_scale: Floats | float = 1.0,
    frequency: pl.Series | None = None,
) -> StudySource:
    """Make a source from z-scores and LD.

    Args:
        name: What to call the study in the progress bar.
        z: The z-scores, with NaN where the study lacks a variant. The shape is (variants,), or (responses, variants)
            for several responses with independent errors. The source's `z` has the same shape.
        n: The sample size of each variant.
        ld: The LD of the same variants.
        workers: The threads or cluster to use.
        exact: Whether the LD is that of the study's own samples, so that there is no mismatch to allow for.
        signed: Whether the signs are the study's own, and were not inferred block by block.
        genotype_scale: The ratio of each genotype's standard deviation in the study to the one by which the effects are
            standardised.
        frequency: The frequency of each effect allele in the study, where it is known.
    """
    whiten = partial(_whiten_batch, _EXACT_NOISE if exact else _guess_noise(z, n, ld, workers), exact)
    groups = batches(ld.bounds, _BATCH_ENTRIES)
    matrices = empty_matrices(ld.bounds)
    blocks: list[Whitened] = []
    results = workers.distribute(whiten, (_Batch.of(z, n, ld, group) for group in groups), f"Preparing {name}")
    for group, batch_results in zip(groups, results, strict=True):
        for stored, (block, matrix) in zip(matrices[group], batch_results, strict=True):
            stored[:] = matrix
            release(stored)
            blocks.append(block)
        ld.release(range(len(ld.blocks))[group])

    starts = ld.bounds[:-1]
    scale = np.concatenate([block.scale for block in blocks])
    outliers = np.concatenate([start + block.outliers for start, block in zip(starts, blocks, strict=True)])
    is_missing = np.isnan(np.atleast_2d(z)[0])
    in_use = ~is_missing & (scale > 0)
    in_use[outliers] = False
    whitened_z = np.concatenate([block.z for block in blocks], axis=-1)
    panel = PanelError.of(ld, exact=exact, frequency=frequency)
    panels = []
    for response in np.atleast_2d(whitened_z):
        block_scores = BlockScores(ld.bounds, matrices, scale, response, in_use)
        response[:], own = without_spillover(block_scores, ld.links, panel, signed)
        panels.append(own)
    return StudySource(
        bounds=ld.bounds,
        matrices=matrices,
        scale=scale * genotype_scale,
        z=whitened_z,
        size=np.maximum(np.maximum.reduceat(np.where(is_missing, 0, n), starts), 1),
        panel=PanelError.of_responses(panels, z.shape[:-1]),
        noise=np.array([block.noise for block in blocks]),
        outliers=outliers,
    )


class _Batch(NamedTuple):
    """Some blocks of LD, with the z-scores and sample sizes in each."""

    ld: Sequence[LDBlock]
    z: list[Floats]
    n: list[Floats]

    @classmethod
    def of(cls, z: Floats, n: Floats, ld: LD, blocks: slice) -> "_Batch":
        spans = [ld.span(block) for block in range(len(ld.blocks))[blocks]]
        return cls(ld.blocks[blocks], [z[..., span] for span in spans], [n[span] for span in spans])


def _whiten_batch(noise: float, exact: bool, batch: _Batch, workers: Workers) -> list[tuple[Whitened, LDBlock]]:
    """Whiten each block of a batch. `Workers.distribute` passes the `workers`, which are not needed."""
    return [whiten_block(ld, z, n, noise, exact=exact) for ld, z, n in zip(*batch, strict=True)]


def _guess_noise(z: Floats, n: Floats, ld: LD, workers: Workers) -> float:
    """Guess the typical white noise. Each block is factorised again for as long as the guess is far out."""
    guess = max(_TYPICAL_PANEL_NOISE / ld.people, LEAST_NOISE)
    n_blocks = len(ld.blocks)
    if n_blocks <= 4 * _PILOT_BLOCKS:
        return guess
    pilot = slice(None, None, n_blocks // _PILOT_BLOCKS)
    learnt = workers.map(lambda block: white_noise(*block, guess), zip(*_Batch.of(z, n, ld, pilot), strict=True))
    ld.release(range(n_blocks)[pilot])
    return float(np.median([noise for noise in learnt if noise] or guess))


class StudyLikelihood(SourceLikelihood):
    """One chain's residual z − M(scale ∘ t) over the variants, and the precision of each block's noise."""

    def __init__(self, source: StudySource, blocks: Blocks, totals: Totals, source_index: int) -> None:
        self.source = source
        self.totals = totals
        self.source_index = source_index
        self.baseline = source.z
        self.residual = blocks.residual[source_index]
        self.precision = blocks.precision[source_index]

    def add_image(self, index: Indices, values: Floats, out: Floats) -> None:
        source = self.source
        scaled = values * source.scale[index]
        cuts = np.searchsorted(index, source.segment_bounds).tolist()

        def add_segment(number: int) -> None:
            inside = slice(cuts[number], cuts[number + 1])
            multiply(source.bounds, source.addresses, index[inside], scaled[inside], out)
            source.release(source.segments[number], sampling=self.long_chain)

        self.workers.map(add_segment, np.flatnonzero(np.diff(cuts)).tolist())

    def _weights(self, index: Indices) -> Floats:
        """Return what turns the residual at each of these sorted variants into its score."""
        n_in_block = np.diff(np.searchsorted(index, self.source.bounds))
        return np.repeat(self.precision, n_in_block) * self.source.scale[index]

    def score(self, index: Indices, residual: Floats) -> Floats:
        return self._weights(index) * residual[index]

    def products(self, index: Indices, parts: Floats, images: Sequence[Floats], residuals: Sequence[Floats]) -> Floats:
        return (parts * self._weights(index)) @ np.array([residual[index] for residual in residuals]).T

    def expected_log_likelihood(self, effects: Floats) -> float:
        """It is E(q't − ½t'At), which is 0 when there are no effects."""
        linear = np.add.reduceat(effects * self.source.scale * self.baseline, self.source.bounds[:-1])
        quadratic = self.totals.explained[self.source_index] + self.totals.variance_term[self.source_index]
        return float(self.precision @ (linear - 0.5 * quadratic))

    def temper(self, effects: Floats, rate: float) -> None:
        index = np.flatnonzero(effects != 0)
        explained = effects[index] * self.source.scale[index] * (self.baseline[index] - self.residual[index])
        self.temper_for(self.source.panel.window_sums(index, explained), rate)

    def temper_for(self, explained: Floats, rate: float) -> None:
        """Do what `temper` does, given t'At in each of the panel's windows."""
        variance = (1 - rate) / self.precision + rate * self.source.panel.noise_variance(explained)
        self.precision[:] = 1 / variance

    def heritability(self, effects: Floats) -> Floats:
        """It is t'Rt for the LD matrix R, with A/n standing in for R off the diagonal."""
        through_ld = self.totals.explained[self.source_index] - self.totals.diagonal[self.source_index]
        return np.maximum(self.totals.squares[self.source_index] + through_ld / self.source.size, 0)
