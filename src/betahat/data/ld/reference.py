"""An LD reference: the correlations between variants, as dense blocks along the genome."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from betahat.arguments import check_count, check_number, check_type
from betahat.arrays import Floats, Indices
from betahat.data.dropped import Dropped, dropped
from betahat.data.ld.blocks import MAX_BLOCK, LDBlock
from betahat.data.ld.links import Links, check_links, no_links, renumbered
from betahat.data.mapped import release
from betahat.data.user_arrays import as_indices
from betahat.data.variants import VARIANT_SCHEMA, Variants, check_table
from betahat.display import Displayed
from betahat.errors import InputError
from betahat.kernels import UNIT

_MOST_ENTRIES_COPIED = 2**25
"""A subset with more matrix entries than this is cut out block by block, when it is used."""
_IMPUTATION_RIDGE = 0.02
"""What is added to the diagonal of the LD when variants are predicted from their neighbours."""
_HINT = "make LD with LD.from_matrix, build_ld or read_ld"


@dataclass(frozen=True, eq=False, repr=False)
class LD(Displayed):
    """Correlations between counts of effect alleles, as dense blocks and a list of the strong ones between them.

    Make one with `read_ld`, `build_ld`, `import_ld` or `LD.from_matrix`.

    Attributes:
        variants: A row per variant in genome order, with id, chrom, pos, effect_allele, other_allele and the effect
            allele's frequency. LD that betahat made also has cm, ld_score (from before shrinkage), and lost_ld, the
            sum of r² above noise across the cut before the variant's block. LD from genotypes has weak_ld, the mean
            r² beyond chance between that block and those around it.
        blocks: Positive definite matrices of 16-bit integers over consecutive variants, which may be mapped from
            disk. `correlation` gives one as floats.
        bounds: Block b covers the variants from bounds[b] up to bounds[b + 1].
        people: The number of samples in the reference panel.
        name: What messages call this reference.
        settings: How it was made.
        dropped: What was left out, as kind, id, source and reason.
        links: A row for each pair of variants in different blocks whose correlation is clearly above sampling noise:
            their rows in `variants` as first and second, and r.

    Examples:
        >>> import betahat
        >>> betahat.LD.from_matrix([[1, 0.5], [0.5, 1]], people=500)
        <LD: name=ld, variants=2, blocks=1, samples=500>
    """

    variants: Variants
    blocks: Sequence[LDBlock]
    people: int
    name: str = "ld"
    settings: dict[str, Any] = field(default_factory=dict)
    dropped: Dropped = field(default_factory=dropped)
    links: Links = field(default_factory=no_links)

    def __post_init__(self) -> None:
        if not isinstance(self.blocks, _Subsets):
            check_type("blocks", self.blocks, list, tuple, hint=_HINT)
            object.__setattr__(self, "blocks", [_checked_block(block) for block in self.blocks])
        check_table("variants", self.variants, {**VARIANT_SCHEMA, "frequency": pl.Float64()}, _HINT)
        check_number("people", self.people, 3)
        check_type("settings", self.settings, dict)
        if self.bounds[-1] != len(self.variants):
            raise InputError(f"blocks: they cover {self.bounds[-1]} variants, but {len(self.variants)} are named")
        check_links(self.links, len(self.variants))

    def _facts(self) -> Mapping[str, object]:
        return {"name": self.name, "variants": len(self.variants), "blocks": len(self.blocks), "samples": self.people}

    def _main_table(self) -> pl.DataFrame:
        return self.variants

    @classmethod
    def from_matrix(
        cls,
        correlations: ArrayLike | Any,
        people: int,
        variants: Any = None,
        *,
        max_block: int = MAX_BLOCK,
        shrink: float = 0.0,
        name: str = "ld",
    ) -> "LD":
        """Make LD from a correlation matrix, such as the one that SuSiE takes as R.

        The variants are put in genome order, and those that do not vary are left out. Each chromosome is one block,
        unless it has more than `max_block` variants: then it is cut where LD is weakest. A block that is not quite
        positive definite is repaired, and `settings["largest_repair"]` is the most that a correlation changed.

        Args:
            correlations: (variants, variants) signed correlations r, not r², between counts of the effect alleles.
            people: The number of samples that the correlations came from. It sets how far they are trusted.
            variants: A frame in the matrix's order, with chrom, pos, effect_allele, other_allele, frequency and
                perhaps id, under any of the usual column names. The default is snp1, snp2 and so on, with a
                frequency of 0.5; then PIPs and heritability hold, but effects are not per allele.
            max_block: The most variants in a block.
            shrink: 1 shrinks the correlations by genetic distance as `build_ld` does, and 0 leaves them.
            name: What messages call this reference.

        Returns:
            The LD reference.

        Examples:
            >>> import betahat
            >>> ld = betahat.LD.from_matrix([[1, -0.5], [-0.5, 1]], people=500)
            >>> ld.correlation(0).round(3).tolist()
            [[1.0, -0.5], [-0.5, 1.0]]
            >>> study = betahat.Study.from_frame({**ld.variants.to_dict(), "z": [4.0, -2.1]}, n=10_000)
        """
        from betahat.data.ld.matrix import blocks_of_matrix  # It loads Numba, which reading LD does not need.

        made = blocks_of_matrix(correlations, people, variants, max_block, shrink, name)
        return cls(made.variants, made.blocks, int(people), name, made.settings, made.dropped, made.links)

    @property
    def build(self) -> str | None:
        """The genome build that was stated for the panel, or that its files declare, such as "GRCh37"."""
        return self.settings.get("build")

    @cached_property
    def bounds(self) -> Indices:
        """Block b covers the variants from bounds[b] up to bounds[b + 1]."""
        widths = self.blocks.widths if isinstance(self.blocks, _Subsets) else map(len, self.blocks)
        return np.cumsum([0, *widths])

    def span(self, block: int) -> slice:
        """The rows of `variants` that are in the block with this number, counting from 0."""
        self._check_block_number(block)
        return slice(self.bounds[block], self.bounds[block + 1])

    def correlation(self, block: int) -> Floats:
        """Read one block.

        Args:
            block: Its number, counting from 0.

        Returns:
            The correlation matrix of the variants in `span(block)`.
        """
        self._check_block_number(block)
        correlation = self.blocks[block] / UNIT
        self.release([block])
        return correlation

    def regression(self, block: int, known: ArrayLike, wanted: ArrayLike) -> tuple[Floats, Floats]:
        """Predict some standardised variants from others in their block, by ridge regression.

        This imputes genotypes and z-scores alike: B = (R_kk + λI)⁻¹ R_kw.

        Args:
            block: The block's number.
            known: The predictors, as indices within the block.
            wanted: The variants to predict, as indices within the block.

        Returns:
            The slopes B, of shape (known, wanted), and the share of each wanted variant's variance that they explain.
        """
        among_known, with_wanted = self.normal_equations(block, known, wanted)
        slopes = np.linalg.solve(among_known, with_wanted)
        return slopes.astype(float, copy=False), np.einsum("kw,kw->w", slopes, with_wanted)

    def normal_equations(self, block: int, known: ArrayLike, wanted: ArrayLike) -> tuple[Floats, Floats]:
        """The matrices R_kk + λI and R_kw of `regression`, which has the same arguments."""
        self._check_block_number(block)
        width = int(self.bounds[block + 1] - self.bounds[block])
        known = as_indices(known, width, "known")
        wanted = as_indices(wanted, width, "wanted")
        rows = self.blocks[block][known] / UNIT
        self.release([block])
        return rows[:, known] + _IMPUTATION_RIDGE * np.eye(len(known)), rows[:, wanted]

    def take(self, which: ArrayLike | slice) -> "LD":
        """Choose variants. Large LD is not copied.

        Args:
            which: Indices, a boolean mask or a slice.

        Returns:
            The LD among those variants, which stay in genome order.
        """
        kept = np.zeros(len(self.variants), bool)
        kept[as_indices(which, len(kept), "variants")] = True
        if kept.all():
            return self
        kept_by_block = map(np.flatnonzero, np.split(kept, self.bounds[1:-1]))
        blocks = _Subsets(self.blocks, [(number, inside) for number, inside in enumerate(kept_by_block) if len(inside)])
        is_small = blocks.widths @ blocks.widths < _MOST_ENTRIES_COPIED
        return replace(
            self,
            variants=self.variants.filter(kept),
            blocks=list(blocks) if is_small else blocks,
            links=renumbered(self.links, np.cumsum(kept) - 1, kept),
        )

    def release(self, blocks: Iterable[int]) -> None:
        """Give back the memory of the blocks with these numbers, if they are mapped from disk. They remain readable."""
        for number in blocks:
            _release(self.blocks, number)

    def _check_block_number(self, block: int) -> None:
        check_count("block", block)
        if block >= len(self.blocks):
            raise InputError(f"block: found {block}, but there are only {len(self.blocks)}, numbered from 0")


def _checked_block(block: Any) -> LDBlock:
    """A block that the kernels can read. The values of a read-only one are not examined, as it may be on disk."""
    if not (isinstance(block, np.ndarray) and block.dtype == np.int16):
        found = getattr(block, "dtype", type(block).__name__)
        raise InputError(f"blocks: found {found}, expected betahat's 16-bit integers; {_HINT}")
    if block.ndim != 2 or block.shape[0] != block.shape[1] or not block.size:
        raise InputError(f"blocks: found shape {block.shape}, expected a square matrix; {_HINT}")
    if block.flags.writeable and (block.diagonal() != UNIT).any():
        raise InputError(f"blocks: the diagonal is not {UNIT}, which stands for a correlation of 1; {_HINT}")
    return np.ascontiguousarray(block)


class _Subsets(Sequence[LDBlock]):
    """Parts of another LD's blocks, each cut out when it is asked for."""

    def __init__(self, whole: Sequence[LDBlock], parts: list[tuple[int, Indices]]) -> None:
        self.whole = whole
        self.parts = parts
        """For each part, the number of its block and its indices within that block."""
        self.widths = np.array([len(inside) for _, inside in parts], np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy holds these parts, and not the whole."""
        return list, (list(self),)

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return _Subsets(self.whole, self.parts[place])
        number, inside = self.parts[place]
        block = self.whole[number]
        if len(inside) < len(block):
            block = block.take(inside, axis=0).take(inside, axis=1)
            _release(self.whole, number)
        return block


def _release(blocks: Sequence[LDBlock], number: int) -> None:
    if isinstance(blocks, _Subsets):
        _release(blocks.whole, blocks.parts[number][0])
    else:
        release(blocks[number])
