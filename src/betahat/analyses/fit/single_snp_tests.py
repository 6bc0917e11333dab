"""This module gives the single-SNP tests that a fit reports beside its PIPs, and from which it finds regions."""

import math

import numpy as np
import polars as pl

from betahat.analyses.calibration.relatives import has_relatives
from betahat.analyses.fit.solve import Model
from betahat.analyses.gwas.mixed import mixed_tests
from betahat.parallel import Workers
from betahat.stats.p_values import log_p_of


def single_snp_strength(model: Model, workers: Workers) -> pl.Series:
    """Return each variant's −log₁₀ p in the first source."""
    return -_log_p(model, workers) / math.log(10)


def _log_p(model: Model, workers: Workers) -> pl.Series:
    """A cohort with relatives has the mixed model of `gwas`. Any other has score tests, calibrated where need be."""
    source = model.evidence.cohort
    if not source:
        return model.studies[0].table["log_p"]
    mixed = model.inputs.mixed_log_p
    if not model.inputs.verdicts and has_relatives(source.cohort, workers):  # With studies, that is known already.
        mixed = mixed_tests(source.cohort, workers, log_odds=False).tests.log_p
    if mixed is not None:
        return pl.Series(np.where(source.scale > 0, np.nan_to_num(mixed), 0.0))
    calibrated = model.inputs.screening.log_p if model.inputs.screening else np.nan
    return pl.Series(np.where(np.isnan(calibrated), log_p_of(source.z), calibrated))
