"""Estimating the overlap of two studies that give directions of effect.

For the conditional z-scores a and b of the two studies (see `windows`), with errors of variance 1,

    E ab = c + the shared genetic signal that conditioning has left,

so c is their mean product less an estimate of that signal. The estimate is generous, so c errs towards zero.
"""

from typing import NamedTuple

import numpy as np

from betahat.analyses.overlap.genomic_control import MOST_LEFTOVER, TINY, leftover_ratio, leftover_signal
from betahat.analyses.overlap.weighing import FEWEST_JACKKNIFE_BLOCKS, MOST_JACKKNIFE_BLOCKS, Estimate
from betahat.analyses.overlap.windows import AA, AB, BB, CONDITIONAL, MARGINAL, NOISE, WEIGHT, Windows
from betahat.arrays import Floats
from betahat.data.study import Study
from betahat.stats.jackknife import jackknife_error, leave_one_out

UNSUITED_LD = 0.6
"""If a cohort's conditional z-scores vary less than this, the size of a study's shows neither its signal nor its λ."""

_SIGNAL_ERROR = 0.1
"""The systematic error in the shared signal, as a share of it. The jackknife cannot see this."""
_MOST_SYSTEMATIC_ERROR = 0.025
"""The cap on that error without genomic control, when imperfect LD leaves the errors' variance this near to 1."""
_NOISY = 1.1
"""A study is noisy if conditioning multiplies its mean square by more than this."""
_EVEN_TRUST = 0.5
"""The measured slope and its bound count equally when conditioning removes this much signal for each unit it leaves."""
_USUAL_LEFTOVER = 0.25
"""With unsuited LD, conditioning is taken to leave at most this much signal for each unit that it removes."""
_SIGNAL_MARGIN = 3
"""The weaker study's signal is raised smoothly, so that an estimate of 0 counts as half this many standard errors."""


class _Moments(NamedTuple):
    """Mean squares and products of two studies' z-scores. Each is an estimate followed by its jackknife replicates."""

    aa: Floats
    ab: Floats
    bb: Floats

    @classmethod
    def from_sums(cls, sums: Floats) -> "_Moments":
        return cls(*(sums[:, column] / sums[:, WEIGHT] for column in (AA, AB, BB)))

    def swapped(self) -> "_Moments":
        return _Moments(self.bb, self.ab, self.aa)


def signed_estimate(
    a: Study, b: Study, variance_a: float, variance_b: float, windows: Windows, a_is_panel: bool, unit: float = 1.0
) -> Estimate | None:
    """Estimate c, given the variance of each study's errors, and whether a's samples gave the LD.

    `unit` is the variance of the errors of a's conditional z-scores, where that is known. Samples that are in both
    studies bring it into E ab too. An excess over 1 is from relatives if a gave the LD, and otherwise counts as signal.
    """
    z = windows.gather(a) / variance_a**0.5, windows.gather(b) / variance_b**0.5
    window_sums = windows.moments(*z)
    if len(window_sums) < FEWEST_JACKKNIFE_BLOCKS:
        return None
    n_blocks = min(MOST_JACKKNIFE_BLOCKS, len(window_sums))
    starts = np.linspace(0, len(window_sums), n_blocks, endpoint=False).astype(int)
    sums = leave_one_out(np.add.reduceat(window_sums, starts))
    sums[:, CONDITIONAL, AA:] /= min(unit, 1)
    marginal = _Moments.from_sums(sums[:, MARGINAL])
    controlled = not variance_a == variance_b == 1  # If so, the errors' variance has taken in the panel's error.
    conditional = _conditional_moments(sums, windows.overfit(*z), a_is_panel and not controlled)

    sign = 1.0 if conditional.ab[0] >= 0 else -1.0  # Shared samples give c < 0 if the traits correlate negatively.
    ratio = leftover_ratio(sums[0], np.inf if a_is_panel else windows.panel_size)  # LD is exact for its own samples.
    signal = _shared_signal(marginal, conditional, sign, ratio)
    removed = _removed(marginal, conditional, sign)
    if unit < UNSUITED_LD:
        signal = np.minimum(signal, _USUAL_LEFTOVER * removed)
    estimates = (sign * conditional.ab - signal) / (max(unit, 1) if a_is_panel else 1)
    size = float(np.clip(estimates[0], 0, 1))

    systematic_error = _SIGNAL_ERROR * signal[0]
    if not controlled:  # Under genomic control, the errors' variance is only as sure as the signal.
        systematic_error = min(systematic_error, _MOST_SYSTEMATIC_ERROR)
    se = float(np.hypot(jackknife_error(estimates), systematic_error))
    # Confounding passes for signal above. It does not add to what is removed, from which LD predicts what is left.
    most = float(sign * conditional.ab[0] - ratio * removed[0]) if ratio < MOST_LEFTOVER else 0.0
    return Estimate(sign * size if size else 0.0, se, n_blocks, scale=(variance_b / variance_a) ** 0.5, most=most)


def _removed(marginal: _Moments, conditional: _Moments, sign: float) -> Floats:
    """The shared signal that conditioning removes."""
    return np.maximum(sign * (marginal.ab - conditional.ab), 0)


def _conditional_moments(sums: Floats, overfit: float, a_is_panel: bool) -> _Moments:
    """The moments of the conditional z-scores, without two kinds of excess over 1 that are known not to be signal.

    One is the panel's sampling error, which is in b and not in a if a's samples are the panel. The other is noise that
    neighbours do not share, as in a meta-analysis whose variants differ in sample size. Only that can make conditional
    z-scores larger than marginal ones. If it does, the three forms are solved for error, signal and noise.
    """
    raw = _Moments.from_sums(sums[:, CONDITIONAL])
    marginal = _Moments.from_sums(sums[:, MARGINAL])
    squares = np.array([raw.aa, raw.bb])
    is_noisy = overfit * squares[:, :1] > _NOISY * np.array([marginal.aa[:1], marginal.bb[:1]])
    parts = np.linalg.pinv(sums[..., : NOISE + 1]) @ sums[..., [AA, BB]]
    noise = is_noisy * parts[:, NOISE].T * sums[:, CONDITIONAL, NOISE] / sums[:, CONDITIONAL, WEIGHT]
    aa, bb = np.clip(squares - noise, np.minimum(squares, 1), squares)
    if a_is_panel:
        bb = np.minimum(bb, np.maximum(overfit * raw.bb, 1))
    return _Moments(aa, raw.ab, bb)


def _shared_signal(marginal: _Moments, conditional: _Moments, sign: float, ratio: float) -> Floats:
    """How much of `sign` × E ab, for conditional z-scores, is genetic signal.

    With b the study of stronger signal, that is b's leftover signal times the slope of a's signal on b's.
    Where there is LD, the slope shows in what conditioning removes, since the errors are the same before and after:

        slope = (marginal E ab − conditional E ab) / (marginal E b² − conditional E b²)

    Where there is little LD, little is removed, and an upper bound on the slope takes over.
    """
    if marginal.aa[0] > marginal.bb[0]:
        return _shared_signal(marginal.swapped(), conditional.swapped(), sign, ratio)
    removed = np.maximum(marginal.bb - conditional.bb, TINY)
    leftover = leftover_signal(marginal.bb, conditional.bb, ratio)
    measured_slope = _removed(marginal, conditional, sign) / removed
    trust = removed**2 / (removed**2 + (_EVEN_TRUST * leftover) ** 2)
    return leftover * (trust * measured_slope + (1 - trust) * _greatest_slope(marginal))


def _greatest_slope(marginal: _Moments) -> Floats:
    """The Cauchy–Schwarz bound on the slope of a's signal on b's, √(a's signal / b's signal), which is at most 1."""
    excess = marginal.aa - 1
    signal_a = (excess + np.hypot(excess, _SIGNAL_MARGIN * jackknife_error(marginal.aa))) / 2
    signal_b = np.maximum(marginal.bb - 1, signal_a + TINY)
    return np.sqrt(signal_a / signal_b)
