"""Every way of passing the same evidence gives the same result, and a wrong way is told the right one."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat
from betahat import Cohort, InputError
from betahat.analyses.ld.build import build_ld as build_exact_ld

RNG = np.random.default_rng(0)
X = RNG.binomial(2, 0.3, size=(200, 30))
Y = X[:, 7] + RNG.normal(size=200)


@pytest.fixture(scope="module")
def data():
    studies = (betahat.StudyDesign(people=2000),) * 2
    return betahat.simulate(betahat.Design(people=300, test_people=200, variants=400, causal=4, studies=studies))


def fitted(*evidence, **keywords):
    return betahat.fit(*evidence, **keywords, inference="vb").variants


def as_pandas(study):
    table = study.table.select(SNP="id", A1="effect_allele", A2="other_allele", Z="z", N="n")
    return pd.DataFrame(table.to_dict(as_series=False))


@pytest.mark.parametrize(
    "evidence",
    [
        (X, Y),
        (X.tolist(), Y.tolist()),
        (X, Y[:, None]),
        (X, pl.Series(Y)),
        (pd.DataFrame(X), pd.Series(Y)),
        (betahat.Genotypes.from_array(X), pd.DataFrame({"height": Y})),
        ((X, Y),),
    ],
)
def test_genotypes_and_a_trait_are_a_cohort(evidence):
    assert fitted(*evidence)["pip"].equals(fitted(Cohort.of(X, Y))["pip"])


def test_cohorts_and_studies_come_in_any_order_and_nesting(data):
    cohort, (first, second) = data.cohort, data.studies
    expected = fitted(cohort, [first, second])
    assert fitted(first, cohort, second).equals(expected)
    assert fitted(iter([first, second]), cohort.genotypes, cohort.phenotype).equals(expected)
    assert fitted(cohort=cohort, studies=(first, second)).equals(expected)


def test_ld_is_a_keyword_or_positional_and_built_from_genotypes(data):
    study, panel = data.studies[0], data.cohort.genotypes
    ld = build_exact_ld(panel)
    expected = fitted(None, [study], ld)
    for reference in ld, panel, data.cohort:
        assert fitted(study, ld=reference).equals(expected)
    assert fitted(None, [study], panel).equals(expected)
    assert betahat.cojo(study, ld=panel).conditional.equals(betahat.cojo([study], ld).conditional)
    assert betahat.region(study, ld=panel).table.equals(betahat.region(study, ld=ld).table)
    assert betahat.ldsc(data.studies, ld=panel).heritability.equals(betahat.ldsc(*data.studies, ld=ld).heritability)


def test_a_frame_is_a_study(data):
    first, second = data.studies
    ld = betahat.build_ld(data.cohort)
    np.testing.assert_allclose(fitted(as_pandas(first), ld=ld)["pip"], fitted(first, ld=ld)["pip"], atol=0.01)
    assert betahat.check(as_pandas(first)).inflation == pytest.approx(betahat.check(first).inflation)
    by_frames = betahat.meta(as_pandas(first), as_pandas(second)).study.table.sort("id")
    by_studies = betahat.meta(studies=data.studies, weights="sample-size").study.table.sort("id")
    np.testing.assert_allclose(by_frames["z"], by_studies["z"])


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda _: betahat.fit(X), "genotypes and then their trait"),
        (lambda _: betahat.fit(Y, X), "genotypes and then their trait"),
        (lambda _: betahat.fit(X, Y, X[:, :2]), "Cohort.of(X, y, covariates)"),
        (lambda _: betahat.fit("height.tsv"), "read_study"),
        (lambda d: betahat.fit(d.cohort.genotypes), "no trait"),
        (lambda d: betahat.fit(d.cohort, d.test), "found 2 cohorts"),
        (lambda d: betahat.fit(d.cohort, 3), "by keyword"),
        (lambda d: betahat.fit(d.studies, ld=np.eye(400)), "LD.from_matrix"),
        (lambda d: betahat.fit(d.studies, ld="ld_eur"), "read_ld"),
        (lambda d: betahat.fit(d.studies, d.test.genotypes, ld=d.test.genotypes), "LD is given twice"),
        (lambda d: betahat.cross_validate(d.studies), "needs a cohort"),
        (lambda d: betahat.cojo(d.studies, ld=d.cohort), "meta combines"),
        (lambda d: betahat.cojo(d.cohort, ld=d.test), "leave out ld"),
        (lambda d: betahat.check(d.studies), "each in turn"),
        (lambda d: betahat.meta(d.cohort, d.studies), "gwas(cohort)"),
        (lambda d: betahat.meta(d.studies, d.test.genotypes), "no LD"),
        (lambda d: betahat.gwas(d.studies), "one cohort"),
    ],
)
def test_a_wrong_call_is_told_what_to_pass(data, call, advice):
    with pytest.raises(InputError, match=re.escape(advice)):
        call(data)


def test_a_study_with_its_own_ld_needs_no_other(data):
    study = replace(data.studies[0], ld=betahat.build_ld(data.cohort))
    genes = data.truth.group_by("chrom").agg(gene=pl.first("chrom"), start=pl.min("pos"), end=pl.max("pos"))
    loci = betahat.fit(study, genes=genes, inference="vb").loci
    assert len(loci)
    assert loci["genes"].to_list() == loci["chrom"].to_list()
