"""Writing the folder of a fit. It joins the tables of `formats` and the page of `report`, so it lies above both."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from betahat.analyses.fit.results import Fit
from betahat.api import REPORT
from betahat.arguments import check_flag, check_type
from betahat.formats.output import output_folder, write_table
from betahat.formats.paths import as_path
from betahat.formats.results import fit_folder
from betahat.formats.results.check_points import CHECK_POINTS, check_points
from betahat.parallel import Workers
from betahat.report.fit_page import fit_page
from betahat.report.page import Page

_MOST_VARIANTS_AT_ONCE = 3_000_000
"""A larger fit writes its tables and then its report, since together they would take more memory than the chains."""


def write_fit(fit: Fit, folder: str | Path, *, overwrite: bool = False) -> None:
    """Write the folder that `betahat fit` writes: the tables, the score weights, summary.json and report.html.

    The folder appears whole or not at all. `read_fit`, `read_weights` and `betahat score --weights` open it.

    Args:
        fit: The result of `fit`. The report shows the checks of the studies if it was made with `check=True`.
        folder: The folder to make.
        overwrite: Whether to replace an earlier result. Files that betahat did not write are never deleted.

    Examples:
        >>> fit = betahat.fit(example.cohort, inference="vb")
        >>> betahat.write_fit(fit, "height")
        >>> betahat.read_fit("height").heritability == fit.heritability
        True
    """
    check_type("fit", fit, Fit)
    check_flag("overwrite", overwrite)
    with output_folder(as_path("folder", folder), overwrite) as unfinished:
        fill_folder(fit, unfinished, Workers())


def fill_folder(fit: Fit, folder: Path, workers: Workers, command: str = "") -> Page:
    """Fill an empty folder, writing the tables while the report is drawn, and return the report."""

    def write_report() -> Page:
        page = replace(fit_page(fit), command=command)
        page.write(folder / REPORT)
        return page

    def write_tables() -> None:
        fit_folder.write_fit(fit, folder, extra={"checks": [check.summary() for check in fit.checks]})
        if fit.checks:
            write_table(check_points(fit.checks), folder / f"{CHECK_POINTS}.tsv")

    if len(fit.variants) > _MOST_VARIANTS_AT_ONCE:
        write_tables()
        return write_report()
    page, _ = workers.map(lambda write: write(), [write_report, write_tables])
    return cast(Page, page)
