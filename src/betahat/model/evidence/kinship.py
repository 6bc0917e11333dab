"""This module computes and diagonalises a cohort's kinship, through which its polygenic background is integrated out.

With W the variants' shares of the background, the kinship (or GRM) is K = XWX' = U diag(d) U', where X holds the
genotypes' residuals on the covariates. Given a background of variance h and noise of variance σ², the entries of the
rotated residual U'(y − Xt) are independent, with the variances σ² + hd.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.data.gram import unpack_people
from betahat.kernels import short_products
from betahat.parallel import Workers

MOST_PEOPLE = 6000
"""K costs n²p. In a larger cohort it is quicker to sample the background, which its data also determine better."""

_RUNS_AT_ONCE = 32
"""K is summed over this many runs of variants at a time."""
_CHUNK_VARIANTS = 2048
"""The genotypes of this many variants are unpacked at a time."""
_MOST_AXES = 512
"""The sweep allows exactly for at most this many leading eigenvectors, which are called axes."""
_MOST_LOADINGS = 2**25
"""The number of variants times that of axes is at most this, which bounds the memory that the loadings take."""
_HIGH_RATIO = 30.0
"""The number of axes is chosen for this h/σ². It affects only how quickly a chain mixes."""
_LEAST_TRACE_LEFT = 1e-2
"""If the covariates leave less than this share of K, its rounding errors must not be scaled up into a background."""

Singles = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Kinship:
    """The eigendecomposition of K, in the space that is orthogonal to the covariates."""

    values: Floats
    """The eigenvalues d, the greatest first."""
    vectors: Singles
    """U', with shape (eigenvalues, samples)."""
    lanes: Indices
    """The lane of the sample in each column of `vectors`, in rising order. A file may hold many more samples."""
    n_lanes: int
    """The length of a vector in lane order."""
    shares: Floats
    """The diagonal of W, scaled so that the mean of d is 1."""
    loadings: Singles
    """X'U for the axes, with shape (variants, axes)."""

    def rotate(self, vectors: Floats, which: slice = slice(None)) -> Floats:
        """Return the coordinates along some of the eigenvectors of one or more rows in lane order."""
        return (vectors[..., self.lanes].astype(np.float32) @ self.vectors[which].T).astype(float)

    def rotate_back(self, coordinates: Floats, which: slice = slice(None)) -> Floats:
        """Return the rows in lane order that have these coordinates along some of the eigenvectors."""
        vectors = np.zeros((*coordinates.shape[:-1], self.n_lanes))
        vectors[..., self.lanes] = coordinates.astype(np.float32) @ self.vectors[which]
        return vectors


def kinship_of(cohort: Cohort, tables: Singles, prior_sd: Floats, workers: Workers) -> Kinship:
    """Compute a cohort's kinship.

    `tables` gives the standardised value of each genotype code, and W is proportional to the square of `prior_sd`.
    """
    genotypes = cohort.genotypes
    order = np.argsort(genotypes.lanes)
    lanes = genotypes.lanes[order]
    basis = cohort.basis[order].astype(np.float32)

    matrix = relatedness(genotypes, tables * prior_sd[:, None].astype(np.float32), lanes, workers)
    least_trace = _LEAST_TRACE_LEFT * float(np.trace(matrix))
    matrix -= basis @ (basis.T @ matrix)
    matrix -= (matrix @ basis) @ basis.T
    mean_eigenvalue = max(float(np.trace(matrix)), least_trace, 1e-30) / (len(matrix) - basis.shape[1])
    matrix /= mean_eigenvalue
    values, vectors = eigenvectors_beyond(basis, matrix)

    n_axes = _axes_needed(values, min(_MOST_AXES, _MOST_LOADINGS // len(tables)))
    return Kinship(
        values=values,
        vectors=vectors,
        lanes=lanes,
        n_lanes=len(genotypes.mask),
        shares=prior_sd**2 / mean_eigenvalue,
        loadings=_loadings(genotypes, tables, lanes, vectors[:n_axes], workers),
    )


def _variant_chunks(genotypes: Genotypes) -> list[slice]:
    """Split the variants into chunks. A file's unused samples are unpacked too, so they make the chunks smaller."""
    n_samples, n_variants = genotypes.shape
    size = max(_CHUNK_VARIANTS * n_samples // len(genotypes.mask), 1)
    return [slice(first, first + size) for first in range(0, n_variants, size)]


def relatedness(genotypes: Genotypes, tables: Singles, lanes: Indices, workers: Workers) -> Singles:
    """Return XX' for the samples in these lanes, with the genotype codes given their values by `tables`.

    The values are rounded to 13 bits, and the errors of different variants average out.
    """
    sums = short_products.empty_sums(len(lanes))

    def add_batch(starts: range) -> None:
        words = short_products.empty_words(len(starts), len(lanes))

        def round_run(run: int) -> float:
            span = slice(starts[run], starts[run] + starts.step)
            values = unpack_people(genotypes.kernel_rows(tables, span), lanes)
            return short_products.round_run(values, float(max(values.max(), -values.min())), words, run)

        units = np.array(workers.map(round_run, range(len(starts))), np.float32)
        widest_first = reversed(range(len(sums)))
        workers.map(lambda strip: short_products.add_products(words, units, strip, sums[strip]), widest_first)

    starts = range(0, len(tables), short_products.RUN)
    for first in range(0, len(starts), _RUNS_AT_ONCE):
        add_batch(starts[first : first + _RUNS_AT_ONCE])
        workers.progress("Computing kinship", min(first + _RUNS_AT_ONCE, len(starts)), len(starts))
    return short_products.symmetric(sums, np.ones(len(lanes), np.float32))


def eigenvectors_beyond(basis: Singles, matrix: Singles) -> tuple[Floats, Singles]:
    """Return the eigenvalues, greatest first, and the eigenvectors as rows, leaving out the span of `basis`.

    The matrix must be 0 in that span, and is overwritten.
    """
    n_covariates = basis.shape[1]
    matrix -= basis @ basis.T  # The covariates get the eigenvalue −1, so that they come first and can be left out.
    values, columns = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
    values = values[n_covariates:][::-1].clip(0).astype(float)
    return values, np.ascontiguousarray(columns.T[n_covariates:][::-1])


def _axes_needed(values: Floats, most: int) -> int:
    """Return the fewest axes with which the effects mix at least half as quickly as with the `most`.

    Off the axes, the sweep sees only the least variance. So it overstates the precision of a typical variant, which
    lies along each eigenvector in proportion to d, and the variant's effect takes steps that are too short by as much.
    """
    true_precision = values / (1 + _HIGH_RATIO * values)
    overstated = values / (1 + _HIGH_RATIO * values[-1]) - true_precision
    overstated_by_n_axes = np.append(np.cumsum(overstated[::-1])[::-1], 0)
    seen_precision = true_precision.sum() + overstated_by_n_axes[: most + 1]
    return int(np.argmax(seen_precision <= 2 * seen_precision[-1]))


def _loadings(genotypes: Genotypes, tables: Singles, lanes: Indices, axes: Singles, workers: Workers) -> Singles:
    """Return the product of each variant's genotypes with each of the `axes`, with shape (variants, axes)."""
    loadings = np.empty((len(tables), len(axes)), np.float32)

    def fill(chunk: slice) -> None:
        loadings[chunk] = unpack_people(genotypes.kernel_rows(tables, chunk), lanes) @ axes.T

    if len(axes):
        workers.map(fill, _variant_chunks(genotypes))
    return loadings
