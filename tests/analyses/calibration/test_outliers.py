"""Outliers lose their influence, and traits whose extremes mean something keep them."""

import numpy as np
import pytest
from scipy import stats

from betahat import Cohort, Genotypes, Workers
from betahat.analyses.calibration.outliers import bound_outliers
from betahat.data.dropped import DropReason

N = 1000
RNG = np.random.default_rng(0)
QUANTILES = RNG.permutation((np.arange(N) + 0.5) / N)
NORMAL = stats.norm.ppf(QUANTILES)
PERSON = np.arange(N)
CARRIERS = PERSON % 100 == 0
GENOTYPES = Genotypes.from_array(np.column_stack([RNG.binomial(2, 0.3, (N, 50)), CARRIERS]))
SEX = PERSON % 2


def bounded(trait, covariates=None):
    return bound_outliers(Cohort.of(GENOTYPES, trait, covariates), Workers(1))


@pytest.mark.parametrize(
    ("trait", "covariates"),
    [
        pytest.param(170 + 7 * NORMAL, None, id="normal"),
        pytest.param(NORMAL + 30 * (PERSON % 10 == 3), None, id="two modes"),
        pytest.param(NORMAL + 8 * CARRIERS, None, id="major locus"),
        pytest.param(NORMAL - 200 * CARRIERS, None, id="Mendelian locus"),
        pytest.param(NORMAL + 50 * (PERSON < 5), PERSON < 5, id="small batch"),
        pytest.param(NORMAL + np.exp(PERSON / 50 - 10), np.exp(PERSON / 50), id="skewed covariate"),
        pytest.param(np.digitize(QUANTILES, [0.97, 0.995]), SEX, id="rare grades"),
        pytest.param(np.where(QUANTILES > 0.97, 5 + PERSON % 7, 0), SEX, id="mostly zero"),
        pytest.param(PERSON < 3, None, id="three cases"),
    ],
)
def test_meaningful_extremes_are_untouched(trait, covariates):
    result = bounded(trait, covariates)
    assert np.array_equal(result.phenotype, trait)
    assert not result.notes


@pytest.mark.parametrize("errors", [[1000], [-3.7e12], [60, -999, 1e5], [100] * 25])
@pytest.mark.parametrize("clean", [NORMAL + 40 * SEX, NORMAL + 8 * CARRIERS, np.digitize(QUANTILES, [0.8, 0.95])])
def test_errors_are_left_out_and_no_value_is_told(clean, errors):
    rows = 7 + np.arange(len(errors))
    trait = clean.astype(float)
    trait[rows] += errors
    result = bounded(trait, SEX)
    assert np.array_equal(result.phenotype, np.delete(clean, rows))
    left_out = result.genotypes.dropped
    assert left_out["id"].to_list() == GENOTYPES.people["IID"].gather(rows).to_list()
    assert set(left_out["reason"]) == {DropReason.OUTLYING_TRAIT}
    assert result.notes == (f"People left out because their trait is far from everyone else's: {len(errors)}.",)


@pytest.mark.parametrize("coding", ["minor", "major", "dosages"])
@pytest.mark.parametrize("n_homozygotes", [3, 5, 20])
def test_a_recessive_locus_is_kept_and_an_error_in_a_carrier_is_not(n_homozygotes, coding):
    copies = np.digitize(-PERSON, [-150, 0.5 - n_homozygotes])
    stored = {"minor": copies, "major": 2 - copies, "dosages": 0.1 + 0.9 * copies}[coding]
    genotypes = Genotypes.from_array(np.column_stack([GENOTYPES.to_array(), stored]))
    trait = NORMAL + 15 * (copies == 2)
    trait[100] = 61.5
    result = bound_outliers(Cohort.of(genotypes, trait), Workers(1))
    assert np.array_equal(result.phenotype, np.delete(trait, 100))


def test_errors_in_some_homozygotes_of_a_common_allele_are_no_locus():
    rows = np.flatnonzero(GENOTYPES.to_array()[:, 0] == 2)[:3]
    assert len(bounded(NORMAL + 15 * np.isin(PERSON, rows)).phenotype) == N - 3


def test_a_long_tail_is_drawn_in_and_the_rest_keep_their_values():
    trait = np.exp(NORMAL)
    result = bounded(trait)
    changed = result.phenotype != trait
    assert 0 < changed.sum() < 0.02 * N
    assert result.phenotype[changed] == pytest.approx(result.phenotype.max())
    assert stats.zscore(result.phenotype).max() == pytest.approx(stats.norm.isf(0.005 / N), abs=0.01)
    assert bounded(1e-6 * trait + 5).phenotype == pytest.approx(1e-6 * result.phenotype + 5, abs=1e-10)


def test_an_error_does_not_hide_behind_a_covariate():
    trait = NORMAL + 40 * SEX
    trait[0] += 40
    assert len(bounded(trait, SEX).phenotype) == N - 1
