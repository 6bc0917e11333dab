"""This module takes out of each block's z-scores what spills over from the signals of other blocks.

A block's likelihood expects z = M t from its own effects t. A signal j in another block adds r_j t_j to that, where r_j
holds its correlations with the block's variants. Left there, this would show as a second locus, and would count twice
towards the heritability. So the signals are found first, by a stepwise search over all blocks at once, and then

    z_b ← z_b − Σ_j r_j t̂_j        over the signals j outside block b

The links give only the largest entries of r_j. The rest follow from the block's own LD, by writing r_j = M a for a few
tags a. That keeps z in the range of M, and brings none of the panel's noise into the other directions.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.ld.blocks import LDBlock
from betahat.data.ld.links import LINK_SAMPLES, WEAK_LD_BLOCKS, Links, least_correlation
from betahat.data.mapped import release
from betahat.kernels import UNIT
from betahat.model.evidence.panel_error import PanelError

_SIGNAL = 20.0
"""A variant becomes a signal when its residual χ² is this many times the noise variance."""
_SETTLED = 0.25
"""A signal's effect is updated until its residual χ² is below this."""
_LEAST_SPILL = 2.5
"""A link is followed only if it could add this much to a z-score."""
_MOST_STEPS = 64
"""The search takes at most this many steps in one block."""
_MOST_TAGS = 6
"""A signal has at most this many tags in another block."""
_TAG_ERRORS = 2.0
"""Tags are added while some link is this many standard errors from what they imply."""


class BlockScores(NamedTuple):
    """The whitened z-scores of a study, with the arrays of `Source` that go with them."""

    bounds: Indices
    matrices: Sequence[LDBlock]
    scale: Floats
    z: Floats
    observed: NDArray[np.bool_]
    """Whether the study has its own z-score for each variant, and has not set it aside."""


def without_spillover(scores: BlockScores, links: Links, panel: PanelError, signed: bool) -> tuple[Floats, PanelError]:
    """Return the z-scores less their spillover, and the panel's error once that has been taken out.

    Unless the study is `signed`, its signs say nothing from one block to the next.
    """
    search = _Search(scores, _supported_links(scores, links, signed), panel)
    search.run()
    for block in search.blocks:
        release(scores.matrices[block])
    return scores.z - search.spillover, search.panel_error()


class _DirectedLinks(NamedTuple):
    """Links in the order of their origins. An effect of one standard error at the origin adds `slope` at the target."""

    origin: Indices
    target: Indices
    slope: Floats


def _supported_links(scores: BlockScores, links: Links, signed: bool) -> _DirectedLinks:
    """Return the links, in either direction, that could carry a signal and whose target's z-score bears them out.

    The target's z must be nearer to what the link predicts than to 0. So a link that is only chance in the panel, or a
    z-score with the wrong sign, cannot put a signal where there is none.
    """
    first, second, r = (column.to_numpy() for column in links)
    is_strong = scores.z**2 > _SIGNAL
    usable = (is_strong[first] | is_strong[second]) & scores.observed[first] & scores.observed[second]
    first, second, r = first[usable], second[usable], r[usable]
    origin = np.concatenate([first, second])
    target = np.concatenate([second, first])
    slope = np.tile(r, 2) * scores.scale[target] / scores.scale[origin]
    if not signed:
        slope = np.copysign(slope, scores.z[origin] * scores.z[target])
    predicted = slope * scores.z[origin]
    is_borne_out = np.abs(scores.z[target] - predicted) < np.abs(scores.z[target])
    kept = np.flatnonzero(is_strong[origin] & (np.abs(predicted) > _LEAST_SPILL) & is_borne_out)
    kept = kept[np.argsort(origin[kept], kind="stable")]
    return _DirectedLinks(origin[kept], target[kept], slope[kept])


class _Search:
    """A greedy coordinate descent over the blocks that have links, which always updates the largest residual z-score.

    Attributes:
        effects: The effect of each variant in standard errors, which is 0 unless it is a signal.
        spillover: What the signals add to the z-scores of blocks other than their own.
        blocks: The blocks in which some link begins or ends.
    """

    def __init__(self, scores: BlockScores, links: _DirectedLinks, panel: PanelError) -> None:
        self.scores = scores
        self.links = links
        self.panel = panel
        self.link_variance = 1 / min(panel.n_samples, LINK_SAMPLES)
        self.weakest_link = least_correlation(panel.n_samples) ** 2
        self.blocks: list[int] = np.unique(self._block_of(np.concatenate([links.origin, links.target]))).tolist()
        self.residual = scores.z.copy()
        self.effects = np.zeros(len(scores.z))
        self.spillover = np.zeros(len(scores.z))
        self._squares, self._link_noise, self._taken_out = np.zeros((3, len(scores.matrices)))
        self._slopes: dict[int, dict[int, Floats]] = {}

    def run(self) -> None:
        """Take steps until no block has a new signal or an unsettled one."""
        n_steps = dict.fromkeys(self.blocks, 0)
        pending = {block: self._next_step(block) for block in self.blocks}
        queue = sorted(filter(None, pending.values()))
        while queue:
            step = heapq.heappop(queue)
            _, block, variant = step
            if step != pending[block] or n_steps[block] == _MOST_STEPS:
                continue
            changed = [block]
            if step == self._next_step(block):  # Otherwise a signal nearby has raised the block's noise.
                changed = self._update(block, variant)
                n_steps[block] += 1
            for each in changed:
                pending[each] = next_step = self._next_step(each)
                if next_step:
                    heapq.heappush(queue, next_step)

    def panel_error(self) -> PanelError:
        """Return the panel's error, given these signals."""
        return self.panel._replace(link_noise=self._link_noise, taken_out=self._taken_out)

    def _noise(self, block: int) -> float:
        """Return the block's noise variance given the signals so far, much as `PanelError` will have it."""
        own = self._squares[block]
        around = self._squares[max(block - WEAK_LD_BLOCKS, 0) : block + WEAK_LD_BLOCKS + 1].sum() - own
        from_weak_ld = self.panel.weak_ld[block] * around - self._taken_out[block]
        return float(1 + own / self.panel.n_samples + max(from_weak_ld, self._link_noise[block]))

    def _block_of(self, variants: Indices) -> Indices:
        return np.searchsorted(self.scores.bounds, variants, "right") - 1

    def _span(self, block: int) -> slice:
        return slice(*self.scores.bounds[block : block + 2])

    def _next_step(self, block: int) -> tuple[float, int, int] | None:
        """Return minus the largest χ² that calls for an update in this block, the block, and its variant."""
        span = self._span(block)
        chi_square = self.residual[span] ** 2 * self.scores.observed[span]
        chi_square *= chi_square > np.where(self.effects[span], _SETTLED, _SIGNAL * self._noise(block))
        best = int(chi_square.argmax())
        return (-chi_square[best], block, span.start + best) if chi_square[best] else None

    def _update(self, block: int, variant: int) -> list[int]:
        """Let a variant's effect take up its residual, and return the blocks whose residuals changed.

        In each block that it spills into, the error of links from m samples adds t̂²/m to the noise. Its part of that
        block's weak LD, in which no r² counts for more than the weakest link's, is noise no longer.
        """
        span = self._span(block)
        change = self.residual[variant]
        change_in_square = change * (2 * self.effects[variant] + change)
        self.effects[variant] += change
        self._squares[block] += change_in_square
        self.residual[span] -= change / UNIT * self.scores.matrices[block][variant - span.start]
        if variant not in self._slopes:
            self._slopes[variant] = self._slopes_from(variant)
        for other, slopes in self._slopes[variant].items():
            self.residual[self._span(other)] -= change * slopes
            self.spillover[self._span(other)] += change * slopes
            self._link_noise[other] += change_in_square * self.link_variance
            self._taken_out[other] += change_in_square * np.minimum(slopes**2, self.weakest_link).mean()
        return [block, *self._slopes[variant]]

    def _slopes_from(self, variant: int) -> dict[int, Floats]:
        """Return r_j in each block to which this variant has links."""
        own = slice(*np.searchsorted(self.links.origin, [variant, variant + 1]))
        targets = self.links.target[own]
        slopes = self.links.slope[own]
        blocks = self._block_of(targets)
        return {
            block: self._through_tags(block, targets[blocks == block], slopes[blocks == block])
            for block in sorted(set(blocks.tolist()))
        }

    def _through_tags(self, block: int, targets: Indices, slopes: Floats) -> Floats:
        """Return M a over the whole block, adding tags to a until it matches the slopes at the targets."""
        matrix = self.scores.matrices[block]
        places = targets - self.scores.bounds[block]
        implied = np.zeros(len(matrix))
        for _ in range(_MOST_TAGS):
            gaps = slopes - implied[places]
            tag = np.abs(gaps).argmax()
            if gaps[tag] ** 2 < _TAG_ERRORS**2 * self.link_variance:
                break
            implied += gaps[tag] / UNIT * matrix[places[tag]]
        return implied
