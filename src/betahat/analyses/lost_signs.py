"""Telling a study whose effects have lost their signs from one that names each variant by its increasing allele.

In both, every effect has one sign. But if the alleles were chosen by their effects, two variants' z-scores still tend
to agree with their correlation r. For standard normal z-scores,

    Pr(z₁z₂r > 0 given |z₁z₂|) = logistic(2|z₁z₂r|/(1 − r²)).

If the signs were lost, agreement is a matter of how the alleles were listed, and owes nothing to |z₁z₂|.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from betahat.arrays import Floats, evenly
from betahat.data.harmonise.align import align
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.errors import InputError

_MOST_OF_OTHER_SIGN = 0.01
"""A study's effects have one sign if less than this share have the other."""
_NULL_MEDIAN = 0.455
"""The median χ² where there is no effect."""
_MOST_BLOCKS = 50
_LEAST_CHANCE = 0.05
"""At least this share of pairs disagree, and as many agree, since a panel's LD is not quite the study's."""
_DECISIVE = 1e4
"""The likelihood ratio at which the signs are taken to be lost."""


def require_true_signs(study: Study, ld: LD) -> None:
    """Refuse a study, not yet aligned, whose z-scores the LD shows to be absolute values."""
    z = pl.col("z")
    if not (study.signed and study.table.select((z < 0).mean() < _MOST_OF_OTHER_SIGN).item()):
        return
    aligned = align(study, ld.variants)
    if aligned.signed and _log_odds_of_lost_signs(aligned.table["z"].to_numpy(), ld) > np.log(_DECISIVE):
        raise InputError(
            f"{study.source or study.name}: its effects are all positive, and the LD shows that they have lost their "
            "signs; name a column that has them, as in beta=COLUMN, or add effect_allele=none to use only its p-values"
        )


def _log_odds_of_lost_signs(z: Floats, ld: LD) -> float:
    """Compare one chance of agreement for all pairs with the chances that true signs would give.

    Many small effects inflate z and its errors alike, so z is divided by √λ. One strong signal leaves the errors as
    they are. True signs get whichever of these two accounts suits them better.
    """
    inflation = max(np.nanmedian(z**2) / _NULL_MEDIAN, 1)
    blocks = np.flatnonzero(np.add.reduceat(np.isfinite(z), ld.bounds[:-1]) > 1)
    pairs = [
        _linked_pairs(z[ld.span(block)], ld.correlation(block)) for block in blocks[evenly(len(blocks), _MOST_BLOCKS)]
    ]
    product, r = np.hstack([np.empty((2, 0)), *pairs])
    if not len(r):
        return 0.0
    agrees = product * r > 0
    log_odds = 2 * np.abs(product * r) / (1 - r**2).clip(1e-3)
    if_true = max(_log_likelihood(agrees, special.expit(log_odds / scale)) for scale in (1, inflation))
    return _log_likelihood(agrees, agrees.mean()) - if_true


def _linked_pairs(z: Floats, correlation: Floats) -> Floats:
    """Pair each variant with the later one that it is most correlated with. Return the rows z₁z₂ and r."""
    present = np.flatnonzero(np.abs(z) > 0)
    later = np.triu(correlation[np.ix_(present, present)], 1)[:-1]
    first = np.arange(len(later))
    second = np.abs(later).argmax(axis=1) if later.size else first
    pairs = np.array([z[present[first]] * z[present[second]], later[first, second]])
    return pairs[:, pairs[1] != 0]


def _log_likelihood(agrees: NDArray[np.bool_], chance: Floats) -> float:
    chance = np.clip(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return float(np.log(np.where(agrees, chance, 1 - chance)).sum())
