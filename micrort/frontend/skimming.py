"""Reads a model's file without its large tensors, each of which is then read only when it is needed.

Protobuf would hold the weights once as the file's bytes and once as it parsed them, and copy them again to hand them
out. So the file is skimmed first: a large `raw_data` is left where it is, and its tensor gets a note of the place.
The file is read and never mapped, since a mapped file that is truncated ends the process.
"""

from __future__ import annotations

import contextlib
import copy
import os
import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from micrort.errors import ModelError
from micrort.frontend.protos import Message, messages
from micrort.host.staging import MIN_STAGED_BYTES, staged_zeros
from micrort.ir.dtypes import UINT8, Array

T = TypeVar("T")

# The ways to a tensor. For each message, by a field's number: the message that the field holds.
WAYS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {9: "raw_data"},
}
PLACE = "micrort.place"  # the key, among a tensor's external_data, of its offset and size in the model's own file

VARINT, DELIMITED = 0, 2  # protobuf's wire types
FIXED_SIZES = {1: 8, 5: 4}  # by the other wire types
WIRE_TYPE_BITS = 3
MAX_VARINT_BYTES = 10
MAX_DEPTH = 100  # of messages, as in protobuf
WINDOW_BYTES = 16 << 10  # that are read at once, to find the fields in them


class _Malformed(Exception):
    """Skimming cannot make sense of the file, which protobuf then judges whole."""


class ModelBytes(ABC):
    """The bytes of a model, which any number of threads may read at once."""

    name: str  # in errors
    size: int

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Return so many bytes, or fewer at the end."""

    @abstractmethod
    def _fill(self, array: Array, offset: int) -> None: ...

    def read_array(self, offset: int, size: int) -> Array:
        if offset + size > self.size:
            raise ModelError(f"{self.name} is truncated or damaged")
        array = staged_zeros((size,), UINT8)
        self._fill(array, offset)
        array.flags.writeable = False
        return array

    def skim(self) -> bytes:
        """Return a model that is the same but for its large tensors."""
        try:
            return self._skimmed("model", 0, self.size, 0)
        except (_Malformed, IndexError):
            return self.read(0, self.size)

    def _skimmed(self, kind: str, start: int, end: int, depth: int) -> bytes:
        if depth > MAX_DEPTH:
            raise _Malformed
        parts, copied = [], start
        for number, field_start, offset, size in self._large_fields(start, end):
            if inner := WAYS[kind].get(number):
                parts.append(self.read(copied, field_start - copied))
                if inner == "raw_data":
                    parts.append(_note_of_place(offset, size))
                else:
                    parts.append(_delimited(number, self._skimmed(inner, offset, offset + size, depth + 1)))
                copied = offset + size
        return b"".join([*parts, self.read(copied, end - copied)])

    def _large_fields(self, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield the number and the start of each large field in a message, and the offset and size of what it holds."""
        while start < end:
            window, at = self.read(start, min(WINDOW_BYTES, end - start)), 0
            is_last = start + len(window) == end
            limit = len(window) if is_last else WINDOW_BYTES - 2 * MAX_VARINT_BYTES
            while at < limit:
                tag, after_tag = _varint(window, at)
                wire_type = tag % 2**WIRE_TYPE_BITS
                if wire_type == DELIMITED:
                    size, offset = _varint(window, after_tag)
                    if start + offset + size > end:
                        raise _Malformed
                    if size >= MIN_STAGED_BYTES:
                        yield tag >> WIRE_TYPE_BITS, start + at, start + offset, size
                    at = offset + size
                elif wire_type == VARINT:
                    _, at = _varint(window, after_tag)
                elif wire_type in FIXED_SIZES:
                    at = after_tag + FIXED_SIZES[wire_type]
                else:
                    raise _Malformed
            start += at


class InMemory(ModelBytes):
    def __init__(self, data: bytes, name: str) -> None:
        self._data, self.name, self.size = data, name, len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]

    def _fill(self, array: Array, offset: int) -> None:
        array[:] = np.frombuffer(self._data, UINT8, len(array), offset)


class InFile(ModelBytes):
    """A regular file, which stays open for as long as this object lives. All that is read is of one version of it."""

    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor, self.name = os.dup(descriptor), name
        weakref.finalize(self, os.close, self._descriptor)
        self.size, _ = self._version = self._current_version()

    def read(self, offset: int, size: int) -> bytes:
        data = b""
        while len(data) < min(size, self.size - offset):
            data += self._read_some(os.pread, size - len(data), offset + len(data))
        return data

    def _fill(self, array: Array, offset: int) -> None:
        done = 0
        while done < len(array):
            done += self._read_some(os.preadv, [array[done:]], offset + done)

    def _read_some(self, function: Callable[[int, Any, int], T], wanted: Any, offset: int) -> T:
        try:
            result = function(self._descriptor, wanted, offset)
            has_changed = self._current_version() != self._version
        except OSError as error:
            raise ModelError(f"cannot read {self.name}: {error.strerror}") from error
        if has_changed or not result:
            raise ModelError(f"{self.name} changed while it was being loaded")
        return result

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns


_source: ContextVar[ModelBytes | None] = ContextVar("source", default=None)


@contextlib.contextmanager
def tensors_from(source: ModelBytes | None) -> Iterator[None]:
    """Inside, `read_skipped` reads from this source."""
    token = _source.set(source)
    try:
        yield
    finally:
        _source.reset(token)


def skipped_place(tensor: Message) -> tuple[int, int] | None:
    """Return the offset and the size of a tensor's data, if skimming left it in the file."""
    for entry in reversed(tensor.external_data[:]):
        if entry.key == PLACE and (found := re.fullmatch("([0-9]{1,10}) ([0-9]{1,10})", str(entry.value))):
            return None if tensor.raw_data else (int(found[1]), int(found[2]))
    return None


def read_skipped(offset: int, size: int) -> Array:
    if (source := _source.get()) is None:
        raise ModelError("a tensor's data is missing; the model may be damaged")
    return source.read_array(offset, size)


def with_data(tensor: Message) -> Message:
    """Return a tensor as the file has it, so that it can be compared with another."""
    if tensor.DESCRIPTOR.name == "TensorProto" and (source := _source.get()):
        restore(tensor := copy.deepcopy(tensor), source)
    return tensor


def restore(tensor: Message, source: ModelBytes) -> None:
    """Give a tensor back the data that skimming left in the file."""
    if place := skipped_place(tensor):
        tensor.raw_data = source.read(*place)
        for position in reversed(range(len(tensor.external_data))):
            if tensor.external_data[position].key == PLACE:
                del tensor.external_data[position]


def _note_of_place(offset: int, size: int) -> bytes:
    """Return the fields of a tensor that stand for its data."""
    note = messages().TensorProto(raw_data=b"", external_data=[{"key": PLACE, "value": f"{offset} {size}"}])
    return bytes(note.SerializeToString())


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number that starts here, and where it ends. A byte holds seven bits, and whether more follow."""
    if (number := data[at]) < 0x80:
        return number, at + 1
    number -= 0x80
    for length in range(1, MAX_VARINT_BYTES):
        byte = data[at + length]
        number |= (byte & 0x7F) << 7 * length
        if byte < 0x80:
            return number, at + length + 1
    raise _Malformed


def _delimited(number: int, contents: bytes) -> bytes:
    """Encode a field that holds a message, and whose number is small enough for a tag of one byte."""
    header, size = [number << WIRE_TYPE_BITS | DELIMITED], len(contents)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + contents
