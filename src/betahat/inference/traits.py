"""A run over several traits."""

from typing import Any

import numpy as np

from betahat.data.variants import Floats, Indices
from betahat.inference.run import Run
from betahat.model.likelihood import Evidence
from betahat.model.rotation import Active
from betahat.model.study import StudyTerm
from betahat.model.traits import Traits


class TraitsRun(Run):
    """It reports the blend of the traits, and then each trait. `chromosomes` numbers each block's."""

    def __init__(self, evidence: Evidence, prior: Traits, spread: Floats, chromosomes: Indices) -> None:
        super().__init__(evidence, prior, spread, reported=prior.rotation.traits.stop)
        self.rotation = prior.rotation
        self._on_chromosome = np.eye(chromosomes.max() + 1)[:, chromosomes]

    def temper(self, rate: float) -> None:
        """The pseudo-studies must weigh the same, so all get the weight of the strongest signal."""
        explained = Active(self.rotation, self.likelihood).strongest()
        for term in self.likelihood.terms[self.rotation.studies]:
            if isinstance(term, StudyTerm):
                term.temper_for(explained, rate)

    def signals(self) -> Indices:
        """The variants whose effects together are large enough to detect."""
        active = Active(self.rotation, self.likelihood)
        return active.index[(active.effects**2).mean(axis=0) > self.evidence.detectable**2].astype(np.int32)

    def describe(self) -> dict[str, Any]:
        """The prior's parameters, and the traits' genetic covariance on each chromosome."""
        by_block = Active(self.rotation, self.likelihood).covariance()
        return self.prior.describe() | {"genetic_covariance": np.tensordot(self._on_chromosome, by_block, 1)}
