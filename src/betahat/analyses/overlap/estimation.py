"""Measuring c = shared samples / √(n_a n_b), the correlation that shared samples put in two studies' errors.

Shared genetic signal correlates z-scores too, and far more in large studies. It differs in that it also raises each
study's variance above 1, so both methods, `signed` and `unsigned`, discount all the correlation that this can explain.
"""

import math
from collections.abc import Callable
from functools import cache, partial

from betahat.analyses.overlap.genomic_control import cohort_variance, error_variance
from betahat.analyses.overlap.signed import UNSUITED_LD, signed_estimate
from betahat.analyses.overlap.subtraction import median_size
from betahat.analyses.overlap.unsigned import tapers, unsigned_estimate
from betahat.analyses.overlap.weighing import Estimate, Overlap, inside_c, weigh
from betahat.analyses.overlap.windows import Windows, sample_windows
from betahat.data.genotypes import Genotypes
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.parallel import Workers

_SCREENING_WINDOWS = 64
"""Every signed pair is first measured in this many windows."""
_MEASURING_WINDOWS = 512
"""A pair whose overlap those do not rule out is measured again in this many."""

_SAME_SIZE = 0.05
"""A source whose size is within this share of the LD panel's is taken to be that panel, as a cohort often is."""

_Weigh = Callable[[Estimate | None], Overlap]


class OverlapMeter:
    """Measures the overlap of pairs of studies, and remembers the work that pairs have in common.

    Each study must have a row for each variant of `ld`, of which only a sample is read. `cohort_name` names a study
    that betahat computed itself, and so is known to have had no genomic control.
    """

    def __init__(self, ld: LD | Genotypes, workers: Workers, cohort_name: str | None = None) -> None:
        windows = cache(partial(sample_windows, ld, workers=workers))

        def variance_of(study: Study) -> float:
            return 1.0 if study.name == cohort_name else error_variance(study, windows(_SCREENING_WINDOWS))

        self._cohort_name = cohort_name
        self._windows = windows
        self._error_variance = cache(variance_of)
        self._tapers = cache(tapers)

    def measure(self, a: Study, b: Study, n_pairs: int = 1) -> Overlap:
        """Estimate c with any genomic control undone, and weigh it as one of `n_pairs` pairs."""
        weighed = partial(weigh, inside=inside_c(median_size(a), median_size(b)), n_pairs=n_pairs)
        return self._measure_signed(a, b, weighed) if a.signed and b.signed else self._measure_unsigned(a, b, weighed)

    def _measure_signed(self, a: Study, b: Study, weighed: _Weigh) -> Overlap:
        screening = self._windows(_SCREENING_WINDOWS)
        a_is_panel = math.isclose(median_size(a) or 0, screening.panel_size, rel_tol=_SAME_SIZE)

        def estimate_in(windows: Windows) -> Estimate | None:
            unit = cohort_variance(a, windows) if a.name == self._cohort_name else 1.0
            variance_b = self._error_variance(b) if unit > UNSUITED_LD else 1.0
            return signed_estimate(a, b, self._error_variance(a), variance_b, windows, a_is_panel, unit)

        overlap = weighed(estimate_in(screening))
        saw_every_window = len(screening.variants) < _SCREENING_WINDOWS
        if saw_every_window or overlap.excluded:
            return overlap
        return weighed(estimate_in(self._windows(_MEASURING_WINDOWS)))

    def _measure_unsigned(self, a: Study, b: Study, weighed: _Weigh) -> Overlap:
        """Genomic control can only make an overlap look likelier, and undoing it is slow, so it is first ignored."""
        overlap = weighed(unsigned_estimate(self._tapers(a), self._tapers(b)))
        if not overlap.suspected:
            return overlap
        return weighed(unsigned_estimate(tapers(a, self._error_variance(a)), tapers(b, self._error_variance(b))))
