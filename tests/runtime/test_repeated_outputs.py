"""An output that a graph lists twice keeps both of its positions."""

import pickle

import numpy as np
import onnx.parser
import pytest
from embed.surgery import File

import micrort

PROTO = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    repeats (float[2] x) => (float[2] a, float[2] a, float[2] b, float[2] a) { a = Neg(x)  b = Abs(x) }
""")
X = np.float32([1, -2])
EXPECTED = [[-1, 2], [-1, 2], [1, 2], [-1, 2]]


@pytest.fixture
def compiled(tmp_path):
    micrort.load(PROTO).save(tmp_path / "model.mrt")
    return (tmp_path / "model.mrt").read_bytes()


def test_by_position(compiled, tmp_path):
    micrort.load(compiled).save(tmp_path / "again.mrt")
    models = [micrort.load(source) for source in (PROTO, compiled, tmp_path / "again.mrt")]
    for model in (*models, micrort.load(PROTO, backend="reference"), pickle.loads(pickle.dumps(models[0]))):
        assert [info.name for info in model.outputs] == ["a", "a", "b", "a"]
        assert np.array(model(X)).tolist() == EXPECTED
        assert list(model.run({"x": X})) == ["a", "b"]


def test_asked_for_twice():
    assert np.array(micrort.load(PROTO, outputs=["b", "b"])(X)).tolist() == [[1, 2], [1, 2]]


def test_in_a_session(compiled):
    for session in map(micrort.InferenceSession, (PROTO.SerializeToString(), compiled)):
        assert [output.name for output in session.get_outputs()] == ["a", "a", "b", "a"]
        assert np.array(session.run(None, {"x": X})).tolist() == EXPECTED


def test_in_the_backend():
    results = micrort.backend.run_model(PROTO, [X])
    assert (np.array(results).tolist(), results["b"].tolist()) == (EXPECTED, [1, 2])


def test_a_saved_list_either_fits_or_is_refused(compiled):
    rng, file, outcomes = np.random.default_rng(0), File(compiled), set()
    for _ in range(300):
        numbers = rng.choice([0, 0, 0, 1, 1, 2, 2**32 - 1], rng.integers(5)).astype("<u4")
        stray = bytes(rng.choice([0, 0, 0, 1, 3]).item())
        file.sections[b"OUTS"] = (False, numbers.tobytes() + stray)
        outcomes.add(fits := not stray and set(numbers) == {0, 1} and numbers[0] == 0)
        if fits:
            assert [info.name for info in micrort.load(file.bytes()).outputs] == ["ab"[n] for n in numbers]
        else:
            with pytest.raises(micrort.ModelError, match="list of outputs"):
                micrort.load(file.bytes())
    assert outcomes == {True, False}
