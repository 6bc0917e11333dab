"""The plot and the report of `cross_validate`, which shows how much the public studies improve prediction."""

from dataclasses import replace

import polars as pl
from matplotlib.figure import Figure

from betahat.analyses.cross_validation import Comparison
from betahat.arguments import check_type
from betahat.report.canvas import interval_plot, without_mathtext
from betahat.report.evaluation_page import plot_roc
from betahat.report.fit_page import verdict_table
from betahat.report.page import Element, Page, Plot, Section, Table, dropped_section, notes_section
from betahat.report.sentences import METRIC_NAMES, PROGRAM, listed
from betahat.stats.intervals import Interval

_NAMES = {"cohort": "the cohort alone", "summary": "the studies alone", "igess": "IGESS", "joint": "the joint model"}


def plot_comparison(result: Comparison) -> Figure:
    """Draw each model's cross-validated accuracy with its 95% interval.

    Args:
        result: The result of `cross_validate`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> result = betahat.cross_validate(data.cohort, inference="vb", options=betahat.FitOptions(folds=2))
        >>> betahat.plot_comparison(result)
        <Figure size ... with 1 Axes>
    """
    check_type("result", result, Comparison)
    rows = {_NAMES[model]: values for model, *values in result.accuracy.iter_rows()}
    return without_mathtext(interval_plot(f"Cross-validated {METRIC_NAMES[result.metric]}", rows)[0])


def _findings(result: Comparison) -> list[str]:
    metric = METRIC_NAMES[result.metric]
    best_model, *accuracy = result.accuracy.sort("mean").row(-1)
    which = f"the {metric} for {result.trait} is"
    if len(result.accuracy) > 1:
        which = f"the highest {metric} for {result.trait} is that of {_NAMES[best_model]}:"
    sentences = [
        f"In {result.folds}-fold cross-validation of {result.people:,} samples, {which} {Interval(*accuracy)}."
    ]
    for _, against, *values in result.differences.filter(model="joint").iter_rows():
        gain = Interval(*values)
        sentences.append(f"The joint model was {_compare(gain)} {_NAMES[against]}: the {metric} differs by {gain}.")
    return sentences


def _compare(gain: Interval) -> str:
    if gain.low > 0:
        return "better than"
    if gain.high < 0:
        return "worse than"
    return "not clearly different from"


def comparison_page(result: Comparison) -> Page:
    """Make the report of `betahat evaluate` when it cross-validates."""
    caption = (
        "Accuracy in people held out of each fit, with 95% intervals. Families stay in one fold, and the "
        "covariates are regressed out of each score."
    )
    paired = "Paired differences in the same people. Compare models by these, not by overlap of the intervals above."
    accuracy = result.accuracy.with_columns(pl.col("model").replace(_NAMES))
    differences = result.differences.with_columns(pl.col("model", "against").replace(_NAMES))
    models: list[Element] = [Plot(plot_comparison(result), caption), Table(accuracy)]
    if result.roc is not None:
        named = replace(result, roc=result.roc.with_columns(pl.col("name").replace(_NAMES)))
        models.append(
            Plot(plot_roc(named), "The further a curve lies above the diagonal, the better the model.", "roc")
        )
    warnings = [f"{study.name}: {study.reason}" for study in result.studies if study.overlap_unsettled]
    if not result.converged:
        warnings.append("Some of the fits did not converge, so their accuracy may be understated.")
    return Page(
        f"Cross-validation: {result.trait}",
        _findings(result),
        [
            Section("Models", models),
            Section("Differences", [Table(differences, paired)] if len(differences) else []),
            Section("Studies", [verdict_table(result.studies)] if result.studies else []),
            notes_section(result.notes),
            dropped_section(result.dropped),
        ],
        warnings,
        methods=_methods(result),
    )


def _methods(result: Comparison) -> str:
    cited = _NAMES | {"igess": "IGESS (Dai et al. 2017)", "summary": "the studies alone (Zhu and Stephens 2017)"}
    return (
        f"Using {PROGRAM}, we predicted {result.trait} in {result.people:,} samples by {result.folds}-fold "
        f"cross-validation, with scores from {listed([cited[model] for model in result.accuracy['model']])}. Families "
        f"stayed in one fold. Accuracy was the {METRIC_NAMES[result.metric]} in the held-out samples, after the "
        "covariates were regressed out of each score."
    )
