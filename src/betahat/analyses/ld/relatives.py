"""Measuring how many unrelated samples a panel of relatives is worth.

Among m unrelated samples, variants on different chromosomes have a mean r² of 1/m, all of it sampling error. A few
large families have far more, and their LD within chromosomes is as far from that of other families.
"""

import numpy as np

from betahat.analyses.ld.between_blocks import PanelSample
from betahat.arrays import evenly

_N_VARIANTS = 256
"""r² is measured among this many common variants."""
_FEWEST_PAIRS = 1000
_MOST_EFFECTIVE = 300
"""A panel counts as one of relatives only if it is worth fewer samples than this, and fewer than half of its own."""


def effective_size(sample: PanelSample) -> float | None:
    """Return one over the mean r² between chromosomes, if that shows the samples to be relatives."""
    common = np.flatnonzero(sample.is_common)
    chosen = common[evenly(len(common), _N_VARIANTS)]
    chromosome = sample.genotypes.variants["chrom"].gather(chosen).rle_id().to_numpy()
    is_unlinked = chromosome[:, None] < chromosome
    if is_unlinked.sum() < _FEWEST_PAIRS:
        return None
    rows = sample.unit_rows(chosen)
    mean_r_squared = float(np.square(rows @ rows.T)[is_unlinked].mean())
    is_related = mean_r_squared * min(_MOST_EFFECTIVE, sample.degrees_of_freedom / 2) > 1
    return round(1 / mean_r_squared, 1) if is_related else None
