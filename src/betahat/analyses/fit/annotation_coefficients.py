"""This module learns a model's prior from annotations, and adds to a fit what was learnt."""

from dataclasses import replace
from typing import Any, NamedTuple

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


class Learnt(NamedTuple):
    """What a fit reports of its annotations: each one's coefficients by name, and sentences."""

    coefficients: list[dict[str, Any]]
    notes: list[str]


def annotated(model: Model, categories: Categories, workers: Workers) -> tuple[Model, Learnt]:
    """Return the model with a prior for each variant, and an account of the coefficients that give those priors."""

    def key() -> str:
        codes = [row.codes for row in categories.rows]
        return fingerprint("annotations", model.key(), categories.weights, *codes)

    means, draws = np.empty((2, 0)), np.empty((0, 2, 0))
    if categories.names:
        method = model.method
        most_sweeps = method.options.max_iterations
        means, draws = learn_coefficients(model.start(), categories, method.seed, workers, key, most_sweeps)
    return replace(model, variant_priors=variant_priors(categories, means)), _described(categories, means, draws)


def _described(categories: Categories, means: Floats, draws: Floats) -> Learnt:
    """Describe a and b, (2, annotations), with a note on each whose draws show that it is not 0."""
    notes = [] if categories.weights is None else [_WEIGHTS_NOTE]
    notes += [_LEARNT_NOTE] if categories.names else []
    described = []
    for k, (name, is_continuous) in enumerate(zip(categories.names, categories.is_continuous.tolist(), strict=True)):
        description = {"name": name, "continuous": is_continuous}
        cause = f"One standard deviation more of {name}" if is_continuous else f"Being in {name}"
        for row, (keys, multiplied) in enumerate(_COEFFICIENTS):
            mean = float(means[row, k])
            _, low, high = credible_interval(draws[:, row, k])
            description |= zip(keys, (mean, low, high), strict=True)
            if low > 0 or high < 0:
                notes.append(f"{cause} multiplies {multiplied} by {np.exp(mean):.2g}.")
        described.append(description)
    return Learnt(described, [*notes, *categories.notes])


def with_coefficients(fit: Fit, learnt: Learnt) -> Fit:
    """Return the fit with the coefficients among its parameters, and with the notes."""
    parameters = fit.parameters | {"annotations": learnt.coefficients}
    return replace(fit, parameters=parameters, notes=(*fit.notes, *learnt.notes))
