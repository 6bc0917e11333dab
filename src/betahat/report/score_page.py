"""The figures of a table of scores: the samples' ancestry, each score's distribution, and personal intervals."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from betahat.analyses.score.scoring import Scores
from betahat.arrays import Floats, evenly
from betahat.errors import InputError
from betahat.report.canvas import BLUE, GREY, INK, PALE, SERIES, canvas, legend_above, scatter, shorten
from betahat.report.page import Element, Page, Plot, Section

_FEWEST_SAMPLES = 10
"""A density needs this many samples."""
_GRID_POINTS = 256
_MOST_INTERVALS = 60


def score_page(scores: Scores | pl.DataFrame) -> Page:
    """Gather the figures of `Scores`, or of the table that `betahat score` wrote."""
    table = (scores.table if isinstance(scores, Scores) else scores).drop_nulls("score")
    if table.is_empty():
        raise InputError("result: no sample has a score")
    by_score = table.partition_by("name")
    plots: list[Element] = []
    for x, y in ("PC1", "PC2"), ("PC3", "PC4"):
        if y in table:
            plots.append(Plot(_ancestry_plot(by_score[0], x, y), "The samples on the panel's components.", f"{x}-{y}"))
    for part in by_score:
        name = part["name"][0]
        for column in "score", "z":
            if part[column].count() >= _FEWEST_SAMPLES and part[column].std():
                plots.append(Plot(_density_plot(part, column), f"The distribution of {column}.", f"{column}-{name}"))
        if "score_low" in part and part["score_low"].count():
            plots.append(Plot(_interval_plot(part), "Scores with their 95% intervals.", f"intervals-{name}"))
    if not plots:
        raise InputError(f"result: it has nothing to draw; a distribution needs {_FEWEST_SAMPLES} scores that differ")
    return Page("Polygenic scores", [], [Section("Scores", plots)])


def _groups(table: pl.DataFrame) -> list[tuple[str, str, pl.DataFrame]]:
    """Give each group's label, colour and rows. Groups beyond the last colour are pooled, the smallest first."""
    if "group" not in table or not table["group"].count():
        return [("", BLUE, table)]
    sizes = table["group"].drop_nulls().value_counts().sort("count", "group", descending=[True, False])
    names = sorted(sizes["group"].head(len(SERIES)))
    groups = [(name, colour, table.filter(group=name)) for name, colour in zip(names, SERIES, strict=False)]
    groups.append(("other", GREY, table.filter(~pl.col("group").is_in(names).fill_null(False))))
    return [(f"{shorten(name, 14)} ({len(rows):,})", colour, rows) for name, colour, rows in groups if len(rows)]


def _ancestry_plot(table: pl.DataFrame, x: str, y: str) -> Figure:
    figure, axes = canvas(x, y, height=3.6)
    table = table.drop_nulls([x, y])
    axes.set(xlim=_limits(table[x].to_numpy(), 0.05), ylim=_limits(table[y].to_numpy(), 0.05))
    for label, colour, rows in _groups(table):
        scatter(axes, rows[x], rows[y], colour, label=label)
    if len(far := table.filter("far")):
        axes.plot(far[x], far[y], "x", color=INK, ms=4, mew=0.7, label=f"far from the panel ({len(far):,})")
    legend_above(axes)
    return figure


def _limits(values: Floats, margin: float) -> tuple[float, float]:
    width = float(np.ptp(values)) or 1.0
    return values.min() - margin * width, values.max() + margin * width


def _density_plot(table: pl.DataFrame, column: str) -> Figure:
    """Draw a kernel density for each group. That of z has the standard normal's behind it."""
    is_adjusted = "PC1" in table
    label = "Score" if column == "score" else "Score adjusted for ancestry (z)" if is_adjusted else "Score (z)"
    figure, axes = canvas(label, "Density", title=shorten(table["name"][0], 50))
    edges = np.linspace(*_limits(table[column].drop_nulls().to_numpy(), 0.12), _GRID_POINTS + 1)
    if column == "z":
        axes.fill_between(edges, np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi), color=GREY, alpha=0.2, lw=0)
    for name, colour, rows in _groups(table.drop_nulls(column)):
        if len(rows) >= _FEWEST_SAMPLES:
            _draw_density(axes, rows[column].to_numpy(), edges, colour, name)
    axes.set(xlim=edges[[0, -1]], ylim=(0, None))
    legend_above(axes)
    return figure


def _draw_density(axes: Axes, values: Floats, edges: Floats, colour: str, label: str) -> None:
    """The bandwidth is Scott's, sd × n^(−1/5)."""
    bandwidth_in_bins = max(values.std() * len(values) ** -0.2 / (edges[1] - edges[0]), 1)
    density = gaussian_filter1d(np.histogram(values, edges, density=True)[0], bandwidth_in_bins, mode="constant")
    axes.plot((edges[1:] + edges[:-1]) / 2, density, color=colour, lw=1.4, label=label)


def _interval_plot(table: pl.DataFrame) -> Figure:
    """Draw samples at even steps of rank."""
    ranked = table.drop_nulls("score_low").sort("score").with_row_index("rank", 1)
    shown = ranked[evenly(len(ranked), _MOST_INTERVALS)]
    figure, axes = canvas("Rank of the sample", "Score, with 95% interval", title=shorten(table["name"][0], 50))
    axes.vlines(shown["rank"], shown["score_low"], shown["score_high"], color=PALE, lw=1.6)
    axes.plot(shown["rank"], shown["score"], "o", color=BLUE, ms=3)
    axes.locator_params("x", integer=True)
    return figure
