"""The one way in which cohorts, studies and LD are passed to every analysis.

Cohorts and studies are positional arguments, in any order, singly or in lists. Genotypes followed by a trait make a
cohort, and a data frame makes a study. LD is given as `ld=`, but is recognised among the positional arguments too.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from betahat.data.build import infer_build
from betahat.data.cohort import Cohort
from betahat.data.frames import is_frame
from betahat.data.genotypes import Genotypes
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.data.variants import Variants
from betahat.errors import InputError
from betahat.parallel import Workers

StudyLike: TypeAlias = Study | pl.DataFrame | Mapping[str, Any]
EvidenceLike: TypeAlias = (
    Cohort | StudyLike | Iterable[Cohort | StudyLike | LD | None] | Genotypes | LD | ArrayLike | None
)
"""One positional argument of an analysis."""
LDLike: TypeAlias = LD | Genotypes | Cohort


@dataclass(frozen=True)
class GivenSources:
    """The arguments of one call, sorted out."""

    function: str
    """The name of the function that was called, for messages."""
    sources: tuple[Cohort | Study, ...]
    """The cohorts and studies, in the order given."""
    ld: LD | Genotypes | None

    @property
    def studies(self) -> list[Study]:
        """The studies, in the order given."""
        return [source for source in self.sources if isinstance(source, Study)]

    def cohort(self) -> Cohort | None:
        """The cohort, for an analysis that takes at most one."""
        cohorts = [source for source in self.sources if isinstance(source, Cohort)]
        if len(cohorts) > 1:
            raise InputError(
                f"{self.function}: found {len(cohorts)} cohorts, expected one; pass any other as a study, "
                "with gwas(cohort), or fit several traits with fit_traits"
            )
        return cohorts[0] if cohorts else None

    def only_source(self) -> Cohort | Study:
        """The cohort or study, for an analysis that takes exactly one."""
        if len(self.sources) != 1:
            raise InputError(
                f"{self.function}: found {len(self.sources)} cohorts and studies, expected one; meta combines studies"
            )
        return self.sources[0]

    def only_studies(self) -> list[Study]:
        """The studies, for an analysis that takes no cohort."""
        if len(self.studies) < len(self.sources):
            raise InputError(f"{self.function}: it takes summary statistics; gwas(cohort) gives those of a cohort")
        return self.studies

    def in_regions(self, regions: str | Path | pl.DataFrame | None) -> "GivenSources":
        """The studies and LD in any regions, which are widened past the associations at their borders."""
        if regions is None:
            return self
        from betahat.formats.lists import with_flanks

        if len(self.studies) < len(self.sources):
            raise InputError("regions: they are for studies alone; choose a cohort's variants with apply_lists")
        studies, ld = with_flanks(regions, self.studies, self.ld)
        return replace(self, sources=tuple(studies), ld=ld)

    def built_ld(self, workers: Workers | None) -> LD | None:
        """The LD, computed now if it was given as genotypes."""
        if not isinstance(self.ld, Genotypes):
            return self.ld
        from betahat.analyses.ld.build import build_ld

        return build_ld(self.ld, workers=workers)

    def reference_variants(self) -> Variants | None:
        """The variants that the studies will be aligned to, if there are any."""
        cohort = self.cohort()
        candidates = [self.ld, cohort.genotypes if cohort else None, *(study.ld for study in self.studies)]
        return next((each.variants for each in candidates if each is not None), None)

    def build(self, stated: str | None) -> str | None:
        """The genome build of the variants that are fitted. A study that shares their positions may declare it."""
        genotypes = [source.genotypes for source in self.sources if isinstance(source, Cohort)]
        candidates = [self.ld, *genotypes, *(study.ld for study in self.studies)]
        reference = next((each for each in candidates if each is not None), None)
        if reference is None:
            return None
        by_studies = (study.build for study in self.studies if study.build and _lies_on(study, reference.variants))
        return infer_build(reference.variants, reference.build or next(by_studies, None), stated, "the genotypes or LD")


def _lies_on(study: Study, variants: Variants) -> bool:
    n_shared = len(variants.join(study.table, ["chrom", "pos"], "semi"))
    return 2 * n_shared > min(len(variants), len(study.table))


def gather(function: str, *given: Any, ld: Any = None) -> GivenSources:
    """Sort the positional arguments of `function`, and its `ld`, into cohorts, studies and LD."""
    sources = []
    references = [] if ld is None else [ld]
    for item in _with_cohorts(list(_flattened(given))):
        if isinstance(item, LD | Genotypes):
            references.append(item)
        elif isinstance(item, Cohort | Study) or is_frame(item):
            sources.append(item)
        else:
            raise InputError(f"{function}: {_advice(item)}")
    if not sources and any(isinstance(each, Genotypes) for each in references):
        raise InputError(
            f"{function}: the genotypes have no trait and no study to go with them; "
            "pass Cohort.of(genotypes, trait), or open a table of traits with read_cohort"
        )
    if len(references) > 1:
        raise InputError(f"{function}: LD is given twice; a study of another ancestry carries its own, in Study.ld")
    named = tuple(_frames_as_studies(sources))
    return GivenSources(function, named, _as_ld(references[0], named) if references else None)


def _flattened(given: Iterable[Any]) -> Iterator[Any]:
    """The arguments without any None, and with lists of sources opened. A list of numbers stays whole."""
    for item in given:
        if isinstance(item, Iterable) and not (isinstance(item, str) or is_frame(item) or hasattr(item, "shape")):
            members = list(item)
            if members and _shape(members):
                yield members
            else:
                yield from _flattened(members)
        elif item is not None:
            yield item


def _shape(item: Any) -> tuple[int, ...]:
    """The shape of genotypes, an array, a frame or a list of numbers. Anything else has the empty shape."""
    if not isinstance(item, list):
        return getattr(item, "shape", ())
    if not item:
        return ()
    if isinstance(item[0], int | float | np.number | np.bool_):
        return (len(item),)
    row = _shape(item[0])
    return (len(item), *row) if len(row) == 1 else ()


def _with_cohorts(items: list[Any]) -> Iterator[Any]:
    """The items, with each matrix of genotypes and the single column that follows it joined into a cohort."""
    while items:
        item = items.pop(0)
        following = _shape(items[0]) if items else ()
        is_trait = len(following) == 1 or following[1:] == (1,)
        if is_trait and len(_shape(item)) == 2:
            trait = items.pop(0)
            yield Cohort.of(item, np.ravel(trait) if len(following) == 2 else trait)
        else:
            yield item


def _advice(item: object) -> str:
    """What to pass in place of a positional argument that is no evidence."""
    if isinstance(item, str | PathLike):
        return f"found the text {str(item)!r}; open files first, with read_study, read_genotypes or read_ld"
    if shape := _shape(item):
        return (
            f"found an array of shape {shape} by itself; pass genotypes and then their trait, as in (X, y). "
            "With covariates, pass Cohort.of(X, y, covariates); for a correlation matrix, pass ld=LD.from_matrix(...)"
        )
    return f"found {type(item).__name__}, expected cohorts and studies; every other argument is given by keyword"


def _frames_as_studies(sources: list[Any]) -> Iterator[Cohort | Study]:
    """The sources, with each frame read as a study that is named after its place among them."""
    for number, source in enumerate(sources, 1):
        if isinstance(source, Cohort | Study):
            yield source
        else:
            from betahat.formats.sumstats.reader import read_study

            yield read_study(source, name=f"study{number}" if len(sources) > 1 else "study")


def _as_ld(ld: Any, sources: tuple[Cohort | Study, ...]) -> LD | Genotypes:
    if isinstance(ld, LD | Genotypes):
        return ld
    if isinstance(ld, Cohort):
        return ld.genotypes
    if shape := _shape(ld):
        raise InputError(
            f"ld: an array of shape {shape} does not say which variants and how many samples it is from; pass "
            "LD.from_matrix(correlations, people, variants), or Genotypes.from_array(allele_counts, variants)"
        )
    raise InputError(f"ld: found {type(ld).__name__}, expected LD or Genotypes; use read_ld or read_genotypes")
