import os

import numpy as np
import onnx
import pytest
from builder import Net
from onnx import TensorProto, helper, numpy_helper

import micrort
from micrort import ModelError
from micrort.frontend.tensors import TYPES, read_tensor

VALUES = [[0, 1, 0], [1, 1, 0]]


@pytest.mark.parametrize("number", TYPES)
def test_listed_and_raw_values_of_each_type(number):
    array = (np.array(VALUES) * 100).astype(helper.tensor_dtype_to_np_dtype(number))
    for tensor in (helper.make_tensor("t", number, (2, 3), array.ravel().tolist()), numpy_helper.from_array(array)):
        read = read_tensor(tensor, None)
        assert read.dtype == array.dtype and read.tolist() == array.tolist()


@pytest.mark.parametrize(
    ("number", "values"), [(TensorProto.INT4, [1, -1, -8, 7, -3]), (TensorProto.UINT4, [1, 15, 8, 7, 13])]
)
@pytest.mark.parametrize("field", [{"raw_data": bytes([0xF1, 0x78, 0x0D])}, {"int32_data": [0xF1, 0x78, 0x0D]}])
def test_four_bit_values_come_two_to_a_byte(number, values, field):
    read = read_tensor(TensorProto(data_type=number, dims=[5], **field), None)
    assert read.dtype == helper.tensor_dtype_to_np_dtype(number)
    assert read.astype(np.int8).tolist() == values


def test_listed_integers_of_all_64_bits():
    values = [1, 2**64 - 3]
    assert read_tensor(helper.make_tensor("t", TensorProto.UINT64, [2], values), None).tolist() == values


def test_any_byte_but_zero_is_true():
    tensor = TensorProto(data_type=TensorProto.BOOL, dims=[3], raw_data=bytes([0, 2, 255]))
    assert read_tensor(tensor, None).tobytes() == bytes([0, 1, 1])


@pytest.mark.parametrize(
    "fields",
    [
        {"data_type": 1, "dims": [3], "float_data": [1, 2]},
        {"data_type": 1, "dims": [3], "raw_data": bytes(13)},
        {"data_type": 1, "dims": [2**40, 2**40]},
        {"data_type": 1, "dims": [-1, -1], "float_data": [1]},
        {"dims": [1], "float_data": [1]},
    ],
)
def test_a_tensor_that_does_not_match_its_shape(fields):
    with pytest.raises(ModelError, match='tensor "w"'):
        read_tensor(TensorProto(name="w", **fields), None)


def sparse(indices):
    values = numpy_helper.from_array(np.ones(3, np.float32), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), (2, 3))


@pytest.mark.parametrize("indices", [[1, 3, 4], [[0, 1], [1, 0], [1, 1]]])
def test_sparse_constants_and_initializers(indices):
    net = Net()
    proto = net.proto(net.Constant(sparse_value=sparse(indices)))
    proto.graph.sparse_initializer.append(sparse(indices))
    proto.graph.output.add(name="w")
    assert [y.tolist() for y in micrort.load(proto)()] == [VALUES, VALUES]


@pytest.mark.parametrize("indices", [[1, 3, 6], [1, 3, -1], [1, 3], [[0, 1], [1, 0], [0, 3]], [1.0, 3.0, 4.0]])
def test_sparse_indices_that_do_not_fit(indices):
    with pytest.raises(ModelError, match="don't fit"):
        read_tensor(sparse(indices), None)


class Saved:
    """A model whose two tensors are in one file beside it."""

    def __init__(self, folder):
        self.net = net = Net()
        net.conv(net.input((1, 3, 4, 4)), 4)
        folder.mkdir(parents=True)
        self.path, self.data = folder / "model.onnx", folder / "model.onnx.data"
        onnx.save(net.proto(), self.path, save_as_external_data=True, location=self.data.name, size_threshold=0)

    def edit(self, **entries):
        proto = onnx.load(self.path, load_external_data=False)
        for tensor in proto.graph.initializer:
            for entry in tensor.external_data:
                entry.value = str(entries.get(entry.key, entry.value))
        self.path.write_bytes(proto.SerializeToString())

    def check(self):
        assert micrort.load(self.path)(self.net.feeds["x"]).tolist() == self.net.run().tolist()

    def refused(self, words):
        with pytest.raises(ModelError, match=words):
            micrort.load(self.path)


@pytest.fixture
def saved(tmp_path):
    return Saved(tmp_path / "model")


def test_external_data(saved):
    saved.check()
    (saved.path.parent / "weights").mkdir()
    saved.data.rename(saved.path.parent / "weights/all")
    saved.edit(location="weights/all")
    saved.check()


def test_external_data_needs_a_path(saved):
    with pytest.raises(ModelError, match="load the model by its path"):
        micrort.load(saved.path.read_bytes())


def test_external_data_that_is_not_all_there(saved):
    os.truncate(saved.data, 50)
    saved.refused("truncated")
    saved.data.write_bytes(b"version https://git-lfs.github.com/spec/v1\n" + bytes(99))
    saved.refused("Git LFS pointer")
    saved.data.unlink()
    saved.refused("model.onnx.data, beside the model")
    os.mkfifo(saved.data)
    saved.refused("not a file")


@pytest.mark.parametrize("entries", [{"offset": -1}, {"offset": "9" * 5000}, {"offset": 2**62}, {"length": 3}])
def test_external_data_at_a_wrong_place(saved, entries):
    saved.edit(**entries)
    saved.refused('the data of tensor "c0"')


def test_external_data_stays_in_the_models_folder(saved, tmp_path):
    outside = saved.data.rename(tmp_path / "outside")
    saved.data.symlink_to(outside)
    for location in (saved.data.name, "../outside", outside):
        saved.edit(location=location)
        saved.refused("outside the model's folder")


def link_into(folder, *paths, rename=""):
    for path in paths:
        folder.mkdir(exist_ok=True)
        path.symlink_to(path.rename(folder / (path.name + rename)))


@pytest.mark.parametrize("rename", ["", "-0123abc"])
def test_a_model_and_its_data_that_are_links_into_one_folder(saved, tmp_path, rename):
    link_into(tmp_path / "store", saved.path, saved.data, rename=rename)
    saved.check()


def test_a_linked_model_with_a_linked_folder_of_data(saved, tmp_path):
    (weights := saved.path.parent / "weights").mkdir()
    saved.data.rename(weights / "all")
    saved.edit(location="weights/all")
    link_into(tmp_path / "store", saved.path, weights)
    saved.check()


def test_a_linked_model_finds_data_beside_either_of_its_names(saved, tmp_path):
    link_into(tmp_path / "store", saved.path)
    saved.check()
    moved = saved.data.rename(tmp_path / "store" / saved.data.name)
    saved.check()
    moved.unlink()
    saved.refused("model/model.onnx.data, beside the model")


def test_a_linked_model_reaches_no_further(saved, tmp_path):
    link_into(tmp_path / "store", saved.path)
    link_into(tmp_path / "other", saved.data)
    (tmp_path / "store/onward").symlink_to(saved.data)
    (tmp_path / "store/inside").write_bytes(saved.data.read_bytes())
    for location in (saved.data.name, "onward", "../other/model.onnx.data", "../store/inside", saved.data.resolve()):
        saved.edit(location=location)
        saved.refused("outside the model's folder")


def test_external_data_in_a_hugging_face_cache(tmp_path):
    saved = Saved(tmp_path / "snapshots/0123abc/onnx")
    (tmp_path / "blobs").mkdir()
    for path, blob in ((saved.path, "aa"), (saved.data, "bb")):
        path.rename(tmp_path / "blobs" / blob)
        path.symlink_to(f"../../../blobs/{blob}")
    saved.check()
