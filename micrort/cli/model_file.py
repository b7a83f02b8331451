"""The file that a command's MODEL argument names, which is parsed once however often it is loaded."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from micrort.cli.errors import CommandError
from micrort.formats import is_compiled

if TYPE_CHECKING:
    from micrort.frontend import OnnxFile
    from micrort.frontend.outline import Outline


class ModelFile:
    """An ONNX or .mrt file. The frontend is imported only on use, since a .mrt file needs none of it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.is_compiled = is_compiled(path)
        self._parsed: OnnxFile | None = None

    def require_onnx(self, consequence: str) -> None:
        if self.is_compiled:
            raise CommandError(f"{self.path} is compiled, so {consequence}. Give the ONNX file that it was made from.")

    def source(self) -> OnnxFile | str:
        """Return what to load the model from, and keep it for the next load."""
        if self.is_compiled:
            return self.path
        if self._parsed is None:
            from micrort.frontend import parse

            self._parsed = parse(self.path)
        return self._parsed

    def release(self) -> OnnxFile | str:
        """Return what to load the model from for the last time. A parsed file holds all the weights, so let it go."""
        parsed, self._parsed = self._parsed, None
        return parsed or self.path

    @cached_property
    def outline(self) -> Outline:
        """What an ONNX file declares, whether or not micrort can run it."""
        from micrort.frontend.outline import read_outline

        return read_outline(self.source())
