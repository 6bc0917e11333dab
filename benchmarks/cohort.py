"""Cohort fits, beside the baseline sweep and GEMMA.

    python benchmarks/cohort.py [--people 4536] [--variants 248409] [--seed 0] [JOB ...]

The baseline sweep is one compiled dot product and one update per SNP over a dense float64 matrix, on one core.
The genotypes are the coalescent pool of validation/, thinned to an array's 80 SNPs a megabase and repeated with
its people shifted. The trait has 500 causal SNPs and a heritability of 0.4. Each of seven studies has 4,000 other
people, and keeps a share of the causal SNPs that runs from 0.05 to 1.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import polars as pl
from genome import coalescent, tiled_variants
from harness import BETAHAT, Timing, report, run

import betahat
from betahat.analyses import traits
from betahat.analyses.fit_options import Method
from betahat.analyses.problem import pose
from betahat.analyses.solve import Modeller
from betahat.data.genotypes import Store
from betahat.data.variants import numbered_people
from betahat.inference.run import sweep_together
from betahat.kernels.sweep import Step
from betahat.parallel import Workers, single_threaded_blas

KEPT = (0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
SPACING, STUDY, CAUSAL, HERITABILITY = 5, 4000, 500, 0.4
JOBS = {
    "igess": (["--model", "igess"], 16, 1000),
    "select": (["--model", "igess", "--select-studies", "--no-outer-split"], 300, None),
    "joint": ([], 200, 2000),
}


@numba.njit(fastmath=True)
def dense_sweep(matrix, residual):
    for j in range(len(matrix)):
        row, product = matrix[j], 0.0
        for i in range(len(row)):
            product += row[i] * residual[i]
        step = product * 1e-6
        for i in range(len(row)):
            residual[i] -= step * row[i]


def best_of(work, repeats=5):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def baseline_seconds(people, variants):
    """Timed on a slice of 800 MB, which no cache holds, and scaled."""
    matrix = np.random.default_rng(0).standard_normal((10**8 // people, people))
    return best_of(lambda: dense_sweep(matrix, np.ones(people))) * variants / len(matrix)


def cohort_files(folder, people, variants, seed):
    """Write cohort.bed, trait.tsv and study1.tsv to study7.tsv."""
    rng, table = np.random.default_rng(seed), tiled_variants(variants, SPACING)
    thinned = coalescent.pool().stores[0].data[::SPACING]
    shifts = rng.integers(thinned.shape[1], size=-(-variants // len(thinned)))

    def sample(first, count):
        columns = np.arange(first // 4, (first + count) // 4)
        rows = np.concatenate([thinned.take(columns + shift, axis=1, mode="wrap") for shift in shifts])[:variants]
        return betahat.Genotypes.from_stores([Store(rows, count)], table, numbered_people(count))

    cohort = sample(0, people)
    beta = coalescent.draw_effects(cohort, CAUSAL, HERITABILITY, rng)
    betahat.write_bed(cohort, folder / "cohort")
    trait = traits.draw_trait(cohort, beta, HERITABILITY, rng)
    cohort.people.with_columns(trait=trait).write_csv(folder / "trait.tsv", separator="\t")
    for number, kept in enumerate(KEPT):
        others = sample(people + number * STUDY, STUDY)
        fresh = coalescent.draw_effects(others, max(int(CAUSAL * (1 - kept)), 1), HERITABILITY * (1 - kept), rng)
        own = beta * (rng.random(variants) < kept) + fresh
        study = traits.run_study("study", others, traits.draw_trait(others, own, HERITABILITY, rng))
        columns = {"SNP": "id", "A1": "effect_allele", "A2": "other_allele", "BETA": pl.col("z") * pl.col("se")}
        study.table.select(**columns, SE="se", N=STUDY).write_csv(
            folder / f"study{number + 1}.tsv", separator="\t", float_precision=6
        )


def read(folder):
    cohort = betahat.read_cohort(betahat.read_genotypes(folder / "cohort"), folder / "trait.tsv")
    return cohort, [betahat.read_study(path) for path in sorted(folder.glob("study*.tsv"))]


def time_pass(folder):
    workers = Workers(threads=1)
    with single_threaded_blas():
        problem = pose(read(folder)[0], [], None, igess=True, workers=workers)
        modeller = Modeller(problem, Method("igess", inference="vb"), workers)
        start = modeller.model(modeller.cohort_source(problem.cohort, workers)).start()
        return Timing(best_of(lambda: sweep_together([start], Step(), workers)))


def time_command(folder, *options):
    files = ["--genotypes", folder / "cohort", "--pheno", folder / "trait.tsv", "--out", folder / "fit"]
    timing = run([*BETAHAT, "fit", *files, *options, "--threads", 2, "--overwrite"])
    summary = json.loads((folder / "fit" / "summary.json").read_text())
    print(f"converged {summary['converged']}, h² {summary['heritability']['mean']:.3f}")
    return timing


def against_gemma(seed):
    """A cohort of 2,000 at 8,000 SNPs, and GEMMA's BSLMM with 200,000 steps."""
    data = coalescent.joint_replicate(seed)
    people = data.cohort.genotypes.people.select("FID", "IID")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        betahat.write_bed(data.cohort.genotypes, folder / "cohort")
        people.with_columns(trait=data.cohort.phenotype).write_csv(folder / "trait.tsv", separator="\t")
        fam = people.with_columns(father=0, mother=0, sex=0, trait=data.cohort.phenotype)
        fam.write_csv(folder / "cohort.fam", separator=" ", include_header=False)
        ours = min(time_command(folder) for _ in range(2))
        peer = run(["gemma", "-bfile", "cohort", "-bslmm", 1, "-w", 100_000, "-s", 100_000, "-seed", 1], cwd=folder)
        theirs = pl.read_csv(folder / "output" / "result.param.txt", separator="\t")
        betas = betahat.read_fit(folder / "fit").variants["beta"], theirs["alpha"] + theirs["beta"] * theirs["gamma"]
    report("fit, cohort only, 2,000 × 8,000, GEMMA", ours, peer, 30)
    print("  share {:.3f}, GEMMA {:.3f}".format(*(coalescent.share(beta, data) for beta in betas)))


def measure(folder, jobs, people, variants):
    baseline, size = baseline_seconds(people, variants), f"{people:,} × {variants:,}"
    print(f"baseline sweep: {baseline:.3f} s, {people * variants / baseline / 1e9:.1f} billion genotypes a second")
    if "pass" in jobs:
        report(f"one VB pass, {size}, 1 baseline sweep", time_pass(folder), Timing(baseline), 6)
    studies = [part for path in sorted(folder.glob("study*.tsv")) for part in ("--sumstats", path)]
    for job, (options, sweeps, memory) in JOBS.items():
        if job in jobs:
            timing = min(time_command(folder, *options, *studies) for _ in range(3 if job == "igess" else 1))
            report(f"{job}, {size}, {sweeps} baseline sweeps", timing, Timing(sweeps * baseline), 1, memory)
    if "api" in jobs:
        cohort, given = read(folder)
        timing = Timing(best_of(lambda: betahat.fit(cohort, given, model="igess"), 2))
        report(f"igess through the API, {size}, 16 baseline sweeps", timing, Timing(16 * baseline), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["pass", *JOBS, "api", "gemma"])
    parser.add_argument("--people", type=int, default=4536, help="a multiple of 4, at most 6,000")
    parser.add_argument("--variants", type=int, default=248_409)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if set(given.jobs) - {"gemma"}:
        with tempfile.TemporaryDirectory() as name:
            cohort_files(Path(name), given.people, given.variants, given.seed)
            measure(Path(name), given.jobs, given.people, given.variants)
    if "gemma" in given.jobs:
        against_gemma(given.seed)


if __name__ == "__main__":
    main()
