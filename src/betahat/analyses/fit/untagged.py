"""This module estimates the genetic variance that an array does not tag, which a personal interval must allow for.

Few causal variants are on an array, and its own SNPs stand in for them. A sparse fit finds as much of a cause as
its two best tags carry. So if each SNP's two best tags leave the share m of its variance,

    untagged variance = fitted genetic variance × m/(1 − m)

In a real genome about half of m is *diffuse*: many further SNPs carry a little of it each. Unlinked or thinned variants
have no such part, tag nothing, and say nothing of what lies between them. So m is at most twice the diffuse share.
"""

import numpy as np

from betahat.analyses.fit.inputs import FitInputs
from betahat.analyses.overlap.windows import sample_windows
from betahat.arrays import Floats
from betahat.data.genotypes import SERIAL
from betahat.data.ld.reference import LD
from betahat.data.variants import is_array_like
from betahat.kernels import UNIT

_N_WINDOWS = 24
_RIDGE = 0.002
"""This keeps perfect proxies from making a window's LD singular."""
_MOST_PER_DIFFUSE = 2.0
_MOST_UNTAGGED = 0.5


def untagged_ratio(inputs: FitInputs) -> float:
    """Return m/(1 − m) for the variants of the score. It is 0 if they are dense enough to hold the causes."""
    scored = inputs.cohort.genotypes if inputs.cohort else inputs.ld
    assert scored is not None
    places = scored.variants.select("chrom", "pos")
    if not is_array_like(places if inputs.typed is None else places.filter(inputs.typed)):
        return 0.0
    if inputs.typed is not None:
        scored = scored.take(inputs.typed) if isinstance(scored, LD) else scored.take_variants(inputs.typed)
    windows = sample_windows(scored, _N_WINDOWS, SERIAL)
    sizes = np.count_nonzero(windows.variants >= 0, axis=1)
    matrices = [matrix[:size, :size] / UNIT for matrix, size in zip(windows.correlations, sizes, strict=True)]
    untagged = np.concatenate([left_by_two_tags(matrix) for matrix in matrices]).mean()
    diffuse = untagged - np.concatenate([left_by_all(matrix, windows.panel_size) for matrix in matrices]).mean()
    share = float(np.clip(min(untagged, _MOST_PER_DIFFUSE * diffuse), 0, _MOST_UNTAGGED))
    return share / (1 - share)


def left_by_two_tags(correlations: Floats) -> Floats:
    """Return each variant's 1 − R² on its best tag, and on the one that then adds most."""
    with_others = correlations - np.diag(np.diag(correlations))
    best = np.abs(with_others).argmax(axis=1)
    r = np.take_along_axis(with_others, best[:, None], axis=1)
    added = (with_others - r * correlations[best]) ** 2 / (1 + _RIDGE - correlations[best] ** 2)
    np.fill_diagonal(added, 0)
    return np.diag(correlations) - r[:, 0] ** 2 - added.max(axis=1)


def left_by_all(correlations: Floats, n_samples: int) -> Floats:
    """Return each variant's 1 − R² on all the others, adjusted for the degrees of freedom that they use."""
    inverse = np.diag(np.linalg.inv(correlations + _RIDGE * np.eye(len(correlations))))
    n_used = len(inverse) - _RIDGE * inverse.sum()
    return (1 / inverse - _RIDGE) * n_samples / max(n_samples - n_used, 1)
