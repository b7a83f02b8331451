"""Operators that stay whole for the fusions to see, and are then spelled in others."""

from __future__ import annotations

from typing import Any

from micrort.ir.graph import Value
from micrort.ir.op import Op


class Placeholder(Op):
    """An operator with a shape rule but no step. The pass `spell_placeholders` replaces those that no fusion took."""

    def spelled(self, *inputs: Any, **_: Any) -> Value:
        """Build the result from other operators, even while sizes are unknown."""
        raise NotImplementedError

    def simplify(self, *inputs: Value) -> Value | None:
        return self.spelled(*inputs) if all(value.data is not None for value in inputs) else None
