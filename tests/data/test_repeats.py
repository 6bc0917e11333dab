"""Repeated samples are found through errors and missing calls, and nobody else is taken for one."""

import numpy as np
import pytest
from populations import drifted, one_region

from betahat import Cohort, Genotypes, InputError
from betahat.data.dropped import DropReason
from betahat.data.repeats import find_repeats, merge_repeats
from betahat.kernels.nearest import nearest_earlier

AGAIN = np.r_[:200, :40, :10]


def repeats_in(copies, trait=None):
    return find_repeats(Genotypes.from_array(copies), trait)


@pytest.mark.parametrize("kind", ["calls", "dosages", "inbred"])
def test_repeats_are_found_through_errors_and_missing_calls(kind):
    rng = np.random.default_rng(1)
    copies = drifted([100, 100], 1500, 0.1)[0][AGAIN]
    if kind == "inbred":
        copies = 2.0 * (copies > 1)
    later = copies[200:]
    wrong = rng.random(later.shape) < (0.002 if kind == "inbred" else 0.02)
    later[wrong] = 2 - later[wrong]
    if kind == "dosages":
        copies = (copies + rng.normal(0, 0.1, copies.shape)).clip(0, 2)
    copies[200:][rng.random(later.shape) < 0.05] = np.nan
    assert repeats_in(copies).tolist() == AGAIN.tolist()


@pytest.mark.parametrize("pattern", ["scattered", "another array", "everyone"])
def test_repeats_are_found_however_many_calls_are_missing(pattern):
    rng = np.random.default_rng(4)
    copies = drifted([200], 1500, 0.1)[0][AGAIN]
    affected = copies if pattern == "everyone" else copies[200:]
    affected[:, :] = np.where(
        rng.random(1500 if pattern == "another array" else affected.shape) < 0.4, np.nan, affected
    )
    kept_for = repeats_in(copies)
    assert AGAIN[kept_for].tolist() == AGAIN.tolist()
    assert len(set(kept_for)) == 200


def test_the_nearest_earlier_sample_is_that_of_the_definition():
    codes = np.random.default_rng(5).integers(4, size=(30, 128))
    codes[7, 20:] = 3
    low, high = (np.packbits(bits, axis=1).view(np.uint64) for bits in (codes & 1, codes >> 1))
    called = (codes[:, None] != 3) & (codes != 3)
    share = (called & (codes[:, None] != codes)).sum(axis=2) / called.sum(axis=2)
    share[(called.sum(axis=2) < 32) | ~np.tri(30, k=-1, dtype=bool)] = 2
    np.fill_diagonal(share, 1)
    assert nearest_earlier(low, high, 32.0, np.arange(30)).tolist() == share.argmin(axis=1).tolist()


def siblings_on_one_chromosome(n_families=40, n_children=10, n_variants=900):
    """Each child's two haplotypes have one crossover each, or none."""
    rng = np.random.default_rng(6)
    parents = rng.integers(2, size=(2, 2, n_families, 1, n_variants))
    shape = (2, n_families, n_children, 1)
    from_first = (np.arange(n_variants) < rng.integers(1.5 * n_variants, size=shape)) ^ (rng.random(shape) < 0.5)
    return np.where(from_first, *parents).sum(axis=0).reshape(-1, n_variants).astype(float)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_siblings_who_match_along_one_chromosome_are_kept_with_a_note(missing):
    rng = np.random.default_rng(7)
    copies = siblings_on_one_chromosome()
    copies[rng.random(copies.shape) < missing] = np.nan
    merged = merge_repeats(Cohort.of(copies, rng.normal(size=400)))
    assert len(merged.phenotype) == 400
    assert "cannot tell a repeat from a relative" in merged.notes[0]


@pytest.mark.parametrize(
    "copies", [siblings_on_one_chromosome(), drifted([400], 60, 0.1)[0]], ids=["siblings", "few variants"]
)
def test_copied_rows_are_merged_where_genotypes_alone_cannot_decide(copies):
    rows = np.r_[:400, :30]
    trait = np.random.default_rng(8).normal(size=400)
    assert merge_repeats(Cohort.of(copies[rows], trait[rows])).phenotype.tolist() == trait.tolist()


@pytest.mark.parametrize(("n_variants", "n_notes"), [(50, 0), (1000, 1)])
def test_a_trait_that_a_region_determines_makes_no_copies(n_variants, n_notes):
    copies = one_region(300, n_variants)
    merged = merge_repeats(Cohort.of(copies, copies @ np.sqrt(np.arange(n_variants))))
    assert len(merged.phenotype) == 300
    assert len(merged.notes) == n_notes


def test_the_best_called_of_a_set_stands_for_it():
    copies = drifted([200], 600, 0.1)[0][AGAIN]
    copies[20, ::10] = np.nan
    assert repeats_in(copies)[[20, 220]].tolist() == [220, 220]


def test_parents_children_and_uncalled_samples_are_not_repeats():
    rng = np.random.default_rng(2)
    parents = drifted([100], 1000, 0.1)[0]
    children = rng.binomial(1, parents[[0, 1] * 50] / 2) + rng.binomial(1, parents[[2] * 100] / 2)
    copies = np.vstack([parents, children, np.full((3, 1000), np.nan)])
    assert repeats_in(copies).tolist() == list(range(203))


def test_a_sister_line_is_a_repeat_only_if_its_trait_was_copied():
    copies = 2.0 * (drifted([100], 1000, 0.1)[0] > 1)
    copies[1] = copies[0]
    copies[1, ::50] = 2 - copies[1, ::50]
    assert repeats_in(copies, np.arange(100.0))[1] == 1
    assert repeats_in(copies, np.arange(100.0).clip(1))[1] == 0


@pytest.mark.parametrize("copies", [one_region(300, 1000), drifted([300], 20, 0.1)[0]], ids=["region", "few"])
def test_variants_that_cannot_tell_samples_apart_give_no_verdict(copies):
    assert repeats_in(copies) is None


def test_a_set_gets_its_mean_trait_and_covariates_and_a_case_stays_a_case():
    rng = np.random.default_rng(3)
    copies = drifted([200], 600, 0.1)[0][AGAIN]
    trait, age = rng.normal(size=(2, len(AGAIN)))
    merged = merge_repeats(Cohort.of(copies, trait, age))
    for found, given in (merged.phenotype, trait), (merged.covariates[:, 0], age):
        assert found == pytest.approx(np.bincount(AGAIN, given) / np.bincount(AGAIN))
    assert merged.genotypes.dropped["reason"].to_list() == [DropReason.REPEATED] * 50
    assert merge_repeats(Cohort.of(copies, trait > 0)).phenotype.tolist() == (trait[:200] > 0).tolist()


def test_a_cohort_of_a_few_genomes_is_refused():
    copies = drifted([6], 2000, 0.1)[0][np.arange(60) % 6]
    variants = {"chrom": ["1", "2"] * 1000, "pos": range(1, 2001)}
    with pytest.raises(InputError, match="repeats of only 6"):
        merge_repeats(Cohort.of(Genotypes.from_array(copies, variants), np.arange(60.0)))
