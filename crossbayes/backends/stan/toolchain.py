"""Finds CmdStan, or installs conda-forge's build, with its compiler, into the user's cache."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from crossbayes.backends.cache import cache_root, code_in, processor
from crossbayes.backends.protocol import Announcement, Notify
from crossbayes.errors import BackendError

VERSION = "2.39"
OLDEST = (2, 37)  # what cmdstanpy supports
_OWN_COPY = "or install CmdStan yourself and set CMDSTAN to its folder"


@dataclass(frozen=True)
class Toolchain:
    home: Path
    version: str

    @property
    def identity(self) -> object:
        """All that decides the machine code. A user's own flags may target this very processor."""
        local = code_in(*self.home.glob("make/local"))
        # cmdstanpy sets STAN_NUM_THREADS whenever it samples, and no compiler reads that.
        flags = sorted(item for item in os.environ.items() if re.match("CXX|CPPFLAGS|LDFLAGS|STAN(?!_NUM)", item[0]))
        return self.version, str(self.home), local, flags, processor()

    @property
    def variables(self) -> dict[str, str]:
        """conda-forge's build lies in PREFIX/bin/cmdstan and must be compiled with the tools of that prefix."""
        tools, variables = self.home.parent, {"CMDSTAN": str(self.home)}
        if compiler := next(iter(sorted(tools.glob("*-conda-*-c++")) or sorted(tools.glob("*-apple-*-clang++"))), None):
            variables |= {"PATH": f"{tools}{os.pathsep}{os.environ.get('PATH', '')}", "CXX": compiler.name}
        return variables

    def stanc(self, source: str, *options: str) -> str:
        """What Stan's compiler prints for this text. Raises ValueError with its complaint."""
        command = [str(self.home / "bin" / "stanc"), "-", *options]
        with tempfile.TemporaryDirectory() as scratch:  # for the C++ that some options write besides
            done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", cwd=scratch)
        if done.returncode:
            raise ValueError(done.stderr.strip())
        return done.stdout


def _prefix() -> Path:
    return cache_root() / f"cmdstan-{VERSION}"


def _toolchain_at(home: Path) -> Toolchain | None:
    if not ((home / "makefile").is_file() and (home / "bin" / "stanc").is_file()):
        return None
    found = re.search(r"^CMDSTAN_VERSION := ((\d+)\.(\d+)\S*)", (home / "makefile").read_text(), re.MULTILINE)
    return Toolchain(home, found[1]) if found and (int(found[2]), int(found[3])) >= OLDEST else None


def existing() -> Toolchain | None:
    if named := os.environ.get("CMDSTAN"):
        if toolchain := _toolchain_at(Path(named).absolute()):
            return toolchain
        cause = f"CMDSTAN is {named}, which is not a built CmdStan of version {OLDEST[0]}.{OLDEST[1]} or newer."
        raise BackendError(cause, "Correct the variable, or unset it to let crossbayes install CmdStan.")
    homes = sorted((Path.home() / ".cmdstan").glob("cmdstan-*"), reverse=True)
    if (_prefix() / "installed").exists():
        homes.append(_prefix() / "bin" / "cmdstan")
    return next(filter(None, map(_toolchain_at, homes)), None)


def installed_version() -> str | None:
    with suppress(BackendError):  # a wrong CMDSTAN is reported as the backend's failure
        return toolchain.version if (toolchain := existing()) else None
    return None


def describe() -> str:
    if toolchain := existing():
        return f"CmdStan {toolchain.version} in {toolchain.home}"
    return f"no CmdStan yet; the first use installs {VERSION} into {_prefix()} (210 MB to download, 1.1 GB on disk)"


def ready(notify: Notify) -> Toolchain:
    return existing() or _install(notify)


def _install(notify: Notify) -> Toolchain:
    """The files hold their own location, so the folder cannot be renamed into place: a last file marks it whole."""
    prefix = _prefix()
    if re.search(r"\s", str(prefix)):
        cure = f"Set CROSSBAYES_CACHE to a folder without spaces, {_OWN_COPY}."
        raise BackendError(f"CmdStan cannot be built in {prefix}, because the path has a space.", cure)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.parent / "cmdstan.lock"):
            if not (prefix / "installed").exists():
                what = f"Installing CmdStan {VERSION} and its compiler into {prefix}. This happens once (210 MB)."
                notify(Announcement(what))
                shutil.rmtree(prefix, ignore_errors=True)
                import asyncio

                asyncio.run(_download(prefix))
                (prefix / "installed").touch()
    except Exception as error:  # py-rattler's errors have no common base
        cure = (
            f"Connect to the network and run again, {_OWN_COPY}, or leave Stan out: --backends pymc,numpyro,reference."
        )
        raise BackendError(f"CmdStan could not be installed from conda-forge: {error}", cure) from None
    if toolchain := existing():
        return toolchain
    raise BackendError(f"The CmdStan in {prefix} is damaged.", "Delete that folder and run again.")


async def _download(prefix: Path) -> None:
    import rattler

    downloads = cache_root() / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [f"cmdstan={VERSION}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    shutil.rmtree(downloads)
