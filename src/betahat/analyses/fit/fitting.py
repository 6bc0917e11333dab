"""This module runs a fit from start to end.

`inputs` lines the evidence up, `solve` makes a model of it and finds the posterior, and `summarise` makes the `Fit`.
The first step is a function of its own, so that a caller can free the data as they were read before the chains start.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from betahat.analyses.check.ld_agreement import Check
from betahat.analyses.check.ld_agreement import check as check_study
from betahat.analyses.fit.annotation_coefficients import annotated, with_coefficients
from betahat.analyses.fit.inputs import FitInputs, prepare_inputs
from betahat.analyses.fit.options import FitOptions, Method
from betahat.analyses.fit.results import Fit
from betahat.analyses.fit.solve import ModelBuilder, solve
from betahat.analyses.fit.study_selection import select_studies
from betahat.analyses.fit.summarise import summarise
from betahat.analyses.fit.weight_draws import weight_draws
from betahat.data.annotations import Annotations
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.data.ld.reference import LD
from betahat.data.missing_codes import ZERO_IS_MISSING
from betahat.data.study import Study
from betahat.errors import InputError
from betahat.parallel import Workers, single_threaded_blas

_MOST_ORDINAL_VALUES = 50
_NOT_SELECTED = "Left out: it did not improve cross-validation."


def prepare(
    cohort: Cohort | None,
    studies: Sequence[Study],
    ld: LD | Genotypes | None,
    method: Method,
    workers: Workers,
    *,
    check: bool = False,
) -> FitInputs:
    """Line the evidence up, and perhaps check the studies. The result needs neither them nor the LD to be kept."""
    check_options_suit(cohort, studies, method.options)
    with single_threaded_blas():
        inputs = prepare_inputs(
            cohort,
            studies,
            ld,
            igess=method.is_igess,
            workers=workers,
            with_untyped=method.is_calibrated,
            link=method.link,
        )
        checks = _check_studies(inputs, studies, method, workers) if check and studies else ()
    return replace(inputs, reference=None, checks=checks)


def fit(inputs: FitInputs, method: Method, workers: Workers, annotations: Annotations | None = None) -> Fit:
    """Fit Bayesian multi-SNP regression to what `prepare` returned."""
    with single_threaded_blas():
        categories = annotations.at(inputs.variants) if annotations else None
        builder = ModelBuilder(inputs, method, workers)
        selection = None
        if method.options.select and inputs.cohort:
            selection = select_studies(builder, inputs.cohort, workers)
            builder.inputs = inputs.keeping_studies(selection.selected, _NOT_SELECTED)
        model = builder.full_model(workers)
        model, learnt = annotated(model, categories, workers) if categories else (model, None)
        del categories  # The chains can use its memory.
        posterior = solve(model, workers)
        result = summarise(model, posterior, workers)
        draws = weight_draws(model, posterior, workers)
    result = replace(result, selection=selection, checks=inputs.checks, draws=draws)
    return with_coefficients(result, learnt) if learnt else result


def _check_studies(inputs: FitInputs, studies: Sequence[Study], method: Method, workers: Workers) -> tuple[Check, ...]:
    """Check each study. It is compared with the LD only if the fit combines its signed effects with that LD."""
    unused = {verdict.name for verdict in inputs.verdicts if not verdict.used}

    def check_one(study: Study) -> Check:
        if method.is_igess or not study.signed or study.name in unused:
            return check_study(replace(study, ld=None))
        return check_study(study, inputs.reference, workers=workers.share(len(studies)))

    return tuple(workers.map(check_one, studies, "Checking studies"))


def check_options_suit(cohort: Cohort | None, studies: Sequence[Study], options: FitOptions) -> None:
    """Refuse options that do not suit the evidence."""
    if options.select and not (cohort and studies):
        raise InputError("selecting studies needs a cohort to cross-validate in, and studies to choose from")
    if options.link == "probit" and not (cohort and cohort.binary):
        raise InputError("link: probit needs a cohort with a case-control trait")
    if options.ordinal and not (cohort and len(np.unique(cohort.phenotype)) <= _MOST_ORDINAL_VALUES):
        raise InputError(f"ordinal: this needs a cohort whose trait has at most {_MOST_ORDINAL_VALUES} values")
    if options.ordinal and cohort and ZERO_IS_MISSING in cohort.genotypes.notes:
        raise InputError("ordinal: the trait's zeros were taken as missing; read it with read_cohort(ordinal=True)")
    is_case_control = cohort.binary if cohort else bool(studies and studies[0].effective_n)
    if options.prevalence is not None and not is_case_control:
        raise InputError(
            "prevalence: this needs a case-control cohort, or a first study whose cases and controls are given"
        )
