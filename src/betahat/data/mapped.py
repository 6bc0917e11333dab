"""Arrays that live on disk, and so need memory only while they are in use."""

import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from betahat.errors import NO_ROOM, InputError

_MAPPED_TOGETHER = 2**21
"""Reading one byte can map this many, so an array is released together with the bytes just before it."""


def release(array: NDArray[Any], through: NDArray[Any] | None = None) -> None:
    """Give back the memory of a contiguous array if it is mapped from a file. It remains readable.

    `through` is a later view of the same file. All up to its end is then released, which is quicker than part by part.
    """
    owner: Any = array
    while isinstance(owner, np.ndarray):
        if getattr(owner, "mode", None) == "c":  # Changes to a private mapping would be lost.
            return
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(owner, "madvise") and array.size:
        start = array.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
        bytes_before = start % _MAPPED_TOGETHER
        last = array if through is None else through
        n_bytes = last.ctypes.data + last.nbytes - array.ctypes.data
        owner.madvise(mmap.MADV_DONTNEED, start - bytes_before, bytes_before + n_bytes)


def is_mapped_from(array: NDArray[Any], path: Path) -> bool:
    """Say whether an array is a view of this file."""
    owner: Any = array
    while isinstance(owner, np.ndarray) and not isinstance(owner, np.memmap):
        owner = owner.base
    return isinstance(owner, np.memmap) and Path(str(owner.filename)).resolve() == path.resolve()


@contextmanager
def nameless_file() -> Iterator[IO[bytes]]:
    """A temporary file that cannot be left behind. If it finds no room, the error names its disk."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(
            f"{tempfile.gettempdir()}: no room for a temporary file ({error.strerror}); point TMPDIR at a larger disk"
        ) from error


def temporary_shorts(count: int) -> NDArray[np.int16]:
    """An array of `count` 16-bit integers, mapped from a nameless temporary file."""
    with nameless_file() as file:
        if hasattr(os, "posix_fallocate"):  # So that a full disk is an error now, and not a crash later.
            os.posix_fallocate(file.fileno(), 0, 2 * count)
        return np.asarray(np.memmap(file, np.int16, "w+", shape=count))
