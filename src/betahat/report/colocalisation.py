"""The part of the report of `betahat traits` that says which signals of a region are shared."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from betahat.analyses.fit.results import Fit
from betahat.report.canvas import (
    BLUE,
    FONT,
    GREY,
    INK,
    ORANGE,
    PALE,
    legend_above,
    named_rows,
    panels,
    scatter,
    shorten,
    without_mathtext,
)
from betahat.report.genome_axis import position_label
from betahat.report.genome_plots import P_LABEL
from betahat.report.page import Element, Plot, Section, Table

_SIGNALS_SHOWN = 25
_STATED = 8
"""The summary states this many regions or pairs, and this many signals."""
_COLOURS = {"shared": BLUE, "distinct": ORANGE, "alone": GREY}


def colocalisation_section(fits: Sequence[Fit], signals: pl.DataFrame, hypotheses: pl.DataFrame) -> Section:
    """Show the tables of `TraitsFit.colocalisation` and `TraitsFit.hypotheses`, and one region's associations."""
    elements: list[Element] = []
    if len(signals):
        caption = (
            "The probability that each signal's causal variant is shared with the other trait, that the other trait "
            "has only distinct ones in the region, or that the signal is alone. A small study may miss a weak effect."
        )
        elements += [
            Plot(_signal_plot(signals.head(_SIGNALS_SHOWN)), caption),
            Table(_rounded(signals), "Each signal."),
        ]
    caption = "The region as a whole, by coloc's hypotheses H0 to H4. One shared variant makes it shared."
    elements.append(Table(_rounded(hypotheses), caption))
    if hypotheses.n_unique(["chrom", "start"]) == 1:
        caption = "Each trait's single-SNP tests. The members of its credible sets are orange."
        elements.append(Plot(_association_plot(fits), caption, "region"))
    return Section("Colocalisation", elements)


def colocalisation_findings(signals: pl.DataFrame, hypotheses: pl.DataFrame) -> list[str]:
    """State the likeliest shared regions and signals."""
    sentences = []
    for row in _likeliest_shared(hypotheses).iter_rows(named=True):
        sentences.append(
            f"{row['trait']} and {row['other']}, at {row['chrom']}:{row['start']}-{row['end']}: the probability of a "
            f"shared causal variant is {row['shared']:.2f}, and of only distinct ones {row['distinct']:.2f}."
        )
    for row in _likeliest_shared(signals).iter_rows(named=True):
        sentences.append(
            f"The signal of {row['trait']} at {row['lead']}, against {row['other']}: shared {row['shared']:.2f}, "
            f"distinct {row['distinct']:.2f}, alone {row['alone']:.2f}."
        )
    return sentences


def _likeliest_shared(table: pl.DataFrame) -> pl.DataFrame:
    return table.sort("shared", descending=True, maintain_order=True).head(_STATED)


def _rounded(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col(pl.Float64).round(2))


def _signal_plot(signals: pl.DataFrame) -> Figure:
    names = [
        f"{trait}: {lead}\nagainst {other}" for trait, lead, other in signals.select("trait", "lead", "other").rows()
    ]
    figure, axes = named_rows("Probability", names)
    left = np.zeros(len(signals))
    for name, colour in _COLOURS.items():
        axes.barh(range(len(signals)), signals[name], 0.6, left, color=colour, label=name)
        left += signals[name].to_numpy()
    axes.set_xlim(0, 1)
    legend_above(axes)
    return without_mathtext(figure)


def _association_plot(fits: Sequence[Fit]) -> Figure:
    """Draw the traits one above another. They have the same variants."""
    megabases = fits[0].variants["pos"].to_numpy() / 1e6
    figure, stack = panels(position_label(fits[0].variants["chrom"][0]), [(P_LABEL, 1.4)] * len(fits))
    margin = 0.015 * np.ptp(megabases) + 1e-6
    stack[0].set_xlim(megabases.min() - margin, megabases.max() + margin)
    stack[-1].ticklabel_format(axis="x", useOffset=False)
    for axes, fit in zip(stack, fits, strict=True):
        height = fit.variants["neg_log10_p"].to_numpy()
        highest = height.max(where=np.isfinite(height), initial=1)
        in_set = fit.variants["id"].is_in(",".join(fit.loci["credible_set"]).split(",")).to_numpy()
        axes.set_ylim(-0.03 * highest, 1.22 * highest)
        axes.text(0.015, 0.99, shorten(fit.trait, 45), transform=axes.transAxes, va="top", size=FONT, color=INK)
        scatter(axes, megabases, height, PALE, 3.5)
        scatter(axes, megabases[in_set], height[in_set], ORANGE, 5)
    return without_mathtext(figure)
