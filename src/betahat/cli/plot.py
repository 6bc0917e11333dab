"""`betahat plot` saves the figures of a result for print."""

from pathlib import Path

import click

from betahat.cli import options
from betahat.cli.job import tell


def _width(ctx: click.Context, param: click.Parameter, text: str | None) -> str | float | None:
    if text is None or text.lower() in ("single", "double"):
        return text and text.lower()
    try:
        return float(text.lower().removesuffix("mm"))
    except ValueError as error:
        raise click.BadParameter(f"{text} is not single, double or a number of millimetres") from error


@click.command()
@options.option(
    "--result",
    type=options.FILE,
    required=True,
    metavar="DIR_OR_FILE",
    help="A folder that any command wrote, the table of `score`, or summary statistics such as those of `gwas`.",
)
@options.option(
    "--figure",
    "figures",
    multiple=True,
    metavar="NAME",
    help="A figure's name, or a pattern such as 'locus-*'; repeatable. For a fit, also a variant's id or a region "
    "such as 22:33000000-33200000.  [default: those of the report]",
)
@options.option("--list", "list_only", is_flag=True, help="Print the figures' names, and draw none.")
@options.choice("--format", "pdf svg png", "PNG has 600 dots an inch.  [default: as --out ends, or else pdf]")
@options.option(
    "--width",
    callback=_width,
    metavar="MM",
    help="single (89 mm), double (183 mm), or millimetres.  [default: whichever suits each figure]",
)
@options.option("--genes", type=options.FILE, metavar="FILE", help="Genes to label and draw, from GTF or BED.")
@options.option(
    "--out", type=options.FILE, metavar="PATH", help="The folder to write or, for one figure, a .pdf, .svg or .png."
)
@options.overwrite
def plot(
    result: Path,
    figures: tuple[str, ...],
    list_only: bool,
    format: str | None,
    width: str | float | None,
    genes: Path | None,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Save the figures of a result as PDF, SVG or PNG, at a journal's size.

    \b
    Examples:
      betahat plot --result height --out figures
      betahat plot --result height --figure manhattan --out figure1.pdf
      betahat plot --result height --figure 'locus-*' --format png --out loci
    """
    if bool(out) == list_only:
        raise click.UsageError("give --out to save figures, or --list to see their names")

    from betahat.api.figures import figure_names, write_figures
    from betahat.formats.annotations.genes import read_genes

    if out is None:
        tell(*figure_names(result))
        return
    all_genes = read_genes(genes, strand=True) if genes else None
    written = write_figures(
        result, out, figures=figures, format=format, width=width, genes=all_genes, overwrite=overwrite
    )
    tell(*map(str, written))
