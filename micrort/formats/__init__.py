"""How a model is kept: as a .mrt file or a pickle, written whole or not at all."""

from __future__ import annotations

import os
from typing import Any

MAGIC = b"\x89MRT\r\n\x1a\n"


def is_compiled(source: Any) -> bool:
    """Tell by its first bytes whether a path or a buffer holds a .mrt file."""
    if isinstance(source, bytes | bytearray | memoryview):
        view = memoryview(source)
        return view.c_contiguous and view.nbytes > 0 and view.cast("B")[:4] == MAGIC[:4]
    # Looking into a pipe would use up its first bytes.
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):
        return False
    try:
        with open(source, "rb", buffering=0) as file:
            return file.read(4) == MAGIC[:4]
    except OSError:
        return False  # The ONNX reader says why.
