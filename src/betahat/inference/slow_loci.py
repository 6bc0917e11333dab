"""This module gives extra moves to the loci on which the chains do not yet agree.

A strong signal that is not itself among the variants can be imitated by several sets of tags, and a sweep passes
between those rarely. More work on their few blocks is far cheaper than a longer chain.
"""

import numpy as np
from scipy import linalg

from betahat.arrays import Floats, Indices
from betahat.inference.model_state import ModelState
from betahat.kernels.collapsed import couplings, draw_labels

_LEAST_PIP_RATIO = 0.01
"""A candidate has at least this share of the greatest PIP in its block."""
_MOST_CANDIDATES = 48
"""A block has at most this many candidates."""
_PASSES = 64
"""After each sweep, the candidates' components are drawn this many times over."""
_MOST_REPEATS = 64
"""A slow block gets at most this many extra updates a sweep. All together get as many, or one for each LD block."""


class SlowLoci:
    """The slow blocks of one chain, and each one's candidate variants. At first there are none.

    With one source, the candidates are drawn together with their effects integrated out. With several, whose priors
    have no such simple form, the sweep repeats the block.
    """

    def __init__(self, model_state: ModelState) -> None:
        self.model_state = model_state
        self.candidates: dict[int, Indices] = {}
        self.segments = model_state.evidence.sources[0].segments
        """The blocks that a sweep is to update, with any repeats."""

    @property
    def _has_one_source(self) -> bool:
        return len(self.model_state.evidence.sources) == 1

    def add(self, blocks: Indices, pip: Floats) -> None:
        """Count these blocks as slow from now on, and choose their candidates by the PIPs of all the chains."""
        evidence = self.model_state.evidence
        for block in blocks.tolist():
            start, stop = evidence.bounds[block : block + 2]
            likeliest = start + np.argsort(-pip[start:stop], kind="stable")[:_MOST_CANDIDATES]
            self.candidates[block] = np.sort(likeliest[pip[likeliest] >= _LEAST_PIP_RATIO * pip[likeliest[0]]])
        if self.candidates and not self._has_one_source:
            repeats = np.ones(len(evidence.bounds) - 1, int)
            spare = max(len(repeats), _MOST_REPEATS)
            repeats[list(self.candidates)] += min(spare // len(self.candidates), _MOST_REPEATS)
            self.segments = [np.repeat(segment, repeats[segment]) for segment in evidence.sources[0].segments]

    def draw(self, rng: np.random.Generator) -> None:
        """Draw each slow block's candidates anew, given the effects of all other variants."""
        if self._has_one_source:
            for block, index in self.candidates.items():
                _draw_together(self.model_state, block, index, rng)


def _draw_together(model_state: ModelState, block: int, index: Indices, rng: np.random.Generator) -> None:
    """Draw these variants' components, and then their factors u from N(P⁻¹Λq, P⁻¹), where P = I + ΛAΛ."""
    state = model_state.state
    mixture = model_state.mixture()
    likelihood = model_state.likelihood.by_source[0]
    prior_sd = state.prior_sd[index]
    old_effects = state.effects[0, index]
    values, vectors = np.linalg.eigh(couplings(model_state.likelihood.blocks, state, block, index))
    a = vectors * values.clip(0) @ vectors.T  # Rounding can leave a cohort's A with eigenvalues just below 0.
    q = prior_sd * likelihood.score(index, likelihood.residual) + a @ (old_effects / prior_sd)

    labels = state.labels[index]
    draw_labels(a, q, mixture, state.odds[index], labels, rng.random((_PASSES, len(index))))
    loadings = mixture.loadings[0, 0, labels]
    root = np.linalg.cholesky(np.eye(len(index)) + np.outer(loadings, loadings) * a)
    whitened = linalg.solve_triangular(root, loadings * q, lower=True)
    whitened += np.copysign(1, whitened) * rng.standard_normal(len(index))  # So the choice of allele changes no chain.
    factors = linalg.solve_triangular(root.T, whitened)

    effects = prior_sd * loadings * factors
    likelihood.add_image(index, old_effects - effects, likelihood.residual)
    state.labels[index] = labels
    state.factors[index] = factors
    state.effects[0, index] = effects
