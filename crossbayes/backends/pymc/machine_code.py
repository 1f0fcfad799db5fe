"""Numba's machine code as a C function, and as bytes for the cache. Numba's own cache needs the graph again."""

import pickle
from typing import Any

from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

from crossbayes.backends.pymc.kernel import Code


def code_of(dispatcher: Any, signature: Any) -> Code:
    dispatcher.compile(signature)
    return _code(dispatcher.overloads[signature.args])


def _code(result: Any) -> Code:
    return Code(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name), result)


def dumped(code: Code) -> bytes:
    """Empty if the code holds addresses of this process."""
    if not isinstance(code.owner, CompileResult) or code.owner.library.has_dynamic_globals:
        return b""
    return serialize.dumps(code.owner._reduce())


def loaded(content: bytes) -> Code:
    cpu_target.target_context.refresh()
    return _code(CompileResult._rebuild(cpu_target.target_context, *pickle.loads(content)))
