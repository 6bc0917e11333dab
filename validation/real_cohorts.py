"""Every trait of the mice and the rice, predicted in other families or lines, beside GBLUP and GEMMA's BSLMM.

The mice (Valdar et al. 2006) train on three fifths of the families, with sex regressed out, and the rice (Zhao et al.
2011) on three quarters of the lines. Every method gets the SNPs with a frequency above 5%. The data are read from
mouse_hs and rice44k in the folder named by BETAHAT_DATA. GEMMA takes a minute or more a trait; its results are kept.
"""

import argparse
import sys
import time
from types import SimpleNamespace

import numpy as np
import peers
import polars as pl
from realistic import DATA
from scoring import Results

import betahat
from betahat.analyses.fit import folds
from betahat.analyses.simulate import phenotypes
from betahat.stats.metrics import correlation

MOUSE_TRAITS = r"^(CD8|Obesity\.(BMI|BodyLength|EndNormalBW)|Biochem\.(?:[CGHLSTU].*|Al.*|AL.|AST|Phosphorous))$"
NOT_RICE_TRAITS = ("FID", "IID", "HybID", "NSFTVID", "geno")


def _common(prefix):
    genotypes = betahat.read_genotypes(DATA / prefix)
    return genotypes.take_variants(np.minimum(genotypes.moments.mean, 2 - genotypes.moments.mean) > 0.1)


def _header(table):
    return pl.read_csv(table, separator="\t", n_rows=0)


def mice():
    """Yield the training and the test mice of each trait."""
    genotypes = _common("mouse_hs/mouse_hs1940")
    table = DATA / "mouse_hs/phenotypes.tsv"
    for number, trait in enumerate(_header(table).select(MOUSE_TRAITS).columns):
        cohort = betahat.read_cohort(genotypes, table, pheno_name=trait, covar=table, covar_names=["GENDER"])
        adjusted = betahat.Cohort.of(cohort.genotypes, cohort.project(cohort.phenotype), trait=trait)
        trained = folds.assign_folds(adjusted, 5, number) < 3
        yield adjusted.take_people(trained), adjusted.take_people(~trained)


def rice():
    """Yield the training and the test lines of each trait."""
    genotypes = _common("rice44k/rice44k")
    table = DATA / "rice44k/phenotypes.tsv"
    values = pl.read_csv(table, separator="\t", null_values="NA", infer_schema_length=None)
    values = genotypes.people.select("IID").join(values, on="IID", how="left", maintain_order="left")
    for number, trait in enumerate(values.drop(NOT_RICE_TRAITS).columns):
        cohort = betahat.Cohort.of(genotypes, values[trait].cast(float).to_numpy(), trait=trait)
        trained = folds.assign_folds(cohort, 4, number) < 3
        yield cohort.take_people(trained), cohort.take_people(~trained)


def measure(results, name, number, train, test, steps):
    data = SimpleNamespace(key=f"{name}-{train.trait}-{steps}-0", cohort=train, variants=train.genotypes.variants)
    for peer, fit in ("gblup", peers.gblup(train)), ("gemma", peers.gemma_on(data, steps)):
        score = phenotypes.genetic_values(test.genotypes, fit.beta)
        results.add(name, peer, number, {"r": correlation(score, test.phenotype)})
    start = time.perf_counter()
    fit = betahat.fit(train)
    row = {"seconds": time.perf_counter() - start, "converged": fit.converged, "sweeps": fit.iterations}
    predicted = betahat.score(test.genotypes, fit).table["predicted"].to_numpy()  # For cases, this is their risk.
    results.add(name, "betahat", number, row | {"r": correlation(predicted, test.phenotype)})
    print(train.trait, *(f"{row['method']} {row['r']:.3f}" for row in results.rows[-3:]), row, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohorts", nargs="*", default=["rice", "mice"])
    parser.add_argument("--steps", type=int, default=peers.GEMMA_STEPS, help="of GEMMA's chain")
    given = parser.parse_args()
    results = Results()
    for name in given.cohorts:
        for number, (train, test) in enumerate({"rice": rice, "mice": mice}[name]()):
            measure(results, name, number, train, test, given.steps)
    results.show()
    for name in given.cohorts:
        for rival in "gblup", "gemma":
            results.check(f"{name}: mean r over {rival}'s", results.ratio("r", (name, "betahat"), (name, rival)), 1)
        results.check(f"{name}: fits that converge", results.of(name, "betahat")["converged"].mean(), 1)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
