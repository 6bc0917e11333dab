"""What a cohort and a study have in common: a Gaussian likelihood, block by block."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.data.ld import Block
from betahat.data.variants import Floats, Indices
from betahat.kernels.blocks import Blocks
from betahat.kernels.sweep import Totals


@dataclass(frozen=True, eq=False)
class Source(ABC):
    """The fixed part of one source's likelihood for standardised effects t, which all chains share.

    At unit noise it is q't − ½t'At, with q = scale ∘ z and A = diag(scale) M diag(scale).
    """

    bounds: Indices
    matrices: Sequence[Block]
    scale: Floats
    z: Floats
    size: Floats
    """The number of people behind each block."""

    @cached_property
    def addresses(self) -> Indices:
        """Where each M lies in memory."""
        return np.array([matrix.ctypes.data for matrix in self.matrices], np.int64)

    @abstractmethod
    def term(self, blocks: Blocks, totals: Totals, d: int) -> "Term":
        """The part that changes during a fit, kept in row d of these arrays."""


class Term(ABC):
    """One source's residual and noise in one chain.

    The *image* of some effects is what they take out of the residual: Xt for a cohort, M(scale ∘ t) for a study.
    """

    baseline: Floats
    """The residual when every effect is 0."""
    residual: Floats

    @abstractmethod
    def image(self, effects: Floats) -> Floats:
        """The image of these effects."""

    @abstractmethod
    def products(self, index: Indices, parts: Floats, images: Floats) -> tuple[Floats, Floats]:
        """q't_c and t_c'A t_e, for parts t_c of the effects, given at `index`, and their images."""

    @abstractmethod
    def expected_log_likelihood(self, effects: Floats) -> float:
        """Under the variational posterior of the last sweep."""

    @abstractmethod
    def heritability(self) -> Floats:
        """Each block's share of the trait's variance, after the last sweep."""

    def settle(self) -> None:  # noqa: B027
        """Tidy up after a sweep."""

    def update_noise(self, rng: np.random.Generator | None) -> None:  # noqa: B027
        """Draw the noise parameters or, with no generator, maximise the bound over them."""

    def temper(self, rate: float) -> None:  # noqa: B027
        """Move the likelihood's weight this far towards what the source deserves. Only for warming up."""

    def describe(self) -> dict[str, float]:
        """The parameters to report."""
        return {}

    def moving_parts(self) -> list[Floats]:
        """The arrays that are extrapolated along with the effects."""
        return [self.residual]
