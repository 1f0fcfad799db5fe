"""Reads a Stan file, and works out the sizes that its data block asks for."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.protocol import Notify
from crossbayes.backends.stan import toolchain
from crossbayes.backends.stan.hand_written.syntax import Tree, parsed, statements_in
from crossbayes.errors import Place, StudyError
from crossbayes.models.language.labels import Labels

_BEYOND_US = ("tuple", "complex")


def quiet(message: str) -> None:
    """For a caller that has no progress to show."""


def whole_source(text: str, file: Path, notify: Notify = quiet, folders: tuple[str, ...] = ()) -> str:
    """With the files that it includes written out. Raises StudyError if Stan cannot read it."""
    tools, paths = toolchain.ready(notify), f"--include-paths={','.join([str(file.absolute().parent), *folders])}"
    try:
        info = json.loads(tools.stanc(text, "--info", paths, f"--filename-in-msg={file.name}"))
        return tools.stanc(text, "--auto-format", "--canonicalize=includes", paths) if info["included_files"] else text
    except ValueError as error:
        line = re.search(rf"'{re.escape(file.name)}', line (\d+)", str(error))
        at = Place(str(file), int(line[1]) if line else None)
        raise StudyError(f"Stan cannot read this program:\n{str(error)[-1200:]}", "Correct it.", at) from None


@lru_cache(32)
def tree_of(source: str, file: Path) -> Tree:
    at = Place(str(file))
    try:
        tree = parsed(source, toolchain.ready(quiet))
    except ValueError as error:
        raise StudyError(str(error), f"Use CmdStan {toolchain.VERSION}.", at) from None
    for each in (*tree.declared("data").values(), *tree.declared("parameters").values()):
        if each.type.base.startswith(_BEYOND_US):
            cause = f"{each.name} is a {each.type.base}, which cannot be among the data or the parameters here."
            raise StudyError(cause, "Declare its parts one by one.", at)
    for statement in statements_in(tree.blocks["transformed data"]):
        if any(node.name.endswith("_rng") for expr in statement.expressions for node in expr.walk()):
            cause = f"`{statement.text[:120]}` makes the transformed data random, so the evidence has no one value."
            raise StudyError(cause, "Draw those numbers beforehand, and give them as data.", at)
    return tree


def implied_sizes(tree: Tree, given: Mapping[str, Array | Labels]) -> dict[str, int]:
    """The N of vector[N] y, and the J of int<upper=J> group if that counts groups."""
    declared, found = tree.declared("parameters") | tree.declared("data"), dict[str, int]()
    lengths = {size.text for each in tree.declared("parameters").values() for size in each.sizes}
    for name in (name for name in given if name in declared):
        value, upper = given[name], declared[name].ends.get("upper")
        shape = value.positions.shape if isinstance(value, Labels) else value.shape
        for size, length in zip(declared[name].sizes, shape, strict=False):
            found.setdefault(size.text, length)
        if upper and isinstance(value, Labels):
            found.setdefault(upper.text, len(value.levels))
        elif upper and upper.text in lengths and declared[name].type.base == "int" and not isinstance(value, Labels):
            codes = np.unique(value)
            if np.array_equal(codes, np.arange(1, len(codes) + 1)):
                found.setdefault(upper.text, len(codes))
    sizes = (name for name, each in tree.declared("data").items() if str(each.type) == "int" and name not in given)
    return {name: found[name] for name in sizes if name in found}


def stan_values(tree: Tree, given: Mapping[str, Array | Labels]) -> dict[str, Array]:
    """The data that the program declares, as it types them. Labels are counted from 1."""
    data = {}
    for name, each in tree.declared("data").items():
        if (value := given.get(name)) is not None:
            value = value.positions + 1 if isinstance(value, Labels) else np.asarray(value)
            is_whole = (
                each.type.base == "int" and (np.abs(value * 1.0) < 2**31).all() and (value == np.rint(value)).all()
            )
            value = value.astype(int if is_whole else float)
            data[name] = value.reshape(1) if len(each.sizes) == 1 and not value.ndim else value  # as R writes it
    return data
