"""Gene set enrichment and heritability by category, against exact answers."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from panels import ld_of, linked_copies, panel, study_of
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from betahat import Annotations, Cohort, InputError, enrich, enrich_categories, gwas, read_gene_sets
from betahat.analyses.enrich.baseline import Baseline
from betahat.analyses.enrich.bayes_factors import FOLD_SD
from betahat.analyses.enrich.category_likelihood import CategoryLikelihood
from betahat.analyses.enrich.inputs import default_model, inputs_without_mhc
from betahat.cli import cli
from betahat.data.categories import Categories
from betahat.data.ld.reference import LD
from betahat.kernels import UNIT
from betahat.parallel import Workers

ONE = Workers(1)


def genes_of(count):
    """A gene on the first 10 of every 20 variants."""
    start = pl.int_range(count // 20) * 20_000 + 1000
    return pl.select(gene=pl.format("G{}", pl.int_range(count // 20)), chrom=pl.lit("1"), start=start, end=start + 9000)


def names(first, stop):
    return [f"G{i}" for i in range(first, stop)]


def baseline_of(cohort, studies, ld, near):
    return Baseline(default_model(inputs_without_mhc(cohort, studies, ld, False, ONE)[0], ONE), near, ONE)


@pytest.fixture(scope="module")
def unlinked():
    """The first 20 of 100 genes are enriched, and the last 40 have no effects."""
    rng, ld, j = np.random.default_rng(1), ld_of(*[np.eye(100)] * 20), np.arange(2000)
    chance = np.where(j % 20 < 10, np.select([j < 400, j < 1200], [0.25, 0.06], 0), 0.01)
    study = study_of(ld.variants, z=rng.normal(size=2000) * np.where(rng.random(2000) < chance, 6, 1))
    sets = {"rich": names(0, 20), "poor": names(60, 100), "lost": ["x"], "all": names(0, 100)}
    return study, ld, enrich(None, [study], ld, gene_sets=sets, genes=genes_of(2000), flank=0, workers=ONE)


def test_without_ld_the_bayes_factor_is_exact(unlinked):
    study, ld, result = unlinked
    near = np.arange(2000) % 20 < 10
    baseline = baseline_of(None, [study], ld, near)
    run, odds = baseline.model_state, baseline.prior_odds
    weights, variances = run.prior.weights()[1:], run.prior.describe()["variances"][1:]
    z, scale = run.evidence.z[0, near, None], run.evidence.scale[0, near, None]
    factors = norm.pdf(z, scale=np.sqrt(1 + variances * scale**2)) / norm.pdf(z) @ weights / weights.sum()

    def evidence(shift, part):
        tilted = odds * np.exp(shift)[..., None]
        return np.log((1 + tilted * factors[part]) / (1 + tilted)).sum(axis=-1)

    u, theta = np.linspace(-3, 2, 51)[:, None], np.linspace(-7, 5, 121)
    for name, part in ("rich", np.arange(1000) < 200), ("poor", np.arange(1000) >= 600):
        rest = evidence(u, ~part) + norm.logpdf(u, scale=2)
        joint = logsumexp(rest + evidence(u + theta, part), axis=0) + norm.logpdf(theta, scale=FOLD_SD) + np.log(0.1)
        mass, row = np.exp(joint - logsumexp(joint)), result.gene_sets.filter(name=name).row(0, named=True)
        exact = (logsumexp(joint) - logsumexp(rest + evidence(u, part))) / np.log(10)
        assert row["log10_bf"] == pytest.approx(exact, abs=0.02)
        assert exact > 3
        assert np.log(row["fold"]) == pytest.approx(mass @ theta, abs=0.02)
        assert np.log(row["fold_high"]) == pytest.approx(np.interp(0.975, mass.cumsum() - mass / 2, theta), abs=0.03)
    absent = 1 / (1 + odds * factors.reshape(100, 10))
    assert result.genes["probability"].to_numpy() == pytest.approx(1 - absent.prod(axis=1), abs=1e-4)


def test_directions_drivers_and_notes(unlinked):
    study, _, result = unlinked
    rows = {row["name"]: row for row in result.gene_sets.to_dicts()}
    assert (rows["rich"]["direction"], rows["poor"]["direction"]) == ("enriched", "depleted")
    hits = (study.table["z"].abs() > 4).to_numpy().reshape(100, 20)[:20, :10].sum(axis=1)
    assert hits[int(rows["rich"]["drivers"].split(",")[0][1:])] >= hits.max() - 1
    assert rows["lost"]["note"] == "none of its genes is in the gene file"
    assert "every variant" in rows["all"]["note"]
    change = pl.col("probability_enriched") - pl.col("probability")
    assert result.members.filter(name="rich").select((change >= 0).all() & (change.max() > 0.1)).item()
    assert result.members.filter(name="poor").select((change < 0).all()).item()


@pytest.fixture(scope="module")
def linked():
    """A cohort and a study whose effects all lie in the first 5 of 20 genes."""
    rng, copies, beta = np.random.default_rng(2), linked_copies(3000, [20] * 20, switch=0.3), np.zeros(400)
    beta[[20 * gene + j for gene in range(5) for j in (1, 5, 8)]] = rng.choice([-0.3, 0.3], 15)
    trait = copies @ beta + rng.normal(size=3000)
    cohort, other = (Cohort.of(panel(copies[half]), trait[half]) for half in (slice(1500), slice(1500, None)))
    return cohort, gwas(other)


@pytest.mark.parametrize("sources", ["cohort", "study", "both"])
def test_every_kind_of_evidence(linked, sources):
    cohort, study = linked
    given = {"cohort": (cohort,), "study": (None, [study], cohort.genotypes), "both": (cohort, [study])}[sources]
    sets = {"true": names(0, 5), "mixed": names(0, 20)[::4]}
    results = [enrich(*given, gene_sets=sets, genes=genes_of(400), flank=0, workers=Workers(n)) for n in (1, 2)]
    assert results[0].gene_sets.equals(results[1].gene_sets)
    true, mixed = results[0].gene_sets.to_dicts()
    assert true["log10_bf"] > 3 > 0.5 > mixed["log10_bf"]
    annotations = Annotations.from_frame({"id": study.table["id"], "first": np.arange(400) < 100})
    found = enrich_categories(*given, annotations=annotations, workers=ONE)
    assert found.categories["share_low"][0] > 0.7
    assert found.heritability.low < 0.42 < found.heritability.high


def test_a_refit_is_undone_and_equals_a_whole_sweep(linked):
    cohort, study = linked
    near, variants = np.ones(400, bool), np.arange(30, 90)
    baseline = baseline_of(None, [study], cohort.genotypes, near)
    before = baseline.pip.copy()
    with baseline.restored():
        gain = baseline.refit(variants, 1.5, ONE)
    assert (baseline.pip == before).all()
    baseline.blocks_of = lambda variants: np.concatenate(baseline.model_state.evidence.sources[0].segments)
    assert baseline.refit(variants, 1.5, ONE) == pytest.approx(gain, abs=0.02)


def test_category_evidence_and_its_gradient(linked):
    cohort, study = linked
    model = default_model(inputs_without_mhc(cohort, [study], None, False, ONE)[0], ONE)
    masks = np.random.default_rng(3).random((2, 400)) < 0.4
    likelihood = CategoryLikelihood(model, Categories.of({"a": masks[0], "b": masks[1]}), ONE)
    point, dense = likelihood.start + np.array([0.2, -0.3, 0.8, -0.5]), 0.0
    for d, source in enumerate(model.evidence.sources):
        prior = np.exp(point[d] + point[2:] @ masks) * likelihood.prior_sd**2
        for b, matrix in enumerate(source.matrices):
            span, precision = slice(*source.bounds[b : b + 2]), likelihood.precision[d, b]
            reach, z, noise = matrix / UNIT * source.scale[span], source.z[span], matrix / UNIT / precision
            dense += multivariate_normal.logpdf(z, cov=noise + reach * prior[span] @ reach.T)
            dense -= multivariate_normal.logpdf(z, cov=noise)
    fitted = likelihood.at(point)
    assert fitted.value == pytest.approx(dense, abs=1e-3)
    differences = [(likelihood.at(point + h).value - likelihood.at(point - h).value) / 0.02 for h in np.eye(4) * 0.01]
    assert fitted.gradients.sum(axis=0) == pytest.approx(differences, abs=0.01)


def test_many_useless_annotations_are_not_fitted_to_a_few_large_effects():
    rng, ld = np.random.default_rng(0), ld_of(*[np.eye(100)] * 60)
    z = rng.normal(size=6000) * np.where(rng.random(6000) < 0.02, 6, 1.2)
    useless = {f"c{k}": rng.random(6000) < 0.1 for k in range(96)}
    annotations = Annotations.from_frame({"id": ld.variants["id"], **useless})
    found = enrich_categories(study_of(ld.variants, n=100_000, z=z), ld=ld, annotations=annotations, workers=ONE)
    assert found.categories["coefficient"].std() < 0.2  # Fitted freely, they have 0.36.
    assert found.heritability.mean == pytest.approx((z**2 - 1).sum() / 100_000, rel=0.07)


def test_the_mhc_is_left_out(unlinked):
    study, ld, _ = unlinked
    variants = ld.variants.with_columns(pl.col("pos") + 24_000_000, chrom=pl.lit("6"))
    given = None, [study_of(variants, z=study.table["z"])], LD(variants, ld.blocks, ld.people)
    inputs, notes = inputs_without_mhc(*given, False, ONE)
    assert (len(inputs.variants), notes[0][:14]) == (999, "1,001 variants")
    assert len(inputs_without_mhc(*given, True, ONE)[0].variants) == 2000


def test_refusals(unlinked):
    study, ld, _ = unlinked
    genes = genes_of(2000)
    with pytest.raises(InputError, match="none of its genes is in genes"):
        enrich(None, [study], ld, gene_sets={"a": ["7157"]}, genes=genes)
    with pytest.raises(InputError, match="genome build"):
        enrich(None, [study], ld, gene_sets={"a": ["G1"]}, genes=genes.with_columns(pl.col("start", "end") + 10**8))
    with pytest.raises(InputError, match="must hold other genes"):
        enrich(None, [study], ld, gene_sets={"a": ["g1"]}, genes=genes[1])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.gmt", "S 1\thttp://x, y\tA\tB\t\r\n\r\nT\t\tC\r\n"),
        ("a.gmt.csv", '\ufeff"S 1","x, y",A,B\nT,,C,\n'),
        ("a.tsv", "set\tgene\nS 1\tA\nT\tC\nS 1\tB\n"),
        ("a.csv", "Our sets,,\n\nsymbol,gs_name,source\nA,S 1,x\nC,T,y\nB,S\u00a01,z\n"),
        ("a.tsv", "pathway\tgenes\nS 1\tA, B\nT\tC\n"),
        ("a.txt", '"set" "gene"\n"1" "S 1" "A"\n"2" "T" "C"\n"set" "gene"\n"1" "S 1" "B"\n'),
        ("a.txt", '# MAGMA\n"S 1" A B\nT C\n'),
    ],
)
def test_gene_set_files(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_gene_sets(tmp_path / name) == {"S 1": ["A", "B"], "T": ["C"]}


def test_the_command_on_height(shared, tmp_path):
    def run(out, *options):
        study = ["--sumstats", shared / "sumstats/height_ukb_chr22.fastGWA.gz", "--ld", shared / "1kg_eur503/chr22"]
        result = CliRunner().invoke(cli, list(map(str, ["enrich", *study, *options, "--out", tmp_path / out])))
        assert result.exit_code == 0, result.output
        assert json.loads((tmp_path / out / "summary.json").read_text())["converged"]
        return pl.read_csv(tmp_path / out / f"{out}.tsv", separator="\t", null_values="NA")

    files = shared / "annotation"
    sets = run("gene_sets", "--genes", files / "genes_grch37.tsv", "--gene-sets", files / "hallmark_v7.0.symbols.gmt")
    assert len(sets) == 50
    assert sets["log10_bf"].is_null().equals(sets["variants"] == 0)
    assert run("categories", "--annotations", files / "coding_genes_hg19_chr21_22.bed")["fold_low"][0] > 1
