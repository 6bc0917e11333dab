"""`betahat ld` beside three peers: python benchmarks/ld.py [PEOPLE CHROMOSOMES [THREADS]].

A chromosome has 20,000 SNPs. Each peer gets a sliding window that holds as many pairs as our blocks do.
mgp_compute_ld, plink1.9 and Rscript with bigsnpr are found on PATH. PLINK writes about 7 GB of text.
snp_cor is slow, so its call alone is timed on 4,000 SNPs and scaled.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import BETAHAT, Timing, report, run

from betahat import Genotypes, read_ld, write_bed
from betahat.data.genotypes import Store
from betahat.data.variants import numbered_people, numbered_variants

SNPS = 20_000
SAMPLE = 4000
SNP_COR = """library(bigsnpr); options(bigstatsr.check.parallel.blas = FALSE)
panel = snp_attach(snp_readBed("panel.bed"))
took = system.time(snp_cor(panel$genotypes, ind.col = 1:{sample}, size = {window} * 2.5, ncores = {threads}))
writeLines(format(took[["elapsed"]]), "seconds")"""


def write_panel(prefix, people, chromosomes, rng):
    """Alleles mostly repeat their neighbours, in regions of 100 to 600 SNPs. Every chromosome is the same."""
    starts, copies = {0, *np.cumsum(rng.integers(100, 600, SNPS // 100))}, np.empty((SNPS, people), np.int8)
    alleles = np.zeros((2, people), bool)
    for j in range(SNPS):
        fresh = rng.random((2, people)) < (1 if j in starts else 0.05)
        alleles = np.where(fresh, rng.random((2, people)) < 0.3, alleles)
        copies[j] = alleles.sum(axis=0)
    row = pl.int_range(pl.len())
    variants = numbered_variants(SNPS * chromosomes).with_columns(
        chrom=(row // SNPS + 1).cast(pl.String), pos=(row % SNPS + 1) * 2500
    )
    write_bed(Genotypes.from_stores([Store.pack(copies)] * chromosomes, variants, numbered_people(people)), prefix)


def compare(people, chromosomes, threads=2):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_panel(folder / "panel", people, chromosomes, np.random.default_rng())
        command = [*BETAHAT, "ld", "--genotypes", "panel", "--threads", threads, "--out", "ours", "--overwrite"]
        run(command, cwd=folder)
        ours = run(command, cwd=folder)
        sizes = np.diff(read_ld(folder / "ours").bounds)
        window = round(sizes @ (sizes - 1) / 2 / sizes.sum())
        pairs = f"--ld-window {window + 1} --ld-window-kb 99999 --ld-window-r2 0"
        peers = {
            "plink1.9": f"--bfile panel --r {pairs} --threads {threads}".split(),
            "mgp_compute_ld": f"--bfile panel --estimator windowed --ld-window {window} --output-dir theirs".split(),
            "Rscript": ["-e", SNP_COR.format(sample=SAMPLE, window=window, threads=threads)],
        }
        if absent := [peer for peer in peers if not shutil.which(peer)]:
            sys.exit(f"not on PATH: {', '.join(absent)}")
        timings = {peer: run([peer, *arguments], cwd=folder) for peer, arguments in peers.items()}
        timings["Rscript"] = Timing(float((folder / "seconds").read_text()) * SNPS * chromosomes / SAMPLE)
    print(", ".join(f"{peer} {timing.seconds:.1f} s" for peer, timing in timings.items()))
    quickest = min(timings, key=lambda peer: timings[peer].seconds)
    return report(f"ld, {people:,} × {SNPS * chromosomes:,}, against {quickest}", ours, timings[quickest], target=2)


if __name__ == "__main__":
    shapes = [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else [(500, 22), (10_000, 3)]
    verdicts = [compare(*shape) for shape in shapes]
    sys.exit(not all(verdicts))
