"""GWAS-SSF's file of metadata, NAME-meta.yaml, which lies beside the table."""

import datetime
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from betahat import __version__
from betahat.data.build import build_in_header
from betahat.data.study import Study
from betahat.data.study_header import Stated, stated_size
from betahat.errors import InputError
from betahat.formats.text.cells import numbers
from betahat.formats.text.textfile import TextFile

_NOT_REPORTED = "NR"
"""The GWAS Catalog's word for a missing value."""
METADATA_SUFFIX = "-meta.yaml"


def with_metadata(stated: Stated, table_path: str) -> Stated:
    """Add what the metadata beside a table say, if there are any. They still count once the table is unpacked."""
    names = (table_path, f"{table_path}.gz", table_path.removesuffix(".gz"))
    owners = [name for name in names if name == table_path or not Path(name).exists()]
    path = next((path for name in owners if (path := Path(name + METADATA_SUFFIX)).is_file()), None)
    if path is None:
        return stated
    lines = list(TextFile(path))
    document = _parsed("\n".join(lines), path)
    samples = document.get("samples")
    entries = samples if isinstance(samples, list) else [samples]

    def total(field: str) -> float | None:
        """There is an entry under `samples` for each ancestry."""
        return _total_of(field, entries, path) or _total_of(field, [document], path)

    size = stated_size(total("sample_size"), total("case_count"), total("control_count"), f"in {path.name}")
    return Stated(
        size=size if size.n or size.cases else stated.size,
        build=build_in_header(lines) or stated.build,
        first_position=0 if str(document.get("coordinate_system")).startswith("0") else 1,
        is_exact=str(document.get("analysis_software")).startswith("betahat"),
    )


def write_metadata(study: Study, table_path: Path, is_standard: bool, build: str | None) -> None:
    """Describe a table that has been written. It `is_standard` if it has every value that GWAS-SSF requires."""
    with table_path.open("rb") as file:
        checksum = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    document: dict[str, Any] = {
        "date_metadata_last_modified": datetime.date.today(),
        "trait_description": [study.name],
        "genome_assembly": build or _NOT_REPORTED,
        "coordinate_system": "1-based",
        "data_file_name": table_path.name,
        "file_type": "GWAS-SSF v1.0" if is_standard else "pre-GWAS-SSF",
        "data_file_md5sum": checksum,
        "analysis_software": f"betahat {__version__}",
        "is_harmonised": False,
    }
    if study.effective_n:  # An effective size is no count of people.
        document["samples"] = [{"case_control_study": True}]
    elif n := study.table.select(pl.col("n").max()).item():
        document["samples"] = [{"sample_size": round(n)}]
    Path(f"{table_path}{METADATA_SUFFIX}").write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")


def _parsed(text: str, path: Path) -> dict[str, Any]:
    try:
        document = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}" if mark else "it"
        raise InputError(f"{path}: {where} is not valid YAML; correct it, or move the file away") from error
    return document if isinstance(document, dict) else {}


def _total_of(field: str, entries: Sequence[Any], path: Path) -> float | None:
    values = [entry.get(field) for entry in entries if isinstance(entry, dict)]
    written = [str(value) for value in values if isinstance(value, int | float | str) and value != _NOT_REPORTED]
    return float(numbers(pl.Series(field, written, pl.String), path, counts=True).sum()) or None
