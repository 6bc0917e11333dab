"""`fit`, `cojo` and `region` allow for relatives, and only when there are any."""

from dataclasses import replace

import numpy as np
import pytest
from panels import panel

from betahat import Cohort, FitOptions, Workers, apply_lists, cojo, fit, gwas, region
from betahat.analyses.calibration.relatives import has_relatives
from betahat.analyses.gwas.leave_out import plan_leave_out
from betahat.analyses.gwas.mixed import solve_mixed_model

FAMILIES = 80
SIBLINGS = 5
VARIANTS = 1600
SERIAL = Workers(1)


def sibships(rng, siblings):
    """Each child takes one of each parent's two alleles at every variant."""
    parents = rng.binomial(1, 0.4, (FAMILIES * SIBLINGS // siblings, 2, 2, VARIANTS)).repeat(siblings, axis=0)
    first = rng.random((len(parents), 2, VARIANTS)) < 0.5
    return np.where(first, parents[:, :, 0], parents[:, :, 1]).sum(axis=1)


def genotypes_of(copies):
    return panel(copies, chrom=(1 + np.arange(VARIANTS) // 400).astype(str), pos=100_000 * (1 + np.arange(VARIANTS)))


@pytest.fixture(scope="module")
def families():
    rng = np.random.default_rng(0)
    copies = sibships(rng, SIBLINGS)
    shared = rng.normal(size=FAMILIES).repeat(SIBLINGS)
    return copies, Cohort.of(genotypes_of(copies), 3 * shared + rng.normal(size=len(shared)) + 2 * copies[:, 7])


@pytest.mark.parametrize(("siblings", "expected"), [(1, False), (2, True)])
def test_relatives_are_told_from_strangers(siblings, expected):
    copies = sibships(np.random.default_rng(1), siblings)
    assert has_relatives(Cohort.of(genotypes_of(copies), np.arange(len(copies))), SERIAL) == expected


def test_a_trait_shared_in_families_gives_only_its_true_signal(families):
    _, cohort = families
    result = cojo(cohort, threshold=1e-6)
    assert result.signals["id"].to_list() == ["snp8"]
    assert np.median((result.conditional["beta"] / result.conditional["se"]) ** 2) < 1.3 * 0.455
    assert "relatives" in result.notes[-1]
    assert (region(cohort, window=100_000).table["log10_bf"] > 4).sum() == 1


def test_a_region_of_relatives_is_judged_with_the_kinship_of_the_genome(families):
    _, cohort = families
    part = replace(cohort, genotypes=apply_lists(cohort.genotypes, regions="1:1-3000000,3:90000000-93000000"))
    found = gwas(part, workers=SERIAL).table
    expected = gwas(cohort, workers=SERIAL).table.join(found, "id", "semi", maintain_order="left")
    assert found["z"].to_numpy() == pytest.approx(expected["z"].to_numpy(), abs=1e-3)
    assert cojo(part, threshold=1e-6).signals["id"].to_list() == ["snp8"]
    result = fit(part, options=FitOptions(chains=1, max_iterations=100), workers=SERIAL)
    assert (len(result.variants), len(result.dropped), result.loci["lead"].to_list()) == (VARIANTS, 0, ["snp8"])
    assert "1,539 markers from the rest of the genome" in " ".join(result.notes)


def test_a_fit_reports_the_mixed_models_tests_and_no_false_region(families):
    _, cohort = families
    result = fit(cohort, options=FitOptions(chains=1, max_iterations=100), workers=SERIAL)
    expected = -gwas(cohort, workers=SERIAL).table["log_p"].to_numpy() / np.log(10)
    found = result.variants["neg_log10_p"].to_numpy()
    assert np.corrcoef(found, expected)[0, 1] > 0.95
    assert found[7] == pytest.approx(expected[7], rel=0.1)
    assert np.median(found) == pytest.approx(np.median(expected), abs=0.04)  # Plain tests are 0.25 higher.
    assert result.regions["lead"].to_list() == ["snp8"]


def test_cojo_among_relatives_is_generalised_least_squares(families):
    copies, cohort = families
    residuals = cohort.project(cohort.phenotype)
    plan = plan_leave_out(cohort.genotypes)
    ratio = solve_mixed_model(cohort, plan, residuals, np.tile(residuals, (4, 1)), SERIAL).background.ratio
    others = (copies[:, 400:] - copies[:, 400:].mean(axis=0)) / copies[:, 400:].std(axis=0)
    root = np.linalg.cholesky(np.eye(len(copies)) + ratio * others @ others.T / others.shape[1])
    x = np.linalg.solve(root, np.column_stack([copies[:, [7, 20]], np.ones(len(copies))]))
    beta, squares, *_ = np.linalg.lstsq(x, np.linalg.solve(root, cohort.phenotype))
    se = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (len(x) - 3))

    signals = cojo(cohort, given=["snp8", "snp21"]).signals
    assert signals["joint_beta"].to_numpy() == pytest.approx(beta[:2], abs=0.01)
    assert signals["joint_se"].to_numpy() == pytest.approx(se[:2], rel=0.002)
