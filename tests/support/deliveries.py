"""Small simulated stand-ins for the files that docs/recipes.md names."""

import gzip
from dataclasses import replace

import numpy as np
import polars as pl
from foreign_ld import write_gctb, write_polyfun
from panels import linked_copies, panel

import betahat
from betahat import Design, StudyDesign

DESIGN = Design(
    people=600,
    test_people=400,
    variants=2000,
    causal=12,
    prevalence=0.3,
    studies=(
        StudyDesign(people=1500, shared_people=600),
        StudyDesign(people=4000),
        StudyDesign(people=4000),
        StudyDesign(people=4000, correlation=0.5, signed=False),
    ),
)


def _traits(cohort, path):
    rng, count = np.random.default_rng(0), len(cohort.phenotype)
    columns = {"age": rng.integers(40, 70, count), "sex": rng.choice(["F", "M"], count)}
    table = cohort.genotypes.people.select("IID", cad=1 + cohort.phenotype.astype(int), **columns)
    table.reverse().write_csv(path, separator="\t")


def case_control(data, folder):
    betahat.write_bed(data.cohort.genotypes, folder / "cohort")
    betahat.write_bed(data.test.genotypes, folder / "patients")
    _traits(data.cohort, folder / "traits.tsv")
    consortium, biobank, older, lipids = data.studies
    betahat.write_ssf(consortium, folder / "consortium.tsv.gz")
    betahat.write_ssf(biobank, folder / "biobank.tsv.gz")
    reversed_odds = (-pl.col("z") * pl.col("se")).exp()
    older.table.select(SNP="id", A1="other_allele", A2="effect_allele", OR=reversed_odds, SE="se").write_csv(
        folder / "older.txt", separator=" "
    )
    lipids.table.select(SNP="id", P=pl.col("log_p").exp()).write_csv(folder / "lipids.txt", separator=" ")


def public_height(data, folder):
    """The cohort stands in for 1000 Genomes, with 500 Europeans."""
    panel = data.cohort.genotypes
    for name in "1kg", "maps":
        (folder / name).mkdir()
    labels = np.where(np.arange(panel.shape[0]) < 500, "EUR", "AFR")
    panel.people.select(sample="IID", super_pop=labels).write_csv(folder / "1kg/samples.panel", separator="\t")
    for (chrom,), variants in panel.variants.group_by("chrom"):
        betahat.write_bed(
            panel.take_variants((panel.variants["chrom"] == chrom).to_numpy()), folder / f"1kg/chr{chrom}"
        )
        variants.select("pos", chr="chrom", cM=pl.col("pos") / 1e6).write_csv(
            folder / f"maps/chr{chrom}.gmap", separator="\t"
        )
    genes = panel.variants.gather_every(20).select(
        gene=pl.format("GENE{}", pl.row_index()), chrom="chrom", start="pos", end=pl.col("pos") + 20_000
    )
    genes.write_csv(folder / "genes.tsv", separator="\t")
    betahat.write_ssf(replace(data.studies[1], effective_n=False), folder / "height.fastGWA.gz")


def imputed_cohort(data, folder):
    """Dosages as an imputation server gives them: no rsIDs, and every fiftieth variant of poor quality."""
    genotypes = data.test.genotypes
    _traits(data.test, folder / "new.tsv")
    weights = data.truth.filter("causal").with_columns(frequency=None)
    betahat.write_weights(weights, folder / "PGS000018.txt.gz")
    copies = genotypes.to_array().T
    dosages = (copies + np.random.default_rng(0).normal(0, 0.04, copies.shape)).clip(0, 2)
    header = [
        "##fileformat=VCFv4.2",
        '##INFO=<ID=R2,Number=1,Type=Float,Description="">',
        '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">',
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *genotypes.people["IID"]]),
    ]
    sites = genotypes.variants.select(
        pl.format("chr{}", "chrom"),
        "pos",
        id=pl.lit("."),
        ref="other_allele",
        alt="effect_allele",
        qual=pl.lit("."),
        filter=pl.lit("PASS"),
        info=pl.when(pl.row_index() % 50 == 0).then(pl.lit("R2=0.2")).otherwise(pl.lit("R2=0.95")),
        format=pl.lit("DS"),
    )
    (folder / "imputed").mkdir()
    for (chrom,), rows in sites.hstack(pl.DataFrame(dosages, orient="row")).group_by("chrom"):
        text = "\n".join([*header, rows.write_csv(separator="\t", include_header=False, float_precision=3)])
        (folder / f"imputed/{chrom}.dose.vcf.gz").write_bytes(gzip.compress(text.encode(), 1))


def one_locus(data, folder):
    """The variants around the strongest effect, moved to chromosome 22. Returns the id of that causal variant."""
    genotypes = data.cohort.genotypes.take_people(slice(500))
    causal = int(data.studies[1].table["z"].abs().set(~data.truth["causal"], 0).arg_max())
    moved = {"chrom": pl.lit("22"), "pos": 30_700_000 + 15_000 * (pl.row_index().cast(pl.Int64) - causal)}
    betahat.write_ssf(
        replace(data.studies[1], table=data.studies[1].table.with_columns(**moved)), folder / "gwas.tsv.gz"
    )
    near = slice(max(0, causal - 70), causal + 70)
    copies = genotypes.take_variants(near).to_array()
    variants = genotypes.variants.with_columns(**moved)[near]
    write_polyfun(folder / "chr22_29000001_32000001", np.corrcoef(copies.T), variants)

    is_major = copies.mean(axis=0) > 1
    minor_copies = np.where(is_major, 2 - copies, copies)
    np.savetxt(folder / "locus.ld", np.corrcoef(minor_copies.T), "%g", "\t")
    variants = variants.with_columns(
        A1=pl.when(pl.Series(is_major)).then("other_allele").otherwise("effect_allele"),
        A2=pl.when(pl.Series(is_major)).then("effect_allele").otherwise("other_allele"),
    )
    bim = variants.select("chrom", "id", pl.lit(0), "pos", "A1", "A2")
    bim.write_csv(folder / "locus.bim", separator="\t", include_header=False)
    frq = variants.select("A1", "A2", CHR="chrom", SNP="id", MAF=minor_copies.mean(axis=0) / 2, NCHROBS=1000)
    frq.write_csv(folder / "locus.frq", separator=" ")
    return data.truth["id"][causal]


def breeding_panel(folder):
    """Inbred lines with a few large loci. Returns the candidates' genetic values."""
    rng = np.random.default_rng(0)
    copies = 2 * rng.binomial(1, rng.uniform(0.2, 0.8, 200), (200, 200))
    genetic = copies[:, ::40].sum(axis=1)
    genotypes = betahat.Genotypes.from_array(copies)
    lines = genotypes.take_people(slice(160))
    betahat.write_bed(lines, folder / "lines")
    betahat.write_bed(genotypes.take_people(slice(160, None)), folder / "candidates")
    ids = lines.people.select("IID")
    ids.with_columns(**{"yield": rng.normal(60 + genetic[:160])}).write_csv(folder / "trial.tsv", separator="\t")
    ids.with_columns(fold=1 + pl.row_index() % 2).write_csv(folder / "folds.tsv", separator="\t")
    return genetic[160:]


TWO_ANCESTRY_EFFECTS = np.zeros(200)
TWO_ANCESTRY_EFFECTS[[10, 50, 90, 110, 130, 150, 170, 190]] = [0.3, 0.4, -0.4, 0.2, -0.2, 0.2, 0.2, -0.2]


def two_ancestry_data():
    """Yield a study and a panel for each of two ancestries, which differ in their LD and in which variants vary."""
    for seed, (name, twin, absent) in enumerate([("eur", 10, [50, 51]), ("afr", 50, [90])]):
        copies = linked_copies(6500, [20] * 10, seed, switch=0.3)
        copies[:, twin + 1] = copies[:, twin]
        copies[:, absent] = 0
        trait = copies @ TWO_ANCESTRY_EFFECTS + np.random.default_rng(seed + 9).standard_normal(len(copies))
        cohort = betahat.Cohort.of(panel(copies[500:]), trait[500:])
        yield betahat.gwas(cohort, name=name, test="plain"), panel(copies[:500])


def two_ancestries(folder):
    for study, genotypes in two_ancestry_data():
        betahat.write_ssf(study, folder / f"{study.name}.tsv.gz")
        betahat.write_bed(genotypes, folder / f"panel_{study.name}")
    betahat.write_bed(genotypes, folder / "patients")


def annotated_genome(folder):
    """Every causal variant is in `coding`. One of them, snp11, has a twin that only the annotation tells it from."""
    study, genotypes = next(two_ancestry_data())
    genotypes = genotypes.take_variants(genotypes.moments.variance > 0)
    variants = genotypes.variants.with_columns(frequency=genotypes.moments.mean / 2)
    betahat.write_ssf(study, folder / "gwas.tsv.gz")
    write_gctb(folder / "ukbEUR_Imputed", np.corrcoef(genotypes.to_array().T), variants, 500, [20, 20, 18, *[20] * 7])
    table = variants.select(CHR="chrom", SNP="id", BP="pos", A1="effect_allele", A2="other_allele")
    coding = TWO_ANCESTRY_EFFECTS[variants["pos"].to_numpy() // 1000 - 1] != 0
    table.with_columns(base=1, coding=1 * coding).write_parquet(folder / "baseline.1.annot.parquet")
