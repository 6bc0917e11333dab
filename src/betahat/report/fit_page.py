"""The report of a fit."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from betahat.analyses.check.ld_agreement import Check
from betahat.analyses.fit.lead_ld import FLANK
from betahat.analyses.fit.results import Fit
from betahat.analyses.verdicts import StudyVerdict
from betahat.arguments import check_type
from betahat.data.dropped import DropReason
from betahat.report import fit_plots
from betahat.report.check_page import check_elements
from betahat.report.fit_findings import cautions, findings, first_source, set_name, strongest_first, with_intervals
from betahat.report.fit_methods import data_sentences, methods
from betahat.report.genome_plots import MOST_RINGS, has_tests, mostly_placed, plot_manhattan, plot_qq, with_genes
from betahat.report.locus_plot import LOCUS_IS_PLACED, plot_locus
from betahat.report.page import (
    Element,
    Page,
    Plot,
    Section,
    Table,
    dropped_section,
    format_value,
    spaced_list,
    two_decimals,
)
from betahat.report.sentences import QQ_CAPTION, count, doubts
from betahat.stats.intervals import Interval

_FEWEST_LOCUS_PLOTS = 2
_MOST_LOCUS_PLOTS = 12
_VARIANTS_PER_LOCUS_PLOT = 10_000
"""A larger fit gets more locus plots, since drawing them is a smaller part of its time."""
_MAX_LOCUS_ROWS = 20
_LOCUS_COLUMNS = (
    "locus",
    "chrom",
    "start",
    "end",
    "nearest_gene",
    "lead",
    "lead_pip",
    "size",
    "probability",
    "purity",
    "strained",
)
_TRACE_CAPTIONS = {
    "bound": "The evidence lower bound (ELBO) of the variational fit should rise and then level off.",
    "heritability": "Each line is a chain. After the shaded burn-in, the chains should overlap and show no trend.",
}


def fit_page(fit: Fit, checks: Sequence[Check] = ()) -> Page:
    """Make the HTML report of a fit. It names no individual.

    Args:
        fit: The result of `fit` or `read_fit`.
        checks: Results of `check` for the fit's studies. The default is those that the fit holds.

    Returns:
        The report. Its `write(path)` saves it as one file, `html()` gives that as a string, and `text()` gives the
        main findings.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> fit = betahat.fit(data.cohort, inference="vb")
        >>> print(betahat.fit_page(fit).text())
        Bayesian sparse regression was fitted to 200 variants in a cohort of 200, ...
    """
    check_type("fit", fit, Fit)
    check_type("checks", checks, Sequence, hint="give a list of results of betahat.check")
    for check in checks:
        check_type("checks", check, Check)
    checks = checks or fit.checks
    sections = [
        Section("Genome", _genome(fit)),
        Section("Loci", _loci(fit)),
        Section("Credible sets" if fit.has_credible_sets else "Candidate sets", _members(fit)),
        Section("Regions", _regions(fit)),
        Section("Annotations", _annotations(fit)),
        Section("Heritability", _heritability(fit, checks)),
        Section("Studies", _studies(fit) + _selection(fit)),
        Section("Convergence", _convergence(fit)),
        Section("Checks", _checks(fit, checks)),
        dropped_section(fit.dropped),
    ]
    return Page(
        f"Fit: {fit.trait}",
        findings(fit),
        sections,
        cautions(fit) + doubts(checks),
        data=data_sentences(fit),
        methods=methods(fit, any(check.heritability for check in checks)),
    )


def _genome(fit: Fit) -> list[Element]:
    elements: list[Element] = [Plot(plot_manhattan(fit), manhattan_caption(fit, first_source(fit)), "manhattan")]
    if has_tests(fit.variants):
        caption = f"The single-SNP tests of the fitted variants in {first_source(fit)}. {QQ_CAPTION}"
        if fit.people:
            caption += " Among relatives they come from a mixed model."
        elements.append(Plot(plot_qq(fit), caption, "qq"))
    if len(fit.chromosomes) > 1:
        caption = (
            f"Heritability by chromosome{with_intervals(fit)} A grey dash marks what each chromosome would "
            "explain if every variant contributed equally."
        )
        elements.append(Plot(fit_plots.plot_heritability(fit), caption, "heritability"))
    return elements


def manhattan_caption(fit: Fit, source: str) -> str:
    """Explain a fit's Manhattan plot, given the source of its p-values."""
    caption = "Each variant's posterior inclusion probability (PIP), given all the others."
    if has_tests(fit.variants):
        caption = (
            f"Above: single-SNP tests in {source}, with a line at p = 5e-8 and each locus's lead variant in "
            "orange. Below: each variant's posterior inclusion probability (PIP), given all the others."
        )
    if fit.has_credible_sets and 0 < len(fit.loci) <= MOST_RINGS:
        caption += " Variants in LD share a signal's PIP, so a ring marks the probability of each whole credible set."
    if fit.regions is not None and fit.regions["unresolved"].count():
        caption += " A peak that no locus accounts for is marked too, and has no orange below it."
    if not mostly_placed(fit.variants):
        caption += " Most variants have no position, so all are drawn in their order."
    elif fit.variants["pos"].has_nulls():
        caption += " Variants with no position are drawn apart, as NA."
    return caption


def _loci(fit: Fit) -> list[Element]:
    if fit.loci.is_empty():
        return []
    loci = strongest_first(fit)
    caption = "The loci, strongest first; loci.tsv lists their variants."
    if loci["strained"].any():
        caption += " Where there is LD mismatch (the column strained in that file), fine-mapping is less reliable."
    else:
        loci = loci.drop("strained")
    table = Table(loci.select(column for column in _LOCUS_COLUMNS if column in loci), caption, limit=_MAX_LOCUS_ROWS)
    n_plots = max(_FEWEST_LOCUS_PLOTS, min(len(fit.variants) // _VARIANTS_PER_LOCUS_PLOT, _MOST_LOCUS_PLOTS)) // 2 * 2
    plots = [_locus_plot(fit, locus) for locus in _apart(loci.filter(LOCUS_IS_PLACED), n_plots)]
    key = (
        f"Each locus is one signal. Below are the strongest: the p-values in {first_source(fit)}, coloured by r² with "
        f"the lead variant (the diamond), and then the PIPs, with each {set_name(fit)} in view named by its locus. "
        "The command betahat plot draws any other locus or region."
    )
    return [table, key, *plots] if plots else [table]


def _apart(loci: pl.DataFrame, most: int) -> list[dict[str, Any]]:
    """Take the first loci that do not lie in the plot of an earlier one."""
    chosen: list[dict[str, Any]] = []
    while len(loci) and len(chosen) < most:
        chosen.append(locus := loci.row(0, named=True))
        in_view = (pl.col("start") <= locus["end"] + FLANK) & (pl.col("end") >= locus["start"] - FLANK)
        loci = loci.filter(~(in_view & (pl.col("chrom") == locus["chrom"])))
    return chosen


def _locus_plot(fit: Fit, locus: dict[str, Any]) -> Plot:
    holds = f", and holds an effect with probability {locus['probability']:.2f}" if locus["probability"] else ""
    caption = f"The set has {count(locus['size'], 'variant')}{holds}."
    return Plot(plot_locus(fit, locus["locus"]), caption, f"locus-{locus['locus']}")


def _members(fit: Fit) -> list[Element]:
    if fit.credible_sets is None or fit.credible_sets.is_empty():
        return []
    caption = f"The variants of each {set_name(fit)}, as in credible_sets.tsv."
    return [Table(fit.credible_sets.drop("other_allele"), caption, limit=10)]


def _regions(fit: Fit) -> list[Element]:
    if fit.regions is None or fit.regions.is_empty():
        return []
    table = fit.regions.drop("genes", "gene_distance", strict=False).with_columns(spaced_list("unresolved"))
    if fit.genes is not None:
        table = table.with_columns(nearest_gene=_genes_of_leads(fit, table["lead"]))
    caption = (
        "Each stretch with a locus, a p-value below 5e-8 or a likely variant, as in regions.tsv. An unresolved "
        "association is one that no locus accounts for."
    )
    return [Table(table.sort("neg_log10_p", descending=True, nulls_last=True), caption, limit=10)]


def _genes_of_leads(fit: Fit, leads: pl.Series) -> pl.Series:
    """A region is named after its lead variant, as its peak is. Its middle may be nearer another gene."""
    places = fit.variants.select("chrom", start="pos", end="pos", lead="id").filter(
        pl.col("lead").is_in(leads.implode())
    )
    places = leads.to_frame().join(places.unique("lead", keep="first"), "lead", "left", maintain_order="left")
    return with_genes(places, fit.genes)["nearest_gene"]


def _annotations(fit: Fit) -> list[Element]:
    """Tabulate what each annotation was found to do to the prior, the strongest first."""
    learnt = fit.parameters.get("annotations")
    if not learnt or "log_size" not in learnt[0]:  # An earlier version's annotations acted on the odds alone.
        return []

    def fold(*keys: str) -> list[str]:
        return [str(Interval(*(math.exp(each[key]) for key in keys))) for each in strongest]

    strongest = sorted(learnt, key=lambda each: -abs(each["log_odds"]))
    table = {
        "Annotation": [each["name"] for each in strongest],
        "For": ["one sd more" if each["continuous"] else "being in it" for each in strongest],
        "Odds of an effect": fold("log_odds", "low", "high"),
        "Variance of an effect": fold("log_size", "size_low", "size_high"),
    }
    caption = "What each annotation multiplies the prior by, given the others. At 1 it changes nothing."
    return [Table(pl.DataFrame(table), caption, limit=10)]


def _checks(fit: Fit, checks: Sequence[Check]) -> list[Element]:
    """Give the checks of the studies, with what the fit itself found to disagree with the LD."""
    found: list[Element] = []
    if n_outliers := int((fit.dropped["reason"] == DropReason.LD_OUTLIER.value).sum()):
        found.append(
            f"The fit set aside {count(n_outliers, 'z-score')} that the variants in LD contradict; see Left out."
        )
    if n_strained := int(fit.loci["strained"].sum()):
        found.append(f"The fit met LD mismatch at {count(n_strained, 'locus', 'loci')}; see Loci.")
    has_mismatch = bool(found) or any("disagree with the LD" in note for note in fit.notes)
    return [*found, *check_elements(checks, has_mismatch)]


def _heritability(fit: Fit, checks: Sequence[Check]) -> list[Element]:
    """Tabulate the estimates of heritability, if there is more than the one that the findings give."""
    rows = [("This fit", *fit.heritability)]
    if fit.liability_heritability:
        rows.append(("This fit, on the liability scale", *fit.liability_heritability))
    rows += [(f"LD score regression of {check.name}", *check.heritability) for check in checks if check.heritability]
    if len(rows) == 1:
        return []
    table = pl.DataFrame(rows, ["method", *Interval._fields], orient="row")
    return [Table(table, "SNP heritability is the share of the trait's variance that the variants explain.")]


def verdict_table(studies: Sequence[StudyVerdict]) -> Table:
    """Tabulate whether and how each study was used. A column that no study has a value for is left out."""
    table = pl.DataFrame(
        {
            "Study": study.name,
            "Used": study.used,
            "Variants": study.variants,
            "Overlap": None if study.overlap is None else two_decimals(study.overlap),
            "Correlation": None if study.effect_correlation is None else two_decimals(study.effect_correlation.mean),
            "alpha": study.alpha,
            "Verdict": study.reason,
        }
        for study in studies
    )
    table = table.drop(column.name for column in table if column.null_count() == len(table))
    explanations = {
        "Overlap": "Overlap is the number of people shared with another source, divided by the geometric mean of the "
        "two sample sizes.",
        "alpha": "The smaller α is, the more informative a study's p-values are; at 1 they carry no information.",
    }
    return Table(table, " ".join(text for column, text in explanations.items() if column in table))


def _studies(fit: Fit) -> list[Element]:
    elements: list[Element] = [verdict_table(fit.studies)] if fit.studies else []
    if any(study.effect_correlation for study in fit.studies):
        caption = (
            f"The correlation of each study's effects with those in {first_source(fit)}{with_intervals(fit)} At 1 the "
            "study counts as if the samples were pooled, and at 0 its effects are ignored."
        )
        elements.append(Plot(fit_plots.plot_studies(fit), caption, "studies"))
    return elements


def _selection(fit: Fit) -> list[Element]:
    if fit.selection is None:
        return []
    caption = (
        "Each row is a round of stepwise selection. Dark points are the studies added, and pale ones are the other "
        "candidates. The highest accuracy here is optimistic, since the studies were chosen to maximise it."
    )
    return [Plot(fit_plots.plot_selection(fit), caption, "selection")]


def _convergence(fit: Fit) -> list[Element]:
    outcome = "converged" if fit.converged else "stopped without converging"
    paragraph = f"The fit {outcome} after {count(fit.iterations, 'iteration')}, with seed {fit.seed}."
    shown = {name: format_value(value) for name, value in fit.diagnostics.items()}
    if {"r_hat", "effective_samples"} <= shown.keys():
        paragraph += (
            f" For the heritability, R-hat is {shown['r_hat']} (it is near 1 when the chains agree), and the "
            f"effective number of draws is {shown['effective_samples']}."
        )
    if "pip_r_hat" in shown:
        paragraph += (
            f" For the PIPs of 95% of the lead variants, R-hat is at most {shown['pip_r_hat']}, and the effective "
            f"number of draws is at least {shown['pip_effective_samples']}."
        )
    traces = [name for name in _TRACE_CAPTIONS if name in fit.traces and fit.traces[name].size]
    return [
        paragraph,
        *(Plot(fit_plots.plot_trace(fit, name), _TRACE_CAPTIONS[name], f"trace-{name}") for name in traces),
    ]
