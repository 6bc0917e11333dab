"""Removing samples that are in two sources, so that each counts once and a cohort's folds stay held out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.analyses.overlap.contrast import contrast_estimate
from betahat.analyses.overlap.declared import declared_c
from betahat.analyses.overlap.estimation import OverlapMeter
from betahat.analyses.overlap.subtraction import MOST_OVERLAP, median_size, subtract
from betahat.analyses.overlap.weighing import Overlap, inside_c, weigh
from betahat.analyses.verdicts import StudyVerdict
from betahat.data.column_names import listing
from betahat.data.genotypes import Genotypes
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.parallel import Workers

COHORT = "cohort"
"""What the verdicts call the cohort."""
_DECLARE = "If you know, say so with overlap=none, overlap=inside or the number shared."

_NEARLY_ALL = 0.9
"""A source has next to no samples of its own if its c is this share of that for lying wholly inside the other."""
_LEAST_COVERAGE = 0.9
"""A study replaces one that lies inside it only if it has this share of that study's variants."""
_LEAST_VARIANTS_LEFT = 0.5
"""A study is left out unless this share of its variants survives a subtraction."""
_OVERSHOOT = -0.15
"""A corrected study whose z-scores correlate this much against those subtracted would predict them in reverse."""


class Separated(NamedTuple):
    """Studies that share no samples with each other or with the cohort."""

    studies: list[Study]
    """The studies that can be used, corrected and in the order given."""
    verdicts: list[StudyVerdict]
    """A verdict for every study that was given."""


@dataclass(eq=False)
class _Source:
    """A study as corrected so far, and what has been learnt about it."""

    study: Study
    used: bool = True
    estimates: list[float] = field(default_factory=list)
    """Its c with each source against which it could be tested."""
    partners: list[str] = field(default_factory=list)
    """The names of the sources with which it overlaps."""
    actions: list[str] = field(default_factory=list)
    """Sentences that say what was done to it."""
    remarks: list[str] = field(default_factory=list)
    """Sentences on pairs that were neither found to overlap nor shown not to."""
    doubts: list[str] = field(default_factory=list)
    """The names of the sources with which a harmful overlap is unsettled."""
    effective_share: float = 1.0
    """For a case-control cohort, its effective size over the number of its samples."""

    @property
    def title(self) -> str:
        return "the cohort" if self.study.name == COHORT else self.study.name

    def sized_like(self, other: Study) -> Study:
        """The study, with effective sample sizes if `other` has those."""
        if self.effective_share == 1 or not other.effective_n:
            return self.study
        table = self.study.table.with_columns(pl.col("n") * self.effective_share)
        return replace(self.study, table=table, effective_n=True)

    @property
    def n_samples(self) -> float | None:
        return median_size(self.study)

    @property
    def n_variants(self) -> int:
        return self.study.table["z"].count()

    def leave_out(self, why: str) -> None:
        self.used = False
        self.actions = [f"Left out: {why}."]
        self.remarks = []
        self.doubts = []

    def verdict(self) -> StudyVerdict:
        sentences = list(self.actions)
        if self.partners and not sentences:
            sentences.append(f"It shares people with {' and '.join(self.partners)}, and is used unchanged.")
        if self.doubts:
            sentences.append(f"Whether it shares people with {listing(self.doubts)} could not be settled. {_DECLARE}")
        return StudyVerdict(
            self.study.name,
            self.used,
            " ".join(dict.fromkeys(sentences + self.remarks)) or "No shared people were found.",
            self.n_variants,
            overlap=max(self.estimates, key=abs, default=None),
            overlap_with=tuple(self.partners),
            overlap_unsettled=bool(self.doubts),
        )


class _Shared(NamedTuple):
    """An overlap that is to be removed from `other`."""

    other: _Source
    c: float
    scale: float
    verb: str = "shares"
    """How the verdict puts it."""


def remove_overlaps(
    studies: Sequence[Study],
    ld: LD | Genotypes,
    workers: Workers | None = None,
    cohort: Study | None = None,
    *,
    effective_share: float = 1.0,
    held_out: bool = False,
) -> Separated:
    """Weigh every pair of sources for shared samples, and subtract or leave out what is shared.

    The studies and the cohort's own GWAS have a row for each variant of `ld`. The cohort, or else the first
    study, is the source being fitted: it is never changed, and is subtracted from the others. Then smaller
    studies are subtracted from larger. Given genotypes, only the little LD that the tests need is computed.

    `effective_share` is a case-control cohort's effective size over its size. `held_out` says that accuracy will be
    measured in the cohort. Any overlap with it would flatter that, so the greatest that is not ruled out is removed.
    """
    workers = workers or Workers()
    sources = [_Source(study) for study in studies]
    if cohort is None and len(sources) < 2:
        return Separated(list(studies), [replace(source.verdict(), reason="The only source.") for source in sources])
    target = sources[0] if cohort is None else _Source(replace(cohort, name=COHORT), effective_share=effective_share)
    meter = OverlapMeter(ld, workers, cohort_name=None if cohort is None else COHORT)
    queue = [target, *_in_order_of_precedence([source for source in sources if source is not target])]
    n_other_pairs = math.comb(len(queue) - 1, 2)
    for place, first in enumerate(queue):
        if not first.used:
            continue
        later = [source for source in queue[place + 1 :] if source.used]
        if first is target:
            judged = [_judge_against_target(meter, first, other, held_out) for other in later]
        else:
            judged = [_judge(first, other, _measure(meter, first, other, n_other_pairs)) for other in later]
        shared = [each for each in judged if each]
        outer = next((each.other for each in shared if _is_redundant(first, each.other, each.c)), None)
        if outer and first is not target:
            first.leave_out(f"its people are all in {outer.study.name}, which is used instead")
            continue
        for each in shared:
            _separate(first, each, ld, workers)
    return Separated([source.study for source in sources if source.used], [source.verdict() for source in sources])


def _in_order_of_precedence(sources: list[_Source]) -> list[_Source]:
    """Of two sources that overlap, the earlier is kept whole.

    Signed studies go from small to large, since the smaller is subtracted. Unsigned ones follow from large to small,
    since the later can only be left out.
    """
    signed = [source for source in sources if source.study.signed]
    unsigned = [source for source in sources if not source.study.signed]
    signed.sort(key=lambda source: source.n_samples or np.inf)
    unsigned.sort(key=lambda source: source.n_samples or 0, reverse=True)
    return signed + unsigned


def _measure(meter: OverlapMeter, first: _Source, other: _Source, n_pairs: int = 1) -> Overlap:
    """Measure a pair with the help of LD or, if there are too few variants for that, by their contrast."""
    pair = first.sized_like(other.study), other.study
    overlap = meter.measure(*pair, n_pairs)
    if overlap.c is not None or not _both_signed(first, other):
        return overlap
    z, n = (np.column_stack([study.table[column].to_numpy() for study in pair]) for column in ("z", "n"))
    return weigh(contrast_estimate(z, n), inside_c(*map(median_size, pair)), n_pairs)


def _both_signed(first: _Source, other: _Source) -> bool:
    return first.study.signed and other.study.signed


def _judge(first: _Source, other: _Source, overlap: Overlap) -> _Shared | None:
    """Note what was measured in both sources, and return the overlap if one was found or is probable.

    A study of p-values would be lost and not corrected, so it has the benefit of the doubt.
    """
    signed = _both_signed(first, other)
    both_declared = first.study.overlap == other.study.overlap == "none"
    for source, partner in (first, other), (other, first):
        if overlap.c is not None:
            # Without signs, c is the root of a noisy number, so it is reported only if it was found.
            source.estimates.append(overlap.c if signed or overlap.found else 0.0)
        if overlap.found:
            source.partners.append(partner.study.name)
        elif both_declared or (signed and overlap.excluded):
            continue
        elif signed or overlap.suspected or overlap.c is None:
            source.doubts.append(partner.title)
        else:
            source.remarks.append("P-values can reveal only a large overlap, and they show none.")
    if overlap.found:
        return _Shared(other, overlap.likeliest, overlap.scale)
    is_probable = signed and overlap.suspected and not (overlap.excluded or both_declared)
    return _Shared(other, overlap.likeliest, overlap.scale, "probably shares") if is_probable else None


def _judge_against_target(meter: OverlapMeter, target: _Source, other: _Source, held_out: bool) -> _Shared | None:
    """As `_judge`, for the pairs that a user can declare and that can leak into held-out samples."""
    overlap = _measure(meter, target, other)
    declared = declared_c(target.sized_like(other.study), other.study)
    if declared is not None:
        return _as_declared(target, other, declared, overlap)
    shared = _judge(target, other, overlap)
    removable = not overlap.excluded if _both_signed(target, other) else overlap.suspected
    if overlap.found or not (held_out and removable and overlap.greatest):
        return shared
    other.remarks.append("The subtraction keeps accuracy from being flattered, but lowers it if nobody is shared.")
    return _Shared(other, overlap.greatest, overlap.scale, "may share")


def _as_declared(target: _Source, other: _Source, c: float, measured: Overlap) -> _Shared | None:
    """Follow the user's word, and say so if the data contradict it."""
    if measured.found and measured.likeliest < 0:  # The trait is coded the other way round.
        c = -c or 0.0
    for source, partner in (target, other), (other, target):
        source.estimates.append(c)
        if c:
            source.partners.append(partner.study.name)
        else:
            source.remarks.append(f"It was declared to share nobody with {partner.title}.")
    if (measured.excluded and _both_signed(target, other)) if c else measured.found:
        other.remarks.append(f"The data contradict the declared overlap: they give c = {measured.c:.2f}.")
    return _Shared(other, c, measured.scale, "was declared to share") if c else None


def _lies_inside(inner: Study, outer: Study, c: float) -> bool:
    """Whether c leaves `inner` next to no samples of its own."""
    n_inner, n_outer = median_size(inner), median_size(outer)
    return bool(n_inner and n_outer and abs(c) >= _NEARLY_ALL * math.sqrt(n_inner / n_outer))


def _is_redundant(inner: _Source, outer: _Source, c: float) -> bool:
    """Whether `outer` has all that `inner` could add: its samples, its signs, and nearly all its variants."""
    n_shared = outer.study.table["z"].filter(inner.study.table["z"].is_not_null()).count()
    has_its_variants = n_shared >= _LEAST_COVERAGE * inner.n_variants
    return has_its_variants and outer.study.signed and c > 0 and _lies_inside(inner.study, outer.study, c)


def _separate(first: _Source, shared: _Shared, ld: LD | Genotypes, workers: Workers) -> None:
    """Subtract `first` from the other source, or leave that out if it cannot be done well."""
    other, c, scale, verb = shared
    sharing = f"{verb} people with {first.title}"
    if not _both_signed(first, other):
        other.leave_out(f"it {sharing}, which cannot be corrected without signed effects")
        return
    sharing += f" (c = {c:.2f})"
    subtracted = first.sized_like(other.study)
    if abs(c) > MOST_OVERLAP or _lies_inside(other.study, subtracted, c):
        other.leave_out(f"it {sharing}, and has next to none of its own")
        return
    corrected = subtract(other.study, subtracted, c, ld, workers, scale)
    if corrected.table["z"].count() < _LEAST_VARIANTS_LEFT * other.n_variants:
        other.leave_out(f"it {sharing}, and has too few of its own at most variants")
        return
    correlation_left = pl.select(pl.corr(first.study.table["z"], corrected.table["z"])).item()
    if np.sign(c) * correlation_left < _OVERSHOOT:
        other.leave_out(f"it {sharing}, and subtracting them overshoots, as it does with mixed-model results")
        return
    other.study = corrected
    other.actions.append(f"It {sharing}; their part was subtracted.")
