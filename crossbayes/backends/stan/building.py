"""Compiles a Stan program into CmdStan's sampler and a library that this process can call."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from crossbayes.backends.cache import Entry, cached, code_in, entries_of, size_limit
from crossbayes.backends.protocol import COMPILING, Notify
from crossbayes.backends.stan import headers, toolchain
from crossbayes.errors import BackendError

SAMPLER, LIBRARY = "sampler", "library.so"
_OURS = [Path(__file__).with_name(name) for name in ("build.mk", "calls.hpp", "without_threads.cpp")]
_OPTIMISATION = "O=1"  # compiles a third faster than O3, and samples as fast
_headers_of = cache(headers.Headers)
_HEADER = "header.hpp.gch"
_HEADER_BYTES = 3e8


def built(source: str, notify: Notify, prior: str | None = None, name: str = "model.stan") -> Entry:
    """`prior` is the program that notes the terms of the prior. Stan's messages call the source by its `name`."""
    tools = toolchain.ready(notify)
    identity = tools.identity, _OPTIMISATION, code_in(*_OURS, headers.__file__)

    def build(folder: Path) -> None:
        notify(COMPILING)
        header = precompiled_header(tools) if _is_header_due() else None
        with _workshop(tools) as here:
            try:
                tools.stanc(source, "--name=model", f"--filename-in-msg={name}", f"--o={here / 'model.hpp'}")
                if prior:
                    tools.stanc(prior, "--name=prior_model", "--allow-undefined", f"--o={here / 'prior.hpp'}")
            except ValueError as error:
                raise BackendError(f"Stan could not compile the program:\n{str(error)[-1500:]}") from None
            if header:
                (here / _HEADER).symlink_to(header.folder / _HEADER)

            def make_with(code: str | None) -> None:
                (here / "further.hpp").write_text(_headers_of(tools.home).further(code))
                _make(tools, here, (SAMPLER, LIBRARY), folder)

            try:
                make_with("".join(code_in(*(file for file in here.glob("*.hpp") if file.name != "header.hpp"))))
            except BackendError:  # it may use a function whose file has another name
                logging.getLogger("crossbayes").debug("Compiling again with all of Stan's header.", exc_info=True)
                (here / "everything.o").unlink(missing_ok=True)
                make_with(None)

    return cached("stan", (source, prior, name, identity), build)


def _is_header_due() -> bool:
    """It halves a compilation, but the first one is quicker without."""
    return entries_of("stan-header") + entries_of("stan") > 0 and size_limit() >= 2 * _HEADER_BYTES


def precompiled_header(tools: toolchain.Toolchain) -> Entry:
    def build(folder: Path) -> None:
        with _workshop(tools) as here:
            _make(tools, here, (_HEADER,), folder)

    return cached("stan-header", (tools.identity, _OPTIMISATION, code_in(_OURS[0], headers.__file__)), build)


@contextmanager
def _workshop(tools: toolchain.Toolchain) -> Iterator[Path]:
    """A temporary folder, since make cannot take every character that the cache's path may have."""
    with tempfile.TemporaryDirectory() as scratch:
        for file in _OURS:
            shutil.copy(file, scratch)
        Path(scratch, "header.hpp").write_text(_headers_of(tools.home).common())
        yield Path(scratch)


def _make(tools: toolchain.Toolchain, here: Path, targets: tuple[str, ...], destination: Path) -> None:
    command = ["make", "-f", "makefile", "-f", str(here / "build.mk"), f"HERE={here}", _OPTIMISATION]
    if "-conda-" in tools.variables.get("CXX", ""):
        command.append("SELF_CONTAINED=1")
    command += [str(here / target) for target in targets]
    cure = "Run `crossbayes doctor`, and check that make and a C++ compiler work."
    try:
        subprocess.run(command, cwd=tools.home, env=os.environ | tools.variables, capture_output=True, check=True)
    except FileNotFoundError:
        raise BackendError("Stan needs make, which is not installed.", cure) from None
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace")[-1500:]
        raise BackendError(f"Stan could not compile the program:\n{said}", cure) from None
    for target in targets:
        shutil.move(here / target, destination / target)
