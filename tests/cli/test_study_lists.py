"""--regions and --extract give what smaller files would, and read no other LD. A fit adds the flanks that it needs."""

import re
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cohorts import betahat as run
from cohorts import table
from foreign_ld import write_bcor
from panels import ld_of, study_of

import betahat
from betahat import Design, InputError, StudyDesign, apply_lists
from betahat.formats.lists import VariantLists


@pytest.fixture(scope="module")
def data():
    return betahat.simulate(Design(people=200, variants=600, causal=12, studies=(StudyDesign(people=1000),) * 2))


@pytest.fixture(scope="module")
def ld(data):
    return betahat.build_ld(data.cohort.genotypes, max_block=64)


@pytest.fixture(scope="module")
def chosen(ld):
    return ld.variants.filter(chrom="1")[100:250]


@pytest.fixture(scope="module")
def region(chosen):
    return f"1:{chosen['pos'][0]}-{chosen['pos'][-1]}"


@pytest.fixture(scope="module")
def folder(data, ld, chosen, tmp_path_factory):
    """Whole files, and small ones of the chosen variants."""
    folder = tmp_path_factory.mktemp("lists")
    is_chosen = pl.col("id").is_in(chosen["id"].implode())
    for size, kept in ("whole", pl.lit(True)), ("small", is_chosen):
        (folder / size).mkdir()
        betahat.write_ld(ld.take(ld.variants.with_columns(kept=kept)["kept"]), folder / size / "ld")
        for name, study in zip("ab", data.studies, strict=True):
            betahat.write_ssf(replace(study, table=study.table.filter(kept)), folder / size / f"{name}.tsv")
    betahat.write_bed(data.cohort.genotypes, folder / "panel")
    chosen.select("id").write_csv(folder / "chosen.txt")
    data.cohort.genotypes.variants.filter(~is_chosen).select("id").write_csv(folder / "others.txt")
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(folder):
    with chdir(folder):
        yield


@pytest.mark.parametrize(
    ("command", "lists", "result"),
    [
        ("fit --inference vb --ld {0}/ld", "--extract chosen.txt", "variants.tsv"),
        ("cojo --threshold 0.01 --ld {0}/ld", "--extract chosen.txt", "signals.tsv"),
        ("region --ld {0}/ld", "--exclude others.txt", "regions.tsv"),
        ("meta --sumstats {0}/b.tsv", "--regions {region}", ""),
    ],
)
def test_a_list_gives_what_smaller_files_give(command, lists, result, region, tmp_path):
    for size, extra in ("whole", lists), ("small", ""):
        words = f"{command} --sumstats {{0}}/a.tsv {extra}".format(size, region=region).split()
        run(*words, "--out", tmp_path / size)
    assert len(table(tmp_path / "whole" / result))
    assert table(tmp_path / "whole" / result).equals(table(tmp_path / "small" / result))


@pytest.mark.parametrize("columns", [{"chrom": None, "pos": None}, {"pos": pl.col("pos") + 10**7}])
@pytest.mark.parametrize("reference", ["whole/ld", "panel"])
def test_regions_are_on_the_build_of_the_ld(data, chosen, region, columns, reference, tmp_path):
    study = (
        data.studies[0].table.with_columns(**columns).drop("log_p", *(["chrom", "pos"] if "chrom" in columns else []))
    )
    study.write_csv(tmp_path / "study.tsv", separator="\t")
    said = run("check", "--sumstats", tmp_path / "study.tsv", "--ld", reference, "--regions", region)
    assert f"are among the {len(chosen)} of" in said
    assert f"{len(chosen)} of its" in said


def test_ids_that_only_the_study_knows_choose_the_ld(ld, chosen, tmp_path):
    renamed = replace(ld, variants=ld.variants.with_columns(id=pl.format("{}_{}", "chrom", "pos")))
    betahat.write_ld(renamed, tmp_path)
    said = run("check", "--sumstats", "whole/a.tsv", "--ld", tmp_path, "--extract", "chosen.txt")
    assert f"LD among {len(chosen)} variants" in said


def test_a_cohorts_regions_keep_its_variants_in_ld_of_another_build(data, ld, chosen, region):
    moved = ld.variants.with_columns(pl.col("pos") + 10**8)
    lists = VariantLists.around(apply_lists(data.cohort.genotypes, regions=region).variants, region)
    assert moved["id"].filter(lists.passing(moved, "ld")).equals(chosen["id"])


def test_only_the_blocks_of_the_region_are_read_and_checked(ld, chosen, region, tmp_path):
    copy = shutil.copytree("whole/ld", tmp_path / "ld")
    content = bytearray((copy / "correlations.npy").read_bytes())
    content[-3] ^= 1
    (copy / "correlations.npy").write_bytes(content)
    assert betahat.read_ld(copy, regions=region).variants.equals(chosen)
    with pytest.raises(InputError, match="damaged"):
        betahat.read_ld(copy, exclude_regions=region)
    (copy / "checksums.npy").unlink()
    with pytest.raises(InputError, match="damaged"):
        betahat.read_ld(copy, regions=region)


def test_lists_apply_to_studies_and_ld_in_python(data, ld, chosen, region):
    assert apply_lists(ld, regions=region).variants.equals(chosen)
    assert apply_lists(data.studies[0], extract=chosen).table["id"].equals(chosen["id"])
    unplaced = replace(data.studies[0], table=data.studies[0].table.with_columns(pos=pl.lit(None, pl.Int64)))
    assert apply_lists(replace(unplaced, ld=ld), regions=region).table["id"].equals(chosen["id"])
    for lists, message in ({"regions": region}, "no positions"), ({"keep": "chosen.txt"}, "no samples"):
        with pytest.raises(InputError, match=message):
            apply_lists(unplaced, **lists)
    with pytest.raises(InputError, match="leaves no variant"):
        apply_lists(data.studies[0], regions="X")


def test_a_matrix_goes_straight_to_ld_with_the_frequencies_of_the_study(data, chosen, tmp_path):
    copies = apply_lists(data.cohort.genotypes, extract=chosen).to_array()
    write_bcor(tmp_path / "locus.bcor", np.corrcoef(copies.T), chosen, 200)
    ld_text = tmp_path / "locus.bcor,shrink=0"
    run("region", "--sumstats", "whole/a.tsv", "--ld", ld_text, "--out", tmp_path / "out")
    study = apply_lists(data.studies[0], extract=chosen)
    expected = betahat.region(study, ld=betahat.LD.from_matrix(np.corrcoef(copies.T), 200, study.table))
    found = table(tmp_path / "out/regions.tsv").sort("start")["log10_bf"].to_numpy()
    assert found == pytest.approx(expected.table.sort("start")["log10_bf"], abs=0.02)


@pytest.mark.parametrize(
    ("ld_text", "status", "message"),
    [("whole/ld,people=9", 1, "only those take settings"), ("x.ld,size=9", 2, "people="), ("x,people=a", 2, "people")],
)
def test_bad_settings_of_ld(ld_text, status, message):
    assert message in run("check", "--sumstats", Path("whole/a.tsv"), "--ld", ld_text, status=status)


def test_the_ld_of_one_study_takes_settings():
    assert "only those take settings" in run("check", "--sumstats", "whole/a.tsv,ld=whole/ld,people=9", status=1)


@pytest.mark.parametrize(
    ("lists", "named"),
    [
        ({"regions": "1:1-1050000"}, ["1:1,100,000"]),
        ({"exclude_regions": "1:1050000-1200000"}, ["1:1,100,000"]),
        ({"regions": "1:1050000-1200000"}, []),  # What is cut off is weaker.
        ({"regions": "1:1-950000"}, []),  # Nothing inside is significant.
        ({"regions": "1:1-1200000"}, []),  # The stronger ones are far away, or on another chromosome.
        ({"exclude": {"id": ["c"]}}, []),
    ],
)
def test_a_border_through_a_signal_is_pointed_out(lists, named):
    positions = 100_000 * np.array([9, 10, 11, 14, 10])
    rows = {"id": list("abcde"), "chrom": list("11112"), "pos": positions, "z": [2.0, 6, -9, 12, 20]}
    study = betahat.Study.from_frame(rows | {"A1": ["A"] * 5, "A2": ["G"] * 5}, n=1000)
    lists = {name: given if isinstance(given, str) else pl.DataFrame(given) for name, given in lists.items()}
    assert re.findall(r"outside the regions, at ([\d:,]+)", " ".join(apply_lists(study, **lists).reading)) == named


def placed(correlation, z, **places):
    """A study with exactly these z-scores, and its LD."""
    ld = ld_of(correlation)
    ld = replace(ld, variants=ld.variants.with_columns(**{name: pl.Series(each) for name, each in places.items()}))
    return study_of(ld.variants, z=np.asarray(z, float)), ld


def cause_beyond_the_border():
    """A study, its LD and a region that ends at snp40. The only cause is snp41, which snp39 and snp40 tag."""
    loadings = np.zeros(80)
    loadings[38:41] = 0.7, -0.7, 1
    correlation = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    return *placed(correlation, 14 * loadings, pos=20_000 * np.arange(1, 81)), "1:1-800000"


@pytest.mark.parametrize("route", ["command", "python", "own ld"])
def test_tags_of_a_cause_beyond_the_border_are_no_loci(route, tmp_path):
    study, ld, region = cause_beyond_the_border()
    if route == "command":
        betahat.write_ld(ld, tmp_path / "ld")
        study.table.drop("log_p").write_csv(tmp_path / "study.tsv", separator="\t")
        files = "--sumstats", tmp_path / "study.tsv", "--ld", tmp_path / "ld"
        assert "widened by 13 variants" in run("fit", *files, "--regions", region, "--out", tmp_path / "fit")
        fit = betahat.read_fit(tmp_path / "fit")
    else:
        fit = betahat.fit([study, ld] if route == "python" else replace(study, ld=ld), regions=region)
    assert fit.loci["credible_set"].to_list() == ["snp41"]
    assert fit.variants["pip"][:40].max() < 0.1
    assert fit.variants["id"].equals(ld.variants["id"][:53])


@pytest.mark.parametrize("route", ["command", "python"])
def test_a_cause_beyond_the_border_is_colocalised_in_place_of_its_tags(route, tmp_path):
    study, ld, region = cause_beyond_the_border()
    if route == "command":
        betahat.write_ld(ld, tmp_path / "ld")
        study.table.drop("log_p").write_csv(tmp_path / "study.tsv", separator="\t")
        studies = [word for name in "ab" for word in ("--sumstats", f"{tmp_path}/study.tsv,name={name}")]
        options = "--ld", tmp_path / "ld", "--regions", region, "--error-correlation", 0, "--out", tmp_path / "both"
        run("traits", *studies, *options)
        found = table(tmp_path / "both/colocalisation.tsv")
    else:
        studies = [replace(study, name=name) for name in "ab"]
        found = betahat.fit_traits(studies, ld=ld, regions=region, error_correlation=0).colocalisation
    assert found["lead"].to_list() == ["snp41", "snp41"]
    assert found["shared"].min() > 0.95


@pytest.mark.parametrize("shift", [0, 10**7])
@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"regions": "1:1-740000"}, [1]),  # No association is near.
        ({"regions": "1:1-750000"}, [1, 2, 3, 4, 5, 6]),  # The windows of the first two associations meet.
        ({"regions": "1:1750000-1760000"}, [2, 3, 4, 5, 6, 7]),
        ({"regions": "1:1-750000", "exclude_regions": "1:1500000"}, [1, 2, 3, 4]),
        ({"regions": "1:1760000,2"}, [7, 9]),
    ],
)
def test_regions_are_widened_until_their_borders_are_clear(lists, expected, shift):
    """Each of two studies has some of the associations. They may be on another build than the LD."""
    places = {"pos": 10_000 * np.array([74, 75, 100, 125, 150, 175, 176, 202, 100]), "chrom": list("111111112")}
    first, ld = placed(np.eye(9), [0, 0, 6, 0, 0, 0, 5, 9, 0], **places)
    second, _ = placed(np.eye(9), [0, 0, 0, 0, -6, 0, 0, 0, 9], **places)
    chosen = VariantLists(**lists)
    chosen.add_flanks([replace(each, table=each.table.with_columns(pl.col("pos") + shift)) for each in (first, second)])
    assert (np.flatnonzero(chosen.passing(ld.variants, "ld")) + 1).tolist() == expected


@pytest.mark.parametrize("reference", ["whole/ld", "panel"])
def test_a_region_gives_what_a_list_of_it_and_its_flanks_gives(chosen, region, reference, tmp_path):
    command = "fit", "--inference", "vb", "--sumstats", "whole/a.tsv", "--ld", reference
    run(*command, "--regions", region, "--out", tmp_path / "region")
    fitted = table(tmp_path / "region/variants.tsv")
    assert set(chosen["id"]) < set(fitted["id"])
    run(*command, "--extract", tmp_path / "region/variants.tsv", "--out", tmp_path / "list")
    assert fitted.equals(table(tmp_path / "list/variants.tsv"))


def test_a_cohort_takes_its_regions_from_apply_lists(data, region):
    with pytest.raises(InputError, match="apply_lists"):
        betahat.fit(data.cohort, regions=region)
