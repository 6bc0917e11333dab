"""Gene set enrichment at genome size, beside one VIPRS fit.

    python benchmarks/enrich.py [--variants 1100000] [--sets 4000] [--seed 0] [--no-peer]

There is a gene for every 55 SNPs. One set in ten has a third of its genes at causal SNPs, so that many need refits.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from genome import summary_files, tiled_variants, time_betahat, time_viprs
from harness import BETAHAT, report, run


def gene_files(folder, variants, sets, seed):
    rng = np.random.default_rng(seed)
    at = np.sort(rng.choice(variants, variants // 55, replace=False))
    genes = tiled_variants(variants)[at].select("chrom", gene="id", start="pos", end=pl.col("pos") + 30_000)
    genes.write_csv(folder / "genes.tsv", separator="\t")
    causal = np.flatnonzero(np.load(folder / "truth.npy"))
    names, hits = genes["gene"].to_numpy(), np.searchsorted(at, causal).clip(max=len(at) - 1)
    with (folder / "sets.gmt").open("w") as file:
        for number, size in enumerate(np.exp(rng.uniform(np.log(10), np.log(500), sets)).astype(int)):
            members = rng.choice(len(names), size)
            if number % 10 == 0:
                members[: size // 3] = rng.choice(hits, size // 3)
            print(f"set{number}", "na", *names[members], sep="\t", file=file)
    return ["--genes", folder / "genes.tsv", "--gene-sets", folder / "sets.gmt"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variants", type=int, default=1_100_000)
    parser.add_argument("--sets", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true", help="Compare with betahat's own variational fit alone.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study, ld = summary_files(folder, given.variants, given.seed)
        files = ["--sumstats", study, "--ld", ld, *gene_files(folder, given.variants, given.sets, given.seed)]
        plain, _ = time_betahat(folder, "vb")
        ours = run([*BETAHAT, "enrich", *files, "--out", folder / "enrich", "--threads", 2])
        refitted = pl.read_csv(folder / "enrich/gene_sets.tsv", separator="\t", null_values="NA")["refitted"].sum()
        print(f"enrich: {ours.seconds:.1f} s, {ours.megabytes:.0f} MB, {refitted} sets refitted")
        print(f"fit --inference vb: {plain.seconds:.1f} s, {plain.megabytes:.0f} MB")
        if not given.no_peer:
            report(f"enrich, {given.sets:,} sets, {given.variants:,} SNPs, viprs", ours, time_viprs(folder), 0.2, 2000)


if __name__ == "__main__":
    main()
