"""Reading annotations, and the prior that is learnt from them."""

import gzip
import json
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from panels import ld_of, study_of
from scipy.special import expit
from scipy.stats import multivariate_normal

from betahat import Annotations, InputError, enrich_categories, fit, read_annotations
from betahat.analyses.fit.inputs import prepare_inputs
from betahat.analyses.fit.options import Method
from betahat.analyses.fit.solve import ModelBuilder
from betahat.cli import cli
from betahat.data.categories import Categories
from betahat.data.variants import numbered_variants
from betahat.inference import annotation_learning, vb
from betahat.inference.model_state import ModelState, sweep_together
from betahat.kernels.sweep import Step
from betahat.model.priors.annotation_odds import VariantPriors
from betahat.model.priors.category_odds import CategoryOdds
from betahat.model.priors.scale_mixture import ScaleMixturePrior
from betahat.parallel import Workers
from betahat.stats.sparse_normal import sparse_posterior

VARIANTS = numbered_variants(10).with_columns(pl.col("pos") * 100)
ONE = Workers(1)


def members(categories):
    matrix = categories.members()
    return {name: np.flatnonzero(row).tolist() for name, row in zip(categories.names, matrix, strict=True)}


def written(folder, name, text):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder / name


def test_bed_and_annot_files(tmp_path):
    paths = [
        written(tmp_path, "marks.bed", "track name=marks\nchr1\t99\t200\ta\nchr1\t200\t399\tb\nchr1\t899\t900\tA\n"),
        written(tmp_path, "coding.bed.gz", "1\t0\t300\n1\t150\t250\n2\t0\t1000\n"),
        written(tmp_path, "x.1.annot.gz", "CHR BP SNP CM c gc\n1 500 snp5 0 1 0.3\n1 400 snp4 0 0 1\n"),
        written(tmp_path, "x.2.annot", "CHR BP SNP CM c gc\n1 700 snp7 0 1 0.1\n2 100 far 0 1 0\n"),
    ]
    categories = read_annotations(paths).at(VARIANTS)
    assert members(categories) == {"a": [0, 1, 8], "b": [2], "coding": [0, 1, 2], "c": [4, 6], "gc": [3]}
    assert categories.is_continuous.tolist() == [False] * 4 + [True]
    assert members(read_annotations(paths[0]).at(VARIANTS.reverse())) == {"a": [1, 8, 9], "b": [7]}


def test_names_of_peaks_are_not_categories(tmp_path):
    path = written(tmp_path, "peaks.bed", "".join(f"1\t{i}\t{i + 1}\tpeak{i}\n" for i in range(80, 120)))
    assert members(read_annotations(path).at(VARIANTS)) == {"peaks": [0]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.bed", "1\t0\t5000\n", "covers every variant"),
        ("a.bed", "1\t5000\t6000\n", "holds a variant"),
        ("a.bed", "7\t0\t500\n", "none of the variants' chromosomes"),
        ("a.bed", "1\t500\t100\n", "order of columns"),
        ("a.annot", "CHR BP SNP CM c\n1 100 snp1 0 0\n", "covers no variant"),
        ("a.annot", "c d\n0 1\n1 0\n", "thin"),
        ("a.annot", "SNP c\nsnp1 2.5\nsnp2 2.5\n", "same value"),
        ("a.annot", "SNP Z\nsnp1 2.5\nsnp2 -1\n", "study's statistic"),
        ("a.annot", "SNP c\nsnp1 inf\nsnp2 2.5\n", "infinite"),
        ("a.annot", "SNP SNPVAR\nsnp1 -1e-9\nsnp2 2e-8\n", "negative"),
    ],
)
def test_useless_files_are_refused(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_annotations(written(tmp_path, name, text)).at(VARIANTS)


def test_a_base_column_is_left_out():
    categories = Annotations.from_frame(VARIANTS.with_columns(base=1, low=pl.col("pos") < 300)).at(VARIANTS)
    assert members(categories) == {"low": [0, 1]}
    assert "base was left out: it covers every variant" in categories.notes[0]


def test_each_publishers_layout_gives_the_same_matrix(tmp_path):
    rng = np.random.default_rng(0)
    variants = numbered_variants(40).with_columns(chrom=pl.Series(["1", "2"]).gather(np.arange(40) // 20))
    sparse = np.r_[np.zeros(20), rng.random(20)].round(3)  # On the first chromosome it looks binary.
    values = pl.DataFrame({"coding": rng.integers(2, size=40), "age": rng.normal(1000, 1, 40).round(3), "cpp": sparse})
    table = variants.select(CHR="chrom", BP="pos", SNP="id", A1="other_allele", A2="effect_allele").hstack(values)
    for (chrom,), rows in table.group_by("CHR"):
        ldsc = rows.select("CHR", "BP", "SNP", pl.lit(0.5).alias("CM"), pl.lit(1).alias("base"), *values.columns)
        written(tmp_path, f"ldsc.{chrom}.annot.gz", ldsc.write_csv(separator="\t"))
        rows.reverse().write_parquet(tmp_path / f"polyfun.{chrom}.annot.parquet")
    sbayesrc = table.select("SNP", pl.lit(1).alias("Intercept"), *values.columns)
    written(tmp_path, "sbayesrc.txt", sbayesrc.write_csv(separator="\t"))

    expected = values.with_columns((pl.col(name) - pl.mean(name)) / pl.std(name, 0) for name in ("age", "cpp"))
    from_frame = Annotations.from_frame(table).at(variants).matrix()
    assert from_frame == pytest.approx(expected.to_numpy().T, abs=0.02)
    for name in "ldsc.@.annot.gz", "polyfun.@.annot.parquet", "sbayesrc.txt":
        categories = read_annotations(tmp_path / name).at(variants)
        assert categories.names == tuple(values.columns)
        assert (categories.matrix() == from_frame).all()


@pytest.mark.parametrize("keys", [["id"], ["chrom", "pos"], ["id", "chrom", "pos"]])
def test_matching_in_pieces_finds_the_same_rows(keys, monkeypatch):
    variants = numbered_variants(100).with_columns(chrom=(pl.row_index() // 30 + 1).cast(pl.String))
    table = variants.select(*keys, odd=pl.col("pos") % 2).head(60).reverse()
    monkeypatch.setattr("betahat.data.annotations._MATCHED_AT_ONCE", 15)
    categories = Annotations.from_frame(table).at(variants)
    assert members(categories) == {"odd": list(range(0, 60, 2))}
    assert categories.notes[0].startswith("40 variants are not listed")


def test_alleles_tell_apart_the_variants_at_one_position(tmp_path):
    variants = {"chrom": ["1", "1"], "pos": [5, 5], "A1": ["A", "A"], "A2": ["C", "G"]}
    path = written(tmp_path, "a.annot", "CHR BP A1 A2 stop\n1 5 G A 1\n1 5 C A 0\n")
    assert members(read_annotations(path).at(variants)) == {"stop": [1]}


def test_prior_weights_come_without_the_statistics_beside_them(tmp_path):
    path = written(tmp_path, "a.gz", "SNP SNPVAR Z N\nsnp1 1e-8 0.1 99\nsnp2 5e-8 7 98\nsnp3 0 1 97\n")
    categories = read_annotations(path).at(VARIANTS)
    assert categories.names == ()
    assert categories.weights[:4] == pytest.approx([0.5, 2.5, 0.001, 1])


def test_a_wild_value_does_not_flatten_a_continuous_annotation():
    values = np.random.default_rng(0).normal(size=5000)
    (found,) = Categories.of({"a": np.r_[values, 1e12, np.nan]}).matrix()
    assert np.corrcoef(found[:-2], values)[0, 1] > 0.999
    assert found[-1] == pytest.approx(0, abs=0.02)


@given(st.integers(1, 30), st.integers(0, 49))
def test_any_span_of_the_matrix_is_kept(count, start):
    rng = np.random.default_rng(start)
    matrix, coefficients = rng.random((count, 50)) < 0.3, rng.normal(size=count)
    categories = Categories.of({str(k): row for k, row in enumerate(matrix)})
    assert (categories.matrix(slice(start, 50)) == matrix[:, start:]).all()
    assert categories.combine(coefficients) == pytest.approx(coefficients @ matrix, abs=1e-5)


def independent(z, blocks=1):
    ld = ld_of(*[np.eye(len(z) // blocks)] * blocks)
    return study_of(ld.variants, z=z), ld


def model_of(study, ld):
    inputs = prepare_inputs(None, [study], ld, igess=False, workers=ONE)
    return ModelBuilder(inputs, Method(inference="vb"), ONE).model(None)


class OneSlab(ScaleMixturePrior):
    """A fixed prior, under which a fifth of the variants have an effect of sd 0.03."""

    def __init__(self):
        super().__init__(1e4, None)
        self.log_weights = np.log([0.8, 0.1, 0.05, 0.05])

    def draw(self, state, likelihood, rng):
        pass

    def components(self):
        return np.array([[0, 0.03, 0.03, 0.03]]), np.zeros((1, 4))


@pytest.mark.parametrize("share", [1e-9, 0.1, 0.999])
def test_annotations_move_effects_but_keep_their_number(share):
    log_chance = np.repeat([0.0, 1.0, 4.0], [900, 90, 10])
    priors = VariantPriors.of(log_chance, np.zeros(1000))
    q = expit(priors.log_odds(np.log(share / (1 - share))))[priors.level]
    assert q.mean() == pytest.approx(share)
    if share <= 0.1:
        assert q[900] / q[0] == pytest.approx(np.e, rel=0.03)


def test_the_pilots_scores_are_the_gradient_of_the_marginal_likelihood():
    evidence = model_of(*independent(np.tile([4.0, 2.5, 0, 1], 500), blocks=20)).evidence

    def log_likelihood(log_chance, log_size):
        x = 0.2 / (1 - 0.2**4) ** 0.25 * np.exp(log_chance)
        q, signal = x / (1 + x**4) ** 0.25, (0.03 * evidence.scale[0]) ** 2 * np.exp(log_size)
        return np.log(1 - q + q * np.exp(0.5 * evidence.z[0] ** 2 * signal / (1 + signal)) / np.sqrt(1 + signal))

    exact = np.array([(log_likelihood(*step) - log_likelihood(*-step)) / 2e-4 for step in 1e-4 * np.eye(2)])
    start = ModelState(evidence, OneSlab(), np.ones(2000))
    pilot = annotation_learning._started(start, Categories.of({"a": np.arange(2000) < 9}), seed=0)
    found = annotation_learning._scored(pilot, ONE).scores
    assert found.reshape(2, -1, 4).mean(axis=1) == pytest.approx(exact[:, :4], abs=0.06)


def test_the_sparse_posterior_matches_enumeration():
    information = np.kron([[9.0, 3], [3, 4]], [[1, 0.6], [0.6, 1]])
    estimate, sd = np.array([0.9, 0.2, 0.3, -0.4]), np.array([[1.5, 0.5], [0.5, 0.3]])
    noise, weights, means = np.linalg.inv(information), [], []
    for included in product([0, 1], repeat=2):
        prior = np.diag((included * sd**2).ravel())
        weights.append((2, 1, 2)[sum(included)] * multivariate_normal.pdf(estimate, cov=prior + noise))
        means.append(prior @ np.linalg.solve(prior + noise, estimate))
    found = sparse_posterior(information @ estimate, information, sd, 2000, np.random.default_rng(0))
    assert found.mean.ravel() == pytest.approx(np.average(means, 0, weights), abs=0.04)
    assert found.draws.mean(axis=0) == pytest.approx(found.mean, abs=0.04)
    assert found.inclusion == pytest.approx(np.average(list(product([0, 1], repeat=2)), 0, weights), abs=0.04)


def test_nearly_collinear_annotations_are_told_apart_when_the_data_are_ample():
    information = 1e7 * np.kron(np.eye(2), [[1, 0.999], [0.999, 1]])
    truth = np.array([1.5, -1, 0, 0])
    found = sparse_posterior(information @ truth, information, np.ones((2, 2)), 60, np.random.default_rng(0))
    assert found.mean.ravel() == pytest.approx(truth, abs=0.01)


def planted(seed=0):
    rng = np.random.default_rng(seed)
    useful = rng.random(2000) < 0.1
    causal = rng.random(2000) < np.where(useful, 0.3, 0.015)
    z = rng.normal(size=2000) * np.where(causal, 6, 1)
    useless = np.argsort(np.lexsort([abs(z), useful])) % 10 == 4  # A tenth of each kind, so that chance favours none.
    study, ld = independent(z, blocks=20)
    return study, ld, Annotations.from_frame({"id": ld.variants["id"], "useful": useful, "useless": useless})


@pytest.mark.parametrize("learnt", [False, True])
def test_no_m_step_lowers_the_bound(learnt):
    study, ld, annotations = planted()
    priors = annotation_learning.variant_priors(annotations.at(ld.variants), np.array([[2, 0.3], [0.5, 0]]))
    run = replace(model_of(study, ld), variant_priors=None if learnt else priors).start()
    if learnt:
        run.prior_odds = CategoryOdds(annotations.at(ld.variants).members()[0], run.prior)
    bounds = []
    for _ in range(40):
        (sums,) = sweep_together([run], Step(), ONE)
        bounds.append(vb.elbo(run))
        vb.m_step(run, sums)
    assert np.diff(bounds).min() > -1e-8
    part = run.prior_odds.parameters if learnt else run.prior.log_weights
    for k, step in product((0, 1) if learnt else (0,), (-0.2, 0.2)):
        part[k] += step
        sweep_together([run], Step(), ONE)
        assert vb.elbo(run) < bounds[-1]
        part[k] -= step


@pytest.mark.parametrize("inference", ["mcmc", "vb"])
def test_a_fit_learns_the_odds(inference):
    study, ld, annotations = planted()
    result = fit(studies=[study], ld=ld, annotations=annotations, inference=inference, workers=ONE)
    useful, useless = result.parameters["annotations"]
    assert useful["log_odds"] == pytest.approx(np.log(0.3 / 0.7 / (0.015 / 0.985)), abs=0.7)
    assert abs(useless["log_odds"]) < 0.5
    with pytest.raises(InputError, match="default model and prior"):
        fit(studies=[study], ld=ld, annotations=annotations, prior="ash")


def test_a_continuous_annotation_acts_on_odds_and_size_in_fit_and_enrich():
    rng = np.random.default_rng(0)
    often, large = rng.normal(size=(2, 6000))
    effects = (rng.random(6000) < 0.06 * np.exp(0.6 * often)) * rng.normal(0, 4 * np.exp(0.6 * large / 2))
    study, ld = independent(effects + rng.normal(size=6000), blocks=100)
    annotations = {"id": ld.variants["id"], "often": often, "large": large}
    result = fit(studies=[study], ld=ld, annotations=pl.DataFrame(annotations), workers=ONE)
    learnt = [[each["log_odds"], each["log_size"]] for each in result.parameters["annotations"]]
    assert learnt == pytest.approx(0.6 * np.eye(2), abs=0.3)
    assert result.parameters["weights"][1] == pytest.approx(0.1, abs=0.02)  # The polygenic background is kept.
    found = enrich_categories(studies=[study], ld=ld, annotations=pl.DataFrame(annotations), workers=ONE).categories
    assert found["variant_share"].to_list() == pytest.approx([0.2, 0.2], abs=0.01)
    assert (found["fold_low"] > 1).all()


def test_prior_weights_divide_a_signal_between_twins():
    ld = ld_of(np.array([[1, 0.9999], [0.9999, 1]]), *[np.eye(200)] * 5)
    study = study_of(ld.variants, z=np.r_[7, 7, np.zeros(1000)])
    weights = pl.DataFrame({"id": ld.variants["id"], "prior_weight": np.r_[2, 0.5, np.ones(1000)]})
    pip = fit(studies=[study], ld=ld, annotations=weights, workers=ONE).variants["pip"]
    assert pip[:2].to_list() == pytest.approx([0.8, 0.2], abs=0.07)
    with pytest.raises(InputError, match="prior weights alone"):
        enrich_categories(studies=[study], ld=ld, annotations=weights, workers=ONE)


def test_the_fit_command_takes_annotations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in (
        "simulate --people 1000 --variants 1000 --causal 30 --annotations 1 --enrichment 50 --out sim",
        "fit --genotypes sim/cohort --pheno sim/cohort.pheno.tsv --sumstats sim/study1.tsv.gz "
        "--annotations sim/categories.annot.gz --inference vb --out fit",
    ):
        result = CliRunner().invoke(cli, command.split())
        assert result.exit_code == 0, result.output
    (learnt,) = json.loads((tmp_path / "fit/summary.json").read_text())["parameters"]["annotations"]
    assert learnt["name"] == "annotation1"
    assert learnt["log_odds"] > 2
    _, section = (tmp_path / "fit/report.html").read_text(encoding="utf-8").split("Odds of an effect")
    assert f">{np.exp(learnt['log_odds']):.3g} (95% interval {np.exp(learnt['low']):.3g} to" in section
