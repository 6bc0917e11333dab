"""Fits of real data, as the files are."""

import numpy as np
import polars as pl
import pytest
from cohorts import table

import betahat

pytestmark = pytest.mark.long

QUICK = betahat.FitOptions(chains=2)


@pytest.mark.parametrize(
    ("name", "studies", "parameters"),
    [
        ("cohort_only", 0, {"residual_variance": 0.1698276, "slab_variance": 1.28307e-3, "pi": 0.0193499}),
        ("with_studies", 3, {"slab_variance": 1.937512e-4, "pi": 0.1307745, "alpha": [0.147708, 0.144291, 0.154766]}),
    ],
)
def test_igess_agrees_with_the_r_package(shared, name, studies, parameters):
    folder = shared / "igess_reference"
    cohort = betahat.read_cohort(betahat.read_genotypes(folder / "cohort"), folder / "pheno.tsv")
    result = betahat.fit(
        cohort, [betahat.read_study(folder / f"study{k + 1}.tsv") for k in range(studies)], model="igess"
    )
    both = table(folder / f"expected_{name}.tsv").join(result.variants, on="id")
    assert len(both) == 2900
    for column in "pip", "beta":
        assert np.corrcoef(both[column], both[f"{column}_right"])[0, 1] > 0.999
    for parameter, value in parameters.items():
        assert result.parameters[parameter] == pytest.approx(value, rel=0.02)


def mice(shared, trait):
    genotypes = betahat.read_genotypes(shared / "mouse_hs/mouse_hs1940")
    return betahat.read_cohort(genotypes, shared / "mouse_hs/phenotypes.tsv", pheno_name=trait)


@pytest.mark.parametrize("model", ["igess", "auto"])
def test_mouse_cd8_is_predicted_in_other_families(shared, model):
    train, test = mice(shared, "CD8_train"), mice(shared, "CD8_test")
    result = betahat.fit(train, model=model, options=QUICK)
    assert result.converged
    assert np.corrcoef(betahat.score(test.genotypes, result).table["score"], test.phenotype)[0, 1] >= 0.60
    assert result.variants["pos"].null_count() > 1000
    mixed = -betahat.gwas(train).table["log_p"].median() / np.log(10)
    assert result.variants["neg_log10_p"].median() == pytest.approx(mixed, abs=0.02)  # Plain tests have twice this.
    assert result.dropped.filter(reason="monomorphic").height >= 1230


@pytest.mark.parametrize(("trait", "chromosome"), [("CD8", "17"), ("Biochem.HDL", "1"), ("albino", "7")])
def test_the_top_mouse_signals_are_the_known_ones(shared, trait, chromosome):
    assert betahat.fit(mice(shared, trait), model="igess").variants.sort("fdr")["chrom"][0] == chromosome


@pytest.fixture(scope="module")
def small_panel(shared):
    return betahat.build_ld(betahat.read_genotypes(shared / "1kg_eur378/chr22"))


def fit_file(shared, name, ld):
    return betahat.fit(None, [betahat.read_study(shared / "sumstats" / name)], ld)


def test_height_converges_with_a_small_panel(shared, small_panel):
    result = fit_file(shared, "height_ukb_chr22.fastGWA.gz", small_panel)
    assert result.converged
    assert 0.004 < result.heritability.mean < 0.009
    assert not result.notes


@pytest.mark.parametrize(("fitted", "tested", "least"), [("368k", "40k", 1.9), ("40k", "368k", 0.37)])
def test_bone_density_weights_replicate(shared, fitted, tested, least):
    """R² in thousandths, by the LD of people who are not in the fit's panel. Seeds move it by about 0.01."""
    people, held_out = betahat.read_genotypes(shared / "1kg_eur503/chr22"), np.arange(503) % 4 == 0
    result = fit_file(shared, f"head_bmd_predicted_n{fitted}_chr22.txt.gz", people.take_people(~held_out))
    study = betahat.read_study(shared / f"sumstats/head_bmd_predicted_n{tested}_chr22.txt.gz")
    test = betahat.align(study, result.variants.select("id", "chrom", "pos", "effect_allele", "other_allele")).table
    r = (test["z"] / test["n"].sqrt()).fill_null(0).to_numpy()
    effect = pl.col("weight").fill_null(0) * (2 * pl.col("frequency") * (1 - pl.col("frequency"))).sqrt()
    t = result.variants.select(effect).to_series().to_numpy() * (r != 0)
    others = people.take_people(held_out).take_variants(people.variants["id"].is_in(test["id"].implode()).to_numpy())
    x = others.unpack(others.standardised, slice(None))[:, others.lanes]
    variance = sum((t[start : start + 1000] @ x[start : start + 1000]).var() for start in range(0, len(t), 1000))
    assert result.converged
    assert 1000 * (t @ r) ** 2 / variance > least
    assert fitted == "40k" or 0.8 < t @ r / variance < 1.3


@pytest.mark.parametrize("region", ["A.txt.gz", "B.tsv.gz", "C.tsv.gz"])
def test_giant_files_fit_unedited(shared, small_panel, region):
    result = fit_file(shared, f"height_giant2014_chr22_region{region}", small_panel)
    assert result.converged
    assert 1e-4 < result.heritability.mean < 1e-3


def test_mismatched_ld_is_recognised_and_nothing_explodes(shared, small_panel):
    study = betahat.read_study(shared / "sumstats/bmi_eas_chr22.txt.gz")
    result = betahat.fit(None, [study], small_panel, options=betahat.FitOptions(chains=2, max_iterations=400))
    assert any("disagree with the LD" in note for note in result.notes)
    assert result.variants["beta"].abs().max() < (study.table["z"] * study.table["se"]).abs().max()
    assert result.heritability.high < 0.01


def test_a_large_regional_study_probably_contains_the_other(shared, small_panel):
    """It does, in too few variants for that to be certain. validation/regional_study.py counts the loci."""
    names = "height_ukb_chr22.fastGWA.gz", "height_yengo2022_eur_chr22_part.txt.gz"
    studies = [betahat.read_study(shared / "sumstats" / name) for name in names]
    result = betahat.fit(None, studies, small_panel, options=betahat.FitOptions(chains=1, max_iterations=20))
    assert any("could not be settled" in note for note in result.notes)
    assert "probably shares" in result.studies[1].reason


def test_the_cohorts_own_mixed_model_results_are_left_out(shared):
    own = betahat.read_study(shared / "mouse_hs/gemma_lmm_CD8.assoc.txt.gz", n=1410)
    assert not betahat.fit(mice(shared, "CD8"), [own], inference="vb").studies[0].used
