"""`betahat check`."""

from contextlib import nullcontext
from pathlib import Path

import click

from betahat.cli import options
from betahat.cli.progress import printable, working


@click.command()
@options.sumstats(required=True)
@options.ld()
@options.running
@click.option("--out", type=options.FILE, metavar="DIR", help="Also write a report and the outliers to this folder.")
@options.overwrite
def check(
    sumstats: tuple[options.StudyFile, ...],
    ld: str | None,
    threads: int | None,
    quiet: bool,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Show how summary files are read, and whether they suit the LD.

    \b
    Examples:
      betahat check --sumstats height.tsv.gz
      betahat check --sumstats height.tsv.gz --ld panel --out height_check
    """
    import polars as pl

    from betahat.analyses.check import check as check_study
    from betahat.cli import inputs
    from betahat.formats.output import output_folder, provenance, write_json, write_table
    from betahat.report.sentences import measurements, verdict

    with output_folder(out, overwrite) if out else nullcontext() as folder, working(threads, quiet) as workers:
        studies = inputs.studies(sumstats, workers, tell=False)
        panel = inputs.ld(ld, workers) if ld else None
        checks = [check_study(study, panel, workers=workers) for study in studies]
        if folder:
            from betahat.report.check_page import check_page

            check_page(checks).write(folder / "report.html")
            write_table(pl.concat(found.dropped for found in checks), folder / "dropped.tsv")
            outliers = [c.outliers.with_columns(study=pl.lit(c.name)) for c in checks if c.outliers is not None]
            if outliers:
                write_table(pl.concat(outliers), folder / "outliers.tsv")
            summary = {"format_version": 1, "checks": [found.summary() for found in checks], **provenance()}
            write_json(summary, folder / "summary.json")
    for study, found in zip(studies, checks, strict=True):
        heading = f"{study.source}: study {study.name}, {len(study.table):,} variants"
        click.echo(printable("\n  ".join([heading, *found.reading, *measurements(found)]) + "\n" + verdict(found)))
    if out:
        click.echo(printable(f"Report: {out / 'report.html'}"))
