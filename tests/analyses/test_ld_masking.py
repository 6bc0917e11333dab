"""Rows of a saved LD reference cannot be subtracted to give a sample's genotypes, and they still serve as LD."""

import numpy as np
import pytest
from panels import linked_copies, panel

import betahat
from betahat.analyses.ld import build

N_SAMPLES, N_PAIRS = 400, 40


def whole(genotypes):
    """The settings for one block that is hardly shrunk."""
    return {"blocks": genotypes.variants.group_by("chrom").agg(start=1, end=10**9), "shrink": 1e-6}


@pytest.fixture(scope="module")
def copies():
    """Variant N_PAIRS + k is variant k, but for one allele of sample k. The last 200 variants are independent."""
    rng = np.random.default_rng(0)
    first = rng.binomial(2, 0.4, size=(N_SAMPLES, N_PAIRS))
    np.fill_diagonal(first, 0)
    second = first + np.eye(N_SAMPLES, N_PAIRS, dtype=int)
    return np.column_stack([first, second, rng.binomial(2, 0.4, size=(N_SAMPLES, 200))])


def share_read_back(ld, copies):
    """The share of the telltale samples' calls that differences between rows give correctly."""
    sd = copies.std(axis=0)
    covariance = ld.correlation(0) * np.outer(sd, sd)
    difference = covariance[N_PAIRS : 2 * N_PAIRS] - covariance[:N_PAIRS]
    guess = np.rint(copies.mean(axis=0) + N_SAMPLES * difference).clip(0, 2)
    return np.mean((guess == copies[:N_PAIRS])[:, 2 * N_PAIRS :])


def test_differences_between_rows_do_no_better_than_guessing_the_commonest_genotype(copies):
    genotypes = panel(copies)
    assert share_read_back(build.build_ld(genotypes, **whole(genotypes)), copies) > 0.99
    assert share_read_back(betahat.build_ld(genotypes, **whole(genotypes)), copies) < 0.55


def test_the_noise_is_far_below_the_sampling_error_and_leaves_the_ld_scores_unbiased():
    genotypes = panel(linked_copies(N_SAMPLES, [300], switch=0.02))
    exact, masked = (make(genotypes, **whole(genotypes)) for make in (build.build_ld, betahat.build_ld))
    assert np.std(masked.correlation(0) - exact.correlation(0)) < 0.2 / np.sqrt(N_SAMPLES)
    assert masked.variants["ld_score"].mean() == pytest.approx(exact.variants["ld_score"].mean(), rel=0.005)


def test_the_ld_scores_of_a_small_panel_are_unbiased():
    """The noise's own squares would add about 0.5."""
    panels = [panel(part) for part in np.split(linked_copies(2000, [100], switch=0.2), 40)]
    exact, masked = (
        np.mean([make(each).variants["ld_score"].mean() for each in panels])
        for make in (build.build_ld, betahat.build_ld)
    )
    assert masked == pytest.approx(exact, abs=0.12)


@pytest.mark.parametrize("name", ["height_ukb_chr22.fastGWA.gz", "bmi_eas_chr22.txt.gz"])
def test_the_noise_does_not_hide_ld_mismatch(shared, name):
    genotypes = betahat.read_genotypes(shared / "1kg_eur378/chr22")
    study = betahat.read_study(shared / "sumstats" / name)
    exact, masked = (betahat.check(study, make(genotypes)) for make in (build.build_ld, betahat.build_ld))
    assert masked.agreement.strain == pytest.approx(exact.agreement.strain, rel=0.06)


def test_variants_in_perfect_ld_share_their_noise(copies):
    genotypes = panel(np.column_stack([copies, copies[:, 3], 2 - copies[:, 3]]))
    correlation = betahat.build_ld(genotypes, **whole(genotypes)).correlation(0)
    assert correlation[-2] == pytest.approx(correlation[3], abs=0.002)
    assert correlation[-1] == pytest.approx(-correlation[3], abs=0.002)


def test_the_noise_does_not_depend_on_which_other_samples_are_stored(copies):
    kept = np.arange(N_SAMPLES) % 4 > 0
    chosen, alone = betahat.build_ld(panel(copies).take_people(kept)), betahat.build_ld(panel(copies[kept]))
    assert chosen.correlation(0) == pytest.approx(alone.correlation(0), abs=1e-4)


def test_links_between_blocks_are_rounded():
    genotypes = panel(linked_copies(N_SAMPLES, [200], switch=0.02))
    exact, rounded = (make(genotypes, max_block=50).links["r"] for make in (build.build_ld, betahat.build_ld))
    assert len(rounded) > 500
    assert rounded.n_unique() <= 100
    assert (rounded - exact).abs().max() <= 0.0101
