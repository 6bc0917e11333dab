"""Other programs run on the replicates of coalescent.py, with their results cached in BETAHAT_SCRATCH.

    fit = peers.ldpred2(summary_replicate(0, 80))             # .beta per allele, .pip, .heritability, .sets
    fit = peers.ldpred2(joint_replicate(0, "equal"), "meta")  # or "pooled", or "cohort"

For a program that takes summary statistics, the second argument, or route, names its input. "study" is the first
study with the panel's LD. "pooled", "meta" (fixed-effect, the cohort included) and "cohort" take LD from the cohort.
Every such program is given the true regions as its LD blocks.
Rscript, viprs_fit, mgp_compute_ld, prstools and gemma are found on PATH. R needs bigsnpr, susieR or SBayesRC.

    python validation/peers.py ldpred2 summary-80 --seeds 8    # fill the cache, then print its table
    python validation/peers.py ldpred2 joint-equal --route pooled
"""

import argparse
import functools
import os
import pickle
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from coalescent import SCRATCH, hits, joint_replicate, run_study, share, summary_replicate

from betahat.formats.genotypes.plink import write_bed

CACHE = SCRATCH / "peers"
GEMMA_STEPS = 200_000
EIGEN_SHARE = 0.995
"""SBayesRC keeps the eigenvalues that hold this share of a block's variance."""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class PeerFit(NamedTuple):
    beta: np.ndarray
    """The effects per effect allele, which are all zero if the program diverged."""
    pip: np.ndarray | None = None
    heritability: float | None = None
    sets: list[np.ndarray] | None = None
    """The variants of each 95% credible set."""


def cached(default_route):
    """Run a peer in a temporary folder, once for each replicate and route."""

    def decorate(peer):
        @functools.wraps(peer)
        def wrapper(replicate, route=default_route):
            path = CACHE / f"{replicate.key} {peer.__name__} {route}.pickle"
            if not path.exists():
                CACHE.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=CACHE) as name:
                    fit = peer(replicate, route, Path(name))
                    partial = Path(name) / "fit"
                    found = (None, None) if fit.pip is None else tuple(hits(fit.pip, replicate))
                    scores = (share(fit.beta, replicate), *found, fit.heritability)
                    partial.write_bytes(pickle.dumps((tuple(fit), scores)))
                    partial.replace(path)
            return PeerFit(*pickle.loads(path.read_bytes())[0])

        return wrapper

    return decorate


def uncached(peer, data, route="cohort"):
    """Run a peer on any `data` that has what its route reads, such as a cohort and its variants."""
    with tempfile.TemporaryDirectory() as name:
        return peer.__wrapped__(data, route, Path(name))


def _run(folder, *command):
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=os.environ | ONE_THREAD, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def _meta_analysis(studies):
    rows = pl.concat(study.table for study in studies)
    weight = pl.col("se") ** -2
    sums = rows.group_by("id", maintain_order=True).agg(
        z=(pl.col("z") / pl.col("se")).sum() / weight.sum().sqrt(), se=weight.sum() ** -0.5, n=pl.sum("n")
    )
    return studies[0].table.update(sums, on="id")


def _summary_input(replicate, route):
    """A table with a row for every variant, and the genotypes that give its LD."""
    if route == "study":
        table = replicate.studies[0].table
        reference = replicate.panel
    else:
        reference = replicate.cohort.genotypes
        own = run_study("cohort", reference, replicate.cohort.phenotype)
        others = {"cohort": own.table, "pooled": replicate.pooled.table}
        table = _meta_analysis([own, *replicate.studies]) if route == "meta" else others[route]
    if len(table) != len(replicate.beta):
        raise ValueError(f"{replicate.key}: the {route} input lacks some SNPs")
    return table.with_columns(beta=pl.col("z") * pl.col("se")), reference


def _correlations(reference, replicate):
    rows = (reference.unpack(reference.standardised, region)[:, reference.lanes] for region in replicate.regions)
    return [np.atleast_2d(np.corrcoef(each)) for each in rows]


def _run_r(script, replicate, route, folder):
    """Run R with `gwas` and the list `blocks` defined. The script leaves a row per SNP in `result`."""
    table, reference = _summary_input(replicate, route)
    table.select("beta", beta_se="se", n_eff="n").write_csv(folder / "gwas.csv")
    np.concatenate([block.ravel() for block in _correlations(reference, replicate)]).tofile(folder / "ld.bin")
    (folder / "script.R").write_text(f"""
        set.seed(1)
        gwas <- read.csv("gwas.csv")
        sizes <- c({", ".join(str(region.stop - region.start) for region in replicate.regions)})
        ld <- file("ld.bin", "rb")
        blocks <- lapply(sizes, function(size) matrix(readBin(ld, "double", size^2), size))
        {script}
        write.csv(result, "result.csv", row.names = FALSE, na = "")
    """)
    _run(folder, "Rscript", "script.R")
    return pl.read_csv(folder / "result.csv", infer_schema_length=None)


def _ldpred2(settings, *job):
    script = f"""
        library(bigsnpr)
        corr <- Matrix::forceSymmetric(Matrix::bdiag(blocks))
        ldsc <- with(gwas, snp_ldsc(Matrix::colSums(corr^2), nrow(gwas), (beta / beta_se)^2, n_eff, NULL))
        chains <- snp_ldpred2_auto(
            as_SFBM(corr, "corr", compact = TRUE), gwas, h2_init = max(ldsc[["h2"]], 0.001),
            vec_p_init = seq_log(1e-4, 0.2, 3), burn_in = 500, num_iter = 500, {settings})
        spread <- sapply(chains, function(chain) diff(range(chain$corr_est)))
        kept <- chains[which(spread > 0.95 * quantile(spread, 0.95, na.rm = TRUE))]
        average <- function(name) Reduce(`+`, lapply(kept, `[[`, name), 0 * gwas$beta) / max(length(kept), 1)
        result <- data.frame(beta = average("beta_est"), pip = average("postp_est"), h2 = average("h2_est"))
    """
    result = _run_r(script, *job)
    return PeerFit(result["beta"].to_numpy(), result["pip"].to_numpy(), result["h2"][0])


@cached("study")
def ldpred2(*job):
    """LDpred2-auto with the settings and chain filter of its tutorial: 3 chains of 1,000 sweeps."""
    return _ldpred2("allow_jump_sign = FALSE, shrink_corr = 0.95", *job)


@cached("study")
def ldpred2_unshrunk(*job):
    """LDpred2-auto with the function's own defaults, which leave the LD as it is."""
    return _ldpred2("allow_jump_sign = TRUE, shrink_corr = 1", *job)


@cached("study")
def susie(*job):
    """SuSiE-RSS in each region, with its default of at most 10 effects."""
    script = """
        result <- do.call(rbind, lapply(seq_along(blocks), function(b) {
            size <- sizes[b]
            part <- gwas[sum(sizes[seq_len(b - 1)]) + seq_len(size), ]
            z <- part$beta / part$beta_se
            fit <- susieR::susie_rss(z, blocks[[b]], n = median(part$n_eff))
            sets <- sapply(seq_len(size), function(j) paste0(
                " ", 100 * b + which(vapply(fit$sets$cs, function(set) j %in% set, TRUE)), collapse = ""))
            scale <- part$beta_se * sqrt(part$n_eff + z^2)
            data.frame(beta = coef(fit)[-1] * scale, pip = fit$pip, sets = paste("in", sets))
        }))
    """
    result = _run_r(script, *job)
    members = result.select(pl.col("sets").str.extract_all(r"\d+")).with_row_index().explode("sets")
    sets = members.drop_nulls().group_by("sets", maintain_order=True).agg("index")["index"]
    return PeerFit(result["beta"].to_numpy(), result["pip"].to_numpy(), sets=[s.to_numpy() for s in sets])


def susie_sets(data, levels):
    """SuSiE-RSS's sets at several nominal levels, as a table of each one's `level`, log Bayes factor and `members`.

    `data` has a key for the cache, and what the route "study" reads.
    """
    script = f"""
        result <- do.call(rbind, lapply(seq_along(blocks), function(b) {{
            before <- sum(sizes[seq_len(b - 1)])
            part <- gwas[before + seq_len(sizes[b]), ]
            fit <- susieR::susie_rss(part$beta / part$beta_se, blocks[[b]], n = median(part$n_eff))
            do.call(rbind, lapply(c({", ".join(map(str, levels))}), function(level) {{
                sets <- susieR::susie_get_cs(fit, Xcorr = blocks[[b]], coverage = level)
                members <- vapply(sets$cs, function(set) paste("in", toString(before + set - 1)), "")
                if (length(members)) data.frame(level, log_bf = fit$lbf[sets$cs_index], members)
            }}))
        }}))
    """
    path = CACHE / f"{data.key} susie {levels}.parquet"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as name:
            result = _run_r(script, data, "study", Path(name))
        result.with_columns(pl.col("members").str.extract_all(r"\d+").cast(pl.List(pl.Int64))).write_parquet(path)
    return pl.read_parquet(path)


def _in_order(result, replicate, id_column):
    """A peer's rows in the order of the replicate's variants, with zeros for those it left out."""
    ids = replicate.variants.select("id")
    return ids.join(result, left_on="id", right_on=id_column, how="left", maintain_order="left").fill_null(0)


def _read_parts(folder, pattern):
    return pl.concat(
        pl.read_csv(path, separator="\t", infer_schema_length=None) for path in sorted(folder.glob(pattern))
    )


def _by_common_names(table):
    names = {"CHR": "chrom", "SNP": "id", "BP": "pos", "A1": "effect_allele", "A2": "other_allele"}
    return table.select(**names, MAF="frequency", BETA="beta", SE="se", N=pl.col("n").cast(pl.Int64))


@cached("study")
def viprs(replicate, route, folder):
    """VIPRS by EM, a chromosome at a time as is its default."""
    table, reference = _summary_input(replicate, route)
    _by_common_names(table).rename({"BP": "POS"}).write_csv(folder / "gwas.tsv", separator="\t")
    for chromosome in replicate.variants["chrom"].unique():
        prefix = folder / f"panel{chromosome}"
        write_bed(reference.take_variants((replicate.variants["chrom"] == chromosome).to_numpy()), prefix)
        window = ["--estimator", "windowed", "--ld-window-kb", 1000]
        _run(folder, "mgp_compute_ld", "--bfile", prefix, *window, "--output-dir", "ld")
    options = ["--sumstats-format", "magenpy", "--seed", 1]
    _run(folder, "viprs_fit", "-l", "ld/chr_*", "-s", "gwas.tsv", "--output-dir", "out", *options)
    result = _in_order(_read_parts(folder, "out/*.fit.gz"), replicate, "SNP")
    sign = np.where(result["A1"] == replicate.variants["effect_allele"], 1, -1)
    hyperparameters = _read_parts(folder, "out/*.hyp")
    heritability = hyperparameters.filter(Parameter="Heritability")["Value"].sum()
    beta = sign * result["BETA"].to_numpy() / np.sqrt(reference.moments.variance)
    return PeerFit(beta, result["PIP"].to_numpy(), heritability)


@cached("study")
def prscs(replicate, route, folder):
    """PRS-CS-auto, as implemented in prstools."""
    import h5py

    table, reference = _summary_input(replicate, route)
    gwas = _by_common_names(table)
    gwas.select("SNP", "A1", "A2", "BETA", "SE", "N").write_csv(folder / "gwas.tsv", separator="\t")
    home = folder / "ldblk_1kg_eur"
    home.mkdir()
    gwas.drop("BETA", "SE", "N").write_csv(home / "snpinfo_1kg_hm3", separator="\t")
    for region, correlation in zip(replicate.regions, _correlations(reference, replicate), strict=True):
        with h5py.File(home / f"ldblk_1kg_chr{gwas['CHR'][region.start]}.hdf5", "a") as file:
            block = file.create_group(f"blk_{len(file) + 1}")
            block["ldblk"] = correlation
            block["snplist"] = gwas["SNP"][region].to_numpy().astype("S")
    write_bed(reference, folder / "target")
    options = ["--pred", "no", "--seed", 1, "--n_jobs", 1]
    _run(folder, "prstools", "prscs2", "-r", home, "-t", "target", "-s", "gwas.tsv", "-o", "out", *options)
    result = _in_order(_read_parts(folder, "out*weights*"), replicate, "snp")
    sign = np.where(result["A1"] == replicate.variants["effect_allele"], 1, -1)
    return PeerFit(sign * result["allele_weight"].to_numpy())


def write_sbayesrc_inputs(folder, study, panel, ld, annotations):
    """Write study.tsv, annotations.txt, and in eigen/ the panel's LD in the blocks of `ld`, as SBayesRC reads them."""
    table = ld.variants.select("id").join(study.table, on="id", maintain_order="left")
    columns = {"SNP": "id", "A1": "effect_allele", "A2": "other_allele", "freq": "frequency"}
    table = table.select(**columns, b=pl.col("z") * pl.col("se"), se="se", p=pl.col("log_p").exp(), N="n")
    table.write_csv(folder / "study.tsv", separator="\t")
    if annotations is not None:
        named = annotations.select(pl.col("id").alias("SNP"), pl.lit(1).alias("Intercept"), pl.exclude("id") * 1.0)
        named.write_csv(folder / "annotations.txt", separator="\t")

    (folder / "eigen").mkdir()
    panel = panel.take_variants(panel.variants["id"].is_in(table["SNP"].implode()).to_numpy())
    for block in range(len(ld.blocks)):
        rows = panel.unpack(panel.standardised, ld.span(block))[:, panel.lanes]
        vectors, roots, _ = np.linalg.svd(rows / np.linalg.norm(rows, axis=1, keepdims=True), full_matrices=False)
        values = roots**2
        rank = np.searchsorted(values.cumsum() / values.sum(), EIGEN_SHARE) + 1
        numbers = np.r_[values.sum(), EIGEN_SHARE, values[:rank], vectors[:, :rank].T.ravel()].astype("<f4")
        (folder / f"eigen/block{block + 1}.eigen.bin").write_bytes(np.int32([len(rows), rank]).tobytes() + numbers.data)
    variants = ld.variants.select(
        Chrom="chrom",
        ID="id",
        Index=pl.row_index(),
        GenPos=0,
        PhysPos="pos",
        A1="effect_allele",
        A2="other_allele",
        A1Freq="frequency",
        N=ld.people,
        Block=np.repeat(1 + np.arange(len(ld.blocks)), np.diff(ld.bounds)),
    )
    variants.write_csv(folder / "eigen/snp.info", separator="\t")
    variants.group_by("Block", maintain_order=True).agg(
        pl.first("Chrom"),
        StartSnpIdx=pl.first("Index"),
        StartSnpID=pl.first("ID"),
        EndSnpIdx=pl.last("Index"),
        EndSnpID=pl.last("ID"),
        NumSnps=pl.len(),
    ).write_csv(folder / "eigen/ldm.info", separator="\t")


def sbayesrc_command(annotated):
    """The command that fits those files with SBayesRC's defaults, and writes sbayesrc.txt and sbayesrc.par."""
    annotations = "annotations.txt" if annotated else ""
    return ["Rscript", "-e", f"SBayesRC::sbayesrc('study.tsv', 'eigen', 'sbayesrc', annot = '{annotations}')"]


def sbayesrc(data, panel, ld, annotations=None):
    """SBayesRC on any `data` that has a study and its variants."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_sbayesrc_inputs(folder, data.study, panel, ld, annotations)
        _run(folder, *sbayesrc_command(annotated=annotations is not None))
        result = _in_order(_read_parts(folder, "sbayesrc.txt"), data, "SNP")
        heritability = _read_parts(folder, "sbayesrc.par").filter(Item="hsq")["Mean"].item()
    return PeerFit(result["BETA"].to_numpy(), result["PIP"].to_numpy(), heritability)


def _bslmm(data, steps, folder):
    write_bed(data.cohort.genotypes, folder / "cohort")
    people = data.cohort.genotypes.people.select("FID", "IID", father=0, mother=0, sex=0, trait=data.cohort.phenotype)
    people.write_csv(folder / "cohort.fam", separator=" ", include_header=False)
    _run(folder, "gemma", "-bfile", "cohort", "-bslmm", 1, "-w", steps // 2, "-s", steps // 2, "-seed", 1, "-miss", 1)
    result = _in_order(_read_parts(folder, "output/result.param.txt"), data, "rs")
    beta = result["alpha"] + result["beta"] * result["gamma"]
    heritability = np.loadtxt(folder / "output/result.hyp.txt", skiprows=1, usecols=1).mean()
    return PeerFit(beta.to_numpy(), result["gamma"].to_numpy(), heritability)


@cached("cohort")
def gemma(replicate, route, folder):
    """GEMMA's BSLMM on the cohort, with half of its steps as burn-in."""
    return _bslmm(replicate, GEMMA_STEPS, folder)


def gemma_on(data, steps):
    """Run GEMMA's BSLMM, with a cache, on any `data` that has a key, a cohort and its variants."""
    path = CACHE / f"{data.key}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as name:
            np.save(path, _bslmm(data, steps, Path(name)).beta)
    return PeerFit(np.load(path))


def gblup(cohort, scores=()):
    """Ridge regression on the standardised genotypes, with its variance chosen by REML.

    Each of `scores`, as effects per allele, is a covariate, and its fitted multiple is added to the result.
    """
    genotypes = cohort.genotypes
    mean, variance, _ = cohort.genotypes.moments
    deviation = np.sqrt(np.where(variance > 0, variance, np.inf))
    x = np.nan_to_num((genotypes.to_array() - mean) / deviation)
    fixed = np.column_stack([cohort.basis, *(x @ (beta * np.sqrt(variance)) for beta in scores)])
    contrasts = np.linalg.qr(fixed, "complete")[0][:, fixed.shape[1] :]
    relatedness = x @ x.T / x.shape[1]
    values, vectors = np.linalg.eigh(contrasts.T @ relatedness @ contrasts)
    rotated = cohort.phenotype @ contrasts @ vectors
    ratios = np.geomspace(1e-3, 1e3, 200)
    variances = 1 + np.outer(ratios, values)
    best = np.argmin(np.log(variances).mean(axis=1) + np.log((rotated**2 / variances).sum(axis=1)))
    dual = ratios[best] * contrasts @ (vectors @ (rotated / variances[best]))
    slopes = np.linalg.lstsq(fixed, cohort.phenotype - relatedness @ dual)[0][cohort.basis.shape[1] :]
    return PeerFit(dual @ x / x.shape[1] / deviation + sum(map(np.multiply, slopes, scores)))


@cached("cohort")
def lasso(replicate, route, folder):
    """scikit-learn's lasso on the standardised cohort, its penalty chosen by 5-fold cross-validation."""
    from sklearn.linear_model import LassoCV

    genotypes = replicate.cohort.genotypes
    mean, variance, _ = genotypes.moments
    standardised = ((genotypes.to_array() - mean) / np.sqrt(variance)).astype(np.float32)
    model = LassoCV(alphas=30, eps=0.05, cv=5, tol=1e-3).fit(standardised, replicate.cohort.phenotype)
    return PeerFit(model.coef_ / np.sqrt(variance))


PEERS = {peer.__name__: peer for peer in (ldpred2, ldpred2_unshrunk, susie, viprs, prscs, gemma, lasso)}


def cache_table():
    """One line for each kind of replicate, peer and route in the cache, with the share at each seed."""
    groups = defaultdict(dict)
    for path in CACHE.glob("*.pickle"):
        key, method = path.stem.split(" ", 1)
        kind, seed = key.rsplit("-", 1)
        groups[kind, method][int(seed)] = pickle.loads(path.read_bytes())[1]
    lines = [f"{'data':<18}{'peer':<24}{'share':>6}{'true':>6}{'false':>7}{'h2':>7}  seed:share"]
    for (kind, method), seeds in sorted(groups.items()):
        mean_share, true, false, heritability = np.array(list(seeds.values()), float).mean(axis=0)
        each = " ".join(f"{seed}:{seeds[seed][0]:.3f}" for seed in sorted(seeds))
        rate = false / (true + false or 1)
        lines.append(f"{kind:<18}{method:<24}{mean_share:6.3f}{true:6.1f}{rate:7.1%}{heritability:7.3f}  {each}")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description="Run a peer on replicates, and print all cached results.")
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("data", help="summary-CAUSAL or joint-SCENARIO")
    parser.add_argument("--route", nargs=1, default=[], choices=["study", "pooled", "meta", "cohort"])
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    family, kind = options.data.split("-")
    for seed in range(options.seeds):
        replicate = summary_replicate(seed, int(kind)) if family == "summary" else joint_replicate(seed, kind)
        PEERS[options.peer](replicate, *options.route)
    print(cache_table())


if __name__ == "__main__":
    main()
