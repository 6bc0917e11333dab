"""The weights of a polygenic score."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from betahat.arguments import check_number, check_type
from betahat.data import weight_rows
from betahat.data.dropped import Dropped, DropReason, dropped
from betahat.data.frames import as_frame
from betahat.data.layouts import Reading
from betahat.data.table import FrameTable, Table
from betahat.data.variants import VARIANT_SCHEMA, check_table, labels, with_schema
from betahat.data.weight_columns import describe, read_rows, weight_reading
from betahat.data.weight_draws import is_table_of_draws
from betahat.display import Displayed
from betahat.errors import InputError

WEIGHT_SCHEMA = pl.Schema({**VARIANT_SCHEMA, **dict.fromkeys(("beta", "dominance", "frequency"), pl.Float64())})
_HINT = "make weights with Weights.of or read_weights"


def scored(variants: pl.DataFrame) -> pl.DataFrame:
    """A fit's variants with the score's weights as `beta`. They are in the column `weight`, if there is one."""
    if "weight" in variants and "beta" in variants:
        return variants.drop_nulls("weight").with_columns(beta="weight")
    return variants


class Risk(NamedTuple):
    """Pr(case) = Φ(intercept + slope × centred score), in a sample with this share of cases."""

    intercept: float
    slope: float
    case_share: float


@dataclass(frozen=True, eq=False, repr=False)
class Weights(Displayed):
    """The weights of one polygenic score.

    Make them with `read_weights` or `Weights.of`.

    Attributes:
        name: The score's name.
        table: A row per variant, with id, chrom, pos, effect_allele, other_allele, beta, dominance and frequency.
            A variant adds `beta` for each effect allele, and `dominance` in a heterozygote. `frequency` is that of
            the effect allele in the training data, or null.
        risk: What turns the score into a probability of disease, if it came from a case-control fit.
        source: The file that it came from, or else its name, for messages.
        dropped: The rows that were left out, as kind, id, source and reason.
        n_rows: The number of rows in the whole file, used or not.
        reading: Sentences on how the columns were understood.
        build: The genome build that the file declares, such as "GRCh38", or None.
        constant: What the score is with no effect allele at any variant. Only dosage-specific weights give one.
        lost_squares: The sum of the squared weights of the rows that name no single effect allele.
        training_samples: The size of the cohort that trained the score, if `frequency` is that cohort's, or else None.
        trait_mean: The mean of a quantitative trait in that cohort, from which predictions start, or None.
        draws: The posterior draws of an MCMC fit, as in `Fit.draws`, or None. They give each score an interval.
        untagged_variance: The genetic variance that the fit's variants do not tag, which widens that interval.

    Examples:
        >>> import betahat
        >>> betahat.Weights.of({"SNP": ["rs1", "rs2"], "A1": ["A", "C"], "BETA": [0.2, -0.1]}, name="ldl")
        <Weights: name=ldl, variants=2>
    """

    name: str
    table: pl.DataFrame
    risk: Risk | None = None
    source: str = ""
    dropped: Dropped = field(default_factory=dropped)
    reading: tuple[str, ...] = ()
    build: str | None = None
    constant: float = 0.0
    lost_squares: float = 0.0
    training_samples: int | None = None
    trait_mean: float | None = None
    draws: pl.DataFrame | None = None
    untagged_variance: float = 0.0

    def __post_init__(self) -> None:
        check_type("name", self.name, str, hint=_HINT)
        if self.risk is not None:
            check_type("risk", self.risk, Risk)
        if self.trait_mean is not None:
            check_number("trait_mean", self.trait_mean)
        check_number("untagged_variance", self.untagged_variance, 0)
        if self.draws is not None and not (isinstance(self.draws, pl.DataFrame) and is_table_of_draws(self.draws)):
            raise InputError("draws: expected the `draws` of a fit")
        check_table("table", self.table, WEIGHT_SCHEMA, _HINT)
        source = self.source or self.name
        is_infinite = self.table.select(pl.any_horizontal(pl.col("beta", "dominance").is_infinite().any())).item()
        if is_infinite or not math.isfinite(self.constant + self.lost_squares):
            raise InputError(f"{source}: a weight is infinite; correct it or remove its row")
        for column in self.table.select("beta", "dominance"):
            if column.has_nulls() or column.is_nan().any():
                raise InputError(f"{source}: a value of {column.name} is missing; {_HINT}")
        if not self.table["frequency"].is_between(0, 1).all():
            raise InputError(f"{source}: an allele frequency lies outside 0 to 1; give proportions")

    @property
    def n_rows(self) -> int:
        """The number of rows in the whole file, used or not."""
        return len(self.table) + len(self.dropped)

    def _facts(self) -> Mapping[str, object]:
        return {"name": self.name, "variants": len(self.table)}

    def _main_table(self) -> pl.DataFrame:
        return self.table

    @classmethod
    def of(
        cls,
        table: pl.DataFrame | Mapping[str, Any] | Any,
        *,
        name: str = "score",
        source: str = "",
        parameters: Mapping[str, Any] | None = None,
    ) -> "Weights":
        """Make weights from a table.

        Args:
            table: A Polars or pandas frame, or a dict of arrays, such as a fit's `variants`. It needs beta or weight,
                effect_allele, and id or chrom and pos, under any of the usual column names. It may also have
                other_allele, dominance, frequency and any column of a PGS Catalog scoring file.
            name: The score's name.
            source: What error messages call the table. The default is its name.
            parameters: A fit's `parameters`, from which the risk of disease and the trait's mean are taken.

        Returns:
            The weights, with rows that lack a weight or an effect allele listed in `dropped`.

        Examples:
            >>> import betahat
            >>> weights = betahat.Weights.of({"rsID": ["rs1"], "effect_allele": ["a"], "effect_weight": [0.2]})
            >>> weights.table.select("id", "effect_allele", "beta").row(0)
            ('rs1', 'A', 0.2)
        """
        source = source or name
        cells = FrameTable(scored(as_frame(table, source)), source)
        return weights_from_table(cells, weight_reading(cells), name, parameters)


def weights_from_table(
    table: Table, reading: Reading, name: str, parameters: Mapping[str, Any] | None, weight_type: str | None = None
) -> Weights:
    """Make weights from a file or a frame. `weight_type` is what a scoring file's header says of them."""
    if parameters is not None:
        check_type("parameters", parameters, Mapping)
    source = table.source
    rows, other_tests, notes = read_rows(table, reading)
    if weight_type and "weight_type" not in rows:
        rows = rows.with_columns(weight_type=pl.lit(weight_type))
    if "variant_description" in rows and (n_described := rows["variant_description"].count()):
        notes.append(f"{n_described:,} rows have a variant_description, which is not acted on.")
    rows, scale_notes = weight_rows.on_log_scale(weight_rows.typed(rows, source), source)
    rows, merged = weight_rows.with_dominance(rows, source)
    unusable = rows["beta"].is_null() | rows["effect_allele"].is_null()
    if 2 * unusable.sum() >= len(rows):
        raise InputError(f"{source}: most rows have no weight or no effect allele")
    lost = dropped("variant", labels(rows, unusable), source, DropReason.NO_WEIGHT)
    return Weights(
        name,
        rows.select(WEIGHT_SCHEMA.names()).filter(~unusable),
        source=source,
        dropped=pl.concat([other_tests, merged, lost]),
        reading=(describe(reading), *notes, *scale_notes),
        constant=float(rows["constant"].filter(~unusable).sum()),
        lost_squares=float((rows["beta"].filter(unusable) ** 2).sum()),
        **_fitted_terms(parameters or {}, source),
    )


def weights_of_fit(variants: pl.DataFrame, name: str, parameters: Mapping[str, Any]) -> Weights:
    """A fit's variants need no reading, as they have the standard names, types and spelling."""
    rows = with_schema(scored(variants).with_columns(dominance=0.0), WEIGHT_SCHEMA, name).select(WEIGHT_SCHEMA.names())
    rows = rows.with_columns(pl.col("beta", "frequency").fill_nan(None))
    if rows["beta"].has_nulls() or rows["effect_allele"].has_nulls():
        return Weights.of(rows, name=name, parameters=parameters)
    return Weights(name, rows, source=name, **_fitted_terms(parameters, name))


def _fitted_terms(parameters: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The attributes of `Weights` that come from a fit's parameters."""
    return {
        "risk": _risk(parameters.get("risk"), source),
        "trait_mean": parameters.get("trait_mean"),
        "untagged_variance": parameters.get("untagged_variance", 0.0),
    }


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
