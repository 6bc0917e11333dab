"""Several ancestries in one fit: the common variants and blocks, each one's weights, and the credible sets."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from deliveries import TWO_ANCESTRY_EFFECTS, two_ancestry_data
from exact import SERIAL
from panels import chain_correlation, ld_of, study_of
from scipy.linalg import block_diag

import betahat
from betahat.analyses.fit.ancestry_union import across_ancestries
from betahat.analyses.fit.variant_union import reblock


def dense(ld):
    return block_diag(*map(ld.correlation, range(len(ld.blocks))))


def test_neither_ancestry_loses_ld_at_the_others_cuts_or_variants():
    """The first lacks two variants and is cut at 30, inside the second's LD. Both are cut at 60."""
    whole = ld_of(*(chain_correlation(np.full(width - 1, 0.9)) for width in (30, 30, 20)), people=500)
    has = ~np.isin(np.arange(80), [7, 79])
    second = ld_of(*(chain_correlation(np.full(width - 1, -0.8)) for width in (45, 15, 20)), people=500)
    common = across_ancestries(whole.take(has), [replace(study_of(second.variants, z=1.0), ld=second)], SERIAL)
    assert common.variants["id"].equals(second.variants["id"])
    assert common.variants["varies"].to_list() == has.tolist()
    np.testing.assert_array_equal(dense(common), np.where(np.outer(has, has), dense(whole), np.eye(80)))
    np.testing.assert_array_equal(dense(reblock(second, common)[0]), dense(second))


def test_a_signal_of_the_second_ancestry_alone_adds_no_heritability_and_widens_both_regions():
    second = ld_of(np.eye(600), people=500)
    z = np.where(np.arange(600) == 300, 40.0, 0.0)
    first = second.take(z == 0)
    studies = [
        replace(study_of(first.variants, "first", z=np.random.default_rng(0).normal(size=599)), ld=first),
        replace(study_of(second.variants, "second", z=z), ld=second, overlap="none"),
    ]
    options = betahat.FitOptions(chains=1, max_iterations=300)
    fit = betahat.fit(studies, regions="1:290000-310000", options=options, workers=SERIAL)
    assert fit.heritability.high < 0.02  # The second's is 0.14.
    assert (len(fit.variants), len(fit.ancestries["first"])) == (501, 500)


@pytest.fixture(scope="module")
def studies():
    return [replace(study, ld=betahat.build_ld(panel)) for study, panel in two_ancestry_data()]


@pytest.mark.parametrize("order", [1, -1])
def test_each_ancestry_gets_weights_and_sharpens_the_sets(studies, order):
    """snp11 has a twin in the first ancestry alone. snp51 and its twin vary only in the second, and snp91 the first."""
    result = betahat.fit(studies[::order], options=betahat.FitOptions(chains=2, max_iterations=400), workers=SERIAL)
    sets = [set(members.split(",")) for members in result.loci["credible_set"]]
    assert {"snp11"} in sets
    assert {"snp51", "snp52"} in sets
    assert {"snp91"} in sets
    assert result.loci["purity"].min() > 0.9
    for study in studies:
        weights = result.ancestries[study.name]
        assert set(weights["id"]) == set(study.ld.variants["id"])
        by_region = weights.group_by(region=(pl.col("pos") - 1) // 20_000).agg(pl.sum("weight")).sort("region")
        expected = TWO_ANCESTRY_EFFECTS * np.isin(np.arange(1, 201) * 1000, weights["pos"])
        np.testing.assert_allclose(by_region["weight"], expected.reshape(-1, 20).sum(axis=1), atol=0.08)

    first = studies[::order][0].ld.variants
    foreign = result.variants.filter(~pl.col("id").is_in(first["id"].implode()))
    assert len(foreign)
    assert not foreign["beta"].abs().sum()
    explained = 0.48 * (TWO_ANCESTRY_EFFECTS[first["pos"] // 1000 - 1] ** 2).sum()
    assert result.heritability.mean == pytest.approx(explained / (1 + explained), rel=0.12)
