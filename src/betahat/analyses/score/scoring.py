"""Polygenic scores from weights and genotypes. A sample's score does not depend on who else is scored with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl

from betahat.analyses.fit.results import Fit
from betahat.analyses.held_out import MOST_VARIANTS, Training
from betahat.analyses.score.ancestry import Ancestry
from betahat.analyses.score.intervals import half_widths
from betahat.analyses.score.matching import Absent, MatchedScore, match_score, variances
from betahat.analyses.score.projection import FEWEST_MARKERS, FEWEST_MEMBERS, candidate_markers, project
from betahat.analyses.score.sums import MEAN_CONTRIBUTION, Sums, centred_sums, sums_by_chromosome
from betahat.arrays import Floats, evenly
from betahat.data.dropped import Dropped
from betahat.data.genotypes import Genotypes
from betahat.data.variants import VARIANT_SCHEMA
from betahat.data.weight_draws import are_draws_of
from betahat.data.weights import Risk, Weights, weights_of_fit
from betahat.display import Displayed
from betahat.errors import InputError
from betahat.parallel import Workers
from betahat.stats.liability import check_prevalence
from betahat.stats.metrics import share_below

Scorable: TypeAlias = Weights | Fit | pl.DataFrame

MIN_MATCHED = 0.75
"""By default, a score is refused unless its matched variants hold this share of its variance."""
_WELL_CALLED = 0.9
_COLUMNS = (
    *("FID", "IID", "score", "z", "percentile", "name", "risk", "called"),
    *("score_low", "score_high", "predicted", "group", "far"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Displayed):
    """Each sample's polygenic scores, as `score` returns them.

    Attributes:
        table: A row for each score and sample, with the columns `FID`, `IID`, `score`, `z`, `percentile`, `name` (of
            the score), `risk` if there is a prevalence, and `called`, the share of the matched variants at which the
            sample has a call. A sample with no calls has a null score. `z` and `percentile` are relative to the
            reference panel, or without one to the samples scored. With a panel they are adjusted for ancestry, and
            the columns of `ancestry` come last. An MCMC fit adds `score_low` and `score_high`, the ends of a
            95% credible interval. A fit to a cohort adds `predicted`, the trait in its own units.
        coverage: A row for each score, with the columns `name`, `variants` (the file's rows), `matched` (in the
            genotypes) and `variance_matched`, the share of the score's variance that the matched variants hold.
        dropped: The weights that were not used, each with its reason.
        notes: Sentences on how each score's variants were matched.
        trainings: For each score that was fitted to a cohort, the allele frequencies by which `evaluate` knows it.
        ancestry: With a reference panel, a row for each sample: `FID`, `IID`, the most similar `group` if the panel
            has groups, whether it is `far` from everyone in the panel, and its principal components, from `PC1`.

    Examples:
        >>> import betahat
        >>> data = betahat.simulate(betahat.Design(people=50, variants=100, causal=5, studies=()))
        >>> betahat.score(data.cohort.genotypes, data.truth).table.columns
        ['FID', 'IID', 'score', 'z', 'percentile', 'name', 'called']
    """

    table: pl.DataFrame
    coverage: pl.DataFrame
    dropped: Dropped
    notes: tuple[str, ...]
    trainings: tuple[Training, ...] = ()
    ancestry: pl.DataFrame | None = None

    def by_name(self) -> dict[str, Floats]:
        """Give the scores in the form that `evaluate` takes.

        Returns:
            An array for each score's name, in the genotypes' order of samples.

        Examples:
            >>> import betahat
            >>> data = betahat.simulate(betahat.Design(people=50, variants=100, causal=5, studies=()))
            >>> betahat.score(data.cohort.genotypes, data.truth).by_name()["score"].shape
            (50,)
        """
        return {part["name"][0]: part["score"].to_numpy() for part in self.table.partition_by("name")}

    def _facts(self) -> dict[str, object]:
        return {
            "scores": len(self.coverage),
            "people": len(self.table) // len(self.coverage),
            "variance_matched": self.coverage["variance_matched"].min(),
        }

    def _main_table(self) -> pl.DataFrame:
        return self.coverage


def score(
    genotypes: Genotypes,
    weights: Scorable | Sequence[Scorable],
    *,
    reference: Genotypes | None = None,
    groups: pl.Series | None = None,
    markers: Weights | None = None,
    prevalence: float | None = None,
    min_matched: float = MIN_MATCHED,
    absent: Absent | None = None,
    intervals: bool = True,
    workers: Workers | None = None,
) -> Scores:
    """Sum any number of scores in one pass over the genotypes.

    A missing call or an absent variant counts at its training frequency, or failing that at the `reference` panel's.
    With neither it adds nothing. A score is refused if its matched variants hold less than `min_matched` of its
    variance. `groups` has a label for each member of the panel, and `markers` are its `candidate_markers`.
    """
    workers = workers or Workers()
    all_weights = as_weights(weights)
    if prevalence is not None:
        check_prevalence(prevalence)
        if all(each.risk is None for each in all_weights):
            raise InputError(
                f"{all_weights[0].source}: absolute risks need the folder of a fit to a case-control cohort; "
                "leave out the prevalence"
            )
    absent_is_reference = absent == "reference"
    if absent_is_reference and not genotypes.other_is_reference:
        raise InputError(f"{genotypes.name}: does not say which allele is REF; give the VCF or BCF file itself")
    scores = workers.map(lambda each: match_score(each, genotypes, reference, min_matched, absent), all_weights)
    sums = centred_sums(genotypes, scores, [each.in_genotypes for each in scores], absent_is_reference, workers)
    ancestry = None
    if reference is not None:
        places = project(genotypes, reference, markers or candidate_markers(reference), absent_is_reference, workers)
        ancestry = places and Ancestry(*places)
    placed = genotypes.people.select("FID", "IID").hstack(ancestry.table(groups)) if ancestry else None

    tables = []
    for each, own in zip(scores, sums, strict=True):
        half_width = None
        if intervals and (draws := _draws(each.weights)) is not None:
            half_width = half_widths(genotypes, each, draws, own, absent_is_reference, workers)
        standing = _standing(each, own, reference, ancestry, workers)
        table = _score_table(genotypes, each, own, standing, half_width, prevalence)
        tables.append(table if placed is None else table.hstack(placed.drop("FID", "IID")))
    coverage = [
        (each.weights.name, each.weights.n_rows, len(each.in_genotypes.terms), each.variance_matched) for each in scores
    ]
    notes = [
        f"{each.weights.name}: {note}"
        for each, own in zip(scores, sums, strict=True)
        for note in (*each.notes, *_call_notes(own.called), *_interval_notes(each.weights))
    ]
    if reference is not None:
        notes += [f"{reference.name}: {note}" for note in _ancestry_notes(ancestry, placed)]
    table = pl.concat(tables, how="diagonal")
    return Scores(
        table=table.select(*(name for name in _COLUMNS if name in table), r"^PC\d+$"),
        coverage=pl.DataFrame(coverage, schema=["name", "variants", "matched", "variance_matched"], orient="row"),
        dropped=pl.concat([each.dropped for each in scores]),
        notes=tuple(notes),
        trainings=tuple(_training(each, genotypes) for each in scores if each.weights.training_samples),
        ancestry=placed,
    )


def _training(matched: MatchedScore, genotypes: Genotypes) -> Training:
    """Put some of a score's training frequencies on the variants and alleles that the genotypes count."""
    weights = matched.weights
    terms = matched.in_genotypes.terms.drop_nulls("variant").filter(pl.col("slope") != 0)
    terms = terms[evenly(len(terms), MOST_VARIANTS)]
    frequency = (weights.table["frequency"].gather(terms["weight"]) - terms["base"] / 2) / terms["slope"]
    variants = genotypes.variants[terms["variant"]].select(*VARIANT_SCHEMA, frequency=frequency)
    return Training(weights.source or weights.name, weights.training_samples or 0, variants.drop_nulls("frequency"))


def _call_notes(called: Floats) -> list[str]:
    notes = []
    if n_uncalled := np.count_nonzero(called == 0):
        notes.append(f"People with no calls, and so no score: {n_uncalled:,}.")
    if n_sparse := np.count_nonzero((called > 0) & (called < _WELL_CALLED)):
        notes.append(f"People with calls at under {_WELL_CALLED:.0%} of the variants: {n_sparse:,}; see `called`.")
    return notes


def _draws(weights: Weights) -> pl.DataFrame | None:
    return weights.draws if weights.draws is not None and are_draws_of(weights.draws, weights.table["beta"]) else None


def _interval_notes(weights: Weights) -> list[str]:
    is_stale = weights.draws is not None and _draws(weights) is None
    return ["The weights have changed since the fit, so its draws give no intervals."] if is_stale else []


def _ancestry_notes(ancestry: Ancestry | None, placed: pl.DataFrame | None) -> list[str]:
    if ancestry is None or placed is None:
        return [
            f"z and percentile are NOT adjusted for ancestry. That needs {FEWEST_MEMBERS} people in the panel, "
            f"and {FEWEST_MARKERS} common SNPs that the genotypes have too."
        ]
    markers = f"{ancestry.members.n_called.max():,.0f} markers"
    notes = [f"z and percentile are adjusted for ancestry, by {ancestry.n_components} components of {markers}."]
    if not ancestry.n_components:
        notes = [f"Its {markers} show no structure that spans the genome, so z and percentile are not adjusted."]
    if n_far := placed["far"].sum():
        notes.append(f"People far from everyone in it, whose z and percentile are unreliable: {n_far:,}; see `far`.")
    return notes


def _standing(
    matched: MatchedScore, sums: Sums, panel: Genotypes | None, ancestry: Ancestry | None, workers: Workers
) -> tuple[Floats, Floats] | None:
    """Return the samples' z and that of the reference's members, or None if the score does not vary among those.

    A missing call counts at the training frequency, which draws a score towards the training ancestry's. So against
    a panel with structure, a sum over the share c of the variants is divided by c. If the variants' own variances sum
    to v, that adds v(1 − c)/c to its variance.
    """
    reference, parts = (sums, sums.centred) if panel is None else sums_by_chromosome(panel, matched, workers)
    among = reference.centred[~np.isnan(reference.centred)]
    if len(among) < 2 or np.ptp(among) == 0:
        return None
    if not (ancestry and ancestry.n_components):
        return (sums.centred - among.mean()) / among.std(ddof=1), (among - among.mean()) / among.std(ddof=1)
    mean, variance, members = ancestry.expected((parts / np.where(reference.called > 0, reference.called, np.nan)).T)
    called = np.where((sums.called > 0) & (ancestry.samples.n_called > 0), sums.called, np.nan)
    unlinked = variances(matched.table)[matched.in_genotypes.terms["weight"]].sum()
    return (sums.centred / called - mean) / np.sqrt(variance + unlinked * (1 - called) / called), members


def _score_table(
    genotypes: Genotypes,
    matched: MatchedScore,
    sums: Sums,
    standing: tuple[Floats, Floats] | None,
    half_width: Floats | None,
    prevalence: float | None,
) -> pl.DataFrame:
    """Make one score's rows of `Scores.table`."""
    centred = sums.centred
    undefined = pl.lit(None, pl.Float64)
    table = genotypes.people.select("FID", "IID").with_columns(
        score=centred + matched.table.select(MEAN_CONTRIBUTION.sum()).item() + matched.weights.constant,
        z=pl.Series(standing[0], nan_to_null=True) if standing else undefined,
        percentile=(100 * share_below(*standing)).round(10) if standing else undefined,
        name=pl.lit(matched.weights.name),
    )
    table = table.with_columns(percentile=pl.when(pl.col("z").is_not_null()).then("percentile"))
    if half_width is not None:
        table = table.with_columns(score_low=pl.col("score") - half_width, score_high=pl.col("score") + half_width)
    if (predicted := _predicted(centred, matched.weights)) is not None:
        table = table.with_columns(predicted=predicted)
    if prevalence is not None:
        risk = matched.weights.risk
        table = table.with_columns(risk=_absolute_risk(centred, risk, prevalence) if risk else undefined)
    only_if_called = pl.when(pl.Series(sums.called > 0)).then(pl.col(pl.Float64)).name.keep()
    return table.with_columns(only_if_called).with_columns(called=sums.called)


def as_weights(given: Scorable | Sequence[Scorable]) -> list[Weights]:
    """Turn each fit or frame into `Weights`, and refuse two scores of one name."""
    items = list(given) if isinstance(given, Sequence) else [given]
    if not items or not all(isinstance(item, Weights | Fit | pl.DataFrame) for item in items):
        raise InputError("weights: expected Weights, a Fit or a Polars frame; open files with read_weights")
    scores = []
    for number, item in enumerate(items, 1):
        name = f"score{number}" if len(items) > 1 else "score"
        if isinstance(item, Fit):
            weights = weights_of_fit(item.variants, name, item.parameters)
            scores.append(replace(weights, build=item.build, training_samples=item.people, draws=item.draws))
        elif isinstance(item, pl.DataFrame):
            scores.append(Weights.of(item, name=name))
        else:
            scores.append(item)
    name, uses = Counter(each.name for each in scores).most_common(1)[0]
    if uses > 1:
        sources = " and ".join(each.source for each in scores if each.name == name)
        raise InputError(f"{sources}: both scores are named {name}; rename one")
    return scores


def _predicted(centred: Floats, weights: Weights) -> Floats | None:
    """Return the expected trait in a cohort like the training one. For cases and controls, that is a probability."""
    if weights.risk:
        return _absolute_risk(centred, weights.risk, weights.risk.case_share)
    return None if weights.trait_mean is None else weights.trait_mean + centred


def _absolute_risk(centred: Floats, risk: Risk, prevalence: float) -> Floats:
    """Take the risk Φ(intercept + slope × score) in the training sample, and rescale its odds to the prevalence."""
    from scipy.special import expit, log_ndtr, logit

    probit = risk.intercept + risk.slope * centred
    training_log_odds = log_ndtr(probit) - log_ndtr(-probit)
    return expit(training_log_odds + logit(prevalence) - logit(risk.case_share))
