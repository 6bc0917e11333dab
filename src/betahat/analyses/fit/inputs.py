"""This module brings a cohort, studies and LD onto one list of variants, and removes the samples that they share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.analyses.calibration.outliers import bound_outliers
from betahat.analyses.calibration.relatives import has_relatives
from betahat.analyses.calibration.screening import Screening, reliable_part, screen_variants
from betahat.analyses.check.ld_agreement import Check
from betahat.analyses.fit.ancestry_union import across_ancestries
from betahat.analyses.fit.cohort_blocks import cohort_blocks
from betahat.analyses.fit.untyped import untyped_to_keep
from betahat.analyses.fit.variant_union import (
    VariantUnion,
    expected_genotype_sd,
    reblock,
    union_of_variants,
    with_frequency,
)
from betahat.analyses.fit.whole_genome import given_whole_genome
from betahat.analyses.gwas.mixed import mixed_tests
from betahat.analyses.gwas.plain import AssociationTests, linear_tests
from betahat.analyses.ld.build import build_ld, usable_variants
from betahat.analyses.lost_signs import require_true_signs
from betahat.analyses.overlap.removal import remove_overlaps
from betahat.analyses.signs import recover_signs
from betahat.analyses.verdicts import StudyVerdict
from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.cut_signals import significant_variants
from betahat.data.dropped import Dropped, DropReason, dropped
from betahat.data.genotypes import Genotypes
from betahat.data.harmonise.align import align
from betahat.data.ld.blocks import on_disk
from betahat.data.ld.reference import LD
from betahat.data.mapped import release
from betahat.data.repeats import merge_repeats
from betahat.data.sample_sizes import with_own_sizes
from betahat.data.structure import Structure, find_structure, net_of
from betahat.data.study import Study, require_all_variants, require_sample_size
from betahat.data.variants import VARIANT_SCHEMA, Variants, chromosome_bounds
from betahat.errors import InputError
from betahat.parallel import Workers
from betahat.stats.liability import Link

MAX_STUDIES = 32
"""The joint model takes at most this many studies. IGESS takes any number."""

_IGESS_BLOCK = 64
"""IGESS is swept in blocks of this many variants. Any size gives the same fit, and this one is quick."""
_JOINT_CORRELATIONS = 500_000_000
"""A joint fit that makes its own LD keeps roughly this many correlations at most, over all its sources."""
_JOINT_BLOCK_LIMITS = (256, 1024)
"""Whatever that allows, the limit on the size of its LD blocks is in this range."""
_STATISTICS = ("z", "log_p", "se", "n")


@dataclass(frozen=True, eq=False)
class FitInputs:
    """The evidence of a fit, lined up so that the genotypes, the LD and every study follow the rows of `variants`.

    Attributes:
        bounds: The row at which each LD block starts, followed by the number of variants.
        ld: The LD of the studies. It is None in IGESS and for a cohort alone, which need none.
        studies: The studies in use. Without a cohort, the first is the one whose effects are reported.
        verdicts: What became of each study that was given.
        union: How the cohort's variants were joined to those of an outside LD reference, if they were.
        dropped: The variants and samples that were left out.
        reference: The LD as it was given or built, before any variant was left out or added, until the checks.
        checks: The findings on each study that was given, if they were asked for.
        screening: Which variants' evidence in the whole cohort is unreliable.
        typed: If only some variants get score weights, which: the cohort's own, or else those that a study has.
        mixed_log_p: The mixed model's tests of a cohort with relatives, if they were made to measure an overlap.
        significant: Without a cohort, each study's significant rows as given, even those that are not fitted.
    """

    variants: Variants
    bounds: Indices
    cohort: Cohort | None
    ld: LD | None = None
    studies: tuple[Study, ...] = ()
    verdicts: tuple[StudyVerdict, ...] = ()
    union: VariantUnion | None = None
    dropped: Dropped = field(default_factory=dropped)
    reference: LD | None = None
    checks: tuple[Check, ...] = ()
    screening: Screening | None = None
    typed: NDArray[np.bool_] | None = None
    mixed_log_p: Floats | None = None
    significant: dict[str, Variants] = field(default_factory=dict)

    @property
    def trait(self) -> str:
        """The trait is named by the cohort, or else after the first study."""
        return self.cohort.trait if self.cohort else self.studies[0].name

    @cached_property
    def chromosome_names(self) -> pl.Series:
        """The chromosomes are listed in the order in which they come."""
        return self._chromosome_name_of_block().unique(maintain_order=True)

    @cached_property
    def chromosome_of_block(self) -> Indices:
        """This gives each LD block's position in `chromosome_names`."""
        names = self.chromosome_names
        return self._chromosome_name_of_block().replace_strict(names, range(len(names))).to_numpy()

    def _chromosome_name_of_block(self) -> pl.Series:
        return self.variants["chrom"].gather(self.bounds[:-1]).fill_null("unknown")

    @cached_property
    def genotype_sd(self) -> Floats:
        """Effects are standardised by this. It is measured in the cohort, or else expected from the frequency."""
        expected = expected_genotype_sd(self.variants)
        if self.cohort is None:
            return expected
        measured = np.sqrt(self.cohort.genotypes.moments.variance)
        return measured if self.union is None else np.where(self.union.typed, measured, expected)

    @cached_property
    def log_variance(self) -> Floats:
        """A variant's prior variance depends on this, the centred log of its genotype's variance."""
        logs = 2 * np.log(self.genotype_sd)
        return logs - logs.mean()

    def screening_of(self, samples: Cohort, link: Link, workers: Workers) -> Screening:
        """Return the verdicts on the variants in the cohort, or in a fold, which is screened by its own trait."""
        return (self.screening if samples is self.cohort else None) or screen_variants(samples, workers, link)

    def genotype_scale(self, screening: Screening) -> Floats:
        """Return what multiplies the standardised genotypes of the cohort, or of a fold, in its likelihood.

        It is 0 at unreliable variants, on which the studies alone then speak.
        """
        return np.where(screening.unreliable, 0.0, self.union.genotype_scale if self.union else 1.0)

    def keeping_studies(self, names: Sequence[str], reason: str) -> "FitInputs":
        """Return the inputs with the named studies only. The verdicts of the others get the reason."""
        verdicts = tuple(
            replace(verdict, used=False, reason=reason) if verdict.used and verdict.name not in names else verdict
            for verdict in self.verdicts
        )
        studies = tuple(study for study in self.studies if study.name in names)
        return replace(self, studies=studies, verdicts=verdicts)


def prepare_inputs(
    cohort: Cohort | None,
    studies: Sequence[Study],
    ld: LD | Genotypes | None,
    *,
    igess: bool,
    workers: Workers,
    for_folds: bool = False,
    with_untyped: bool = False,
    link: Link = "linear",
) -> FitInputs:
    """Check the evidence, line it up on one list of variants, and remove outliers and sample overlap.

    With `for_folds`, no variant is left out for what the whole cohort's trait says of it. An overlap with the cohort
    that cannot be ruled out is then removed too. `with_untyped` keeps, in a fit without a cohort, the panel's variants
    that lie among the studies' own.
    """
    _check_evidence(cohort, studies, igess)
    cohort = cohort and given_whole_genome(cohort, workers)
    cohort = cohort and _polymorphic_in_order(bound_outliers(merge_repeats(cohort, workers), workers), workers)
    if isinstance(ld, Genotypes):
        ld = build_ld(ld, store=on_disk, workers=workers) if studies and not igess else None
    structure = find_structure(cohort, cohort.genotypes.standardised, workers) if cohort and studies else None
    if cohort is None:
        inputs = _studies_alone(studies, ld, with_untyped, workers)
    elif igess or not studies:
        inputs = _cohort_without_ld(cohort, studies, igess, for_folds, link, workers)
    elif ld is None:
        inputs = _screened(_cohort_with_its_own_ld(cohort, structure, studies, workers), link, workers)
    else:
        inputs = _screened(_cohort_with_outside_ld(cohort, studies, ld, workers), link, workers)
    for study in studies:
        if inputs.ld:
            require_true_signs(study, study.ld or inputs.ld)
    left_out = pl.concat([inputs.dropped, *(study.dropped for study in inputs.studies)], rechunk=False)
    inputs = _without_overlap(inputs, structure, for_folds, workers)
    return replace(inputs, dropped=left_out, reference=ld or inputs.ld)


def _check_evidence(cohort: Cohort | None, studies: Sequence[Study], igess: bool) -> None:
    if cohort is None and igess:
        raise InputError("IGESS needs a cohort")
    if cohort is None and not studies:
        raise InputError("there is nothing to fit: give a cohort, studies, or both")
    if len(studies) > MAX_STUDIES and not igess:
        raise InputError(f"{len(studies)} studies are past the limit of {MAX_STUDIES}; meta-analyse some of them first")
    for name, count in Counter(["cohort", *(study.name for study in studies)]).items():
        if count > 1:
            raise InputError(f"{name}: two sources have this name; give each study its own")
    for study in studies:
        require_all_variants(study)
        if study.signed and not igess:
            require_sample_size(study)


def _polymorphic_in_order(cohort: Cohort, workers: Workers) -> Cohort:
    """Return the cohort without its monomorphic variants, and with the others in genome order."""
    varies = cohort.genotypes.measured(workers).moments.variance > 0
    cohort = cohort.take_variants(varies, DropReason.MONOMORPHIC)
    if not cohort.genotypes.shape[1]:
        raise InputError(f"{cohort.genotypes.name}: no variant varies among the people with {cohort.trait}")
    return cohort.in_genome_order()


def _aligned(studies: Sequence[Study], variants: Variants, workers: Workers) -> tuple[Study, ...]:
    """Align each study to the variants. One with its own LD is of another ancestry, so frequencies are not compared."""
    without_frequency = variants.drop("frequency")

    def align_one(study: Study) -> Study:
        aligned = with_own_sizes(align(study, without_frequency if study.ld else variants))
        return aligned if study.ld or "varies" not in variants else _only_at(aligned, variants["varies"].to_numpy())

    return tuple(workers.map(align_one, studies))


def _only_at(study: Study, kept: NDArray[np.bool_]) -> Study:
    """Return the study with null statistics at the variants that are not kept."""
    return replace(study, table=study.table.with_columns(pl.when(pl.Series(kept)).then(pl.col(_STATISTICS))))


def in_any(studies: Sequence[Study]) -> NDArray[np.bool_]:
    """Say for each variant whether any of these aligned studies has it."""
    return np.logical_or.reduce([study.table["z"].is_not_null().to_numpy() for study in studies])


def _studies_alone(studies: Sequence[Study], given: LD | None, with_untyped: bool, workers: Workers) -> FitInputs:
    """Line the studies up on the LD of the first signed one, whose effects the fit reports."""
    reported = next((study for study in studies if study.signed), studies[0])
    ld = reported.ld or given
    if ld is None:
        raise InputError("without a cohort, studies need LD: give genotypes of the same ancestry, or an LD folder")

    def with_ld_only_if_other(study: Study) -> Study:
        own = study.ld or given
        return replace(study, ld=None if own is ld else own)

    studies = [with_ld_only_if_other(study) for study in studies]
    ld = across_ancestries(ld, studies, workers)
    significant = {study.name: significant_variants(study.table, ld.variants) for study in studies}
    aligned = _aligned(studies, ld.variants, workers)
    aligned = tuple(sorted(aligned, key=lambda study: not study.signed))
    _check_studies_inform_first(aligned)
    typed = in_any(aligned)
    kept = typed | untyped_to_keep(ld, aligned, typed) if with_untyped else typed
    in_no_study = dropped("variant", ld.variants["id"].filter(~kept), ld.name, DropReason.IN_NO_STUDY)
    left_out = pl.concat([ld.dropped, in_no_study])
    ld = ld.take(kept)
    if not kept.all():
        shared = ld.variants.select(*VARIANT_SCHEMA)  # A copy in each study would take 72 bytes a variant.
        statistics = [study.table.drop(*VARIANT_SCHEMA).filter(kept) for study in aligned]
        aligned = tuple(
            replace(study, table=shared.hstack(own)) for study, own in zip(aligned, statistics, strict=True)
        )
    scored = None if typed[kept].all() else typed[kept]
    return FitInputs(ld.variants, ld.bounds, None, ld, aligned, dropped=left_out, typed=scored, significant=significant)


def _check_studies_inform_first(studies: Sequence[Study]) -> None:
    first, *others = studies
    if not first.signed:
        raise InputError(
            f"{first.source or first.name}: p-values alone give no effects; add a cohort or a signed study"
        )
    for study in others:
        if not (in_any([study]) & in_any([first])).any():
            raise InputError(
                f"{study.source or study.name}: it has no variant in common with {first.name}, so cannot inform "
                "it; if they are parts of one study, join them into one file"
            )


def _screened(inputs: FitInputs, link: Link, workers: Workers) -> FitInputs:
    """Return a joint fit's inputs with the cohort's unreliable variants listed. They stay, for the studies' sake."""
    assert inputs.cohort is not None
    screening = screen_variants(inputs.cohort, workers, link)
    ids = inputs.variants["id"].filter(screening.unreliable)
    left_out = pl.concat([inputs.dropped, dropped("variant", ids, inputs.cohort.genotypes.name, DropReason.FEW_DECIDE)])
    return replace(inputs, cohort=screening.noted_in(inputs.cohort), screening=screening, dropped=left_out)


def _cohort_without_ld(
    cohort: Cohort, studies: Sequence[Study], igess: bool, for_folds: bool, link: Link, workers: Workers
) -> FitInputs:
    """Line any studies up on the cohort's reliable variants."""
    screening = None
    if not for_folds:
        cohort, screening = reliable_part(cohort, workers, link)
    variants = with_frequency(cohort.genotypes)
    if igess:
        borders = chromosome_bounds(variants)
        starts = [np.arange(start, stop, _IGESS_BLOCK) for start, stop in pairwise(borders)]
        bounds = np.concatenate([*starts, borders[-1:]])
    else:
        bounds = cohort_blocks(cohort, workers)
    for store in cohort.genotypes.stores:  # Aligning many studies can use the genotypes' memory.
        release(store.data)
    aligned = _aligned(studies, variants, workers)
    return FitInputs(variants, bounds, cohort, studies=aligned, dropped=cohort.genotypes.dropped, screening=screening)


def _cohort_with_its_own_ld(
    cohort: Cohort, structure: Structure | None, studies: Sequence[Study], workers: Workers
) -> FitInputs:
    """Build the studies' LD from the cohort, net of its covariates and structure, and line them up on that."""
    genotypes = usable_variants(cohort.genotypes)
    basis = net_of(structure, cohort).basis
    covariates = basis[:, 1:] if basis.shape[1] > 1 else None
    n_matrices = len(studies) + 2  # The cohort and the LD itself have one each too.
    max_block = int(np.clip(_JOINT_CORRELATIONS / genotypes.shape[1] / n_matrices, *_JOINT_BLOCK_LIMITS))
    ld = build_ld(genotypes, max_block=max_block, basis=covariates, store=on_disk, workers=workers)
    aligned = _aligned(studies, ld.variants, workers)
    return FitInputs(ld.variants, ld.bounds, replace(cohort, genotypes=genotypes), ld, aligned, dropped=ld.dropped)


def _cohort_with_outside_ld(cohort: Cohort, studies: Sequence[Study], ld: LD, workers: Workers) -> FitInputs:
    """Line everything up on the union of the cohort's variants and the reference's."""
    aligned = _aligned(studies, ld.variants, workers)
    union = union_of_variants(cohort.genotypes, ld, in_any(aligned), workers)
    return FitInputs(
        union.ld.variants,
        union.ld.bounds,
        replace(cohort, genotypes=union.genotypes),
        union.ld,
        tuple(map(union.extend, aligned)),
        union=union,
        dropped=union.genotypes.dropped,
        typed=union.typed,
    )


def _cohort_gwas(inputs: FitInputs, tests: AssociationTests) -> Study:
    """Return the cohort's single-SNP tests, at the variants that it has typed and whose evidence is reliable."""
    union = inputs.union
    z = tests.beta / tests.se * (np.sign(union.genotype_scale) if union else 1)
    study = Study("cohort", inputs.variants.with_columns(z=z, log_p=tests.log_p, se=tests.se, n=tests.n))
    reliable = ~inputs.screening.unreliable if inputs.screening else True
    return _only_at(study, np.isfinite(z) & reliable & (union.typed if union else True))


def _without_overlap(inputs: FitInputs, structure: Structure | None, held_out: bool, workers: Workers) -> FitInputs:
    """Remove the samples that sources share, and then give each study the LD and the signs that the model needs."""
    if not inputs.studies:
        return inputs
    cohort_gwas = None
    if inputs.cohort:
        cohort = net_of(structure, inputs.cohort)
        mixed = mixed_tests(cohort, workers, log_odds=False).tests if has_relatives(cohort, workers) else None
        inputs = replace(inputs, mixed_log_p=mixed.log_p if mixed else None)
        cohort_gwas = _cohort_gwas(inputs, mixed or linear_tests(cohort, workers))
    reference = inputs.ld or inputs.cohort.genotypes  # type: ignore[union-attr]
    case_share = float(inputs.cohort.phenotype.mean()) if inputs.cohort and inputs.cohort.binary else 0.5
    studies, verdicts = remove_overlaps(
        inputs.studies,
        reference,
        workers,
        cohort_gwas,
        effective_share=4 * case_share * (1 - case_share),
        held_out=held_out,
    )
    if inputs.ld is None:  # This is IGESS, which reads nothing but p-values.
        studies = [replace(study, table=study.table.select("log_p")) for study in studies]
    else:
        studies = [_with_ld_and_signs(study, inputs.ld, workers) for study in studies]
    return replace(inputs, studies=tuple(studies), verdicts=tuple(verdicts))


def _with_ld_and_signs(study: Study, ld: LD, workers: Workers) -> Study:
    """Put a study's own LD onto the fit's blocks. If it has only p-values, infer relative signs from the LD."""
    if study.ld is not None:
        own_ld, covered = reblock(study.ld, ld)
        study = _only_at(replace(study, ld=own_ld), covered)
    if study.signed:
        return study
    return replace(recover_signs(study, study.ld or ld, workers), signed=False)
