"""This module brings several traits onto one list of variants, and finds the correlation of their errors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.analyses.calibration.screening import screen_variants
from betahat.analyses.fit.inputs import FitInputs, in_any
from betahat.analyses.fit.untyped import untyped_to_keep
from betahat.analyses.gwas.mixed import prepare_cohort
from betahat.analyses.overlap.estimation import OverlapMeter
from betahat.analyses.single_snp import cohort_study, own_ld, with_ld
from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.dropped import DropReason, dropped
from betahat.data.ld.reference import LD
from betahat.data.study import Study, require_all_variants, require_sample_size, require_signs
from betahat.errors import InputError
from betahat.model.evidence.decorrelation import shrink_to_definite
from betahat.parallel import Workers

MAX_TRAITS = 8

_USUAL_N_RANGE = (2 / 3, 3 / 2)
"""A trait is fitted with one sample size, its median. A variant's own must be between these multiples of that."""

REQUIRED_OF_EVERY_TRAIT = {
    DropReason.NOT_IN_EVERY_TRAIT: pl.col("z").is_not_null(),
    DropReason.UNUSUAL_SAMPLE_SIZE: (pl.col("n") / pl.median("n")).is_between(*_USUAL_N_RANGE).fill_null(False),
}
"""A variant must pass each of these tests in every trait, or it is left out for the reason given."""

_NOTABLE_CHI_SQUARE = 6
"""A variant that is left out is named if its χ² exceeds that of every kept one by this, a Bayes factor of 20."""
_LEAST_EIGENVALUE = 0.05
"""The error correlation's eigenvalues are raised to this, so that decorrelating does not amplify noise."""
_SAME_TRAIT = 0.995
"""Two traits whose z-scores correlate more than this are taken to be one trait given twice."""
_SAME_TRAIT_IN_REGION = 0.99999
"""In a region the limit is higher, because one strong shared signal can account for nearly all of both."""
_LEAST_MEASURABLE = 0.2
"""In a region, an error correlation is taken as 0 if the sample sizes keep it below this."""
_SIGNIFICANT_Z = 2
"""An estimated error correlation counts only if it is this many standard errors from 0."""


def check_count(count: int) -> None:
    """Refuse more traits than one fit takes, or none."""
    if not 1 <= count <= MAX_TRAITS:
        raise InputError(f"found {count} traits, and one fit takes 1 to {MAX_TRAITS}; choose the most closely related")


def _check_traits(traits: Sequence[Study | Cohort]) -> None:
    check_count(len(traits))
    for name, count in Counter(each.name if isinstance(each, Study) else each.trait for each in traits).items():
        if count > 1:
            raise InputError(f"{name}: two traits have this name; give each its own")
    for study in (each for each in traits if isinstance(each, Study)):
        require_all_variants(study)
        require_signs(study)
        require_sample_size(study)
        if study.ld is not None:
            raise InputError(
                f"{study.source or study.name}: the traits of one fit share one ancestry; give its LD once, with --ld"
            )


def prepare_traits(traits: Sequence[Study | Cohort], workers: Workers) -> tuple[Study | Cohort, ...]:
    """Check the traits, and free each cohort of repeated samples, structure and outliers."""
    _check_traits(traits)
    return tuple(prepare_cohort(trait, workers) if isinstance(trait, Cohort) else trait for trait in traits)


def _aligned(traits: Sequence[Study | Cohort], ld: LD | None, workers: Workers) -> tuple[list[Study], LD]:
    """Return each trait as a study that is aligned to the LD. If no LD is given, the largest cohort provides it."""
    cohort_sizes = [len(trait.phenotype) if isinstance(trait, Cohort) else 0 for trait in traits]
    studies = {}
    for index in sorted(range(len(traits)), key=lambda index: -cohort_sizes[index]):
        trait = traits[index]
        if isinstance(trait, Cohort):  # A variant that is unreliable for one trait stays, for the sake of the others.
            ld = ld or own_ld(trait, workers)
            trait = cohort_study(trait, screen_variants(trait, workers), workers)
        studies[index], ld = with_ld(trait, ld, workers)
    assert ld is not None
    return [studies[index] for index in range(len(traits))], ld


def line_up(
    traits: Sequence[Study | Cohort], ld: LD | None, workers: Workers, *, with_untyped: bool = False
) -> tuple[FitInputs, list[str]]:
    """Bring the traits onto the variants that they all have, and `with_untyped` onto the panel's others among them.

    Those others keep their p-values, but have no z-score in any trait. A sentence is returned for each trait whose
    strongest association is thereby not used.
    """
    studies, ld = _aligned(traits, ld, workers)
    typed = in_any(studies)
    ids = ld.variants["id"]
    left_out = [ld.dropped, *(study.dropped for study in studies)]
    for reason, test in REQUIRED_OF_EVERY_TRAIT.items():
        for study in studies:
            passes = study.table.select(test).to_series().to_numpy()
            left_out.append(dropped("variant", ids.filter(typed & ~passes), study.source or study.name, reason))
            typed &= passes
            if not typed.any():
                raise InputError(
                    f"{study.source or study.name}: has no variant in common with the other traits at its usual "
                    "sample size; fit it apart"
                )
    lost_leads = [note for study in studies if (note := _lost_lead_note(study, typed))]
    kept = typed | untyped_to_keep(ld, studies, typed) if with_untyped else typed
    left_out.append(dropped("variant", ids.filter(~in_any(studies) & ~kept), ld.name, DropReason.IN_NO_STUDY))
    is_typed = pl.Series(typed)
    used = {"z": pl.when(is_typed).then("z"), "n": pl.col("n").filter(is_typed).median()}
    tables = [study.table.with_columns(**used).filter(kept) for study in studies]
    ld = ld.take(kept)
    inputs = FitInputs(
        ld.variants,
        ld.bounds,
        None,
        ld,
        tuple(replace(study, table=table) for study, table in zip(studies, tables, strict=True)),
        dropped=pl.concat(left_out, rechunk=False),
        typed=None if typed[kept].all() else typed[kept],
    )
    return inputs, lost_leads


def _lost_lead_note(study: Study, kept: NDArray[np.bool_]) -> str | None:
    rows = np.flatnonzero(kept)
    chi_square = np.nan_to_num(study.table["z"].to_numpy() ** 2)
    lead = int(rows[0] + chi_square[rows[0] : rows[-1] + 1].argmax())
    if chi_square[lead] < chi_square[rows].max() + _NOTABLE_CHI_SQUARE:
        return None
    return (
        f"The strongest association of {study.name}, {study.table['id'][lead]}, was not used because another trait "
        "lacks it or its sample size is unusual. If it is causal, its signal was judged by the variants that tag it."
    )


def estimate_error_correlation(
    traits: Sequence[Study | Cohort], studies: Sequence[Study], ld: LD, workers: Workers, *, regional: bool
) -> tuple[Floats, list[str]]:
    """Return the correlation of the traits' z-scores at a null variant, made positive definite, and any assumptions.

    For two traits it is their phenotypic correlation × shared samples / √(n₁n₂), which is also the intercept of
    cross-trait LD score regression (Bulik-Sullivan et al. 2015).
    """
    meter = OverlapMeter(ld, workers)
    correlation = np.eye(len(traits))
    assumptions = []
    for i, j in combinations(range(len(traits)), 2):
        _check_distinct(studies[i], studies[j], _SAME_TRAIT_IN_REGION if regional else _SAME_TRAIT)
        first = traits[i]
        second = traits[j]
        if isinstance(first, Cohort) and isinstance(second, Cohort) and _share_genotypes(first, second):
            correlation[i, j] = correlation[j, i] = _exact_error_correlation(first, second)
        elif regional and _greatest_error_correlation(studies[i], studies[j]) < _LEAST_MEASURABLE:
            continue
        elif (measured := _measured_error_correlation(studies[i], studies[j], meter)) is not None:
            correlation[i, j] = correlation[j, i] = measured
        else:
            n_shared = studies[i].table["z"].count()
            too_few = (
                f"{studies[i].name} and {studies[j].name}: {n_shared:,} variants in common are too few to tell "
                "whether they share people"
            )
            if not regional:
                raise InputError(f"{too_few}; give at least a chromosome, or --error-correlation, or --colocalise")
            assumptions.append(f"{too_few}, so they were taken to share none. If they do, give --error-correlation.")
    return shrink_to_definite(correlation, _LEAST_EIGENVALUE), assumptions


def _greatest_error_correlation(first: Study, second: Study) -> float:
    """Return √(n₁/n₂), which holds if the smaller study lies inside the larger and the traits are the same."""
    smaller, larger = sorted(study.table["n"][0] for study in (first, second))
    return float(np.sqrt(smaller / larger))


def _check_distinct(first: Study, second: Study, limit: float) -> None:
    first_z = first.table["z"].drop_nulls().to_numpy()
    second_z = second.table["z"].drop_nulls().to_numpy()
    if abs(first_z @ second_z) > limit * np.linalg.norm(first_z) * np.linalg.norm(second_z):
        raise InputError(f"{first.name} and {second.name}: their z-scores are all but the same; leave one out")


def _share_genotypes(first: Cohort, second: Cohort) -> bool:
    return first.genotypes.stores[0] is second.genotypes.stores[0]


def _exact_error_correlation(first: Cohort, second: Cohort) -> float:
    """Return the inner product of the traits' normalised residuals, over the samples that have both."""

    def residuals(cohort: Cohort) -> pl.DataFrame:
        residual = cohort.project(cohort.phenotype)
        return cohort.genotypes.people.select("FID", "IID", y=residual / np.linalg.norm(residual))

    both = residuals(first).join(residuals(second), ["FID", "IID"], maintain_order="left")
    return float(both["y"].to_numpy() @ both["y_right"].to_numpy())


def _measured_error_correlation(first: Study, second: Study, meter: OverlapMeter) -> float | None:
    overlap = meter.measure(first, second)
    if overlap.c is None or overlap.se is None:
        return None
    return overlap.c if abs(overlap.c) > _SIGNIFICANT_Z * overlap.se else 0.0
