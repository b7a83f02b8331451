"""Reading pictures of more than 8 bits a sample, which Pillow alone would cut down or misread."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from micrort.cli.errors import BadFileError
from micrort.cli.inputs import tiff
from micrort.ir.dtypes import Array

Opened = Any  # a file that Pillow has opened but not decoded; each format has attributes of its own
DeepSamples = tuple[Array, int]  # of shape (height, width, channels), and the value of white

AVIF_HIGH_BIT_DEPTH = 0x40  # in the third byte of an av1C box


def read_deep(picture: Opened, file: BinaryIO, reopen: Callable[[], Opened]) -> DeepSamples | None:
    """Return the upright samples, with any alpha last, or None if Pillow's 8 bits hold them all."""
    if picture.format == "TIFF":
        return _read_tiff(picture, reopen)
    if picture.format == "PNG":
        return _read_png(picture, reopen)
    if picture.format == "PPM":
        return _read_netpbm(picture, file)
    if picture.format == "AVIF":
        file.seek(0)
        box = re.search(rb"av1C\x81.(.)", file.read(), re.DOTALL)
        if box and box[1][0] & AVIF_HIGH_BIT_DEPTH:
            raise BadFileError("is a 10-bit or 12-bit AVIF, of which only 8 bits can be read. Save it as a PNG.")
    return None


def _read_tiff(picture: Opened, reopen: Callable[[], Opened]) -> DeepSamples | None:
    tags = picture.tag_v2
    bits, kind = tiff.sample_type(tags)
    inverted = tags.get(tiff.PHOTOMETRIC) == tiff.WHITE_IS_ZERO
    by_libtiff = picture.tile[0][0] == "libtiff"
    # Pillow takes separate planes for plain bytes, unless libtiff decodes a single one.
    planar = tiff.is_planar(tags) and not (by_libtiff and len(picture.getbands()) == 1)
    has_no_white = kind == "signed" or (kind == "unsigned" and bits > 16)
    if has_no_white or (planar and (bits not in (1, 8) or inverted)):
        raise tiff.unreadable(tags)
    if bits <= 8:
        return None
    white = 1 if picture.mode == "F" else 2**bits - 1
    if len(picture.getbands()) > 1:
        if not _raw_mode(picture).startswith(("RGB;", "RGBA;", "RGBX;")):
            raise tiff.unreadable(tags)
        return _sixteen_bit_colours(picture, reopen()), white
    if picture.mode == "F" and by_libtiff:
        _set_raw_mode(picture, "F;32NF")  # libtiff has already put the bytes in this machine's order
    samples = _upright(picture)
    return (white - samples if inverted else samples), white


def _read_png(picture: Opened, reopen: Callable[[], Opened]) -> DeepSamples | None:
    raw_mode = _raw_mode(picture)
    if not raw_mode.endswith(";16B"):
        return None
    if raw_mode == "LA;16B":
        _set_raw_mode(picture, "RGBA")  # which hands over each pixel's four bytes as they are
        return _upright(picture).view(">u2"), 65535
    samples = _upright(picture) if raw_mode == "I;16B" else _sixteen_bit_colours(picture, reopen())
    if "transparency" in picture.info:
        transparent = (samples == picture.info["transparency"]).all(axis=-1, keepdims=True)
        samples = np.where(transparent, 65535, samples)
    return samples, 65535


def _read_netpbm(picture: Opened, file: BinaryIO) -> DeepSamples | None:
    decoder, _, offset, arguments = picture.tile[0]
    if picture.mode == "F":
        return _upright(picture), 1
    if picture.mode == "1":
        return None
    full_range = 65535 if picture.mode.startswith("I") else 255
    white = full_range if decoder == "raw" else arguments[-1]
    shape = picture.height, picture.width, len(picture.getbands())
    count = shape[0] * shape[1] * shape[2]
    file.seek(offset)
    if decoder == "ppm_plain":
        words = re.sub(rb"#.*", b"", file.read()).split()
        samples = np.array(words[:count]).astype(np.uint32)
        rest = b"".join(words[count : count + 1])
    else:
        dtype = np.dtype(">u2" if white > 255 else "u1")
        samples = np.frombuffer(file.read(count * dtype.itemsize), dtype)
        rest = file.read(16)
    if re.match(rb"\s*P[1-7]", rest):
        raise BadFileError("holds several Netpbm pictures. Save each in a file of its own.")
    return (samples.reshape(shape), white) if white > 255 else None


def _sixteen_bit_colours(picture: Opened, again: Opened) -> Array:
    """Decode a picture twice, to get both bytes of its samples.

    Pillow keeps each sample's high byte. Told that the bytes are in the other order, it keeps the low one.
    """
    raw_mode = _raw_mode(picture)
    is_little_endian = raw_mode.endswith("L") or (raw_mode.endswith("N") and sys.byteorder == "little")
    _set_raw_mode(again, raw_mode[:-1] + ("B" if is_little_endian else "L"))
    samples: Array = _upright(picture).astype(np.uint16) << 8 | _upright(again)
    return samples[..., :3] if raw_mode.startswith("RGBX") else samples


def _upright(picture: Opened) -> Array:
    from PIL import ImageOps

    ImageOps.exif_transpose(picture, in_place=True)
    return np.atleast_3d(np.asarray(picture))


def _raw_mode(picture: Opened) -> str:
    """Return Pillow's name for how the file stores a pixel, such as "RGB;16B"."""
    arguments = picture.tile[0][3]
    return str(arguments if isinstance(arguments, str) else arguments[0])


def _set_raw_mode(picture: Opened, raw_mode: str) -> None:
    for index, tile in enumerate(picture.tile):
        arguments = raw_mode if isinstance(tile[3], str) else (raw_mode, *tile[3][1:])
        # A tile is a plain tuple before Pillow 11, and a named one since.
        picture.tile[index] = tile._replace(args=arguments) if hasattr(tile, "_replace") else (*tile[:3], arguments)
