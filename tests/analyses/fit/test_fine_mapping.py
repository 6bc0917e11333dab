"""Credible sets and regions, on z-scores that are exactly what known effects would give."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exact import dense_source
from panels import chain_correlation, ld_of, panel, study_of
from scipy.linalg import block_diag

import betahat
from betahat.analyses.fit.untyped import untyped_to_keep
from betahat.data.ld.links import LINK_SCHEMA
from betahat.inference.credible_sets import credible_sets
from betahat.model.evidence.likelihood import Evidence


def placed(ld, pos):
    return replace(ld, variants=ld.variants.with_columns(pos=pl.Series(pos, dtype=pl.Int64)))


def fitted(ld, z, typed=slice(None), pos=None, **options):
    ld = placed(ld, np.arange(len(z)) + 1 if pos is None else pos)
    study = study_of(ld.variants[typed], z=z[typed])
    return betahat.fit(study, ld=ld, options=betahat.FitOptions(chains=2, max_iterations=1000, **options))


def test_a_sure_variant_is_always_in_a_set():
    """The first two are separate signals in LD. The third's effect is too small to detect in a tenth of the draws."""
    evidence = Evidence([dense_source(np.zeros(4), chain_correlation([0.6, 0.01, 0.01]), 10)])
    draws = [np.array([0, 1, 2][: 3 if draw % 10 else 2]) for draw in range(100)]
    sets = credible_sets(np.array([0.98, 1, 0.98, 0.99]), draws, evidence)
    assert sorted(each.members.tolist() for each in sets) == [[0], [1], [2]]


def test_a_set_is_pure_in_the_ld_reference():
    """The outer two variants are in LD only with the middle one, though their likelihood makes all three alike."""
    evidence = Evidence([dense_source(np.zeros(3), chain_correlation([0.99, 0.99]), 10)])
    pip = np.array([0.3, 0.5, 0.2])
    draws = list(np.repeat(np.arange(3), [30, 50, 20])[:, None])

    def sets(r, coverage):
        found = credible_sets(pip, draws, evidence, coverage, ld=ld_of(chain_correlation([r, -r])))
        return [each.members.tolist() for each in found]

    assert sets(0.75, 0.95) == [[1, 0, 2]]
    assert sets(0.65, 0.95) == []
    assert sets(0.65, 0.75) == [[1, 0]]


def test_members_have_their_ld_and_sets_follow_the_coverage(tmp_path):
    correlation = block_diag(chain_correlation([0.97, -0.97]), np.eye(60))
    ld, z = ld_of(correlation), 8 * correlation[1]
    fit = fitted(ld, z, coverage=0.99)
    assert fit.credible_sets["id"][0] == "snp2"
    assert fit.credible_sets["lead_r2"].to_list() == [1, 0.94, 0.94]
    assert fit.loci.select("size", "purity", "region").rows() == [(3, 0.94, 1)]
    assert fitted(ld, z, coverage=0.5).loci["credible_set"].to_list() == ["snp2"]
    betahat.write_fit(fit, tmp_path / "fit")
    saved = betahat.read_fit(tmp_path / "fit")
    assert saved.coverage == 0.99
    assert saved.credible_sets["id"].equals(fit.credible_sets["id"])
    assert saved.regions.drop("neg_log10_p").rows() == [(1, "1", 1, 3, "snp2", 1, "resolved", None)]


@pytest.mark.parametrize("coverage", [0, 1, 95, "high", np.nan])
def test_a_coverage_that_is_no_probability_is_refused(coverage):
    with pytest.raises(betahat.InputError, match="coverage"):
        betahat.FitOptions(coverage=coverage)


def test_a_proxy_beyond_a_border_joins_the_set():
    """Variant 29 ends a block. Variant 30 fits nearly as well, and 31 far less well."""
    links = pl.DataFrame([(29, 30, -0.995), (29, 31, 0.91)], LINK_SCHEMA, orient="row")
    ld = replace(ld_of(np.eye(30), block_diag(chain_correlation([-0.91]), np.eye(28))), links=links)
    z = np.zeros(60)
    z[29:32] = 12, -11.94, 10.92
    fit = fitted(ld, z)
    odds = np.exp((11.94**2 - 12**2) / 2)
    assert fit.loci.select("credible_set", "size").rows() == [("snp30,snp31", 2)]
    assert fit.variants["pip"][29:31].to_list() == pytest.approx(np.array([1, odds]) / (1 + odds), abs=0.03)
    assert fit.regions.select("start", "end", "status").rows() == [(30, 32, "resolved")]


def test_every_significant_association_is_in_a_region():
    """A signal has a tag 400 kb away. Two others each fit any of four variants, whose r is too low for a set."""
    diffuse = np.full((4, 4), 0.45) + 0.55 * np.eye(4)
    correlation = block_diag(chain_correlation([0.5]), diffuse, np.eye(40), diffuse, np.eye(50))
    pos = 10_000 * np.arange(100) + 400_000
    pos[0] = 1
    z = np.zeros(100)
    z[:2] = 7.5, 15
    z[2:6] = z[46:50] = 5.5, 5.3, 5.3, 5.3
    fit = fitted(ld_of(correlation), z, pos=pos)
    assert fit.regions.select("start", "end", "lead", "loci", "status", "unresolved").rows() == [
        (1, pos[2], "snp2", 1, "partly resolved", "snp3"),
        (pos[46], pos[46], "snp47", 0, "unresolved", "snp47"),
    ]
    assert fit.tagged


@pytest.mark.parametrize("shift", [0, 10**7])
def test_an_association_that_the_ld_lacks_or_that_only_a_later_study_has_is_in_a_region(shift):
    """The LD lacks snp12, beside a weaker signal, snp51, which is alone, and snp100, which is beyond its end."""
    pos = np.r_[20_000 * np.arange(1, 100), 5_000_000]
    whole = placed(ld_of(np.eye(100)), pos)
    first, second = np.zeros((2, 100))
    first[[10, 11, 50, 99]] = 9, 12, 8, 8
    second[[13, 80, 81]] = 20, 9, 8
    variants = whole.variants.with_columns(pl.col("pos") + shift)
    studies = [replace(study_of(variants, name, z=z), overlap="none") for name, z in (("a", first), ("b", second))]
    ld = whole.take(~np.isin(np.arange(100), [11, 50, 99]))
    fit = betahat.fit(studies, ld=ld, options=betahat.FitOptions(chains=1, max_iterations=200))
    found = fit.regions.select("start", "status", "unresolved").rows()
    in_ld = [(pos[10], "resolved", None), (pos[80], "unresolved", "snp81")]
    lacking = [(pos[10], "partly resolved", "snp12"), (pos[50], "unresolved", "snp51")]
    assert found == (in_ld if shift else [*lacking, in_ld[1]])  # On another build, those cannot be placed.


@pytest.mark.parametrize(("signs", "unresolved"), [([1, 1, 1, 1], None), ([1, 1, -1, -1], "snp5")])
def test_several_loci_account_for_an_association_together_only_if_their_effects_add_up(signs, unresolved):
    """Four signals each give some variants a quarter of their z. If they cancel, those have a diffuse signal."""
    correlation = block_diag(np.eye(4), np.full((4, 4), 0.45) + 0.55 * np.eye(4), np.eye(92))
    correlation[:4, 4:8] = correlation[4:8, :4] = 0.125
    z = np.zeros(100)
    z[:4] = 11 * np.array(signs)
    z[4:8] = 5.5, 5.3, 5.3, 5.3
    fit = fitted(ld_of(correlation), z)
    assert fit.regions.select("loci", "unresolved").rows() == [(4, unresolved)]


def test_a_null_trait_has_empty_tables(tmp_path):
    betahat.write_fit(fitted(ld_of(np.eye(50)), np.zeros(50)), tmp_path / "fit")
    fit = betahat.read_fit(tmp_path / "fit")
    assert len(fit.loci) == len(fit.credible_sets) == len(fit.regions) == 0
    assert not fit.tagged


def test_a_variant_that_no_study_has_is_found_and_the_typed_ones_carry_its_weight():
    """Variant 1 is causal, and is best predicted by its two neighbours together. Every other variant is typed."""
    correlation = block_diag(chain_correlation([0.8, -0.8]), np.eye(98))
    ld, z, typed = ld_of(correlation), 20 * correlation[1], np.arange(0, 101, 2)
    fit = fitted(ld, z, typed)
    assert fit.loci["credible_set"].to_list() == ["snp2"]
    assert fit.variants["neg_log10_p"][1] is None
    weights = betahat.Weights.of(fit.variants).table
    assert weights["id"].equals(ld.variants["id"][typed])
    best = np.linalg.solve([[1, -0.64], [-0.64, 1]], z[[0, 2]] / 100) / np.sqrt(2 * 0.3 * 0.7)
    assert weights["beta"][:2].to_list() == pytest.approx(best, rel=0.08)


def test_untyped_variants_stay_only_where_they_can_matter():
    ld = placed(ld_of(np.eye(20), np.eye(20), np.eye(20)), np.arange(60) + np.repeat([1, 10**6], [30, 30]))
    ld = replace(ld, variants=ld.variants.with_columns(frequency=np.where(np.arange(60) == 7, 0.005, 0.3)))

    def kept(typed, z=0.0):
        study = betahat.align(study_of(ld.variants[typed], z=z), ld.variants)
        return np.flatnonzero(untyped_to_keep(ld, [study], np.isin(np.arange(60), typed))).tolist()

    assert kept([4, 6, 9, 28, 33]) == [5, 8, *range(10, 28)], "not rare, beyond the ends or in a wide gap"
    nearly_all = np.setdiff1d(np.arange(60), [5, 45])
    assert kept(nearly_all) == []
    assert kept(nearly_all, z=np.where(nearly_all == 50, 6.0, 0)) == [45]


def test_blocks_of_dense_variants_grow_to_hold_their_ld():
    copies = np.repeat(np.random.default_rng(0).binomial(2, 0.4, (100, 2)), 1100, axis=1)
    dense, sparse = (betahat.build_ld(panel(copies, pos=gap * np.arange(1, 2201))) for gap in (400, 4000))
    assert dense.bounds.tolist() == [0, 1100, 2200]
    assert np.diff(sparse.bounds).max() <= 1024
