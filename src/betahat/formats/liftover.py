"""Moving variants to another genome build with a UCSC chain file."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from betahat.data.variants import Variants, chromosomes
from betahat.errors import InputError, require

_NOWHERE = (None, None, None)


def lift(variants: Variants, chain: str | Path, source: str = "variants") -> Variants:
    """The same rows at their new positions, with a SNP's alleles complemented where the strand turns.

    A variant with no single new place, or an indel on a turned strand, loses its position and can still be
    matched by id.
    """
    library = require("liftover", "liftover")
    if not Path(chain).is_file():
        raise InputError(f"{chain}: no such chain file")
    try:
        chains = library.ChainFile(str(chain), one_based=True)
    except (ValueError, OSError, RuntimeError) as error:
        raise InputError(f"{chain}: not a chain file, or a truncated one; fetch it again") from error
    contigs = pl.Series(list(chains), dtype=pl.String)
    targets = {name: chains[contig] for name, contig in zip(chromosomes(contigs), contigs, strict=True)}
    hits: Iterator[list[tuple[str, int, str]]] = (
        targets[chrom][pos] if pos and chrom in targets else []
        for chrom, pos in variants.select("chrom", "pos").iter_rows()
    )
    schema = {"chrom": pl.String, "pos": pl.Int64, "strand": pl.String}
    new = pl.DataFrame((hit[0] if len(hit) == 1 else _NOWHERE for hit in hits), schema, orient="row")
    placed, moved = variants["pos"].count(), new["pos"].count()
    if not placed or 2 * moved < placed:
        raise InputError(
            f"{source}: {chain} lifts only {moved:,} of its {placed:,} positions; "
            "give a chain file that starts from this file's genome build"
        )
    alleles, turned = pl.col("effect_allele", "other_allele"), pl.lit(new["strand"] == "-").fill_null(False)
    snp = pl.all_horizontal(alleles.is_in(list("ACGT")).fill_null(True))
    complement = alleles.replace(list("ACGT"), list("TGCA"))
    return variants.with_columns(
        pl.when(turned & snp).then(complement).otherwise(alleles).name.keep(),
        chrom=chromosomes(new["chrom"]),
        pos=pl.when(~turned | snp).then(new["pos"]),
    )
