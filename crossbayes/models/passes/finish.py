"""The last pass: drops what is unused, turns all that is free of parameters into typed inputs, and makes names safe."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np

from crossbayes.models.ir.program import Draw, Input, Inputs, Observe, Program, Step, map_step, steps_used
from crossbayes.models.language.evaluate import Batch, evaluate_once
from crossbayes.models.language.expressions import (
    ARITHMETIC,
    Apply,
    Expr,
    Name,
    Number,
    call,
    names_in,
    rewrite,
    substitute,
    walk,
)
from crossbayes.models.language.families import arguments_of, family_of
from crossbayes.models.passes.draft import Draft
from crossbayes.models.passes.naming import Namer

_LEFT_IN_CODE = (*ARITHMETIC, "neg", "sqrt", "log", "exp", "whole", "position")  # when applied to literals only


def finish(draft: Draft, parameters: Iterable[str], cells: int) -> tuple[Program, list[Inputs], list[Batch]]:
    """With the program come each cell's inputs, and those of them that differ between data sets."""
    outputs = list(parameters)
    steps = [_with_whole_numbers(step) for step in steps_used(draft.steps, [*outputs, *names_in(draft.log_jacobian)])]
    namer = Namer()
    first_served = sorted((step.name for step in steps), key=lambda name: not name.isidentifier())
    renamed = {name: Name(namer.fresh(name)) for name in first_served}
    hoisted: dict[Expr, Name] = {}

    def hoist(expr: Expr, owner: str) -> Expr:
        names = names_in(expr)
        if not renamed.keys().isdisjoint(names):
            if isinstance(expr, Apply):
                return call(expr.op, *[hoist(arg, owner) for arg in expr.args])
            return substitute(expr, renamed)
        if not names and all(node.op in _LEFT_IN_CODE for node in walk(expr) if isinstance(node, Apply)):
            return expr
        if expr not in hoisted:
            bare = expr.args[0] if isinstance(expr, Apply) and expr.op in ("whole", "position", "flatten") else expr
            hoisted[expr] = Name(namer.fresh(bare.id if isinstance(bare, Name) else f"{owner} known"))
        return hoisted[expr]

    def finished(step: Step) -> Step:
        return replace(map_step(step, lambda expr: hoist(expr, step.name)), name=renamed[step.name].id)

    steps = [finished(step) for step in steps]
    log_jacobian = hoist(draft.log_jacobian, "stretch")
    declared, inputs = _inputs(hoisted, draft, cells)
    program = Program(declared, tuple(steps), tuple((name, renamed[name].id) for name in outputs), log_jacobian)
    return program, inputs, [_by_set(hoisted, draft, cell) for cell in range(cells)]


def _by_set(hoisted: dict[Expr, Name], draft: Draft, cell: int) -> Batch:
    own = replace(draft, shared=draft.shared | {name: values[cell] for name, values in draft.varying.items()})
    return {name.id: own.by_set(expr) for expr, name in hoisted.items() if draft.sets.keys() & names_in(expr)}


def _with_whole_numbers(step: Step) -> Step:
    """Marks each place where a backend needs an integer."""

    def mark_index(expr: Expr) -> Expr:
        if isinstance(expr, Apply) and expr.op == "index":
            position = expr.args[1] if names_in(expr.args[1]) else _literal(expr.args[1])
            return call("index", expr.args[0], call("position", position))
        return expr

    step = map_step(step, lambda expr: rewrite(expr, mark_index))
    if isinstance(step, Draw) and step.size is not None:
        return replace(step, size=call("whole", step.size))
    if isinstance(step, Observe) and family_of(step.dist).discrete:
        args = [call("whole", arg) if key == "n" else arg for key, arg in arguments_of(step.dist).items()]
        value = call("position" if step.dist.family == "Categorical" else "whole", step.value)
        return replace(step, value=value, dist=replace(step.dist, args=tuple(args)))
    return step


def _literal(expr: Expr) -> Expr:
    value = evaluate_once(expr, {})
    return expr if value.ndim else Number(float(value))


def _inputs(hoisted: dict[Expr, Name], draft: Draft, cells: int) -> tuple[tuple[Input, ...], list[Inputs]]:
    declared: list[Input] = []
    inputs: list[Inputs] = [{} for _ in range(cells)]
    for expr, name in hoisted.items():
        op = expr.op if isinstance(expr, Apply) else ""
        kind: Literal["real", "whole", "position"] = (
            "whole" if op == "whole" else "position" if op == "position" else "real"
        )
        varying = [used for used in names_in(expr) if used in draft.varying]
        for cell in range(cells):
            if cell == 0 or varying:
                value = evaluate_once(expr, draft.shared | {used: draft.varying[used][cell] for used in varying})
                typed = np.array(value, dtype=float if kind == "real" else np.int64, order="C")
            inputs[cell][name.id] = typed
        declared.append(Input(name.id, typed.ndim, kind))
    return tuple(declared), inputs
