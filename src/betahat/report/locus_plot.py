"""The plot of one locus: p-values coloured by LD with the lead, the PIPs with their credible sets, and the genes."""

import re
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from betahat.analyses.fit.lead_ld import has_enough_carriers, unresolved_peaks, window
from betahat.analyses.fit.results import Fit
from betahat.arguments import check_count, check_type
from betahat.data.variants import chromosomes
from betahat.errors import InputError
from betahat.report.canvas import (
    FONT,
    GREY,
    HALF,
    INK,
    ORANGE,
    PALE,
    SERIES,
    axes_width,
    panels,
    scatter,
    shorten,
    text_width,
    without_mathtext,
)
from betahat.report.genome_axis import position_label
from betahat.report.genome_plots import P_LABEL, checked_genes, has_tests, with_genes
from betahat.stats.p_values import GENOME_WIDE

LOCUS_IS_PLACED = pl.col("chrom").is_not_null() & (pl.col("start") > 0)
LD_COLOURS = (PALE, "#f5c542", "#ee8434", "#c2335f", "#5b1a8b")
"""The colours of r² from 0, 0.2, 0.4, 0.6 and 0.8. From the second on they darken, so hue need not be seen."""

_REGION = re.compile(r"(.+):([\d,]+)[-–]([\d,]+)")
_SET_MARKERS = "os^vP"
_MOST_SETS_NAMED = 5
_GENE_ROWS = 6
_GENE_ROW_HEIGHT = 0.21
_SMALL = FONT - 1.5


class _View(NamedTuple):
    """What a plot shows: its variants, and the lead variant and locus on which it is centred, if any."""

    title: str
    variants: pl.DataFrame
    locus: dict[str, Any] | None


def plot_locus(fit: Fit, locus: int | str, *, genes: pl.DataFrame | None = None) -> Figure:
    """Draw a locus in up to three panels: single-SNP tests, PIPs, and genes.

    The tests are coloured by r² with the lead variant, which is the diamond. Grey means that r² is not known, as in a
    folder from before it was kept. Each credible set in view has its own colour and shape among the PIPs.

    Args:
        fit: The result of `fit` or `read_fit`.
        locus: A number from the column `locus` of `fit.loci`; or any variant's id; or a region, such as
            "22:33000000-33200000". Those two are coloured by the most significant lead variant in view.
        genes: Genes from `read_genes`. The default is those that the fit was given.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> betahat.plot_locus(betahat.fit(example.cohort, inference="vb"), 1)
        <Figure size ... with 2 Axes>
    """
    check_type("fit", fit, Fit)
    genes = checked_genes(fit, genes)
    view = _view_of_text(fit, locus) if isinstance(locus, str) else _view_of_locus(fit, locus, genes)
    variants = view.variants.with_columns(x=pl.col("pos") / 1e6)
    chrom = variants["chrom"][0]
    x = variants["x"].to_numpy()
    margin = 0.015 * np.ptp(x) + 1e-6
    limits = x[0] - margin, x[-1] + margin
    track, n_hidden = _gene_track(genes, chrom, limits) if genes is not None else ([], 0)

    rows = [(P_LABEL, 1.75)] * has_tests(variants) + [("PIP", 0.85)]
    if track:
        rows.append(("Genes", _GENE_ROW_HEIGHT * max(2, 1 + max(gene.row for gene in track)) + 0.1 * bool(n_hidden)))
    figure, stack = panels(position_label(chrom), rows, title=view.title)
    stack[0].set_xlim(limits)
    stack[-1].ticklabel_format(axis="x", useOffset=False)
    if has_tests(variants):
        _draw_tests(stack[0], variants.with_columns(r2=_r2(fit, view)), view.locus)
    _draw_pips(stack[has_tests(variants)], fit, variants, view.locus)
    if track:
        _draw_genes(stack[-1], track, n_hidden, rows[-1][1])
    return without_mathtext(figure)


def _on_chromosome(fit: Fit, chrom: str) -> pl.DataFrame:
    variants = fit.variants.select("id", "chrom", "pos", "pip", "frequency", "neg_log10_p")
    return variants.filter(pl.col("chrom") == chrom, pl.col("pos") > 0).sort("pos")


def _around(fit: Fit, chrom: str, start: int, end: int) -> pl.DataFrame:
    variants = _on_chromosome(fit, chrom)
    return variants[window(variants["pos"].to_numpy(), start, end)]


def _view_of_locus(fit: Fit, number: int, genes: pl.DataFrame | None) -> _View:
    check_count("locus", number, 1)
    rows = fit.loci.filter(pl.col("locus") == number, LOCUS_IS_PLACED)
    if rows.is_empty():
        raise InputError(f"locus: the fit has no locus {number} with a position; it has {len(fit.loci)} loci")
    locus = with_genes(rows, genes).row(0, named=True)
    near = f", near {shorten(locus['nearest_gene'])}" if locus["nearest_gene"] else ""
    variants = _around(fit, locus["chrom"], locus["start"], locus["end"])
    return _View(f"Locus {number}: {shorten(locus['lead'])}{near}", variants, locus)


def _view_of_text(fit: Fit, text: str) -> _View:
    named = fit.variants.filter(pl.col("id") == text, pl.col("pos") > 0).drop_nulls("chrom")
    if len(named):
        variants = _around(fit, named["chrom"][0], named["pos"][0], named["pos"][0])
    elif region := _REGION.fullmatch(text):
        start, end = (int("0" + digits.replace(",", "")[:18]) for digits in region.groups()[1:])
        chrom = region[1] if region[1] in fit.chromosomes["chrom"] else chromosomes(pl.Series([region[1]]))[0]
        variants = _on_chromosome(fit, chrom).filter(pl.col("pos").is_between(start, end))
        if variants.is_empty():
            raise InputError(f"locus: the fit has no variant in {text}")
    else:
        raise InputError(f"locus: found {text!r}, expected a locus's number, a fitted variant's id or CHR:START-END")
    leads = fit.loci
    if fit.regions is not None:
        leads = pl.concat([leads, unresolved_peaks(variants, fit.regions)], how="diagonal_relaxed")
    leads = leads.filter(LOCUS_IS_PLACED).join(variants.select("neg_log10_p", lead="id"), "lead")
    leads = leads.sort(pl.col("lead") == text, "neg_log10_p", descending=True, nulls_last=True)
    return _View(shorten(text, 40), variants, leads.row(0, named=True) if len(leads) else None)


def _r2(fit: Fit, view: _View) -> pl.Series:
    """Return each variant's r² with the lead: 0 if it is too low to have been kept, and null if it is not known."""
    variants, locus = view.variants, view.locus
    unknown = pl.Series([None] * len(variants), dtype=pl.Float64)
    if locus is None or fit.lead_ld is None or fit.data is None:
        return unknown
    partners = fit.lead_ld.filter(pl.col("lead") == locus["lead"])
    if partners.is_empty():
        return unknown
    r2 = variants["id"].replace_strict(partners["id"], partners["r2"], default=0.0)
    measured = variants["id"].is_in(_around(fit, locus["chrom"], locus["start"], locus["end"])["id"].implode())
    n_samples = fit.people or fit.data.ld_people or 0
    is_common = pl.Series(has_enough_carriers(variants["frequency"].to_numpy(), n_samples))
    return r2.zip_with((r2 > 0) | (measured & is_common), unknown)


def _draw_tests(axes: Axes, variants: pl.DataFrame, locus: dict[str, Any] | None) -> None:
    x, y, r2 = (column.to_numpy() for column in variants.select("x", "neg_log10_p", "r2"))
    highest = y.max(where=np.isfinite(y), initial=GENOME_WIDE)
    axes.set_ylim(-0.03 * highest, 1.22 * highest)
    axes.axhline(GENOME_WIDE, color=GREY, lw=0.7, ls="--", zorder=1)
    scatter(axes, x[np.isnan(r2)], y[np.isnan(r2)], GREY, 3.5)
    level = np.minimum(np.floor(5 * r2 + 1e-9), 4)
    for number, colour in enumerate(LD_COLOURS):
        scatter(axes, x[level == number], y[level == number], colour, 5 if number else 3.5)
    if locus:
        is_lead = (variants["id"] == locus["lead"]).fill_null(False).to_numpy()
        axes.plot(x[is_lead], y[is_lead], "D", color="black", mec="white", mew=0.6, ms=6.5)
    if not np.isnan(r2).all():
        _draw_ld_key(axes)


def _draw_ld_key(axes: Axes) -> None:
    """Draw the colours of r² as a strip in the top right corner."""
    step = 0.26 / axes_width(HALF)
    edges = 0.99 + step * np.arange(-len(LD_COLOURS), 1)
    axes.hlines([0.975] * 5, edges[:-1], edges[1:], list(LD_COLOURS), lw=5, transform=axes.transAxes)
    style: dict[str, Any] = {"size": _SMALL - 0.5, "color": INK, "transform": axes.transAxes}
    axes.text(edges[0] - step / 5, 0.975, "r²", ha="right", va="center", **style)
    for number, edge in enumerate(edges[1:-1], 1):
        axes.text(edge, 0.94, f"{number / 5:g}", ha="center", va="top", **style)


def _draw_pips(axes: Axes, fit: Fit, variants: pl.DataFrame, locus: dict[str, Any] | None) -> None:
    """Draw the PIPs, and each set in view. The set on which the plot is centred comes first, in orange."""
    sets = fit.loci.select("locus", id=pl.col("credible_set").str.split(",")).explode("id").join(variants, "id")
    sets = sets.sort(pl.col("locus") != ((locus and locus["locus"]) or 0), "locus")
    axes.set(ylim=(-0.06, 1.36 if len(sets) else 1.06), yticks=[0, 0.5, 1])
    axes.spines["left"].set_bounds(-0.06, 1)
    scatter(axes, variants["x"], variants["pip"], GREY)
    styles = zip(cycle((ORANGE, *(colour for colour in SERIES if colour != ORANGE))), cycle(_SET_MARKERS))
    lines: list[Line2D] = []
    for members, (colour, marker) in zip(sets.partition_by("locus"), styles, strict=False):
        label = str(members["locus"][0])
        lines += axes.plot(
            members["x"], members["pip"], marker, color=colour, mec="white", mew=0.4, ms=5.5, label=label
        )
    if lines:
        _draw_set_key(axes, "Credible set" if fit.has_credible_sets else "Candidate set", lines[:_MOST_SETS_NAMED])


def _draw_set_key(axes: Axes, title: str, lines: list[Line2D]) -> None:
    """Name the sets by their loci's numbers, along the top of the panel. A legend would take several times as long."""
    per_inch = 1 / axes_width(HALF)
    style: dict[str, Any] = {"size": _SMALL, "color": INK, "va": "center", "transform": axes.transAxes}
    axes.text(0.015, 0.95, title, **style)
    place = 0.015 + (text_width(title, _SMALL) + 0.05) * per_inch
    for line in lines:
        label = str(line.get_label())
        axes.plot(place, 0.95, marker=line.get_marker(), color=line.get_color(), mew=0, ms=5, transform=axes.transAxes)
        axes.text(place + 0.07 * per_inch, 0.95, label, **style)
        place += (text_width(label, _SMALL) + 0.22) * per_inch


class _Gene(NamedTuple):
    """A gene's place in the track: its row, its ends and its label's middle in megabases, and the label."""

    row: int
    start: float
    end: float
    middle: float
    label: str


def _gene_track(genes: pl.DataFrame, chrom: str, limits: tuple[float, float]) -> tuple[list[_Gene], int]:
    """Put each gene in view on the first row with room, from the centre outwards. Also count those with none."""
    left, right = limits
    start, end = pl.col("start") / 1e6, pl.col("end") / 1e6
    in_view = genes.filter(pl.col("chrom") == chrom, end >= left, start <= right)
    in_view = in_view.sort(pl.max_horizontal(start - (left + right) / 2, (left + right) / 2 - end), "gene")
    strand = pl.col("strand") if "strand" in genes else pl.lit("")
    per_inch = (right - left) / axes_width(HALF)
    taken: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROWS)]
    track = []
    for name, first, last, sense in in_view.select("gene", start.clip(left), end.clip(None, right), strand).iter_rows():
        label = {"+": "{}→", "-": "←{}"}.get(sense, "{}").format(shorten(name or "", 18))
        half = (text_width(label, _SMALL) / 2 + 0.04) * per_inch
        middle = min(max((first + last) / 2, left + half), right - half)
        low, high = min(first - 0.03 * per_inch, middle - half), max(last + 0.03 * per_inch, middle + half)
        for row, spans in enumerate(taken):
            if all(high <= other_low or low >= other_high for other_low, other_high in spans):
                spans.append((low, high))
                track.append(_Gene(row, first, last, middle, label))
                break
    return track, len(in_view) - len(track)


def _draw_genes(axes: Axes, track: list[_Gene], n_hidden: int, height: float) -> None:
    axes.set(ylim=(height / _GENE_ROW_HEIGHT - 0.65, -0.65), yticks=[])
    axes.spines["left"].set_visible(False)
    rows, starts, ends, _, _ = zip(*track, strict=True)
    axes.hlines(rows, starts, ends, color=INK, lw=2, capstyle="projecting")
    for gene in track:
        axes.text(gene.middle, gene.row - 0.17, gene.label, ha="center", size=_SMALL, style="italic", color=INK)
    if n_hidden:
        axes.text(
            1, 0.02, f"{n_hidden:,} more not shown", ha="right", size=_SMALL - 1, color=INK, transform=axes.transAxes
        )
