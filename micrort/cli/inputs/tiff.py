"""What a TIFF's tags say about its pages and samples, even where Pillow can't decode them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

from micrort.cli.errors import BadFileError

Tags = Any  # Pillow's ImageFileDirectory_v2

SUBFILE_TYPE, BITS_PER_SAMPLE, PHOTOMETRIC = 254, 258, 262
SAMPLES_PER_PIXEL, PLANAR_CONFIGURATION, SAMPLE_FORMAT = 277, 284, 339

THUMBNAIL_OR_MASK = 0b101  # bits of the subfile type
WHITE_IS_ZERO = 0
SEPARATE_PLANES = 2
SAMPLE_FORMATS = {1: "unsigned", 2: "signed", 3: "floating-point"}
PHOTOMETRICS = {0: "WhiteIsZero", 1: "grey", 2: "RGB", 3: "palette", 5: "CMYK", 6: "YCbCr", 8: "Lab"}
BIG_TIFF = b"+"  # the version in a header of 16 bytes, not 8


def pages(file: BinaryIO) -> list[int]:
    """Return the positions of the pages among a file's images, which may also be thumbnails and masks."""
    directories = enumerate(_directories(file))
    found = [index for index, tags in directories if not tags.get(SUBFILE_TYPE, 0) & THUMBNAIL_OR_MASK]
    if not found:
        raise BadFileError("is a TIFF of which only a thumbnail can be read. Save it as a PNG.")
    return found


def sample_type(tags: Tags) -> tuple[int, str]:
    """Return the bits in a sample, and one of the `SAMPLE_FORMATS`."""
    return max(tags.get(BITS_PER_SAMPLE, [1])), SAMPLE_FORMATS.get(max(tags.get(SAMPLE_FORMAT, [1])), "unknown")


def is_planar(tags: Tags) -> bool:
    return bool(tags.get(PLANAR_CONFIGURATION) == SEPARATE_PLANES)


def unreadable(tags: Tags) -> BadFileError:
    """Return the error that names a kind of samples which can't be read."""
    bits, kind = sample_type(tags)
    colours = PHOTOMETRICS.get(tags.get(PHOTOMETRIC), "unknown")
    order = "big-endian" if tags.prefix == b"MM" else "little-endian"
    planes = ", in separate planes" if is_planar(tags) else ""
    count = tags.get(SAMPLES_PER_PIXEL, 1)
    return BadFileError(
        f"is a TIFF of {bits}-bit {kind} {colours} samples ({count} a pixel, {order}{planes}), "
        "which can't be read as a picture. Save it as a PNG, or its values as .npy."
    )


def refuse_if_tiff(file: BinaryIO) -> None:
    """Raise an error that names the samples, if a file that Pillow couldn't open is a TIFF."""
    tags = next(_directories(file), None)
    if tags and BITS_PER_SAMPLE in tags:
        raise unreadable(tags)


def _directories(file: BinaryIO) -> Iterator[Tags]:
    """Yield the tags of each image, or nothing if the file is no TIFF."""
    from PIL import TiffImagePlugin

    file.seek(0)
    header = file.read(16)
    if header[:4] not in TiffImagePlugin.PREFIXES:
        return
    header = header if header[2:3] == BIG_TIFF else header[:8]
    offset, seen = TiffImagePlugin.ImageFileDirectory_v2(header).next, set()
    while offset and offset not in seen:
        seen.add(offset)
        tags = TiffImagePlugin.ImageFileDirectory_v2(header)
        file.seek(offset)
        tags.load(file)
        yield tags
        offset = tags.next
