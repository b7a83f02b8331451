"""From a path or bytes to a parsed model, saying what a file really is when it isn't one."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from micrort.errors import InputError, ModelError
from micrort.frontend.protos import Message, messages

Source = str | os.PathLike[str] | bytes | Any  # or an onnx.ModelProto

MAX_FILE_BYTES = 2**31 - 1  # of any protobuf message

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


def parse(source: Source) -> tuple[Message, Path | None]:
    """The model, and the folder that its external data is in."""
    if type(source).__name__ == "ModelProto":
        return _checked(source, "the model"), None
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse_bytes(bytes(source), "the model"), None
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    path = Path(source)
    try:
        if path.is_dir():
            raise ModelError(f"{path} is a folder; name the .onnx file in it")
        if path.is_char_device() or path.is_block_device():
            raise ModelError(f"{path} is a device, not a file")
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = file.read(64 if too_large else -1)
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    if too_large:
        raise ModelError(f"{path} is not an ONNX model: it is {_look_alike(data) or 'over 2 GiB, which none can be'}")
    return _parse_bytes(data, str(path)), path.parent


def _look_alike(data: bytes) -> str | None:
    if data[8:10] == b'{"' and data[4:8] == bytes(4):
        return "a safetensors file, which holds only weights; export the model to ONNX"
    start = data[:64].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    return FLATBUFFERS.get(data[4:8]) or next(
        (it for magic, it in LOOK_ALIKES.items() if start.startswith(magic)), None
    )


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
