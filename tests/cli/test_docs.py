"""The quickstart and the recipes run as written, and the manual's links and lists are whole."""

import ast
import json
import re
import shlex
from contextlib import chdir
from itertools import chain
from pathlib import Path

import deliveries
import numpy as np
import pytest
from cohorts import betahat as run
from cohorts import table
from paths import ROOT

import betahat
from betahat.cli import COMMANDS, cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(text):
    """The words after `betahat` in each line that starts with it."""
    lines = re.findall(r"^ *betahat ([a-z]+ +--.*)", text.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def follow(text, folder):
    """Run every code block in the folder. Returns the names that the Python blocks made."""
    names = {}
    with chdir(folder):
        for language, code in BLOCK.findall(text):
            if language == "python":
                exec(code, names)
                continue
            assert len(commands(code)) == len(code.replace("\\\n", " ").splitlines())
            for words in commands(code):
                run(*words)
    return names


def recipe(which):
    """The recipe with this number, or whose title starts so."""
    recipes = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").split("\n## ")
    return recipes[which] if isinstance(which, int) else next(each for each in recipes if each.startswith(which))


def summary(folder):
    return json.loads((folder / "summary.json").read_bytes())


def test_the_quickstart(tmp_path):
    names = follow((ROOT / "docs/quickstart.md").read_text(encoding="utf-8"), tmp_path)
    r = dict(table(tmp_path / "accuracy/metrics.tsv").filter(metric="r").select("name", "estimate").rows())
    assert r["joint"] > r["alone"] > 0.5
    np.testing.assert_allclose(names["fit"].variants["pip"], table(tmp_path / "joint/variants.tsv")["pip"], atol=1e-5)
    assert (names["small"].variants["pip"] > 0.95).arg_true().to_list() == [7]


def test_the_python_guide(tmp_path):
    names = follow((ROOT / "docs/python.md").read_text(encoding="utf-8"), tmp_path)
    assert names["fit"].loci["lead"].to_list() == ["snp8"]
    assert names["accuracy"].low > 0.3
    from_panel, from_matrix = (names[name].variants["beta"] for name in ("from_panel", "from_matrix"))
    assert np.corrcoef(from_panel, from_matrix)[0, 1] > 0.95
    assert names["reopened"].heritability == names["joint"].heritability


@pytest.fixture(scope="module")
def data():
    return betahat.simulate(deliveries.DESIGN)


@pytest.fixture(scope="module")
def first_recipe(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    deliveries.case_control(data, folder)
    follow(recipe(1), folder)
    return folder


def test_a_cohort_and_four_studies(data, first_recipe):
    fit = betahat.read_fit(first_recipe / "cad")
    assert fit.converged
    assert [study.overlap_with for study in fit.studies] == [("cohort",), (), (), ()]
    assert all(study.effect_correlation.mean > 0.7 for study in fit.studies[:3])
    auc = dict(table(first_recipe / "cad_models/accuracy.tsv").select("model", "mean").rows())
    assert auc["joint"] > auc["cohort"]
    risk = table(first_recipe / "risks.tsv")["risk"].to_numpy()
    assert np.average(risk, weights=np.where(data.test.phenotype, 0.05 / 0.3, 0.95 / 0.7)) == pytest.approx(0.05, 0.25)


def test_a_public_file_and_a_panel(data, tmp_path):
    deliveries.public_height(data, tmp_path)
    follow(recipe(2), tmp_path)
    assert betahat.read_ld(tmp_path / "ld_eur").people == 500
    assert summary(tmp_path / "height_check")["checks"][0]["verdict"] == "suitable"
    strongest = data.truth["id"][int(data.truth["beta"].abs().arg_max())]
    assert strongest in table(tmp_path / "height/loci.tsv").drop_nulls("nearest_gene")["lead"]


def test_real_height_and_1000_genomes(shared, tmp_path):
    (tmp_path / "1kg").mkdir()
    links = {f"1kg/{file.name}": file for file in (shared / "1kg_eur503").glob("chr22.*")} | {
        "1kg/samples.panel": "annotation/1kg_phase3_samples.panel",
        "maps": "annotation/gmap_b37",
        "genes.tsv": "annotation/genes_grch37.tsv",
        "height.fastGWA.gz": "sumstats/height_ukb_chr22.fastGWA.gz",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(shared / target)
    follow(recipe(2), tmp_path)
    found = summary(tmp_path / "height")
    assert (found["converged"], found["checks"][0]["verdict"]) == (True, "suitable")
    assert 0.004 < found["heritability"]["mean"] < 0.009


def test_an_imputed_cohort_by_chromosome(data, first_recipe):
    deliveries.imputed_cohort(data, first_recipe)
    follow(recipe(3), first_recipe)
    assert len(table(first_recipe / "unused.tsv").filter(source="cad")) == 2000 // 50
    from_dosages = table(first_recipe / "new_scores.tsv").filter(name="cad")["score"]
    assert np.corrcoef(from_dosages, table(first_recipe / "risks.tsv")["score"])[0, 1] > 0.97
    assert (table(first_recipe / "accuracy/metrics.tsv").filter(metric="auc")["low"] > 0.7).to_list() == [True, True]


def test_one_locus_from_a_matrix(data, tmp_path):
    causal = deliveries.one_locus(data, tmp_path)
    fit = follow(recipe(4), tmp_path)["fit"]
    assert fit.variants["pos"].is_between(30_000_000, 31_500_000).all()
    assert fit.variants.filter(id=causal)["pip"].item() > 0.3
    np.testing.assert_allclose(table(tmp_path / "finemap/variants.tsv")["pip"], fit.variants["pip"], atol=1e-5)
    np.testing.assert_allclose(table(tmp_path / "finemap_polyfun/variants.tsv")["pip"], fit.variants["pip"], atol=0.15)


def test_a_breeding_panel(tmp_path):
    genetic = deliveries.breeding_panel(tmp_path)
    names = follow(recipe(5), tmp_path)
    assert names["predictive_ability"] > 0.6
    assert names["pooled"]["predicted"].mean() == pytest.approx(names["pooled"]["yield"].mean(), abs=0.5)
    assert np.corrcoef(table(tmp_path / "candidates.tsv")["predicted"], genetic)[0, 1] > 0.8
    assert (names["best"]["plus_or_minus"] > 0).all()


def test_two_ancestries(tmp_path):
    deliveries.two_ancestries(tmp_path)
    follow(recipe("Studies of two ancestries"), tmp_path)
    fit = betahat.read_fit(tmp_path / "both")
    assert list(fit.ancestries) == ["eur", "afr"]
    assert {"snp11", "snp91"} <= set(fit.loci["credible_set"])
    patients = betahat.read_genotypes(tmp_path / "patients")
    truth = betahat.score(patients, patients.variants.with_columns(weight=deliveries.TWO_ANCESTRY_EFFECTS))
    assert np.corrcoef(table(tmp_path / "afr_scores.tsv")["score"], truth.table["score"])[0, 1] > 0.98


def test_the_whole_genome_with_annotations(tmp_path):
    deliveries.annotated_genome(tmp_path)
    follow(recipe("The whole genome"), tmp_path)
    pip = dict(table(tmp_path / "genome/variants.tsv").select("id", "pip").rows())
    assert pip["snp11"] > 2 * pip["snp12"]
    assert "snp11" in table(tmp_path / "genome/credible_sets.tsv")["id"]
    assert summary(tmp_path / "genome")["parameters"]["annotations"][0]["log_odds"] > 1


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_every_example_parses():
    helps = [commands(run(name, "--help")) for name in COMMANDS]
    assert all(helps)
    examples = [words for page in PAGES for words in commands(page.read_text(encoding="utf-8"))]
    for name, *words in chain(examples, *helps):
        if not re.search(r"\$|=\{|\.\.\.", " ".join(words)):  # Those need a shell, or are fragments.
            cli.get_command(None, name).make_context(name, words)


def test_every_column_and_key_is_specified(tmp_path):
    (tmp_path / "genes.bed").write_text("".join(f"1\t{k}00000\t{k}50000\tG{k}\n" for k in range(1, 90, 3)))
    (tmp_path / "sets.gmt").write_text("set\t\tG1\tG4\tG7\n")
    one, cohort = "--sumstats sim/study1.tsv.gz --ld ld", "--genotypes sim/cohort --pheno sim/cohort.pheno.tsv"
    two = f"{one} --sumstats sim/study2.tsv.gz"
    jobs = [f"check {one}", f"cojo {one}", f"ldsc {two}", f"region {one}", "qc --genotypes sim/cohort --components 2"]
    jobs += [f"enrich {one} --gene-sets sets.gmt --genes genes.bed", f"enrich {one} --annotations genes.bed"]
    jobs += [f"traits {two} --inference vb", f"evaluate {cohort} --folds 2 --inference vb"]
    specified = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    common, rows = specified.split("## Folders")
    with chdir(tmp_path):
        run("simulate", "--people", 200, "--variants", 2000, "--causal", 5, "--out", "sim")
        run("ld", "--genotypes", "sim/cohort", "--out", "ld")
        for number, job in enumerate(jobs):
            run(*job.split(), "--out", out := tmp_path / str(number))
            for file in sorted({*out.glob("*.tsv"), out / "summary.json"} - {out / "loci.tsv"}):
                names = set(summary(out) if file.suffix == ".json" else table(file).columns)
                own = "".join(re.findall(rf"^\| \[`{job.split()[0]}.*(?:\n\| \|.*)*", rows, re.MULTILINE))
                lines = "".join(line for line in own.splitlines() if f"`{file.name}`" in line)
                assert names <= set(" ".join(re.findall(r"`(.*?)`", common + lines)).split()), (job, file.name)


def test_the_reference_and_the_type_stub_list_everything():
    listed, api = (ROOT / "docs/reference.md").read_text(encoding="utf-8").split("\n## Python")
    assert re.findall(r"^\| `(\w+)`", listed, re.MULTILINE) == list(COMMANDS)
    assert set(re.findall(r"`(\w+)`", api)) - {"betahat"} == set(betahat.__all__)
    stub = ast.parse(Path(betahat.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    homes = {node.names[0].name: node.module for node in stub.body if isinstance(node, ast.ImportFrom)}
    assert homes == {name: getattr(betahat, name).__module__ for name in betahat.__all__}
