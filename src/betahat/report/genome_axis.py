"""The axes of a Manhattan plot, on which the chromosomes lie end to end."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.variants import genome_order
from betahat.report.canvas import (
    BLUE,
    FONT,
    GREY,
    INK,
    ORANGE,
    PALE,
    WIDE,
    add_headroom,
    axes_width,
    panels,
    scatter,
    shorten,
    text_width,
)

_UNPLACED = "unplaced"
_CHROMOSOME_GAP = 1 / 200
"""The gap between chromosomes, as a share of the genome's length."""
_LABEL_PITCH = 0.19
"""The least distance between two slanted labels, in inches."""
_LABELS_PER_INCH = 3.5
_PEAK_WIDTH = 0.035
"""Points that are closer than this many inches look like one peak."""
_LEADER = 0.14
"""The height in inches over which a label's line bends towards it."""
_LINEAR_UP_TO = 20
"""If a −log₁₀ p is over five times this, the axis is logarithmic from here up, so that weaker signals still show."""
_LOG_TICKS = np.array([0, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 100_000])


@dataclass(frozen=True, eq=False)
class GenomeAxes:
    """Axes for the rows of a table with the columns chrom and pos. Make them with `GenomeAxes.of`."""

    figure: Figure
    axes: Axes
    x: Floats
    """Each row's position along the axis, in megabases."""
    is_pale: NDArray[np.bool_]
    """Whether each row is on the second, fourth, … chromosome, which are drawn in a paler colour."""

    @classmethod
    def of(cls, rows: pl.DataFrame, ylabel: str, low: float, high: float, mirror: str = "") -> "GenomeAxes":
        """Make empty axes that span these rows and the heights from `low` to `high`.

        `mirror` labels a second pair of axes, for probabilities, which hangs below the first.
        """
        runs = rows["chrom"].fill_null(_UNPLACED).rle().struct.unnest()
        lengths = runs["len"].to_numpy().astype(np.int64)
        x = rows["pos"].fill_null(0).to_numpy() / 1e6
        firsts = np.cumsum(lengths) - lengths
        runs = runs.select(chrom="value", pos=np.minimum.reduceat(x, firsts), last=np.maximum.reduceat(x, firsts))
        chromosomes = _lay_out_chromosomes(runs)
        runs = runs.select("chrom").join(chromosomes.with_row_index(), "chrom", maintain_order="left")
        x += np.repeat((runs["start"] - runs["first_pos"]).to_numpy(), lengths)

        xlabel = "Chromosome" if len(chromosomes) > 1 else position_label(chromosomes["chrom"][0])
        figure, stack = panels(xlabel, [(ylabel, 1.9), (mirror, 1.05)] if mirror else [(ylabel, 2.3)], width=WIDE)
        margin = 0.01 * np.ptp(x) + 1e-6
        height = max(high - low, 1)
        stack[0].set(xlim=(x.min() - margin, x.max() + margin), ylim=(low - 0.02 * height, low + 1.06 * height))
        if mirror:
            stack[0].spines["bottom"].set_visible(False)
            stack[1].set(ylim=(1.08, -0.035), yticks=[0, 0.5, 1])
        if len(chromosomes) > 1:
            _name_chromosomes(stack[-1], chromosomes)
        return cls(figure, stack[0], x, is_pale=np.repeat(runs["index"].to_numpy() % 2 == 1, lengths))

    def compress_heights(self, highest: float) -> None:
        """Above `_LINEAR_UP_TO`, draw y at the height of L(1 + log(y/L)), if some signal would dwarf the others."""
        limit = _LINEAR_UP_TO
        if highest <= 5 * limit:
            return
        forward = lambda y: np.minimum(y, limit) + limit * np.log(np.maximum(y, limit) / limit)  # noqa: E731
        inverse = lambda h: np.minimum(h, limit) * np.exp(np.maximum(h, limit) / limit - 1)  # noqa: E731
        self.axes.set_yscale("function", functions=(forward, inverse))
        self.axes.set(yticks=_LOG_TICKS[1.2 * highest >= _LOG_TICKS], ylim=(-1, 1.2 * highest))

    def scatter(self, y: Floats, axes: Axes | None = None) -> None:
        """Draw each row, with chromosomes in alternating colours."""
        for colour, chosen in (BLUE, ~self.is_pale), (PALE, self.is_pale):
            scatter(axes or self.axes, self.x[chosen], y[chosen], colour)

    def highlight(self, y: Floats, rows: Indices, names: Iterable[str | None], italic: bool = False) -> None:
        """Mark these rows, and name the highest of them above the plot. A name, or a peak, gets one label."""
        scatter(self.axes, self.x[rows], y[rows], ORANGE, 4.5)
        most = int(_LABELS_PER_INCH * axes_width(WIDE))
        peak_width = _PEAK_WIDTH * np.ptp(self.axes.get_xlim()) / axes_width(WIDE)
        highest: dict[str, int] = {}
        for row, name in sorted(zip(rows, names, strict=True), key=lambda pair: -np.nan_to_num(y[pair[0]])):
            if (
                name
                and len(highest) < most
                and all(abs(self.x[row] - self.x[k]) > peak_width for k in highest.values())
            ):
                highest.setdefault(shorten(name, 16), row)
        if labels := sorted(highest.items(), key=lambda pair: self.x[pair[1]]):
            texts, labelled = zip(*labels, strict=True)
            points = np.column_stack([self.x[list(labelled)], np.nan_to_num(y[list(labelled)])])
            _label_from_above(self.axes, points, texts, italic)


def _label_from_above(axes: Axes, points: Floats, texts: tuple[str, ...], italic: bool) -> None:
    """Write slanted labels in a row above the axes, each joined to its point. The points run from left to right."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    width, height = np.divide(axes.bbox.size, figure.dpi)
    across, up = (axes.transData - axes.transAxes).transform(points).T
    reach = np.array([text_width(text, FONT - 1) for text in texts]) * np.sqrt(0.5)
    places = _spread(across * width, _LABEL_PITCH, width + 0.1 - reach) / width
    top = 1 + _LEADER / height
    ones = np.ones(len(texts))
    leaders = np.stack([[across, across, places, np.nan * ones], [up, ones, top * ones, ones]]).transpose(0, 2, 1)
    axes.plot(*leaders.reshape(2, -1), color=GREY, lw=0.5, transform=axes.transAxes, clip_on=False, zorder=1)
    for place, text in zip(places, texts, strict=True):
        style = {"rotation": 45, "rotation_mode": "anchor", "style": "italic" if italic else "normal"}
        axes.text(place, top + 0.02 / height, text, style, transform=axes.transAxes, size=FONT - 1, color=INK)
    add_headroom(figure, _LEADER + reach.max())


def _spread(wanted: Floats, pitch: float, most: Floats) -> Floats:
    """Move sorted places until they are `pitch` apart and lie from 0 to `most`, pushing as much each way."""
    steps = pitch * np.arange(len(wanted))

    def pushed_left(places: Floats) -> Floats:
        return np.minimum.accumulate((places - steps)[::-1])[::-1]

    middle = (np.maximum.accumulate(wanted - steps) + pushed_left(wanted)) / 2
    return np.minimum(middle.clip(0), pushed_left(most)) + steps


def position_label(chrom: str) -> str:
    """Label an x axis that runs along one chromosome."""
    return f"Position on chromosome {shorten(chrom)} (Mb)"


def _lay_out_chromosomes(runs: pl.DataFrame) -> pl.DataFrame:
    """List the chromosomes in order, each with its `first_pos`, its `length` and its `start` on the axis."""
    chromosomes = runs.group_by("chrom").agg(pl.min("pos"), length=pl.max("last") - pl.min("pos"))
    chromosomes = chromosomes[genome_order(chromosomes)].rename({"pos": "first_pos"})
    with_gap = pl.col("length") + _CHROMOSOME_GAP * pl.col("length").sum() + 1e-6
    return chromosomes.with_columns(start=with_gap.cum_sum() - with_gap + pl.first("first_pos"))


def _name_chromosomes(axes: Axes, chromosomes: pl.DataFrame) -> None:
    """Put a tick at the middle of each chromosome whose name has room."""
    megabases_per_inch = np.ptp(axes.get_xlim()) / axes_width(WIDE)
    ticks: dict[float, str] = {}
    free_from = -np.inf
    for chrom, middle in chromosomes.select("chrom", pl.col("start") + pl.col("length") / 2).iter_rows():
        name = "NA" if chrom == _UNPLACED else shorten(chrom, 8)
        half = (text_width(name, FONT - 1) / 2 + 0.015) * megabases_per_inch
        if middle - half >= free_from:
            ticks[middle] = name
            free_from = middle + half
    axes.tick_params("x", labelsize=FONT - 1)
    axes.set_xticks(list(ticks), list(ticks.values()))
