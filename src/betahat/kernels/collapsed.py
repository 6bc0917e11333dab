"""Gibbs sampling of a few variants' components with their effects integrated out, for one source.

With D the prior variances of the present components, keep S = (A⁻¹ + D)⁻¹ and Q = (I + AD)⁻¹q. Once the other effects
are integrated out, variant j has the site likelihood

    a = S_jj/(1 − D_j S_jj)        r = Q_j/(1 − D_j S_jj)

and a change of D_j changes S and Q by one outer product (Tipping and Faul 2003). All is in units of `State.prior_sd`.
"""

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.kernels.blocks import Blocks
from betahat.kernels.conditional import coupling
from betahat.kernels.jit import inline, kernel
from betahat.kernels.site import Mixture, draw_label, empty_site, weigh
from betahat.kernels.state import State


@kernel
def couplings(blocks: Blocks, state: State, b: int, index: Indices) -> Floats:
    """A among these variants of block b."""
    a = np.empty((len(index), len(index)))
    for i, j in enumerate(index):
        for other in range(i + 1):
            a[i, other] = a[other, i] = coupling(blocks, state, 0, b, j, index[other])
    return a


@inline
def _add_variance(s: Floats, q: Floats, row: Floats, j: int, change: float) -> None:
    """Update S and Q for this change of D_j. `row` is scratch."""
    weight = change / (1 + change * s[j, j])
    score = q[j]
    for k in range(len(q)):
        row[k] = s[j, k]
    for i in range(len(q)):
        q[i] -= weight * row[i] * score
        for k in range(len(q)):
            s[i, k] -= weight * row[i] * row[k]


@kernel
def draw_labels(
    a: Floats, score: Floats, mixture: Mixture, odds: Floats, labels: NDArray[np.uint8], uniforms: Floats
) -> None:
    """Update the `labels` in place, given A and q, in one pass over the variants for each row of `uniforms`."""
    variances = mixture.loadings[0, 0] ** 2
    site = empty_site(1, 1, len(variances))
    s = a.copy()
    q = score.copy()
    row = np.empty(len(q))
    for j, label in enumerate(labels):
        _add_variance(s, q, row, j, variances[label])
    for chances in uniforms:
        for j, chance in enumerate(chances):
            variance = variances[labels[j]]
            left = 1 - variance * s[j, j]
            site.a[0] = max(s[j, j] / left, 0.0)
            site.r[0] = q[j] / left
            labels[j] = draw_label(site, weigh(site, mixture, odds[j])[0], chance)
            if variances[labels[j]] != variance:
                _add_variance(s, q, row, j, variances[labels[j]] - variance)
