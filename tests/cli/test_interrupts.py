"""Ctrl-C while the command line is importing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import micrort

from .tiny_models import classifier

PRESS_AT_IMPORT = """
import os, signal, sys

class Finder:
    def find_spec(self, name, *_):
        if name == os.environ["PRESS_AT"]:
            sys.meta_path.remove(self)
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if os.environ["DISGUISED"]:  # as by an extension module
                    raise ImportError(name) from None
                raise

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
"""


def interrupted(arguments, module, disguised=""):
    Path("sitecustomize.py").write_text(PRESS_AT_IMPORT)
    Path("bin").mkdir()
    Path("bin/micrort").write_text("import sys\nfrom micrort.cli import main\nsys.exit(main())")
    folders = os.pathsep.join([os.getcwd(), str(Path(micrort.__file__).parent.parent)])
    environment = os.environ | {"PYTHONPATH": folders, "PRESS_AT": module, "DISGUISED": disguised}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=60)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("program", [["bin/micrort"], ["-m", "micrort"], ["-Bmmicrort"]], ids=" ".join)
@pytest.mark.parametrize(
    ("module", "disguised"),
    [
        ("micrort.host.interrupts", ""),
        ("numpy", "yes"),
        ("micrort.cli.commands.bench", ""),
        ("micrort.ops", ""),
        ("micrort.ops", "yes"),
    ],
)
def test_it_is_quiet(program, module, disguised):
    result = interrupted([*program, "inspect", classifier()], module, disguised)
    assert (result.returncode, result.stdout, result.stderr) == (130, "", "")


def test_another_program_keeps_its_keyboard_interrupt():
    Path("app").mkdir()
    Path("app/__init__.py").write_text("try:\n import micrort\nexcept KeyboardInterrupt:\n print('caught')")
    Path("app/__main__.py").touch()
    assert interrupted(["-m", "app", "micrort"], "numpy").stdout == "caught\n"
