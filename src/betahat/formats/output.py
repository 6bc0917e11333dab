"""Output that appears whole or not at all.

Work goes to a scratch folder beside the destination and is renamed into place at the end. Enter the
context before reading any input, so that a destination that cannot be used is refused at once, and so that
an input is refused if the output would replace it.
"""

import json
import math
import os
import platform
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from betahat import __version__
from betahat.errors import NO_ROOM, InputError
from betahat.formats.input_guard import refusing_to_read
from betahat.formats.text.textfile import TextFile

CONTENTS = ".betahat"
"""Lists what betahat wrote in a folder, which is all that it will ever delete."""
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_LIBRARIES = ("numpy", "scipy", "numba", "polars")


@contextmanager
def output_file(path: str | Path, overwrite: bool = False, companions: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a path of the same name to write to. It becomes `path` if the block ends without an error.

    `companions` are the endings of the files that are written beside it, such as "-meta.yaml". They are checked and
    published in the same way. One that replaces no file gets the permissions of `path`.
    """
    target = Path(path).resolve()
    beside = [Path(f"{target}{ending}") for ending in companions]
    with _staged(Path(path), overwrite, _check_file, beside) as file:
        yield file
        for written in file.parent.iterdir():
            earlier = target.with_name(written.name)
            _copy_permissions(earlier if earlier.exists() else target, written)


@contextmanager
def output_folder(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder to fill. It becomes `path` if the block ends without an error."""
    with _staged(Path(path), overwrite, _check_folder) as folder:
        folder.mkdir()
        _copy_permissions(Path(path), folder)
        yield folder
        (folder / CONTENTS).write_text("\n".join(sorted(_files(folder))) + "\n", encoding="utf-8")
        for written in folder.rglob("*"):
            _copy_permissions(path / written.relative_to(folder), written)


def _copy_permissions(earlier: Path, new: Path) -> None:
    """Give what is new the group, mode and access lists of whatever it replaces."""
    if not earlier.exists():
        return
    group = earlier.stat().st_gid
    if group != new.stat().st_gid:
        try:
            os.chown(new, -1, group)
        except PermissionError as error:
            raise InputError(f"{earlier}: belongs to a group that you are not in; choose another --out") from error
    shutil.copystat(earlier, new)
    os.utime(new)


def _files(folder: Path) -> set[str]:
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if not file.is_dir()}


def _check_file(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path}: is a folder or a device; give --out the name of a file")
    if not overwrite:
        raise InputError(f"{path}: already exists; choose another --out, or add --overwrite")
    listing = path.resolve().with_name(CONTENTS)
    if listing.is_file() and path.resolve().name in TextFile(listing):
        raise InputError(f"{path}: is part of an earlier result in its folder; choose another --out")


def _check_folder(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise InputError(f"{path}: is a file; give --out the name of a folder")
    if path.resolve() == Path.cwd() or os.path.ismount(path.resolve()):
        raise InputError(f"{path}: is the working folder or a mount point; give --out a folder inside it")
    if not any(path.iterdir()):
        return
    if not (path / CONTENTS).is_file():
        raise InputError(f"{path}: already exists and betahat did not write it; choose another --out")
    if not overwrite:
        raise InputError(f"{path}: already holds a result; choose another --out, or add --overwrite")
    ours = {CONTENTS, *TextFile(path / CONTENTS)}
    if foreign := sorted(name for name in _files(path) - ours if Path(name).name not in _DESKTOP_LITTER):
        raise InputError(
            f"{path}: holds {foreign[0]}, which is not part of the result that --overwrite would replace; "
            "move it, or choose another --out"
        )


@contextmanager
def _staged(
    path: Path, overwrite: bool, check: Callable[[Path, bool], None], companions: Sequence[Path] = ()
) -> Iterator[Path]:
    destinations = [path, *companions]
    for destination in destinations:
        check(destination, overwrite)
    target = path.resolve()
    beside = next(folder for folder in target.parents if folder.exists())
    try:
        scratch = Path(tempfile.mkdtemp(prefix=f"{target.name}.unfinished-", dir=beside))
    except OSError as error:
        raise InputError(f"{path}: cannot write in {beside}: {error.strerror}") from error
    try:
        with ExitStack() as guards:
            for destination in filter(Path.exists, destinations):
                guards.enter_context(refusing_to_read(destination))
            yield scratch / target.name
        for destination in destinations:  # Another run may have finished meanwhile.
            check(destination, overwrite)
        _publish(scratch / target.name, target, overwrite)
        for companion in companions:
            (scratch / companion.name).replace(companion)
    except OSError as error:
        # Polars gives the number only in the text.
        if code := next((n for n in NO_ROOM if n == error.errno or f"os error {n})" in str(error)), None):
            raise OSError(code, f"{os.strerror(code)}; nothing was written", str(path)) from error
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _publish(new: Path, target: Path, overwrite: bool) -> None:
    """Rename into place. A folder cannot replace a full one in one step, so that one steps aside first."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if not (overwrite and target.is_dir()):
        new.replace(target)
        return
    earlier = new.parent.with_name(new.parent.name.replace(".unfinished-", ".earlier-"))
    try:
        target.rename(earlier)
        new.rename(target)
    finally:
        if not target.exists():
            earlier.rename(target)
    shutil.rmtree(earlier, ignore_errors=True)


def write_table(table: pl.DataFrame, path: Path, missing: str = "NA") -> None:
    """Write tab-separated text with a header, compressed if the name ends in .gz."""
    packed = path.suffix == ".gz"
    with path.open("wb") as file:
        table.fill_nan(None).write_csv(
            file,
            separator="\t",
            null_value=missing,
            compression="gzip" if packed else "uncompressed",
            compression_level=1 if packed else None,
            check_extension=False,
        )


def write_json(content: Mapping[str, Any], path: Path) -> None:
    """Write strict JSON: a number that is not finite becomes null, and a named tuple an object."""
    path.write_text(json.dumps(_plain(content), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def provenance() -> dict[str, Any]:
    """The `command` and `versions` entries of a summary.json."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    program = Path(sys.argv[0]).name.replace("__main__.py", "betahat")
    return {
        "command": shlex.join([program, *sys.argv[1:]]),
        "versions": {"betahat": __version__, "python": platform.python_version(), **loaded},
    }
