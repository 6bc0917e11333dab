"""The Manhattan and QQ plots, of a fit or of a study."""

import math
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from betahat.analyses.fit.lead_ld import unresolved_peaks
from betahat.analyses.fit.results import Fit
from betahat.arguments import check_optional, check_type
from betahat.arrays import Indices
from betahat.data.genes import check_genes, name_genes
from betahat.data.study import Study
from betahat.errors import InputError
from betahat.report.canvas import INK, ORANGE, p_value_plot, scatter, without_mathtext
from betahat.report.genome_axis import GenomeAxes
from betahat.stats.p_values import GENOME_WIDE

P_LABEL = "−log₁₀ p"
MOST_PEAKS = 1000
"""A study's peaks are sought until there are this many."""
MOST_RINGS = 100
"""With more credible sets than this, their rings would hide the PIPs."""
_UNPLACED_SHARE = 0.06
"""The variants with no position take this share of the genome's length."""
_PEAK_DISTANCE = 1_000_000
"""A peak is a significant variant with no stronger peak within this many base pairs."""


def single_snp_tests(result: Fit | Study) -> pl.DataFrame:
    """Return a row for each variant of a fit, or each tested one of a study, with the column neg_log10_p."""
    if isinstance(result, Fit):
        return result.variants
    return result.table.drop_nulls("log_p").with_columns(neg_log10_p=pl.col("log_p") / -math.log(10))


def has_tests(variants: pl.DataFrame) -> bool:
    """Say whether any variant has a p-value."""
    return bool(variants["neg_log10_p"].is_finite().any())


def mostly_placed(variants: pl.DataFrame) -> bool:
    """Say whether at least half the variants have a position. If not, the Manhattan plot goes by their order."""
    return variants["pos"].count() >= len(variants) / 2


def _places(variants: pl.DataFrame) -> pl.DataFrame:
    """Return the chrom and pos at which to draw each variant. Those with no position stand apart, in their order."""
    if not mostly_placed(variants):
        return variants.select("chrom", pos=pl.int_range(pl.len()))
    if not variants["pos"].has_nulls():
        return variants
    is_placed = pl.col("pos").is_not_null()
    length = variants.group_by("chrom").agg(pl.max("pos") - pl.min("pos"))["pos"].sum()
    spread = (~is_placed).cum_sum() * (_UNPLACED_SHARE * float(length) / variants["pos"].null_count())
    return variants.select(chrom=pl.when(is_placed).then("chrom"), pos=pl.coalesce("pos", spread))


def peaks(tests: pl.DataFrame) -> Indices:
    """Return the rows of the significant variants that have no stronger peak within 1 Mb, the strongest first."""
    significant = tests.with_row_index("row").filter(pl.col("neg_log10_p").fill_nan(0) > GENOME_WIDE)
    significant = significant.sort("neg_log10_p", descending=True, maintain_order=True)
    chromosome = pl.col("chrom").fill_null("").rank("dense").cast(pl.Int64)
    place = significant.select(chromosome * 2**40 + pl.col("pos").fill_null(0)).to_series().to_numpy()
    rows = significant["row"].to_numpy()
    found: list[int] = []
    while len(rows) and len(found) < MOST_PEAKS:
        found.append(rows[0])
        is_far = np.abs(place - place[0]) > _PEAK_DISTANCE
        rows, place = rows[is_far], place[is_far]
    return np.array(found, np.int64)


def checked_genes(result: Fit | Study, genes: Any) -> pl.DataFrame | None:
    """Return the genes that a user gave, if they suit the variants, or else those that a fit has kept."""
    check_optional("genes", genes, pl.DataFrame, hint="read them with read_genes")
    if genes is None:
        return result.genes if isinstance(result, Fit) else None
    if genes.is_empty() or not {"gene", "chrom", "start", "end"} <= set(genes.columns):
        raise InputError("genes: expected rows with gene, chrom, start and end; read them with read_genes")
    check_genes(genes, result.variants if isinstance(result, Fit) else result.table)
    return genes


def with_genes(loci: pl.DataFrame, genes: pl.DataFrame | None) -> pl.DataFrame:
    """Return a table of chrom, start and end with the column nearest_gene, which may be null."""
    if genes is not None:
        return name_genes(loci.drop("genes", "nearest_gene", "gene_distance", strict=False), genes)
    return loci if "nearest_gene" in loci else loci.with_columns(nearest_gene=pl.lit(None, pl.String))


def plot_manhattan(fit: Fit | Study, *, genes: pl.DataFrame | None = None) -> Figure:
    """Draw the single-SNP −log₁₀ p along the genome and, for a fit, mirror it with the PIPs.

    The dashed line is at p = 5e-8. Orange marks the lead variant of each locus, and each peak that has no locus. The
    strongest are labelled by their nearest gene, or else by their id. In the lower panel the credible sets are orange,
    and a ring marks the probability of each set as a whole, unless there are over 100.

    Args:
        fit: The result of `fit` or `read_fit`, or a `Study` from `gwas`, `meta` or `read_study`.
        genes: Genes from `read_genes`. The default is those that the fit was given.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> betahat.plot_manhattan(betahat.fit(example.cohort, inference="vb"))
        <Figure size ... with 2 Axes>
        >>> betahat.plot_manhattan(example.studies[0])
        <Figure size ... with 1 Axes>
    """
    check_type("fit", fit, Fit, Study)
    genes = checked_genes(fit, genes)
    variants = single_snp_tests(fit)
    if variants.is_empty():
        raise InputError("fit: it holds no single-SNP tests to plot")
    if isinstance(fit, Fit):
        leads = _lead_rows(fit, genes)
    else:
        rows = peaks(variants)
        leads = with_genes(variants[rows].select("chrom", start="pos", end="pos", lead="id", row=rows), genes)
    placed = _places(variants)

    if has_tests(variants):
        y = variants["neg_log10_p"].to_numpy()
        highest = y.max(where=np.isfinite(y), initial=GENOME_WIDE)
        genome = GenomeAxes.of(placed, P_LABEL, 0, highest, mirror="PIP" if isinstance(fit, Fit) else "")
        genome.compress_heights(highest)
        genome.axes.axhline(GENOME_WIDE, color=INK, lw=0.7, ls="--", zorder=3)
        genome.scatter(y)
    else:
        y = variants["pip"].to_numpy()
        genome = GenomeAxes.of(placed, "PIP", 0, 1)
    if isinstance(fit, Fit):
        _draw_posterior(genome, fit, leads)
    names = leads["nearest_gene"].fill_null(leads["lead"])
    genome.highlight(y, leads["row"].to_numpy(), names, italic=bool(leads["nearest_gene"].count()))
    return without_mathtext(genome.figure)


def _lead_rows(fit: Fit, genes: pl.DataFrame | None) -> pl.DataFrame:
    """List the loci and the unresolved peaks, with the `row` of each one's lead in `fit.variants`."""
    loci = with_genes(fit.loci, genes)
    if fit.regions is not None:
        unresolved = unresolved_peaks(fit.variants, fit.regions)
        loci = pl.concat([loci, with_genes(unresolved, genes)], how="diagonal_relaxed")
    leads = fit.variants.select(lead="id").with_row_index("row").filter(pl.col("lead").is_in(loci["lead"].implode()))
    return loci.join(leads.unique("lead", keep="first"), "lead", maintain_order="left")


def _draw_posterior(genome: GenomeAxes, fit: Fit, leads: pl.DataFrame) -> None:
    """Variants in LD share a signal's PIP, so each credible set's own probability is drawn too."""
    axes = genome.figure.axes[-1]
    pip = fit.variants["pip"].to_numpy()
    genome.scatter(pip, axes)
    members = fit.loci["credible_set"].str.split(",").explode().drop_nulls()
    in_set = fit.variants["id"].is_in(members.implode()).fill_null(False).to_numpy()
    scatter(axes, genome.x[in_set], pip[in_set], ORANGE, 3.5)
    sets = leads.drop_nulls("probability")
    if 0 < len(sets) <= MOST_RINGS:
        x = genome.x[sets["row"].to_numpy()]
        axes.vlines(x, 0, sets["probability"], color=ORANGE, lw=0.5, alpha=0.5, zorder=1)
        axes.plot(x, sets["probability"], "o", color=ORANGE, mfc="none", ms=5.5, mew=0.8)


def plot_qq(fit: Fit | Study) -> Figure:
    """Draw the QQ plot of single-SNP tests, with the genomic inflation factor λ.

    The grey band holds each of the ordered p-values of independent null tests 19 times in 20.

    Args:
        fit: A `Study`, or a `Fit`, whose tests are those of its cohort or else of its first study.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> betahat.plot_qq(example.studies[0])
        <Figure size ... with 1 Axes>
    """
    check_type("fit", fit, Fit, Study)
    variants = single_snp_tests(fit)
    if not has_tests(variants):
        raise InputError("fit: it holds no single-SNP tests to plot")
    return p_value_plot(variants["neg_log10_p"])
