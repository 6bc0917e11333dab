"""This module turns the name of a prior into a `Prior`, and decides where in it each chain starts.

It is the only place that reads that name. Later steps tell priors apart by their types.
"""

from collections.abc import Sequence

import numpy as np

from betahat.analyses.fit.options import Method
from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.study import Study
from betahat.errors import InputError
from betahat.model.evidence import kinship
from betahat.model.evidence.likelihood import Evidence
from betahat.model.priors import scale_mixture
from betahat.model.priors.ash import AshPrior, ash_grid
from betahat.model.priors.bslmm import BslmmPrior
from betahat.model.priors.default import DefaultPrior
from betahat.model.priors.effect_sizes import EffectShare, effect_sizes, least_size
from betahat.model.priors.frequency import POWER, FrequencyDependence, relative_prior_sd
from betahat.model.priors.joint import JointPrior
from betahat.model.priors.joint_components import UNSEEN, VISIBLE_SIGNAL, components_of
from betahat.model.priors.joint_parameters import SourceDesign
from betahat.model.priors.prior import STARTING_PI, Prior
from betahat.model.priors.thin_background import MOST_SIGNAL, ThinBackground

_BSLMM_STARTING_PI = 0.01
"""BVSR and BSLMM usually start with this share of the variants having an effect."""
_BSLMM_STARTING_H = 0.5
"""Their h starts here for a cohort, and no higher for a study."""
_BSLMM_STARTING_SIGNAL = 10
"""For a study, h starts where n × an effect's variance is this."""
_ABOVE_BACKGROUND = 4 * MOST_SIGNAL
"""Beside a sampled background, n × the least effect variance is this. Were it closer, the two would mix slowly."""
_N_PRIVATE_SIZES = 4
"""In the joint model, the effects that only one source has come in this many sizes."""
_PRIVATE_CONCENTRATION = 0.2
"""This is the prior concentration on the share of such effects."""
_PRIVATE_RARITY = 10
"""They start this many times rarer than shared effects."""
_JOINT_BVSR_SIGNAL = 24.0
"""Under the joint BVSR prior, the one effect variance starts at this over the largest source's n."""


def check_prior_suits(method: Method, n_sources: int) -> None:
    """Refuse a prior that has no form for this many sources."""
    if n_sources > 1 and not method.is_igess and method.prior not in ("auto", "bvsr"):
        raise InputError(f"prior: the joint model takes auto or bvsr; {method.prior} is for a single source")


def has_background(method: Method) -> bool:
    """Say whether the method gives a trait a polygenic background beside its detectable effects."""
    return method.is_default and method.uses_mcmc


def integrates_background(method: Method, cohort: Cohort) -> bool:
    """Say whether this cohort's background is integrated out through its kinship, rather than sampled.

    With fewer variants than samples, each variant's background would be large enough to hide a detectable effect.
    """
    n_samples, n_variants = cohort.genotypes.shape
    return has_background(method) and n_samples <= min(kinship.MOST_PEOPLE, n_variants)


def choose_prior_sd(method: Method, log_variance: Floats) -> Floats:
    """Return what multiplies each standardised effect's prior sd: the genotype's sd to some power.

    At power 0 effects are alike per standard deviation of genotype, and at 1 they are alike per allele.
    """
    if method.is_default:
        return relative_prior_sd(log_variance, POWER)
    if method.is_igess and method.options.standardise:
        return relative_prior_sd(log_variance, 0.0)
    per_allele = relative_prior_sd(log_variance, 1.0)
    # With a mean square of 1, the prior's h is the variance that it expects to explain.
    return per_allele / np.sqrt(np.mean(per_allele**2))


def choose_prior(
    evidence: Evidence,
    studies: Sequence[Study],
    method: Method,
    log_variance: Floats,
    pi_factor: float,
) -> Prior:
    """Return the prior, started at `pi_factor` times the usual number of effects."""
    n_samples = evidence.n_samples[0]
    pi = STARTING_PI * pi_factor
    with_background = has_background(method)
    if len(evidence.sources) > 1:
        return _joint_prior(evidence, studies, method, log_variance, pi, with_background=with_background)
    if with_background:
        return _default_prior(evidence, log_variance, pi)
    if method.is_default:
        return scale_mixture.ScaleMixturePrior(n_samples, None if evidence.has_kinship else log_variance, pi=pi)
    if method.prior == "ash":
        return AshPrior(ash_grid(evidence), n_samples / pi_factor)
    return _bslmm_prior(evidence, pi_factor, polygenic=method.prior == "bslmm")


def _default_prior(evidence: Evidence, log_variance: Floats, pi: float) -> DefaultPrior:
    n_samples = evidence.n_samples[0]
    n_variants = len(log_variance)
    largest = evidence.largest_effects[0]
    share = EffectShare(n_samples * evidence.sources[0].information, n_variants, pi)
    if evidence.has_kinship:  # The kinship is the background, and has the dependence on frequency built in.
        return DefaultPrior(effect_sizes(least_size(n_samples, n_variants), largest), share)
    sizes = effect_sizes(_ABOVE_BACKGROUND / n_samples, largest)
    thin = ThinBackground.of(1, n_samples, evidence.sources, evidence)
    return DefaultPrior(sizes, share, thin, FrequencyDependence(log_variance))


def _bslmm_prior(evidence: Evidence, pi_factor: float, *, polygenic: bool) -> BslmmPrior:
    """Return BSLMM or, without its polygenic part, BVSR. It starts with from one variant to half of them causal."""
    n_variants = evidence.z.shape[1]
    pi = min(max(_BSLMM_STARTING_PI * pi_factor, 1 / n_variants), 0.5)
    h = _BSLMM_STARTING_H
    if not evidence.cohort:
        h = min(h, _BSLMM_STARTING_SIGNAL * pi * n_variants / evidence.n_samples[0])
    return BslmmPrior(n_variants, polygenic=polygenic, h=h, pi=pi)


def _source_designs(evidence: Evidence, studies: Sequence[Study]) -> list[SourceDesign]:
    designs = [SourceDesign(evidence.n_samples[0])] if evidence.cohort else []
    for n_samples, study in zip(evidence.n_samples[len(designs) :], studies, strict=True):
        designs.append(SourceDesign(n_samples, study.signed, study.table["n"].count() > 0))
    return designs


def _joint_prior(
    evidence: Evidence,
    studies: Sequence[Study],
    method: Method,
    log_variance: Floats,
    pi: float,
    *,
    with_background: bool,
) -> JointPrior:
    """Return the prior for several sources, whose effects are shared or are private to one source."""
    n_samples = evidence.n_samples
    n_variants = evidence.z.shape[1]
    largest = evidence.largest_effects
    designs = _source_designs(evidence, studies)
    # With two sources, the second's private effects are already those of the component for "studies only".
    with_private = range(1 if len(designs) == 2 else len(designs))
    n_pooled = float(n_samples @ evidence.coverage)
    n_effective = n_samples * [source.information for source in evidence.sources]
    shares = [EffectShare(n_pooled, n_variants, pi)]
    for source_index in with_private:
        shares.append(EffectShare(n_effective[source_index], n_variants, pi / _PRIVATE_RARITY, _PRIVATE_CONCENTRATION))

    if method.prior == "bvsr":
        size = np.array([_JOINT_BVSR_SIGNAL / n_samples.max()])
        return JointPrior(designs, components_of(size, [size for _ in with_private], [], 0), shares, learns_scale=True)

    private_sizes = [
        effect_sizes(least_size(n_samples[source_index], n_variants), largest[source_index], _N_PRIVATE_SIZES)
        for source_index in with_private
    ]
    if not with_background:
        shared_sizes = effect_sizes(scale_mixture.LEAST_SIGNAL / n_pooled, largest.max())
        return JointPrior(designs, components_of(shared_sizes, private_sizes, [], 0), shares)

    least_shared_size = _ABOVE_BACKGROUND / n_pooled
    backgrounds = {UNSEEN: ThinBackground.of(1, n_pooled, evidence.sources, evidence)}
    if evidence.has_kinship:
        least_shared_size = min(least_shared_size, least_size(n_samples[0], n_variants))
    else:  # Then the first source's own background is sampled too, and its private effects lie above that.
        backgrounds[0] = ThinBackground.of(2, n_samples[0], evidence.sources[:1], evidence)
        private_sizes[0] = effect_sizes(_ABOVE_BACKGROUND / n_samples[0], largest[0], _N_PRIVATE_SIZES)
    shared_sizes = effect_sizes(least_shared_size, largest.max())
    components = components_of(shared_sizes, private_sizes, list(backgrounds), VISIBLE_SIGNAL / n_samples[0])
    frequency = None if evidence.has_kinship else FrequencyDependence(log_variance)
    return JointPrior(designs, components, shares, list(backgrounds.values()), frequency=frequency)
