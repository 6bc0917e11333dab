"""Two ancestries in one fit, on the realistic genome: each one's score, and the credible sets.

    python validation/ancestries.py [replicates] [scores|sets]

The studies have 40,000 and 10,000 people, and each ancestry has a panel of 500. Both have the same effects per allele.
The second ancestry has no other people, so its panel is part of its study, and its share is measured in its study's
genotypes. A share is against the true genetic value, so the study's noise cannot flatter it.

Scores are of the height-like trait on the array. If PRSCSX names a copy of getian107/PRScsx, that is run too, and
its two scores get the mix that best predicts the true genetic value. Sets are of 12 causal variants among every variant
of 5 Mb. Fits take two chains of 500 sweeps. Exits 1 if a target is missed.

PRS-CSx passes arrays of one element as numbers. Where NumPy refuses that, it loops for ever until its copy is mended.
"""

import io
import os
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from coalescent import compact, run_study
from realistic import COHORT, PANEL, STUDY, TRAITS, draw_effects, population, sites

import betahat
from betahat.analyses.simulate import phenotypes

NAMES = ("first", "second")
SERIAL = betahat.Workers(1)
SHORT = betahat.FitOptions(chains=2, max_iterations=500)
PRSCSX_BLOCK, PRSCSX_SWEEPS = 256, 500
DENSE_VARIANTS, DENSE_CAUSAL, DENSE_HERITABILITY = 10_000, 12, 0.025


def varying(genotypes):
    frequency = genotypes.moments.mean / 2
    return genotypes.take_variants(np.minimum(frequency, 1 - frequency) > 0.002)


def panel(ancestry, variants):
    people = np.arange(PANEL) + (0 if ancestry else STUDY + COHORT)
    return varying(compact(population(ancestry).take_variants(variants).take_people(people)))


def studies_of(beta, heritability, variants, lds, rng):
    """Each ancestry's study, with its own LD."""
    for ancestry, (name, ld) in enumerate(zip(NAMES, lds, strict=True)):
        causal = np.flatnonzero(beta)
        genetic = phenotypes.genetic_values(population(ancestry).take_variants(causal), beta[causal])[:STUDY]
        trait = genetic + np.sqrt(1 - heritability) * rng.standard_normal(len(genetic))
        people = population(ancestry).take_variants(variants).take_people(np.arange(len(trait)))
        yield replace(run_study(name, varying(people), trait), ld=ld)


def score(weights, ancestry):
    """The score of people who are in no source, or in the second ancestry of everyone."""
    rows = weights["id"].str.strip_prefix("rs").cast(int).to_numpy() - 1
    values = phenotypes.genetic_values(population(ancestry).take_variants(rows), weights["weight"].to_numpy())
    return values[0 if ancestry else STUDY + COHORT + PANEL :]


def share(beta, ancestry, *weights):
    """The share of the genetic value that the best mix of these scores explains."""
    truth = score(population().variants.select("id", weight=beta).filter(beta != 0), ancestry)
    scores = np.column_stack([np.ones(len(truth)), *(score(each, ancestry) for each in weights)])
    return 1 - np.linalg.lstsq(scores, truth)[1][0] / len(truth) / truth.var()


def prs_csx(studies, panels, seed):
    """Each ancestry's weights from PRS-CSx, which learns its global shrinkage."""
    sys.path.insert(0, os.environ["PRSCSX"])
    import mcmc_gtb

    lds = [betahat.build_ld(each, max_block=PRSCSX_BLOCK, shrink=0) for each in panels]
    tables = [betahat.align(study, ld.variants).table for study, ld in zip(studies, lds, strict=True)]
    lds = [ld.take(table["z"].is_not_null()) for ld, table in zip(lds, tables, strict=True)]
    tables = [table.drop_nulls("z") for table in tables]
    union = pl.concat(tables).unique("id", maintain_order=True)
    names = {"SNP": "id", "BP": "pos", "A1": "effect_allele", "A2": "other_allele"}
    rows = dict(zip(union["id"], range(len(union)), strict=True))
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        mcmc_gtb.mcmc(
            *(1, 0.5, None, {key: union[column].to_list() for key, column in names.items()}),
            [(table["z"] / table["n"].sqrt()).to_numpy()[:, None] for table in tables],
            [ld.variants["frequency"].to_numpy()[:, None] for ld in lds],
            [np.array([rows[id] for id in table["id"]]) for table in tables],
            [table["n"][0] for table in tables],
            [list(map(ld.correlation, range(len(ld.blocks)))) for ld in lds],
            [np.diff(ld.bounds) for ld in lds],
            *(PRSCSX_SWEEPS, PRSCSX_SWEEPS // 2, 1, NAMES, 1, folder, "out", "FALSE", "FALSE", seed),
        )
        files = [next(Path(folder).glob(f"out_{name}_*")) for name in NAMES]
        columns = ["chrom", "id", "pos", "effect_allele", "other_allele", "weight"]
        return [pl.read_csv(file, separator="\t", has_header=False, new_columns=columns) for file in files]


def own_weights(fit):
    return fit.variants.select("id", weight=pl.col("weight" if "weight" in fit.variants else "beta")).drop_nulls()


def scores(replicates):
    on_array = sites()["on_array"].to_numpy()
    panels = [panel(ancestry, on_array) for ancestry in (0, 1)]
    lds = [betahat.build_ld(each) for each in panels]
    rows = []
    for seed in range(replicates):
        rng, trait = np.random.default_rng([seed, 2]), TRAITS["height-like"]
        beta = draw_effects(trait, rng)
        studies = list(studies_of(beta, trait.heritability, on_array, lds, rng))
        alone = [own_weights(betahat.fit(study, seed=seed, options=SHORT, workers=SERIAL)) for study in studies]
        together = betahat.fit(studies, seed=seed, options=SHORT, workers=SERIAL).ancestries
        row = {
            "first alone": share(beta, 0, alone[0]),
            "first, joint": share(beta, 0, together["first"]),
            "second alone": share(beta, 1, alone[1]),
            "second, by first's": share(beta, 1, alone[0]),
            "second, joint": share(beta, 1, together["second"]),
        }
        if "PRSCSX" in os.environ:
            row["second, PRS-CSx"] = share(beta, 1, *prs_csx(studies, panels, seed))
        print(seed, ", ".join(f"{name} {value:.3f}" for name, value in row.items()), flush=True)
        rows.append(row)
    means = pl.DataFrame(rows).mean().row(0, named=True)
    print("mean", ", ".join(f"{name} {value:.3f}" for name, value in means.items()))
    return means["second, joint"] >= 1.05 * means.get("second, PRS-CSx", means["second alone"])


def sets(replicates):
    variants = np.arange(DENSE_VARIANTS)
    lds = [betahat.build_ld(panel(ancestry, variants)) for ancestry in (0, 1)]
    rows = []
    for seed in range(replicates):
        rng, beta = np.random.default_rng([seed, 3]), np.zeros(len(sites()))
        causal = rng.choice(variants, DENSE_CAUSAL, replace=False)
        variance = population().moments.variance[causal]
        beta[causal] = rng.choice([-1, 1], DENSE_CAUSAL) * np.sqrt(DENSE_HERITABILITY / DENSE_CAUSAL / variance)
        first, second = studies_of(beta, DENSE_HERITABILITY, variants, lds, rng)
        ids = set(population().variants["id"][causal])
        in_first_only = ids - set(lds[1].variants["id"])
        for name, studies in {"first": [first], "both": [first, second], "second named first": [second, first]}.items():
            for members in (
                betahat.fit(studies, seed=seed, options=SHORT, workers=SERIAL).loci["credible_set"].str.split(",")
            ):
                rows.append((name, len(members), bool(ids & set(members)), bool(in_first_only & set(members))))
    table = pl.DataFrame(rows, ["fit", "size", "covers", "in_first_only"], orient="row")
    summary = table.group_by("fit", maintain_order=True).agg(
        pl.len(), pl.mean("covers", "size"), pl.median("size").alias("median_size"), pl.sum("in_first_only")
    )
    print(summary)
    return summary["covers"].min() >= 0.9


if __name__ == "__main__":
    parts = [{"scores": scores, "sets": sets}[name] for name in sys.argv[2:] or ("scores", "sets")]
    passed = [part(int(sys.argv[1]) if len(sys.argv) > 1 else 3) for part in parts]
    sys.exit(0 if all(passed) else 1)
