"""Cuts the plain C out of what Cython makes of a unit that uses no Python.

Cython divides its output into sections. Four of them hold the unit's own types, texts, prototypes and functions, and
the others make a Python module of it. The result needs only the C standard headers and the engine's own.
"""

from __future__ import annotations

import re

SECTION = re.compile(r"/\* #### Code section: (\w+) ### \*/")
INCLUDES = re.compile(r"/\* Early includes \*/\n(.*?)^#ifdef _OPENMP\n#include <omp.h>", re.DOTALL | re.MULTILINE)
COMMENT = re.compile(r" */\*.*?\*/", re.DOTALL)
DECLARATION = re.compile(r"^(?:static|__PYX_EXTERN_C) .*;$", re.MULTILINE)
FUNCTION = re.compile(r"^\w[^\n]*\{\n.*?^\}$", re.DOTALL | re.MULTILINE)
LOOP = re.compile(r"for \((__pyx_t_\d+) = ")
# Around a prange, Cython lets go of the GIL if it is held.
GIL_LINE = re.compile(r"^.*(?:GIL|ThreadState|BLOCK_THREADS|\b_save\b).*$", re.MULTILINE)
MANGLING = re.compile(r"\b__pyx_(?:(\w+?_)7micrort_6engine_(?:7_native|7library|3dot)_)?")
SPELLINGS = {"Py_ssize_t": "ptrdiff_t", "CYTHON_INLINE": "INLINED", "CYTHON_UNUSED ": "", "__PYX_EXTERN_C ": ""}
OF_PYTHON = re.compile(r"\b(?:_*Py[A-Z_x]|__PYX|CYTHON_|__pyx_(?:v_7micrort|mstate))\w*|\(\*__pyx_f_\w+")

HEAD = """\
/* Made from micrort's Cython sources, which are the place for changes. */
#pragma GCC system_header
#define MICRORT_VERSION "{version}"
"""


def plain_c(translation: str, version: str) -> str:
    preamble, *parts = SECTION.split(translation)
    sections = dict(zip(parts[::2], parts[1::2]))
    types, prototypes, code = (
        COMMENT.sub("", sections[name]) for name in ("type_declarations", "module_declarations", "module_code")
    )
    functions = [_with_hints(GIL_LINE.sub(_without_gil, text)) for text in FUNCTION.findall(code) if _is_plain(text)]
    declarations = filter(_is_plain, DECLARATION.findall(prototypes))
    text = "\n".join([types, *declarations, *_used_texts(sections["string_decls"], functions), *functions])
    for cython, plain in SPELLINGS.items():
        text = text.replace(cython, plain)
    if found := OF_PYTHON.search(text):
        raise SystemExit(f"the engine uses {found[0]}, which only Python or a module's initialisation can give")
    lines = filter(str.strip, MANGLING.sub(r"\1", text).splitlines())
    return "\n".join([HEAD.format(version=version), INCLUDES.findall(preamble)[0], *lines, ""])


def _is_plain(function: str) -> bool:
    """Tell the unit's own functions from those that Cython adds, to give its enums to Python."""
    return "PyObject" not in function.partition("\n")[0]


def _without_gil(line: re.Match[str]) -> str:
    return "if (0) {" if line[0].endswith("{") else ""


def _with_hints(function: str) -> str:
    """Mark the loops of tiles, which are those that count an int in an inline function."""
    if "CYTHON_INLINE" not in function.partition("\n")[0]:
        return function
    return LOOP.sub(lambda loop: "UNROLLED " * (f" int {loop[1]};" in function) + loop[0], function)


def _used_texts(declarations: str, functions: list[str]) -> list[str]:
    used = set(re.findall(r"__pyx_k_\w*", "".join(functions)))
    return [
        line for line, name in re.findall(r"^(static const char (\w+).*)$", declarations, re.MULTILINE) if name in used
    ]
