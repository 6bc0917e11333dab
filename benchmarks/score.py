"""`betahat score` beside `plink2 --score`: python benchmarks/score.py [PEOPLE VARIANTS [THREADS]]."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from filesets import write_fileset
from harness import BETAHAT, report, run

from betahat import write_weights


def compare(people, variants, threads=2):
    rng = np.random.default_rng()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _, snps = write_fileset(folder / "cohort", people, variants, 0.005, rng)
        write_weights(snps.with_columns(beta=rng.normal(0, variants**-0.5, variants)), folder / "weights.txt.gz")
        frequencies = snps.select(
            pl.col("id").alias("#ID"), REF="other_allele", ALT="effect_allele", ALT_FREQS="frequency"
        )
        frequencies.write_csv(folder / "training.afreq", separator="\t")
        ours = f"score --weights weights.txt.gz --genotypes cohort --threads {threads} --out ours.tsv --overwrite"
        peer = "plink2 --bfile cohort --read-freq training.afreq --score weights.txt.gz 1 4 6 cols=+scoresums"
        run([*BETAHAT, *ours.split()], cwd=folder)
        timings = run([*BETAHAT, *ours.split()], cwd=folder), run([*peer.split(), "--threads", threads], cwd=folder)
        found, expected = (pl.read_csv(folder / file, separator="\t") for file in ("ours.tsv", "plink2.sscore"))
    np.testing.assert_allclose(found["score"], expected["SCORE1_SUM"], rtol=1e-5, atol=1e-6)
    return report(f"score, {people:,} people × {variants:,} SNPs, against plink2", *timings, target=2, memory=1000)


if __name__ == "__main__":
    shapes = [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else [(100_000, 100_000), (10_000, 1_100_000)]
    verdicts = [compare(*shape) for shape in shapes]
    sys.exit(not all(verdicts))
