"""Reads the folder of any command back into its result, as far as its figures need.

A result's field is the table FIELD.tsv if there is one, and otherwise the entry of that name in summary.json.
"""

import json
from contextlib import suppress
from dataclasses import MISSING, fields, replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import polars as pl

from betahat.analyses.qc.limits import Filters
from betahat.data.dropped import dropped
from betahat.errors import InputError
from betahat.formats.results.check_points import CHECK_POINTS, drawable_checks
from betahat.formats.results.fit_folder import read_fit
from betahat.formats.results.folders import FORMAT_VERSION
from betahat.formats.text.cells import numbers
from betahat.formats.text.tables import open_table
from betahat.stats.intervals import Interval

_RESULTS = {
    "patterns": ("multitrait.results", "TraitsFit"),
    "signals": ("cojo.joint_analysis", "JointAnalysis"),
    "ld_scores": ("ldsc", "LDScoreRegression"),
    "gene_sets": ("enrich.gene_sets", "GeneSetEnrichment"),
    "categories": ("enrich.categories", "CategoryEnrichment"),
    "accuracy": ("cross_validation", "Comparison"),
    "metrics": ("evaluate.results", "Evaluation"),
    "relatives": ("qc.filters", "QC"),
    "regions": ("region", "Regions"),
}
"""The table that marks each kind of folder, and the module in `analyses` and the class of its result."""
_SCORE_COLUMNS = ("IID", "score", "z", "name")
_TABLE_OF_FIELD = {"table": "regions", "components": "covariates"}
_TEXT = {
    *("id", "chrom", "effect_allele", "other_allele", "FID", "IID", "lead", "credible_set", "gene", "drivers", "note"),
    *("name", "study", "other", "trait", "traits", "folder", "model", "against", "group", "metric"),
}
"""The columns that are text even where they look like numbers."""


def read_result(folder: Path) -> Any:
    """Return a folder's result, or the tuple of its checks. What no figure needs may be None or empty."""
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: was written by a later release; upgrade betahat")
        return _result(folder, summary)
    except InputError:
        raise
    except FileNotFoundError as error:
        missing = Path(error.filename).name
        raise InputError(f"{folder}: has no {missing}; give a folder that a command wrote with its report") from error
    except (ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{folder}: is damaged or has been edited; restore it, or run its command again") from error


def read_score_table(path: Path) -> pl.DataFrame | None:
    """Return the table that `betahat score` wrote, without its ids, or None if the file is something else."""
    table = None
    with suppress(InputError):
        table = open_table(path, known=_SCORE_COLUMNS) if path.is_file() else None
    if table is None or not set(_SCORE_COLUMNS) <= set(table.columns):
        return None
    cells = table.read()
    numeric = cells.select(r"^(score|score_low|score_high|z|PC\d+)$")
    return cells.select(
        *(numbers(column, path).alias(column.name) for column in numeric),
        pl.col("name").fill_null("score"),
        pl.col("^group$"),
        far=pl.col("far").str.to_lowercase() == "true" if "far" in cells else False,
    )


def _result(folder: Path, summary: dict[str, Any]) -> Any:
    has_points = (folder / f"{CHECK_POINTS}.tsv").is_file()
    checks = drawable_checks(summary["checks"], _table(folder, CHECK_POINTS)) if has_points else ()
    if "model" in summary:
        return replace(read_fit(folder), checks=checks)
    if checks:
        return checks
    marker = next((name for name in _RESULTS if (folder / f"{name}.tsv").is_file()), None)
    if marker is None:
        raise InputError(f"{folder}: holds nothing to draw; if it has a report, run its command again")
    module, name = _RESULTS[marker]
    kind = getattr(import_module(f"betahat.analyses.{module}"), name)
    known = {"dropped": dropped(), "studies": (), "cautions": (), "roc": None, "scores": None}
    known["genotypes"] = SimpleNamespace(dropped=dropped())  # A QC's page asks its genotypes for nothing else.
    values: dict[str, Any] = {}
    for field in fields(kind):
        table = _TABLE_OF_FIELD.get(field.name, field.name)
        if field.name == "fits":
            values["fits"] = {entry["trait"]: read_fit(folder / entry["folder"]) for entry in summary["traits"]}
        elif field.name != "dropped" and (folder / f"{table}.tsv").is_file():
            values[field.name] = _table(folder, table)
        elif field.name in known:
            values[field.name] = known[field.name]
        elif field.name in summary:
            values[field.name] = _entry(field.name, summary[field.name])
        elif field.name == "components" and not summary["variance_explained"]:
            values[field.name] = pl.DataFrame()
        elif field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"{folder}: has no {table}.tsv, which its figures need; run its command again")
    return kind(**values)


def _entry(name: str, value: Any) -> Any:
    if name == "filters":
        return Filters(**value)
    if isinstance(value, dict) and tuple(value) == Interval._fields:
        return Interval(*(float("nan") if number is None else number for number in value.values()))
    return tuple(value) if isinstance(value, list) else value


def _table(folder: Path, name: str) -> pl.DataFrame:
    """Read a table. A column with no value at all is taken for numbers, and an interval's missing ends are NaN."""
    content = (folder / f"{name}.tsv").read_bytes()
    text = dict.fromkeys(_TEXT & set(content[:10_000].split(b"\n")[0].decode().split("\t")), pl.String)
    table = pl.read_csv(content, separator="\t", null_values="NA", infer_schema_length=None, schema_overrides=text)
    table = table.cast({column.name: pl.Float64 for column in table if not column.count() and column.name not in text})
    return table.with_columns(pl.col("^(low|high)$").fill_null(float("nan")))
