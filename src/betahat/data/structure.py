"""A cohort's population structure: the leading axes of its genotypes that stand out from the bulk.

A leading eigenvector of XX' need not be structure. It may be noise, a long stretch of LD, or one family among many.
So an axis counts only if two distant parts of the genome each find it, and its eigenvalue is well above those that
follow. Eigenvectors come from subspace iteration on a few thousand markers, at a cost that is linear in the samples.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.data.markers import distant_markers
from betahat.parallel import Workers

_VARIANTS_PER_MARKER = 32
_MARKER_LIMITS = (4096, 32768)
"""Each part of the genome has a marker for every `_VARIANTS_PER_MARKER` variants of the whole, within these limits."""
_WIDTHS = (6, 24)
"""This many eigenvectors are computed at first, and then this many if the two parts share any."""
_SAMPLES_PER_EIGENVECTOR = 16
"""With fewer samples than this for each eigenvector, the two parts could share one by chance."""
_ITERATIONS = 4
_LEAST_AGREEMENT = 0.7
"""The two parts share an axis if their versions of it have this correlation."""
_LEAST_PROMINENCE = 3.0
"""An axis stands out if its eigenvalue is this many times the least of those computed."""


@dataclass(frozen=True, eq=False)
class Structure:
    """The axes of structure in a cohort, given its covariates."""

    axes: Floats
    """Orthonormal columns S, with shape (samples, axes), that are orthogonal to the covariates."""
    weights: Floats
    """The weights B, with shape (variants, axes), that score a sample on each axis: S is XB given the covariates."""

    def as_covariates(self, cohort: Cohort) -> Cohort:
        """Return the cohort with the axes after its own covariates."""
        names = (*cohort.covariate_names, *(f"axis{number + 1}" for number in range(self.axes.shape[1])))
        return replace(cohort, covariates=np.column_stack([cohort.covariates, self.axes]), covariate_names=names)

    def followed_by(self, further: "Structure", genotypes: Genotypes, tables: NDArray[np.float32]) -> "Structure":
        """Add axes that were found with these ones as covariates, and whose weights therefore score on these too."""
        on_these = self.axes.T @ genotypes.combine(tables, further.weights)
        weights = further.weights - self.weights @ on_these
        return Structure(np.column_stack([self.axes, further.axes]), np.column_stack([self.weights, weights]))


def find_structure(cohort: Cohort, tables: NDArray[np.float32], workers: Workers) -> Structure | None:
    """Return the axes that the cohort's covariates leave, or None if there are none. The trait plays no part.

    `tables` gives the standardised value of each genotype code.
    """
    return sharpened(cohort, tables, _rough_axes(cohort, workers), workers)


def sharpened(cohort: Cohort, tables: NDArray[np.float32], rough: Floats, workers: Workers) -> Structure | None:
    """Return any axes that were found on markers, after one step of power iteration on all the variants."""
    if not rough.size:
        return None
    loadings = cohort.genotypes.dot(tables, rough, workers)
    scores = cohort.project(cohort.genotypes.combine(tables, loadings, workers))
    axes, lengths, rotation = np.linalg.svd(scores, full_matrices=False)
    return Structure(axes, loadings @ (rotation.T / lengths))


def net_of(structure: Structure | None, cohort: Cohort) -> Cohort:
    """Return the cohort with any axes among its covariates."""
    return structure.as_covariates(cohort) if structure else cohort


def _rough_axes(cohort: Cohort, workers: Workers) -> Floats:
    """Return the axes that the two parts of the genome share and that stand out, with shape (samples, axes)."""
    n_samples, n_variants = cohort.genotypes.shape
    no_axes = np.empty((n_samples, 0))
    parts = distant_markers(cohort.genotypes, int(np.clip(n_variants // _VARIANTS_PER_MARKER, *_MARKER_LIMITS)))
    most = (n_samples - cohort.basis.shape[1]) // _SAMPLES_PER_EIGENVECTOR
    if parts is None or most < 2:
        return no_axes
    rng = np.random.default_rng(0)
    for width in sorted({min(width, most) for width in _WIDTHS}):
        (first, first_least), (second, second_least) = (_leading(cohort, part, width, rng, workers) for part in parts)
        shared = _shared_directions(first, second)
        if not shared.size:
            return no_axes
    loadings = [_loadings(part, shared, workers) for part in parts]
    values, rotation = np.linalg.eigh(sum(each.T @ each for each in loadings))
    return shared @ rotation[:, values > _LEAST_PROMINENCE * (first_least + second_least)]


def _loadings(markers: Genotypes, vectors: Floats, workers: Workers) -> Floats:
    return markers.dot(markers.standardised, vectors, workers)


def _leading(
    cohort: Cohort, markers: Genotypes, width: int, rng: np.random.Generator, workers: Workers
) -> tuple[Floats, float]:
    """Return an orthonormal basis of about the `width` leading eigenvectors of XX', and the least eigenvalue in it."""
    loadings = rng.standard_normal((markers.shape[1], width))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(cohort.project(markers.combine(markers.standardised, loadings, workers)))[0]
        loadings = _loadings(markers, basis, workers)
    return basis, float(np.linalg.eigvalsh(loadings.T @ loadings)[0])


def _shared_directions(first: Floats, second: Floats) -> Floats:
    """Return, for two orthonormal bases, the bisectors of those pairs of canonical vectors that agree."""
    left, correlations, right = np.linalg.svd(first.T @ second)
    bisectors = (first @ left + second @ right.T) / np.sqrt(2 + 2 * correlations)
    return bisectors[:, correlations > _LEAST_AGREEMENT]
