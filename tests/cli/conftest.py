import json
from dataclasses import dataclass

import numpy as np
import pytest

from micrort.cli import main

from .tiny_models import identity


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(autouse=True)
def _work_in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MICRORT_TRACEBACK", "1")  # so that a bug can't pass for a refusal


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def infer(cli):
    """Run `micrort infer`, which must succeed."""

    def run(*arguments):
        result = cli("infer", *arguments)
        assert result.status == 0, result.err
        return result

    return run


@pytest.fixture
def refusal(cli):
    """The message of a `micrort infer` that must fail."""

    def run(*arguments):
        result = cli("infer", *arguments)
        assert (result.status, result.out) == (2, "")
        return result.err

    return run


@pytest.fixture
def fed(infer):
    """What a model with an input of this shape receives for a file."""

    def run(shape, *arguments, dtype=np.float32):
        infer(identity(shape, dtype), *arguments, "-o", "fed.npz")
        with np.load("fed.npz") as saved:
            return saved["y"]

    return run
