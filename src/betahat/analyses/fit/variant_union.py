"""This module makes one list of variants for a cohort and LD references that cover different variants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.dropped import DropReason, dropped
from betahat.data.genotypes import Genotypes
from betahat.data.harmonise.align import match_variants
from betahat.data.ld.links import Links, joined, links_between, renumbered
from betahat.data.ld.partition import partition
from betahat.data.ld.reference import LD
from betahat.data.store import Store
from betahat.data.study import Study
from betahat.data.variants import VARIANT_SCHEMA, Variants
from betahat.kernels import UNIT
from betahat.parallel import Workers

COHORT_BLOCK = 256
"""Variants that only a cohort informs are swept in blocks of at most this many."""


def with_frequency(genotypes: Genotypes) -> Variants:
    """Return the variants, with the frequency of each effect allele among these samples."""
    return genotypes.variants.select(*VARIANT_SCHEMA, frequency=genotypes.moments.mean / 2)


def expected_genotype_sd(variants: Variants) -> Floats:
    """Return √(2f(1 − f)), the standard deviation of each genotype under Hardy-Weinberg equilibrium."""
    frequency = variants["frequency"].to_numpy()
    return np.sqrt(2 * frequency * (1 - frequency))


def _gaps(ld: LD, is_typed: NDArray[np.bool_], blocks: range) -> Iterator[tuple[int, Indices, Indices]]:
    """Yield each of these blocks that has untyped variants, and the places in it of the typed and untyped ones."""
    for block in blocks:
        own = is_typed[ld.span(block)]
        if not own.all():
            yield block, np.flatnonzero(own), np.flatnonzero(~own)


def _imputation_weights(ld: LD, is_typed: NDArray[np.bool_]) -> Iterator[tuple[Indices, Indices, Floats]]:
    """For each block with gaps, yield its typed and untyped variants, and the regression slopes (typed, untyped)."""
    for block, typed, untyped in _gaps(ld, is_typed, range(len(ld.blocks))):
        slopes, _ = ld.regression(block, typed, untyped)
        yield ld.bounds[block] + typed, ld.bounds[block] + untyped, slopes


def onto_typed(effects: Floats, ld: LD, is_typed: NDArray[np.bool_], blocks: range | None = None) -> Floats:
    """Return standardised effects on the typed variants that best predict the genetic values of these.

    `effects` has the shape (variants,) or (variants, draws). Its variants are those of `blocks`, or else all.
    """
    blocks = blocks or range(len(ld.blocks))
    first = ld.bounds[blocks.start]
    moved = (effects.T * is_typed[first : first + len(effects)]).T
    for block, typed, untyped in _gaps(ld, is_typed, blocks):
        among_typed, with_untyped = ld.normal_equations(block, typed, untyped)
        start = ld.bounds[block] - first
        moved[start + typed] += np.linalg.solve(among_typed, with_untyped @ effects[start + untyped])
    return moved


@dataclass(frozen=True, eq=False)
class VariantUnion:
    """The reference's variants, followed by those that only the cohort has, which the LD treats as independent.

    Where the cohort lacks a variant, its genotypes are imputed from its neighbours. Leaving them at 0 would hand its
    signal to a tag.

    Attributes:
        genotype_scale: What turns the cohort's standardised genotypes into the fit's. It is −1 where the cohort counts
            the other allele, and the root of the imputation r² where the variant is imputed.
        typed: Whether the cohort has each variant.
        kept: Whether each variant of the original reference is in the union.
    """

    ld: LD
    genotypes: Genotypes
    genotype_scale: Floats
    typed: NDArray[np.bool_]
    kept: NDArray[np.bool_]

    def extend(self, study: Study) -> Study:
        """Move a study that is aligned to the reference onto the union, with nulls at the cohort's own variants."""
        statistics = study.table.drop(*VARIANT_SCHEMA).filter(self.kept)
        nulls = statistics.clear(len(self.typed) - len(statistics))
        table = self.ld.variants.select(*VARIANT_SCHEMA).hstack(pl.concat([statistics, nulls]))
        ids = study.table.filter(pl.col("z").is_not_null() & pl.Series(~self.kept))["id"]
        left_out = dropped("variant", ids, study.source or study.name, DropReason.NOT_IN_COHORT)
        return replace(study, table=table.select(study.table.columns), dropped=pl.concat([study.dropped, left_out]))


def _imputable(ld: LD, typed: NDArray[np.bool_], left_out: Sequence[Variants]) -> NDArray[np.bool_]:
    """Say which of the reference's variants may be imputed into the cohort.

    The nearest variant in the same block that the cohort's files hold, on one side or the other, must be typed and
    not left out. So a variant or region that the user excluded is not brought back.
    """
    excluded = np.zeros(len(typed), bool)
    for variants in left_out:
        for keys in ["id"], ["chrom", "pos"]:
            excluded[ld.variants.with_row_index().join(variants, on=keys, how="semi")["index"].to_numpy()] = True
    block = np.repeat(np.arange(len(ld.blocks)), np.diff(ld.bounds))
    frame = pl.DataFrame({"block": block, "typed": typed, "in_files": typed | excluded})
    status = pl.when("in_files").then("typed")
    beside_typed = (status.forward_fill() | status.backward_fill()).fill_null(False)
    return frame.select(beside_typed.over("block")).to_series().to_numpy()


def _impute(genotypes: Genotypes, ld: LD, cohort_index: Indices, sign: Floats) -> tuple[tuple[Store, ...], Indices]:
    """Impute the variants of `ld` whose `cohort_index` is −1, by regression on the typed variants of their block.

    Returns the cohort's stores followed by those of the imputed dosages, and each variant's row in them.
    """
    stores = list(genotypes.stores)
    rows = genotypes.rows[cohort_index]
    n_stored = sum(len(store.data) for store in stores)
    mean = 2 * ld.variants["frequency"].to_numpy()
    sd = expected_genotype_sd(ld.variants)
    for typed, untyped, slopes in _imputation_weights(ld, cohort_index >= 0):
        neighbours = genotypes.take_variants(cohort_index[typed])
        standardised = neighbours.unpack(neighbours.standardised, slice(None))[:, genotypes.lanes]
        predicted = (slopes * sign[typed, None]).T.astype(np.float32) @ standardised
        dosages = np.zeros((len(untyped), stores[0].people), np.float32)
        dosages[:, genotypes.columns] = mean[untyped, None] + sd[untyped, None] * predicted
        stores.append(Store.pack(dosages.clip(0, 2)))
        rows[untyped] = n_stored + np.arange(len(untyped))
        n_stored += len(untyped)
    return tuple(stores), rows


def _with_independent_variants(reference: LD, extra: Genotypes, workers: Workers) -> LD:
    """Return the reference followed by the extra variants, in blocks with no correlations."""
    widths = np.diff(partition(extra, COHORT_BLOCK, workers)).tolist() if extra.shape[1] else []
    blocks = [*reference.blocks, *(UNIT * np.eye(width, dtype=np.int16) for width in widths)]
    variants = pl.concat([reference.variants, with_frequency(extra)], how="diagonal")
    return replace(reference, variants=variants, blocks=blocks)


def union_of_variants(genotypes: Genotypes, reference: LD, wanted: NDArray[np.bool_], workers: Workers) -> VariantUnion:
    """Join all the cohort's variants to those of the reference that are `wanted` and can be imputed."""
    match = match_variants(with_frequency(genotypes), reference.variants, genotypes.name)
    oriented = match.sign != 0
    cohort_index = np.full(len(reference.variants), -1)
    cohort_index[match.ours[oriented]] = match.theirs[oriented]
    sign = np.ones(len(reference.variants))
    sign[match.ours[oriented]] = match.sign[oriented]

    in_cohort = cohort_index >= 0
    kept = in_cohort | (wanted & _imputable(reference, in_cohort, genotypes.left_out))
    stores, rows = _impute(genotypes, reference.take(kept), cohort_index[kept], sign[kept])

    cohort_only = genotypes.take_variants(np.setdiff1d(np.arange(genotypes.shape[1]), cohort_index))
    all_of_those = np.ones(cohort_only.shape[1], bool)
    ld = _with_independent_variants(reference, cohort_only, workers).take(np.concatenate([kept, all_of_those]))
    united = replace(genotypes, variants=ld.variants, stores=stores, rows=np.concatenate([rows, cohort_only.rows]))
    typed = np.concatenate([in_cohort[kept], all_of_those])
    genotype_scale = np.concatenate([sign[kept], np.ones(cohort_only.shape[1])])
    genotype_scale[~typed] = np.sqrt(united.moments.variance[~typed]) / expected_genotype_sd(ld.variants)[~typed]
    return VariantUnion(ld, united, genotype_scale, typed, kept)


class Layout(NamedTuple):
    """Variants and the bounds of their blocks, as in an `LD`."""

    variants: Variants
    bounds: Indices


def reblock(own: LD, onto: LD | Layout) -> tuple[LD, NDArray[np.bool_]]:
    """Return a study's own LD on the variants, alleles and blocks of the fit, and which of those variants it covers.

    Correlations that `own` does not hold are 0, so every block stays positive definite.
    """
    match = match_variants(own.variants.drop("frequency"), onto.variants.drop("frequency"), own.name)
    own_index = np.zeros(len(onto.variants), np.int64)
    own_index[match.ours] = match.theirs
    sign = np.zeros(len(onto.variants), np.int16)
    sign[match.ours] = match.sign
    blocks = [_gathered_block(own, own_index[start:stop], sign[start:stop]) for start, stop in pairwise(onto.bounds)]
    frequency = own.variants["frequency"].to_numpy()[own_index]
    frequency = np.select([sign > 0, sign < 0], [frequency, 1 - frequency], onto.variants["frequency"].to_numpy())
    new_number = np.zeros(len(own.variants), np.int64)
    new_number[match.theirs] = match.ours
    own_sign = np.zeros(len(own.variants), np.int16)
    own_sign[match.theirs] = match.sign
    links = renumbered(
        joined([own.links, *_links_at_new_cuts(own, onto.bounds, new_number, own_sign)]), new_number, own_sign
    )
    variants = onto.variants.with_columns(frequency=frequency, varies=sign != 0)
    return replace(own, variants=variants, blocks=blocks, links=links), sign != 0


def _links_at_new_cuts(ld: LD, bounds: Indices, new_number: Indices, sign: NDArray[np.int16]) -> Iterator[Links]:
    """Yield the links between those variants of one block of `ld` that the new `bounds` put in different blocks."""
    new_block = np.searchsorted(bounds, new_number, "right")
    for block, start in enumerate(ld.bounds[:-1]):
        shared = np.flatnonzero(sign[ld.span(block)])
        parts = new_block[start + shared]
        for part in np.unique(parts)[:-1]:
            rows = shared[parts == part]
            columns = shared[parts > part]
            correlations = ld.blocks[block][np.ix_(rows, columns)] / UNIT
            yield links_between(correlations, start + rows, start + columns, ld.people)
        ld.release([block])


def _gathered_block(ld: LD, variants: Indices, sign: NDArray[np.int16]) -> NDArray[np.int16]:
    """Return the correlations among these variants of `ld`, times their signs. A sign of 0 marks one that it lacks."""
    gathered = UNIT * np.eye(len(variants), dtype=np.int16)
    block_of_variant = np.searchsorted(ld.bounds, variants, "right") - 1
    for block in np.unique(block_of_variant[sign != 0]):
        targets = np.flatnonzero((block_of_variant == block) & (sign != 0))
        origins = variants[targets] - ld.bounds[block]
        correlations = ld.blocks[block][np.ix_(origins, origins)]
        gathered[np.ix_(targets, targets)] = correlations * np.outer(sign[targets], sign[targets])
        ld.release([block])
    return gathered
