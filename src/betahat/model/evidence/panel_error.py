"""This module adds noise to a study's likelihood, because the LD comes from a small panel and is cut into blocks.

With LD from m samples, the error in R̂t has about n t'Rt/m times the covariance of the study's own noise. So a block
with a strong signal counts for less, which keeps the panel's errors from passing for further signals. Shrinkage removes
the errors between distant variants, so a long block is divided into *windows*, and only the strongest one counts:

    σ_b² = 1 + 0.8 × (t'At in the strongest window of block b)/m + (what leaks in from the signals of nearby blocks)

`spillover` takes out what strong LD carries from one block to another. What weak LD carries is noise, of variance
(mean r²) × t'At, and would otherwise pass for heritability. The panel measures that mean r² around each block. A signal
that stands out from the rest depends on its own few r² and not on their mean, so it is given at least those of drift.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from betahat.arrays import Floats, Indices
from betahat.data.ld.links import WEAK_LD_BLOCKS, least_correlation
from betahat.data.ld.reference import LD
from betahat.data.ld.shrinkage import POPULATION_SIZE, decay_per_cm

_ERROR_LEFT = 0.8
"""The share of a panel's sampling error that is left after shrinkage and whitening. It was chosen by simulation."""
_N_NEIGHBOURS = 4
"""A block's signal leaks into this many blocks on each side."""
_FULL_LEAK_LD = 0.01
"""A cut passes the whole leak if it lost at least this much LD in the panel, and otherwise passes it in proportion."""
_LD_REACH_CM = 2
"""Recent population growth removes the LD from drift beyond about this many centimorgans."""
_MOST_LEAKED_CHI_SQUARE = 10
"""Where there are links, drift need only keep a pair that is just too weak for a link below this χ²."""
_UNLINKED_CM = 1e4
"""This distance stands for variants that are on different chromosomes, or have no place on the map."""


class PanelError(NamedTuple):
    """What is needed to turn the signal in each window into the noise variance of each block."""

    n_samples: float
    """The size m of the panel, which is infinite if the LD is taken as exact."""
    starts: Indices
    """The first variant of each window."""
    first_windows: Indices
    """The first window of each block."""
    neighbour_ld: list[Floats]
    """The mean r² that the cuts leave out between each block and the next, then the one after that, and so on."""
    weak_ld: Floats
    """The mean r² that the panel shows between each block and the blocks around it."""
    link_noise: Floats
    """The noise variance that the error of the links adds to each block, where spillover was taken out."""
    taken_out: Floats
    """How much of the noise from weak LD was taken out with that spillover."""

    @classmethod
    def exact(cls, bounds: Indices) -> "PanelError":
        """Describe LD that has no error, for blocks with these bounds."""
        none = np.zeros(len(bounds) - 1)
        return cls(
            math.inf, bounds[:-1], np.arange(len(none)), neighbour_ld=[], weak_ld=none, link_noise=none, taken_out=none
        )

    @classmethod
    def of(cls, ld: LD, *, exact: bool = False, frequency: pl.Series | None = None) -> "PanelError":
        """Describe the error of an LD reference. Without a genetic map, it assumes 1 cM per Mb.

        LD that is `exact` has no sampling error, but is still cut into blocks. `frequency` is the study's own.
        """
        defaults = {"cm": pl.col("pos") / 1e6, "lost_ld": pl.lit(0.0), "weak_ld": pl.lit(0.0)}
        missing = {name: value for name, value in defaults.items() if name not in ld.variants}
        variants = ld.variants.with_columns(**missing)
        cm = (variants["cm"] + _UNLINKED_CM * variants["chrom"].rle_id()).to_numpy()
        decay = ld.settings.get("shrink", 0) * decay_per_cm(ld.people)
        starts = _window_starts(cm, ld.bounds, decay)
        lost_at_cuts = variants["lost_ld"].fill_null(0).to_numpy()[ld.bounds[1:-1]]
        most_drift = least_correlation(ld.people) ** 2 / _MOST_LEAKED_CHI_SQUARE if len(ld.links) else 1.0
        return cls(
            n_samples=math.inf if exact else _panel_size(ld, frequency),
            starts=starts,
            first_windows=np.searchsorted(starts, ld.bounds[:-1]),
            neighbour_ld=[r_squared.clip(max=most_drift) for r_squared in _neighbour_ld(cm, ld.bounds, lost_at_cuts)],
            weak_ld=variants["weak_ld"].fill_null(0).to_numpy()[ld.bounds[:-1]],
            link_noise=np.zeros(len(ld.blocks)),
            taken_out=np.zeros(len(ld.blocks)),
        )

    @classmethod
    def of_responses(cls, panels: "list[PanelError]", shape: tuple[int, ...]) -> "PanelError":
        """Join the errors of one panel for several responses, which give its spillover leading axes of this shape."""
        link_noise, taken_out = zip(*((panel.link_noise, panel.taken_out) for panel in panels), strict=True)
        return panels[0]._replace(
            link_noise=np.reshape(link_noise, (*shape, -1)), taken_out=np.reshape(taken_out, (*shape, -1))
        )

    def of_response(self, row: int) -> "PanelError":
        """Return one of the errors that `of_responses` joined."""
        return self._replace(link_noise=self.link_noise[row], taken_out=self.taken_out[row])

    def window_sums(self, index: Indices, values: Floats) -> Floats:
        """Sum, in each window, values that are given at the variants `index`."""
        window = np.searchsorted(self.starts, index, "right") - 1
        return np.bincount(window, values, len(self.starts)).astype(float)

    def noise_variance(self, explained: Floats) -> Floats:
        """Return each block's σ_b², given each window's t'At."""
        in_block = np.add.reduceat(explained, self.first_windows)
        strongest = np.clip(np.maximum.reduceat(explained, self.first_windows), 0, np.maximum(in_block, 0))
        from_strong_signals = np.maximum(_leaked_signal(in_block, self.neighbour_ld), self.link_noise)
        from_all_signals = self.weak_ld * _sum_of_neighbours(in_block) - self.taken_out
        return 1 + _ERROR_LEFT * strongest / self.n_samples + np.maximum(from_strong_signals, from_all_signals)


def _panel_size(ld: LD, frequency: pl.Series | None) -> float:
    """Return m. A panel of relatives counts at its effective size, unless it is nearer than that to the study.

    It is nearer if it holds the study's own families. Between m unrelated samples and their population, the squared
    difference in a frequency f is f(1 − f)/2m on average.
    """
    effective = ld.settings.get("effective_people", ld.people)
    if frequency is None or effective == ld.people or frequency.is_null().all():
        return float(effective)
    theirs, own = (
        values.filter(frequency.is_not_null()).to_numpy() for values in (frequency, ld.variants["frequency"])
    )
    variance = 2 * np.square(theirs - own).sum() / (own @ (1 - own))
    return float(1 / np.clip(variance, 1 / ld.people, 1 / effective))


def _window_starts(cm: Floats, bounds: Indices, decay: float) -> Indices:
    """Divide each block into equal windows of at most 1/`decay` cM, the distance over which LD is shrunk e-fold."""
    widths = np.diff(bounds)
    block_start = np.repeat(cm[bounds[:-1]], widths)
    block_end = np.repeat(cm[bounds[1:] - 1], widths)
    length = np.nan_to_num(block_end - block_start).clip(1e-9)
    n_windows = (np.ceil(length * decay) - 1e-9).clip(0)  # A hair less, to keep the last variant in the last window.
    window = np.floor(np.nan_to_num(cm - block_start) / length * n_windows)
    return np.union1d(bounds[:-1], np.flatnonzero(np.diff(window)) + 1)


def _neighbour_ld(cm: Floats, bounds: Indices, lost_at_cuts: Floats) -> list[Floats]:
    """Return the expected r² between blocks that are 1, 2 and more apart.

    Between midpoints d cM apart, drift leaves r² near 1/(10 + 4 Ne d/100), and growth multiplies that by exp(−(d/2)²).
    It is scaled by the least that any cut between the two blocks passes.
    """
    midpoint = (cm[bounds[:-1]] + cm[bounds[1:] - 1]) / 2
    passed = (lost_at_cuts / _FULL_LEAK_LD).clip(0, 1)
    neighbour_ld = []
    for step in range(1, min(_N_NEIGHBOURS, len(passed)) + 1):
        distance = np.nan_to_num(np.abs(midpoint[step:] - midpoint[:-step]), nan=_UNLINKED_CM)
        r_squared = np.exp(-((distance / _LD_REACH_CM) ** 2)) / (10 + 4 * POPULATION_SIZE * distance / 100)
        neighbour_ld.append(r_squared * sliding_window_view(passed, step).min(axis=1))
    return neighbour_ld


def _sum_of_neighbours(explained: Floats) -> Floats:
    """Return the sum of t'At over the blocks around each, with which its weak LD was measured."""
    padded = np.pad(explained, WEAK_LD_BLOCKS)
    return sliding_window_view(padded, 2 * WEAK_LD_BLOCKS + 1).sum(axis=1) - explained


def _leaked_signal(explained: Floats, neighbour_ld: list[Floats]) -> Floats:
    """Return the noise that each block gets from its neighbours: r² times their t'At beyond the median block's."""
    excess = np.maximum(explained - np.median(explained), 0)
    leaked = np.zeros(len(explained))
    for step, r_squared in enumerate(neighbour_ld, 1):
        leaked[step:] += r_squared * excess[:-step]
        leaked[:-step] += r_squared * excess[step:]
    return leaked
