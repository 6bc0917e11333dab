"""No command's output replaces one of its inputs, and what it does replace keeps its permissions."""

import os
import shutil
import stat

import numpy as np
import pytest
from cohorts import betahat as run
from cohorts import made_up, plink2

import betahat

COHORT = "--genotypes sim/cohort --pheno sim/cohort.pheno.tsv"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    run("simulate", "--people", 60, "--variants", 120, "--causal", 3, "--out", folder / "sim")
    run("ld", "--genotypes", folder / "sim/cohort", "--out", folder / "ld")
    for name in "cohort.bed", "cohort.bim", "cohort.fam", "cohort.pheno.tsv", "study1.tsv.gz":
        shutil.copy(folder / "sim" / name, folder)
    (folder / "link").symlink_to("ld")
    return folder


@pytest.fixture
def folder(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "work", symlinks=True))
    return tmp_path / "work"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(folder, command):
    before = contents(folder)
    assert "choose another --out" in run(*command.split(), "--overwrite", status=1)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        "gwas --genotypes cohort --pheno cohort.pheno.tsv --out cohort.bed",
        "gwas --genotypes cohort.bed --pheno cohort.pheno.tsv --out ./cohort.fam",
        "gwas --genotypes coh*.bed --pheno cohort.pheno.tsv --out cohort.pheno.tsv",
        f"gwas {COHORT} --out ld/variants.parquet",
        "meta --sumstats study1.tsv.gz --sumstats sim/study1.tsv.gz,name=again --out study1.tsv.gz",
        "cojo --sumstats study1.tsv.gz --ld ld --out ld",
        "cojo --sumstats study1.tsv.gz --ld ld --out link",
        "check --sumstats sim/study1.tsv.gz --out sim",
        "qc --genotypes sim/cohort --out sim",
    ],
)
def test_an_input_is_never_replaced(folder, command):
    assert_refused(folder, command)


@pytest.mark.parametrize(
    ("export", "name"),
    [("--make-pgen", "other.pgen"), ("--export bgen-1.2", "other.bgen"), ("--export vcf", "other.vcf")],
)
def test_nor_is_one_that_a_compiled_library_reads(folder, export, name):
    plink2("--bfile", "cohort", *export.split(), "--out", "other")
    assert_refused(folder, f"gwas --genotypes {name} --pheno cohort.pheno.tsv --out {name}")


def test_an_earlier_result_beside_the_inputs_is_replaced_and_keeps_its_mode(folder):
    earlier = folder / "cohort.meta.tsv"
    earlier.write_text("earlier")
    earlier.chmod(0o600)
    run("meta", "--sumstats", "study1.tsv.gz", "--sumstats", "sim/study2.tsv.gz", "--out", earlier, "--overwrite")
    assert earlier.read_text() != "earlier"
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        (f"gwas {COHORT}", "-report.html"),
        (f"gwas {COHORT}", "-meta.yaml"),
        ("meta --sumstats study1.tsv.gz --sumstats sim/study2.tsv.gz", "-meta.yaml"),
    ],
)
def test_a_companion_is_replaced_only_with_overwrite_and_keeps_its_mode(folder, command, ending):
    mine = folder / f"new.tsv{ending}"
    mine.write_text("mine")
    mine.chmod(0o600)
    assert "already exists" in run(*command.split(), "--out", "new.tsv", status=1)
    assert mine.read_text() == "mine"
    run(*command.split(), "--out", "new.tsv", "--overwrite")
    assert mine.read_text() != "mine"
    assert stat.S_IMODE(mine.stat().st_mode) == 0o600


def test_a_companion_never_replaces_an_input(folder):
    shutil.copy("cohort.pheno.tsv", "new.tsv-meta.yaml")
    assert_refused(folder, "gwas --genotypes cohort --pheno new.tsv-meta.yaml --out new.tsv")


def test_a_file_in_a_replaced_folder_keeps_its_mode(folder):
    private = folder / "ld" / "correlations.npy"
    private.chmod(0o600)
    run("ld", "--genotypes", "cohort", "--out", "ld", "--overwrite")
    assert stat.S_IMODE(private.stat().st_mode) == 0o600


@pytest.mark.parametrize("mode", [0o700, 0o2770])
def test_a_folder_keeps_its_mode_and_group(folder, mode):
    out = folder / "private"
    out.mkdir()
    group = 4321 if os.geteuid() == 0 else max(os.getgroups(), default=os.getegid())
    os.chown(out, -1, group)
    out.chmod(mode)
    for _ in "empty", "full":
        run("ld", "--genotypes", "cohort", "--out", out, "--overwrite")
        assert (stat.S_IMODE(out.stat().st_mode), out.stat().st_gid) == (mode, group)
    if mode & stat.S_ISGID:
        assert (out / "manifest.json").stat().st_gid == group


def test_genotypes_cannot_be_written_over_their_own_file(tmp_path):
    copies, genotypes = made_up(20, 30)
    betahat.write_bed(genotypes, tmp_path / "own")
    mapped = betahat.read_genotypes(tmp_path / "own")
    with pytest.raises(betahat.InputError, match="are read from this file"):
        betahat.write_bed(mapped.take_variants(np.arange(5)), tmp_path / "own")
    betahat.write_bed(made_up(4, 2)[1], tmp_path / "own")
    np.testing.assert_array_equal(mapped.to_array(), copies)
