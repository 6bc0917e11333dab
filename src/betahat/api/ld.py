"""The public `build_ld`: an LD reference from genotypes."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from betahat.analyses.ld import build
from betahat.analyses.ld.carriers import without_rare_variants
from betahat.api.conversions import (
    MAP_COLUMNS,
    REGION_COLUMNS,
    as_genome_table,
    as_genotypes,
    as_numbers,
    check_running,
)
from betahat.arguments import check_count, check_number
from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.data.ld.blocks import BlockStore
from betahat.data.ld.reference import LD
from betahat.errors import InputError
from betahat.parallel import Workers


def build_ld(
    genotypes: Genotypes | Cohort | ArrayLike,
    *,
    cm: pl.DataFrame | None = None,
    blocks: pl.DataFrame | None = None,
    max_block: int | None = None,
    shrink: float = 1.0,
    basis: ArrayLike | None = None,
    store: BlockStore = list,
    workers: Workers | None = None,
) -> LD:
    """Compute the correlations between variants, in positive definite blocks that are cut where LD is weakest.

    Args:
        genotypes: The reference panel: `Genotypes`, a `Cohort`, or a (samples, variants) array of allele counts.
        cm: A genetic map, with the columns chrom, pos and cm, as from `read_map`. By default the variants' own cm
            column is used, or else 1 cM/Mb.
        blocks: Blocks to use, such as LDetect's, with the columns chrom, start and end (1-based, inclusive). Any
            with more than `max_block` variants is cut further.
        max_block: The most variants in a block. Typical blocks grow in proportion to it. The default is the
            number in a typical megabase, from 1,024 to 4,096.
        shrink: Shrink the correlations as Wen and Stephens (2010) would for a panel this many times smaller.
            0 or False keeps the exact sample correlations, from which samples' genotypes can be read. Otherwise
            noise far below the sampling error hides them.
        basis: Orthonormal (samples, k) columns to project out of the genotypes first, such as `Cohort.basis`.
            These partial correlations get no noise either.
        store: A function that takes the blocks as they are made and keeps them. By default they stay in memory.
        workers: Threads, progress reports and checkpoints; see `Workers`.

    Returns:
        An `LD`, which analyses take as `ld=` and `write_ld` saves. Its `variants` have the columns id, chrom, pos,
        effect_allele, other_allele, frequency, cm, ld_score and lost_ld. Variants with fewer than 5 carriers are left
        out, since their correlations would give away those carriers' genotypes.

    Examples:
        >>> X = np.random.default_rng(1).binomial(2, 0.3, size=(200, 5))
        >>> ld = betahat.build_ld(X, shrink=0)
        >>> np.allclose(ld.correlation(0), np.corrcoef(X.T), atol=0.01)
        True
    """
    check_running(workers)
    if max_block is not None:
        check_count("max_block", max_block)
    if not isinstance(shrink, bool):
        check_number("shrink", shrink)
    if not callable(store):
        raise InputError(f"store: found {type(store).__name__}, expected a function; write_ld saves LD to a folder")
    genotypes = as_genotypes("genotypes", genotypes)
    return build.build_ld(
        without_rare_variants(genotypes),
        cm=None if cm is None else as_genome_table("cm", cm, MAP_COLUMNS),
        blocks=None if blocks is None else as_genome_table("blocks", blocks, REGION_COLUMNS),
        max_block=max_block,
        shrink=shrink,
        basis=None if basis is None else _as_basis(basis, genotypes.shape[0]),
        mask=bool(shrink) and basis is None,
        store=store,
        workers=workers,
    )


def _as_basis(given: ArrayLike, n_samples: int) -> Floats:
    basis = as_numbers("basis", given)
    if basis.ndim != 2 or len(basis) != n_samples:
        raise InputError(f"basis: found shape {basis.shape}, expected a row for each of {n_samples:,} samples")
    if not np.allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-5):
        raise InputError("basis: its columns must be orthonormal; Cohort.basis gives such columns for covariates")
    return basis
