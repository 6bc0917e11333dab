"""Measuring whether a panel's LD reaches further than the shrinkage assumes, as it does in livestock and crops.

Shrinkage should keep the share of an r² that is not sampling noise. At the distance where Wen and Stephens's weight is
1/e, human panels have mostly noise. A population of few founders still has real LD there, which must not be shrunk.
"""

import math

import numpy as np

from betahat.analyses.ld.between_blocks import PanelSample
from betahat.arrays import Floats, evenly
from betahat.data.ld.shrinkage import decay_per_cm
from betahat.data.variants import chromosome_spans

_FEWEST_PAIRS = 200
_MOST_PAIRS = 1024
"""LD is measured in so many pairs of common variants. With fewer, the shrinkage is left as it is."""
_MOSTLY_REAL = 0.8
"""Shrinkage is weakened once more than this share of the r² at that distance is real."""


def shrinkage_needed(sample: PanelSample, cm: Floats) -> float:
    """Return the share of the usual shrinkage that suits the panel, whose variants are at these map positions."""
    distance = 1 / decay_per_cm(sample.genotypes.shape[0])
    by_chromosome = []
    for span in chromosome_spans(sample.genotypes.variants):
        common = span.start + np.flatnonzero(sample.is_common[span])
        partners = np.searchsorted(cm[common], cm[common] + distance)
        has_partner = partners < len(common)
        by_chromosome.append(np.column_stack([common[has_partner], common[partners[has_partner]]]))
    pairs = np.concatenate(by_chromosome)
    if len(pairs) < _FEWEST_PAIRS:
        return 1.0
    first, second = (sample.unit_rows(variants) for variants in pairs[evenly(len(pairs), _MOST_PAIRS)].T)
    noise = 1 / sample.degrees_of_freedom
    real_share = 1 - noise / max(float(np.mean(np.vecdot(first, second) ** 2)), noise)
    return math.log(max(real_share, _MOSTLY_REAL)) / math.log(_MOSTLY_REAL)
