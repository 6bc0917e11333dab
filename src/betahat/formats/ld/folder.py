"""Reads and writes the folder that `betahat ld` makes. docs/formats.md specifies it."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from zlib_ng import zlib_ng

from betahat import __version__
from betahat.arguments import check_type
from betahat.arrays import Indices
from betahat.data.ld.blocks import BlockStore, LDBlock
from betahat.data.ld.links import check_links, no_links
from betahat.data.ld.reference import LD
from betahat.data.study import Study
from betahat.data.variants import VARIANT_SCHEMA
from betahat.errors import InputError
from betahat.formats.lists import VariantLists
from betahat.formats.output import write_json, write_table
from betahat.formats.paths import as_path
from betahat.formats.text.tables import PathOrFrame

FORMAT = "betahat-ld"
VERSION = 2
MANIFEST = "manifest.json"
VARIANTS = "variants.parquet"
SIZES = "sizes.npy"
CORRELATIONS = "correlations.npy"
LINKS = "links.parquet"
CHECKSUMS = "checksums.npy"

_DATA = {1: (VARIANTS, SIZES, CORRELATIONS), 2: (VARIANTS, SIZES, CORRELATIONS, LINKS)}
"""The files that each version of the format has checksums for."""
_REMEDY = "copy the folder again, or make it anew with `betahat ld`"


def block_store(folder: Path) -> BlockStore:
    """A store that writes blocks into a new folder as they are made. Finish it with `write_description`."""

    def store(blocks: Iterable[LDBlock]) -> list[LDBlock]:
        sizes = []
        with (folder / CORRELATIONS).open("xb") as file:
            _write_header(file, 0)
            for block in blocks:
                file.write(block.astype("<i2", copy=False).data)
                sizes.append(len(block))
            file.seek(0)
            _write_header(file, sum(size * size for size in sizes))  # NumPy leaves room for it to grow.
        return _map_blocks(folder, sizes)

    return store


def write_description(ld: LD, folder: Path) -> None:
    """Write all but the correlations. Samples that were left out are not named, so the folder can be shared."""
    for name, table in (VARIANTS, ld.variants), (LINKS, ld.links):
        with (folder / name).open("wb") as file:
            table.write_parquet(file, compression="lz4")
    np.save(folder / SIZES, np.diff(ld.bounds).astype("<i8"))
    write_table(ld.dropped.filter(pl.col("kind") == "variant").drop("source"), folder / "dropped.tsv")
    running = _running_checksums(folder / CORRELATIONS, np.diff(ld.bounds))
    np.save(folder / CHECKSUMS, np.array(running, "<u4"))
    checksums = {name: _checksum(folder / name) for name in _DATA[VERSION] if name != CORRELATIONS}
    manifest = {
        "format": FORMAT,
        "format_version": VERSION,
        "betahat": __version__,
        "people": ld.people,
        "variants": len(ld.variants),
        "blocks": len(ld.blocks),
        "settings": ld.settings,
        "crc32": checksums | {CORRELATIONS: running[-1]},
    }
    write_json(manifest, folder / MANIFEST)


def write_ld(ld: LD, path: str | Path) -> None:
    """Save an LD reference, for `read_ld` and for the commands' --ld option.

    Args:
        ld: What `build_ld`, `import_ld` or `LD.from_matrix` returns.
        path: A folder that is new or empty.

    Examples:
        >>> import betahat
        >>> betahat.write_ld(betahat.build_ld(example.cohort.genotypes), "panel")
        >>> len(betahat.read_ld("panel").variants)
        400
    """
    check_type("ld", ld, LD, hint="make one with build_ld or LD.from_matrix")
    folder = as_path("path", path)
    if folder.is_file():
        raise InputError(f"{folder}: is a file; give the name of a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty; choose another folder")
    block_store(folder)(ld.blocks)
    write_description(ld, folder)


def read_ld(
    path: str | Path,
    *,
    extract: PathOrFrame | None = None,
    exclude: PathOrFrame | None = None,
    regions: PathOrFrame | None = None,
    exclude_regions: PathOrFrame | None = None,
) -> LD:
    """Open an LD reference, after checking that its files are whole.

    Args:
        path: A folder written by `betahat ld` or `write_ld`.
        extract: The variants to keep, as in `apply_lists`. Only the blocks that hold them are read and checked.
        exclude: The variants to leave out.
        regions: The regions to keep.
        exclude_regions: The regions to leave out.

    Returns:
        An `LD` object, whose correlations stay on disk until they are used.

    Examples:
        >>> import betahat
        >>> betahat.write_ld(betahat.build_ld(example.cohort.genotypes), "reference")
        >>> betahat.read_ld("reference").people
        300
    """
    return read_chosen(as_path("path", path), VariantLists(extract, exclude, regions, exclude_regions))


def read_chosen(folder: Path, lists: VariantLists, studies: Sequence[Study] = ()) -> LD:
    """The LD among the variants that pass the lists, for these `studies` if any."""
    checks_by_block = bool(lists) and (folder / CHECKSUMS).is_file()
    ld = _open_folder(folder, unchecked=CORRELATIONS if checks_by_block else None)
    if not lists:
        return ld
    chosen = lists.passing(ld.variants, ld.name, studies)
    if checks_by_block:
        _check_blocks(folder, ld, np.flatnonzero(np.logical_or.reduceat(chosen, ld.bounds[:-1])))
    return ld.take(chosen)


def _check_blocks(folder: Path, ld: LD, numbers: Indices) -> None:
    try:
        running = np.load(folder / CHECKSUMS).astype("<u4").reshape(len(ld.blocks) + 1).tolist()
    except (ValueError, EOFError) as error:
        raise InputError(f"{folder}: {CHECKSUMS} is damaged or truncated; {_REMEDY}") from error
    for number in numbers:
        if zlib_ng.crc32(ld.blocks[number].data, running[number]) != running[number + 1]:
            raise InputError(f"{folder}: {CORRELATIONS} or {CHECKSUMS} is damaged; {_REMEDY}")
        ld.release([number])


def _open_folder(folder: Path, unchecked: str | None) -> LD:
    manifest = _read_manifest(folder)
    names = _DATA[manifest["format_version"]]
    for name in names:
        if not (folder / name).is_file():
            raise InputError(f"{folder}: {name} is missing; {_REMEDY}")
        if name != unchecked and _checksum(folder / name) != manifest["crc32"].get(name):
            raise InputError(f"{folder}: {name} is damaged or truncated; {_REMEDY}")
    # Checksums miss the faults of another writer, and the kernels trust these sizes.
    try:
        variants = pl.read_parquet(folder / VARIANTS, glob=False)
        sizes = np.load(folder / SIZES, mmap_mode="r")
        if not (_describes(variants, manifest) and _covers(sizes, len(variants))):
            raise ValueError(f"{VARIANTS} does not fit {SIZES} and {MANIFEST}")
        blocks = _map_blocks(folder, sizes.tolist())
        links = pl.read_parquet(folder / LINKS, glob=False) if LINKS in names else no_links()
        check_links(links, len(variants))
    except (InputError, ValueError, EOFError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{folder}: its files are damaged, or do not agree with each other; {_REMEDY}") from error
    return LD(variants, blocks, manifest["people"], str(folder), manifest["settings"], links=links)


def _describes(variants: pl.DataFrame, manifest: dict[str, Any]) -> bool:
    """Whether a table has the columns of variants, and the manifest counts each of its chromosomes."""
    for name, kind in {**VARIANT_SCHEMA, "frequency": pl.Float64()}.items():
        if name not in variants or variants[name].dtype.is_numeric() != kind.is_numeric():
            return False
    counts = manifest["settings"].get("scored_variants")
    if counts is None:
        return True
    return isinstance(counts, dict) and all(isinstance(counts.get(chrom), int) for chrom in variants["chrom"].unique())


def _covers(sizes: np.ndarray, n_variants: int) -> bool:
    """Whether the blocks' sizes are positive and add up to the number of variants."""
    if sizes.ndim != 1 or sizes.dtype != "<i8":
        return False
    return n_variants > 0 and sum(sizes.tolist()) == n_variants and bool(sizes.min() > 0)


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder}: has no {MANIFEST}, so it is not an LD folder; make one with `betahat ld`, "
            "from --genotypes or, for another program's LD, with --import"
        )
    damaged = InputError(f"{folder}: {MANIFEST} is damaged, or not that of an LD folder; {_REMEDY}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise damaged from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise damaged
    if isinstance(version := manifest.get("format_version"), int) and version > VERSION:
        raise InputError(
            f"{folder}: is in version {version} of the LD format, and this betahat "
            f"reads up to version {VERSION}; upgrade betahat"
        )
    kinds = {"format_version": int, "people": int, "settings": dict, "crc32": dict}
    if not all(isinstance(manifest.get(name), kind) for name, kind in kinds.items()) or version not in _DATA:
        raise damaged
    if not (2 < manifest["people"] < 2**63 and isinstance(manifest["settings"].get("build"), str | None)):
        raise damaged
    effective = manifest["settings"].get("effective_people", 1)
    if not (isinstance(effective, int | float) and 1 <= effective <= manifest["people"]):
        raise damaged
    return manifest


def _write_header(file: BinaryIO, entries: int) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": "<i2", "fortran_order": False, "shape": (entries,)})


def _map_blocks(folder: Path, sizes: Sequence[int]) -> list[LDBlock]:
    """Each block as a square view of the file of correlations."""
    entries = np.asarray(np.load(folder / CORRELATIONS, mmap_mode="r"))
    if entries.dtype != "<i2" or entries.ndim != 1:
        raise ValueError(f"{CORRELATIONS} is not a row of 16-bit integers")
    parts = np.split(entries, np.cumsum(np.square(sizes))[:-1])
    return [part.reshape(size, size) for part, size in zip(parts, sizes, strict=True)]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(2**18):
            checksum = zlib_ng.crc32(chunk, checksum)
    return checksum


def _running_checksums(path: Path, sizes: Indices) -> list[int]:
    """The CRC-32 of the file of correlations up to the start of each block, and then of all of it."""
    block_bytes = (2 * sizes**2).tolist()
    checksums = [0]
    with path.open("rb") as file:
        for n_bytes in path.stat().st_size - sum(block_bytes), *block_bytes:
            checksums.append(zlib_ng.crc32(file.read(n_bytes), checksums[-1]))
    return checksums[1:]
