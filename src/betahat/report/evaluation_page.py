"""The plots and the report of a score's accuracy."""

from typing import Any

import polars as pl
from matplotlib.figure import Figure

from betahat.analyses.cross_validation import Comparison
from betahat.analyses.evaluate.results import HELD_OUT_NOTE, Evaluation
from betahat.arguments import check_type
from betahat.errors import InputError
from betahat.report.canvas import (
    FONT,
    GREY,
    SERIES,
    canvas,
    interval_plot,
    legend_above,
    log_ticks,
    shorten,
    without_mathtext,
)
from betahat.report.page import Element, Page, Plot, Section, Table, dropped_section, notes_section
from betahat.report.sentences import METRIC_NAMES, PROGRAM, listed

_NAMES = METRIC_NAMES | {
    "r2": "R²",
    "auc_covariates": "AUC of the covariates",
    "auc_with_covariates": "AUC of the covariates and the score",
    "auc_gain": "AUC gained over the covariates",
    "top_5_odds_ratio": "odds ratio of the top 5% against the rest",
    "top_5_difference": "mean of the top 5% minus the rest",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
}
_ONLY_IN_TABLES = ("auc_covariates", "auc_with_covariates", "calibration_intercept")
_MOST_FOREST_ROWS = 40
_MOST_TABLE_ROWS = 300


def _series(table: pl.DataFrame) -> list[tuple[pl.DataFrame, dict[str, Any]]]:
    """Split a table by score, and give each a colour and a label. Scores beyond the last colour are left out."""
    parts = zip(table.partition_by("name"), SERIES, strict=False)
    return [(part, {"color": colour, "label": shorten(part["name"][0])}) for part, colour in parts]


def plot_roc(evaluation: Evaluation | Comparison) -> Figure:
    """Draw the ROC curve of each of up to six scores or models.

    Args:
        evaluation: The result of `evaluate` or `cross_validate` for a case-control trait.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=50, variants=100, causal=5, prevalence=0.3, studies=()))
        >>> scores = betahat.score(data.test.genotypes, data.truth).by_name()
        >>> betahat.plot_roc(betahat.evaluate(data.test, scores))
        <Figure size ... with 1 Axes>
    """
    check_type("evaluation", evaluation, Evaluation, Comparison)
    if evaluation.roc is None:
        raise InputError(f"{evaluation.trait} is not a case-control trait, so it has no ROC curve")
    figure, axes = canvas("1 − specificity", "Sensitivity", height=4.4)
    axes.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls="--")
    for part, style in _series(evaluation.roc):
        if isinstance(evaluation, Evaluation):
            for auc in evaluation.metrics.filter(name=part["name"][0], metric="auc")["estimate"].drop_nulls():
                style["label"] += f" (AUC {auc:.3f})"
        axes.plot(part["false_positive_rate"], part["true_positive_rate"], lw=1.5, **style)
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
    axes.legend(frameon=False, fontsize=FONT, loc="lower right")
    return without_mathtext(figure)


def plot_quantiles(evaluation: Evaluation) -> Figure:
    """Draw the odds ratio, or the mean of a quantitative trait, in each quantile of up to six scores.

    Args:
        evaluation: The result of `evaluate` for a cohort.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=50, variants=100, causal=5, prevalence=0.3, studies=()))
        >>> scores = betahat.score(data.test.genotypes, data.truth).by_name()
        >>> betahat.plot_quantiles(betahat.evaluate(data.test, scores))
        <Figure size ... with 1 Axes>
    """
    check_type("evaluation", evaluation, Evaluation)
    binary = evaluation.cases is not None
    label = "Odds ratio" if binary else f"Mean {shorten(evaluation.trait)}"
    series = _series(_of_people(evaluation, evaluation.quantiles))
    kind = {10: "Decile", 5: "Quintile", 4: "Quartile"}.get(max(len(part) for part, _ in series), "Quantile")
    figure, axes = canvas(f"{kind} of the score", label, height=3.6)
    for number, (part, style) in enumerate(series):
        dodge = 0.12 * (number - (len(series) - 1) / 2)
        x = part["quantile"].to_numpy() + dodge
        axes.vlines(x, part["low"].to_numpy(), part["high"].to_numpy(), color=style["color"], lw=1)
        axes.plot(x, part["estimate"].to_numpy(), "o", ms=4, **style)
    axes.locator_params("x", integer=True, nbins=11)
    if binary:
        axes.axhline(1, color=GREY, lw=0.8, ls="--")
        axes.set_yscale("log")
        log_ticks(axes.yaxis)
    if len(series) > 1:
        legend_above(axes)
    return without_mathtext(figure)


def plot_calibration(evaluation: Evaluation) -> Figure:
    """Draw the observed trait, or share of cases, against that predicted, by quantile of up to six scores.

    Args:
        evaluation: The result of `evaluate` for a cohort.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=50, variants=100, causal=5, studies=()))
        >>> scores = betahat.score(data.test.genotypes, data.truth)
        >>> betahat.plot_calibration(betahat.evaluate(data.test, scores))
        <Figure size ... with 1 Axes>
    """
    check_type("evaluation", evaluation, Evaluation)
    series = _series(_of_people(evaluation, evaluation.calibration))
    quantity = shorten(evaluation.trait) if evaluation.cases is None else "risk"
    figure, axes = canvas(f"Predicted {quantity}", f"Observed {quantity}", height=3.6)
    for part, style in series:
        x, observed, low, high = part.select("predicted", "estimate", "low", "high").to_numpy().T
        axes.vlines(x, low, high, color=style["color"], lw=1)
        axes.plot(x, observed, "o-", ms=4, lw=0.6, **style)
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    limits = min(ends), max(ends)
    axes.set(xlim=limits, ylim=limits)
    axes.plot(limits, limits, color=GREY, lw=0.8, ls="--")
    if len(series) > 1:
        legend_above(axes)
    return without_mathtext(figure)


def _of_people(evaluation: Evaluation, table: pl.DataFrame | None) -> pl.DataFrame:
    if table is None:
        raise InputError(f"{evaluation.trait} is a study, so it has no people to rank by score")
    return table


def _forest(table: pl.DataFrame, label: pl.Expr, metric: str, heading: str = "") -> Figure:
    """Draw one metric's interval for each of a table's first rows."""
    rows = table.filter(metric=metric).select(label, "estimate", "low", "high").fill_null(float("nan"))
    intervals = {name: interval for name, *interval in rows.head(_MOST_FOREST_ROWS).iter_rows()}
    figure, axes = interval_plot(heading or _capitalised(_NAMES[metric]), intervals)
    axes.axvline(0.5 if metric == "auc" and not heading else 0, color=GREY, lw=0.8, ls="--")
    return without_mathtext(figure)


def _capitalised(words: str) -> str:
    return words[0].upper() + words[1:]


def _in_words(table: pl.DataFrame, caption: str = "") -> Table:
    named = table.with_columns(pl.col("metric").replace(_NAMES)).rename({"name": "score"})
    return Table(named, caption, limit=_MOST_TABLE_ROWS)


def _main_metric(evaluation: Evaluation) -> str:
    return "r2_gain" if evaluation.cases is None else "auc"


def _findings(evaluation: Evaluation) -> list[str]:
    samples = f"{evaluation.people:,} samples"
    if evaluation.cases is not None:
        samples = f"{evaluation.cases:,} cases and {evaluation.people - evaluation.cases:,} controls"
    if evaluation.quantiles is None:
        samples = f"the summary statistics of {samples}"
    sentences = [f"{evaluation.trait} was predicted in {samples}. Brackets hold 95% intervals."]
    headline = evaluation.metrics.drop_nulls("estimate").filter(~pl.col("metric").is_in(_ONLY_IN_TABLES))
    for part in headline.partition_by("name"):
        figures = [_figure(*row) for row in part.drop("name").iter_rows()]
        sentences.append(f"{part['name'][0]}: {', '.join(figures)}.")
    if evaluation.differences is not None:
        main = evaluation.differences.filter(metric=_main_metric(evaluation), against=evaluation.metrics["name"][0])
        sentences += [f"{name} minus {against}: {_figure(*row)}." for name, against, *row in main.iter_rows()]
    return [*sentences, HELD_OUT_NOTE]


def _figure(metric: str, estimate: float, low: float | None, high: float | None) -> str:
    interval = "" if low is None else f" ({low:.3g} to {high:.3g})"
    return f"{_NAMES[metric]} {estimate:.3g}{interval}"


def _sections_of_people(evaluation: Evaluation, quantiles: pl.DataFrame) -> list[Section]:
    if evaluation.cases is None:
        by_quantile = "The mean of the trait in each quantile of the score, with 95% intervals."
    else:
        by_quantile = (
            "The odds ratio of each quantile of the score, with 95% intervals. The reference quantiles have an odds "
            "ratio of 1 and no interval."
        )
    by_quantile += " Quantile 1 has the lowest scores."
    calibration = "Observed against predicted in each quantile. A calibrated score follows the dashed line."
    accuracy: list[Element] = [Plot(plot_quantiles(evaluation), by_quantile, "quantiles")]
    if evaluation.calibration is not None:
        accuracy.append(Plot(plot_calibration(evaluation), calibration, "calibration"))
    if evaluation.roc is not None:
        accuracy.append(
            Plot(plot_roc(evaluation), "The ROC curve. A score with no information follows the dashed line.", "roc")
        )
    if quantiles["name"].n_unique() > len(SERIES):
        accuracy.append(f"The plots show the first {len(SERIES)} scores.")
    return [
        Section("Accuracy", [*accuracy, _in_words(evaluation.metrics)]),
        Section("Differences between scores", _differences(evaluation)),
        Section("By group", _groups(evaluation)),
        Section("By quantile", [Table(quantiles.rename({"name": "score"}), by_quantile)]),
    ]


def _differences(evaluation: Evaluation) -> list[Element]:
    if evaluation.differences is None:
        return []
    metric = _main_metric(evaluation)
    label = pl.format("{}\nminus {}", "name", "against")
    figure = _forest(evaluation.differences, label, metric, f"Difference in {_NAMES[metric]}")
    caption = "Paired differences in the same people, with 95% intervals. Judge by these which score is the better."
    return [Plot(figure, caption, "differences"), _in_words(evaluation.differences)]


def _groups(evaluation: Evaluation) -> list[Element]:
    if evaluation.groups is None or evaluation.groups.is_empty():
        return []
    groups = evaluation.groups if evaluation.cases is not None else evaluation.groups.drop("cases")
    label = pl.format("{} (n = {})", "group", "people")
    if groups["name"].n_unique() > 1:
        label = pl.format("{}\n{}", label, "name")
    caption = "Accuracy within each group, with 95% intervals."
    return [Plot(_forest(groups, label, _main_metric(evaluation)), caption, "groups"), _in_words(groups)]


def _sections_of_study(evaluation: Evaluation) -> list[Section]:
    caption = "The share of the trait's variance that each score explains, with 95% intervals."
    plot = Plot(_forest(evaluation.metrics, pl.col("name"), "r2"), caption)
    left_out = [] if evaluation.dropped is None else [dropped_section(evaluation.dropped)]
    return [Section("Accuracy", [plot, _in_words(evaluation.metrics)]), *left_out]


def evaluation_page(evaluation: Evaluation) -> Page:
    """Make the report of `betahat evaluate` when it is given scores or weights."""
    quantiles = evaluation.quantiles
    sections = _sections_of_study(evaluation) if quantiles is None else _sections_of_people(evaluation, quantiles)
    sections.append(notes_section([note for note in evaluation.notes if note != HELD_OUT_NOTE]))
    return Page(
        f"Accuracy: {evaluation.trait}",
        _findings(evaluation),
        sections,
        evaluation.cautions,
        methods=_methods(evaluation),
    )


def _methods(evaluation: Evaluation) -> str:
    scores = evaluation.metrics["name"].unique(maintain_order=True).to_list()
    metrics = [
        _NAMES[metric] for metric in evaluation.metrics.drop_nulls("estimate")["metric"].unique(maintain_order=True)
    ]
    source = "the summary statistics of " if evaluation.quantiles is None else ""
    cases = "" if evaluation.cases is None else f", of which {evaluation.cases:,} were cases"
    return (
        f"Using {PROGRAM}, we measured how well {listed(scores)} predicted {evaluation.trait} in {source}"
        f"{evaluation.people:,} samples{cases}. The measures were the {listed(metrics)}."
    )
