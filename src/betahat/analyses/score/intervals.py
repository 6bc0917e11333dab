"""A credible interval for each sample's score, from the spread of its scores under the posterior's draws.

This is the method of Ding et al. (2022), with few draws. The score is the posterior mean, so the mean square of D
departures from it has D degrees of freedom, and the interval is the score ± t_D × its root. Genotypes are centred at
the training frequencies, so it bounds the sample's difference from the training mean. The variance of the genotypes
that were not seen, and of the causes that the fit's variants do not tag, is added under the root.
"""

import numpy as np
import polars as pl

from betahat.analyses.score.matching import FREQUENCY, HETEROZYGOSITY, MatchedScore
from betahat.analyses.score.sums import Sums, code_values
from betahat.arrays import Floats, Indices
from betahat.data.genotypes import Genotypes
from betahat.data.weight_draws import STEPS
from betahat.kernels import packed
from betahat.parallel import Workers

_ROWS_AT_ONCE = 8192


def half_widths(
    genotypes: Genotypes,
    matched: MatchedScore,
    draws: pl.DataFrame,
    sums: Sums,
    absent_is_reference: bool,
    workers: Workers,
) -> Floats:
    """Return half the width of each sample's 95% interval."""
    from scipy.special import stdtrit

    draws = draws.rechunk()
    scores = _scores(genotypes, matched, draws, absent_is_reference, workers)
    departures = scores[1:] - scores[0]
    variance = np.square(departures).mean(axis=0) + _unseen_variance(matched, draws, sums.called)
    return stdtrit(len(departures), 0.975) * np.sqrt(variance + matched.weights.untagged_variance)


def _weights(draws: pl.DataFrame, rows: Indices) -> Floats:
    """Return the mean and then the draws of these weights, with shape (1 + draws, rows)."""
    chosen = draws[rows]
    return np.vstack([chosen["weight"], chosen.select(STEPS).to_numpy().T * chosen["step"].to_numpy()], dtype=float)


def _scores(
    genotypes: Genotypes, matched: MatchedScore, draws: pl.DataFrame, absent_is_reference: bool, workers: Workers
) -> Floats:
    """Return the centred scores under the mean and then each draw, with shape (1 + draws, samples)."""
    terms = matched.in_genotypes.terms
    centre = matched.table.select(2 * FREQUENCY.fill_null(0.5)).to_series().gather(terms["weight"])
    terms = terms.with_columns(beta=1.0, dominance=0.0, mean=centre)
    listed = terms.drop_nulls("variant")
    chosen = genotypes.take_variants(listed["variant"].to_numpy())
    rows = chosen.kernel_rows(code_values(listed, absent_is_reference))
    weight_rows = listed["weight"].to_numpy()
    shape = draws.width - 1, len(chosen.mask)

    def sum_span(span: slice) -> Floats:
        sums = np.zeros(shape)
        packed.combine(rows.part(span), np.ascontiguousarray(_weights(draws, weight_rows[span])), sums)
        return sums

    scores = sum(chosen.stream(sum_span, workers, "Intervals"), np.zeros(shape))[:, chosen.lanes]
    for unlisted in terms.filter(pl.col("variant").is_null()).iter_slices(_ROWS_AT_ONCE):
        copies = (unlisted["base"] - unlisted["mean"]).to_numpy()
        scores += (_weights(draws, unlisted["weight"].to_numpy()) @ copies)[:, None]
    return scores


def _unseen_variance(matched: MatchedScore, draws: pl.DataFrame, called: Floats) -> Floats:
    """Return the variance of what absent variants and missing calls would add, which is Σ 2f(1 − f) E β² without LD."""
    used = matched.in_genotypes.terms["weight"].to_numpy()
    if len(used) == len(draws) and (called == 1).all():
        return np.zeros(len(called))
    squares = sum(np.square(steps.to_numpy(), dtype=np.float32) for steps in draws.select(STEPS))
    mean_squares = squares * draws["step"].to_numpy().astype(float) ** 2 / (draws.width - 2)
    variances = matched.table.select(HETEROZYGOSITY).to_series().to_numpy() * mean_squares
    return np.delete(variances, used).sum() + (1 - called) * variances[used].sum()
