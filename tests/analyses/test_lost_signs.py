"""A study of |z| is refused, and one that names each variant by its increasing allele is not."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from panels import ld_of

import betahat
from betahat.analyses.lost_signs import require_true_signs
from betahat.data.variants import numbered_variants

ONE = betahat.Workers(1)


def study_and_ld(reversed_share):
    """A study with one signal, in LD that is negative between a pair if one of its variants is listed in reverse."""
    rng = np.random.default_rng(0)
    sign = np.where(rng.random(600) < reversed_share, -1, 1)
    place = np.cumsum(rng.exponential(0.3, 600))
    correlation = np.exp(-np.abs(place[:, None] - place)) * np.outer(sign, sign)
    ld = betahat.LD.from_matrix(correlation, 500, numbered_variants(600).with_columns(frequency=0.3))
    z = np.linalg.cholesky(correlation) @ rng.normal(size=600) + 9 * correlation[300]
    return betahat.Study.from_frame(ld.variants.with_columns(z=z), n=20_000), ld


@pytest.mark.parametrize("reversed_share", [0, 0.1, 0.5])
def test_only_lost_signs_are_refused(reversed_share):
    study, ld = study_and_ld(reversed_share)
    falls = pl.col("z") < 0
    by_increasing_allele = study.table.with_columns(
        effect_allele=pl.when(falls).then("other_allele").otherwise("effect_allele"),
        other_allele=pl.when(falls).then("effect_allele").otherwise("other_allele"),
        frequency=pl.when(falls).then(0.7).otherwise(0.3),
        z=pl.col("z").abs(),
    )
    require_true_signs(study, ld)
    require_true_signs(replace(study, table=by_increasing_allele), ld)
    with pytest.raises(betahat.InputError, match="lost their signs"):
        require_true_signs(replace(study, table=study.table.with_columns(pl.col("z").abs())), ld)


@pytest.mark.parametrize("analysis", [betahat.fit, betahat.cojo, betahat.region, betahat.check])
def test_each_analysis_with_ld_refuses_them(analysis):
    study, ld = study_and_ld(0.5)
    with pytest.raises(betahat.InputError, match="lost their signs"):
        analysis(replace(study, table=study.table.with_columns(pl.col("z").abs())), ld=ld, workers=ONE)


def one_locus(strength, reversed_share=0.0, least_ld=0.55):
    """Two hundred variants, all in LD with the first, whose z is `strength`."""
    rng = np.random.default_rng(0)
    loadings = np.r_[0.99, least_ld + 0.15 * rng.random(199)] * np.where(rng.random(200) < reversed_share, -1, 1)
    correlation = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    ld = ld_of(correlation)
    z = np.linalg.cholesky(correlation) @ rng.normal(size=200) * 0.8 + strength * correlation[0]
    return betahat.Study.from_frame(ld.variants.with_columns(z=z), n=20_000), ld


@pytest.mark.parametrize("strength", [3.2, 5, 20])
def test_one_locus_may_have_one_sign(strength):
    study, ld = one_locus(strength)
    require_true_signs(replace(study, table=study.table.with_columns(pl.col("z").abs())), ld)


def test_a_strong_locus_is_fitted_though_all_is_significant_unless_its_signs_are_lost():
    study, ld = one_locus(12)
    assert study.table["z"].min() > 2
    assert betahat.fit(study, ld=ld, workers=ONE).regions["lead"].to_list() == ["snp1"]
    study, ld = one_locus(12, reversed_share=0.3, least_ld=0.84)
    with pytest.raises(betahat.InputError, match="lost their signs"):
        require_true_signs(replace(study, table=study.table.with_columns(pl.col("z").abs())), ld)
