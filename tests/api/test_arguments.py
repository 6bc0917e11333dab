"""The analyses convert the arguments that users have, and refuse wrong ones by name."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cohorts import betahat as run

import betahat
from betahat import Cohort, InputError

RNG = np.random.default_rng(0)
X = RNG.binomial(2, 0.3, size=(200, 30))
X[:, 3] = 0  # A fit leaves this column out, which must not shift the others.
Y = X[:, 7] + RNG.normal(size=200)
OTHERS = RNG.binomial(2, 0.3, size=X.shape)
GENES = {"gene": ["A", "B"], "chrom": ["1", "1"], "start": [1, 16], "end": [15, 30]}


@pytest.fixture(scope="module")
def fit():
    return betahat.fit(X, Y, inference="vb")


def test_an_array_is_scored_by_the_fit_of_an_array(fit):
    expected = np.delete(X, 3, axis=1) @ fit.variants["beta"].to_numpy()
    np.testing.assert_allclose(betahat.score(X, fit).table["score"], expected, atol=1e-5)
    frame = pd.DataFrame(fit.variants.select(SNP="id", A1="effect_allele", weight="beta").to_dict(as_series=False))
    np.testing.assert_allclose(betahat.score(X, frame).table["score"], expected, atol=1e-5)


@pytest.mark.parametrize("array", [X[:, 1:], np.column_stack([Y > 0, X])])
def test_an_array_with_other_columns_is_not_scored(fit, array):
    with pytest.raises(InputError, match="from_array"):
        betahat.score(array, fit)


def test_scores_are_evaluated_in_any_form(fit):
    trait = np.where(np.arange(200) % 9 == 0, np.nan, Y)
    cohort, scores = Cohort.of(OTHERS, trait), betahat.score(OTHERS, fit)
    values = scores.by_name()["score"]
    expected = betahat.evaluate(cohort, values[~np.isnan(trait)]).metrics
    assert expected["estimate"][0] == pytest.approx(pd.Series(values).corr(pd.Series(trait)))
    not_calibration = ~pl.col("metric").str.starts_with("calibration")
    for given in values, scores, {"score": values}, pd.DataFrame({"score": values}):
        # The result of `score` is calibrated by its predicted trait, which an array of scores lacks.
        assert betahat.evaluate(given, trait).metrics.filter(not_calibration).equals(expected.filter(not_calibration))
    backwards = betahat.score(betahat.Genotypes.from_array(OTHERS).take_people(np.arange(200)[::-1]), fit)
    assert betahat.evaluate(backwards, cohort).metric("r").mean == pytest.approx(expected["estimate"][0], 1e-5)


def test_genes_come_as_any_frame_with_the_readers_names():
    expected = betahat.region(X, Y, genes=pl.DataFrame(GENES)).table
    ucsc = pd.DataFrame({"symbol": ["A", "B"], "CHR": "chr1", "txStart": [0, 15], "txEnd": [15, 30]})
    assert betahat.region(X, Y, genes=ucsc).table.equals(expected)


def test_one_id_is_not_taken_for_its_letters():
    assert betahat.cojo(X, Y, given="snp2").signals["id"].to_list() == ["snp2"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: betahat.meta([], weights="inverse_variance"), "one of auto, inverse-variance, sample-size"),
        (lambda _: betahat.meta([], correlation="auto"), "correlation: found 'auto'"),
        (lambda _: betahat.fit(X, Y, workers=4), "Workers(4)"),
        (lambda _: betahat.fit(X, Y, seed=0.5), "seed"),
        (lambda _: betahat.fit(X, Y, check="no"), "True or False"),
        (lambda _: betahat.fit(X, Y, options={"chains": 2}), "FitOptions"),
        (lambda _: betahat.fit(X, Y, annotations="coding.bed"), "read_annotations"),
        (lambda _: betahat.fit(X, Y, genes={"gene": ["A"]}), "gene, chrom, start, end"),
        (lambda _: betahat.fit_traits(X, Y, chains=0), "chains"),
        (lambda _: betahat.region(X, Y, genes=GENES | {"end": [15, None]}), "the column end"),
        (lambda _: betahat.region(X, Y, window=2.5), "window"),
        (lambda _: betahat.enrich(X, Y, genes=GENES, gene_sets={"set": "A"}), "a list of genes"),
        (lambda _: betahat.ldsc(X, Y, intercept="1"), "intercept"),
        (lambda _: betahat.gwas(X, Y, test="score"), "one of auto, linear, logistic"),
        (lambda _: betahat.qc("raw.bed"), "read_genotypes"),
        (lambda _: betahat.build_ld(X, basis=np.ones((3, 1))), "a row for each"),
        (lambda _: betahat.build_ld(X, basis=np.ones((200, 1))), "orthonormal"),
        (lambda _: betahat.build_ld(X, store="ld"), "write_ld"),
        (lambda _: betahat.simulate(500), "Design("),
        (lambda _: betahat.simulate_replicates(betahat.Design(), 10), "range(10)"),
        (lambda fit: betahat.score(fit, X), "genotypes first"),
        (lambda fit: betahat.score(X, fit.variants["beta"].to_numpy()), "expected a Fit"),
        (lambda fit: betahat.score(X, fit, min_matched=75), "min_matched"),
        (lambda fit: betahat.evaluate(Cohort.of(X, Y), fit), "expected an array"),
        (
            lambda fit: betahat.evaluate(betahat.score(OTHERS[:50], fit), Cohort.of(OTHERS, Y)),
            "150 of the cohort's 200",
        ),
        (lambda _: betahat.evaluate(Y[1:], Y), "shape (199,)"),
        (lambda _: betahat.evaluate(Y > 0, Y), "scores first"),
        (lambda fit: betahat.write_fit("out", fit), "expected Fit"),
    ],
)
def test_a_wrong_argument_is_refused(fit, call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call(fit)


def test_write_fit_writes_what_the_command_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate", "--people", 200, "--variants", 400, "--causal", 4, "--out", "sim")
    run("fit", "--sumstats", "sim/study1.tsv.gz", "--ld", "sim/cohort", "--inference", "vb", "--out", "command")
    study, panel = betahat.read_study("sim/study1.tsv.gz"), betahat.read_genotypes("sim/cohort")
    betahat.write_fit(betahat.fit(study, ld=panel, inference="vb", check=True), "python")
    for name in ".betahat", "variants.tsv", "loci.tsv":
        assert Path("python", name).read_bytes() == Path("command", name).read_bytes()
    ours, theirs = (json.loads(Path(folder, "summary.json").read_bytes()) for folder in ("python", "command"))
    assert ours == theirs
    assert "report.html" in Path("python/.betahat").read_text()


def test_write_fit_is_whole_or_not_at_all(fit, tmp_path, monkeypatch):
    betahat.write_fit(fit, tmp_path / "fit")
    with pytest.raises(InputError, match="already holds a result"):
        betahat.write_fit(fit, tmp_path / "fit")
    betahat.write_fit(fit, tmp_path / "fit", overwrite=True)
    monkeypatch.setattr("betahat.api.fit_folder.fit_page", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        betahat.write_fit(fit, tmp_path / "other")
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


IDS = [f"id{number}" for number in range(200)]


def test_evaluate_matches_labelled_scores_and_traits_by_id(fit):
    scores = betahat.score(X, fit)
    values = pd.Series(scores.table["score"].to_numpy(), index=IDS)
    shuffled = pd.Series(Y, index=IDS).sample(frac=1, random_state=0)
    cohort = Cohort.of(pd.DataFrame(X, index=IDS).loc[shuffled.index], shuffled)
    by_number = shuffled.rename(lambda name: f"person{int(name[2:]) + 1}")
    for given in (values, shuffled), (values.to_frame("score"), shuffled), (values, cohort), (scores, by_number):
        assert betahat.evaluate(*given).metric("r").mean == pytest.approx(np.corrcoef(values, Y)[0, 1])


def test_labels_in_another_order_than_their_table_are_refused():
    frame = pd.DataFrame(X[:, :3], index=IDS, columns=["a", "b", "c"])
    with pytest.raises(InputError, match="its columns are in another order"):
        betahat.Genotypes.from_array(frame, {"id": ["c", "b", "a"]})
    with pytest.raises(InputError, match="its rows are in another order"):
        betahat.Genotypes.from_array(frame, people={"IID": IDS[::-1]})


def test_numbered_categories_are_levels_and_not_a_trend():
    site = pd.Series(np.arange(200) % 4, dtype="category", name="site")
    for covariates in site, site.to_frame():
        assert Cohort.of(X, Y, covariates).covariate_names == ("site=1", "site=2", "site=3")
