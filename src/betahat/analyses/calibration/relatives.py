"""Whether a cohort has enough relatives to inflate tests that treat its samples as independent.

Let A and B be the kinships of two distant parts of the genome, beyond the covariates. A background of heritability h²
in one part inflates the tests in the other by 1 + h²c, where c = ν tr(AB)/(tr A tr B) − 1 for ν degrees of freedom.
Among unrelated samples c is 0, and among pairs of siblings it is 1/4. The traces are estimated from random vectors.
"""

import numpy as np

from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.data.markers import distant_markers
from betahat.parallel import Workers

_MOST_INFLATION = 0.03
"""A smaller c is ignored."""
_STANDARD_ERRORS = 3
"""The estimate of c must also be this many standard errors above 0."""
_MARKERS = 8192
_PROBES = 32


def has_relatives(cohort: Cohort, workers: Workers) -> bool:
    """Say whether the tests need a mixed model. If the variants cannot measure kinship, the answer is no."""
    parts = distant_markers(cohort.genotypes.whole_genome(), _MARKERS)
    if parts is None:
        return False
    probes = cohort.project(np.random.default_rng(0).standard_normal((len(cohort.phenotype), _PROBES)))
    probes /= np.linalg.norm(probes, axis=0)

    def departure(markers: Genotypes) -> Floats:
        """Return (K − I)v for each probe v, with K scaled to have a mean eigenvalue of 1."""
        loadings = markers.dot(markers.standardised, probes, workers)
        product = cohort.project(markers.combine(markers.standardised, loadings, workers))
        return product / max(np.square(loadings).sum() / _PROBES, 1e-30) - probes

    estimates = (departure(parts[0]) * departure(parts[1])).sum(axis=0)
    return bool(estimates.mean() > max(_MOST_INFLATION, _STANDARD_ERRORS * estimates.std() / np.sqrt(_PROBES)))
