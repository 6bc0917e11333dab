import json
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from betahat.analyses.fit import fitting
from betahat.analyses.simulate.design import Design, StudyDesign, simulate
from betahat.cli import COMMANDS, cli
from betahat.formats.genotypes.plink import write_bed
from betahat.formats.results.fit_folder import read_fit

COHORT = "fit --genotypes cohort --pheno pheno.csv --out out"


@pytest.fixture(scope="module")
def data():
    return simulate(Design(people=400, test_people=20, variants=300, causal=4, studies=(StudyDesign(people=2000),)))


@pytest.fixture(autouse=True)
def files(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bed(data.cohort.genotypes, "cohort")
    data.cohort.genotypes.people.select("FID", "IID", trait=data.cohort.phenotype).write_csv("pheno.csv")
    table = data.studies[0].table
    table.select("id", "effect_allele", "other_allele", "z", "n").write_csv("signed.csv")
    table.select("id", p=pl.col("log_p").exp()).write_csv("p.csv")


def run(command):
    return CliRunner().invoke(cli, command, catch_exceptions=False)


def change(path, **columns):
    pl.read_csv(path).with_columns(**columns).write_csv(path)


@pytest.mark.parametrize(
    ("command", "model"),
    [
        (COHORT, "cohort"),
        (f"{COHORT} --sumstats signed.csv", "joint"),
        (f"{COHORT} --sumstats p.csv --model igess", "igess"),
        ("fit --sumstats signed.csv --ld cohort --out out", "rss"),
    ],
)
def test_each_kind_of_evidence_finds_the_greatest_effect(data, command, model):
    greatest = data.truth.row(int(np.argmax(data.truth["beta"].abs())), named=True)
    chrom, pos = greatest["chrom"], greatest["pos"]
    Path("genes.tsv").write_text(f"gene\tchrom\tstart\tend\nABC1\t{chrom}\t{max(1, pos - 10)}\t{pos + 10}\n")
    result = run(f"{command} --genes genes.tsv --quiet")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.endswith(f"Report: {Path('out/report.html')}\n")
    fit = read_fit("out")
    assert (fit.model, fit.converged) == (model, True)
    assert fit.variants.filter(id=greatest["id"])["pip"].item() > 0.9
    assert fit.loci.filter(lead=greatest["id"])["genes"].item() == "ABC1"
    assert "ABC1" in Path("out/report.html").read_text(encoding="utf-8")
    checks = json.loads(Path("out/summary.json").read_text())["checks"]
    assert [check["verdict"] for check in checks] == {"cohort": [], "igess": ["unchecked"]}.get(model, ["suitable"])


def test_a_fit_that_stops_early_says_so():
    result = run(f"{COHORT} --model igess --max-iterations 2")
    assert "Warning: The fit did not converge" in result.stdout
    assert not read_fit("out").converged


@pytest.mark.parametrize(
    ("spoil", "file", "cause"),
    [
        (lambda: Path("cohort.bed").write_bytes(Path("cohort.bed").read_bytes()[:-7]), "cohort.bed", "truncated"),
        (lambda: change("pheno.csv", FID=pl.lit("x"), IID=pl.format("x{}y", "IID")), "pheno.csv", "id"),
        (lambda: change("pheno.csv", trait=3.5), "pheno.csv", "constant"),
        (lambda: change("p.csv", p=pl.when(id="snp9").then(1.7).otherwise("p")), "p.csv", "1.7"),
        (lambda: Path("p.csv").unlink(), "p.csv", "No such file"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(spoil, file, cause):
    spoil()
    before = set(Path().iterdir())
    result = run(f"{COHORT} --sumstats p.csv --model igess --quiet")
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert line.startswith(f"Error: {file}: ")
    assert cause in line
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give a cohort"),
        ("--sumstats signed.csv", "needs --ld"),
        ("--genotypes other --genotypes=cohort --pheno pheno.csv", "give --genotypes once"),
        ("--sumstats signed.csv --ld chr1 chr2", "a quoted pattern"),
        ("--genotypes cohort --pheno other.csv --pheno pheno.csv", "give --pheno once"),
        ("--sumstats signed.csv --ld cohort --keep ids.txt", "--keep needs --genotypes"),
        ("--sumstats signed.csv,n=0 --ld cohort", "not a number of people"),
        ("--sumstats signed.csv --sumstats p.csv,name=signed --ld cohort", "both studies are named signed"),
    ],
)
def test_options_that_make_no_fit_are_explained(options, message):
    result = run(f"fit {options} --out out")
    assert result.exit_code
    assert message in result.stderr


@pytest.mark.long
def test_the_demo_tells_the_relevant_study_from_the_useless_one():
    Path("betahat-demo").write_text("taken")
    report = Path(run("demo").stdout.splitlines()[-1].removeprefix("Report: "))
    assert report == Path("betahat-demo-2/report.html").resolve()
    fit = read_fit(report.parent)
    same, related, unrelated = (study.effect_correlation.mean for study in fit.studies)
    assert (fit.model, fit.converged) == ("joint", True)
    assert same > related > unrelated
    assert fit.heritability.mean == pytest.approx(0.4, abs=0.1)


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from betahat.cli import COMMANDS, cli\n"
        "for words in ([], *([name] for name in COMMANDS)): cli([*words, '--help'], standalone_mode=False)\n"
        "sys.exit(' '.join({'numpy', 'polars', 'scipy', 'numba', 'matplotlib', 'rich'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Example") == len(COMMANDS)


def test_the_tables_as_they_were_read_are_freed_before_the_chains_start(data, monkeypatch):
    """At 7 million variants they take over a gigabyte."""
    pl.read_csv("signed.csv")[20:].write_csv("signed.csv")
    watched, alive = [], []

    def prepare(cohort, studies, ld, *others, **settings):
        watched.extend(map(weakref.ref, (studies[0].table, ld.variants)))
        return real_prepare(cohort, studies, ld, *others, **settings)

    def solve(model, workers):
        alive.extend(table() is not None for table in watched)
        return real_solve(model, workers)

    real_prepare, real_solve = fitting.prepare, fitting.solve
    monkeypatch.setattr(fitting, "prepare", prepare)
    monkeypatch.setattr(fitting, "solve", solve)
    monkeypatch.setattr("betahat.data.ld.reference._MOST_ENTRIES_COPIED", 0)
    run("fit --sumstats signed.csv --ld cohort --max-iterations 8 --out out")
    assert alive == [False, False]
    assert json.loads(Path("out/summary.json").read_text())["checks"][0]["residuals"]
