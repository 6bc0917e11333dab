"""The plots and the reports of `enrich`, for gene sets and for annotation categories."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from betahat.analyses.enrich.categories import CategoryEnrichment
from betahat.analyses.enrich.gene_sets import GeneSetEnrichment
from betahat.arguments import check_type
from betahat.errors import InputError
from betahat.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    legend_above,
    log_ticks,
    named_rows,
    shorten,
    without_mathtext,
)
from betahat.report.page import Page, Plot, Section, Table, dropped_section, format_value, notes_section, spaced_list
from betahat.report.sentences import PROGRAM, count

STRONG_LOG10_BF = 2
"""Fewer than 1% of random gene sets reach this log₁₀ Bayes factor."""
_MAX_ROWS = 20
_MAX_CATEGORIES_STATED = 5
_FOLD_EXCLUDES_ONE = (pl.col("fold_low") > 1) | (pl.col("fold_high") < 1)
_UNCONVERGED = "The fit reached its limit of iterations without converging, so these figures are approximate."


def _fold_plot(rows: pl.DataFrame, highlighted: pl.Expr, xlabel: str) -> Figure:
    """Draw a forest plot of fold enrichments on a logarithmic axis."""
    figure, axes = named_rows(xlabel, rows["name"].to_list())
    y = np.arange(len(rows))
    colours = [ORANGE if chosen else BLUE for chosen in rows.select(highlighted).to_series()]
    axes.axvline(1, color=GREY, lw=0.8)
    axes.hlines(y, rows["fold_low"], rows["fold_high"], colours, lw=1.2)
    axes.scatter(rows["fold"], y, 16, colours)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.45), max(high, 2.2))
    log_ticks(axes.xaxis)
    return without_mathtext(figure)


def plot_gene_sets(result: GeneSetEnrichment) -> Figure:
    """Draw the fold enrichment, with its 95% interval, of the 20 gene sets with the largest Bayes factors.

    Args:
        result: The result of `enrich`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> genes = data.truth[::10].select("chrom", gene="id", start="pos", end="pos")
        >>> result = betahat.enrich(data.cohort, gene_sets={"first": genes["gene"][:8]}, genes=genes, flank=40_000)
        >>> betahat.plot_gene_sets(result)
        <Figure size ... with 1 Axes>
    """
    check_type("result", result, GeneSetEnrichment)
    rows = result.gene_sets.drop_nulls("log10_bf").head(_MAX_ROWS)
    return _fold_plot(rows, pl.col("log10_bf") >= STRONG_LOG10_BF, "Odds of an effect, relative to other genes")


def plot_set_genes(result: GeneSetEnrichment, name: str | None = None) -> Figure:
    """Draw the probability of an effect near each of a set's top genes, with and without the set's enrichment.

    Args:
        result: The result of `enrich`.
        name: One of the sets in `result.members`, which are those that were refitted. The default is the top set.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> genes = data.truth[::10].select("chrom", gene="id", start="pos", end="pos")
        >>> result = betahat.enrich(data.cohort, gene_sets={"first": genes["gene"][:8]}, genes=genes, flank=40_000)
        >>> betahat.plot_set_genes(result)
        <Figure size ... with 1 Axes>
    """
    check_type("result", result, GeneSetEnrichment)
    if name is not None:
        check_type("name", name, str)
    name = name or result.gene_sets["name"][0]
    rows = result.members.filter(pl.col("name") == name).head(_MAX_ROWS)
    if rows.is_empty():
        raise InputError(f"name: {name!r} is not among the refitted sets")
    figure, axes = named_rows("Probability of an effect near the gene", rows["gene"].to_list(), shorten(name, 70))
    y = np.arange(len(rows))
    axes.hlines(y, rows["probability"], rows["probability_enriched"], GREY, lw=1)
    axes.plot(rows["probability"], y, "o", color=INK, mfc="white", ms=6, label="Without the enrichment")
    axes.plot(rows["probability_enriched"], y, "o", color=ORANGE, ms=4, label="With it")
    axes.set_xlim(-0.02, 1.02)
    legend_above(axes)
    return without_mathtext(figure)


def plot_categories(result: CategoryEnrichment) -> Figure:
    """Draw each annotation category's fold enrichment of heritability, with its 95% interval.

    Args:
        result: The result of `enrich_categories`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> with open("coding.bed", "w") as bed:
        ...     print(1, 0, 500_000, sep="\\t", file=bed)
        >>> result = betahat.enrich_categories(data.cohort, annotations=betahat.read_annotations(["coding.bed"]))
        >>> betahat.plot_categories(result)
        <Figure size ... with 1 Axes>
    """
    check_type("result", result, CategoryEnrichment)
    rows = result.categories.sort("fold", descending=True)
    return _fold_plot(rows, _FOLD_EXCLUDES_ONE, "Share of heritability / share of variants")


def _fold(row: dict[str, float]) -> str:
    fold, low, high = (format_value(row[column]) for column in ("fold", "fold_low", "fold_high"))
    return f"{fold}-fold (95% interval {low} to {high})"


def gene_sets_page(result: GeneSetEnrichment) -> Page:
    """Make the report of `betahat enrich --gene-sets`."""
    tested = result.gene_sets.drop_nulls("log10_bf")
    best = tested.row(0, named=True)
    n_strong = int((tested["log10_bf"] >= STRONG_LOG10_BF).sum())
    findings = [
        f"Of {count(len(tested), 'gene set')}, {n_strong:,} reached a Bayes factor of {10**STRONG_LOG10_BF}.",
        f"The top set is {best['name']}, with a log₁₀ Bayes factor of {best['log10_bf']:.3g}. Near its genes, a "
        f"variant's odds of having an effect are {_fold(best)} those near other genes.",
    ]
    genic = f"Being near any gene multiplies a variant's odds of an effect by {format_value(result.gene_fold)}."
    sections = [
        _sets_section(result, tested),
        _genes_section(result),
        notes_section([genic, *result.notes]),
        dropped_section(result.dropped),
    ]
    methods = (
        f"We tested {count(len(tested), 'gene set')} for enrichment of effects on {result.trait} with {PROGRAM}, in a "
        "Bayesian regression on all variants whose prior odds of an effect differ near a set's genes (Zhu and Stephens "
        "2018). Each Bayes factor compares that model with one in which the set is like other genes."
    )
    cautions = _gene_set_cautions(result, tested)
    return Page(f"Gene set enrichment: {result.trait}", findings, sections, cautions, methods=methods)


def _gene_set_cautions(result: GeneSetEnrichment, tested: pl.DataFrame) -> list[str]:
    cautions = [] if result.converged else [_UNCONVERGED]
    untested = result.gene_sets.drop_nulls("note")
    for note, names in untested.group_by("note", maintain_order=True).agg("name").iter_rows():
        cautions.append(f"{count(len(names), 'set')}, such as {names[0]}, could not be tested: {note}.")
    share_found = tested.select(pl.sum("genes_found") / pl.sum("genes")).item()
    if share_found < 0.5:
        cautions.append(f"Only {share_found:.0%} of the sets' genes are in the gene file.")
    return cautions


def _sets_section(result: GeneSetEnrichment, tested: pl.DataFrame) -> Section:
    caption = (
        "The fold enrichment of the sets with the largest Bayes factors, with 95% intervals. Sets whose Bayes factor "
        f"reaches {10**STRONG_LOG10_BF} are orange."
    )
    shown = tested.select("name", "log10_bf", "fold", "fold_low", "fold_high", "genes_used", spaced_list("drivers"))
    table = Table(shown, "gene_sets.tsv lists every set.", _MAX_ROWS)
    return Section("Gene sets", [Plot(plot_gene_sets(result), caption), table])


def _genes_section(result: GeneSetEnrichment) -> Section:
    caption = (
        "Open circles assume that no set is enriched, and filled circles use this set's estimated enrichment. "
        "Neighbouring genes can owe their probabilities to the same signal."
    )
    plots = [Plot(plot_set_genes(result, name), caption, "set-genes") for name in result.members["name"].head(1)]
    genes = result.genes.sort("probability", descending=True, maintain_order=True)
    table = Table(genes, "The genes most likely to have an effect nearby, assuming that no set is enriched.", _MAX_ROWS)
    return Section("Genes", [*plots, table])


def categories_page(result: CategoryEnrichment) -> Page:
    """Make the report of `betahat enrich --annotations`."""
    cautions = [] if result.converged else [_UNCONVERGED]
    if result.heritability.mean > 1:
        cautions.append("Heritability is above 1: the people are related, or the sample size or the LD is wrong.")
    plot = Plot(plot_categories(result), "Fold enrichment, with 95% intervals. Those that exclude 1 are orange.")
    shown = result.categories.select("name", "variant_share", "share", "^fold.*$", "^coefficient.*$")
    caption = "A coefficient is what the category adds to the log variance of an effect, given the other categories."
    sections = [
        Section("Categories", [plot, Table(shown, caption, len(shown))]),
        notes_section(result.notes),
        dropped_section(result.dropped),
    ]
    methods = (
        f"We partitioned the SNP heritability of {result.trait} among "
        f"{count(len(shown), 'annotation')} with {PROGRAM}. Effects were normal, with a log variance that was linear "
        "in the annotations, and the likelihood was that of regression with summary statistics (Zhu and Stephens "
        "2017). Enrichment was a category's share of the heritability over its share of the variants."
    )
    title = f"Heritability by category: {result.trait}"
    return Page(title, _category_findings(result), sections, cautions, methods=methods)


def _category_findings(result: CategoryEnrichment) -> list[str]:
    total = f"The SNP heritability is {result.heritability}."
    clear = result.categories.filter(_FOLD_EXCLUDES_ONE).sort("fold_low", descending=True)
    if clear.is_empty():
        return [total, "No category's share of the heritability differs clearly from its share of variants."]
    return [total] + [
        f"{row['name']} holds {row['share']:.1%} of the heritability, and its enrichment is {_fold(row)}."
        for row in clear.head(_MAX_CATEGORIES_STATED).to_dicts()
    ]
