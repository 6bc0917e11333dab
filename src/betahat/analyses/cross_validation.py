"""This module measures what summary statistics add to a cohort, by cross-validating models on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from betahat.analyses.fit import folds
from betahat.analyses.fit.fitting import check_options_suit
from betahat.analyses.fit.inputs import FitInputs, prepare_inputs
from betahat.analyses.fit.options import FitOptions, InferenceName, Method
from betahat.analyses.fit.solve import ModelBuilder, solve
from betahat.analyses.fit.study_verdicts import study_verdicts
from betahat.analyses.verdicts import StudyVerdict
from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.dropped import Dropped
from betahat.data.genotypes import Genotypes
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.display import Displayed
from betahat.inference.posterior import Posterior
from betahat.parallel import Workers, single_threaded_blas
from betahat.parallel.freezing import fingerprint
from betahat.stats.metrics import roc_curve

_THREADS_PER_FOLD = 2
"""A fold's two chains keep this many threads busy."""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """The cross-validated accuracy of several models in one cohort, as `cross_validate` returns it.

    The models are "cohort" (the cohort alone), "summary" (the studies alone), "igess" and "joint". Intervals are 95%,
    from a bootstrap of whole families.

    Attributes:
        trait: The name of the cohort's trait.
        people: The cohort's sample size.
        folds: The number of folds.
        metric: "auc" for a case-control trait, and otherwise "r", the correlation of score and trait.
        accuracy: A table with a row for each `model`: its accuracy `mean`, and the interval from `low` to `high`.
        differences: A table with a row for each pair of models: the accuracy of `model` minus that of `against`, as
            `mean`, `low` and `high`. These are paired, so they are much sharper than the accuracies' own intervals.
        studies: A verdict on each study, as in `Fit.studies`. Its `effect_correlation` is taken from the last fold.
        converged: Whether every fit converged.
        roc: For a case-control trait, a table of ROC curves: the model's `name`, `false_positive_rate` and
            `true_positive_rate`. Otherwise it is None.
        dropped: A table of what was left out: `kind`, `id`, `source` and `reason`.
        notes: Sentences on what was done about the trait's outliers and the variants that a few people decide.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=200, test_people=20, variants=100, causal=2))
        >>> comparison = betahat.cross_validate(data.cohort, inference="vb", options=betahat.FitOptions(folds=2))
        >>> comparison.accuracy.columns
        ['model', 'mean', 'low', 'high']
    """

    trait: str
    people: int
    folds: int
    metric: Literal["r", "auc"]
    accuracy: pl.DataFrame
    differences: pl.DataFrame
    studies: tuple[StudyVerdict, ...]
    converged: bool
    roc: pl.DataFrame | None
    dropped: Dropped
    notes: tuple[str, ...] = ()

    def _facts(self) -> dict[str, object]:
        accuracies = dict(self.accuracy.select("model", "mean").iter_rows())
        return {"trait": self.trait, "folds": self.folds, "metric": self.metric, **accuracies}

    def _main_table(self) -> pl.DataFrame:
        return self.accuracy


class _Predictions(NamedTuple):
    """Each model's polygenic score in held-out samples, and their trait. Both are standardised within each fold."""

    scores: dict[str, Floats]
    trait: Floats
    verdicts: tuple[StudyVerdict, ...]
    converged: bool


def cross_validate(
    cohort: Cohort,
    studies: Sequence[Study] = (),
    ld: LD | Genotypes | None = None,
    *,
    inference: InferenceName = "mcmc",
    seed: int = 0,
    options: FitOptions | None = None,
    workers: Workers | None = None,
) -> Comparison:
    """Compare the cohort alone, the studies alone, IGESS and the joint model. Each family stays in one fold.

    The cohort's samples are removed from any study that holds them, or may, before the folds are fitted. IGESS
    always uses variational Bayes, whatever `inference` says.
    """
    workers = workers or Workers()
    method = Method(inference=inference, seed=seed, options=options or FitOptions())
    check_options_suit(cohort, studies, method.options)
    with single_threaded_blas():
        inputs = prepare_inputs(cohort, studies, ld, igess=False, workers=workers, for_folds=True, link=method.link)
        cohort = inputs.cohort or cohort  # Repeated samples and errors have been left out of it.
        fold_of_sample = folds.assign_folds(cohort, method.options.folds, seed)
        predictions = _predict_held_out(inputs, method, fold_of_sample, workers)
    accuracy = _bootstrap_accuracy(predictions, cohort, seed)
    differences = {(later, first): accuracy[later] - accuracy[first] for first, later in combinations(accuracy, 2)}
    return Comparison(
        trait=cohort.trait,
        people=len(fold_of_sample),
        folds=method.options.folds,
        metric=folds.metric_name(cohort),
        accuracy=_interval_table({(name,): values for name, values in accuracy.items()}, ["model"]),
        differences=_interval_table(differences, ["model", "against"]),
        studies=predictions.verdicts,
        converged=predictions.converged,
        roc=_roc_curves(predictions) if cohort.binary else None,
        dropped=inputs.dropped,
        notes=cohort.notes,
    )


def _bootstrap_accuracy(predictions: _Predictions, cohort: Cohort, seed: int) -> dict[str, Floats]:
    """Return each model's accuracy in the whole cohort, followed by that in each resample of its families."""
    metric = folds.metric_name(cohort)
    resamples = [np.arange(len(predictions.trait)), *folds.family_resamples(folds.families(cohort), seed)]
    return {
        name: np.array([folds.accuracy(score[rows], predictions.trait[rows], metric) for rows in resamples])
        for name, score in predictions.scores.items()
    }


def _interval_table(bootstraps: Mapping[Any, Floats], key_columns: list[str]) -> pl.DataFrame:
    """Make a row for each key, whose first value is the estimate and whose others are from resamples."""
    rows = [(*key, values[0], *np.quantile(values[1:], (0.025, 0.975))) for key, values in bootstraps.items()]
    schema = dict.fromkeys(key_columns, pl.String) | dict.fromkeys(("mean", "low", "high"), pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def _roc_curves(predictions: _Predictions) -> pl.DataFrame:
    return pl.concat(
        roc_curve(score, predictions.trait).with_columns(name=pl.lit(name))
        for name, score in predictions.scores.items()
    )


def _standardised(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() or 1.0)


def _fit_studies_alone(builder: ModelBuilder, workers: Workers) -> Posterior | None:
    """Fit the studies without the cohort, for the effects of the largest signed one. With none, return None."""

    def signed_and_large_first(study: Study) -> tuple[bool, float]:
        return not study.signed, -study.table["n"].fill_null(0).to_numpy().max()

    studies = sorted(builder.inputs.studies, key=signed_and_large_first)
    if not (studies and studies[0].signed):
        return None
    return solve(builder.model(None, [study.name for study in studies]), workers)


def _predict_held_out(inputs: FitInputs, method: Method, fold_of_sample: Indices, workers: Workers) -> _Predictions:
    """Predict every sample from the models that were fitted without its fold."""
    cohort = inputs.cohort
    assert cohort is not None
    builder = ModelBuilder(inputs, method, workers)
    igess_builder = ModelBuilder(inputs, replace(method, model="igess", inference="vb"), workers)
    studies_alone = _fit_studies_alone(builder, workers)

    def predict_fold(number: int, workers: Workers) -> _Predictions:
        test = cohort.take_people(fold_of_sample == number)
        training = builder.cohort_source(cohort.take_people(fold_of_sample != number), workers)
        posteriors = {"cohort": solve(builder.model(training, []), workers)}
        if studies_alone:
            posteriors["summary"] = studies_alone
        verdicts = inputs.verdicts
        if inputs.studies:
            posteriors["igess"] = solve(igess_builder.model(training), workers)
            joint_model = builder.model(training)
            posteriors["joint"] = solve(joint_model, workers)
            verdicts = study_verdicts(joint_model, posteriors["joint"])
        scores = {name: folds.predict(each.mean[0], inputs, training.cohort, test) for name, each in posteriors.items()}
        return _Predictions(
            {name: _standardised(score) for name, score in scores.items()},
            test.phenotype if cohort.binary else _standardised(folds.outcome(test)),
            verdicts,
            all(posterior.converged for posterior in posteriors.values()),
        )

    def key() -> str:
        return fingerprint(
            "comparison", builder.key(cohort, workers), igess_builder.key(cohort, workers), fold_of_sample
        )

    workers = workers.holding(builder, igess_builder, inputs, cohort, studies_alone)
    numbers = range(method.options.folds)
    by_fold = list(
        workers.distribute(predict_fold, numbers, "Cross-validating", threads_each=_THREADS_PER_FOLD, key=key)
    )
    return _in_cohort_order(by_fold, fold_of_sample)


def _in_cohort_order(by_fold: list[_Predictions], fold_of_sample: Indices) -> _Predictions:
    order = np.argsort(np.argsort(fold_of_sample, kind="stable"))
    return _Predictions(
        {name: np.concatenate([fold.scores[name] for fold in by_fold])[order] for name in by_fold[0].scores},
        np.concatenate([fold.trait for fold in by_fold])[order],
        by_fold[-1].verdicts,
        all(fold.converged for fold in by_fold),
    )
