import ml_dtypes
import numpy as np
import pytest
from builder import Net

from ..tiny_models import save_array, saved


def test_a_picture_is_rounded_to_a_size_that_the_model_can_take(infer, refusal):
    image = pytest.importorskip("PIL.Image")
    net = Net()
    x = net.input((1, 3, 8, 8), declared=(1, 3, "H", "W"))
    halved = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    model = saved(net, net.Add(x, net.Resize(halved, None, [1.0, 1, 2, 2]), name="y"))
    image.new("RGB", (70, 40)).save("even.png")
    image.new("RGB", (71, 40)).save("odd.png")

    result = infer(model, "even.png", "odd.png", "--json")
    assert [record["outputs"]["y"]["shape"] for record in result.records] == [[1, 3, 40, 70], [1, 3, 32, 64]]
    assert (
        result.err
        == "micrort: note: odd.png: the model can't take this picture's own size, so it was given (1, 3, 32, 64)\n"
    )
    assert "Try another --size" in refusal(model, "even.png", "--size", 33)


def test_steps_in_time_are_not_ranked_as_samples(infer):
    net = Net()
    model = saved(net, net.Transpose(net.input((1, 6, 4)), perm=[1, 0, 2], name="y"))
    assert infer(model, save_array("x.npy", np.ones((1, 6, 4)))).out.startswith("y: float32 (6, 1, 4)  min 1")
    assert "sample 5" in infer(model, "x.npy", "--top", 1).out


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_results_can_be_read_back(fed, dtype):
    assert fed([2, 2], save_array("x.npy", [[1, 2], [3, 0.5]]), dtype=dtype).tolist() == [[1, 2], [3, 0.5]]
