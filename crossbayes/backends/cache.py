"""The user's cache of compiled programs.

An entry is built under a lock, beside its place, and appears by one rename, with a seal that lists its files. An entry
that no longer matches its seal is built again. Past the size limit, what was used longest ago is removed.
"""

import fcntl
import hashlib
import math
import os
import platform
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from crossbayes.errors import BackendError

PROGRAMS, LIMIT = "CROSSBAYES_PROGRAMS", "CROSSBAYES_CACHE_MB"
PIECES = "pieces"  # holds the files that a library caches for itself, any of which may be deleted
_DEFAULT_MEGABYTES = 3000
_LONGEST_READ = 10**8  # bytes; a longer file is known by its size, since reading it would cost what it saves
_SEAL = "seal"
_ENTRY_NAME = "[0-9a-f]" * 24


def cache_root() -> Path:
    return Path(os.environ.get("CROSSBAYES_CACHE") or user_cache_path("crossbayes")).absolute()


def programs_root() -> Path:
    """Where compiled programs lie. A benchmark moves this alone, to compile afresh with the CmdStan that is there."""
    return Path(os.environ.get(PROGRAMS) or cache_root()).absolute()


def name_for(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:24]


def processor() -> tuple[str, list[str]]:
    """For the key of machine code: all that a compiler may learn of this processor."""
    listed = Path("/proc/cpuinfo")
    first = listed.read_text().partition("\n\n")[0] if listed.exists() else platform.platform()
    kept = re.findall(r"^(?:vendor_id|cpu family|model|flags|Features|CPU implementer|CPU part)\b.*", first, re.M)
    return platform.machine(), kept or [first]


class Entry:
    """A folder of the cache. No process removes it while this object lives."""

    def __init__(self, folder: Path) -> None:
        """Raises OSError unless the entry is there and whole."""
        self.folder, self._descriptor = folder, -1
        self._descriptor = os.open(folder / _SEAL, os.O_RDONLY)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)
        if (folder / _SEAL).read_bytes() != _seal_of(folder):
            raise OSError(f"{folder} is damaged")
        with suppress(OSError):  # a cache that is read-only still serves
            os.utime(folder / _SEAL)

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)


def _seal_of(folder: Path) -> bytes:
    files = sorted(path for path in folder.iterdir() if path.name != _SEAL)
    marks = [size if (size := path.stat().st_size) > _LONGEST_READ else zlib.crc32(path.read_bytes()) for path in files]
    return repr([(path.name, mark) for path, mark in zip(files, marks, strict=True)]).encode()


def entries_of(kind: str) -> int:
    return len(list(programs_root().glob(f"{kind}/{_ENTRY_NAME}/{_SEAL}")))


def cached(kind: str, key: object, build: Callable[[Path], None]) -> Entry:
    """The folder that `build` filled for this key, now or earlier."""
    folder = programs_root() / kind / name_for(key)
    with suppress(OSError):
        return Entry(folder)
    limit = size_limit()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(OSError):  # another process may have built it meanwhile
                return Entry(folder)
            partial = folder.with_suffix(".partial")
            for leftover in (partial, folder):
                shutil.rmtree(leftover, ignore_errors=True)
            partial.mkdir()
            build(partial)
            (partial / _SEAL).write_bytes(_seal_of(partial))
            entry = Entry(partial)
            entry.folder = partial.rename(folder)
    except OSError as error:
        cure = "Free some space, or set CROSSBAYES_CACHE to a folder that you can write to."
        raise BackendError(f"The cache {folder.parent} cannot be written: {error}", cure) from None
    _shrink_to(limit)
    return entry


def size_limit() -> float:
    text, megabytes = os.environ.get(LIMIT) or str(_DEFAULT_MEGABYTES), math.nan
    with suppress(ValueError):
        megabytes = float(text)
    if not megabytes >= 0:
        raise BackendError(f"{LIMIT} is {text!r}, which is not a number of megabytes.", "Set it to one, such as 2000.")
    return megabytes * 1e6


def _contents() -> Iterator[tuple[float, int, Path]]:
    """The last use, the size and the path of each entry and each piece. Nothing else is ours to remove."""
    for seal in programs_root().glob(f"*/{_ENTRY_NAME}/{_SEAL}"):
        with suppress(OSError):  # another process is removing it
            yield seal.stat().st_mtime, sum(path.stat().st_size for path in seal.parent.iterdir()), seal.parent
    for piece in programs_root().glob(f"{PIECES}/{_ENTRY_NAME}/**/*.nb[ic]"):
        with suppress(OSError):
            yield max((found := piece.stat()).st_atime, found.st_mtime), found.st_size, piece


def _shrink_to(limit: float) -> None:
    contents = sorted(_contents())
    excess = sum(size for _, size, _ in contents) - limit
    for _, size, path in contents:
        if excess <= 0:
            return
        with suppress(OSError):  # it is in use, or gone
            _remove(path)
            excess -= size


def _remove(path: Path) -> None:
    if path.is_file():
        path.unlink()
        return
    with (path / _SEAL).open("rb") as seal:
        fcntl.flock(seal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(path)
    path.with_suffix(".lock").unlink(missing_ok=True)


def code_in(*files: str | Path) -> list[str]:
    """For a key: the text of the files whose code ends up in what is compiled."""
    return [Path(file).read_text(encoding="utf-8") for file in files]
