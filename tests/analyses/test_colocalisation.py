"""Colocalisation: against coloc's formulas for one signal, against enumeration for several, and end to end."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from cohorts import betahat, table
from exact import SERIAL
from panels import chain_correlation, ld_of, study_of
from scipy.linalg import block_diag
from scipy.special import softmax

from betahat import InputError, fit_traits, write_ld, write_ssf
from betahat.analyses.multitrait.colocalisation import HYPOTHESES, Colocaliser, is_regional
from betahat.inference.multitrait import ColocalisationState
from betahat.model.evidence.decorrelation import Decorrelation, decorrelated_evidence, power
from betahat.model.evidence.study import whitened_source
from betahat.model.priors.colocalisation import ColocalisationPrior, crowding

R = chain_correlation([0.95] * 38 + [0.1])
SIZES = {"gwas": 100_000, "eqtl": 2000}


def studies_with(ld, *signals, sizes=SIZES):
    """A GWAS and an eQTL without noise, given each one's expected z at its causal variants."""
    z = [sum(size * R[variant] for variant, size in each.items()) for each in signals]
    return [study_of(ld.variants, name, n, z=row) for (name, n), row in zip(sizes.items(), z, strict=True)]


def coloc(studies, shared_prior=1e-5):
    """H0 to H4 of Giambartolomei et al. (2014), from Wakefield's Bayes factors."""
    factors = []
    for study in studies:
        variance = 1 / (2 * 0.3 * 0.7 * study.table["n"].to_numpy())
        shrinkage = 0.15**2 / (0.15**2 + variance)
        factors.append(np.sqrt(1 - shrinkage) * np.exp(shrinkage * study.table["z"].to_numpy() ** 2 / 2))
    first, second = factors
    apart = first.sum() * second.sum() - first @ second
    mass = np.array([1, 1e-4 * first.sum(), 1e-4 * second.sum(), 1e-8 * apart, shared_prior * first @ second])
    return mass / mass.sum()


def test_one_signal_agrees_with_coloc():
    """Each case is a region of its own: shared, distinct, in doubt between them, a weak eQTL, and no eQTL."""
    cases = [({10: -8}, {10: -5}), ({5: 8}, {35: -5}), ({10: 8}, {17: 5}), ({10: 8}, {10: 2.6}), ({10: 8}, {10: 0.1})]
    pairs = [studies_with(ld_of(R), *case) for case in cases]
    ld = ld_of(*[R] * len(cases))
    ld = replace(ld, variants=ld.variants.with_columns(chrom=(pl.row_index() // len(R) + 1).cast(pl.String)))
    studies = [
        study_of(ld.variants, name, n, z=pl.concat(pair[trait].table["z"] for pair in pairs))
        for trait, (name, n) in enumerate(SIZES.items())
    ]
    result = fit_traits(*studies, ld=ld, workers=SERIAL)
    expected = np.array([coloc(pair) for pair in pairs])
    assert 0.2 < expected[2, 4] < 0.8
    np.testing.assert_allclose(result.hypotheses.select(HYPOTHESES), expected, atol=0.07)
    of_gwas = result.colocalisation.filter(trait="gwas").select("alone", "distinct", "shared")
    np.testing.assert_allclose(of_gwas, expected[:, [1, 3, 4]], atol=0.07)
    assert result.fits["gwas"].converged


def test_a_crowded_region_is_less_sure_of_sharing():
    """One pair of signals is in doubt. Two further signals of each trait, far from it, scale its odds of sharing."""
    correlation = block_diag(R, np.eye(160))
    ld = ld_of(correlation)
    z = np.array([8 * correlation[10], 5 * correlation[13]])
    z[0, [100, 101]] = z[1, [102, 103]] = 9
    studies = [study_of(ld.variants, name, n, z=row) for (name, n), row in zip(SIZES.items(), z, strict=True)]
    *_, distinct, shared = coloc([replace(study, table=study.table.head(len(R))) for study in studies])
    odds = shared / distinct / (2 / 200 / 1e-4)
    result = fit_traits(*studies, ld=ld, error_correlation=0, chains=1, workers=SERIAL)
    assert shared > 0.95
    assert result.colocalisation["shared"][0] == pytest.approx(odds / (1 + odds), abs=0.1)


def test_only_several_signals_beside_another_traits_are_crowding():
    n_signals = np.array([[1, 3, 3, 2], [1, 0, 2, 1]])
    assert crowding(n_signals, np.array([500, 500, 500, 10**4])) == pytest.approx([1, 1, 30, 1])


def test_moving_effects_keeps_the_exact_posterior_under_sample_overlap():
    """With one effect on each of two traits, the move alone must visit each pair of variants at the right rate."""
    r, errors, n, sd = R[:9:4, :9:4], np.array([[1, 0.5], [0.5, 1]]), np.array([400.0, 900.0]), np.array([0.2, 0.1])
    z = np.array([[3.6, 3.1, 2.4], [2.2, 3.3, 3.4]])
    decorrelation = Decorrelation(errors, n, np.ones(2), False)
    source = whitened_source("", power(errors, -0.5) @ z, np.full(3, n.mean()), ld_of(r), SERIAL, exact=True)
    prior = ColocalisationPrior(decorrelation, sd, shared=8e-8)
    chain = ColocalisationState(decorrelated_evidence(decorrelation, source), prior, np.ones(3), np.zeros(1, int))
    chain.state.odds[:] = np.log(4)
    chain.state.labels[0] = 3
    chain.state.effects[:, 0] = decorrelation.readout @ sd
    chain.likelihood.refresh()
    rng, visits = np.random.default_rng(0), np.zeros((3, 3))
    for _ in range(10_000):
        prior.draw(chain.state, chain.likelihood, rng)
        visits[tuple(np.abs(chain.state.effects[1:3]).argmax(axis=1))] += 1

    def log_mass(j, k):
        means = np.sqrt(n) * sd * np.column_stack([np.kron([1, 0], r[j]), np.kron([0, 1], r[k])])
        covariance = np.kron(errors, r) + means @ means.T
        deviance = np.linalg.slogdet(covariance)[1] + z.ravel() @ np.linalg.solve(covariance, z.ravel())
        return np.log(2 if j == k else 1) - deviance / 2

    expected = softmax([log_mass(j, k) for j, k in product(range(3), repeat=2)])
    np.testing.assert_allclose(visits.ravel() / visits.sum(), expected, atol=0.03)


def test_the_command_tells_a_shared_signal_from_a_distinct_one(tmp_path):
    """The eQTL is far stronger than coloc's prior expects, and must not be split in two."""
    ld = ld_of(R, people=5000)
    for study in studies_with(ld, {5: 12, 34: -9}, {5: 13}, sizes=SIZES | {"eqtl": 600}):
        write_ssf(replace(study, table=study.table.with_columns(se=0.01)), tmp_path / f"{study.name}.tsv")
    write_ld(ld, tmp_path / "ld")
    files = ["--sumstats", tmp_path / "gwas.tsv", "--sumstats", f"{tmp_path / 'eqtl.tsv'},name=<eqtl>"]
    said = betahat("traits", *files, "--ld", tmp_path / "ld", "--max-iterations", 150, "--out", out := tmp_path / "out")
    assert "shared causal variant is" in said
    signals = table(out / "colocalisation.tsv")
    assert signals.select("trait", "lead").rows() == [("gwas", "snp6"), ("gwas", "snp35"), ("<eqtl>", "snp6")]
    np.testing.assert_allclose(signals.select("shared", "distinct"), [[1, 0], [0, 1], [1, 0]], atol=0.2)
    assert table(out / "hypotheses.tsv")["shared"][0] > 0.9
    assert "<eqtl>" not in (out / "report.html").read_text(encoding="utf-8")


def test_assumptions_and_a_lost_lead_are_noted():
    ld = ld_of(R)
    gwas, other = studies_with(ld, {10: 15}, {30: 0.5})
    other = replace(other, table=other.table.filter(pl.col("id") != "snp11").with_columns(n=50_000.0))
    notes = " ".join(fit_traits(gwas, other, ld=ld, max_iterations=20).notes)
    assert "gwas, snp11, was not used" in notes
    assert "taken to share none" in notes


def test_causes_that_only_the_panel_has_are_not_taken_for_their_one_tag():
    """The GWAS has every tenth variant, so snp21 is the best tag of both causes. Alone, it would seem to be shared."""
    ld = ld_of(R)
    gwas, eqtl = studies_with(ld, {17: 15}, {23: 15})
    gwas = replace(gwas, table=gwas.table[[0, 10, 20, 30, 39]])
    result = fit_traits(gwas, eqtl, ld=ld, coverage=0.9, workers=SERIAL)
    assert result.hypotheses["distinct"][0] > 0.5
    for fit, cause in zip(result.fits.values(), ["snp18", "snp24"], strict=True):
        assert cause in fit.credible_sets["id"]
        assert (fit.coverage, fit.variants["weight"].count()) == (0.9, 5)


def test_a_signal_is_judged_by_one_effect_in_each_draw():
    """Every draw has the lead, which is shared, and a second effect in LD with it, which is not."""
    ld = ld_of(R)
    fit = SimpleNamespace(
        variants=ld.variants.with_columns(pip=1.0), loci=pl.DataFrame({"locus": 1, "lead": "snp11", "lead_pip": 1.0})
    )
    draws = [[np.array([8, 10])] * 4, [np.array([10])] * 4]
    assert Colocaliser(ld, {"a": fit, "b": fit}, draws).by_signal()["shared"].to_list() == [1, 1]


def test_only_a_few_megabases_are_a_region():
    def at(*places):
        return pl.DataFrame(places, ["chrom", "pos"], orient="row")

    assert is_regional(at(("1", 1), ("1", 900_000), ("1", 50_000_000), ("2", 7)))
    assert not is_regional(at(*(("1", 500_000 * k) for k in range(12))))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"colocalise": True, "inference": "vb"}, "needs mcmc"),
        ({"colocalise": False, "shared_prior": 1e-6}, "turned off"),
        ({"colocalise": "no"}, "colocalise"),
        ({"shared_prior": 0.5}, "shared_prior"),
        ({"error_correlation": 2}, "error_correlation"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    ld = ld_of(R)
    with pytest.raises(InputError, match=message):
        fit_traits(*studies_with(ld, {5: 8}, {30: 5}), ld=ld, **settings)
