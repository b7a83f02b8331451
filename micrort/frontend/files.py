"""From a path or bytes to a parsed model, saying what a file really is when it isn't one."""

from __future__ import annotations

import codecs
import copy
import os
import stat
from collections.abc import Collection
from typing import Any

from micrort.errors import InputError, ModelError
from micrort.frontend.protos import Message, messages
from micrort.frontend.skimming import InFile, InMemory, ModelBytes, restore
from micrort.host.sources import note_read
from micrort.host.tuples import NamedTuple

Source = str | os.PathLike[str] | bytes | Any  # or an onnx.ModelProto, or an OnnxFile

FLOAT, INT, STRING, FLOATS, INTS, STRINGS = 1, 2, 3, 6, 7, 8  # as AttributeProto numbers its types
PLAIN_ATTRIBUTES = {FLOAT, INT, STRING, FLOATS, INTS, STRINGS}  # which hold no tensor
MIN_SKIMMED_BYTES = 256 << 10  # A smaller model is parsed sooner whole.
MAX_FILE_BYTES = 2**31 - 1  # of any protobuf message
HEAD_BYTES = 64  # that are enough to tell what kind of file it is

GIT_LFS = b"version https://git-lfs"
# By how a file starts, in lower case.
LOOK_ALIKES = {
    GIT_LFS: "a Git LFS pointer; fetch the file itself with `git lfs pull`",
    b"<!doctype html": "an HTML page; download the file itself, not the page that shows it",
    b"<html": "an HTML page; download the file itself, not the page that shows it",
    b"pk\x03\x04": "a zip archive, such as a PyTorch checkpoint; unpack it, or export it to ONNX",
    **{
        bytes([0x80, protocol]): "a pickle, such as a PyTorch checkpoint; export it to ONNX" for protocol in range(2, 6)
    },
    b"\x89hdf": "an HDF5 file, such as a Keras model; export it to ONNX",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"<?xml": "XML, such as an OpenVINO model or a server's error page",
    b'{"': "JSON, such as a model's configuration or a server's error page",
    b"7767517": "an ncnn model; use the ONNX file that it was made from",
    b"gguf": "a GGUF model, which holds only weights",
    b"\x89png": "a picture",
    b"\xff\xd8\xff": "a picture",
}
# By the identifier that follows a flatbuffer's first four bytes.
FLATBUFFERS = {
    b"TFL3": "a TFLite model; convert it with tf2onnx",
    b"ORTM": "in ONNX Runtime's own format; use the .onnx file that it was made from",
}


class OnnxFile(NamedTuple):
    """A parsed file. It can be loaded any number of times, and is not parsed again."""

    model: Message
    folder: str | None = None  # that its external data is in
    paths: Collection[str] = ()  # its own and those of its external data, also if no output needs that
    source: ModelBytes | None = None  # that its large tensors are still in, if it was skimmed

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (whole_model(self).SerializeToString(), self.folder)


def parse(source: Source, folder: str | None = None) -> OnnxFile:
    """Parse a model, unless that has been done, and note the files that it is read from.

    Its external data is looked for in `folder`, if one is given, and otherwise beside it.
    """
    file = source if isinstance(source, OnnxFile) else _parse_source(source, folder)
    for path in file.paths:
        note_read(path)
    return file


def whole_model(file: OnnxFile) -> Message:
    """Return a copy of a model that holds its large tensors too."""
    model = copy.deepcopy(file.model)
    if file.source:
        for tensor in _tensors(model):
            restore(tensor, file.source)
    return model


def _parse_source(source: Source, folder: str | None) -> OnnxFile:
    if isinstance(source, str | os.PathLike):
        return _parse_path(os.fspath(source), folder)
    if isinstance(source, bytes | bytearray | memoryview):
        model, skimmed, _ = _parse_model(InMemory(bytes(source), "the model"))
    elif type(source).__name__ == "ModelProto":
        model, skimmed = _checked(source, "the model"), None
    else:
        raise InputError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    return OnnxFile(model, folder, _data_files(folder, _locations(model)) if folder else (), skimmed)


def _parse_path(path: str, folder: str | None) -> OnnxFile:
    model, skimmed, may_be_external = _parse_model(_open(path))
    locations = _locations(model) if may_be_external else []
    folder = folder or _data_folder(path, locations)
    return OnnxFile(model, folder, {path, *_data_files(folder, locations)}, skimmed)


def data_files_of(path: str | os.PathLike[str]) -> set[str] | None:
    """Return the files that an ONNX model keeps its external data in, or None if `path` is not such a model."""
    try:
        if not os.path.isfile(path := os.fspath(path)):
            return None
        locations = _locations(_parse_model(_open(path)).model)
    except ModelError:
        return None
    return _data_files(_data_folder(path, locations), locations)


def _data_files(folder: str, locations: list[Message]) -> set[str]:
    return {os.path.join(folder, str(entry.value)) for entry in locations}


def _data_folder(path: str, locations: list[Message]) -> str:
    if locations and os.path.islink(path):
        from micrort.frontend.external import folder_of_link

        return str(folder_of_link(path, locations))
    return os.path.dirname(path) or os.curdir


def _locations(model: Message) -> list[Message]:
    """Find the entries that name the files of external data."""
    return [entry for tensor in _tensors(model) for entry in tensor.external_data[:] if entry.key == "location"]


def _tensors(model: Message) -> list[Message]:
    """Find the tensors, wherever in the model they are."""
    graphs = [model.graph]
    attributes = [attribute for function in model.functions for attribute in function.attribute_proto]
    attributes += [attribute for function in model.functions for node in function.node for attribute in node.attribute]
    tensors, sparse = [], []
    while graphs or attributes:
        if graphs:
            graph = graphs.pop()
            tensors += graph.initializer[:]
            sparse += graph.sparse_initializer
            attributes += [
                own for node in graph.node[:] for own in node.attribute[:] if own.type not in PLAIN_ATTRIBUTES
            ]
        else:
            for field, value in attributes.pop().ListFields():
                if field.name in ("t", "tensors"):
                    tensors += [value] if field.name == "t" else value
                elif field.name in ("g", "graphs"):
                    graphs += [value] if field.name == "g" else value
                elif field.name == "sparse_tensor":
                    sparse.append(value)
    return tensors + [part for tensor in sparse for part in (tensor.values, tensor.indices)]


def _open(path: str) -> ModelBytes:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            raise ModelError(f"{path} is a folder; name the .onnx file in it")
        if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
            raise ModelError(f"{path} is a device, not a file")
        with open(path, "rb", buffering=0) as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return InFile(file.fileno(), path)
            return InMemory(file.read(), path)  # A pipe can be read only once.
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error


class _Parsed(NamedTuple):
    model: Message
    skimmed: ModelBytes | None
    may_be_external: bool  # False spares a search of all its nodes for external data


def _parse_model(source: ModelBytes) -> _Parsed:
    """Parse a model, leaving its large tensors in the source."""
    name = source.name
    if what := _look_alike(source.read(0, HEAD_BYTES)):
        raise ModelError(f"{name} is not an ONNX model: it is {what}")
    if source.size > MAX_FILE_BYTES:
        raise ModelError(f"{name} is not an ONNX model: it is over 2 GiB, which none can be")
    data = source.skim() if source.size >= MIN_SKIMMED_BYTES else source.read(0, source.size)
    model, is_skimmed = _parse_bytes(data, name), len(data) < source.size
    return _Parsed(model, source if is_skimmed else None, b"location" in data)


def _look_alike(data: bytes) -> str | None:
    """Say what kind of file starts with these bytes, if it is one that is often taken for an ONNX model."""
    if data[8:10] == b'{"' and data[4:8] == bytes(4):  # JSON, after its length in eight bytes
        return "a safetensors file, which holds only weights; export the model to ONNX"
    if data[4:8] in FLATBUFFERS:
        return FLATBUFFERS[data[4:8]]
    start = data[:HEAD_BYTES].lstrip(codecs.BOM_UTF8 + b" \t\r\n").lower()
    return next((kind for magic, kind in LOOK_ALIKES.items() if start.startswith(magic)), None)


def _parse_bytes(data: bytes, name: str) -> Message:
    from google.protobuf.message import DecodeError

    if not data:
        raise ModelError(f"{name} is empty")
    try:
        return _checked(messages().ModelProto.FromString(data), name)
    except (DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"{name} is not an ONNX model, or is truncated or damaged") from error


def _checked(model: Message, name: str) -> Message:
    if not model.graph.output:
        raise ModelError(f"{name} is not an ONNX model, or is truncated: it has no graph with outputs")
    return model
