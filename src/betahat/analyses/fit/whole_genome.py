"""This module readies a cohort whose lists chose only a part of its genome, by what the rest says of the samples.

A region alone cannot show who is repeated, related or of another ancestry, so its variants would take the credit.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from betahat.analyses.calibration.relatives import has_relatives
from betahat.analyses.gwas.leave_out import kinship_markers
from betahat.analyses.gwas.mixed import prepare_cohort
from betahat.data.cohort import Cohort
from betahat.data.genotypes import Genotypes
from betahat.parallel import Workers


def given_whole_genome(cohort: Cohort, workers: Workers) -> Cohort:
    """Return the cohort with the genome's axes of structure as covariates or, if it has relatives, with its markers."""
    if cohort.genotypes.genome is None:
        return cohort
    prepared = prepare_cohort(cohort, workers)
    if not has_relatives(prepared, workers):
        return replace(prepared, genotypes=replace(prepared.genotypes, genome=None))
    widened = _with_markers(cohort.genotypes, workers)
    n_added = widened.shape[1] - cohort.genotypes.shape[1]
    return replace(cohort, genotypes=widened).noting(
        "The cohort has relatives, whose likeness the chosen variants would otherwise be made to explain. So "
        f"{n_added:,} markers from the rest of the genome were fitted too, and the results include those."
    )


def _with_markers(genotypes: Genotypes, workers: Workers) -> Genotypes:
    genome = genotypes.whole_genome().measured(workers)
    kept = np.isin(genome.rows, genotypes.rows)
    kept[kinship_markers(genome)] = True
    widened = genome.take_variants(kept)
    is_kept = pl.col("id").is_in(widened.variants["id"].implode())
    return replace(
        widened,
        dropped=genotypes.dropped.filter(~is_kept | (pl.col("kind") != "variant")),
        left_out=tuple(variants.filter(~is_kept) for variants in genotypes.left_out),
    )
