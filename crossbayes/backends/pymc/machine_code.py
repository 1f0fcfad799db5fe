"""Numba's machine code as a C function, kept in our cache. Numba's own would need the graph again."""

import os
import pickle
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

from crossbayes.backends.cache import cached, code_in, name_for, processor
from crossbayes.backends.pymc.kernel import Code
from crossbayes.backends.versions import versions

_loaded: dict[str, Code] = {}


def code_of(dispatcher: Any, signature: Any) -> Code:
    dispatcher.compile(signature)
    return _code(dispatcher.overloads[signature.args])


def _code(result: Any) -> Code:
    return Code(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name), result)


@cache
def _toolchain() -> object:
    settings = sorted(item for item in os.environ.items() if re.match("NUMBA_(?!CACHE_DIR)", item[0]))
    return versions(("numba", "llvmlite", "numpy", "scipy")), settings, code_in(__file__), sys.version, processor()


def kept(key: object, compile_here: Callable[[], Code]) -> Code:
    """Code that holds addresses of its own process, or is not Numba's, is compiled in every process."""
    name = name_for(key)

    def build(folder: Path) -> None:
        result = _loaded.setdefault(name, compile_here()).owner
        can_move = isinstance(result, CompileResult) and not result.library.has_dynamic_globals
        (folder / "code").write_bytes(serialize.dumps(result._reduce()) if can_move else b"")

    if name not in _loaded:
        entry = cached("pymc", (key, _toolchain()), build)
    if name not in _loaded and (content := (entry.folder / "code").read_bytes()):
        cpu_target.target_context.refresh()
        _loaded[name] = _code(CompileResult._rebuild(cpu_target.target_context, *pickle.loads(content)))
    if name not in _loaded:
        _loaded[name] = compile_here()
    return _loaded[name]
