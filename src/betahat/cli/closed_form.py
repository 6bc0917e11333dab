"""Reading for the closed-form commands, and writing a folder of results. Import this inside a command's body."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import polars as pl

from betahat.cli import inputs
from betahat.cli.options import GenotypeFiles, PhenoFiles, StudyFile
from betahat.cli.progress import printable
from betahat.data.cohort import Cohort
from betahat.data.ld import LD
from betahat.data.study import Study
from betahat.formats.output import provenance, write_json, write_table
from betahat.parallel import Workers
from betahat.report.page import Page

FORMAT_VERSION = 1


def read_evidence(
    genotypes: GenotypeFiles | None,
    pheno: PhenoFiles | None,
    sumstats: Sequence[StudyFile],
    ld: str | None,
    workers: Workers,
    *,
    single: bool = True,
) -> tuple[list[Study | Cohort], LD | None]:
    """The cohort and studies, and the LD. Genotypes that come with no trait serve as the LD."""
    if (pheno and not genotypes) or not (pheno or sumstats):
        raise click.UsageError("give --sumstats with --ld, or --genotypes with --pheno")
    if genotypes and ld and not pheno:
        raise click.UsageError("--genotypes without --pheno serves as LD; give it or --ld, not both")
    evidence: list[Study | Cohort] = [inputs.cohort(genotypes, pheno)] if genotypes and pheno else []
    evidence += inputs.studies(sumstats, workers)
    if single and len(evidence) > 1:
        raise click.UsageError("give one study or one cohort; `betahat meta` combines studies")
    if genotypes and not pheno:
        from betahat.analyses.ld import build_ld

        return evidence, build_ld(inputs.genotypes(genotypes), workers=workers)
    return evidence, inputs.ld(ld, workers) if ld else None


def write_results(folder: Path, tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any], page: Page) -> None:
    """Fill the output folder."""
    for name, table in tables.items():
        write_table(table, folder / name)
    write_json({"format_version": FORMAT_VERSION, **summary, **provenance()}, folder / "summary.json")
    page.write(folder / "report.html")


def show(page: Page, out: Path) -> None:
    """Print the findings, and where the report is."""
    click.echo(printable(f"{page.text()}\nReport: {out / 'report.html'}"))
