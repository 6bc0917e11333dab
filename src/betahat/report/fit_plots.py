"""The plots of a fit's heritability, studies and convergence."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from betahat.analyses.fit.results import Fit
from betahat.arguments import check_type
from betahat.errors import InputError
from betahat.report.canvas import (
    BLUE,
    FONT,
    GREY,
    PALE,
    SERIES,
    canvas,
    interval_plot,
    named_rows,
    shorten,
    without_mathtext,
)
from betahat.report.sentences import METRIC_NAMES

_TRACE_LABELS = {"bound": "ELBO", "heritability": "SNP heritability (h²)", "causal": "Variants with an effect"}
_TRACE_POINTS = 500
_MAX_CHROMOSOME_LABELS = 24


def plot_heritability(fit: Fit) -> Figure:
    """Draw each chromosome's heritability with its 95% interval.

    A grey dash marks what the chromosome would explain if every variant contributed equally.

    Args:
        fit: The result of `fit` or `read_fit`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> fit = betahat.fit(data.cohort, inference="vb")
        >>> betahat.plot_heritability(fit)
        <Figure size ... with 1 Axes>
    """
    check_type("fit", fit, Fit)
    table = fit.chromosomes
    figure, axes = canvas("Chromosome", "SNP heritability (h²)", left=0.75)
    x = np.arange(len(table))
    n_variants = table["variants"].to_numpy()
    if_uniform = n_variants * table["mean"].sum() / n_variants.sum()
    axes.hlines(if_uniform, x - 0.4, x + 0.4, color=GREY, lw=1)
    axes.vlines(x, table["low"], table["high"], color=PALE, lw=2)
    axes.plot(x, table["mean"], "o", color=BLUE, ms=4)
    step = -(-len(table) // _MAX_CHROMOSOME_LABELS)
    names = ["NA" if name in (None, "unknown") else shorten(name, 4) for name in table["chrom"][::step]]
    axes.set_xticks(x[::step], names, size=FONT - 2.5 if len(names) > 15 else FONT)
    axes.set(xlim=(-0.7, len(table) - 0.3), ylim=(0, None))
    return without_mathtext(figure)


def plot_studies(fit: Fit) -> Figure:
    """Draw the correlation of each study's effects with those in the cohort or first study, with its 95% interval.

    Args:
        fit: A fit of the joint model.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> fit = betahat.fit(data.cohort, data.studies[:1], inference="vb")
        >>> betahat.plot_studies(fit)
        <Figure size ... with 1 Axes>
    """
    check_type("fit", fit, Fit)
    correlations = {study.name: study.effect_correlation for study in fit.studies if study.effect_correlation}
    if not correlations:
        raise InputError("fit: it has no effect correlations to plot; those come from the joint model")
    figure, axes = interval_plot("Genetic correlation", correlations)
    axes.axvline(0, color=GREY, lw=0.8)
    axes.set_xlim(np.nanmin(list(correlations.values()), initial=0) - 0.05, 1.02)
    return without_mathtext(figure)


def plot_selection(fit: Fit) -> Figure:
    """Draw the cross-validated accuracy as each study was added, beside the other candidates of each round.

    Args:
        fit: A fit made with `FitOptions(select=True)`.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> options = betahat.FitOptions(select=True, folds=2)
        >>> fit = betahat.fit(data.cohort, data.studies[:1], model="igess", options=options)
        >>> betahat.plot_selection(fit)
        <Figure size ... with 1 Axes>
    """
    check_type("fit", fit, Fit)
    if fit.selection is None:
        raise InputError("fit: it was made without stepwise selection of studies, so there is no path to plot")
    path = fit.selection.path
    steps = path.filter(pl.col("outcome").is_in(["start", "added"]))
    labels = {number: f"+ {study}" if study else "no studies" for number, study in steps["round", "study"].iter_rows()}
    rounds = path["round"].unique().sort().to_list()
    names = [labels.get(number, "none added") for number in rounds]
    figure, axes = named_rows(f"Cross-validated {METRIC_NAMES[fit.selection.metric]}", names)
    axes.plot(path["score"], np.searchsorted(rounds, path["round"]), "o", color=PALE, ms=4)
    axes.plot(steps["score"], np.searchsorted(rounds, steps["round"]), "o-", color=BLUE, ms=5, lw=1.2)
    return without_mathtext(figure)


def plot_trace(fit: Fit, name: str) -> Figure:
    """Draw a quantity by iteration, with a line for each chain and the burn-in shaded.

    Args:
        fit: The result of `fit` or `read_fit`.
        name: A key of `fit.traces`: `heritability` or `causal` under MCMC, or `bound` (the ELBO) under variational
            Bayes.

    Returns:
        A Matplotlib figure.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, variants=200, causal=2))
        >>> fit = betahat.fit(data.cohort, inference="vb")
        >>> betahat.plot_trace(fit, "bound")
        <Figure size ... with 1 Axes>
    """
    check_type("fit", fit, Fit)
    check_type("name", name, str)
    if name not in fit.traces:
        raise InputError(f"name: the fit has no trace {name!r}; it has {', '.join(fit.traces)}")
    chains = fit.traces[name]
    figure, axes = canvas("Iteration", _TRACE_LABELS.get(name, name), height=2.4, left=0.85)
    shown = np.unique(np.linspace(0, chains.shape[1] - 1, _TRACE_POINTS).astype(int))
    for number, chain in enumerate(chains):
        axes.plot(shown + 1, chain[shown], color=SERIES[number % len(SERIES)], lw=0.7 + 0.7 / len(chains))
    if burn_in := fit.diagnostics.get("burn_in"):
        axes.axvspan(0, burn_in, color=GREY, alpha=0.15, lw=0)
    axes.locator_params(axis="x", integer=True)
    axes.ticklabel_format(useOffset=False, scilimits=(-4, 8))
    return figure
