"""Whether time and memory stay in proportion at ten times the usual size.

    python benchmarks/tenfold.py [--folder DIR] [--sweeps N] [cohort] [summary] [dense] [annotated]

cohort: 50,000 people × 500,000 independent SNPs, beside a tenth as many genotypes. It needs 7 GB of disk.
summary: 11 million SNPs in LD blocks of 400, beside 1.1 million. It needs 20 GB, half of it in TMPDIR.
dense: 3 million SNPs in blocks of 1,200, beside blocks of 400. Memory must not grow with the LD. It needs 17 GB.
annotated: 7 million SNPs with 100 annotations in PolyFun's files, beside 80,000. It must fit in 4 GB, and needs 14 GB.

Each fit is stopped after the same number of sweeps, so that both sizes do like work; 0 lets them converge.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from filesets import write_fileset
from harness import BETAHAT, run

import betahat
from betahat.analyses.simulate import phenotypes
from betahat.data.variants import numbered_variants

HERITABILITY = 0.4
STUDY = 400_000
"""The study's sample size."""
PANEL = 500
"""The sample size of the LD panel."""
CAUSAL_SHARE = 0.002
DISTINCT_BLOCKS = 10
SLACK = 1.25
"""How much more than its share of time or memory the large job may take."""


def cohort_files(folder, people, variants, rng):
    """Write a cohort. Returns the options that fit it, and the megabytes of its bed file."""
    names, _ = write_fileset(folder / "cohort", people, variants, 0.002, rng)
    causal = betahat.read_genotypes(folder / "cohort").take_variants(np.sort(rng.choice(variants, 1000, replace=False)))
    effects = phenotypes.scale_effects(causal, rng.standard_normal(1000), HERITABILITY)
    trait = phenotypes.draw_trait(causal, effects, HERITABILITY, rng)
    names.with_columns(trait=trait).write_csv(folder / "trait.tsv", separator="\t")
    return ["--genotypes", folder / "cohort", "--pheno", folder / "trait.tsv"], people * variants / 4e6


def summary_files(folder, variants, width, rng):
    """Write a study and its LD, which repeats a few blocks. Returns the options that fit it, and 0 MB of bed file."""
    design = betahat.Design(people=PANEL, variants=DISTINCT_BLOCKS * width, ld=0.95, causal=0, studies=())
    panel = replace(betahat.simulate(design).cohort.genotypes, variants=numbered_variants(design.variants))
    pieces = [panel.take_variants(np.arange(first, first + width)) for first in range(0, panel.shape[1], width)]
    whole = pl.DataFrame({"chrom": "1", "start": [1], "end": [10**9]})
    kinds = [betahat.build_ld(piece, blocks=whole, max_block=width) for piece in pieces]
    repeats = variants // panel.shape[1]
    count = repeats * panel.shape[1]

    def scores(correlation):
        effects = rng.standard_normal((repeats, width)) * (rng.random((repeats, width)) < CAUSAL_SHARE)
        signal = effects @ correlation * np.sqrt(STUDY * HERITABILITY / (CAUSAL_SHARE * count))
        return signal + rng.standard_normal((repeats, width)) @ np.linalg.cholesky(correlation).T

    z = np.hstack([scores(kind.correlation(0)) for kind in kinds]).ravel()
    table = numbered_variants(count).with_columns(
        chrom=(pl.row_index().cast(pl.Int64) // width * 22 // (count // width) + 1).cast(pl.String),
        frequency=np.tile(panel.moments.mean / 2, repeats),
    )
    table = table.with_columns(pos=250 * pl.int_range(1, pl.len() + 1).over("chrom"))
    betahat.write_ld(betahat.LD(table, [kind.blocks[0] for kind in kinds] * repeats, PANEL), folder / "ld")
    table.with_columns(z=z, n=STUDY).write_csv(folder / "study.tsv", separator="\t", float_precision=4)
    return ["--sumstats", folder / "study.tsv", "--ld", folder / "ld"], 0


def annotated_files(folder, variants, width, rng):
    """Write a study and its LD, and 85 binary and 15 continuous annotations in a Parquet file for each chromosome."""
    evidence, mapped = summary_files(folder, variants, width, rng)
    is_tested = pl.row_index() % 97 > 0  # A study usually lacks some of the panel's variants.
    study = pl.scan_csv(folder / "study.tsv", separator="\t").filter(is_tested)
    study.collect().write_csv(folder / "study.tsv", separator="\t")
    names = {"CHR": "chrom", "SNP": "id", "BP": "pos", "A1": "effect_allele", "A2": "other_allele"}
    for table in betahat.read_ld(folder / "ld").variants.select(**names).partition_by("CHR"):
        columns = {f"binary{k}": (rng.random(len(table)) < 0.1).astype(np.int64) for k in range(85)}
        columns |= {f"continuous{k}": rng.normal(size=len(table)) for k in range(15)}
        table.hstack(pl.DataFrame(columns)).write_parquet(folder / f"a.{table['CHR'][0]}.annot.parquet")
    return [*evidence, "--annotations", folder / "a.@.annot.parquet"], mapped


CASES = {
    "cohort": (cohort_files, (15_812, 158_114), (50_000, 500_000), {"IGESS": ["--model", "igess"], "MCMC": []}),
    "summary": (summary_files, (1_100_000, 400), (11_000_000, 400), {"VB": ["--inference", "vb"], "MCMC": []}),
    "dense": (summary_files, (3_000_000, 400), (3_000_000, 1200), {"MCMC": []}),
    "annotated": (annotated_files, (80_000, 400), (7_000_000, 400), {"MCMC": []}),
}


def measure(name, size, folder, sweeps):
    """For each kind of fit, its seconds and its megabytes beyond the bed file."""
    make, _, _, fits = CASES[name]
    folder.mkdir()
    evidence, mapped = make(folder, *size, np.random.default_rng(size))
    found = {}
    for kind, options in fits.items():
        limit = ["--max-iterations", sweeps] if sweeps else []
        seconds, megabytes = run([*BETAHAT, "fit", *evidence, *options, *limit, "--out", folder / kind])[:2]
        fit = betahat.read_fit(folder / kind)
        found[kind] = np.array([seconds, megabytes - mapped])
        print(
            f"{name} {size[0]:,} × {size[1]:,}, {kind}: {seconds:.1f} s, {megabytes - mapped:,.0f} MB, "
            f"{fit.iterations} sweeps, converged {fit.converged}, h² {fit.heritability.mean:.3f} of {HERITABILITY}",
            flush=True,
        )
    shutil.rmtree(folder)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--folder", type=Path, help="where to put the files for a while")
    parser.add_argument("--sweeps", type=int, default=20)
    given = parser.parse_args()
    holds = []
    with tempfile.TemporaryDirectory(dir=given.folder) as scratch:
        for name in given.cases:
            small, large = (measure(name, size, Path(scratch, name), given.sweeps) for size in CASES[name][1:3])
            growth = np.prod(CASES[name][2]) / np.prod(CASES[name][1])
            for kind in small:
                time, memory = large[kind] / small[kind]
                megabytes = small[kind][1]
                most = {"cohort": 2000 / megabytes, "annotated": 4000 / megabytes, "summary": SLACK * growth}.get(
                    name, SLACK
                )
                holds.append(time <= SLACK * growth and memory <= most)
                verdict = "ok" if holds[-1] else "MISSED"
                print(f"  {kind}: {growth:.0f} × the data, {time:.1f} × the time, {memory:.1f} × the memory: {verdict}")
    sys.exit(not all(holds))


if __name__ == "__main__":
    main()
