"""Summary statistics of relatives: the heritability, with LD from the study's own mice or from other families.

Traits are simulated on two thirds of the mouse families in the folder named by BETAHAT_DATA, and tested by `gwas`.
"""

import sys
from itertools import product

import numpy as np
import polars as pl
from realistic import DATA
from scoring import Results, arguments

import betahat
from betahat.analyses.fit import folds
from betahat.analyses.ld.build import usable_variants
from betahat.analyses.simulate import phenotypes

HERITABILITY = 0.3
CAUSAL = {"sparse": 50, "polygenic": 5000}
OPTIONS = betahat.FitOptions(chains=2, max_iterations=400)


def main():
    given = arguments(__doc__, 10)
    mice = usable_variants(betahat.read_genotypes(DATA / "mouse_hs/mouse_hs1940"))
    mice = mice.take_variants(np.abs(mice.moments.mean - 1) < 0.9)
    n_mice, n_variants = mice.shape
    results = Results()
    for seed in range(given.first, given.first + given.seeds):
        rng = np.random.default_rng(seed)
        in_study = folds.assign_folds(betahat.Cohort.of(mice, rng.standard_normal(n_mice)), 3, seed) > 0
        own = mice.take_people(in_study)
        panels = {"own mice": betahat.build_ld(own), "other families": betahat.build_ld(mice.take_people(~in_study))}
        studies = {}
        for trait, n_causal in CAUSAL.items():
            effects = rng.standard_normal(n_variants) * (rng.permutation(n_variants) < n_causal)
            beta = phenotypes.scale_effects(own, effects, HERITABILITY)
            studies[trait] = betahat.gwas(betahat.Cohort.of(own, phenotypes.draw_trait(own, beta, HERITABILITY, rng)))
        for trait, panel in product(studies, panels):
            found = betahat.fit(None, [studies[trait]], panels[panel], seed=seed, options=OPTIONS).heritability
            results.add(trait, panel, seed, {"h2": found.mean, "covers": found.low <= HERITABILITY <= found.high})
    results.show()
    for (panel,), rows in pl.DataFrame(results.rows).group_by("method", maintain_order=True):
        results.check(f"{panel}: heritability over the truth", rows["h2"].mean() / HERITABILITY, 0.8, 1.2)
        results.check(f"{panel}: intervals that cover", rows["covers"].mean(), 0.9)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
