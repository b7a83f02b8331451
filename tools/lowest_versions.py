"""Prints the lowest versions that pyproject.toml allows for what users install, as constraints for pip."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"
CONTRIBUTORS_EXTRAS = ("test", "lint")


def floor(name: str, versions: SpecifierSet) -> str:
    """Returns the version after `>=`, which every requirement must have."""
    for specifier in versions:
        if specifier.operator == ">=":
            return specifier.version
    raise SystemExit(f"pyproject.toml gives no lowest version of {name}")


def constraints(project: dict[str, Any]) -> list[str]:
    """Pins each dependency, and those of the users' extras, to its lowest version."""
    lines = list(project["dependencies"])
    for extra, more in project["optional-dependencies"].items():
        if extra not in CONTRIBUTORS_EXTRAS:
            lines += more
    requirements = map(Requirement, lines)
    return [f"{each.name}=={floor(each.name, each.specifier)}" for each in requirements]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="store_true", help="print the lowest version of Python instead")
    arguments = parser.parse_args()
    project = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
    if arguments.python:
        print(floor("Python", SpecifierSet(project["requires-python"])))
    else:
        print(*constraints(project), sep="\n")


if __name__ == "__main__":
    main()
