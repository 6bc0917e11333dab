"""LD score regression, against known truths and bigsnpr."""

import shutil
import subprocess

import numpy as np
import pytest
from clusters import clustered_ld
from linked_cohort import COPIES
from panels import panel, study_of

from betahat import ldsc
from betahat.analyses.ld.build import build_ld
from betahat.analyses.ldsc import regress
from betahat.kernels import UNIT


def test_ld_scores_are_unbiased_and_taken_before_shrinkage():
    squares = np.corrcoef(COPIES[:50].T) ** 2
    ld = build_ld(panel(COPIES[:50]))
    assert ld.variants["ld_score"].to_numpy() == pytest.approx((squares - (1 - squares) / 48).sum(axis=1), abs=1e-4)


@pytest.fixture(scope="module")
def clusters():
    return clustered_ld()


def test_noise_free_statistics_return_the_heritability_and_intercept(clusters, monkeypatch):
    ld = clusters[0]
    scores = np.concatenate([np.square(block / UNIT).sum(axis=1) for block in ld.blocks])
    n = np.random.default_rng(0).integers(5000, 9000, len(scores))
    study = study_of(ld.variants, n=n, z=np.sqrt(1 + n * 0.03 * scores / len(scores)))
    monkeypatch.setattr("betahat.analyses.ldsc.require_all_variants", lambda *_, **__: None)  # No χ² is small here.
    for intercept in (None, 1):
        assert regress(study, ld, intercept)[:4] == pytest.approx((0.03, 0, 1, 0), abs=1e-6)


def test_genetic_correlation_and_shared_people_are_recovered_with_honest_errors(clusters):
    ld, draw = clusters
    size, errors = len(ld.variants), []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        effects = rng.multivariate_normal([0, 0], [[1, -0.6], [-0.6, 1]], size).T * np.sqrt(10_000 * 0.3 / size)
        noise = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], size).T
        result = ldsc(
            *(study_of(ld.variants, name, z=draw(b, e)) for name, b, e in zip("ab", effects, noise, strict=True)), ld=ld
        )
        own, pair = result.heritability.row(0, named=True), result.correlations.row(0, named=True)
        truths = [
            (own, "heritability", 0.3),
            (own, "intercept", 1),
            (pair, "correlation", -0.6),
            (pair, "intercept", 0.4),
        ]
        errors.append([(row[name] - truth) / row[f"{name}_se"] for row, name, truth in truths])
    assert np.abs(np.mean(errors, axis=0)).max() < 3 / np.sqrt(12)
    assert 0.7 < np.std(errors) < 1.4


def test_ldsc_agrees_with_bigsnpr(clusters, tmp_path):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(bigsnpr)"], capture_output=True).returncode
    ):
        pytest.skip("needs Rscript with bigsnpr on PATH")
    ld, draw = clusters
    z = draw(*np.random.default_rng(0).normal(size=(2, len(ld.variants))) * [[0.5], [1]])
    result = ldsc(study_of(ld.variants, z=z), ld=ld)
    result.scores.select("ld_score", z=z).write_csv(tmp_path / "d.csv")
    script = "d = read.csv('d.csv'); cat(bigsnpr::snp_ldsc(d$ld_score, nrow(d), d$z^2, 1e4, NULL, chi2_thr1 = Inf))"
    theirs = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, check=True).stdout.split()
    assert result.heritability.select("intercept", "heritability").row(0) == pytest.approx(
        tuple(map(float, theirs)), rel=1e-3
    )
