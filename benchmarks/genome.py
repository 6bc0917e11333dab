"""Summary-statistic fits at genome size, beside VIPRS and LDpred2-auto.

    python benchmarks/genome.py [--variants 1100000] [--peer-chromosomes 2] [--seed 0]

The genome is the coalescent pool of validation/, repeated with its people shuffled: 400 SNPs a megabase, like
HapMap3. The study has 200,000 people, drawn at summary level, and the panel 500. LDpred2-auto is timed on a few
chromosomes, without its start-up, and scaled by the number of SNPs. Accuracy is compared on those chromosomes.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import BETAHAT, Timing, report, run

import betahat
from betahat.analyses import traits
from betahat.data.genotypes import Store
from betahat.data.variants import numbered_people, numbered_variants

sys.path.insert(0, str(Path(__file__).parents[1] / "validation"))
import coalescent

PANEL, STUDY, HERITABILITY, CAUSAL_SHARE = 500, 200_000, 0.3, 0.005


def tiled_variants(count, spacing=1):
    """Variants for repeats of the pool, or of every `spacing`-th SNP of it, on 22 chromosomes."""
    per_region = coalescent.REGION_SNPS // spacing
    region = np.arange(count) // per_region
    chromosome = region * 22 // (region[-1] + 1)
    inside = np.resize(coalescent.pool().variants["pos"].to_numpy()[::spacing] % coalescent.REGION_SPACING, count)
    return numbered_variants(count).with_columns(
        id=pl.col("id").str.replace("snp", "rs"),
        chrom=pl.Series(chromosome + 1).cast(pl.String),
        pos=inside + 2_000_000 * (region - region[np.searchsorted(chromosome, chromosome)]),
    )


def tiles(count):
    """Each repeat's span, with the part of the pool that it uses."""
    pool = coalescent.pool()
    pool.moments  # noqa: B018 - so that the views share them
    for start in range(0, count, pool.shape[1]):
        size = min(pool.shape[1], count - start)
        yield slice(start, start + size), pool.take_variants(np.arange(size))


def summary_files(folder, variants, seed):
    """Write gwas.tsv, panel.bed, the LD folder and truth.npy; return the paths of the first and third."""
    rng, table = np.random.default_rng(seed), tiled_variants(variants)
    beta, z, frequency = np.zeros((3, variants))
    rows = []
    for span, pool in tiles(variants):
        size, people = span.stop - span.start, pool.shape[0]
        beta[span] = coalescent.draw_effects(
            pool, max(int(CAUSAL_SHARE * size), 1), HERITABILITY * size / variants, rng
        )
        trait = np.sqrt(STUDY / people) * traits.genetic_values(pool, beta[span]) + rng.standard_normal(people)
        z[span] = pool.dot(pool.standardised, trait[:, None])[:, 0] / np.sqrt(people)
        frequency[span] = pool.moments.mean / 2
        rows.append(pool.stores[0].data[:size, rng.choice(people // 4, PANEL // 4, replace=False)])
    panel = betahat.Genotypes.from_stores(
        [Store(np.ascontiguousarray(np.concatenate(rows)), PANEL)], table, numbered_people(PANEL)
    )
    betahat.write_bed(panel, folder / "panel")
    se = (2 * frequency * (1 - frequency) * STUDY) ** -0.5
    names = {"CHR": "chrom", "SNP": "id", "POS": "pos", "A1": "effect_allele", "A2": "other_allele"}
    gwas = table.select(**names, N=STUDY, AF1=frequency, BETA=z * se, SE=se)
    gwas.write_csv(folder / "gwas.tsv", separator="\t", float_precision=7)
    np.save(folder / "truth.npy", beta)
    run([*BETAHAT, "ld", "--genotypes", folder / "panel", "--out", folder / "ld", "--overwrite"])
    return folder / "gwas.tsv", folder / "ld"


def share(beta, folder):
    """The squared correlation with the genetic value, over the leading SNPs that `beta` covers."""
    truth, moments = np.load(folder / "truth.npy"), np.zeros((2, 2))
    for span, pool in tiles(len(beta)):
        moments += np.cov([traits.genetic_values(pool, effects[span]) for effects in (beta, truth)])
    return moments[0, 1] ** 2 / (moments[0, 0] * moments[1, 1])


def chromosome_panels(folder, count=22):
    panel = betahat.read_genotypes(folder / "panel")
    return [panel.take_variants((panel.variants["chrom"] == str(c + 1)).to_numpy()) for c in range(count)]


def time_viprs(folder):
    """Its LD is made beforehand, as betahat's is. Returns the timing; the weights go to viprs.npy."""
    panels = chromosome_panels(folder)
    if not (folder / "viprs_ld").exists():
        for panel in panels:
            betahat.write_bed(panel, folder / "one")
            window = ["--estimator", "windowed", "--ld-window-kb", 1000]
            run(["mgp_compute_ld", "--bfile", "one", *window, "--output-dir", "viprs_ld"], cwd=folder)
    options = ["--sumstats-format", "fastgwa", "--threads", 2, "--seed", 1]
    timing = run(["viprs_fit", "-l", "viprs_ld/chr_*", "-s", "gwas.tsv", "--output-dir", "viprs", *options], cwd=folder)
    found = pl.concat(pl.read_csv(path, separator="\t") for path in (folder / "viprs").glob("*.fit.gz"))
    gwas = pl.read_csv(folder / "gwas.tsv", separator="\t")
    found = gwas.join(found, on="SNP", how="left", maintain_order="left", suffix="_fit")
    sign = pl.when(pl.col("A1") == pl.col("A1_fit")).then(1).otherwise(-1)
    beta = found.select((sign * pl.col("BETA_fit") * pl.col("SE") * STUDY**0.5).fill_null(0)).to_series()
    np.save(folder / "viprs.npy", beta.to_numpy())
    return timing


def time_ldpred2(folder, chromosomes):
    """3 chains of 1,000 sweeps on 2 cores, with the true regions as blocks. The weights go to ldpred2.npy."""
    size = coalescent.REGION_SNPS
    with (folder / "ld.bin").open("wb") as file:
        for panel in (panels := chromosome_panels(folder, chromosomes)):
            for start in range(0, panel.shape[1], size):
                np.corrcoef(panel.to_array(slice(start, start + size)), rowvar=False).tofile(file)
    count = sum(panel.shape[1] for panel in panels)
    (folder / "ldpred2.R").write_text(f"""
        library(bigsnpr); options(bigstatsr.check.parallel.blas = FALSE); set.seed(1)
        gwas <- with(read.delim("gwas.tsv", nrows = {count}), data.frame(beta = BETA, beta_se = SE, n_eff = N))
        ld <- file("ld.bin", "rb")
        blocks <- lapply(seq_len({count // size}), function(b) matrix(readBin(ld, "double", {size}^2), {size}))
        corr <- as_SFBM(Matrix::forceSymmetric(Matrix::bdiag(blocks)), tempfile(), compact = TRUE)
        seconds <- system.time(chains <- snp_ldpred2_auto(
            corr, gwas, h2_init = {HERITABILITY * chromosomes / 22}, vec_p_init = seq_log(1e-4, 0.2, 3),
            burn_in = 500, num_iter = 500, allow_jump_sign = FALSE, shrink_corr = 0.95, ncores = 2))[["elapsed"]]
        writeBin(c(seconds, rowMeans(sapply(chains, `[[`, "beta_est"), na.rm = TRUE)), "ldpred2.bin")
    """)
    run(["Rscript", "ldpred2.R"], cwd=folder)
    seconds, *beta = np.fromfile(folder / "ldpred2.bin")
    np.save(folder / "ldpred2.npy", beta)
    return Timing(seconds * len(np.load(folder / "truth.npy")) / count)


def time_betahat(folder, inference):
    """The timing, and the weights in the order of the study."""
    out = folder / inference
    files = ["--sumstats", folder / "gwas.tsv", "--ld", folder / "ld", "--out", out, "--overwrite"]
    timing = run([*BETAHAT, "fit", *files, "--inference", inference, "--threads", 2])
    fit = betahat.read_fit(out)
    print(f"{inference}: converged {fit.converged} in {fit.iterations} sweeps, h² {fit.heritability.mean:.3f}")
    ids = pl.read_csv(folder / "gwas.tsv", separator="\t").select(id="SNP")
    return timing, ids.join(fit.variants, on="id", how="left", maintain_order="left")["beta"].fill_null(0).to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variants", type=int, default=1_100_000)
    parser.add_argument("--peer-chromosomes", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        summary_files(folder, given.variants, given.seed)
        peers = {"viprs": time_viprs(folder), "ldpred2": time_ldpred2(folder, given.peer_chromosomes)}
        for inference, peer, target, memory in ("vb", "viprs", 2, 1500), ("mcmc", "ldpred2", 3, 2000):
            timing, beta = time_betahat(folder, inference)
            theirs = np.load(folder / f"{peer}.npy")
            report(f"fit --inference {inference}, {given.variants:,} SNPs, {peer}", timing, peers[peer], target, memory)
            print(f"  share {share(beta[: len(theirs)], folder):.3f}, {peer} {share(theirs, folder):.3f}")


if __name__ == "__main__":
    main()
