"""Fine population structure that bears on a trait.

The axes that part neighbouring populations hardly rise above the bulk, so the genotypes alone do not single them out.
Yet an environmental difference along one would pass for heritability. A polygenic background gives the trait the
variance σ² + hd along an eigenvector of the kinship, and a leading one with far more than that is taken for an axis.

Lanczos' iteration from the trait finds such eigenvectors in few steps, at a cost that is linear in the samples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.data.markers import distant_markers
from betahat.data.structure import Structure, find_structure, net_of, sharpened
from betahat.parallel import Workers

_MARKERS_PER_PART = 16384
_STEPS = 24
_SAMPLES_PER_STEP = 4
"""A cohort with fewer samples than this for each step is too small to show fine structure."""
_MOST_RESIDUAL = 0.25
"""A vector counts as an eigenvector if its residual is below this share of the gap to the next eigenvalue."""
_LEAST_CHI_SQUARE = 8.0
"""The trait's squared coordinate on an axis is this many times its variance, which has p = 0.005."""
_N_PROBES = 8
_N_SEGMENTS = 16
_LEAST_EVENNESS = 0.5
"""Of so many segments of the genome, the median one has this share of an axis's mean squared loading."""
_LEAST_AGREEMENT = 0.5
"""The scores on an axis from the two parts of the genome have at least this correlation."""


def structure_for_trait(cohort: Cohort, tables: NDArray[np.float32], workers: Workers) -> Structure | None:
    """Return the axes of `find_structure`, and then the finer ones along which the trait varies too much."""
    coarse = find_structure(cohort, tables, workers)
    adjusted = net_of(coarse, cohort)
    fine = sharpened(adjusted, tables, _fine_axes(adjusted, workers), workers)
    return coarse.followed_by(fine, cohort.genotypes, tables) if coarse and fine else coarse or fine


class _Kinship(NamedTuple):
    """XX' for two distant sets of markers, beyond the covariates."""

    cohort: Cohort
    parts: Sequence[Genotypes]
    workers: Workers

    def loadings(self, vectors: Floats) -> list[Floats]:
        return [part.dot(part.standardised, vectors, self.workers) for part in self.parts]

    def scores(self, loadings: Sequence[Floats]) -> list[Floats]:
        pairs = zip(self.parts, loadings, strict=True)
        return [self.cohort.project(part.combine(part.standardised, own, self.workers)) for part, own in pairs]

    def times(self, vectors: Floats) -> Floats:
        return np.sum(self.scores(self.loadings(vectors)), axis=0)


def _fine_axes(cohort: Cohort, workers: Workers) -> Floats:
    """Return the axes, with shape (samples, axes)."""
    trait = cohort.project(cohort.phenotype)
    parts = distant_markers(cohort.genotypes, _MARKERS_PER_PART)
    if parts is None or not trait.any() or len(trait) - cohort.basis.shape[1] < _SAMPLES_PER_STEP * _STEPS:
        return np.empty((len(trait), 0))
    kinship = _Kinship(cohort, parts, workers)
    trait /= np.linalg.norm(trait)
    values, vectors = _leading_eigenvectors(kinship, trait)
    if not len(values):
        return vectors
    axes = vectors[:, _chi_squares(kinship, trait, values, vectors) > _LEAST_CHI_SQUARE]
    return axes[:, _are_genome_wide(kinship, axes)] if axes.size else axes


def _leading_eigenvectors(kinship: _Kinship, start: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues, and the eigenvectors as columns, that Lanczos' iteration resolves above its midpoint."""
    basis = start[None]
    products = kinship.times(start)[None]
    for _ in range(_STEPS - 1):
        following = products[-1]
        for _ in range(2):  # Once is not enough to leave it orthogonal.
            following = kinship.cohort.project(following - (basis @ following) @ basis)
        basis = np.vstack([basis, following / (np.linalg.norm(following) or 1)])
        products = np.vstack([products, kinship.times(basis[-1])])
    values, rotation = np.linalg.eigh(basis @ products.T)
    vectors = basis.T @ rotation
    residuals = np.linalg.norm(products.T @ rotation - vectors * values, axis=0)
    resolved = (residuals < _MOST_RESIDUAL * np.diff(values, prepend=0)) & (np.arange(_STEPS) >= _STEPS // 2)
    return values[resolved], vectors[:, resolved]


def _chi_squares(kinship: _Kinship, trait: Floats, values: Floats, vectors: Floats) -> Floats:
    """Return the trait's squared coordinate on each eigenvector, over the variance that the other directions predict.

    Those give σ² and h by the method of moments (Haseman and Elston 1972), with traces from random vectors.
    """
    cohort = kinship.cohort
    n_others = len(trait) - cohort.basis.shape[1] - len(values)
    probes = cohort.project(np.random.default_rng(0).standard_normal((len(trait), _N_PROBES)))
    others = np.column_stack([trait, probes])
    others -= vectors @ (vectors.T @ others)
    noise_and_background = np.square(others[:, 0]).sum() / n_others
    others /= np.linalg.norm(others, axis=0).clip(1e-300)
    products = kinship.times(others)
    means = np.vecdot(others.T, products.T)
    mean_value = means[1:].mean()
    spread = np.square(products[:, 1:] - mean_value * others[:, 1:]).sum(axis=0).mean()
    slope = np.clip((means[0] - mean_value) / max(spread, 1e-300), 0, 1 / mean_value)
    return (trait @ vectors) ** 2 / (noise_and_background * (1 + slope * (values - mean_value))).clip(1e-300)


def _are_genome_wide(kinship: _Kinship, axes: Floats) -> NDArray[np.bool_]:
    """Say which eigenvectors are structure. One that a few segments decide is LD, and the excess along it is a locus.

    An eigenvector may also mix many unrelated stretches of LD, and so have even loadings. Its parts then do not agree.
    """
    loadings = kinship.loadings(axes)
    by_segment = np.array([segment.mean(axis=0) for segment in np.array_split(np.vstack(loadings) ** 2, _N_SEGMENTS)])
    is_even = np.median(by_segment, axis=0) > _LEAST_EVENNESS * by_segment.mean(axis=0)
    first, second = (scores / np.linalg.norm(scores, axis=0).clip(1e-300) for scores in kinship.scores(loadings))
    return is_even & (np.vecdot(first.T, second.T) > _LEAST_AGREEMENT)
