"""One GWAS's summary statistics."""

from dataclasses import dataclass, field

import polars as pl

from betahat.data.ld import LD
from betahat.data.variants import VARIANT_SCHEMA, Dropped, dropped

STUDY_SCHEMA = pl.Schema(
    {
        **VARIANT_SCHEMA,
        "z": pl.Float64,
        "log_p": pl.Float64,
        "se": pl.Float64,
        "n": pl.Float64,
        "frequency": pl.Float64,
    }
)


@dataclass(frozen=True, eq=False)
class Study:
    """Single-SNP results, one row per variant."""

    name: str
    table: pl.DataFrame
    """STUDY_SCHEMA's columns; what is unknown is null, and never NaN.

    `z` is for the effect allele, and is |z| throughout if the study is not `signed`. `log_p` is the
    natural log of the p-value. Both are always there. The effect estimate is z × se. `n` is the
    effective size, 4/(1/cases + 1/controls), when `effective_n` is set.
    """
    signed: bool = True
    effective_n: bool = False
    ld: LD | None = None
    """LD of this study's own ancestry, when it differs from the fit's."""
    source: str = ""
    """The file it came from, for messages."""
    reading: tuple[str, ...] = ()
    """How the file was read, in plain sentences."""
    dropped: Dropped = field(default_factory=dropped)
