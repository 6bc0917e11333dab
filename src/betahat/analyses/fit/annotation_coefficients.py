"""This module learns a model's prior from annotations, and adds to a fit what was learnt."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.analyses.fit.results import Fit
from betahat.analyses.fit.solve import Model
from betahat.arrays import Floats
from betahat.data.categories import Categories
from betahat.inference.annotation_learning import learn_coefficients, variant_priors
from betahat.inference.posterior import credible_interval
from betahat.parallel import Workers
from betahat.parallel.freezing import fingerprint

_LEARNT_NOTE = "The prior was learnt from annotations, so each variant's PIP and Bayes factor include what those say."
_WEIGHTS_NOTE = "Prior weights were given, so each variant's PIP and Bayes factor include what those say."
_COEFFICIENTS = (
    (("log_odds", "low", "high"), "a variant's prior odds of an effect"),
    (("log_size", "size_low", "size_high"), "the prior variance of an effect"),
)
"""For a and b: the names of the mean and the interval's ends, and what the coefficient's exponential multiplies."""


class Coefficients(NamedTuple):
    """The posterior mean of each annotation's a and b, (2, annotations); and draws of them, along a first axis."""

    mean: Floats
    draws: Floats


def annotated(model: Model, categories: Categories, workers: Workers) -> tuple[Model, Coefficients]:
    """Return the model with a prior for each variant, and the coefficients that give those priors."""

    def key() -> str:
        codes = [row.codes for row in categories.rows]
        return fingerprint("annotations", model.key(), categories.weights, *codes)

    coefficients = Coefficients(np.empty((2, 0)), np.empty((0, 2, 0)))
    if categories.names:
        seed, most_sweeps = model.method.seed, model.method.options.max_iterations
        coefficients = Coefficients(*learn_coefficients(model.start(), categories, seed, workers, key, most_sweeps))
    return replace(model, variant_priors=variant_priors(categories, coefficients.mean)), coefficients


def with_coefficients(fit: Fit, categories: Categories, coefficients: Coefficients) -> Fit:
    """Return the fit with the coefficients among its parameters, and a note on each that is clearly not 0."""
    notes = [] if categories.weights is None else [_WEIGHTS_NOTE]
    notes += [_LEARNT_NOTE] if categories.names else []
    described = []
    for k, (name, is_continuous) in enumerate(zip(categories.names, categories.is_continuous.tolist(), strict=True)):
        description = {"name": name, "continuous": is_continuous}
        cause = f"One standard deviation more of {name}" if is_continuous else f"Being in {name}"
        for row, (keys, multiplied) in enumerate(_COEFFICIENTS):
            mean = float(coefficients.mean[row, k])
            _, low, high = credible_interval(coefficients.draws[:, row, k])
            description |= zip(keys, (mean, low, high), strict=True)
            if low > 0 or high < 0:
                notes.append(f"{cause} multiplies {multiplied} by {np.exp(mean):.2g}.")
        described.append(description)
    parameters = fit.parameters | {"annotations": described}
    return replace(fit, parameters=parameters, notes=(*fit.notes, *notes, *categories.notes))
