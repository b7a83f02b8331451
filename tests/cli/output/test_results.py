from pathlib import Path

import numpy as np
import pytest

from micrort import TensorInfo
from micrort.cli.output.results import summarise

from ..tiny_models import identity, save_array, sum_and_product

SCORES = [0.1, 0.4, -12, 0.4, 0, 0.05, 0.2]


@pytest.mark.parametrize("shape", [[7], [1, 7], [1, 7, 1, 1], [1, 1, 1, 7]])
def test_a_classifier_shows_its_best_five(infer, shape):
    lines = infer(identity(shape), save_array("x.npy", SCORES)).out.splitlines()
    assert lines == ["0.4000  class 1", "0.4000  class 3", "0.2000  class 6", "0.1000  class 0", "0.0500  class 5"]


def test_each_sample_of_a_batch_is_ranked(infer):
    result = infer(identity(["N", 2]), save_array("x.npy", [[1, -2], [3, 4]]), "--top", 9)
    assert result.out == "sample 0\n 1.0000  class 0\n-2.0000  class 1\nsample 1\n4.0000  class 1\n3.0000  class 0\n"


def test_json(infer):
    Path("labels.txt").write_text("\n".join("abcdefg"))
    result = infer(identity([1, 7]), save_array("x.npy", SCORES), "--labels", "labels.txt", "--top", 1, "--json")
    top = [[{"index": 1, "label": "b", "score": 0.4}]]
    assert result.records == [{"input": "x.npy", "outputs": {"y": {"shape": [1, 7], "dtype": "float32", "top": top}}}]


def test_json_is_valid_with_nan_and_infinity(infer):
    [record] = infer(identity([1, 2, 2]), save_array("x.npy", [[np.nan, np.inf], [-np.inf, 1]]), "--json").records
    assert record["outputs"]["y"]["values"] == ["NaN", "Infinity", "-Infinity", 1]


def test_other_outputs_are_summarised(infer):
    x = save_array("x.npy", np.arange(12).reshape(1, 3, 4))
    assert infer(sum_and_product([1, 3, 4]), f"a={x}", f"b={x}").out.splitlines() == [
        "sum: float32 (1, 3, 4)  min 0  max 22  mean 11",
        "product: float32 (1, 3, 4)  min 0  max 121  mean 42.1667",
    ]


def test_select(infer):
    x = save_array("x.npy", [3])
    assert infer(sum_and_product([1]), f"a={x}", f"b={x}", "--select", "product").out == "product: float32 (1,)  9\n"


def test_top_needs_scores(refusal):
    message = refusal(identity([1, 2, 2]), save_array("x.npy", np.eye(2)), "--top", 1)
    assert 'a score for each class, but there is only "y" (1, 2, 2)' in message


def test_names_cannot_drive_the_terminal(infer):
    model = identity([1], output="\x1b]0;title\x07\n")
    assert infer(model, save_array("x.npy", [3])).out == "\\x1b]0;title\\x07\\n: float32 (1,)  3\n"


def test_quantized_scores_are_shown_as_real_numbers():
    info = TensorInfo(name="y", shape=(1, 2), dtype=np.dtype(np.int8), scale=1 / 256, zero_point=-128)
    [ranking] = summarise({"y": np.array([[-128, 64]], np.int8)}, [info], None, None, {1})["y"]["top"]
    assert [(entry["index"], entry["score"]) for entry in ranking] == [(1, 0.75), (0, 0)]
