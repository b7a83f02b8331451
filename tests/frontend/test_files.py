import gzip
import os
import pickle
import subprocess
import sys

import pytest
from builder import Net

import micrort
from micrort import InputError, MicrortError, ModelError


@pytest.fixture
def net():
    net = Net()
    net.Relu(net.conv(net.input((1, 2, 3, 3)), 2))
    return net


def test_each_kind_of_source(net, tmp_path):
    data = net.proto().SerializeToString()
    (path := tmp_path / "model.bin").write_bytes(data)
    for source in (path, str(path), data, bytearray(data), memoryview(data)):
        assert micrort.load(source)(net.feeds["x"]).tolist() == net.run().tolist()
    with pytest.raises(InputError, match="not int"):
        micrort.load(3)


def test_the_callers_proto_is_left_alone(net):
    proto = net.proto()
    micrort.load(proto)
    assert proto == net.proto()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html></html>", "HTML"),
        (b"\x1c\0\0\0TFL3\0\0", "TFLite"),
        (b"\x14\0\0\0ORTM\0\0", "ONNX Runtime's own format"),
        (b"PK\x03\x04\0\0", "PyTorch"),
        (pickle.dumps({}, 2), "pickle"),
        (pickle.dumps({}, 5), "pickle"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b'\x10\0\0\0\0\0\0\0{"weight":{}}', "safetensors"),
        (b'{"error": "not found"}', "JSON"),
        (b"\x89PNG\r\n", "a picture"),
        (b"\xff" * 40, "not an ONNX model"),
    ],
)
def test_what_a_file_really_is(tmp_path, data, words):
    (path := tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(ModelError, match=f"model.onnx.*{words}"):
        micrort.load(path)


def test_paths_that_are_not_files(tmp_path):
    for path, words in ((tmp_path, "folder"), (tmp_path / "gone.onnx", "No such file"), ("a\0b", "cannot read")):
        with pytest.raises(ModelError, match=words):
            micrort.load(path)


def test_a_file_too_large_for_protobuf_is_not_read(tmp_path):
    (path := tmp_path / "model.onnx").touch()
    os.truncate(path, 2**31)
    with pytest.raises(ModelError, match="over 2 GiB"):
        micrort.load(path)


def test_every_truncation(net):
    data = net.proto().SerializeToString()
    for length in range(len(data)):
        with pytest.raises(ModelError):
            micrort.load(data[:length])


def test_names_that_are_not_text(net):
    proto = net.proto()
    proto.metadata_props.add(key="author", value="??")
    data = proto.SerializeToString()
    assert micrort.load(data.replace(b"??", b"\xff\xfe")).metadata == {"author": "\ufffd\ufffd"}
    for name in (b"relu1", b"Relu", b"group"):
        with pytest.raises(MicrortError):
            micrort.load(data.replace(name, b"\xff" * len(name)))


@pytest.mark.slow
def test_loading_does_not_import_onnx(net, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(net.proto().SerializeToString())
    script = """
import sys, micrort
micrort.load(sys.argv[1])
assert not {"onnx", "ml_dtypes"} & set(sys.modules)
import onnx
micrort.load(onnx.load(sys.argv[1]))
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)
