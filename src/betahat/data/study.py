"""A study: the summary statistics of one GWAS, and what analyses may require of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from betahat.arguments import check_choice, check_number, check_type
from betahat.arrays import Floats
from betahat.data.column_names import listing
from betahat.data.dropped import Dropped, dropped
from betahat.data.layouts import Reading
from betahat.data.ld.reference import LD
from betahat.data.stated_size import SampleSize
from betahat.data.study_header import Stated, stated_in_header
from betahat.data.study_rows import StudyRows, has_results, names_variants, read_header
from betahat.data.study_table import STUDY_NUMBERS, STUDY_SCHEMA, study_table
from betahat.data.table import FrameTable, Table
from betahat.data.variants import VARIANT_SCHEMA, check_table, with_schema
from betahat.display import Displayed
from betahat.errors import InputError
from betahat.stats.p_values import log_p_of

_HINT = "make a study with Study.from_frame or read_study"

DeclaredOverlap = Literal["none", "inside"] | float | None

_WIDEST_LOCUS = 500_000
"""A study that spans no more bases than this may have only significant variants."""


@dataclass(frozen=True, eq=False, repr=False)
class Study(Displayed):
    """The single-variant results of one GWAS.

    Make one with `read_study`, `gwas` or `Study.from_frame`.

    Attributes:
        name: What results call this study.
        table: A row per variant, with id, chrom, pos, effect_allele, other_allele, z, log_p, se, n and frequency.
            What is unknown is null. `z` and `frequency` are for the effect allele, the estimated effect is z × se,
            and `log_p` is the natural log of the p-value. Repeated rows stay until `align` merges or drops them.
        signed: Whether directions of effect are known. If they are not, `z` is |z|.
        effective_n: Whether `n` is the effective size of a case-control study, 4/(1/cases + 1/controls).
        ld: LD of this study's own ancestry, when that differs from the fit's.
        source: The file that it came from, for messages.
        reading: Sentences on how it was read.
        dropped: The rows that were left out, as kind, id, source and reason.
        build: The genome build that its file declares, such as "GRCh37", if any.
        log_p_bounds: Values of `log_p` that are only bounds, since p underflowed and no other column gives z.
            `align` recovers z at those rows from the reference's allele frequencies.
        overlap: The samples that it is known to share with the cohort, or else with the first study: "none", "inside"
            if the smaller of the two is wholly in the larger, or their number. With None, the overlap is estimated.

    Examples:
        >>> import betahat
        >>> betahat.Study.from_frame({"SNP": ["rs1", "rs2"], "P": [0.5, 1e-9]}, "height", n=5000)
        <Study: name=height, variants=2, n=5000, signed=False>
    """

    name: str
    table: pl.DataFrame
    signed: bool = True
    effective_n: bool = False
    ld: LD | None = None
    source: str = ""
    reading: tuple[str, ...] = ()
    dropped: Dropped = field(default_factory=dropped)
    build: str | None = None
    log_p_bounds: tuple[float, ...] = ()
    overlap: DeclaredOverlap = None

    def __post_init__(self) -> None:
        check_type("name", self.name, str, hint=_HINT)
        check_type("signed", self.signed, bool, np.bool_)
        if self.ld is not None:
            check_type("ld", self.ld, LD, hint="make LD with LD.from_matrix, build_ld or read_ld")
        if isinstance(self.overlap, str):
            check_choice("overlap", self.overlap, Literal["none", "inside"])
        elif self.overlap is not None:
            check_number("overlap", self.overlap, 0)
        object.__setattr__(self, "table", _checked_table(self.table))

    def _facts(self) -> Mapping[str, object]:
        size = self.table["n"].median() if "n" in self.table else None
        n = round(size) if isinstance(size, float) and np.isfinite(size) else "unknown"
        return {"name": self.name, "variants": self.table["log_p"].count(), "n": n, "signed": self.signed}

    def _main_table(self) -> pl.DataFrame:
        return self.table

    @classmethod
    def from_frame(
        cls,
        frame: pl.DataFrame | Mapping[str, Any] | Any,
        name: str = "study",
        *,
        n: float | None = None,
        cases: float | None = None,
        controls: float | None = None,
        overlap: DeclaredOverlap = None,
    ) -> "Study":
        """Make a study from a table of summary statistics, which is read and checked just as a file is.

        Args:
            frame: A Polars or pandas frame, or a dict of arrays, with the column names that `read_study` knows. It
                needs id, or chrom and pos; and beta with se, or z, or p. Without effect_allele, only its p-values
                are used. It may also have other_allele, frequency and n. Null and NaN are missing.
            name: What results call this study.
            n: The number of samples, which must agree with any column of sizes.
            cases: The number of cases, in a case-control study.
            controls: The number of controls. The default is n − cases.
            overlap: The samples shared with the cohort, if that is known: "none", "inside" or their number.

        Returns:
            The study, with unusable rows listed in its `dropped`.

        Examples:
            >>> import betahat
            >>> columns = {"SNP": ["rs1"], "A1": ["A"], "A2": ["G"], "BETA": [-0.5], "SE": [0.25]}
            >>> betahat.Study.from_frame(columns, n=5000).table.select("id", "z", "n").row(0)
            ('rs1', -2.0, 5000.0)
        """
        check_type("name", name, str)
        table = FrameTable(frame, name)
        reading = read_header(table, {})
        study = assemble(table, reading, name, name, SampleSize(n, cases, controls), stated_in_header(table, reading))
        return replace(study, overlap=overlap)


def _checked_table(table: Any) -> pl.DataFrame:
    """A study's table, with its numbers as doubles. Only names and types are examined, so this is cheap."""
    if isinstance(table, pl.DataFrame) and table.columns == ["log_p"]:  # IGESS keeps no more of an aligned study.
        return table
    check_table("table", table, {**VARIANT_SCHEMA, **dict.fromkeys(("z", "se", "n"), pl.Float64())}, _HINT)
    if "log_p" not in table:
        table = table.with_columns(log_p=pl.Series(log_p_of(table["z"].cast(float).to_numpy()), nan_to_null=True))
    return with_schema(table, {name: STUDY_SCHEMA[name] for name in STUDY_NUMBERS}, "table")


def assemble(
    table: Table, reading: Reading, name: str, source: str, given: SampleSize, stated: Stated, *, refine: bool = True
) -> Study:
    """The one way from a table, in a file or a frame, to a study. `refine` lets a precise p mend a coarse z."""
    if not (names_variants(reading) and has_results(reading)):
        lacking = "the variants; name them, as in id=COLUMN or chrom=COLUMN,pos=COLUMN"
        if names_variants(reading):
            lacking = "the results; name them, as in beta=COLUMN,se=COLUMN or z=COLUMN or p=COLUMN"
        raise InputError(f"{source}: among {listing(table.columns, 30)}, no columns are known to hold {lacking}")
    rows = StudyRows(table, reading, stated.first_position)
    made = study_table(rows, source, given, stated.size, refine and not stated.is_exact)
    columns = ", ".join(f"{meaning}={column}" for meaning, column in reading.columns.items())
    notes = [f"Read as {reading.layout.name or 'a table'} with {columns}.", *made.reading]
    if stated.first_position == 0:
        notes.append("Its positions count from 0, so 1 was added to each.")
    return Study(
        name,
        made.table,
        made.signed,
        made.effective_n,
        source=source,
        reading=tuple(notes),
        dropped=made.dropped,
        build=stated.build,
        log_p_bounds=made.log_p_bounds,
    )


def tested_rows(study: Study) -> pl.DataFrame:
    """The rows that have a z-score. Values that only a table made by hand could hold are refused."""
    table = study.table.drop_nulls("z") if study.table["z"].has_nulls() else study.table
    if not (table["z"].is_finite().all() and table["n"].is_between(0, np.inf, closed="none").all()):
        raise InputError(
            f"{study.source or study.name}: each z must be finite and each n positive, or else null; {_HINT}"
        )
    return table


def require_all_variants(study: Study, *, allows_one_locus: bool = True) -> None:
    """Refuse a study whose variants were chosen for their significance.

    However large a study is, many of its variants have p above a half: a tenth at a mean χ² of 29. The
    exception is a study of one locus, where a strong signal can make every variant significant.
    """
    if allows_one_locus and _is_one_locus(study.table):
        return
    log_p = study.table["log_p"].drop_nulls().to_numpy()
    all_significant = len(log_p) >= 20 and log_p.max() <= np.log(0.05)
    hardly_any_null = len(log_p) >= 500 and np.mean(log_p > np.log(0.5)) < 0.005
    if all_significant or hardly_any_null:
        raise InputError(
            f"{study.source or study.name}: it holds significant variants only (99% have p ≤ "
            f"{np.exp(np.quantile(log_p, 0.99)):.2g}), and this model needs all that were tested; "
            "get the full summary statistics"
        )


def _is_one_locus(table: pl.DataFrame) -> bool:
    is_short = pl.max("pos") - pl.min("pos") <= _WIDEST_LOCUS
    return bool(table.select(is_short & (pl.n_unique("chrom") == 1) & ~pl.col("pos").has_nulls()).item())


def require_sample_size(study: Study) -> None:
    """Refuse a study whose size is unknown."""
    if not study.table["n"].count():
        raise InputError(
            f"{study.source or study.name}: it has no sample size; give n, or cases and controls, beside the file"
        )


def require_signs(study: Study) -> None:
    """Refuse a study that has only p-values."""
    if not study.signed:
        raise InputError(
            f"{study.source or study.name}: it has no directions of effect, which this analysis needs; "
            "give a file with alleles and effects or z-scores"
        )


def with_z(study: Study, z: Floats) -> Study:
    """Replace a study's z-scores, and its p-values to match. NaN becomes null."""
    table = study.table.with_columns(z=pl.Series(z, nan_to_null=True), log_p=pl.Series(log_p_of(z), nan_to_null=True))
    return replace(study, table=table.select(STUDY_SCHEMA.names()))
