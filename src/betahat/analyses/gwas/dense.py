"""The mixed model of a small cohort, solved exactly by factorising each group's covariance as V = LL'.

The matrices have their samples in the order of their lanes, in which genotypes are quickest to unpack.
"""

from collections.abc import Iterator
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy import linalg

from betahat.analyses.gwas.leave_out import Group
from betahat.analyses.gwas.reml import Background, Noise, Solution, Spectrum, estimate_background, quadrature
from betahat.arrays import Floats, Indices
from betahat.data.genotypes import Genotypes
from betahat.data.gram import unpack_people
from betahat.kernels import lapack
from betahat.model.evidence.kinship import Singles
from betahat.parallel import Workers

_BATCH = 2**20
"""This many genotypes, those of a file's unused samples included, are unpacked at a time."""
_PARTS = 4
"""The kinship is summed in this many parts, whatever the number of threads."""
_NODES = 256
"""The trait's spectrum is replaced by a quadrature with this many nodes."""


class _Samples(NamedTuple):
    """The samples in the order of their lanes, with the fields of their `Noise` in single precision."""

    lanes: Indices
    sd: Singles
    basis: Singles

    def add_relatedness(self, matrix: Singles, markers: Genotypes, span: slice, weight: float) -> Singles:
        """Add `weight` × XX' to the triangle of `matrix` that LAPACK reads, for some markers' adjusted genotypes X."""
        for x in self.adjusted(markers, span):
            lapack.add_outer_products(matrix, x, weight)
        return matrix

    def adjusted(self, genotypes: Genotypes, span: slice) -> Iterator[Singles]:
        """Yield batches of (variants, samples) genotypes, on the noise's scale and beyond the covariates."""
        size = max(1, _BATCH // len(genotypes.mask))
        for start in range(span.start, span.stop, size):
            rows = genotypes.kernel_rows(genotypes.standardised, slice(start, min(start + size, span.stop)))
            x = unpack_people(rows, self.lanes)
            x *= self.sd
            x -= x @ self.basis @ self.basis.T
            yield x


def solve_densely(
    genotypes: Genotypes,
    noise: Noise,
    markers: Genotypes,
    groups: list[Group],
    residual: Floats,
    by_group: Floats,
    workers: Workers,
) -> Solution:
    """Estimate the background from `residual`, and solve for each group's row of `by_group`."""
    order = np.argsort(markers.lanes)
    samples = _Samples(markers.lanes[order], noise.sd[order].astype(np.float32), noise.basis[order].astype(np.float32))
    kinship = _kinship(markers, samples, workers)
    background = _background(kinship, noise, residual[order])
    if not background.ratio:
        return Solution(background, by_group, np.ones(genotypes.shape[1]))

    def solve(number: int) -> tuple[Floats, Floats]:
        gap = groups[number].markers_left_out
        per_marker = background.ratio / (markers.shape[1] - (gap.stop - gap.start))
        factor = kinship * np.float32(per_marker * markers.shape[1])
        samples.add_relatedness(factor, markers, gap, -per_marker)
        factor[np.diag_indices_from(factor)] += 1
        if not lapack.factorise(factor):
            raise np.linalg.LinAlgError("the trait's covariance is not positive definite")
        whitened = lapack.solve(factor, by_group[number, order, None].astype(np.float32))
        solved = lapack.solve(factor, whitened, transposed=True)[np.argsort(order), 0].astype(float)
        precision = [_relative_precision(x, factor) for x in samples.adjusted(genotypes, groups[number].tested)]
        return noise.project(solved), np.concatenate(precision)

    solved, precisions = zip(*workers.map(solve, range(len(groups)), "Testing variants"), strict=True)
    return Solution(background, np.array(solved), np.concatenate(precisions))


def _kinship(markers: Genotypes, samples: _Samples, workers: Workers) -> Singles:
    """Return a triangle of XX'/m for the m markers.

    A fit's kinship is quicker but rounded, so taking a chromosome from it could leave it indefinite.
    """
    n_samples, n_markers = markers.shape

    def partial_sum(part: int) -> Singles:
        span = slice(part * n_markers // _PARTS, (part + 1) * n_markers // _PARTS)
        return samples.add_relatedness(np.zeros((n_samples, n_samples), np.float32), markers, span, 1 / n_markers)

    return reduce(iadd, workers.map(partial_sum, range(_PARTS), "Computing kinship"))


def _background(kinship: Singles, noise: Noise, residual: Floats) -> Background:
    """Estimate the background without eigenvectors, which would take most of the time.

    Reducing [0 r'; r K] to tridiagonal form gives, past its first row, the matrix of Lanczos' iteration from r.
    """
    n_samples, n_covariates = noise.basis.shape
    bordered = np.pad(kinship, (1, 0))
    bordered[0, 1:] = residual / np.linalg.norm(residual)
    lwork = int(linalg.lapack.ssytrd_lwork(n_samples + 1, lower=True)[0])
    _, diagonal, beside, *_ = linalg.lapack.ssytrd(bordered.T, lower=True, lwork=lwork, overwrite_a=True)
    diagonal, beside = diagonal[1:].astype(float), beside[1:].astype(float)
    values = linalg.eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")[n_covariates:].clip(0)
    nodes, weights = quadrature(diagonal[:_NODES], beside[: _NODES - 1])
    trait = Spectrum(nodes, weights * (residual @ residual))
    return estimate_background(Spectrum(values, np.ones(len(values))), trait, noise)


def _relative_precision(x: Singles, factor: Singles) -> Floats:
    """Return |L⁻¹x|²/|x|² for each row of x, which is overwritten."""
    before = np.vecdot(x, x)
    whitened = lapack.solve_rows(factor, x)
    return np.vecdot(whitened, whitened) / np.maximum(before, 1e-30, dtype=float)
