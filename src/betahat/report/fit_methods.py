"""What a fit was made from and how, in sentences that a user can put in a paper."""

from betahat.analyses.fit.results import LIABILITY_UNITS, Fit
from betahat.report.fit_findings import set_name
from betahat.report.sentences import PROGRAM, count, listed

_MODELS = {
    "cohort": "Bayesian sparse regression of the trait on the genotypes",
    "rss": "Bayesian regression with summary statistics (Zhu and Stephens 2017)",
    "joint": "a joint Bayesian regression that learns how far the sources share their effects, with the likelihood of "
    "regression with summary statistics (Zhu and Stephens 2017) for each study",
    "igess": "IGESS (Dai et al. 2017), in which the studies' p-values set each variant's prior odds of an effect",
}
_PRIORS = {
    "auto": "a mixture of a point mass at zero and several normal distributions, with learnt weights",
    "bvsr": "a spike and slab (Guan and Stephens 2011)",
    "bslmm": "that of the Bayesian sparse linear mixed model (Zhou et al. 2013)",
    "ash": "a mixture of normal distributions on a fixed grid of variances (Stephens 2017)",
}


def data_sentences(fit: Fit) -> list[str]:
    """State the samples, covariates, studies and LD that the fit used."""
    sentences = []
    data = fit.data
    if fit.people:
        controls = f" ({data.cases:,} cases and {fit.people - data.cases:,} controls)" if data and data.cases else ""
        sentences.append(f"The cohort had {fit.people:,} samples{controls} after exclusions.")
        if data:
            covariates = listed(data.covariates)
            sentences.append(
                f"The analysis was adjusted for {covariates}." if covariates else "No covariate was given."
            )
    if studies := [_study(fit, study.name) for study in fit.studies if study.used]:
        sentences.append(f"Summary statistics came from {listed(studies)}.")
    if data and data.ld_people:
        sentences.append(f"LD for the summary statistics was estimated in {data.ld_people:,} samples.")
    if "weight" in fit.variants and (n_untyped := fit.variants["weight"].null_count()):
        untyped = count(n_untyped, "variant", "variants")
        lacking = "the cohort" if fit.people else "the summary statistics"
        sentences.append(f"The fit also included {untyped} of the LD reference that {lacking} lacked.")
    if fit.build:
        sentences.append(f"Positions are on {fit.build}.")
    return sentences


def _study(fit: Fit, name: str) -> str:
    if not (fit.data and name in fit.data.study_sizes):
        return name
    kind = "median effective n" if name in fit.data.effective_sizes else "median n"
    return f"{name} ({kind} = {fit.data.study_sizes[name]:,})"


def methods(fit: Fit, has_ld_score_regression: bool) -> str:
    """Write the paragraph of methods. It mentions only what this fit did."""
    sentences = [
        f"Using {PROGRAM}, we estimated the effects of {count(len(fit.variants), 'variant')} on {fit.trait} "
        f"together, by {_MODELS[fit.model]}.",
        *data_sentences(fit),
        *_adjustments(fit),
        _prior_sentence(fit),
        inference_sentence(fit),
        _loci_sentence(fit),
        "SNP heritability was the share of the trait's variance that the fitted effects explain.",
    ]
    if fit.liability_heritability:
        sentences.append("It was also converted to the liability scale.")
    if has_ld_score_regression:
        sentences.append("It was compared with the estimate of LD score regression (Bulik-Sullivan et al. 2015a).")
    return " ".join(sentences)


def _adjustments(fit: Fit) -> list[str]:
    sentences = []
    if fit.units == LIABILITY_UNITS:
        sentences.append("Case status was modelled with a probit link.")
    if structure := fit.parameters.get("structure"):
        axes = count(structure["axes"], "axis", "axes")
        sentences.append(f"Loci and heritability were estimated net of {axes} of population structure.")
    if any(study.used and study.overlap_with for study in fit.studies):
        sentences.append("Samples that several sources shared were counted once.")
    if fit.selection:
        sentences.append("The studies were chosen by forward selection, with cross-validation in the cohort.")
    return sentences


def _prior_sentence(fit: Fit) -> str:
    background = ", on top of a polygenic background" if (fit.prior, fit.inference) == ("auto", "mcmc") else ""
    return f"The prior on effects was {_PRIORS[fit.prior]}{background}."


def inference_sentence(fit: Fit) -> str:
    """Say how the posterior was computed."""
    ending = "" if fit.converged else ", without converging"
    iterations = count(fit.iterations, "iteration")
    if fit.inference == "vb":
        method = "variational Bayes (Carbonetto and Stephens 2012)"
        return f"The posterior was approximated by {method} in {iterations}{ending}."
    chains = count(int(fit.diagnostics.get("chains", 1)), "chain")
    burn_in = f", of which {int(fit.diagnostics['burn_in']):,} were burn-in" if "burn_in" in fit.diagnostics else ""
    return f"The posterior was sampled by Markov chain Monte Carlo, in {chains} of {iterations}{burn_in}{ending}."


def _loci_sentence(fit: Fit) -> str:
    if not fit.has_credible_sets:
        return "Each locus was a group of correlated variants that carried a signal. These are not credible sets."
    return (
        f"Each locus was reported as a {set_name(fit)}: a group of correlated variants of which at least one had an "
        "effect in that share of the posterior draws."
    )
