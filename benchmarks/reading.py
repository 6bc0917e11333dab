"""Reading a 10-million-row gzipped summary file and aligning it to 1.1 million variants, beside Polars alone.

python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import report, run
from scipy.special import ndtr

OURS = """
import sys, betahat, polars
variants = polars.read_ipc(sys.argv[2])
study = betahat.align(betahat.read_study(sys.argv[1]), variants)
sys.exit(study.table["z"].count() != len(variants))
"""
PEER = "import sys, polars; polars.read_csv(sys.argv[1], separator='\\t')"


def write_data(folder, rows):
    """A fastGWA file with indels and A/T SNPs, and a reference of 11% of its variants, half of them swapped."""
    rng = np.random.default_rng(0)
    pairs = ["A G", "C T", "A C", "G T", "A T", "C G", "CA C", "T TTG"]
    alleles = pl.Series(pairs).gather(rng.choice(8, rows, p=[0.3, 0.3, 0.08, 0.08, 0.07, 0.07, 0.05, 0.05]))
    first, second = alleles.str.split_exact(" ", 1).struct.unnest()
    frequency, z = rng.uniform(0.01, 0.99, rows), rng.standard_normal(rows)
    se = (2 * frequency * (1 - frequency) * 450_000) ** -0.5
    chrom = np.arange(rows) * 22 // rows
    position = np.cumsum(rng.integers(1, 550, rows))
    table = pl.DataFrame(
        {
            "CHR": chrom + 1,
            "SNP": "rs" + pl.Series(rng.permutation(rows) * 37).cast(pl.String),
            "POS": position - position[np.searchsorted(chrom, chrom)] + 10_000,
            "A1": first,
            "A2": second,
            "N": rng.integers(440_000, 450_000, rows),
            "AF1": frequency,
            "BETA": z * se,
            "SE": se,
            "P": 2 * ndtr(-np.abs(z)),
        }
    ).with_columns(pl.col(pl.Float64).round_sig_figs(6))
    table.write_csv(folder / "study.tsv.gz", separator="\t", compression="gzip")
    swap = pl.col("POS") % 2 == 0
    table.filter(rng.random(rows) < 0.11).select(
        id="SNP",
        chrom=pl.col("CHR").cast(pl.String),
        pos="POS",
        effect_allele=pl.when(swap).then("A2").otherwise("A1"),
        other_allele=pl.when(swap).then("A1").otherwise("A2"),
        frequency=pl.when(swap).then(1 - pl.col("AF1")).otherwise("AF1"),
    ).write_ipc(folder / "variants.arrow")


def main(rows=10_000_000):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder, int(rows))
        files = folder / "study.tsv.gz", folder / "variants.arrow"
        ours, peer = (min(run([sys.executable, "-c", code, *files]) for _ in range(3)) for code in (OURS, PEER))
    return report(f"Read and align {int(rows):,} rows, against polars.read_csv", ours, peer, 0.5, 2000)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
