"""Exports models, and builds and runs what that writes."""

import json
import subprocess

import numpy as np
from embed.programs import need, output_of, split

from micrort.cli import main

STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror"]


def export(source, folder, *options, capsys):
    """Return what the command reports."""
    if not hasattr(source, "suffix"):
        (path := folder.with_suffix(".onnx")).write_bytes(source.SerializeToString())
        source = path
    capsys.readouterr()
    assert main(["export", str(source), "-o", str(folder), "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)


def compiled(folder, compiler="cc", *flags, sources=None):
    need(compiler)
    target = folder / "program.exe"
    output_of(compiler, *STRICT, *(sources or folder.glob("*.c")), *(flags or ["-Os"]), "-lm", "-o", target)
    return target


def raw(feeds):
    return b"".join(np.asarray(x).tobytes() for x in feeds.values())


def results(command, feeds, like, **options):
    done = subprocess.run(list(map(str, command)), input=raw(feeds), capture_output=True, **options)
    assert done.returncode == 0, (done.returncode, done.stderr.decode())
    return split(done.stdout, like)
