"""Checks that each .pxi file of the engine names exactly what it needs, and that needs point one way.

Cython's `include` only pastes text, so the files of a unit share one namespace. Each file therefore lists the files
whose names it uses, a line for each room, and cimports for itself what it takes from C:

    # needs core: jobs, steps
    # needs kernels/support: walk

As proof, Cython translates each file alone, after an outline of those needs in which functions have no bodies.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import Cython
from engine_build import DIRECTIVES, ENGINE, ROOT, cython_succeeds

# A file may need files of its own room and of the rooms before it.
ROOMS = [
    "port",
    "simd",
    "core",
    "kernels/support",
    "kernels/movement",
    "kernels/elementwise",
    "kernels/reduce",
    "kernels/selection",
    "kernels/sampling",
    "kernels/gemm",
    "kernels/conv",
    "kernels/quantized",
    "kernels",
    "validator",
    "api",
]
PASSED = ROOT / "build" / "lint-engine"  # holds an empty file for each translation that succeeded, named by its hash

NEEDS = re.compile(r"^# needs (\S+): (.+)$", re.MULTILINE)
ENGINE_CIMPORT = re.compile(r"^from micrort\.engine\.([\w.]+) cimport \*$", re.MULTILINE)
OTHER_CIMPORT = re.compile(r"^from [\w.]+ cimport (\w.*)$", re.MULTILINE)
INCLUDE = re.compile(r'^include "(.+)\.pxi"$', re.MULTILINE)
PROSE = re.compile(r'""".*?"""|"[^"\n]*"|\'[^\'\n]*\'|#[^\n]*', re.DOTALL)
NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
BLOCK_START = re.compile(r"^(?=[^\s#])", re.MULTILINE)
SIGNATURE = re.compile(r"c?def [^(:\n]*?(\w+)\(.*?:$", re.MULTILINE | re.DOTALL)
TYPE = re.compile(r"\b(?:struct|union|enum|cdef class) (\w+)|\bctypedef [^(\n]*\(\*(\w+)\)")
CONSTANT = re.compile(r"(?:^ +|enum: )([A-Z][A-Z0-9_]*) *(?:=|$)", re.MULTILINE)
EXTERN_FUNCTION = re.compile(r"^    (?!ctypedef)[\w *]+?(\w+)\(", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """A .pxi file, or a .pxd file that declares what a C header gives."""

    path: Path
    text: str
    needs: list[str]  # each as room/name
    uses: set[str]  # every name in its code
    cimports: set[str]  # the names that it takes from outside the engine
    declarations: set[str]  # its types, constants and external functions
    functions: dict[str, str]  # the signature of each, by name
    outline: str  # its code but for those functions


def read_source(path: Path) -> Source:
    """Read a file, and find what it needs, uses and declares."""
    text = path.read_text(encoding="utf-8")
    needs = [f"{room}/{name}" for room, names in NEEDS.findall(text) for name in names.split(", ")]
    needs += [module.replace(".", "/") for module in ENGINE_CIMPORT.findall(text)]
    cimports = {name for names in OTHER_CIMPORT.findall(text) for name in NAME.findall(names)}
    declarations, functions, outline = set(), {}, ""
    for block in BLOCK_START.split(text):
        code = PROSE.sub("", block)
        if signature := SIGNATURE.match(code):
            functions[signature[1]] = signature[0]
            continue
        outline += block
        declarations.update(named or pointer for named, pointer in TYPE.findall(code))
        declarations.update(CONSTANT.findall(code))
        if code.startswith("cdef extern"):
            declarations.update(EXTERN_FUNCTION.findall(code))
    uses = set(NAME.findall(OTHER_CIMPORT.sub("", PROSE.sub("", text))))
    return Source(path, text, needs, uses, cimports, declarations, functions, outline)


def read_sources(engine: Path) -> dict[str, Source]:
    """Read the files in the rooms, but for those that only include others."""
    paths = sorted(engine.glob("*/**/*.px[di]"))
    sources = {path.relative_to(engine).with_suffix("").as_posix(): read_source(path) for path in paths}
    return {name: source for name, source in sources.items() if not INCLUDE.search(source.text)}


def room_of(name: str) -> str:
    return name.rpartition("/")[0]


def check_directions(sources: Mapping[str, Source]) -> Iterator[str]:
    """Report each need that doesn't exist, lies in a later room or closes a circle."""
    for name, source in sources.items():
        if room_of(name) not in ROOMS:
            yield f"{source.path}: {room_of(name)} is not among the rooms in {Path(__file__).name}"
            continue
        allowed = ROOMS[: ROOMS.index(room_of(name)) + 1]
        for need in source.needs:
            if need not in sources:
                yield f"{source.path}: needs {need}, which doesn't exist"
            elif room_of(need) not in allowed:
                yield f"{source.path}: needs {need}, which is in a later room"
    try:
        TopologicalSorter({name: source.needs for name, source in sources.items()}).prepare()
    except CycleError as error:
        yield f"these files need each other: {', '.join(error.args[1][1:])}"


def all_needs(name: str, sources: Mapping[str, Source]) -> list[str]:
    """Return what a file needs, directly or not, with each file after its own needs."""
    found: list[str] = []

    def visit(current: str) -> None:
        for need in sources[current].needs:
            if need not in found:
                visit(need)
                found.append(need)

    visit(name)
    return found


def check_names(name: str, sources: Mapping[str, Source]) -> Iterator[str]:
    """Report what a file names but doesn't use, and what it gets only because its needs bring that along."""
    source = sources[name]
    for need in source.needs:
        if source.uses.isdisjoint({*sources[need].declarations, *sources[need].functions}):
            yield f"{source.path}: names {need}, but uses nothing of it"
    for unused in sorted(source.cimports - source.uses):
        yield f"{source.path}: cimports {unused}, but doesn't use it"
    needs = all_needs(name, sources)
    for need in needs:
        borrowed = source.uses & sources[need].declarations
        if borrowed and need not in source.needs:
            yield f"{source.path}: uses {', '.join(sorted(borrowed))} of {need}, which it doesn't name"
    brought_along = {cimported for need in needs for cimported in sources[need].cimports}
    for missing in sorted(source.uses & brought_along - source.cimports):
        yield f"{source.path}: uses {missing}, which it doesn't cimport"


def outline_of_needs(name: str, sources: Mapping[str, Source]) -> str:
    """Return all that a file may see: the functions of the files that it names, and the types behind those."""
    source, parts = sources[name], []
    for need in all_needs(name, sources):
        if sources[need].path.suffix == ".pxd":
            continue  # A cimport brings it.
        parts.append(sources[need].outline.replace("cpdef enum", "cdef enum"))
        if need in source.needs:
            signatures = [text for function, text in sources[need].functions.items() if function in source.uses]
            parts += [f"{signature}\n    pass\n" for signature in signatures]
    return "\n".join(parts)


def translate_alone(path: Path, outline: str) -> str:
    """Translate a file after the outline of its needs. Return Cython's complaints, which are empty if it succeeds."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()) as complaints:
        unit = Path(folder, "alone.pyx")
        unit.write_text(f'{outline}\ninclude "{path.as_posix()}"\n', encoding="utf-8")
        if cython_succeeds(unit, unit.with_suffix(".c"), "alone"):
            return ""
    errors = re.findall(r"^\S+:\d+:\d+: .+$", complaints.getvalue(), re.MULTILINE)
    return "\n".join([f"{path}: doesn't translate with only what it names", *errors])


def check_translations(sources: Mapping[str, Source], passed: Path) -> Iterator[str]:
    """Translate each file alone, unless it has passed as it is, and report those that fail."""
    headers = [source.text for source in sources.values() if source.path.suffix == ".pxd"]
    passed.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        pending = {}
        for name, source in sources.items():
            outline = outline_of_needs(name, sources)
            inputs = repr([Cython.__version__, DIRECTIVES, headers, outline, source.text])
            mark = passed / hashlib.sha256(inputs.encode()).hexdigest()
            if source.path.suffix == ".pxi" and not mark.exists():
                pending[mark] = pool.submit(translate_alone, source.path, outline)
        for mark, future in pending.items():
            if complaints := future.result():
                yield complaints
            else:
                mark.touch()


def find_problems(engine: Path, passed: Path) -> list[str]:
    """Return all that is wrong with the needs of the files under `engine`."""
    sources = read_sources(engine)
    if problems := list(check_directions(sources)):
        return problems
    problems = [problem for name in sources for problem in check_names(name, sources)]
    return [*problems, *check_translations(sources, passed)]


if __name__ == "__main__":
    sys.exit("\n".join(find_problems(ENGINE, PASSED)) or None)
