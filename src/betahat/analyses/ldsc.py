"""LD score regression, for heritability and genetic correlation (Bulik-Sullivan et al. 2015a, b).

For a variant with LD score l among M variants, and two studies a and b,

    E z_a z_b = intercept + genetic covariance × x,   where x = √(n_a n_b) l / M.

For a = b that covariance is the heritability.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.analyses.single_snp import with_ld
from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.dropped import Dropped
from betahat.data.ld.reference import LD
from betahat.data.ld.shrinkage import ld_scores
from betahat.data.study import Study, require_all_variants, require_sample_size
from betahat.data.variants import MHC, VARIANT_SCHEMA, chromosome_sizes
from betahat.display import Displayed
from betahat.errors import InputError
from betahat.parallel import Workers
from betahat.stats.jackknife import jackknife_error, leave_one_out

MIN_VARIANTS = 200
"""The regression is refused with fewer variants than this."""
_ADVISED_VARIANTS = 200_000
"""With fewer variants than this, the result carries a caution."""
_MOST_BLOCKS = 200
"""The jackknife has this many blocks, if there are enough variants."""
_BLOCK_VARIANTS = 400
"""Shorter blocks than this would be shorter than LD, and so would understate the errors."""
_FEWEST_BLOCKS = 10
"""The jackknife has at least this many blocks, however short."""
_MOST_ROUNDS = 30
"""The most times that the regression is reweighted."""
_TOLERANCE = 1e-5
"""Reweighting stops when the line moves by less than this at the mean x."""
_LEAST_INTERCEPT = 0.1
"""The weights take the intercept to be at least this, so that no variance is near 0."""
_BINS = 25
"""The number of points in `LDScoreRegression.bins`."""


class Regression(NamedTuple):
    """One study's estimates, with their jackknife standard errors."""

    heritability: float
    heritability_se: float
    intercept: float
    intercept_se: float
    mean_chi2: float
    variants: int


class GeneticCorrelation(NamedTuple):
    """Two studies' estimates, with their jackknife standard errors."""

    correlation: float
    correlation_se: float
    covariance: float
    covariance_se: float
    intercept: float
    intercept_se: float
    variants: int


@dataclass(frozen=True, eq=False, repr=False)
class LDScoreRegression(Displayed):
    """The heritabilities and genetic correlations that `ldsc` estimated. Columns that end in _se are standard errors.

    Attributes:
        heritability: A row for each study, with the columns study, heritability, heritability_se, intercept,
            intercept_se, mean_chi2, variants (the number in the regression) and scale (that of the heritability).
        correlations: A row for each pair of signed studies, with the columns study, other, correlation,
            correlation_se, covariance, covariance_se, intercept, intercept_se and variants. The genetic correlation
            is null unless both heritabilities are positive. Shared samples take the intercept away from 0.
        scores: The variants of the first study's LD, with the column ld_score.
        bins: The points of the regression's plot, with the columns study, ld_score, chi2 and fitted. Each is a mean
            over one quantile of the LD score.
        dropped: The variants that were left out, in the columns kind, id, source and reason.
        notes: Sentences that say how the studies were read, and why any pair has no genetic correlation.
        cautions: Sentences that say what puts the estimates in doubt.
    """

    heritability: pl.DataFrame
    correlations: pl.DataFrame
    scores: pl.DataFrame
    bins: pl.DataFrame
    dropped: Dropped
    notes: tuple[str, ...]
    cautions: tuple[str, ...]

    def _facts(self) -> Mapping[str, object]:
        if len(self.heritability) == 1:
            return self.heritability.select("study", "heritability", "intercept").row(0, named=True)
        return {"studies": len(self.heritability), "genetic correlations": len(self.correlations)}

    def _main_table(self) -> pl.DataFrame:
        return self.heritability


class _Points(NamedTuple):
    """One study's data, at the variants of a regression."""

    z: Floats
    x: Floats
    """n l / M."""
    ld_score: Floats


class _Line(NamedTuple):
    """A fitted line. Each field holds an estimate followed by its jackknife replicates."""

    intercept: Floats
    slope: Floats


def ldsc(
    *evidence: Study | Cohort,
    ld: LD | None = None,
    intercept: float | None = None,
    workers: Workers | None = None,
) -> LDScoreRegression:
    """Estimate each study's heritability and intercept, and each pair's genetic correlation.

    A cohort gives the LD if there is no other. `intercept` fixes each study's own; a pair's is always free.
    """
    if not evidence:
        raise InputError("ldsc: give at least one study or cohort")
    aligned = _with_their_ld(evidence, ld, workers or Workers())
    rows = []
    bins = []
    for study, panel in aligned:
        fit = regress(study, panel, intercept)
        scale = "observed, half cases" if study.effective_n else "observed"
        rows.append({"study": study.name, **fit._asdict(), "scale": scale})
        bins.append(_binned(study, panel, fit))
    heritability = pl.DataFrame(rows)
    correlations, pair_notes = _correlations(aligned, intercept)
    reading = [f"{study.name}: {line}" for study, _ in aligned for line in study.reading]
    _, first_ld = aligned[0]
    return LDScoreRegression(
        heritability,
        correlations,
        scores=first_ld.variants.select(*VARIANT_SCHEMA, ld_score=scores_of(first_ld)),
        bins=pl.concat(bins),
        dropped=pl.concat(study.dropped for study, _ in aligned),
        notes=(*reading, *pair_notes),
        cautions=_cautions(heritability),
    )


def regress(study: Study, ld: LD, intercept: float | None = None) -> Regression:
    """The regression for a study that is aligned with `ld.variants`, which may have been subset by `take`.

    The heritability is that of all the reference's variants on the chromosomes that the study covers.
    """
    require_all_variants(study, allows_one_locus=False)
    (points,) = _points([study], ld)
    line = _heritability_line(points, intercept)
    return Regression(
        heritability=float(line.slope[0]),
        heritability_se=jackknife_error(line.slope),
        intercept=float(line.intercept[0]),
        intercept_se=jackknife_error(line.intercept),
        mean_chi2=float(np.mean(points.z**2)),
        variants=len(points.z),
    )


def scores_of(ld: LD) -> Floats:
    """Each variant's LD score: the one recorded before shrinkage, or else that of the blocks as they are."""
    if "ld_score" in ld.variants.columns:
        return ld.variants["ld_score"].to_numpy()
    return np.concatenate([ld_scores(ld.correlation(block), ld.people) for block in range(len(ld.blocks))])


def _with_their_ld(evidence: Sequence[Study | Cohort], ld: LD | None, workers: Workers) -> list[tuple[Study, LD]]:
    """Align every source with its LD. Cohorts go first, so that the first can give its LD to the rest."""
    aligned = []
    for cohort in (source for source in evidence if isinstance(source, Cohort)):
        study, ld = with_ld(cohort, ld, workers)
        aligned.append((study, ld))
    return aligned + [with_ld(source, ld, workers) for source in evidence if not isinstance(source, Cohort)]


def _correlations(aligned: list[tuple[Study, LD]], intercept: float | None) -> tuple[pl.DataFrame, list[str]]:
    """The table of genetic correlations, and a note for each pair that cannot have one."""
    rows = []
    notes = []
    for (first, ld), (second, second_ld) in combinations(aligned, 2):
        comparable = ld is second_ld and first.signed and second.signed
        if comparable and (first.table["z"].is_not_null() & second.table["z"].is_not_null()).sum() >= MIN_VARIANTS:
            rows.append((first.name, second.name, *_genetic_correlation(first, second, ld, intercept)))
        else:
            notes.append(
                f"The genetic correlation of {first.name} and {second.name} was not estimated: it needs directions "
                f"of effect, one LD reference and {MIN_VARIANTS} shared variants."
            )
    schema = {"study": str, "other": str, **GeneticCorrelation.__annotations__}
    return pl.DataFrame(rows, schema=schema, orient="row").fill_nan(None), notes


def _cautions(heritability: pl.DataFrame) -> tuple[str, ...]:
    cautions = [
        f"The heritability of {name} is above 1, so the method's assumptions fail: the people are related, "
        "the LD does not suit them, or the sample size is wrong."
        for name in heritability.filter(pl.col("heritability") > 1)["study"]
    ]
    if (fewest := min(heritability["variants"])) < _ADVISED_VARIANTS:
        cautions.append(f"With {fewest:,} variants the estimates are noisy; the method is meant for a whole genome.")
    return tuple(cautions)


def _points(studies: Sequence[Study], ld: LD) -> list[_Points]:
    """Each study's data, at the variants outside the MHC that all of them have."""
    used = ~ld.variants.select(MHC).to_series()
    for study in studies:
        require_sample_size(study)
        used &= study.table["z"].is_not_null() & study.table["n"].is_not_null()
        if used.sum() < MIN_VARIANTS:
            raise InputError(
                f"{study.source or study.name}: {used.sum()} variants are too few for LD score regression; "
                f"it needs {MIN_VARIANTS}"
            )
    by_chromosome = ld.settings.get("scored_variants") or chromosome_sizes(ld.variants)
    n_variants = sum(by_chromosome[chrom] for chrom in ld.variants["chrom"].filter(used).unique())
    scores = scores_of(ld)[used.to_numpy()]
    tables = [study.table.select("z", "n").filter(used) for study in studies]
    return [_Points(table["z"].to_numpy(), table["n"].to_numpy() * scores / n_variants, scores) for table in tables]


def _expected_chi2(points: _Points, intercept: float, heritability: float) -> Floats:
    """E z², with the estimates kept to values at which it can serve as a variance."""
    return max(intercept, _LEAST_INTERCEPT) + np.clip(heritability, 0, 1) * points.x


def _heritability_line(points: _Points, fixed_intercept: float | None) -> _Line:
    """Regress z² on x. The variance of z² is in proportion to (E z²)²."""

    def variance(intercept: float, heritability: float) -> Floats:
        return _expected_chi2(points, intercept, heritability) ** 2

    return _fit_line(points.z**2, points.x, points.ld_score, variance, fixed_intercept)


def _genetic_correlation(first: Study, second: Study, ld: LD, fixed_intercept: float | None) -> GeneticCorrelation:
    """Regress z_a z_b on x. Its variance is E z_a² E z_b² + (E z_a z_b)²."""
    a, b = _points([first, second], ld)
    line_a = _heritability_line(a, fixed_intercept)
    line_b = _heritability_line(b, fixed_intercept)
    chi2_a = _expected_chi2(a, line_a.intercept[0], line_a.slope[0])
    chi2_b = _expected_chi2(b, line_b.intercept[0], line_b.slope[0])
    x = np.sqrt(np.maximum(a.x * b.x, 0))

    def variance(intercept: float, covariance: float) -> Floats:
        return chi2_a * chi2_b + (intercept + np.clip(covariance, -1, 1) * x) ** 2

    line = _fit_line(a.z * b.z, x, a.ld_score, variance, fixed_intercept=None)
    with np.errstate(invalid="ignore"):  # A negative heritability gives NaN.
        correlation = line.slope / np.sqrt(line_a.slope) / np.sqrt(line_b.slope)
        correlation_se = jackknife_error(correlation)
    return GeneticCorrelation(
        correlation=correlation[0],
        correlation_se=correlation_se,
        covariance=line.slope[0],
        covariance_se=jackknife_error(line.slope),
        intercept=line.intercept[0],
        intercept_se=jackknife_error(line.intercept),
        variants=len(x),
    )


def _fit_line(
    y: Floats, x: Floats, ld_score: Floats, variance: Callable[[float, float], Floats], fixed_intercept: float | None
) -> _Line:
    """Weighted least squares of y on x, reweighted until it settles.

    The weights are 1 / (max(l, 1) × variance), where `variance` gives that of y for an intercept and a slope.
    Dividing by the LD score keeps variants in LD from counting many times over.
    """
    if np.ptp(x) < 1e-6 * x.mean() and fixed_intercept is None:
        raise InputError("the LD scores do not vary, so the intercept cannot be estimated; fix it at 1")
    n_blocks = np.clip(len(y) // _BLOCK_VARIANTS, _FEWEST_BLOCKS, _MOST_BLOCKS)
    starts = np.arange(n_blocks) * len(y) // n_blocks
    overcounting = np.maximum(ld_score, 1)
    intercept = 1.0
    slope = 0.0
    for _ in range(_MOST_ROUNDS):
        w = 1 / (overcounting * variance(intercept, slope))
        block_sums = np.array([np.add.reduceat(w * a * b, starts) for a, b in ((1, 1), (x, 1), (x, x), (1, y), (x, y))])
        line = _solve(leave_one_out(block_sums.T), fixed_intercept)
        change = abs(line.intercept[0] - intercept) + abs(line.slope[0] - slope) * x.mean()
        if change < _TOLERANCE:
            break
        intercept = line.intercept[0]
        slope = line.slope[0]
    return line


def _solve(sums: Floats, fixed_intercept: float | None) -> _Line:
    """Solve the normal equations for each row of `sums`, which holds the weighted sums of 1, x, x², y and xy."""
    w, x, xx, y, xy = sums.T
    intercept = (xx * y - x * xy) / (w * xx - x * x) if fixed_intercept is None else np.full_like(w, fixed_intercept)
    return _Line(intercept, slope=(xy - intercept * x) / xx)


def _binned(study: Study, ld: LD, fit: Regression) -> pl.DataFrame:
    """One study's rows of `LDScoreRegression.bins`."""
    (points,) = _points([study], ld)
    fitted = fit.intercept + fit.heritability * points.x
    table = pl.DataFrame({"ld_score": points.ld_score, "chi2": points.z**2, "fitted": fitted})
    quantile = pl.int_range(pl.len()) * _BINS // pl.len()
    means = table.sort("ld_score").group_by(bin=quantile, maintain_order=True).mean()
    return means.select(pl.lit(study.name).alias("study"), *table.columns)
