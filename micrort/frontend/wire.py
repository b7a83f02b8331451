"""Decodes an ordinary model without protobuf, whose import takes longer than decoding and reading a small network.

The objects answer what the frontend asks of protobuf's messages. A file with anything else in it, such as a function,
a sparse tensor or damage, is left to protobuf whole.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

VARINT, DELIMITED, FIXED32 = 0, 2, 5  # protobuf's wire types
WIRE_TYPE_BITS = 3
MAX_VARINT_BYTES = 10

# Beyond these, protobuf repays its import.
MAX_DECODED_BYTES = 1 << 20  # of a model without its large tensors
MAX_PACKED_BYTES = 1 << 10  # of a list of integers
MAX_LISTED_MESSAGES = 700  # such as a graph's nodes

# Each message's fields, as number:name:type. The type of one that is repeated ends in *.
SCHEMA = {
    "ModelProto": """
        1:ir_version:int 2:producer_name:str 3:producer_version:bytes 4:domain:str 5:model_version:int 6:doc_string:str
        7:graph:GraphProto 8:opset_import:OperatorSetIdProto* 14:metadata_props:StringStringEntryProto*
    """,
    "OperatorSetIdProto": "1:domain:str 2:version:int",
    "StringStringEntryProto": "1:key:str 2:value:str",
    "GraphProto": """
        1:node:NodeProto* 2:name:str 5:initializer:TensorProto* 10:doc_string:str 11:input:ValueInfoProto*
        12:output:ValueInfoProto* 13:value_info:bytes* 16:metadata_props:bytes*
    """,
    "NodeProto": """
        1:input:str* 2:output:str* 3:name:str 4:op_type:str 5:attribute:AttributeProto* 6:doc_string:bytes 7:domain:str
        9:metadata_props:bytes*
    """,
    "AttributeProto": """
        1:name:str 2:f:float 3:i:int 4:s:bytes 5:t:TensorProto 6:g:GraphProto 7:floats:float* 8:ints:int*
        9:strings:bytes* 13:doc_string:bytes 20:type:int32
    """,
    "TensorProto": """
        1:dims:int* 2:data_type:int32 4:float_data:float* 5:int32_data:int32* 7:int64_data:int* 8:name:str
        9:raw_data:bytes 12:doc_string:bytes 13:external_data:StringStringEntryProto* 14:data_location:int32
        16:metadata_props:bytes*
    """,
    "ValueInfoProto": "1:name:str 2:type:TypeProto 3:doc_string:bytes 4:metadata_props:bytes*",
    "TypeProto": "1:tensor_type:Tensor 6:denotation:bytes",
    "Tensor": "1:elem_type:int32 2:shape:TensorShapeProto",
    "TensorShapeProto": "1:dim:Dimension*",
    "Dimension": "1:dim_value:int 2:dim_param:str 3:denotation:bytes",
}


class Unusual(Exception):
    """These bytes are for protobuf to judge."""


class Decoded:
    """A message. Its class has the default of each field."""

    DESCRIPTOR: Any
    # By a field's tag: its name, how to convert it, and what adds that to a list if the field is repeated.
    tags: dict[int, tuple[str, Callable[[Any], Any], Callable[[Any, Any], None] | None]]

    functions = sparse_initializer = double_data = uint64_data = ()
    ref_attr_name = ""

    def __init__(self, encoded: bytes = b"") -> None:
        self.encoded, held, tags = encoded, self.__dict__, self.tags
        at, end = 0, len(encoded)
        while at < end:
            tag, value = encoded[at], encoded[at + 1]
            if tag | value < 0x80 and tag & 7 != FIXED32:  # as nearly always
                at += 2
            else:
                tag, at = varint(encoded, at)
                value, at = (4, at) if tag & 7 == FIXED32 else varint(encoded, at)
            name, convert, add = tags[tag]
            value = convert(encoded[at : (at := at + value)] if tag & 7 else value)
            if add:
                add(held.setdefault(name, []), value)
            elif name in held:
                raise Unusual
            else:
                held[name] = value
        if at > end:
            raise Unusual

    def HasField(self, name: str) -> bool:
        return name in self.__dict__

    def WhichOneof(self, _: str) -> str | None:
        return "tensor_type" if self.HasField("tensor_type") else None


def decode_model(data: bytes) -> Decoded | None:
    """Return the model, unless it is large or unusual."""
    try:
        return MESSAGES["ModelProto"](data) if len(data) <= MAX_DECODED_BYTES else None
    except (Unusual, LookupError, ValueError, RecursionError, struct.error):
        return None


def varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number that starts here, and where it ends. A byte holds seven bits, and whether more follow."""
    if (number := data[at]) < 0x80:
        return number, at + 1
    number -= 0x80
    for length in range(1, MAX_VARINT_BYTES):
        byte = data[at + length]
        number |= (byte & 0x7F) << 7 * length
        if byte < 0x80:
            return number, at + length + 1
    raise Unusual


def delimited(number: int, contents: bytes) -> bytes:
    """Encode a field that holds bytes, and whose number is small enough for a tag of one byte."""
    header, size = [number << WIRE_TYPE_BITS | DELIMITED], len(contents)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + contents


def _signed(number: int) -> int:
    return number if number < 2**63 else (number + 2**63) % 2**64 - 2**63


def _signed_32(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def _add_message(messages: list[Decoded], message: Decoded) -> None:
    if len(messages) == MAX_LISTED_MESSAGES:
        raise Unusual
    messages.append(message)


def _packed_integers(convert: Callable[[int], int], data: bytes) -> list[int]:
    if len(data) > MAX_PACKED_BYTES:
        raise Unusual
    numbers, at = [], 0
    while at < len(data):
        number, at = varint(data, at)
        numbers.append(convert(number))
    return numbers


# For each plain type: its wire type, its default, and how to convert one, and a list that is packed.
PLAIN_TYPES: dict[str, Any] = {
    "int": (VARINT, 0, _signed, partial(_packed_integers, _signed)),
    "int32": (VARINT, 0, _signed_32, partial(_packed_integers, _signed_32)),
    "float": (FIXED32, 0.0, lambda data: struct.unpack("<f", data)[0], lambda data: np.frombuffer(data, "<f").tolist()),
    "str": (DELIMITED, "", bytes.decode, None),
    "bytes": (DELIMITED, b"", bytes, None),
}


def _message_classes() -> dict[str, type[Decoded]]:
    classes = {name: type(name, (Decoded,), {"DESCRIPTOR": SimpleNamespace(name=name), "tags": {}}) for name in SCHEMA}
    types = PLAIN_TYPES | {name: (DELIMITED, kind(), kind, None) for name, kind in classes.items()}
    kind: type[Decoded]
    for message, kind in classes.items():
        for field in SCHEMA[message].split():
            number, name, type_name = field.removesuffix("*").split(":")
            wire_type, default, convert, unpack = types[type_name]
            is_repeated = field.endswith("*")
            setattr(kind, name, () if is_repeated else default)
            add = _add_message if type_name in SCHEMA else list.append
            kind.tags[int(number) << WIRE_TYPE_BITS | wire_type] = name, convert, add if is_repeated else None
            if is_repeated and unpack:
                kind.tags[int(number) << WIRE_TYPE_BITS | DELIMITED] = name, unpack, list.extend
    return classes


MESSAGES = _message_classes()
