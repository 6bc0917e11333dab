"""The default model beside IGESS on the design of Dai et al. (2017): 2,000 people, 10,000 SNPs, 500 causal.

A cell is a latent correlation r, a heritability h, and either K studies with the cohort's causal SNPs or, as
"mixed", seven that keep from 5% to all of them. Study effects are fresh draws. The measures are the correlation
with the trait in 5,000 new people, and the AUC of the PIPs for ranking the causal SNPs. A cell fails if the
default is behind by more than three standard errors of the paired difference, whose variance is pooled over cells.
"""

import sys
from itertools import product

import numpy as np
import polars as pl
from scoring import Results, arguments

import betahat
from betahat.analyses.metrics import auc, correlation

KEPT = {"1": [1], "2": [1] * 2, "6": [1] * 6, "mixed": [0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1]}


def measure(fit, made):
    pip = made.truth.join(fit.variants, on="id", how="left", maintain_order="left")["pip"].fill_null(0).to_numpy()
    score = betahat.score(made.test.genotypes, fit).table["score"].to_numpy()
    return {"r": correlation(score, made.test.phenotype), "auc": auc(pip, made.truth["causal"].to_numpy())}


def main():
    given, results, rows = arguments(__doc__, 2, tuple(KEPT)), Results(), []
    for cell, (studies, ld, heritability) in enumerate(product(given.parts, (0.0, 0.3, 0.6), (0.3, 0.5, 0.8))):
        plans = tuple(betahat.StudyDesign(shared_causal=kept, correlation=0) for kept in KEPT[studies])
        design = betahat.Design(test_people=5000, ld=ld, heritability=heritability, studies=plans)
        for seed in range(given.first, given.first + given.seeds):
            made = betahat.simulate(design, 1000 * seed + cell)
            options = betahat.FitOptions(chains=2)
            igess, ours = (
                measure(betahat.fit(made.cohort, made.studies, model=model, options=options), made)
                for model in ("igess", "auto")
            )
            gains = {f"{name}_gain": ours[name] - igess[name] for name in ours}
            rows.append(
                {"K": studies, "ld": ld, "h": heritability, **{f"igess_{k}": v for k, v in igess.items()}, **gains}
            )
    cells = pl.DataFrame(rows).group_by("K", "ld", "h", maintain_order=True)
    means = cells.mean()
    print(means)
    for column in "r_gain", "auc_gain":
        error = np.sqrt(cells.agg(pl.var(column))[column].mean() / given.seeds)
        results.check(f"{column} over IGESS, mean of all cells", means[column].mean(), 0)
        results.check(f"{column} in the worst cell, in standard errors of {error:.4f}", means[column].min() / error, -3)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
