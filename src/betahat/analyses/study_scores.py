"""A cohort's association tests, made more powerful by the polygenic scores of public studies.

A score from other chromosomes explains part of the trait and is independent of the variant under test. So as a
covariate it takes away noise and adds no signal, provided that the study does not hold the cohort's own samples.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from betahat.analyses.fit.fitting import fit, prepare
from betahat.analyses.fit.inputs import FitInputs, prepare_inputs
from betahat.analyses.fit.options import Method
from betahat.analyses.gwas.mixed import prepare_cohort
from betahat.analyses.gwas.scan import mixed_gwas
from betahat.arrays import Floats
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.data.harmonise.align import match_variants
from betahat.data.ld.reference import LD
from betahat.data.study import Study, require_signs
from betahat.data.variants import Variants
from betahat.parallel import Workers, single_threaded_blas


def gwas_with_studies(
    cohort: Cohort, studies: Sequence[Study], ld: LD | Genotypes | None, name: str | None, workers: Workers
) -> Study:
    """Test each variant by the mixed model, with each study's score from the other chromosomes as a covariate."""
    for study in studies:
        require_signs(study)
    cohort = prepare_cohort(cohort, workers)
    with single_threaded_blas():
        inputs = prepare_inputs(cohort, studies, ld, igess=False, workers=workers)
    weights = [_weights(study, inputs, cohort.genotypes.variants, workers) for study in inputs.studies]
    found = mixed_gwas(cohort, workers, name=name, score_weights=np.column_stack(weights) if weights else None)
    verdicts = (f"{verdict.name}: {verdict.reason}" for verdict in inputs.verdicts)
    return replace(found, reading=(*found.reading, *verdicts))


def _weights(study: Study, inputs: FitInputs, variants: Variants, workers: Workers) -> Floats:
    """Fit a study by itself, at the variants that the cohort has, and return the effect of each of `variants`."""
    ld = study.ld or inputs.ld
    assert ld is not None  # Only IGESS has none.
    typed = ld.take(inputs.union.typed) if inputs.union else ld
    alone = prepare(None, [replace(study, ld=None)], typed, Method(), workers)
    effects = fit(alone, Method(), workers).variants
    match = match_variants(effects, variants, study.name, target="the cohort")
    weights = np.zeros(len(variants))
    weights[match.ours] = match.sign * effects["beta"].to_numpy()[match.theirs]
    return weights
