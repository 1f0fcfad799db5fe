"""Stan's header, less the files of its mathematics that a program never mentions. They are most of a compilation.

Each function there has a file of its own name, in `prim` and perhaps again in `rev` for its gradient. A file is
left out by defining its include guard beforehand, so that the rest are read as they always are.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_FOLDERS = ("fun", "prob", "functor", "constraint", "err")
_LISTS = ("math", *(f"math/{mode}{part}" for mode in ("rev", "prim") for part in ("", *(f"/{x}" for x in _FOLDERS))))
_UNREAD = re.compile(r"opencl|/fwd|/mix|mpi_")  # behind macros that are not set
_NOT_CODE = re.compile(r'/\*.*?\*/|//[^\n]*|"[^"\n]*"', re.DOTALL)
_CALLED = re.compile(r"(?<![.\w>])(?<!std::)(?<!Eigen::)(\w+)\s*[(<]")
_INCLUDED = re.compile(r"#include <stan/([^>]+)\.hpp>")
_TRANSFORM = re.compile(r"(\w+)_(?:constrain|free)")
# The reader of parameters sees only the transforms declared before it, so it is not among these.
_PRECOMPILED = "".join(
    f"#include <stan/{name}.hpp>\n" for name in ("model/model_base_crtp", "math", "io/array_var_context")
)
# What nearly every program needs. Gradients of densities go through the propagator, which none of them names in `rev`.
_COMMON = """
#include <stan/model/model_header.hpp>
partials_propagator( accumulator( validate_non_negative_index( primitive_value( normal_lpdf( read_constrain_lub(
"""


class Headers:
    def __init__(self, home: Path) -> None:
        self.math, self.services = home / "stan/lib/stan_math/stan", home / "stan/src/stan"
        self.optional: dict[str, list[Path]] = {}
        for file in sorted(
            x for mode in ("prim", "rev") for y in _FOLDERS for x in self.math.glob(f"math/{mode}/{y}/*.hpp")
        ):
            self.optional.setdefault(file.stem, []).append(file)
        self.everything = {file for files in self.optional.values() for file in files}
        self.in_common = self._reached(_PRECOMPILED + _COMMON, set())

    def common(self) -> str:
        """The same for every program, so it can be precompiled."""
        lines = [f"#define {guard}" for guard in _guards(self.everything - self.in_common)]
        # The reader of parameters names every transform, so each must at least be declared.
        declared = " ".join(
            f"template <typename> void {name}();" for name in self.optional if _TRANSFORM.fullmatch(name)
        )
        return "\n".join([*lines, f"namespace stan::math {{ {declared} }}", _PRECOMPILED])

    def further(self, code: str | None) -> str:
        """What this C++ needs after `common`. Without code, all that is left."""
        wanted = (self.everything if code is None else self._reached(code, self.in_common)) - self.in_common
        lists = (file for name in _LISTS if (file := self.math / f"{name}.hpp").exists())
        guards = _guards([*lists, *wanted & self.everything])
        return "".join(f"#undef {guard}\n" for guard in guards) + "#include <stan/math.hpp>\n"

    def _reached(self, code: str, known: set[Path]) -> set[Path]:
        transforms = [set(name.split("_")) for name in re.findall(r"read_constrain_(\w+)", code)]
        waiting = list(self._mentioned(code))
        for name, files in self.optional.items():
            if (match := _TRANSFORM.fullmatch(name)) and any({*match[1].split("_")} <= words for words in transforms):
                waiting += files
        found = set(known)
        while waiting:
            if (file := waiting.pop()) not in found and file.exists():
                found.add(file)
                mentioned = self._mentioned(file.read_text(encoding="utf-8"))
                is_reader = file.stem in ("serializer", "deserializer")
                waiting += (each for each in mentioned if not (is_reader and _TRANSFORM.fullmatch(each.stem)))
        return found

    def _mentioned(self, code: str) -> Iterator[Path]:
        code = _NOT_CODE.sub("", code)
        for name in _INCLUDED.findall(code):
            if name not in _LISTS and not _UNREAD.search(name):
                yield (self.math if name.startswith("math") else self.services) / f"{name}.hpp"
        for name in set(_CALLED.findall(code)):
            yield from self.optional.get(name, ())


def _guards(files: Iterable[Path]) -> list[str]:
    found = (re.search(r"#ifndef (\w+)\s+#define \1", file.read_text(encoding="utf-8")) for file in sorted(files))
    return [match[1] for match in found if match]
