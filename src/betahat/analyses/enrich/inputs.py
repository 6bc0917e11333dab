"""This module prepares the evidence for both kinds of enrichment, which leave out the MHC unless told otherwise."""

from collections.abc import Sequence

from betahat.analyses.fit.inputs import FitInputs, prepare_inputs
from betahat.analyses.fit.options import Method
from betahat.analyses.fit.solve import Model, ModelBuilder
from betahat.data.annotations import Mask
from betahat.data.cohort import Cohort
from betahat.data.dropped import DropReason
from betahat.data.genotypes import Genotypes
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.data.variants import MHC, Variants
from betahat.errors import InputError
from betahat.parallel import Workers


def _in_mhc(variants: Variants) -> Mask:
    inside = variants.select(MHC.fill_null(False)).to_series().to_numpy()
    if inside.all():
        raise InputError("every variant lies in the MHC, which is left out; ask to keep it")
    return inside


def inputs_without_mhc(
    cohort: Cohort | None, studies: Sequence[Study], ld: LD | Genotypes | None, keep_mhc: bool, workers: Workers
) -> tuple[FitInputs, list[str]]:
    """Return the inputs of a fit, and notes on what was left out: outliers, the MHC's variants or a study."""
    ld = ld or (studies[0].ld if studies and not cohort else None)
    n_removed = 0
    if cohort and not keep_mhc and (inside := _in_mhc(cohort.genotypes.variants)).any():
        cohort = cohort.take_variants(~inside, DropReason.IN_MHC)
        n_removed = int(inside.sum())
    if ld and not keep_mhc and (inside := _in_mhc(ld.variants)).any():
        ld = ld.take(~inside) if isinstance(ld, LD) else ld.take_variants(~inside)
        n_removed = max(n_removed, int(inside.sum()))
    inputs = prepare_inputs(cohort, studies, ld, igess=False, workers=workers)
    notes = [f"{n_removed:,} variants in the MHC (chromosome 6, 25 to 34 Mb) were left out."] if n_removed else []
    notes += [f"{verdict.name}: {verdict.reason}" for verdict in inputs.verdicts if not verdict.used]
    return inputs, [*(inputs.cohort.notes if inputs.cohort else ()), *notes]


def default_model(inputs: FitInputs, workers: Workers) -> Model:
    """Return the default model under variational Bayes. A case-control cohort stays on the 0/1 scale."""
    return ModelBuilder(inputs, Method(inference="vb"), workers).full_model(workers)
