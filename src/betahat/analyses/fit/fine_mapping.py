"""This module turns a posterior into the tables of variants, credible sets and regions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.analyses.fit.border_proxies import border_proxies, shared_with_proxies
from betahat.analyses.fit.loci import find_sets, locus_table, member_table, set_members
from betahat.analyses.fit.neighbours import Neighbours
from betahat.analyses.fit.regions import find_regions
from betahat.analyses.fit.single_snp_tests import single_snp_strength
from betahat.analyses.fit.solve import Model
from betahat.analyses.fit.variant_table import variant_table
from betahat.arrays import Floats
from betahat.data.variants import genome_order
from betahat.inference.posterior import Posterior
from betahat.parallel import Workers
from betahat.stats.p_values import GENOME_WIDE


class FineMapping(NamedTuple):
    """The tables of these names in a `Fit`."""

    variants: pl.DataFrame
    loci: pl.DataFrame
    credible_sets: pl.DataFrame
    regions: pl.DataFrame


def fine_map(model: Model, posterior: Posterior, per_allele: Floats, workers: Workers) -> FineMapping:
    """Return the tables. `per_allele` turns each standardised effect into the effect of one allele."""
    method = model.method
    pip = posterior.pip[0]
    sets = find_sets(pip, posterior.signals, model.evidence, model.inputs.ld, method)
    neg_log10_p = single_snp_strength(model, workers)
    wanted = neg_log10_p.to_numpy() > GENOME_WIDE
    for credible_set in sets:
        wanted[credible_set.members] = True
    neighbours = Neighbours(model.evidence, model.inputs.ld, wanted)

    proxies = border_proxies(sets, pip, neighbours, model.studies) if method.is_calibrated else [[] for _ in sets]
    shared = shared_with_proxies(pip, sets, proxies)
    posterior = replace(posterior, pip=shared[None], fdr=np.where(shared == pip, posterior.fdr[0], 1 - shared)[None])
    variants = variant_table(model, posterior, per_allele, neg_log10_p)
    members = set_members(variants, sets, proxies, neighbours, method)
    given = model.inputs.significant
    significant = [given[study.name] for study in model.studies if study.name in given]
    regions, region_of_locus = find_regions(variants, members, posterior.mean[0], neighbours, significant)
    return FineMapping(
        variants[genome_order(variants)] if model.inputs.union else variants,
        locus_table(members).join(region_of_locus, "locus", maintain_order="left"),
        member_table(members),
        regions,
    )
