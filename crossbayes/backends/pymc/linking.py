"""Turns a PyTensor graph of a flat point into the code of a `Kernel`."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.extending import intrinsic
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.link.numba import NumbaLinker
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit
from pytensor.tensor.basic import Split

from crossbayes.backends.pymc.kernel import SIGNATURE, TABLE_HEAD, Code
from crossbayes.backends.pymc.machine_code import code_of
from crossbayes.backends.pymc.numba_cache import remove_truncated

_REALS = numba.types.CPointer(numba.float64)
_TYPES = numba.int64(numba.uint64, _REALS, _REALS, _REALS, numba.types.CPointer(numba.int64))
_NOT_FINITE = 3  # to nutpie, any positive answer is a point that it must leave

# Loops, since an assignment to a slice takes a second to compile.
_SOURCE = """
def kernel(dimension, points, gradients, densities, table):
    size, answer = int64(dimension), 0
    arguments = ({arguments})
    further, width = carray(pointer(table[1]), table[0] * table[2], float64), table[2]
    for row in range(table[0]):
        given = (carray(points, (table[0], size))[row],) + arguments
        try:
            outputs = graph(*given)
        except Exception:
            answer = {not_finite}
            continue
        densities[row] = total = outputs[0].item()
{gradient}
        if not isfinite(total):
            answer = {not_finite}
        at, end = row * width, (row + 1) * width
{further}
    return answer
"""
_GRADIENT = """
        for i in range(size):
            gradients[row * size + i] = outputs[1][i]
            total += outputs[1][i]
"""
_SCALAR = """
        if at < end:
            further[at] = outputs[{0}].item()
            at += 1
"""
_VECTOR = """
        for i in range(min(len(outputs[{0}]), end - at)):
            further[at] = outputs[{0}][i]
            at += 1
"""


def linked(inputs: Sequence[Any], log_density: Any, further: Sequence[Any] = (), gradient: bool = True) -> Any:
    """The code, and the values of the graph's shared variables, which follow the inputs as its last arguments.

    The first input is the point.
    """
    outputs = [log_density, *(pt.as_tensor(each).ravel() if np.ndim(each) > 1 else each for each in further)]
    if gradient:
        outputs = pm.pytensorf.rewrite_pregrad([pt.as_tensor(each) for each in outputs])
        outputs = [outputs[0], pt.grad(outputs[0], inputs[0], disconnected_inputs="ignore"), *outputs[1:]]
        outputs = rewrite_graph(outputs, include=(), custom_rewrite=in2out(_as_slices))
    function = pm.compile(list(inputs), outputs, on_unused_input="ignore")
    graph, shared = function.maker.fgraph, [each.storage[0] for each in function.input_storage[len(inputs) :]]
    if not (isinstance(function.maker.linker, NumbaLinker) and all(isinstance(x, np.ndarray) for x in shared)):
        return _through_python(function, inputs[1:], gradient), []
    try:
        return _by_numba(graph, gradient), shared
    except Exception:  # Numba wraps the error of a damaged cache in others; any other cause shows again
        remove_truncated(Path(os.environ["NUMBA_CACHE_DIR"]).parent)
        return _by_numba(graph, gradient), shared


@node_rewriter([Split])
def _as_slices(graph: Any, node: Any) -> list[Any]:
    """The gradient of every concatenation is a Split, whose error messages take Numba longer than a small model."""
    whole, sizes = node.inputs
    ends = list(accumulate((sizes[i] for i in range(len(node.outputs))), initial=0))
    pieces = (whole[(*[slice(None)] * node.op.axis, slice(*bounds))] for bounds in pairwise(ends))
    return [old.type.filter_variable(new) for old, new in zip(node.outputs, pieces, strict=True)]


def _places(inputs: Sequence[Any]) -> list[tuple[int, range]]:
    """Where the table has each argument's address, and its sizes."""
    starts = np.cumsum([TABLE_HEAD, *(1 + each.ndim for each in inputs)]).tolist()
    return [(start, range(start + 1, start + 1 + each.ndim)) for start, each in zip(starts, inputs, strict=False)]


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(address), generate


def _by_numba(graph: Any, gradient: bool) -> Code:
    arguments = (
        f"carray(pointer(table[{start}]), ({''.join(f'table[{i}], ' for i in sizes)}), {each.dtype}), "
        for each, (start, sizes) in zip(graph.inputs[1:], _places(graph.inputs[1:]), strict=True)
    )
    further = list(enumerate(graph.outputs))[1 + gradient :]
    source = _SOURCE.format(
        arguments="".join(arguments),
        gradient=_GRADIENT if gradient else "",
        further="".join((_VECTOR if each.ndim else _SCALAR).format(i) for i, each in further),
        not_finite=_NOT_FINITE,
    )
    names = {name: np.dtype(name).type for name in ("int64", "float64", *(each.dtype for each in graph.inputs))}
    known: dict[str, Any] = {"carray": numba.carray, "pointer": _pointer, "isfinite": np.isfinite, **names}
    known |= {"graph": numba_funcify(graph), "__name__": Code.__module__}  # loading the code imports that module
    exec(source, known)
    return code_of(numba_njit(no_cfunc_wrapper=False)(known["kernel"]), _TYPES)


def _through_python(function: Any, inputs: Sequence[Any], gradient: bool) -> Code:
    """For a linker of the user's choice, or shared variables that are not arrays."""
    places = _places(inputs)

    def array_at(address: int, shape: Sequence[int], kind: Any = float) -> Any:
        content = (ctypes.c_char * (int(np.prod(shape)) * np.dtype(kind).itemsize)).from_address(address or 0)
        return np.ndarray(shape, kind, content)

    def kernel(dimension: int, points: int, gradients: int, densities: int, table_at: int) -> int:
        table = array_at(table_at, [TABLE_HEAD + sum(1 + each.ndim for each in inputs)], np.int64).tolist()
        arguments = [
            array_at(table[start], [table[i] for i in sizes], each.dtype)
            for each, (start, sizes) in zip(inputs, places, strict=True)
        ]
        count, further_at, width = table[:TABLE_HEAD]
        given, slopes = (array_at(address, (count, dimension)) for address in (points, gradients))
        logs, further = array_at(densities, [count]), array_at(further_at, (count, width))
        for row in range(count):
            logs[row] = np.nan
            with np.errstate(all="ignore"), suppress(Exception):  # ctypes would print it, and answer that all is well
                logs[row], *others = function(given[row], *arguments)
                slopes[row] = others.pop(0) if gradient else 0
                further[row] = np.hstack([[], *others])[:width]
        return 0 if np.isfinite(logs.sum() + slopes.sum()) else _NOT_FINITE

    callback = SIGNATURE(kernel)
    return Code(int(ctypes.cast(callback, ctypes.c_void_p).value or 0), callback)
