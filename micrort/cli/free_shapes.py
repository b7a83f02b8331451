"""The inputs whose shapes are still free, and advice on how to fix them with --shape."""

from __future__ import annotations

from collections.abc import Sequence

from micrort import TensorInfo
from micrort.runtime.batches import sizes_for_one_sample
from micrort.runtime.signature import describe, has_free_sizes, quoted


def free_inputs(inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
    return [info for info in inputs if has_free_sizes(info.shape)]


def ask_for_shapes(inputs: Sequence[TensorInfo]) -> str | None:
    """Return advice on how to fix the inputs' free dimensions, or None if they have none."""
    free = free_inputs(inputs)
    if len(free) > 1 and (sizes := _sizes_by_name(free)):
        example = " ".join(f"--shape {name}={size}" for name, size in sizes.items())
        return f"the inputs {quoted(info.name for info in free)} have free sizes. Fix them with {example}"
    lines = [
        f'input "{info.name}" has the free shape {describe(info.shape)}. '
        f"Fix it with --shape {info.name}={','.join(_example(info)) or 'SIZE,SIZE,...'}"
        for info in free
    ]
    return "\n".join(lines) or None


def _example(info: TensorInfo) -> list[str]:
    return [str(size) if isinstance(size, int) else "SIZE" for size in sizes_for_one_sample(info.shape or ())]


def _sizes_by_name(inputs: Sequence[TensorInfo]) -> dict[str, str]:
    """Return an example for each free dimension, or nothing if --shape can't take one of them by its name."""
    sizes, input_names = {}, {info.name for info in inputs}
    for info in inputs:
        if info.shape is None:
            return {}
        for size, example in zip(info.shape, _example(info)):
            if isinstance(size, int):
                continue
            if size is None or not size.isidentifier() or size in input_names:
                return {}
            sizes[size] = example
    return sizes
