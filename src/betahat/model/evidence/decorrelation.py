"""This module turns studies of several traits, whose errors are correlated by shared samples, into independent sources.

Let Z hold each trait's z-scores as a row, C be the correlation of their errors, and N their sample sizes. The rows of
C^−½ Z are *pseudo-studies* with independent errors and effects proportional to C^−½ N^½ t. They share one LD matrix,
but each has its own allowance for the panel's error, so that a strong trait does not mute a weak one.

The sweep summarises effects source by source. So each quantity to be reported is made a source too, with no likelihood
of its own. The sources are, in order:

    the blend         a weighted sum of the traits, which has an effect when any trait has one
    the traits        one source for each
    the pairs         t_a + t_b for each pair of traits, from whose square variational Bayes finds E t_a t_b
    the pseudo-studies
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from betahat.arrays import Floats
from betahat.kernels.blocks import Blocks
from betahat.kernels.sweep import Totals
from betahat.model.evidence.likelihood import Evidence
from betahat.model.evidence.study import StudyLikelihood, StudySource


def power(matrix: Floats, exponent: float) -> Floats:
    """Raise a symmetric matrix, or a stack of them, to a power. Negative eigenvalues are taken as 0."""
    values, vectors = np.linalg.eigh(matrix)
    powers = np.maximum(values, 0)[..., None, :] ** exponent
    return (vectors * powers) @ vectors.mT


def shrink_to_definite(correlation: Floats, least: float) -> Floats:
    """Shrink a correlation matrix towards the identity, just enough to leave no eigenvalue below `least`."""
    lowest = np.linalg.eigvalsh(correlation)[0]
    shrinkage = (least - lowest) / (1 - lowest) if lowest < least else 0.0
    return (1 - shrinkage) * correlation + shrinkage * np.eye(len(correlation))


@dataclass(frozen=True, eq=False)
class Decorrelation:
    """The linear maps between the traits' effects and those of the sources."""

    errors: Floats
    """The correlation C of the traits' errors, with shape (traits, traits)."""
    n_samples: Floats
    """Each trait's sample size. Every pseudo-study is given the mean of these."""
    signs: Floats
    """The sign with which each trait enters the blend, chosen so that the traits' effects seldom cancel."""
    pairs: bool
    """Whether the pairs are among the sources, as variational Bayes needs."""

    @property
    def n_traits(self) -> int:
        """The number of traits, and of pseudo-studies."""
        return len(self.n_samples)

    @property
    def traits(self) -> slice:
        """The positions of the traits among the sources."""
        return slice(1, 1 + self.n_traits)

    @property
    def studies(self) -> slice:
        """The positions of the pseudo-studies among the sources."""
        return slice(-self.n_traits, None)

    @cached_property
    def forward(self) -> Floats:
        """The matrix C^−½ (N/mean N)^½, which takes the traits' effects to those of the pseudo-studies."""
        return power(self.errors, -0.5) * np.sqrt(self.n_samples / self.n_samples.mean())

    @cached_property
    def back(self) -> Floats:
        """The inverse of `forward`."""
        return power(self.errors, 0.5) / np.sqrt(self.n_samples / self.n_samples.mean())[:, None]

    @cached_property
    def readout(self) -> Floats:
        """The matrix that takes the traits' effects to those of every source, with shape (sources, traits)."""
        blend = self.signs * np.sqrt(self.n_samples / self.n_samples.sum())
        identity = np.eye(self.n_traits)
        first, second = np.triu_indices(self.n_traits, 1)
        pair_sums = [identity[first] + identity[second]] if self.pairs else []
        return np.vstack([blend, identity, *pair_sums, self.forward])

    def second_moments(self, squares: Floats) -> Floats:
        """Return E t t' as (..., traits, traits), given each source's E t² as (..., sources). This needs `pairs`.

        E t_a t_b = (E (t_a + t_b)² − E t_a² − E t_b²)/2.
        """
        of_traits = squares[..., self.traits]
        of_pairs = squares[..., self.traits.stop : self.studies.start]
        first, second = np.triu_indices(self.n_traits, 1)
        products = (of_pairs - of_traits[..., first] - of_traits[..., second]) / 2
        moments = of_traits[..., None] * np.eye(self.n_traits)
        moments[..., first, second] = moments[..., second, first] = products
        return moments


@dataclass(frozen=True, eq=False)
class _BlendSource(StudySource):
    """The blend is source 0, so its score and heritability are what the convergence checks compare between chains."""

    ld_only: StudySource
    """A source with the pseudo-studies' LD and z-scores of 0, with which the variance of a score is measured."""
    studies: slice

    def likelihood(self, blocks: Blocks, totals: Totals, source_index: int) -> StudyLikelihood:
        return _BlendLikelihood(self, blocks, totals, source_index)


class _BlendLikelihood(StudyLikelihood):
    def __init__(self, blend: _BlendSource, blocks: Blocks, totals: Totals, source_index: int) -> None:
        super().__init__(blend.ld_only, blocks, totals, source_index)
        study_indices = range(len(blocks.z))[blend.studies]
        self.studies = [StudyLikelihood(blend.ld_only, blocks, totals, index) for index in study_indices]

    def heritability(self, effects: Floats) -> Floats:
        """Return the mean over the pseudo-studies, in which a trait counts for more the better it is measured."""
        return np.mean([study.heritability(effects) for study in self.studies], axis=0)


def decorrelated_evidence(decorrelation: Decorrelation, whitened: StudySource) -> Evidence:
    """Make all the sources, given one whose `z` has a row for each pseudo-study."""
    studies = [replace(whitened, z=z, panel=whitened.panel.of_response(row)) for row, z in enumerate(whitened.z)]
    zeros = np.zeros(len(whitened.scale))
    no_data = replace(studies[0], scale=zeros, z=zeros, size=np.zeros(len(whitened.size)))
    no_data_fields = {field.name: getattr(no_data, field.name) for field in fields(no_data)}
    blend = _BlendSource(**no_data_fields, ld_only=replace(studies[0], z=zeros), studies=decorrelation.studies)
    n_traits_and_pairs = len(decorrelation.readout) - 1 - len(studies)
    return Evidence([blend] + [no_data] * n_traits_and_pairs + studies)
