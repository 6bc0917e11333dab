"""Saving the figures of any result for print."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, cast, get_args

import polars as pl
from matplotlib.figure import Figure

from betahat.analyses.fit.results import Fit
from betahat.arguments import check_choice, check_flag, check_number, check_type
from betahat.data.study import Study
from betahat.errors import InputError
from betahat.formats.output import output_file, output_folder
from betahat.formats.paths import as_path
from betahat.formats.results.stored import read_result, read_score_table
from betahat.formats.sumstats.reader import read_study
from betahat.report.canvas import drawn_at
from betahat.report.fit_plots import plot_trace
from betahat.report.genome_plots import checked_genes, with_genes
from betahat.report.locus_plot import LOCUS_IS_PLACED, plot_locus
from betahat.report.page import Page
from betahat.report.saving import COLUMNS, MM_PER_INCH, PRINT_SCALE, ImageFormat, save_for_print

Drawing = Callable[[], Figure]

_PAGES = {
    "Fit": "fit_page.fit_page",
    "Study": "gwas_page.gwas_page",
    "tuple": "check_page.check_page",
    "JointAnalysis": "cojo_page.cojo_page",
    "Comparison": "comparison_page.comparison_page",
    "GeneSetEnrichment": "enrich_page.gene_sets_page",
    "CategoryEnrichment": "enrich_page.categories_page",
    "Evaluation": "evaluation_page.evaluation_page",
    "LDScoreRegression": "ldsc_page.ldsc_page",
    "QC": "qc_page.qc_page",
    "Regions": "region_page.region_page",
    "Scores": "score_page.score_page",
    "DataFrame": "score_page.score_page",
    "TraitsFit": "traits_page.traits_page",
}
"""The function in `report` that makes each type of result's page. Checks are a tuple, and stored scores a frame."""
_WIDTHS = 80, 400
"""The least and greatest width in millimetres."""


def write_figures(
    result: Any,
    out: str | Path,
    *,
    figures: str | Sequence[str] = (),
    format: str | None = None,
    width: str | float | None = None,
    genes: pl.DataFrame | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Save the figures of a result at a journal's size, as `betahat plot` does.

    Args:
        result: A folder that any command wrote, a file of scores or of summary statistics, or a result such as a `Fit`.
        out: The folder to make or, for one figure, a file whose name ends in .pdf, .svg or .png.
        figures: Names as the report gives them under each figure, or patterns such as "locus-*". For a fit, a
            variant's id or a region such as "22:33000000-33200000" gives a locus plot. The default is the report's.
        format: "pdf", "svg" or "png". The default is the ending of `out`, or else PDF.
        width: "single" for 89 mm, "double" for 183 mm, or millimetres. The default is whichever suits each figure.
        genes: Genes from `read_genes`, for a fit or a study. The default is those that the fit was given.
        overwrite: Whether to replace earlier figures.

    Returns:
        The files that were written.

    Examples:
        >>> [file.name for file in betahat.write_figures(example.studies[0], "figures", format="svg")]
        ['manhattan.svg', 'qq.svg']
    """
    out = as_path("out", out)
    check_flag("overwrite", overwrite)
    wanted = [figures] if isinstance(figures, str) else figures
    check_type("figures", wanted, Sequence)
    for name in wanted:
        check_type("figures", name, str)
    ending = out.suffix.lower().lstrip(".")
    is_file = ending in get_args(ImageFormat)
    kind = _image_format(format, ending if is_file else None)
    millimetres = COLUMNS.get(width, width) if isinstance(width, str) else width
    if millimetres is not None:
        check_number("width", millimetres, *_WIDTHS)
    millimetres = cast(float | None, millimetres)

    output = output_file if is_file else output_folder
    with output(out, overwrite) as unfinished, drawn_at(millimetres and millimetres / MM_PER_INCH / PRINT_SCALE):
        chosen = _chosen(_opened(result), wanted, genes)
        if is_file and len(chosen) > 1:
            raise InputError(f"{out}: a file holds one figure; choose one of {_some(chosen)}, or name a folder")
        for name, draw in chosen.items():
            save_for_print(draw(), unfinished if is_file else unfinished / f"{name}.{kind}", kind, millimetres)
    return [out if is_file else out / f"{name}.{kind}" for name in chosen]


def figure_names(result: Any) -> list[str]:
    """List every figure that a result has."""
    return list(_chosen(_opened(result), ["*"], None))


def _image_format(given: str | None, ending: str | None) -> ImageFormat:
    kind = given or ending or "pdf"
    check_choice("format", kind, ImageFormat)
    if ending and kind != ending:
        raise InputError(f"format: found {kind}, but the file's name ends in .{ending}")
    return cast(ImageFormat, kind)


def _opened(result: Any) -> Any:
    if isinstance(result, str | Path):
        path = as_path("result", result)
        if path.is_dir():
            return read_result(path)
        scores = read_score_table(path)
        return read_study(path) if scores is None else scores
    if isinstance(result, pl.DataFrame):
        raise InputError("result: found a frame; give the result that holds it, such as Scores or a Study")
    return (result,) if type(result).__name__ == "Check" else result


def _chosen(result: Any, wanted: Sequence[str], genes: pl.DataFrame | None) -> dict[str, Drawing]:
    """Return the way to draw each figure that is wanted, by its file's name."""
    if genes is not None and not isinstance(result, Fit | Study):
        raise InputError("genes: only the figures of a fit or of summary statistics show genes")
    if genes is not None and isinstance(result, Fit):
        result = replace(result, genes=checked_genes(result, genes), loci=with_genes(result.loci, genes))
    reported = {name: partial(getattr, plot, "figure") for name, plot in _page(result, genes).plots().items()}
    if not wanted:
        return dict(reported)
    available = reported | (_further_figures(result) if isinstance(result, Fit) else {})
    chosen: dict[str, Drawing] = {}
    for pattern in wanted:
        matches = {name: draw for name, draw in available.items() if fnmatchcase(name, pattern.lower())}
        if not matches and isinstance(result, Fit) and (":" in pattern or pattern in result.variants["id"]):
            matches = {"-".join(["locus", *re.findall(r"\w+", pattern)])[:100]: partial(plot_locus, result, pattern)}
        if not matches:
            raise InputError(f"figure: the result has none called {pattern!r}; it has {_some(available)}")
        chosen |= matches
    return chosen


def _page(result: Any, genes: pl.DataFrame | None) -> Page:
    if type(result).__name__ not in _PAGES:
        raise InputError(f"result: found {type(result).__name__}, expected a folder, or a result that has figures")
    module, function = _PAGES[type(result).__name__].split(".")
    make = getattr(import_module(f"betahat.report.{module}"), function)
    return make(result, genes) if isinstance(result, Study) else make(result)


def _further_figures(fit: Fit) -> dict[str, Any]:
    """The report draws only the strongest loci, and the traces that judge convergence."""
    loci = {f"locus-{number}": partial(plot_locus, fit, number) for number in fit.loci.filter(LOCUS_IS_PLACED)["locus"]}
    return {f"trace-{name}": partial(plot_trace, fit, name) for name in fit.traces} | loci


def _some(figures: dict[str, Any]) -> str:
    names = list(figures)
    return ", ".join(names[:12]) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
