"""Mends the cache in which Numba keeps machine code, since Numba itself fails on a damaged file at every call."""

import io
import pickletools
from contextlib import suppress
from pathlib import Path


def remove_truncated(folder: Path) -> None:
    for file in folder.rglob("*.nb[ic]"):
        with suppress(OSError):  # another process has removed it
            if not _is_whole(file.read_bytes(), pickles=2 if file.suffix == ".nbi" else 1):
                file.unlink()


def _is_whole(content: bytes, pickles: int) -> bool:
    """An index is Numba's version and then a table; a file of code is one pickle."""
    stream = io.BytesIO(content)
    try:
        for _ in range(pickles):
            list(pickletools.genops(stream))
    except ValueError:
        return False
    return True
