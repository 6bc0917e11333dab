"""This module is the likelihood of a study in a fit of several ancestries, where some variants do not vary in its own.

Such a variant still has an effect in the study's row, which the prior alone decides. It explains nothing there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats
from betahat.data.mapped import release
from betahat.kernels.blocks import Blocks
from betahat.kernels.sweep import Totals
from betahat.model.evidence.study import StudyLikelihood, StudySource


@dataclass(frozen=True, eq=False)
class AncestrySource(StudySource):
    """A study, with the variants that its ancestry has."""

    varies: NDArray[np.bool_]

    @classmethod
    def of(cls, source: StudySource, varies: NDArray[np.bool_]) -> "AncestrySource":
        """Add `varies` to a study's source."""
        return cls(**{field.name: getattr(source, field.name) for field in fields(source)}, varies=varies)

    def likelihood(self, blocks: Blocks, totals: Totals, source_index: int) -> StudyLikelihood:
        return _AncestryLikelihood(self, blocks, totals, source_index)


class _AncestryLikelihood(StudyLikelihood):
    def __init__(self, source: AncestrySource, blocks: Blocks, totals: Totals, source_index: int) -> None:
        super().__init__(source, blocks, totals, source_index)
        self.varies = source.varies

    def heritability(self, effects: Floats) -> Floats:
        """The sweep's totals count every variant, so t'Rt is summed afresh over those that vary."""
        source = self.source
        index = np.flatnonzero((effects != 0) & self.varies)
        block = np.searchsorted(source.bounds, index, "right") - 1
        scaled = effects[index] * source.scale[index]
        through_ld = scaled * (self.baseline[index] - self.residual[index] - scaled) / source.size[block]
        by_block = np.bincount(block, effects[index] ** 2 + through_ld, len(source.size))
        return np.maximum(by_block + self.totals.variance_term[self.source_index] / source.size, 0)


def borrow_correlations(sources: Sequence[AncestrySource]) -> None:
    """Fill in each source's M at the variants that it lacks, from the first source in which each varies.

    One M in each block says which variants may swap effects or share a credible set, so it must know of them all. The
    likelihood is unchanged, since these entries are only ever multiplied by a `scale` of 0.
    """
    varies = np.array([source.varies for source in sources])
    home = varies.argmax(axis=0)
    bounds = sources[0].bounds
    for block in np.flatnonzero(~np.logical_and.reduceat(varies.all(axis=0), bounds[:-1])).tolist():
        span = slice(bounds[block], bounds[block + 1])
        matrices = [source.matrices[int(block)] for source in sources]
        for matrix, own in zip(matrices, varies[:, span], strict=True):
            for donor in np.unique(home[span][~own]):
                rows = np.flatnonzero(~own & (home[span] == donor))
                columns = np.flatnonzero(varies[donor, span])
                borrowed = matrices[donor][np.ix_(rows, columns)]
                matrix[np.ix_(rows, columns)] = borrowed
                matrix[np.ix_(columns, rows)] = borrowed.T
        for matrix in matrices:
            release(matrix)
