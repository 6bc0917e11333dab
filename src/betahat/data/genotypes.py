"""Genotypes that stay packed, and the products with them that every analysis of a cohort needs.

The kernels never see a matrix of floats. They decode each stored code through a *table* of four values for its
variant, which centres, scales and imputes in one step. They also want vectors over samples in *lane order*, the order
in which vector instructions decode a row (see `kernels/packed.py`).
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from betahat.arguments import check_type
from betahat.arrays import Floats, Indices
from betahat.data.dropped import Dropped, DropReason, dropped
from betahat.data.genotype_matrix import pack_matrix
from betahat.data.mapped import release
from betahat.data.store import Store, padded_size
from betahat.data.user_arrays import as_indices, as_numbers
from betahat.data.variants import VARIANT_SCHEMA, SampleTable, Variants, check_table
from betahat.display import Displayed
from betahat.errors import InputError
from betahat.kernels import packed
from betahat.kernels.simd import aligned_zeros
from betahat.parallel import Workers

Result = TypeVar("Result")

SERIAL = Workers(threads=1)

_COPIES_OF_CODE = (2.0, None, 1.0, 0.0)
"""The allele count that each of PLINK's 2-bit codes stands for. None is a missing call."""
_LEAST_RELATIVE_VARIANCE = 1e-6
"""A variance below this share of the mean square is the trace that single precision leaves in a constant dosage."""
_MOST_PARTIAL_SUMS = 2**23
"""The pieces of a product hold about this many numbers before they are added up."""
_MOST_PIECES = 64
"""A product is cut into at most this many pieces of parallel work."""
_LEAST_GENOTYPES_PER_PIECE = 2**23
_MOST_VARIANTS_STREAMED = 8192
_MOST_GENOTYPES_STREAMED = 2**26
_HINT = "make genotypes with Genotypes.from_array or read_genotypes"


class Moments(NamedTuple):
    """Summaries of each variant, as arrays of shape (variants,)."""

    mean: Floats
    """The mean allele count, which is twice the frequency of the effect allele."""
    variance: Floats
    """The variance of the count, once missing calls are set to the mean."""
    missing: Indices
    """The number of missing calls."""


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes(Displayed):
    """A samples × variants matrix of allele counts, packed at two bits a hard call or one byte a dosage.

    Make one with `read_genotypes` or `Genotypes.from_array`. Choosing samples or variants copies no genotype.

    Attributes:
        variants: A row per variant, with id, chrom, pos, effect_allele (the one counted) and other_allele.
        people: A row per sample, with FID and IID.
        shape: The numbers of samples and of variants.
        moments: Each variant's `mean` allele count, `variance` and number of `missing` calls.
        name: What messages call these genotypes, usually their file.
        dropped: The samples and variants that were left out, as kind, id, source and reason.
        notes: Sentences on how the files were read.
        left_out: The rows of `variants` for those in `dropped`.
        build: The human genome build that the file's header states, such as "GRCh38", or None.
        other_is_reference: Whether `other_allele` is known to be the reference genome's allele, as in a VCF.
        variant_only: Whether the file lists no homozygous-reference call, so that an absent call may mean one.
        genome: If `apply_lists` chose only a part of the genome, the variants that it chose from; see `whole_genome`.
        stores: The packed buffers.
        rows: Each variant's row, counting through the stores.
        columns: Each sample's place in a row.

    Examples:
        >>> import betahat
        >>> genotypes = betahat.Genotypes.from_array([[0, 1], [2, 1], [1, 0]])
        >>> genotypes.take_people([0, 1]).moments.mean.tolist()
        [1.0, 1.0]
    """

    variants: Variants
    people: SampleTable
    stores: tuple[Store, ...]
    rows: Indices
    columns: Indices
    name: str = "genotypes"
    dropped: Dropped = field(default_factory=dropped)
    notes: tuple[str, ...] = ()
    left_out: tuple[Variants, ...] = ()
    build: str | None = None
    other_is_reference: bool = False
    variant_only: bool = False
    genome: "Genotypes | None" = None

    def __post_init__(self) -> None:
        check_table("variants", self.variants, VARIANT_SCHEMA, _HINT)
        check_table("people", self.people, {"FID": pl.String(), "IID": pl.String()}, _HINT)
        _check_stores(self.stores)
        stored_samples = self.stores[0].people if self.stores else len(self.people)
        _check_places("rows", self.rows, len(self.variants), self._store_bounds()[-1])
        _check_places("columns", self.columns, len(self.people), stored_samples)
        _check_distinct(self.columns, self.people["IID"])

    def _view(self, **changes: Any) -> "Genotypes":
        """A copy with changes that are known to be valid, and so skip the checks of the constructor."""
        view = object.__new__(Genotypes)
        vars(view).update(self._fields(), **changes)
        return view

    def _fields(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def _store_bounds(self) -> Indices:
        """The row at which each store starts, and then the number of rows."""
        return np.cumsum([0, *(len(store.data) for store in self.stores)])

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, as cached addresses mean nothing in a copy. A small view takes only its own rows along."""
        state = self._fields() | {"genome": None}
        bounds = self._store_bounds()
        if 2 * len(self.rows) < bounds[-1]:
            used, state["rows"] = np.unique(self.rows, return_inverse=True)
            used_by_store = np.split(used, np.searchsorted(used, bounds[1:-1]))
            parts = zip(self.stores, used_by_store, bounds[:-1], strict=True)
            state["stores"] = tuple(replace(store, data=store.data[rows - first]) for store, rows, first in parts)
        return state

    def _facts(self) -> Mapping[str, object]:
        return {"name": self.name, "samples": len(self.columns), "variants": len(self.rows)}

    def _main_table(self) -> pl.DataFrame:
        return self.variants

    @classmethod
    def from_array(cls, copies: ArrayLike | Any, variants: Any = None, people: Any = None) -> "Genotypes":
        """Pack a matrix of allele counts or dosages.

        Args:
            copies: (samples, variants) counts of the effect allele from 0 to 2, as an array or a pandas or Polars
                frame. NaN marks a missing call. So does one negative code, such as −9, or −1 if some count is
                above 1. Centred or standardised genotypes are refused. Dosages are rounded to steps of 1/127.
            variants: A frame with id or chrom and pos, and effect_allele and other_allele, under any of the usual
                column names; or a list of ids. The default is a frame's column names, or else snp1, snp2 and so on.
            people: A frame with IID and perhaps FID, or a list of ids. The default is a frame's own ids, or else
                person1, person2 and so on.

        Returns:
            The packed genotypes.

        Examples:
            >>> import betahat
            >>> betahat.Genotypes.from_array([[0, 1], [2, -9], [1, 0]], variants=["rs1", "rs2"])
            <Genotypes: name=genotypes, samples=3, variants=2>
        """
        return cls.from_stores(*pack_matrix(copies, variants, people))

    @classmethod
    def from_stores(
        cls, stores: Sequence[Store], variants: Variants, people: SampleTable, name: str = "genotypes"
    ) -> "Genotypes":
        """All that the stores hold. They have the same samples, and their rows follow `variants`."""
        _check_stores(stores)
        n_variants = sum(len(store.data) for store in stores)
        n_samples = stores[0].people if stores else 0
        if (n_samples, n_variants) != (len(people), len(variants)):
            raise InputError(
                f"{name}: genotypes of {n_samples} people at {n_variants} variants, "
                f"but {len(people)} people and {len(variants)} variants are named"
            )
        return cls(variants, people, tuple(stores), np.arange(n_variants), np.arange(n_samples), name)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of variants."""
        return len(self.columns), len(self.rows)

    def check_reference_calls(self) -> None:
        """Refuse genotypes that are `variant_only`, since their frequencies and correlations would be wrong.

        Examples:
            >>> import betahat
            >>> betahat.Genotypes.from_array([[0, 1], [2, 1]]).check_reference_calls()
        """
        if self.variant_only:
            raise InputError(
                f"{self.name}: it has no homozygous-reference call, as when single-sample files are merged; call the "
                "samples jointly or, if a missing call means the reference, merge with bcftools merge --missing-to-ref"
            )

    def take_variants(self, which: ArrayLike | slice, reason: DropReason | str = "") -> "Genotypes":
        """Choose variants.

        Args:
            which: Indices, a boolean mask or a slice.
            reason: If given, the other variants are listed in `dropped` with this reason.

        Returns:
            A view of those variants, in the order of the indices.
        """
        index = as_indices(which, len(self.rows), "variants")
        changes: dict[str, Any] = {"variants": self.variants[index], "rows": self.rows[index]}
        if reason:
            others = self.variants[np.delete(np.arange(len(self.rows)), index)]
            changes["dropped"] = self._with_dropped("variant", others["id"], reason)
            changes["left_out"] = (*self.left_out, others)
        if "moments" in vars(self):
            mean, variance, missing = self.moments
            changes["moments"] = Moments(mean[index], variance[index], missing[index])
        return self._view(**changes)

    def take_people(self, which: ArrayLike | slice, reason: DropReason | str = "") -> "Genotypes":
        """Choose samples.

        Args:
            which: Indices, a boolean mask or a slice. No sample may be chosen twice.
            reason: If given, the other samples are listed in `dropped` with this reason.

        Returns:
            A view of those samples, in the order of the indices.
        """
        index = as_indices(which, len(self.columns), "people")
        changes: dict[str, Any] = {"people": self.people[index], "columns": self.columns[index]}
        _check_distinct(index, changes["people"]["IID"])
        if reason:
            others = self.people["IID"].gather(np.delete(np.arange(len(self.columns)), index))
            changes["dropped"] = self._with_dropped("person", others, reason)
        return self._view(**changes)

    def whole_genome(self) -> "Genotypes":
        """Undo the choice of a region, or of a few variants, in order to find repeats, relatives and structure.

        Returns:
            A view of these samples at the variants of `genome`, or these genotypes if there is none.

        Examples:
            >>> import betahat
            >>> region = betahat.apply_lists(betahat.Genotypes.from_array([[0, 1, 2], [2, 1, 0]]), regions="1:1-1")
            >>> region.shape, region.whole_genome().shape
            ((2, 1), (2, 3))
        """
        genome = self.genome
        return self._view(variants=genome.variants, rows=genome.rows, genome=None) if genome else self

    def _with_dropped(self, kind: Literal["variant", "person"], ids: pl.Series, reason: str) -> Dropped:
        check_type("reason", reason, str)
        return pl.concat([self.dropped, dropped(kind, ids, self.name, reason)])

    def part(self, span: slice) -> "Genotypes":
        """A slice of the variants, at a cost that grows with neither the other variants nor the samples."""
        check_type("span", span, slice, hint="take_variants takes indices or a mask")
        address, dosage = self.located
        return self._view(
            variants=self.variants[span],
            rows=self.rows[span],
            lanes=self.lanes,
            mask=self.mask,
            located=(address[span], dosage[span]),
        )

    def to_array(self, span: slice = slice(None)) -> NDArray[np.float32]:
        """Unpack the genotypes.

        Args:
            span: A slice of the variants. The default is all of them.

        Returns:
            (samples, variants) counts of the effect allele, with NaN for a missing call.

        Examples:
            >>> import betahat
            >>> betahat.Genotypes.from_array([[0, 1], [2, -9]]).to_array().tolist()
            [[0.0, 1.0], [2.0, nan]]
        """
        copies = self.unpack(self._count_tables, span)[:, self.lanes].T
        return np.where(copies < 0, np.float32(np.nan), copies)

    @cached_property
    def moments(self) -> Moments:
        """Each variant's mean, variance and number of missing calls, among these samples."""
        sums = np.empty((len(self.rows), 3))
        packed.moments(self.kernel_rows(self.tables(missing=0.0)), self.mask, sums)
        total, squares, missing = sums.T
        n_samples = len(self.columns)
        mean = total / np.maximum(n_samples - missing, 1)
        variance = (squares - mean * total) / n_samples
        is_constant = variance <= _LEAST_RELATIVE_VARIANCE * squares / n_samples
        return Moments(mean, np.where(is_constant, 0.0, variance), np.rint(missing).astype(np.int64))

    def measured(self, workers: Workers) -> "Genotypes":
        """These genotypes, with their `moments` worked out in parallel and without keeping the file in memory."""
        if "moments" not in vars(self) and len(self.rows):
            parts = self.stream(lambda span: self.part(span).moments, workers)
            vars(self)["moments"] = Moments(*map(np.concatenate, zip(*parts, strict=True)))
        return self

    def tables(self, missing: ArrayLike, centre: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> NDArray[np.float32]:
        """The (variants, 4) tables that decode a genotype as (count − centre) × scale.

        Each argument is one number or one per variant. `missing` is the count that a missing call stands for.
        """
        for name, values in {"missing": missing, "centre": centre, "scale": scale}.items():
            if (shape := as_numbers(values, name).shape) not in ((), (len(self.rows),)):
                raise InputError(f"{name}: found shape {shape}, expected a number or {len(self.rows)} of them")
        tables = np.empty((len(self.rows), len(_COPIES_OF_CODE)), np.float32)
        for code, copies in enumerate(_COPIES_OF_CODE):
            count = missing if copies is None else np.float64(copies)
            tables[:, code] = np.multiply(np.subtract(count, centre), scale)
        return tables

    @cached_property
    def standardised(self) -> NDArray[np.float32]:
        """The tables that give each variant mean 0 and variance 1, or 0 throughout if it does not vary."""
        mean, variance, _ = self.moments
        return self.tables(missing=mean, centre=mean, scale=np.where(variance > 0, variance, np.inf) ** -0.5)

    @cached_property
    def _count_tables(self) -> NDArray[np.float32]:
        return self.tables(missing=-1.0)

    def dot(
        self, tables: NDArray[np.float32], vectors: ArrayLike, workers: Workers = SERIAL, index: Indices | None = None
    ) -> Floats:
        """Multiply by the transposed genotypes, summing in single precision.

        Args:
            tables: How to decode X, from `tables` or `standardised`.
            vectors: V, of shape (samples, k) or (samples,).
            workers: The threads to use. Their number does not change the result.
            index: The variants to use. The default is all of them.

        Returns:
            X'V, of shape (variants, k) or (variants,).

        Examples:
            >>> import betahat
            >>> genotypes = betahat.Genotypes.from_array([[0, 1], [2, 1]])
            >>> genotypes.dot(genotypes.tables(missing=0), [1, 10]).tolist()
            [20.0, 11.0]
        """
        check_type("workers", workers, Workers)
        vectors = _operand(vectors, "vectors", len(self.columns), "person")
        lanes = self.to_lanes(np.atleast_2d(vectors.T).astype(np.float32))
        rows = self.kernel_rows(tables, slice(None) if index is None else index)
        products = np.empty((len(rows.address), len(lanes)))

        def fill(span: slice) -> None:
            packed.dot(rows.part(span), lanes, products[span])

        workers.map(fill, _pieces(len(products), len(self.mask)))
        return products if vectors.ndim == 2 else products[:, 0]

    def combine(
        self, tables: NDArray[np.float32], weights: ArrayLike, workers: Workers = SERIAL, index: Indices | None = None
    ) -> Floats:
        """Sum the genotypes with weights. A variant whose weight is zero costs nothing.

        Args:
            tables: How to decode X, from `tables` or `standardised`.
            weights: W, of shape (variants, k) or (variants,).
            workers: The threads to use. Their number does not change the result.
            index: The variants that the rows of `weights` belong to. The default is all of them.

        Returns:
            XW, of shape (samples, k) or (samples,).

        Examples:
            >>> import betahat
            >>> genotypes = betahat.Genotypes.from_array([[0, 1], [2, 1]])
            >>> genotypes.combine(genotypes.tables(missing=0), [1, 10]).tolist()
            [10.0, 12.0]
        """
        check_type("workers", workers, Workers)
        rows = self.kernel_rows(tables, slice(None) if index is None else index)
        weights = _operand(weights, "weights", len(rows.address), "variant")
        by_score = np.atleast_2d(weights.T)
        shape = len(by_score), len(self.mask)

        def partial_sum(span: slice) -> Floats:
            sums = np.zeros(shape)
            packed.combine(rows.part(span), np.array(by_score[:, span], np.float64, order="C"), sums)
            return sums

        pieces = _pieces(len(weights), len(self.mask))
        at_once = max(workers.threads, _MOST_PARTIAL_SUMS // max(math.prod(shape), 1))
        total = np.zeros(shape)
        for first in range(0, len(pieces), at_once):
            for part in workers.map(partial_sum, pieces[first : first + at_once]):
                total += part
        scores = total.T[self.lanes]
        return scores if weights.ndim == 2 else scores[:, 0]

    def unpack(self, tables: NDArray[np.float32], span: slice) -> NDArray[np.float32]:
        """A slice of the variants as (variants, lanes), with zeros for samples that are not in this view."""
        rows = self.kernel_rows(tables, span)
        values = np.empty((len(rows.address), len(self.mask)), np.float32)
        packed.unpack(rows, self.mask, values)
        return values

    def stream(self, work: Callable[[slice], Result], workers: Workers, task: str = "") -> Iterator[Result]:
        """Apply `work` to slices of the variants, in order, keeping only those at work in memory.

        Progress is reported under the name `task`, if there is one.
        """
        check_type("workers", workers, Workers)
        n_variants = len(self.rows)
        size = min(_MOST_VARIANTS_STREAMED, max(1, _MOST_GENOTYPES_STREAMED // len(self.mask) // 256) * 256)
        spans = [slice(start, min(start + size, n_variants)) for start in range(0, n_variants, size)]
        bounds = self._store_bounds()

        def work_and_release(span: slice) -> Result:
            result = work(span)
            low, high = self.rows[span].min(), self.rows[span].max()
            first_store, last_store = np.searchsorted(bounds, [low, high], "right") - 1
            for number in range(first_store, last_store + 1):
                release(self.stores[number].data[max(0, low - bounds[number]) : high + 1 - bounds[number]])
            return result

        spans_at_once = 4 * workers.threads
        for first in range(0, len(spans), spans_at_once):
            yield from workers.map(work_and_release, spans[first : first + spans_at_once])
            if task:
                workers.progress(task, min(first + spans_at_once, len(spans)), len(spans))

    @cached_property
    def lanes(self) -> Indices:
        """Each sample's place in a vector in lane order."""
        return packed.lane_of(self.columns)

    @cached_property
    def mask(self) -> NDArray[np.float32]:
        """A vector in lane order, with 1 for these samples and 0 for those left out and for padding."""
        return self.to_lanes(np.ones(len(self.columns), np.float32))

    def to_lanes(self, values: NDArray[Any]) -> NDArray[Any]:
        """Put the last axis, which runs over samples, in lane order, with zeros elsewhere."""
        values = as_numbers(values, "values")
        if values.shape[-1:] != self.columns.shape:
            raise InputError(f"values: found shape {values.shape}, expected a last axis of {len(self.columns)} people")
        shape = (*values.shape[:-1], padded_size(self.stores[0].people))
        in_lanes = aligned_zeros(math.prod(shape), values.dtype).reshape(shape)
        in_lanes[..., self.lanes] = values
        return in_lanes

    @cached_property
    def located(self) -> tuple[Indices, NDArray[np.bool_]]:
        """Each variant's address in memory, and whether it is held as dosages."""
        address = np.concatenate([store.addresses() for store in self.stores])
        dosage = np.repeat([store.dosage for store in self.stores], [len(store.data) for store in self.stores])
        return address[self.rows], dosage[self.rows]

    def kernel_rows(self, tables: NDArray[np.float32], span: slice | Indices = slice(None)) -> packed.Rows:
        """Some variants as the kernels take them, valid while this object lives. `tables` covers all variants."""
        expected = len(self.rows), len(_COPIES_OF_CODE)
        if not (isinstance(tables, np.ndarray) and tables.dtype == np.float32 and tables.shape == expected):
            raise InputError(f"tables: expected a float32 array of shape {expected}; use .standardised or .tables()")
        address, dosage = self.located
        if isinstance(span, slice):
            return packed.Rows(address[span], dosage[span], np.ascontiguousarray(tables[span]))
        index = as_indices(span, len(self.rows), "index")
        return packed.Rows(address[index], dosage[index], tables.take(index, axis=0))  # Far quicker than indexing.


def _pieces(n_variants: int, n_samples: int) -> list[slice]:
    """The slices of a product. They depend on its shape alone, so that the number of threads cannot change a sum."""
    least = max(n_variants / _MOST_PIECES, _LEAST_GENOTYPES_PER_PIECE / n_samples)
    size = packed.TILE * math.ceil(least / packed.TILE)
    return [slice(start, start + size) for start in range(0, n_variants, size)]


def _operand(values: ArrayLike, name: str, n_rows: int, row_meaning: str) -> NDArray[Any]:
    array = as_numbers(values, name)
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise InputError(f"{name}: found shape {array.shape}, expected {n_rows} rows, one for each {row_meaning}")
    return array


def _check_stores(stores: Sequence[Store]) -> None:
    if not (isinstance(stores, tuple | list) and all(isinstance(store, Store) for store in stores)):
        raise InputError(f"stores: expected a tuple of packed stores; {_HINT}")
    if len({store.people for store in stores}) > 1:
        raise InputError("stores: they hold different numbers of people")


def _check_places(name: str, places: Indices, count: int, stored: int) -> None:
    """Refuse places that would send a kernel outside the stores."""
    if not (isinstance(places, np.ndarray) and places.dtype == np.int64 and places.shape == (count,)):
        raise InputError(f"{name}: expected an int64 array of {count} places in the stores; {_HINT}")
    if count and not (places.min() >= 0 and places.max() < stored):
        raise InputError(f"{name}: found a place outside the {stored} that are stored; {_HINT}")


def _check_distinct(places: Indices, ids: pl.Series) -> None:
    """A stored sample has one lane, so one that appeared twice would be counted once in every sum."""
    repeated = np.bincount(places)[places] > 1
    if repeated.any():
        raise InputError(
            f"people: {ids[int(repeated.argmax())]} is chosen more than once; to resample with replacement, "
            "use Genotypes.from_array(genotypes.to_array()[indices])"
        )
