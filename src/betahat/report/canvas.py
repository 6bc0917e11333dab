"""The look that every plot shares.

Figures are made without pyplot, so they hold no global state, and have fixed margins, because automatic
layout draws everything twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullLocator
from matplotlib.transforms import blended_transform_factory
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from betahat.arrays import Floats
from betahat.stats.p_values import genomic_inflation
from betahat.stats.ranks import spaced_ranks

BLUE = "#0072b2"
PALE = "#8fb8da"
ORANGE = "#d55e00"
GREEN = "#009e73"
GREY = "#9099a3"
LIGHT = "#e3e7eb"
INK = "#333a42"
SERIES = (BLUE, ORANGE, GREEN, "#56b4e9", "#000000", "#e69f00")
"""The colours of several scores or chains in one plot. Readers with red–green colour blindness can tell them apart."""
WIDE = 9.6
"""The width in inches of a plot that fills the page."""
HALF = 4.7
"""The width in inches of each of two plots side by side."""
FONT = 9
_CELLS_PER_INCH = 50
"""Points are thinned to one in each cell of a grid this fine, which is finer than a marker."""
_MAX_VECTOR_POINTS = 500
"""More points than this are drawn as a bitmap, which is quicker and keeps the page small."""
_BAND_POINTS = 60
_LEFT, _RIGHT, _BOTTOM, _PANEL_GAP = 0.7, 0.2, 0.5, 0.16
"""The margins, and the space between stacked axes, in inches."""
_LEAST_DECADE = 1.3
"""A decade of a logarithmic axis needs this many inches for labels at 2 and 5."""
_LEGEND_ROW = 0.18
"""The height in inches of a row of a legend."""
_LEGEND_STYLE: dict[str, Any] = {
    "frameon": False,
    "borderpad": 0,
    "borderaxespad": 0.3,
    "handlelength": 1.2,
    "handletextpad": 0.4,
    "columnspacing": 1.0,
}
_CHOSEN_WIDTH: ContextVar[float | None] = ContextVar("width", default=None)


@contextmanager
def drawn_at(width: float | None) -> Iterator[None]:
    """Lay out every figure that is made in this block at a width in inches. None leaves each its own."""
    token = _CHOSEN_WIDTH.set(width)
    try:
        yield
    finally:
        _CHOSEN_WIDTH.reset(token)


def axes_width(width: float, left: float = _LEFT) -> float:
    """Return the inches that the axes will span in a figure that asks for this width."""
    return (_CHOSEN_WIDTH.get() or width) - left - _RIGHT


def canvas(
    xlabel: str, ylabel: str, *, width: float = HALF, height: float = 2.9, left: float = _LEFT, title: str = ""
) -> tuple[Figure, Axes]:
    """Make a figure with one pair of axes. `left` is the margin, in inches, for the y axis's labels."""
    inner_height = height - _BOTTOM - _top_margin(title)
    figure, (axes,) = panels(xlabel, [(ylabel, inner_height)], width=width, left=left, title=title)
    return figure, axes


def panels(
    xlabel: str, rows: Sequence[tuple[str, float]], *, width: float = HALF, left: float = _LEFT, title: str = ""
) -> tuple[Figure, list[Axes]]:
    """Make a figure of stacked axes that share their x axis. Each row, from the top, is a y label and a height."""
    inner_width = axes_width(width, left)
    width = left + inner_width + _RIGHT
    top = _BOTTOM + sum(inches for _, inches in rows) + _PANEL_GAP * (len(rows) - 1)
    height = top + _top_margin(title)
    figure = Figure((width, height))
    inches_from_corner = figure.dpi_scale_trans
    stack: list[Axes] = []
    for ylabel, inches in rows:
        box = left / width, (top - inches) / height, inner_width / width, inches / height
        axes = figure.add_axes(box, sharex=stack[0] if stack else None)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(labelsize=FONT, color=GREY, labelcolor=INK, length=3)
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        axes.set_ylabel(ylabel, fontsize=FONT, color=INK, va="top", rotation_mode="anchor")
        axes.yaxis.set_label_coords(0.04, 0.5, blended_transform_factory(inches_from_corner, axes.transAxes))
        axes.set_title("" if stack else title, fontsize=FONT, color=INK, loc="left", y=1)
        axes.xaxis.set_visible(len(stack) == len(rows) - 1)
        stack.append(axes)
        top -= inches + _PANEL_GAP
    axes.set_xlabel(xlabel, fontsize=FONT, color=INK, va="bottom")
    middle = min(0.5, 1 - (text_width(xlabel, FONT) / 2 - _RIGHT) / inner_width)  # A long label must not be cut off.
    axes.xaxis.set_label_coords(middle, 0.04, blended_transform_factory(axes.transAxes, inches_from_corner))
    return figure, stack


def _top_margin(title: str) -> float:
    return 0.32 if title else 0.12


def add_headroom(figure: Figure, inches: float) -> None:
    """Make a figure taller, with the new space above its axes."""
    shrink = figure.get_figheight() / (figure.get_figheight() + inches)
    figure.set_figheight(figure.get_figheight() + inches)
    for axes in figure.axes:
        left, bottom, width, height = axes.get_position().bounds
        axes.set_position((left, bottom * shrink, width, height * shrink))


def legend_above(axes: Axes) -> None:
    """Put any labels in rows above the axes and below their title, where they can hide no data."""
    handles, labels = axes.get_legend_handles_labels()
    if not labels:
        return
    figure = axes.figure
    assert isinstance(figure, Figure)
    width, height = np.divide(axes.bbox.size, figure.dpi)
    n_columns = int(np.clip(width // (max(text_width(label, FONT - 1) for label in labels) + 0.3), 1, len(labels)))
    inches = _LEGEND_ROW * -(-len(labels) // n_columns)
    axes.legend(
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns,
        fontsize=FONT - 1,
        labelcolor=INK,
        **_LEGEND_STYLE,
    )
    axes.set_title(axes.get_title("left"), fontsize=FONT, color=INK, loc="left", y=1 + inches / height)
    add_headroom(figure, inches)


def text_width(text: str, size: float) -> float:
    """Estimate a label's width in inches, which is far quicker than measuring it."""
    return sum(0.68 if letter.isupper() else 0.62 for letter in text) * size / 72


def without_mathtext(figure: Figure) -> Figure:
    """Return the figure with its text shown as written, so that a $ in a name is not read as mathematics."""
    for axes in figure.axes:
        for text in _texts(axes):
            if "$" in text.get_text():
                text.set_parse_math(False)
    return figure


def _texts(axes: Axes) -> Iterator[Text]:
    """Yield the text that the axes already have. `findobj` would first make every tick, even of a hidden axis."""
    yield from (child for child in axes.get_children() if isinstance(child, Text))
    for axis in axes.xaxis, axes.yaxis:
        yield axis.label
        yield from (tick.label1 for tick in vars(axis).get("majorTicks", ()))
    if legend := axes.get_legend():
        yield from legend.get_texts()


def shorten(name: str, most: int = 24) -> str:
    """Cut the middle out of a name that has more than `most` characters."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"


def scatter(axes: Axes, x: ArrayLike, y: ArrayLike, colour: str = BLUE, size: float = 3, **style: Any) -> None:
    """Draw points within the axes' limits, which must be set first, leaving out those that others hide."""
    xs = np.asarray(x)
    ys = np.asarray(y)
    shown = _visible(axes, xs, ys)
    if not len(shown):
        return
    dense = len(shown) > _MAX_VECTOR_POINTS
    axes.plot(xs[shown], ys[shown], "o", color=colour, ms=size, mew=0, rasterized=dense, **style)


def _visible(axes: Axes, x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.intp]:
    """Return the index of one point from each occupied cell of the grid."""
    columns, rows = (int(pixels / axes.figure.dpi * _CELLS_PER_INCH) for pixels in axes.bbox.size)
    left, right = axes.get_xlim()
    low, high = sorted(axes.get_ylim())
    inside = np.flatnonzero((x >= left) & (x <= right) & (y >= low) & (y <= high))
    column = ((x[inside] - left) * (columns / (right - left))).astype(np.intp)
    on_scale = axes.yaxis.get_transform().transform
    low, high = on_scale(np.array([low, high]))
    row = ((on_scale(y[inside]) - low) * (rows / (high - low))).astype(np.intp)
    cells = np.full((columns + 1) * (rows + 1), -1)
    cells[column * (rows + 1) + row] = inside
    return cells[cells >= 0]


def quantile_plot(expected: Floats, observed: Floats, xlabel: str, ylabel: str) -> Figure:
    """Draw a QQ plot of sorted values against their expected quantiles, with the diagonal."""
    figure, axes = canvas(xlabel, ylabel)
    ends = np.array([expected.min(), expected.max()])
    low = min(ends[0], observed.min())
    high = max(ends[1], observed.max())
    axes.set(xlim=ends + np.array([-0.1, 0.1]), ylim=(low - 0.03 * (high - low) - 0.1, 1.04 * high + 0.1))
    axes.plot(ends, ends, color=GREY, lw=0.8)
    scatter(axes, expected, observed)
    return figure


def p_value_plot(neg_log10_p: pl.Series, inflation: float | None = None) -> Figure:
    """Draw the QQ plot of p-values against the uniform distribution. λ is computed unless it is given.

    The k-th least of n independent null p-values is Beta(k, n + 1 − k), which gives the band.
    """
    ordered = np.sort(neg_log10_p.filter(neg_log10_p.is_finite()).to_numpy())[::-1]
    n_tests = len(ordered)
    if inflation is None:
        inflation = genomic_inflation(-np.log(10) * ordered[[(n_tests - 1) // 2, n_tests // 2]])
    ranks = spaced_ranks(n_tests)
    observed = ordered[ranks - 1]
    expected = -np.log10((ranks - 0.5) / n_tests)
    figure, axes = canvas("Expected −log₁₀ p", "Observed −log₁₀ p")
    band = np.unique(np.geomspace(1, n_tests, _BAND_POINTS).round())
    high, low = -np.log10(betaincinv(band, n_tests + 1 - band, [[0.025], [0.975]]))
    top = 1.04 * max(observed.max(), high.max())
    axes.set(xlim=(0, 1.03 * expected.max()), ylim=(0, top))
    along = -np.log10((band - 0.5) / n_tests)
    axes.fill([*along, *along[::-1]], [*low, *high[::-1]], color=LIGHT, lw=0)
    axes.plot(expected[[0, -1]], expected[[0, -1]], color=GREY, lw=0.8)
    scatter(axes, expected, observed)
    axes.text(0.04, 0.96, f"λ = {inflation:.3f}", transform=axes.transAxes, va="top", size=FONT, color=INK)
    return figure


def log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers, as many as have room."""
    low, high = axis.get_view_interval()
    inches = axis.axes.bbox.size[int(axis is axis.axes.yaxis)] / axis.axes.figure.dpi
    is_roomy = inches > _LEAST_DECADE * np.log10(high / low)
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_roomy else (1,), numticks=max(int(inches / 0.35), 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def named_rows(xlabel: str, names: Sequence[str], title: str = "") -> tuple[Figure, Axes]:
    """Make axes with a labelled row for each name, from the top down. A name may have two lines."""
    most_letters = min(int(axes_width(WIDE, left=0) / 2 / text_width("X", FONT)), 48)
    labels = [[shorten(line, most_letters) for line in name.split("\n", 1)] for name in names]
    margin = 0.32 + max(text_width(line, FONT) for label in labels for line in label)
    row_height = 0.06 + 0.18 * max(map(len, labels))
    height = (1.1 if title else 0.9) + len(names) * row_height
    figure, axes = canvas(xlabel, "", width=WIDE, height=height, left=margin, title=title)
    axes.set_yticks(range(len(names)), ["\n".join(label) for label in labels])
    axes.set_ylim(len(names) - 0.4, -0.6)
    return figure, axes


def interval_plot(xlabel: str, intervals: Mapping[str, Sequence[float]]) -> tuple[Figure, Axes]:
    """Draw a forest plot, with a row for each name's (estimate, low, high)."""
    mean, low, high = np.array(list(intervals.values())).T
    figure, axes = named_rows(xlabel, list(intervals))
    axes.hlines(range(len(intervals)), low, high, color=PALE, lw=3)
    axes.plot(mean, range(len(intervals)), "o", color=BLUE, ms=5)
    return figure, axes
