"""Compare analyses of summary statistics with those of the genotypes: meta-analysis, Bayes factors and PIPs."""

from itertools import product

import numpy as np
import polars as pl
from rss_data import PEOPLE, panels, plain_gwas
from scipy.special import logsumexp

import betahat
from betahat.analyses.region import SIGNALS
from betahat.report.canvas import BLUE, GREY

COMPARED = "in-sample", "shrunk"
HERITABILITIES = 0.05, 0.2, 0.6
PIP_CHAINS = 4
"""PIPs are compared with the default number of chains, since Monte Carlo error lowers their correlation."""
DECISIVE = 2
"""The log₁₀ Bayes factor above which a window counts as a discovery."""


def _agreement(first, second):
    """Expressions for two columns' correlation, the slope of the second on the first, and their RMS difference."""
    x = pl.col(first)
    y = pl.col(second)
    return {"r": pl.corr(x, y), "slope": (x * y).sum() / (x * x).sum(), "rms": ((x - y) ** 2).mean().sqrt()}


def measure_pooling(data, seeds):
    """One GWAS of a cohort against the fixed-effect meta-analysis of its parts, and the fit of each."""
    for seed, (trait, prevalence) in product(seeds, {"quantitative": None, "case-control": 0.3}.items()):
        replicate = data.regions.draw(seed, prevalence=prevalence)
        pooled = replicate.fit("shrunk")
        for count in 2, 10:
            groups = np.array_split(np.arange(PEOPLE), count)
            parts = [plain_gwas(replicate.cohort.take_people(group), name=f"part{group[0]}") for group in groups]
            study = betahat.meta(parts).study
            fit = replicate.fit("shrunk", study=study)
            z = replicate.study.table.join(study.table, on="id").select(**_agreement("z", "z_right"))
            pips = pooled.variants.join(fit.variants, on="id")
            yield z.with_columns(
                trait=pl.lit(trait),
                parts=count,
                pip_r=pips.select(pl.corr("pip", "pip_right")).item(),
                h2_ratio=fit.heritability.mean / pooled.heritability.mean,
            )


def report_pooling(rows, report):
    report.table("pooling", table := rows.group_by("trait", "parts", maintain_order=True).mean())
    for row in table.iter_rows(named=True):
        name = f"{row['trait']}, {row['parts']} parts"
        report.check(f"{name}: correlation of z-scores", row["r"], 0.99)
        report.check(f"{name}: heritability over that from pooling", row["h2_ratio"], 0.9, 1.1)


def _exact_log10_bf(genotypes, trait):
    """The Bayes factor of Servin and Stephens (2007), with `region`'s prior and an unknown residual variance."""
    x = (genotypes - genotypes.mean(axis=0)) / genotypes.std(axis=0)
    y = trait - trait.mean()
    values, vectors = np.linalg.eigh(x.T @ x)
    variances = np.array(SIGNALS)[:, None] / x.size
    explained = (variances / (1 + variances * values)) @ (y @ x @ vectors) ** 2 / (y @ y)
    logs = -np.log1p(variances * values).sum(axis=1) / 2 - (len(y) - 1) / 2 * np.log1p(-explained)
    return (logsumexp(logs) - np.log(len(logs))) / np.log(10)


def measure_factors(data, seeds):
    """Bayes factors of 250 kb windows from `region`, against exact ones from the genotypes."""
    for seed, heritability in product(seeds, HERITABILITIES):
        replicate = data.regions.draw(seed, heritability=heritability)
        genotypes = replicate.cohort.genotypes.take_variants(replicate.cohort.genotypes.moments.variance > 0)
        found = {ld: betahat.region(replicate.study, ld=replicate.ld[ld]).table for ld in COMPARED}
        exact = {}
        for name, chrom, start, end in found["in-sample"].select("name", "chrom", "start", "end").rows():
            inside = (genotypes.variants["chrom"] == chrom) & genotypes.variants["pos"].is_between(start, end)
            copies = genotypes.take_variants(inside.to_numpy()).to_array().astype(float)
            exact[name] = _exact_log10_bf(copies, replicate.cohort.phenotype)
        for ld, table in found.items():
            yield table.select(
                ld=pl.lit(ld), h2=heritability, exact=pl.col("name").replace_strict(exact), summary="log10_bf"
            )


def report_factors(rows, report):
    table = rows.group_by("ld", "h2").agg(
        pl.len().alias("windows"),
        **_agreement("exact", "summary"),
        same_call=((pl.col("exact") > DECISIVE) == (pl.col("summary") > DECISIVE)).mean(),
    )
    report.table("factors", table.sort("ld", "h2"))
    report.check("least correlation of log Bayes factors", table["r"].min(), 0.99)
    report.check("least share of windows on the same side of 100", table["same_call"].min(), 0.95)
    figure, row = panels(
        ["In-sample LD", "Shrunk panel"], "log₁₀ Bayes factor from genotypes", "From summary statistics"
    )
    for axes, ld in zip(row, COMPARED, strict=True):
        axes.plot(*rows.filter(ld=ld).select("exact", "summary"), "o", ms=2, mew=0, color=BLUE)
        axes.plot(*[[rows["exact"].min(), rows["exact"].max()]] * 2, color=GREY, lw=0.8)
        axes.set(xscale="symlog", yscale="symlog")
    report.figure("factors", figure)


def measure_pips(data, seeds):
    """Each SNP's PIP and Bayes factor under BVSR, from the genotypes and from their GWAS.

    A fit of the genotypes judges each region net of the others' effects. So does the default GWAS, as far as they are
    on other chromosomes. Plain regression leaves them in the noise, and no use of its statistics can take them out.
    """
    for seed, heritability in product(seeds, HERITABILITIES[1:]):
        replicate = data.regions.draw(seed, heritability=heritability)
        individual = replicate.fit("genotypes", "bvsr", chains=PIP_CHAINS).variants.join(replicate.truth, on="id")
        individual = individual.select("id", "causal", exact_pip="pip", exact_bf="log10_bf")
        studies = {"default": betahat.gwas(replicate.cohort), "plain": replicate.study}
        for (test, study), ld in product(studies.items(), COMPARED):
            fit = replicate.fit(ld, "bvsr", study=study, chains=PIP_CHAINS)
            found = fit.variants.select("id", "pip", bf="log10_bf")
            labels = {"seed": seed, "test": pl.lit(test), "ld": pl.lit(ld), "h2": heritability}
            yield individual.join(found, on="id").drop("id").with_columns(**labels)


def _correlation_errors(rows):
    """The standard error of each correlation of PIPs, by a jackknife over the replicates."""
    keys = "test", "ld", "h2"
    without_each = pl.concat(
        rows.remove(seed=seed).group_by(keys).agg(r=pl.corr("exact_pip", "pip")) for seed in rows["seed"].unique()
    )
    return without_each.group_by(keys).agg(pip_r_se=pl.std("r", ddof=0) * (pl.len() - 1).sqrt())


def report_pips(rows, report):
    hits = {name: pl.col(column) >= 0.95 for name, column in (("genotype_hits", "exact_pip"), ("summary_hits", "pip"))}
    table = rows.group_by("test", "ld", "h2").agg(
        pip_r=pl.corr("exact_pip", "pip"),
        bf_r=pl.corr(*(pl.col(name).clip(upper_bound=4) for name in ("exact_bf", "bf"))),
        **{name: hit.sum() for name, hit in hits.items()},
        false_summary_hits=(hits["summary_hits"] & ~pl.col("causal")).sum(),
    )
    report.table("pips", table.join(_correlation_errors(rows), on=["test", "ld", "h2"]).sort("test", "ld", "h2"))
    for (test,), group in table.filter(h2=0.2).sort("test").group_by("test", maintain_order=True):
        report.check(f"{test} GWAS, heritability 0.2: least correlation of PIPs", group["pip_r"].min(), 0.9)

    genotypes = rows.filter(test="plain", ld="in-sample").with_columns(ld=pl.lit("genotypes"), pip="exact_pip")
    sources = pl.concat([genotypes, rows])
    bins = sources.group_by("test", "ld", bin=pl.col("pip").cut([0.01, 0.1, 0.5, 0.9]).cast(pl.String))
    bins = bins.agg(pl.len().alias("snps"), pl.mean("pip", "causal")).sort("test", "ld", "pip")
    report.table("calibration", bins)
    error = (pl.col("pip") - pl.col("causal")) / (pl.col("pip") * (1 - pl.col("pip")) / pl.col("snps")).sqrt()
    for test, most in bins.group_by("test", maintain_order=True).agg(error.max()).rows():
        report.check(f"{test} GWAS: most that a bin's PIPs overstate, in standard errors", most, most=3)

    cells = list(product(HERITABILITIES[1:], COMPARED))
    figure, row = panels(
        [f"h² = {h2}, {ld} LD" for h2, ld in cells], "PIP from genotypes", "PIP from summary statistics"
    )
    for axes, (h2, ld) in zip(row, cells, strict=True):
        axes.axline((0, 0), slope=1, color=GREY, lw=0.8)
        for causal, colour, name in (False, GREY, "No effect"), (True, BLUE, "Causal"):
            points = rows.filter(test="plain", ld=ld, h2=h2, causal=causal).select("exact_pip", "pip")
            axes.plot(*points, "o", ms=2.5, mew=0, color=colour, label=name)
        axes.locator_params(nbins=3)
    row[0].legend(frameon=False, fontsize=8, handletextpad=0)
    report.figure("pips", figure)
