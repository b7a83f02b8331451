import os
import signal

import fuzz_onnx
import pytest

pytestmark = [
    pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer cannot run under the fuzzer's memory cap"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


@pytest.fixture(scope="module")
def seeds():
    return fuzz_onnx.seed_models()


def test_a_mutant_depends_on_its_number_alone(seeds):
    first, again = ([fuzz_onnx.Mutator(seeds, number).mutant() for number in range(20)] for _ in range(2))
    assert first == again and len(set(first)) == 20


def test_the_first_mutants_find_nothing(seeds):
    results = list(fuzz_onnx.outcomes(seeds, iter(range(500)), patience=120))
    assert [result for result in results if result[2]] == []
    assert {kind for _, kind, _ in results} == {"refused", "loaded", "ran"}


@pytest.mark.slow
def test_exceptions_and_crashes_are_findings(seeds, monkeypatch):
    def attempt(data, number):
        if number == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return ["ran"][number // 3]

    monkeypatch.setattr(fuzz_onnx, "attempt", attempt)
    results = fuzz_onnx.outcomes(seeds, iter(range(4)), patience=120)
    assert [kind.split()[0] for _, kind, _ in results] == ["ran", "crash", "ran", "IndexError"]
