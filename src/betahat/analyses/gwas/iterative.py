"""The mixed model of a large cohort, solved through products with the packed genotypes, so that K is never formed.

Lanczos quadrature gives the likelihood at every λ from one run (Border and Becker 2019), and conjugate gradients give
V⁻¹y. In a large cohort x'V⁻¹x/x'x hardly differs between variants (Svishcheva et al. 2012), so one value serves all.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from betahat.analyses.gwas.leave_out import Group
from betahat.analyses.gwas.reml import Background, Noise, Solution, Spectrum, estimate_background, quadrature
from betahat.arrays import Floats, evenly
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.parallel import Workers

_PROBE_SAMPLES = 100_000
"""Sums over eigenvalues are estimated from random vectors that have about this many entries between them."""
_FEWEST_PROBES = 3
_MOST_PROBES = 32
_MOST_STEPS = 300
_QUADRATURE_TOLERANCE = 5e-4
"""The Lanczos iteration ends when a step changes y'V⁻¹y by less than this share."""
_RESIDUAL_TOLERANCE = 2e-3
"""Conjugate gradients end when the residual is this share of the right-hand side's length."""
_PROBE_TOLERANCE = 2e-2
"""The same for a vector x of which only x'V⁻¹x is wanted, whose error is the square of the residual's."""
_ENTRIES_AT_ONCE = 2**19
"""Vectors with this many entries between them are multiplied at a time, which bounds the memory of partial sums."""
_TASK = "Fitting the mixed model"


def solve_iteratively(
    genotypes: Genotypes,
    noise: Noise,
    markers: Genotypes,
    groups: list[Group],
    residual: Floats,
    by_group: Floats,
    workers: Workers,
) -> Solution:
    """Estimate the background from `residual`, and solve for each group's row of `by_group`."""
    n_samples, n_variants = genotypes.shape
    rng = np.random.default_rng(0)
    n_probes = int(np.clip(_PROBE_SAMPLES // n_samples, _FEWEST_PROBES, _MOST_PROBES))
    times_kinship = partial(_times_kinship, noise, markers, workers)
    probes = noise.project(rng.choice([-1.0, 1.0], (n_samples, n_probes)).T)
    background = _background(times_kinship, residual, probes, noise)
    if not background.ratio:
        return Solution(background, by_group, np.ones(n_variants))

    # A random sum of a group's markers stands for a typical variant of the group.
    gaps = [group.markers_left_out for group in groups]
    with_markers = [gap for gap in gaps if gap.stop > gap.start]
    probe_gaps = [with_markers[index] for index in evenly(len(with_markers), n_probes)]
    typical = np.array([_random_sum(noise, markers.take_variants(gap), rng, workers) for gap in probe_gaps])
    all_gaps = gaps + probe_gaps

    def times_covariance(vectors: Floats, rows: Sequence[int]) -> Floats:
        return vectors + background.ratio * times_kinship(vectors, [all_gaps[row] for row in rows])

    tolerance = np.repeat([_RESIDUAL_TOLERANCE, _PROBE_TOLERANCE], [len(gaps), len(probe_gaps)])
    solved = _conjugate_gradients(times_covariance, np.vstack([by_group, typical]), tolerance)
    relative_precision = np.mean(np.vecdot(typical, solved[len(gaps) :]) / np.vecdot(typical, typical))
    return Solution(background, solved[: len(gaps)], np.full(n_variants, relative_precision))


def times_precision(
    cohort: Cohort, markers: Genotypes, gap: slice, ratio: float, vector: Floats, workers: Workers
) -> Floats:
    """Return Pv for one vector v beyond the covariates, where the kinship is without the markers in `gap`."""

    def times_covariance(vectors: Floats, _: Sequence[int]) -> Floats:
        return vectors + ratio * _times_kinship(Noise.even(cohort.basis), markers, workers, vectors, [gap])

    return _conjugate_gradients(times_covariance, vector[None], np.array([_RESIDUAL_TOLERANCE]))[0]


def _random_sum(noise: Noise, markers: Genotypes, rng: np.random.Generator, workers: Workers) -> Floats:
    weights = rng.standard_normal(markers.shape[1])
    return noise.project(noise.sd * markers.combine(markers.standardised, weights, workers))


def _times_kinship(
    noise: Noise, markers: Genotypes, workers: Workers, vectors: Floats, gaps: Sequence[slice] = ()
) -> Floats:
    """Return Kv for each row v, which is orthogonal to the covariates. Each K is without the markers in its gap."""
    workers.progress(_TASK, 0, None)
    n_samples, n_markers = markers.shape
    at_once = max(1, _ENTRIES_AT_ONCE // len(markers.mask))
    products = np.empty((n_samples, len(vectors)))
    for first in range(0, len(vectors), at_once):
        batch = slice(first, first + at_once)
        loadings = markers.dot(markers.standardised, (noise.sd * vectors[batch]).T, workers) / n_markers
        for column, gap in enumerate(gaps[batch]):
            loadings[gap, column] = 0
            loadings[:, column] *= n_markers / (n_markers - (gap.stop - gap.start))
        products[:, batch] = markers.combine(markers.standardised, loadings, workers)
    return noise.project(noise.sd * products.T)


def _background(
    times_kinship: Callable[[Floats], Floats], residual: Floats, probes: Floats, noise: Noise
) -> Background:
    """Run Lanczos' iteration from the residual and from each probe, until the estimate settles."""
    degrees_of_freedom = len(residual) - noise.basis.shape[1]
    current = np.vstack([residual, probes])
    current /= np.linalg.norm(current, axis=1, keepdims=True)
    previous = np.zeros_like(current)
    diagonal: list[Floats] = []
    beside = [np.zeros(len(current))]
    earlier = Spectrum(np.zeros(0), np.zeros(0))
    for _ in range(_MOST_STEPS):
        following = times_kinship(current) - beside[-1][:, None] * previous
        diagonal.append(np.vecdot(following, current))
        following -= diagonal[-1][:, None] * current
        beside.append(np.linalg.norm(following, axis=1))
        previous = current
        current = following / beside[-1][:, None].clip(1e-30)

        trait, *of_probes = map(quadrature, np.transpose(diagonal), np.transpose(beside)[:, 1:-1])
        values, weights = np.hstack(of_probes)
        trait = trait._replace(weights=trait.weights * (residual @ residual))
        background = estimate_background(Spectrum(values, weights * degrees_of_freedom / len(probes)), trait, noise)
        # At λ = 0 any quadrature is exact, however little it says of other values.
        ratio = max(background.ratio, 0.1 / np.mean(noise.sd**2))
        now, before = (each.weights @ (1 / (1 + ratio * each.values)) for each in (trait, earlier))
        if abs(now - before) < _QUADRATURE_TOLERANCE * now:
            break
        earlier = trait
    return background


def _conjugate_gradients(times: Callable[[Floats, Sequence[int]], Floats], right: Floats, tolerance: Floats) -> Floats:
    """Solve A_i x_i = right_i for each row i. `times(vectors, rows)` multiplies by the matrices of those rows."""
    solution = np.zeros_like(right)
    residual = right.copy()
    direction = right.copy()
    squared = np.vecdot(residual, residual)
    enough = tolerance**2 * squared
    for _ in range(_MOST_STEPS):
        rows = np.flatnonzero(squared > enough)
        if not len(rows):
            break
        product = times(direction[rows], rows.tolist())
        step = (squared[rows] / np.vecdot(direction[rows], product))[:, None]
        solution[rows] += step * direction[rows]
        residual[rows] -= step * product
        now_squared = np.vecdot(residual[rows], residual[rows])
        direction[rows] = residual[rows] + (now_squared / squared[rows])[:, None] * direction[rows]
        squared[rows] = now_squared
    return solution
