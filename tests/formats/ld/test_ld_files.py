import json
import mmap
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
import zarr
from click.testing import CliRunner
from cohorts import betahat
from panels import linked_copies, panel
from paths import RELEASED
from scipy.linalg import block_diag

from betahat import (
    Design,
    InputError,
    StudyDesign,
    build_ld,
    fit,
    import_ld,
    read_genes,
    read_genotypes,
    read_ld,
    read_map,
    simulate,
    write_bed,
    write_ld,
)
from betahat.analyses.ld.build import build_ld as build_exact_ld
from betahat.cli import cli
from betahat.kernels import UNIT

SAMPLE = RELEASED / "ld-1"
COPIES = linked_copies(300, [30, 40])


def dense(ld):
    return block_diag(*ld.blocks) / UNIT


def test_a_folder_gives_back_what_was_written_even_after_release(tmp_path):
    ld = build_ld(panel(COPIES), max_block=50)
    write_ld(ld, tmp_path)
    read = read_ld(tmp_path)
    read.release(range(len(read.blocks)))
    ld.release(range(len(ld.blocks)))
    assert (dense(read) == dense(ld)).all()
    assert read.variants.equals(ld.variants)
    assert (read.people, read.settings) == (300, ld.settings)
    with pytest.raises(InputError, match="not empty"):
        write_ld(ld, tmp_path)


def test_release_gives_mapped_pages_back(tmp_path):
    status = Path("/proc/self/statm")
    if not status.exists():
        pytest.skip("needs Linux to see resident memory")
    write_ld(
        build_ld(
            panel(linked_copies(20, [1500])),
            blocks=pl.DataFrame({"chrom": ["1"], "start": 1, "end": 10**9}),
            max_block=1500,
        ),
        tmp_path,
    )
    ld = read_ld(tmp_path)
    ld.blocks[0].max()
    before = int(status.read_text().split()[1])
    ld.release([0])
    assert before - int(status.read_text().split()[1]) > ld.blocks[0].nbytes / 2 / mmap.PAGESIZE


def test_the_first_version_of_the_format_still_opens():
    ld = read_ld(SAMPLE)
    expected = block_diag(*(np.corrcoef(part.T) for part in np.hsplit(sample_copies(), [3])))
    assert dense(ld) == pytest.approx(expected, abs=1 / UNIT)
    assert (ld.people, ld.variants["chrom"].to_list()) == (12, ["1", "1", "1", "X", "X"])


def sample_copies():
    return (np.arange(1, 13)[:, None] ** 2 // np.array([2, 3, 5, 7, 11])) % 3


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-3] ^= 1
    path.write_bytes(content)


def newer(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))


def rewritten(change):
    """As by a faulty writer, whose checksums are right."""

    def rewrite(path):
        if path.suffix == ".npy":
            np.save(path, change(np.load(path)))
        else:
            change(pl.read_parquet(path.read_bytes())).write_parquet(path)
        manifest = json.loads(path.with_name("manifest.json").read_text())
        manifest["crc32"][path.name] = zlib.crc32(path.read_bytes())
        path.with_name("manifest.json").write_text(json.dumps(manifest))

    return rewrite


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("correlations.npy", flip_a_bit, "correlations.npy is damaged"),
        ("correlations.npy", lambda path: path.write_bytes(path.read_bytes()[:-2]), "truncated"),
        ("variants.parquet", Path.unlink, "variants.parquet is missing"),
        ("manifest.json", Path.unlink, "not an LD folder"),
        ("manifest.json", lambda path: path.write_text("{"), "manifest.json is damaged"),
        ("manifest.json", lambda path: path.write_text(path.read_text().replace(": 12,", ": 0,")), "is damaged"),
        ("manifest.json", lambda path: path.write_text(path.read_text().replace('"X"', '"Y"')), "do not agree"),
        ("sizes.npy", rewritten(lambda sizes: sizes + 1), "do not agree"),
        ("sizes.npy", rewritten(lambda sizes: np.array([4, 1])), "do not agree"),
        ("sizes.npy", rewritten(lambda sizes: -sizes), "do not agree"),
        ("correlations.npy", rewritten(lambda entries: entries.astype(np.int8)), "do not agree"),
        ("correlations.npy", rewritten(lambda entries: entries.astype(">i2")), "do not agree"),
        ("variants.parquet", rewritten(lambda table: pl.concat([table, table])), "do not agree"),
        ("variants.parquet", rewritten(lambda table: table.drop("frequency")), "do not agree"),
        ("manifest.json", newer, "version 3 .* upgrade"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(tmp_path, name, damage, message):
    folder = shutil.copytree(SAMPLE, tmp_path / "panel")
    damage(folder / name)
    with pytest.raises(InputError, match=f"panel: .*{message}"):
        read_ld(folder)


@pytest.mark.parametrize(
    "text",
    [
        "chr position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n22 100 9.6 0\n22 900 1.5 0.25\n",
        "pos\tchr\tcM\n900\t22\t0.25\n100\t22\t0\n",
        "Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)\nchr22\t100\t9.6\t0\nchr22\t900\t1.5\t0.25\n",
        "position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n100 9.6 0\n900 1.5 0.25\n",
        "22 . 0 100\n22 . 0.25 900\n",
    ],
)
def test_map_layouts(tmp_path, text):
    (tmp_path / "map_chr22.txt").write_text(text)
    assert read_map(tmp_path).rows() == [("22", 100, 0.0), ("22", 900, 0.25)]


@pytest.mark.parametrize(
    ("text", "message"),
    [("pos cM\n1 0\n2 1\n", "names no chromosome"), ("chr pos cM\n1 1 5\n1 2 3\n1 3 4\n", "does not rise")],
)
def test_unusable_maps(tmp_path, text, message):
    (tmp_path / "map.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_map(tmp_path / "map.txt")


def write_prscs(folder):
    table = panel(COPIES).variants.select(
        CHR="chrom", SNP="id", BP="pos", A1="effect_allele", A2="other_allele", MAF=COPIES.mean(axis=0) / 2
    )
    table.write_csv(folder / "snpinfo_1kg_hm3", separator="\t")
    with h5py.File(folder / "ldblk_1kg_chr1.hdf5", "w") as file:
        for number, span in [(2, slice(0, 30)), (3, slice(0)), (10, slice(30, 70))]:
            file[f"blk_{number}/ldblk"] = np.corrcoef(COPIES.T)[span, span]
            file[f"blk_{number}/snplist"] = np.array(table["SNP"][span].to_list(), "S8")


def write_magenpy(folder, band, kind, estimator="windowed"):
    group = zarr.open_group(folder / "chr_1", mode="w", zarr_format=2)
    group.attrs.update({"Chromosome": 1, "Sample size": 300, "LD estimator": estimator})
    rows = [row[i + 1 : i + 1 + band] for i, row in enumerate(np.corrcoef(COPIES.T))]
    variants = panel(COPIES).variants
    arrays = {
        "matrix/data": np.rint(np.concatenate(rows) * np.iinfo(kind).max).astype(kind),
        "matrix/indptr": np.cumsum([0, *map(len, rows)]),
        "metadata/bp": variants["pos"].to_numpy(),
        "metadata/maf": COPIES.mean(axis=0) / 2,
    }
    for theirs, ours in {"snps": "id", "a1": "effect_allele", "a2": "other_allele"}.items():
        arrays[f"metadata/{theirs}"] = np.array(variants[ours].to_list(), "T")
    for name, values in arrays.items():
        group.create_array(name, data=values)


@pytest.mark.parametrize("write", [write_prscs, lambda folder: write_magenpy(folder, 70, np.int16)])
def test_an_import_equals_ld_built_from_the_same_genotypes(tmp_path, write):
    write(tmp_path)
    imported, built = import_ld(tmp_path, people=300, max_block=50), build_exact_ld(panel(COPIES), max_block=50)
    assert imported.variants["id"].equals(built.variants["id"])
    assert dense(imported) == pytest.approx(dense(built), abs=2e-4)
    assert imported.variants["ld_score"].to_numpy() == pytest.approx(built.variants["ld_score"], abs=1e-2)


def test_a_narrow_band_is_repaired_and_not_shrunk_twice(tmp_path):
    write_magenpy(tmp_path, 12, np.int8, "shrinkage")
    banded = np.triu(np.tril(np.corrcoef(COPIES.T), 12), -12)
    ld = import_ld(tmp_path)
    assert np.linalg.eigvalsh(banded)[0] < -0.05
    assert np.linalg.eigvalsh(dense(ld))[0] > 0
    assert np.abs(dense(ld) - banded).max() == pytest.approx(ld.settings["largest_repair"], abs=0.01)
    assert ld.settings["largest_repair"] < 0.15
    assert ld.settings["shrink"] == 0


def test_unusable_imports(tmp_path):
    with pytest.raises(InputError, match="not a folder with"):
        import_ld(tmp_path)
    write_prscs(tmp_path)
    with pytest.raises(InputError, match="--people"):
        import_ld(tmp_path)
    (tmp_path / "ldblk_1kg_chr2.hdf5").write_bytes((tmp_path / "ldblk_1kg_chr1.hdf5").read_bytes()[:999])
    with pytest.raises(InputError, match=r"chr2\.hdf5: truncated"):
        import_ld(tmp_path, people=300)
    write_magenpy(tmp_path, 12, np.int8)
    (tmp_path / "chr_1/matrix/data/0").unlink()
    with pytest.raises(InputError, match="part of its matrix is missing"):
        import_ld(tmp_path)


def test_the_command_builds_on_chosen_people_and_names_none_of_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bed(panel(COPIES), "panel")
    Path("keep").write_text("".join(f"person{i}\n" for i in range(1, 201)))
    Path("blocks.bed").write_text("chr1\t0\t10000\nchr1\t10000\t90000\n")
    command = "ld --genotypes panel --keep keep --regions 1:1-50000 --blocks blocks.bed --shrink 0 --out ld"
    assert CliRunner().invoke(cli, command).exit_code == 0
    parts = np.hsplit(COPIES[:200, :50], [10])
    assert dense(read_ld("ld")) == pytest.approx(block_diag(*(np.corrcoef(part.T) for part in parts)), abs=1e-3)
    assert not any(b"person" in file.read_bytes() for file in Path("ld").iterdir())
    failed = CliRunner().invoke(cli, "ld --genotypes panel --max-block 0 --out other")
    assert (failed.exit_code, list(Path().glob("other*"))) == (1, [])


def test_a_real_panel_is_compact(shared):
    ld = build_ld(read_genotypes(shared / "1kg_eur503/chr22"), cm=read_map(shared / "annotation/gmap_b37"))
    assert sum(block.nbytes for block in ld.blocks) / len(ld.variants) * 1.1e6 < 1e9


def test_a_folder_keeps_the_build_for_its_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = simulate(Design(people=100, test_people=20, variants=60, causal=2, studies=(StudyDesign(),)))
    write_bed(data.cohort.genotypes, "panel")
    betahat("ld", "--genotypes", "panel", "--build", "hg38", "--out", "ld")
    assert fit(data.studies[0], ld=read_ld("ld"), inference="vb").build == "GRCh38"
    assert build_ld(replace(data.cohort.genotypes, build="GRCh37")).take(slice(30)).build == "GRCh37"


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_map, "chr\tpos\tcM\n1\t100\t0.1\n1\t900\t0.3\nTotal\t1000\t0.4\n"),
        (read_genes, "gene\tchr\tstart\tend\nA\t1\t10\t20\nB\t2\t10\t30\nTOTAL\t3\t20\t50\n"),
    ],
)
def test_a_row_of_totals_is_refused(tmp_path, read, text):
    (tmp_path / "table.tsv").write_text(text)
    with pytest.raises(InputError, match="sums up the others"):
        read(tmp_path / "table.tsv")
