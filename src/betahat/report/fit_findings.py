"""What a fit found, in sentences that serve both the report and the terminal."""

import math

import polars as pl

from betahat.analyses.fit.results import LIABILITY_UNITS, Fit, Selection
from betahat.data.dropped import DropReason
from betahat.report.sentences import METRIC_NAMES, count

CONFIDENT_FDR = 0.05
"""A variant is counted as confident if its local false discovery rate is no more than this."""

_MODEL_NAMES = {
    "cohort": "Bayesian sparse regression",
    "rss": "Regression with summary statistics (RSS)",
    "joint": "The joint model",
    "igess": "IGESS",
}
_INFERENCE_NAMES = {"mcmc": "MCMC", "vb": "variational Bayes"}


def findings(fit: Fit) -> list[str]:
    """State the main results, the most important first."""
    return [
        _what_was_fitted(fit),
        *_heritability(fit),
        *_structure(fit),
        *_loci(fit),
        *_repeats(fit),
        *_studies(fit),
        *_selection(fit.selection),
        *fit.notes,
    ]


def cautions(fit: Fit) -> list[str]:
    """State what puts the findings in doubt."""
    if fit.converged:
        return []
    r_hat = max(fit.diagnostics.get("r_hat", math.nan), fit.diagnostics.get("pip_r_hat", 0))
    diagnostic = f" (R-hat {r_hat:.2f})" if math.isfinite(r_hat) else ""
    return [
        f"The fit did not converge in {count(fit.iterations, 'iteration')}{diagnostic}, so its results are not "
        "reliable. Run it again with a larger --max-iterations."
    ]


def set_name(fit: Fit) -> str:
    """Name the variants of a locus, as a credible set only if they are one."""
    return f"{100 * fit.coverage:g}% credible set" if fit.has_credible_sets else "candidate set"


def with_intervals(fit: Fit) -> str:
    """End a caption's sentence on estimates, which have intervals only under MCMC."""
    return ", with 95% intervals." if fit.inference == "mcmc" else "."


def first_source(fit: Fit) -> str:
    """Name the source whose effects the fit reports."""
    if fit.people:
        return "the cohort"
    return "the first study" if len(fit.studies) > 1 else "the study"


def strongest_first(fit: Fit) -> pl.DataFrame:
    """Sort the loci by probability. The confident ones tie, and are sorted by their lead variant's p-value."""
    leads = fit.variants.select("neg_log10_p", lead="id").filter(pl.col("lead").is_in(fit.loci["lead"].implode()))
    loci = fit.loci.join(leads.unique("lead", keep="first"), "lead", "left", maintain_order="left")
    keys = [
        pl.col("probability").clip(upper_bound=fit.coverage),
        pl.col("neg_log10_p").fill_nan(None),
        "probability",
    ]
    return loci.sort(keys, descending=True, nulls_last=True, maintain_order=True).drop("neg_log10_p")


def _what_was_fitted(fit: Fit) -> str:
    sources = []
    if fit.people:
        sources.append(f"a cohort of {fit.people:,}")
    if n_studies := sum(study.used for study in fit.studies):
        sources.append(count(n_studies, "study", "studies"))
    prior = "default" if fit.prior == "auto" else fit.prior.upper()
    ending = f"; it converged in {count(fit.iterations, 'iteration')}" if fit.converged else ""
    return (
        f"{_MODEL_NAMES[fit.model]} was fitted to {count(len(fit.variants), 'variant')} in {' and '.join(sources)}, "
        f"by {_INFERENCE_NAMES[fit.inference]} with the {prior} prior{ending}."
    )


def _heritability(fit: Fit) -> list[str]:
    if fit.units == LIABILITY_UNITS:
        scale = " on the sample's liability scale, with no correction for ascertainment"
    elif fit.binary or fit.liability_heritability:
        scale = " on the observed scale"
    else:
        scale = ""
    sentences = [f"The SNP heritability of {fit.trait} is {fit.heritability}{scale}."]
    if fit.liability_heritability:
        sentences.append(f"On the population's liability scale it is {fit.liability_heritability}.")
    total = fit.chromosomes["mean"].sum()
    if len(fit.chromosomes) > 2 and total > 0:
        chrom, largest = fit.chromosomes.select("chrom", "mean").row(fit.chromosomes["mean"].arg_max() or 0)
        sentences[-1] += f" Chromosome {chrom} contributes the most, {largest / total:.0%} of it."
    return sentences


def _structure(fit: Fit) -> list[str]:
    structure = fit.parameters.get("structure")
    if not structure:
        return []
    return [
        f"Population structure, on {count(structure['axes'], 'axis', 'axes')}, explains "
        f"{structure['trait_share']:.0%} of the trait's variance. The heritability and the loci are net of it. The "
        f"weights keep it, as {structure['score_share']:.0%} of the score's variance; to leave it out, give principal "
        "components as covariates."
    ]


def _repeats(fit: Fit) -> list[str]:
    n_repeats = int((fit.dropped["reason"] == DropReason.REPEATED.value).sum())
    if not n_repeats:
        return []
    subject = count(n_repeats, "sample was", "samples were")
    return [f"{subject} merged with another of the same genotypes, so that each genome counts once."]


def _loci(fit: Fit) -> list[str]:
    if fit.loci.is_empty():
        with_set = f" with a {set_name(fit)}" if fit.has_credible_sets else ""
        return [f"No signal could be narrowed to a locus{with_set}.", *_unresolved(fit)]
    return [f"{_loci_found(fit)} {_variants_found(fit)}", _strongest_locus(fit), *if_tagged(fit), *_unresolved(fit)]


def if_tagged(fit: Fit) -> list[str]:
    """Say that the loci may lack their causes, if the variants are only as dense as an array's."""
    if not fit.tagged:
        return []
    return ["The variants are only as dense as an array's, so a locus is a tagged signal and may lack its cause."]


def _unresolved(fit: Fit) -> list[str]:
    n_regions = 0 if fit.regions is None else fit.regions["unresolved"].count()
    if not n_regions:
        return []
    regions = count(n_regions, "region has", "regions have")
    return [f"{regions} an association with p < 5e-8 that no locus accounts for; see regions.tsv."]


def _loci_found(fit: Fit) -> str:
    n_loci = len(fit.loci)
    if not fit.has_credible_sets:
        return f"The fit found {count(n_loci, 'locus', 'loci')}."
    n_confident = int((fit.loci["probability"] >= fit.coverage).sum())
    if n_confident == 0:
        which = "none with"
    elif n_confident < n_loci:
        which = f"{n_confident:,} with"
    else:
        which = "each with" if n_loci > 1 else "with"
    return (
        f"The fit found {count(n_loci, 'locus', 'loci')}, {which} a probability of {fit.coverage:g} or more of "
        f"{'tagging' if fit.tagged else 'holding'} a causal variant."
    )


def _variants_found(fit: Fit) -> str:
    n_confident = int((fit.variants["fdr"] <= CONFIDENT_FDR).sum())
    subject = count(n_confident, "variant has", "variants have") if n_confident else "No single variant has"
    return f"{subject} a local false discovery rate (1 − PIP) of {CONFIDENT_FDR} or less."


def _strongest_locus(fit: Fit) -> str:
    locus = strongest_first(fit).row(0, named=True)
    asides = []
    if locus["chrom"] and locus["start"]:
        end = f"–{locus['end']:,}" if locus["end"] > locus["start"] else ""
        asides.append(f"at {locus['chrom']}:{locus['start']:,}{end}")
    if locus.get("nearest_gene"):
        asides.append(f"near {locus['nearest_gene']}")
    where = f", {' '.join(asides)}," if asides else ""
    return (
        f"The strongest locus{where} is led by {locus['lead']}, with a posterior inclusion probability (PIP) of "
        f"{locus['lead_pip']:.2f} in a {set_name(fit)} of {count(locus['size'], 'variant')}."
    )


def _studies(fit: Fit) -> list[str]:
    used = [study for study in fit.studies if study.used]
    sentences = []
    correlations = [
        f"{study.effect_correlation.mean:.2f} for {study.name}" for study in used if study.effect_correlation
    ]
    if correlations:
        sentences.append(f"The correlation of effects with those in {first_source(fit)} is {', '.join(correlations)}.")
    for study in used:
        if study.overlap_with:
            others = " and ".join("the cohort" if other == "cohort" else other for other in study.overlap_with)
            sentences.append(f"Study {study.name} shares people with {others}; they were counted once.")
    if unused := [study.name for study in fit.studies if not study.used]:
        sentences.append(f"{count(len(unused), 'study was', 'studies were')} left out: {', '.join(unused)}.")
    return sentences


def _selection(selection: Selection | None) -> list[str]:
    if selection is None:
        return []
    sentences = [f"Stepwise selection chose {', '.join(selection.selected) or 'no study'}."]
    if selection.outer:
        metric = METRIC_NAMES[selection.metric]
        sentences.append(f"In people held out of the selection, the score's {metric} is {selection.outer}.")
    return sentences
