"""From a path or bytes to a parsed model, saying what a file really is when it isn't one."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from micrort.errors import InputError, ModelError
from micrort.frontend.protos import Message, messages

LOOK_ALIKES = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
    b"<!doctype html": "an HTML page; download the file itself, not the page that shows it",
    b"<html": "an HTML page; download the file itself, not the page that shows it",
    b"pk\x03\x04": "a zip archive, such as a PyTorch checkpoint; unpack it, or export it to ONNX",
    b"\x80\x02": "a pickle, such as a PyTorch checkpoint; export it to ONNX",
    b"\x89hdf": "an HDF5 file, such as a Keras model; export it to ONNX",
    b"\x1f\x8b": "compressed with gzip; unpack it",
}


def parse(source: Any) -> tuple[Message, Path | None]:
    """The model, and the folder that its external data is in."""
    if type(source).__name__ == "ModelProto":
        return _checked(source, "the model"), None
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse_bytes(bytes(source), "the model"), None
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    path = Path(source)
    if path.is_dir():
        raise ModelError(f"{path} is a folder; name the .onnx file in it")
    try:
        return _parse_bytes(path.read_bytes(), str(path)), path.parent
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error


def _parse_bytes(data: bytes, name: str) -> Message:
    from google.protobuf.message import DecodeError

    if not data:
        raise ModelError(f"{name} is empty")
    if data[4:8] == b"TFL3":
        raise ModelError(f"{name} is a TFLite model, not ONNX; convert it with tf2onnx")
    start = data[:64].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    for magic, what in LOOK_ALIKES.items():
        if start.startswith(magic):
            raise ModelError(f"{name} is not an ONNX model: it is {what}")
    try:
        return _checked(messages().ModelProto.FromString(data), name)
    except DecodeError as error:
        raise ModelError(f"{name} is not an ONNX model, or is truncated or damaged") from error


def _checked(model: Message, name: str) -> Message:
    if not model.graph.output:
        raise ModelError(f"{name} is not an ONNX model, or is truncated: it has no graph with outputs")
    return model
