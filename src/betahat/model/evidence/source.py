"""This module defines what a cohort and a study have in common: a Gaussian likelihood, held block by block.

A `Source` is the part that never changes, which all chains share. A `SourceLikelihood` is one chain's residual and
noise for that source.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.genotypes import SERIAL
from betahat.data.ld.blocks import LDBlock
from betahat.data.mapped import release, temporary_shorts
from betahat.kernels import UNIT
from betahat.kernels.blocks import Blocks
from betahat.kernels.sweep import Totals
from betahat.parallel.freezing import fingerprint
from betahat.stats.p_values import genomic_inflation, log_p_of

_SEGMENT_VARIANTS = 16384
"""A segment has about this many variants."""
_ENTRIES_IN_MEMORY = 3 * 2**25
"""So many entries of a source's matrices are in memory. The rest are on disk, so memory does not grow with the LD."""
_ENTRIES_WHILE_SAMPLING = 7 * 2**26
"""So many stay mapped in a long chain, which reads so little of each block that mapping it anew would dominate."""
_MOST_ENTRIES_WORTH_KEEPING = 3 * _ENTRIES_WHILE_SAMPLING
"""Beyond this, so small a share could be kept that it would save little time, and the variants need the memory."""
_SAMPLED_ROWS = 1024
"""The median LD score is that of about this many variants."""

Rescaling = Callable[[Callable[[float], float]], float]
"""A move that multiplies all effects by one number. It is given that number's log likelihood, and returns its draw."""


def _n_blocks_within(bounds: Indices, n_entries: int) -> int:
    """Return how many of the leading blocks have matrices that fit into this many entries."""
    ends = np.cumsum(np.diff(bounds) ** 2)
    return int(np.searchsorted(ends, n_entries, "right")) if (ends <= _MOST_ENTRIES_WORTH_KEEPING).all() else 0


def bytes_in_memory(bounds: Indices) -> int:
    """Return the memory that one source's matrices take, at two bytes an entry."""
    widths = np.diff(bounds)
    return 2 * min(int(widths @ widths), _ENTRIES_IN_MEMORY)


def _square_views(storage: NDArray[np.int16], widths: Indices) -> list[LDBlock]:
    """Cut a flat array into square matrices of these widths."""
    ends = np.cumsum(widths**2)
    return [storage[end - width**2 : end].reshape(width, width) for end, width in zip(ends, widths, strict=True)]


def empty_matrices(bounds: Indices) -> list[LDBlock]:
    """Allocate each block's M, as views of one array in memory and one on disk. Many small arrays would be slower."""
    in_memory, on_disk = np.split(np.diff(bounds), [_n_blocks_within(bounds, _ENTRIES_IN_MEMORY)])
    matrices = _square_views(np.empty(in_memory @ in_memory, np.int16), in_memory)
    if len(on_disk):
        matrices += _square_views(temporary_shorts(on_disk @ on_disk), on_disk)
    return matrices


@dataclass(frozen=True, eq=False)
class Source(ABC):
    """The fixed part of one source's likelihood for the standardised effects t.

    When the noise has variance 1, the log likelihood is

        q't − ½t'At        q = scale ∘ z        A = diag(scale) M diag(scale)

    Within a block, M is close to the LD matrix, `scale` to √n, and `z` to the marginal z-scores.
    """

    bounds: Indices
    """The first variant of each block, and then the number of variants."""
    matrices: Sequence[LDBlock]
    """Each block's M, in 16-bit integers."""
    scale: Floats
    """This has shape (variants,), and is 0 where the source has no information."""
    z: Floats
    size: Floats
    """The sample size of each block."""

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached addresses, which would be wrong in a copy."""
        return {name: value for name, value in vars(self).items() if name != "addresses"}

    @abstractmethod
    def likelihood(self, blocks: Blocks, totals: Totals, source_index: int) -> "SourceLikelihood":
        """Make the part that changes during a fit. It is kept in this source's row of the arrays given."""

    @abstractmethod
    def _key_parts(self) -> Sequence[object]:
        """Return whatever a fit depends on beyond the fields of this class."""

    @cached_property
    def key(self) -> str:
        """A hash that differs between any two sources that would give different fits."""
        return fingerprint(self.bounds, self.scale, self.z, self.size, *self._key_parts())

    @property
    def information(self) -> float:
        """The Fisher information in one of its samples, relative to a sample with a quantitative trait."""
        return 1.0

    @property
    def sensitivity(self) -> float:
        """An effect t adds about this × `scale` × t to its variant's `z`."""
        return 1.0

    @cached_property
    def most_signal(self) -> float:
        """An upper estimate of κ, which is n × the mean squared effect of a polygenic background.

        A variant with the LD score ℓ has z ~ N(0, 1 + κℓ). Medians are used, so that large effects count little. For p
        variants, the inflation λ has a standard error near 2.3 √(ℓ/p), and two of those are added to it.
        """
        informed = np.flatnonzero(self.scale > 0)
        if not len(informed):
            return 0.0
        sampled = informed[:: math.ceil(len(informed) / _SAMPLED_ROWS)]
        ld_scores = []
        for j, block in zip(sampled, np.searchsorted(self.bounds, sampled, "right") - 1, strict=True):
            row = self.matrices[block][j - self.bounds[block]]
            ld_scores.append(np.square(row / UNIT).sum())
            release(row)
        ld_score = float(np.median(ld_scores))
        inflation = genomic_inflation(log_p_of(self.z[..., informed]))
        error = 2.3 * math.sqrt(ld_score / len(informed))
        return max(inflation + 2 * error - 1, 0) / ld_score / self.information

    @cached_property
    def addresses(self) -> Indices:
        """The address of each block's M in memory, for the kernels."""
        return np.array([matrix.ctypes.data for matrix in self.matrices], np.int64)

    @cached_property
    def segments(self) -> list[Indices]:
        """Groups of consecutive blocks, which are the units of parallel work and of releasing memory.

        They do not depend on the number of threads, so neither does the order of any sum.
        """
        _, first_blocks = np.unique(self.bounds[:-1] // _SEGMENT_VARIANTS, return_index=True)
        return np.split(np.arange(len(self.bounds) - 1), first_blocks[1:])

    @cached_property
    def segment_bounds(self) -> Indices:
        """The first variant of each segment, and then the number of variants."""
        return self.bounds[[*(segment[0] for segment in self.segments), -1]]

    @cached_property
    def _n_blocks_in_memory(self) -> int:
        return _n_blocks_within(self.bounds, _ENTRIES_IN_MEMORY)

    @cached_property
    def _n_blocks_while_sampling(self) -> int:
        return _n_blocks_within(self.bounds, _ENTRIES_WHILE_SAMPLING)

    def release(self, segment: Indices, *, sampling: bool = False) -> None:
        """Give back the memory of those of a segment's matrices for which there is no room."""
        n_kept = self._n_blocks_while_sampling if sampling else self._n_blocks_in_memory
        if segment[-1] >= n_kept:
            release(self.matrices[max(segment[0], n_kept)], through=self.matrices[segment[-1]])

    def release_all(self) -> None:
        """Give back the memory that a long chain kept."""
        self.release(np.arange(len(self.matrices)))


class SourceLikelihood(ABC):
    """One source's residual and noise in one chain.

    The *image* of effects t is what they subtract from the residual. For a cohort it is Xt, a vector over samples. For
    a study it is M(scale ∘ t), a vector over variants.
    """

    baseline: Floats
    """The residual when every effect is 0."""
    residual: Floats
    """The baseline less the image of the present effects."""
    workers = SERIAL
    """The threads that the chain may now use."""
    long_chain = False
    """Whether the chain will take so many sweeps that more of the matrices should stay in memory."""

    @property
    def background_variance(self) -> float:
        """The variance of the polygenic background, if the likelihood integrates one out."""
        return 0.0

    @abstractmethod
    def add_image(self, index: Indices, values: Floats, out: Floats) -> None:
        """Add to `out` the image of effects with these values at the sorted variants `index`, and 0 elsewhere."""

    def image(self, index: Indices, values: Floats) -> Floats:
        """Return that image alone."""
        image = np.zeros(len(self.residual))
        self.add_image(index, values, image)
        return image

    def residual_with(self, index: Indices, values: Floats) -> Floats:
        """Return the residual that such effects would leave."""
        residual = self.baseline.copy()
        self.add_image(index, -values, residual)
        return residual

    @abstractmethod
    def score(self, index: Indices, residual: Floats) -> Floats:
        """Return the log likelihood's gradient q − At at these variants, for the effects t that leave this residual."""

    @abstractmethod
    def products(self, index: Indices, parts: Floats, images: Sequence[Floats], residuals: Sequence[Floats]) -> Floats:
        """Return the inner product of each part with the score of each residual, with shape (parts, residuals).

        Each row of `parts` holds effects t at the variants `index`, and `images` holds their images. Given the baseline
        as a residual, the product is q't. Given the image of other effects s, it is t'As.
        """

    @abstractmethod
    def expected_log_likelihood(self, effects: Floats) -> float:
        """Return this source's term of the ELBO, under the variational posterior of the last sweep."""

    @abstractmethod
    def heritability(self, effects: Floats) -> Floats:
        """Return the share of the trait's variance that each block explains after the last sweep."""

    def prepare(self) -> None:  # noqa: B027
        """Bring the kernels' working arrays up to date before a sweep."""

    def settle(self) -> None:  # noqa: B027
        """Bring the residual up to date after a sweep."""

    def record(self) -> None:  # noqa: B027
        """Count the present draw towards the posterior of whatever is integrated out."""

    def clear_record(self) -> None:  # noqa: B027
        """Forget the draws that were counted."""

    def update_noise(self, rng: np.random.Generator | None, rescale: Rescaling | None = None) -> None:  # noqa: B027
        """Draw the noise parameters or, with no generator, maximise the ELBO over them.

        A likelihood with latent variables can `rescale` the effects while it has those integrated out.
        """

    def temper(self, effects: Floats, rate: float) -> None:  # noqa: B027
        """Move each block's noise variance by the fraction `rate` towards what LD mismatch implies for these effects.

        This is not an MCMC move, so it is only for burn-in.
        """

    def describe(self) -> dict[str, float]:
        """Return the parameters to report."""
        return {}

    def extrapolated_arrays(self) -> list[Floats]:
        """Return the arrays that variational Bayes extrapolates along with the effects."""
        return [self.residual]

    def mutable_arrays(self) -> list[Floats]:
        """Return every array that a fit changes between sweeps, which is what a checkpoint must save."""
        return self.extrapolated_arrays()
