"""The plots and the report of a fit to several traits at once."""

import numpy as np
import polars as pl
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from betahat.analyses.multitrait.results import AFFECTED, TraitsFit
from betahat.arguments import check_type
from betahat.errors import InputError
from betahat.report.canvas import (
    BLUE,
    FONT,
    GREY,
    INK,
    interval_plot,
    named_rows,
    shorten,
    text_width,
    without_mathtext,
)
from betahat.report.colocalisation import colocalisation_findings, colocalisation_section
from betahat.report.fit_findings import cautions, if_tagged, with_intervals
from betahat.report.fit_methods import inference_sentence
from betahat.report.fit_page import manhattan_caption
from betahat.report.genome_plots import plot_manhattan
from betahat.report.page import Element, Page, Plot, Section, Table, dropped_section, spaced_list, two_decimals
from betahat.report.sentences import PROGRAM, count, listed
from betahat.stats.intervals import Interval

_LOCI_SHOWN = 25
_PAIRS_STATED = 6


def plot_correlations(result: TraitsFit) -> Figure:
    """Draw the genetic correlation of each pair of traits, with its 95% interval.

    Args:
        result: The result of `fit_traits`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> ld = betahat.build_ld(data.cohort.genotypes)
        >>> result = betahat.fit_traits(*data.studies, ld=ld, inference="vb", error_correlation=[[1, 0], [0, 1]])
        >>> betahat.plot_correlations(result)
        <Figure size ... with 1 Axes>
    """
    check_type("result", result, TraitsFit)
    pairs = result.correlations
    if pairs.is_empty():
        raise InputError("result: it has one trait, and so no correlations to plot")
    rows = pairs.select("trait", "other", "correlation", "low", "high").iter_rows()
    figure, axes = interval_plot("Genetic correlation", {f"{a}\nand {b}": numbers for a, b, *numbers in rows})
    axes.axvline(0, color=GREY, lw=0.8, zorder=0)
    axes.set_xlim(-1.02, 1.02)
    return without_mathtext(figure)


def plot_sharing(result: TraitsFit) -> Figure:
    """Draw the probability that each locus affects each trait, for the 25 loci with the highest lead PIPs.

    Args:
        result: The result of `fit_traits`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> ld = betahat.build_ld(data.cohort.genotypes)
        >>> result = betahat.fit_traits(*data.studies, ld=ld, inference="vb", error_correlation=[[1, 0], [0, 1]])
        >>> betahat.plot_sharing(result)
        <Figure size ... with 1 Axes>
    """
    check_type("result", result, TraitsFit)
    if result.loci.is_empty():
        raise InputError("result: it has no loci to plot")
    columns = [f"probability_{name}" for name in result.fits]
    loci = result.loci.top_k(_LOCI_SHOWN, by=["lead_pip", "locus"]).sort("locus")
    names = [f"{locus}: {lead}" for locus, lead in loci.select("locus", "lead").iter_rows()]
    figure, axes = named_rows("Probability that the locus affects the trait", names)
    probabilities = loci.select(columns).to_numpy()
    x_edges = np.arange(len(columns) + 1) - 0.5
    y_edges = np.arange(len(loci) + 1) - 0.5
    colours = LinearSegmentedColormap.from_list("", ["white", BLUE])
    axes.pcolormesh(x_edges, y_edges, probabilities, cmap=colours, vmin=0, vmax=1, edgecolors="white")
    for (row, column), probability in np.ndenumerate(probabilities):
        colour = "white" if probability > 0.65 else INK
        axes.text(column, row, f"{probability:.2f}", ha="center", va="center", size=FONT - 1, color=colour)
    n_letters = int(axes.bbox.width / figure.dpi / len(columns) / text_width("x", FONT))
    axes.set_xticks(range(len(columns)), [shorten(name, max(n_letters, 4)) for name in result.fits])
    return without_mathtext(figure)


def traits_page(result: TraitsFit) -> Page:
    """Make the report of `betahat traits`."""
    if result.colocalisation is not None and result.hypotheses is not None:
        return _regional_page(result, result.colocalisation, result.hypotheses)
    fits = list(result.fits.values())
    pairs: list[Element] = []
    if len(result.correlations):
        caption = "An error correlation other than 0 is due to sample overlap, and the fit allows for it."
        pairs = [
            Plot(plot_correlations(result), f"The correlation of the traits' genetic values{with_intervals(fits[0])}"),
            Table(result.correlations, caption),
        ]
    genomes = [Plot(plot_manhattan(fit), manhattan_caption(fit, fit.trait), f"manhattan-{fit.trait}") for fit in fits]
    patterns = Table(
        result.patterns.sort("variants", descending=True).with_columns(
            spaced_list("traits"), pl.exclude("traits").round()
        ),
        "The number of variants that affect exactly these traits. The numbers are approximate, because a small effect "
        "is hard to tell from none.",
        limit=15,
    )
    sections = [
        Section("Traits", [Table(result.traits, f"The traits' SNP heritabilities{with_intervals(fits[0])}")]),
        Section("Genetic correlation", pairs),
        Section("Loci", _loci(result)),
        Section("Sharing", [patterns]),
        Section("Genome", genomes),
        dropped_section(result.dropped),
    ]
    methods = (
        f"Using {PROGRAM}, we fitted {listed(list(result.fits))} together at {count(len(result.variants), 'variant')}, "
        "by regression with summary statistics (Zhu and Stephens 2017), allowing for shared samples. A variant could "
        "affect any of several groups of the traits, and the groups' shares and the effects' covariance were learnt. "
        f"{inference_sentence(fits[0])}"
    )
    findings = [*_findings(result), *if_tagged(fits[0])]
    return Page("Several traits", findings, sections, [*cautions(fits[0]), *result.notes], methods=methods)


def _regional_page(result: TraitsFit, signals: pl.DataFrame, hypotheses: pl.DataFrame) -> Page:
    """A region's few signals say little of heritability or genetic correlation, so those are left to the files."""
    fits = list(result.fits.values())
    sections = [
        colocalisation_section(fits, signals, hypotheses),
        Section("Loci", _loci(result)),
        dropped_section(result.dropped),
    ]
    findings = [_opening(result), *colocalisation_findings(signals, hypotheses), *if_tagged(fits[0])]
    methods = (
        f"Using {PROGRAM}, we colocalised {listed(list(result.fits))} at {count(len(result.variants), 'variant')}, by "
        "regression with summary statistics (Zhu and Stephens 2017). The prior was of coloc's form, with any number of "
        f"causal variants. {inference_sentence(fits[0])}"
    )
    return Page("Colocalisation", findings, sections, [*cautions(fits[0]), *result.notes], methods=methods)


def _loci(result: TraitsFit) -> list[Element]:
    if result.loci.is_empty():
        return []
    caption = (
        f"The probability that a locus affects each trait, for up to {_LOCI_SHOWN} loci with the highest lead PIPs. "
        "An intermediate value means that the data cannot tell a small effect from none."
    )
    table = result.loci.select(
        "locus", "chrom", "start", "end", "lead", "lead_pip", "size", "strained", spaced_list("traits")
    )
    plot = Plot(plot_sharing(result), caption, "sharing")
    caption = f"A trait is listed if its probability is {AFFECTED} or more. loci.tsv has each locus's variants."
    return [plot, Table(table, caption)]


def _opening(result: TraitsFit) -> str:
    variants = next(iter(result.fits.values())).variants
    n_typed = variants["weight"].count() if "weight" in variants else len(variants)
    untyped = f", and {len(variants) - n_typed:,} more of the LD" if n_typed < len(variants) else ""
    return (
        f"{count(len(result.fits), 'trait was', 'traits were')} fitted together, at the "
        f"{count(n_typed, 'variant')} that they all have{untyped}."
    )


def _findings(result: TraitsFit) -> list[str]:
    sentences = [_opening(result)]
    for name, fit in result.fits.items():
        sentences.append(f"{name}: heritability {fit.heritability}, {count(len(fit.loci), 'locus', 'loci')}.")

    strongest = result.correlations.sort(pl.col("correlation").abs(), descending=True, maintain_order=True)
    for trait, other, *interval, error_correlation in strongest.head(_PAIRS_STATED).iter_rows():
        correlation = Interval(*map(two_decimals, interval))
        overlap = f"; sample overlap gives an error correlation of {error_correlation:.2f}" if error_correlation else ""
        sentences.append(f"{trait} and {other}: genetic correlation {correlation}{overlap}.")

    n_traits_affected = pl.sum_horizontal(pl.col(f"probability_{name}") >= AFFECTED for name in result.fits)
    n_pleiotropic = len(result.loci.filter(n_traits_affected > 1))
    sentences.append(
        f"The fit found {count(len(result.loci), 'locus', 'loci')} in all, with {n_pleiotropic:,} shown to affect "
        "more than one trait."
    )
    return sentences
