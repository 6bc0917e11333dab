"""Linear `betahat gwas` beside `plink2 --glm`: python benchmarks/gwas.py [PEOPLE VARIANTS [THREADS]]."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from filesets import write_fileset
from harness import BETAHAT, report, run

COVARIATES = 12


def compare(missing, people, variants, threads=2):
    rng = np.random.default_rng()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        names, _ = write_fileset(folder / "cohort", people, variants, missing, rng)
        covariates = {f"c{index}": rng.normal(size=people) for index in range(COVARIATES)}
        names.with_columns(**covariates).write_csv(folder / "covar.tsv", separator="\t")
        names.with_columns(y=covariates["c0"] + rng.normal(size=people)).write_csv(folder / "y.tsv", separator="\t")
        both = f"--pheno y.tsv --covar covar.tsv --threads {threads}".split()
        ours = [*BETAHAT, "gwas", "--genotypes", "cohort", *both, "--out", "ours.tsv", "--overwrite"]
        peer = ["plink2", "--bfile", "cohort", *both, "--glm", "omit-ref", "hide-covar"]
        run(ours, cwd=folder)
        timings = run(ours, cwd=folder), run(peer, cwd=folder)
        found, expected = (pl.read_csv(folder / file, separator="\t") for file in ("ours.tsv", "plink2.y.glm.linear"))
    np.testing.assert_allclose(found["standard_error"], expected["SE"], rtol=1e-5)
    np.testing.assert_allclose(found["beta"] / found["standard_error"], expected["T_STAT"], rtol=1e-5, atol=2e-5)
    return report(f"gwas, {people:,} × {variants:,}, {missing:.0%} missing, against plink2", *timings, target=2)


if __name__ == "__main__":
    shapes = {0: (50_000, 200_000), 0.01: (50_000, 30_000)}  # plink2 is far slower with missing calls.
    verdicts = [compare(missing, *map(int, sys.argv[1:] or shape)) for missing, shape in shapes.items()]
    sys.exit(not all(verdicts))
