"""Telling a study's genetic signal from its errors, in order to undo genomic control.

The errors of z-scores have variance 1, unless genomic control has divided them by λ. Conditional z-scores (see
`windows`) keep all of the errors and a little of the signal, so the errors' variance is theirs less that leftover.
"""

import numpy as np

from betahat.analyses.overlap.weighing import FEWEST_JACKKNIFE_BLOCKS
from betahat.analyses.overlap.windows import AA, MARGINAL, SIGNAL, WEIGHT, WINDOW, Windows
from betahat.arrays import Floats
from betahat.data.study import Study

LEAST_ERROR_VARIANCE = 0.01
"""No estimate is taken to be lower than this, which stands for λ = 100."""
TINY = 1e-9
"""A floor that keeps an estimated variance positive, so that it can be divided by."""

_LEAK = 2
"""Effects outside a window, and LD that differs from the panel's, leave up to this multiple of the expected signal."""
MOST_LEFTOVER = 0.5
"""With little LD, little is removed, and it says nothing of what is left. So their ratio is capped at this."""
_UNCONTROLLED = 0.9
"""An error variance above this is taken as 1: it could mimic a c² of only 0.01."""


def error_variance(study: Study, windows: Windows) -> float:
    """The variance of the errors of a study's z-scores. It is exactly 1 unless genomic control is evident."""
    z = windows.gather(study)
    window_sums = windows.moments(z, z)
    if len(window_sums) < FEWEST_JACKKNIFE_BLOCKS:
        return 1.0
    ratio = leftover_ratio(window_sums.sum(axis=0), windows.panel_size)
    if study.signed:
        variance = _without_signal(_mean_squares(window_sums), ratio)
    else:
        variance = _unsigned_error_variance(z, windows, ratio)
    return 1.0 if variance > _UNCONTROLLED else max(variance, LEAST_ERROR_VARIANCE)


def cohort_variance(cohort: Study, windows: Windows) -> float:
    """The variance of the errors of a cohort's conditional z-scores, which have had no genomic control.

    It is below 1 if the LD is weaker than the cohort's own, as after too much shrinkage. Relatives raise it.
    """
    z = windows.gather(cohort)
    window_sums = windows.moments(z, z)
    if len(window_sums) < FEWEST_JACKKNIFE_BLOCKS:
        return 1.0
    marginal, conditional = _mean_squares(window_sums)
    ratio = leftover_ratio(window_sums.sum(axis=0), windows.panel_size)
    without_signal = conditional - ratio * max(marginal - conditional, 0) if ratio < MOST_LEFTOVER else 1
    return float(np.clip(conditional, LEAST_ERROR_VARIANCE, max(without_signal, 1)))


def leftover_ratio(sums: Floats, panel_size: float) -> float:
    """The signal that conditioning leaves for each unit that it removes, given the total of `Windows.moments`.

    The panel's sampling error lets a further 1 / `panel_size` of the window's signal through.
    """
    before, after = sums[:2, SIGNAL] / sums[:2, WEIGHT]
    after += WINDOW / panel_size
    return min(_LEAK * float(after / max(before - after, TINY)), MOST_LEFTOVER)


def leftover_signal(marginal: Floats, conditional: Floats, ratio: float) -> Floats:
    """How much of the mean square of a study's conditional z-scores is genetic signal.

    Without genomic control that is its excess over 1. With it, the leftover is known only as the `leftover_ratio`
    times the signal that conditioning removed. So the greater of the two is taken.
    """
    return np.maximum(conditional - 1, ratio * np.maximum(marginal - conditional, TINY))


def _mean_squares(window_sums: Floats) -> Floats:
    """The mean squares of the first study's marginal and conditional z-scores."""
    sums = window_sums.sum(axis=0)
    return sums[:2, AA] / sums[:2, WEIGHT]


def _without_signal(mean_squares: Floats, ratio: float) -> float:
    marginal, conditional = mean_squares
    if conditional < 1:  # There was genomic control. Nothing else now shows the leftover, so it is taken generously.
        ratio = min(_LEAK * ratio, MOST_LEFTOVER)
    return float(conditional - leftover_signal(marginal, conditional, ratio))


def _unsigned_error_variance(z: Floats, windows: Windows, ratio: float) -> float:
    """The errors' variance in a study of p-values, whose signs must be guessed from LD.

    The likeliest signs fit LD better than the true ones do, which makes the conditional z-scores too small. That bias
    is measured on simulated null z-scores, and undone as far as the study's z-scores are error and not signal.
    """

    def mean_squares(values: Floats) -> Floats:
        return _mean_squares(windows.moments(values, values))

    null_z = np.where(np.isnan(z), np.nan, windows.draw_null_z())
    bias = mean_squares(windows.with_likeliest_signs(null_z)) / mean_squares(null_z)
    observed = mean_squares(windows.with_likeliest_signs(z))
    error_share = np.clip(_without_signal(observed / bias, ratio) / observed[MARGINAL], 0, 1)
    return _without_signal(observed / bias**error_share, ratio)
