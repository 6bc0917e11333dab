"""The weights of a polygenic score."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from betahat.data.variants import VARIANT_SCHEMA, Dropped, dropped, labels
from betahat.errors import InputError

WEIGHT_SCHEMA = pl.Schema({**VARIANT_SCHEMA, **dict.fromkeys(("beta", "dominance", "frequency"), pl.Float64())})


def scored(variants: pl.DataFrame) -> pl.DataFrame:
    """A fit's variants with `beta` as the score weight, which is the column `weight` where there is one."""
    return variants.drop_nulls("weight").with_columns(beta="weight") if "weight" in variants else variants


class Risk(NamedTuple):
    """Pr(case) = Φ(intercept + slope × centred score), in a sample with this share of cases."""

    intercept: float
    slope: float
    case_share: float


@dataclass(frozen=True, eq=False)
class Weights:
    """One score. Make one with `Weights.of`."""

    name: str
    table: pl.DataFrame
    """WEIGHT_SCHEMA's columns. A variant adds `beta` per effect allele, and `dominance` in a heterozygote.

    `frequency` is the effect allele's in the training data, or null.
    """
    risk: Risk | None = None
    source: str = ""
    """The file it came from, or else its name, for messages."""
    dropped: Dropped = field(default_factory=dropped)

    @classmethod
    def of(
        cls,
        table: pl.DataFrame,
        *,
        name: str = "score",
        source: str = "",
        parameters: Mapping[str, Any] | None = None,
    ) -> "Weights":
        """Weights from a frame with `beta`, `effect_allele`, and ids or positions, and a fit's parameters."""
        source, table = source or name, scored(table)
        if not {"beta", "effect_allele"} <= {*table.columns} or not (
            "id" in table or {"chrom", "pos"} <= {*table.columns}
        ):
            raise InputError(f"{source}: weights need an effect allele, a weight, and an id or a position")
        table = table.select(
            (pl.col(column) if column in table else pl.lit(None)).cast(kind).alias(column)
            for column, kind in WEIGHT_SCHEMA.items()
        ).with_columns(pl.col("beta", "frequency").fill_nan(None), pl.col("dominance").fill_null(0))
        if table["beta"].is_infinite().any():
            raise InputError(f"{source}: a weight is infinite; correct it or remove its row")
        if not table["frequency"].is_between(0, 1).all():
            raise InputError(f"{source}: an allele frequency lies outside 0 to 1; give proportions")
        unusable = table["beta"].is_null() | table["effect_allele"].is_null()
        if 2 * unusable.sum() >= len(table):
            raise InputError(f"{source}: most rows have no weight or no effect allele")
        lost = dropped("variant", labels(table, unusable), source, "no weight or no effect allele")
        return cls(name, table.filter(~unusable), _risk((parameters or {}).get("risk"), source), source, lost)


def _risk(terms: Any, source: str) -> Risk | None:
    if terms is None:
        return None
    try:
        risk = Risk(*(float(terms[name]) for name in Risk._fields))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source}: its risk parameters are damaged; run the fit again") from error
    if not 0 < risk.case_share < 1:
        raise InputError(f"{source}: its case share is {risk.case_share:g}, expected a proportion")
    return risk
