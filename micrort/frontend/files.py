"""From a path or bytes to a parsed model, saying what a file really is when it isn't one."""

from __future__ import annotations

import codecs
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from micrort.errors import InputError, ModelError
from micrort.frontend.protos import Message, messages
from micrort.host.sources import note_read

Source = str | os.PathLike[str] | bytes | Any  # or an onnx.ModelProto, or an OnnxFile

PLAIN_ATTRIBUTES = {1, 2, 3, 6, 7, 8}  # the types of numbers and strings, alone and in lists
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
    folder: Path | None = None  # that its external data is in
    paths: Collection[Path] = ()  # its own and those of its external data, also if no output needs that


def parse(source: Source) -> OnnxFile:
    """Parse a model, unless that has been done, and note the files that it is read from."""
    file = source if isinstance(source, OnnxFile) else _parse_source(source)
    for path in file.paths:
        note_read(path)
    return file


def _parse_source(source: Source) -> OnnxFile:
    if type(source).__name__ == "ModelProto":
        return OnnxFile(_checked(source, "the model"))
    if isinstance(source, bytes | bytearray | memoryview):
        return OnnxFile(_parse_bytes(bytes(source), "the model"))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    path = Path(source)
    model = _parse_file(path)
    locations = list(_locations(model))
    folder = _data_folder(path, locations)
    return OnnxFile(model, folder, {path, *(folder / str(entry.value) for entry in locations)})


def data_files_of(path: Path) -> set[Path] | None:
    """Return the files that an ONNX model keeps its external data in, or None if `path` is not such a model."""
    try:
        if not os.path.isfile(path):
            return None
        locations = list(_locations(_parse_file(path)))
    except ModelError:
        return None
    folder = _data_folder(path, locations)
    return {folder / str(entry.value) for entry in locations}


def _data_folder(path: Path, locations: list[Message]) -> Path:
    """Choose the folder that external data is read from.

    If a model and its data are links into one other folder, it is that folder, and the locations are rewritten to
    the names there. They can then reach only what they could if the model were loaded by its real path.
    """
    if not locations or not path.is_symlink():
        return path.parent
    real_folder = Path(os.path.realpath(path)).parent
    names = {}
    for location in {str(entry.value) for entry in locations}:
        if os.path.isabs(location) or ".." in Path(location).parts:
            return path.parent
        if os.path.exists(path.parent / location):
            real = Path(os.path.realpath(path.parent / location))
            if real.parent != real_folder and real != real_folder / location:
                return path.parent
            names[location] = str(real.relative_to(real_folder))
        elif os.path.exists(real_folder / location):
            names[location] = location
    if not names or not all(name.isprintable() for name in names.values()):  # Protobuf holds only UTF-8.
        return path.parent
    for entry in locations:
        if entry.value in names:
            entry.value = names[entry.value]
    return real_folder


def _locations(model: Message) -> Iterator[Message]:
    """Find the entries that name the files of external data, wherever in the model their tensors are."""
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
    tensors += [part for tensor in sparse for part in (tensor.values, tensor.indices)]
    return (entry for tensor in tensors for entry in tensor.external_data[:] if entry.key == "location")


def _parse_file(path: Path) -> Message:
    try:
        if path.is_dir():
            raise ModelError(f"{path} is a folder; name the .onnx file in it")
        if path.is_char_device() or path.is_block_device():
            raise ModelError(f"{path} is a device, not a file")
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = file.read(HEAD_BYTES if too_large else -1)
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    if too_large:
        raise ModelError(f"{path} is not an ONNX model: it is {_look_alike(data) or 'over 2 GiB, which none can be'}")
    return _parse_bytes(data, str(path))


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
    if what := _look_alike(data):
        raise ModelError(f"{name} is not an ONNX model: it is {what}")
    try:
        return _checked(messages().ModelProto.FromString(data), name)
    except (DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"{name} is not an ONNX model, or is truncated or damaged") from error


def _checked(model: Message, name: str) -> Message:
    if not model.graph.output:
        raise ModelError(f"{name} is not an ONNX model, or is truncated: it has no graph with outputs")
    return model
