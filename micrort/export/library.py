"""The engine's own C, as the package holds it."""

from __future__ import annotations

from pathlib import Path
from string import Template

from micrort import engine
from micrort.version import __version__

ENGINE = Path(engine.__file__).parent
TEMPLATES = Path(__file__).parent / "templates"


def engine_files(folder: str = "") -> dict[str, list[str]]:
    paths = sorted(path for pattern in ("*.c", "*.inc", "**/*.h") for path in ENGINE.glob(pattern))
    return {folder + path.relative_to(ENGINE).as_posix(): [path.read_text(encoding="utf-8")] for path in paths}


def library_files() -> dict[str, list[str]]:
    return engine_files() | {"CMakeLists.txt": [filled("library.cmake")]}


def filled(template: str, **fields: object) -> str:
    return Template((TEMPLATES / template).read_text(encoding="utf-8")).substitute(fields, version=__version__)
