"""Time every job beside its peer, through the command line and the Python API, and print one table.

Times are for the whole process, with bytecode and kernels cached; the command line also writes its files and report.
Ratio is the peer's time over betahat's. Accuracy is the squared correlation of the score with the true genetic value.
A fit passes only if it converged and is, to three decimals, as accurate as its peer. On a small input whose peer
takes under 10 s, betahat may instead take 2 s longer than the peer.

The data stay in BETAHAT_SCRATCH/benchmarks, 10 GB for each large seed. Each module here describes its own.
"""

import argparse
import compileall
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cohort
import dense
import dosages
import enrich
import genome
import ld
import meta
import mixed_model
import plink2
import reading
import real_jobs
import realistic_jobs
import start
from harness import Bench, Failed
from population import coalescent
from verdicts import Target, heading, judge

import betahat


class Row(NamedTuple):
    data: Callable
    """A function that takes the Bench and returns the row's Data."""
    measure: Callable
    """A function that takes the Bench and that Data, and yields Results."""
    target: Target
    sizes: tuple[str, ...] = ("small", "large")


ROWS = {
    "help": Row(start.no_data, start.time_help, Target(1), ("large",)),
    "demo": Row(start.no_data, start.time_demo, Target(1), ("large",)),
    "full-joint": Row(realistic_jobs.full_size, realistic_jobs.time_joint, Target(1 / 2.5, 2000), ("large",)),
    "full-cohort": Row(realistic_jobs.full_size, realistic_jobs.time_cohort, Target(10), ("large",)),
    "full-study": Row(realistic_jobs.hapmap_size, realistic_jobs.time_study, Target(6, 2000)),
    "dense": Row(dense.study, partial(dense.time_fit, False), Target(10), ("large",)),
    "annotated": Row(dense.study, partial(dense.time_fit, True), Target(40), ("large",)),
    "hlc": Row(real_jobs.hlc, real_jobs.time_fit, Target(3), ("large",)),
    "rice": Row(real_jobs.rice, real_jobs.time_fit, Target(10), ("large",)),
    "probit": Row(partial(realistic_jobs.cases, "balanced"), realistic_jobs.time_probit, Target(1 / 3)),
    "probit-rare": Row(partial(realistic_jobs.cases, "rare"), realistic_jobs.time_probit, Target(1 / 3), ("large",)),
    "threads": Row(realistic_jobs.many_people, realistic_jobs.time_threads, Target(1.7), ("large",)),
    "pass": Row(cohort.with_studies, cohort.time_pass, Target(6)),
    "igess": Row(cohort.with_studies, partial(cohort.time_fit, "igess", 16), Target(1, 1000)),
    "select": Row(cohort.with_studies, partial(cohort.time_fit, "select", 300), Target(1)),
    "joint": Row(cohort.with_studies, partial(cohort.time_fit, "joint", 200), Target(1, 2000)),
    "cohort": Row(cohort.alone, cohort.time_alone, Target(30)),
    "vb": Row(genome.study, partial(genome.time_fit, "vb"), Target(2, 1500)),
    "mcmc": Row(genome.study, partial(genome.time_fit, "mcmc"), Target(3, 2000)),
    "enrich": Row(enrich.study_and_genes, enrich.time_enrich, Target(1 / 5, 2000)),
    "ld": Row(ld.panel, ld.time_ld, Target(2)),
    "ld-people": Row(ld.large_panel, ld.time_ld, Target(2), ("large",)),
    "score": Row(plink2.complete, partial(plink2.time_score, "bed"), Target(2, 1000)),
    "score-pgen": Row(plink2.complete, partial(plink2.time_score, "pgen"), Target(2, 1000)),
    "score-bgen": Row(dosages.imputed, partial(dosages.time_score, "bgen"), Target(1)),
    "score-vcf": Row(dosages.imputed, partial(dosages.time_score, "vcf.gz"), Target(1)),
    "score-bcf": Row(dosages.imputed, partial(dosages.time_score, "bcf"), Target(1)),
    "score-snps": Row(plink2.long, partial(plink2.time_score, "bed"), Target(2), ("large",)),
    "gwas": Row(plink2.complete, partial(plink2.time_gwas, "bed"), Target(2)),
    "gwas-pgen": Row(plink2.complete, partial(plink2.time_gwas, "pgen"), Target(2)),
    "gwas-missing": Row(plink2.incomplete, partial(plink2.time_gwas, "bed"), Target(2)),
    "gwas-logistic": Row(plink2.cases, plink2.time_logistic, Target(2)),
    "gwas-rare": Row(plink2.rare_cases, plink2.time_logistic, Target(2)),
    "gwas-gemma": Row(mixed_model.mice, mixed_model.time_gemma, Target(5), ("small",)),
    "gwas-bolt": Row(mixed_model.siblings, mixed_model.time_bolt, Target(2), ("large",)),
    "meta": Row(meta.studies, meta.time_meta, Target(1 / 10)),
    "reading": Row(reading.study, reading.time_reading, Target(1 / 2, 2000)),
}


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"all, unless some are named: {', '.join(ROWS)}")
    add("--size", choices=["small", "large"], help="both, unless one is named")
    add("--seed", type=int, default=0, help="any but 0 also moves the numbers of people and SNPs by up to a tenth")
    add("--threads", type=int, default=2)
    add("--no-avx512", action="store_true", help="limit Numba, NumPy and OpenBLAS to AVX2, for the peers too")
    add("--peer-fraction", type=float, default=0.1, help="of GEMMA's steps and of LDpred2-auto's large genome")
    add("--reuse-peers", action="store_true", help="take the peers' results from an earlier run, where there are any")
    add("--prepare", action="store_true", help="make the data and time nothing")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    return given


def measure(name, bench, prepare):
    """Print a row's lines, and yield whether each passed. A command that fails ends only its own row."""
    row = ROWS[name]
    try:
        data = row.data(bench)
        for result in () if prepare else row.measure(bench, data):
            passed, line = judge(name, data, result, row.target, bench.size == "small")
            print(line, flush=True)
            yield passed
    except Failed as failure:
        print(f"{name} FAILED: {failure}", file=sys.stderr)
        yield False


def main():
    given = parse()
    compileall.compile_dir(Path(betahat.__file__).parent, quiet=1)  # As an installation does.
    passed = []
    if not given.prepare:
        print(heading(), flush=True)
    for size in [given.size] if given.size else ["small", "large"]:
        settings = given.seed, given.threads, not given.no_avx512, given.peer_fraction, given.reuse_peers
        bench = Bench(coalescent.SCRATCH.resolve() / "benchmarks", size, *settings)
        for name in given.rows or ROWS:
            if size in ROWS[name].sizes:
                passed += measure(name, bench, given.prepare)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
