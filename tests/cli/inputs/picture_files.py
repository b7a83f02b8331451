"""Writers for the kinds of PNG and TIFF that Pillow can't save. Each returns its file's name."""

import struct
import zlib
from pathlib import Path

import numpy as np


def save_png16(samples, transparent=()):
    def chunk(tag, data):
        return struct.pack(">I", len(data)) + tag + data + struct.pack(">I", zlib.crc32(tag + data))

    height, width, channels = samples.shape
    rows = np.frombuffer(samples.astype(">u2").tobytes(), np.uint8).reshape(height, width, -1)
    differences = np.diff(rows, axis=1, prepend=np.uint8(0))  # PNG's filter 1
    chunks = [
        chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)),
        chunk(b"tRNS", np.array(transparent, ">u2").tobytes()) if len(transparent) else b"",
        chunk(b"IDAT", zlib.compress(b"".join(b"\1" + row.tobytes() for row in differences))),
        chunk(b"IEND", b""),
    ]
    Path("x.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    return "x.png"


def save_tiff(*pages, order="<", deflate=False, bits=None, tags=()):
    """`tags` has a dict for each page, by the numbers in the TIFF specification."""
    content = bytearray((b"II*\0" if order == "<" else b"MM\0*") + bytes(4))
    link = 4
    for index, samples in enumerate(pages):
        height, width, channels = samples.shape
        data = samples.astype(samples.dtype.newbyteorder(order)).tobytes()
        if bits:
            digits = samples.reshape(height, -1, 1) >> np.arange(bits)[::-1] & 1
            data = np.packbits(digits.reshape(height, -1), axis=1).tobytes()
        data = zlib.compress(data) if deflate else data
        fields = {256: width, 257: height, 258: bits or 8 * samples.itemsize, 259: 8 if deflate else 1}
        fields |= {262: 2 if channels > 2 else 1, 273: len(content), 277: channels, 278: height, 279: len(data)}
        fields |= {339: {"u": 1, "i": 2, "f": 3}[samples.dtype.kind], **(tags[index] if tags else {})}
        content += data + bytes(len(data) % 2)
        struct.pack_into(f"{order}I", content, link, len(content))
        content += struct.pack(f"{order}H", len(fields))
        for tag, value in sorted(fields.items()):
            content += struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0)
        link = len(content)
        content += bytes(4)
    Path("x.tiff").write_bytes(content)
    return "x.tiff"
