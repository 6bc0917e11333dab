"""The plots and the report of `qc`. Samples appear only in counts and densities, never one by one."""

import numpy as np
import polars as pl
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure

from betahat.analyses.qc.filters import QC
from betahat.arguments import check_count, check_type
from betahat.errors import InputError
from betahat.report.canvas import BLUE, INK, ORANGE, PALE, canvas
from betahat.report.page import Page, Plot, Section, Table, dropped_section, notes_section
from betahat.report.sentences import PROGRAM


def plot_components(result: QC, first: int = 1, second: int = 2) -> Figure:
    """Draw the density of samples on two principal components.

    Args:
        result: The result of `qc`.
        first: The number of the component on the x axis, counting from 1.
        second: The number of the component on the y axis.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> betahat.plot_components(betahat.qc(data.cohort.genotypes, components=2))
        <Figure size ... with 1 Axes>
    """
    check_type("result", result, QC)
    check_count("first", first, 1)
    check_count("second", second, 1)
    shares = result.variance_explained
    if max(first, second) > len(shares):
        raise InputError(f"components: found {first} and {second}, but {len(shares)} were computed")
    xlabel, ylabel = (f"PC{index} ({shares[index - 1]:.1%} of variance)" for index in (first, second))
    figure, axes = canvas(xlabel, ylabel, height=3.6)
    shades = LinearSegmentedColormap.from_list("density", [PALE, BLUE, INK])
    x = result.components[f"PC{first}"].to_numpy()
    y = result.components[f"PC{second}"].to_numpy()
    axes.hexbin(x, y, gridsize=45, mincnt=1, cmap=shades, norm=LogNorm(), linewidths=0, rasterized=True)
    return figure


def _histogram(values: pl.Series, limit: float, xlabel: str, ylabel: str) -> Plot:
    figure, axes = canvas(xlabel, ylabel, height=2.4)
    known = values.drop_nulls().to_numpy()
    counts, edges = np.histogram(known, 50, (0, max(known.max(initial=0), 1.2 * limit, 1e-3)))
    axes.stairs(counts, edges, fill=True, color=BLUE)
    axes.axvline(limit, color=ORANGE, lw=1, ls="--")
    return Plot(figure, f"{xlabel}. The dashed line is the limit, {limit:g}.", xlabel)


def _inbreeding_plots(people: pl.DataFrame) -> list[Plot]:
    captions = {
        "inbreeding": ("Inbreeding coefficient F", "Contamination lowers F. Inbreeding and mixed ancestries raise it."),
        "x_inbreeding": ("F on chromosome X", "Females lie near 0 and males near 1."),
    }
    plots = []
    for column, (xlabel, caption) in captions.items():
        if people[column].count():
            figure, axes = canvas(xlabel, "Samples", height=2.4)
            values = people[column].drop_nulls().to_numpy()
            ends = values.min(initial=-0.05), values.max(initial=0.05)
            axes.stairs(*np.histogram(values, 50, ends), fill=True, color=BLUE)
            plots.append(Plot(figure, caption, xlabel))
    return plots


def _findings(result: QC) -> list[str]:
    n_samples, n_variants = result.people["kept"].sum(), result.variants["kept"].sum()
    passed = (
        f"{n_samples:,} of {len(result.people):,} people and {n_variants:,} of {len(result.variants):,} variants pass."
    )
    return [passed, *result.checks]


def qc_page(result: QC) -> Page:
    """Make the report of `betahat qc`."""
    filters = result.filters
    variants = result.variants
    maf = 0.5 - (variants["frequency"] - 0.5).abs()
    plots = [
        _histogram(
            result.people["missing"], filters.max_person_missing, "Share of missing calls per person", "Samples"
        ),
        _histogram(variants["missing"], filters.max_variant_missing, "Share of missing calls per variant", "Variants"),
        _histogram(maf, filters.min_maf, "Minor allele frequency", "Variants"),
    ]
    if variants["info"].count():
        plots.append(_histogram(variants["info"], filters.min_info, "Imputation quality", "Variants"))
    caption = "Darker cells hold more samples. Separate clusters suggest different ancestries or genotyping batches."
    ancestry = [
        Plot(plot_components(result, first, first + 1), caption, f"pc{first}-pc{first + 1}")
        for first in (1, 3)
        if first < len(result.variance_explained)
    ]
    limits = filters.in_force()
    options = pl.DataFrame({"Option": [f"--{name.replace('_', '-')}" for name in limits], "Limit": [*limits.values()]})
    return Page(
        "Quality control",
        _findings(result),
        [
            Section("Ancestry", ancestry),
            Section("Call rates and frequencies", plots),
            Section("Heterozygosity and sex", _inbreeding_plots(result.people)),
            dropped_section(result.dropped),
            Section("Limits", [Table(options)]),
            notes_section(result.notes),
        ],
        methods=_methods(result),
    )


def _methods(result: QC) -> str:
    filters = result.filters
    related = "the KING-robust kinship (Manichaikul et al. 2010)" if filters.max_relatedness is None else "relatedness"
    return (
        f"Quality control used {PROGRAM}. We removed samples with over {100 * filters.max_person_missing:g}% of calls "
        f"missing, and variants with over {100 * filters.max_variant_missing:g}% missing, a minor allele frequency "
        f"below {filters.min_maf:g}, or an exact Hardy–Weinberg p-value below {filters.min_hwe_p:g}. Where they were "
        f"sought, relatives among outbred samples were judged by {related}. {' '.join(_findings(result))}"
    )
