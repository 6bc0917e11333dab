"""This module keeps a few of a chain's draws of every effect, from which each sample's score gets an interval."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats
from betahat.inference.model_state import ModelState
from betahat.model.evidence.cohort import CohortLikelihood

N_DRAWS = 32
"""A fit keeps this many draws. They give a sample's posterior standard deviation to within about 12%."""


class Background(NamedTuple):
    """What an integrated background's effects depend on, in one draw."""

    variance: float
    """The background's variance h."""
    noise: float
    """The noise variance σ²."""
    trait: Floats
    """The rotated trait U'y, which under the probit link is a draw of the liabilities."""


class Draw(NamedTuple):
    """One draw of the first source's standardised effects. Most are 0, so it holds a bit for each and the others."""

    is_present: NDArray[np.uint8]
    values: NDArray[np.float16]
    background: Background | None

    @classmethod
    def of(cls, model_state: ModelState) -> "Draw":
        effects = model_state.state.effects[0]
        likelihood = model_state.likelihood.by_source[0]
        polygenic = likelihood.polygenic if isinstance(likelihood, CohortLikelihood) else None
        background = Background(polygenic.variance, polygenic.noise, polygenic.trait.copy()) if polygenic else None
        is_present = effects != 0
        return cls(np.packbits(is_present), effects[is_present].astype(np.float16), background)

    def effects(self, spans: Sequence[slice]) -> Iterator[NDArray[np.float32]]:
        """Yield the effects, without those of an integrated background, in spans that follow on from variant 0."""
        n_used = 0
        for span in spans:
            bits = np.unpackbits(self.is_present[span.start // 8 : span.stop // 8 + 1]).view(bool)
            effects = np.zeros(span.stop - span.start, np.float32)
            present = np.flatnonzero(bits[span.start % 8 :][: len(effects)])
            effects[present] = self.values[n_used : n_used + len(present)]
            n_used += len(present)
            yield effects


class SpacedDraws:
    """At most `N_DRAWS` of a chain's draws, which stay evenly spaced however long it runs."""

    def __init__(self) -> None:
        self.kept: list[Draw] = []
        self._n_offered = 0
        self._spacing = 1

    def offer(self, model_state: ModelState) -> None:
        """Keep the present draw if it is due."""
        if self._n_offered % self._spacing == 0:
            self.kept.append(Draw.of(model_state))
        self._n_offered += 1
        if len(self.kept) > N_DRAWS:
            self.kept = self.kept[::2]
            self._spacing *= 2


def effects_by_span(draws: Sequence[Draw], spans: Sequence[slice]) -> Iterator[NDArray[np.float32]]:
    """Yield the effects of all the draws in each span, with shape (variants, draws)."""
    return (np.array(effects).T for effects in zip(*(draw.effects(spans) for draw in draws), strict=True))


def pooled(chains: Sequence[SpacedDraws]) -> list[Draw]:
    """Return at most `N_DRAWS` draws from all the chains, by systematic resampling.

    The prior on an integrated background is flat in √h. Where a cohort can hardly tell h from 0, that pulls h down, and
    intervals would cover too seldom. So a draw has the weight √h, which makes the prior flat in h, as Jeffreys's is.
    """
    draws = [draw for chain in chains for draw in chain.kept]
    ends = np.cumsum([np.sqrt(draw.background.variance) if draw.background else 1.0 for draw in draws])
    n_chosen = min(len(draws), N_DRAWS)
    return [draws[np.searchsorted(ends, (number + 0.5) / n_chosen * ends[-1])] for number in range(n_chosen)]
