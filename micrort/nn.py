"""Single kernels on NHWC arrays, through the same planner and engine as a model.

Arrays are float32, float16 or bfloat16. The arithmetic is float32, and a result has the type of the first argument.
`stride`, `dilation`, `size` and `output_padding` are one number or (height, width). `padding` is "VALID", "SAME",
"SAME_LOWER", "FULL" or ((top, bottom), (left, right)). `threads` and `backend` are those of `micrort.load`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any, Literal

import numpy as np

from micrort.compiler.pipeline import static_plan
from micrort.errors import InputError, ModelError
from micrort.host.threads import thread_count
from micrort.ir.dim import Shape
from micrort.ir.dtypes import FLOAT32, Array, DType, is_half
from micrort.ir.graph import ABSENT, Graph, Value
from micrort.ir.specialise import evaluate
from micrort.ir.window import Pads, Window
from micrort.ops.math.elementwise import cast
from micrort.ops.nn.conv import conv
from micrort.ops.nn.conv_transpose import conv_transpose
from micrort.ops.nn.pool import pool
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import transpose
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.feeds import view_as_array
from micrort.transforms.layout import TO_CHANNELS_FIRST, TO_CHANNELS_LAST

__all__ = ["avg_pool2d", "conv2d", "conv2d_input_grad", "conv2d_transpose", "depthwise_conv2d", "max_pool2d"]

Pair = int | Sequence[int]
Padding = str | Sequence[Sequence[int]]
Backend = Literal["native", "reference"]

_Sliding = tuple[Shape, Shape, str | Pads]  # a Window's strides, dilations and padding
_Builder = Callable[..., Value]  # from settings by position and NHWC values by name, to a channels-first result

_MAX_PLANS = 128
_RULES = {"VALID": "VALID", "SAME": "SAME_UPPER", "SAME_LOWER": "SAME_LOWER", "FULL": "FULL"}
_contexts = Contexts()  # shared by all the plans, so that what stays allocated is one arena and not one for each


def conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Pair = 1,
    dilation: Pair = 1,
    padding: Padding = "VALID",
    groups: int = 1,
    threads: int | None = None,
    backend: Backend = "native",
) -> Array:
    """Convolve `x` with `w`, which is (outputs, height, width, inputs of a group)."""
    settings = _sliding(stride, dilation, padding), _groups(groups)
    return _run(_conv, settings, _arrays(x=x, w=w, bias=bias), threads, backend)


def depthwise_conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Pair = 1,
    dilation: Pair = 1,
    padding: Padding = "VALID",
    threads: int | None = None,
    backend: Backend = "native",
) -> Array:
    """Convolve each channel alone. `w` is (height, width, channels, multiplier); output c·multiplier + m is of c."""
    return _run(_depthwise, (_sliding(stride, dilation, padding),), _arrays(x=x, w=w, bias=bias), threads, backend)


def conv2d_transpose(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Pair = 1,
    dilation: Pair = 1,
    padding: Padding = "VALID",
    output_padding: Pair = 0,
    groups: int = 1,
    threads: int | None = None,
    backend: Backend = "native",
) -> Array:
    """Compute the transpose of the `conv2d` that has this `w`. With SAME padding, its size is input × stride."""
    settings = _sliding(stride, dilation, padding), _groups(groups), _pair("output_padding", output_padding, minimum=0)
    return _run(_transposed, settings, _arrays(x=x, w=w, bias=bias), threads, backend)


def conv2d_input_grad(
    grad_output: Any,
    w: Any,
    input_shape: Sequence[int],
    *,
    stride: Pair = 1,
    dilation: Pair = 1,
    padding: Padding = "VALID",
    groups: int = 1,
    threads: int | None = None,
    backend: Backend = "native",
) -> Array:
    """Compute the gradient of `conv2d(x, w)` for an `x` of `input_shape`. It is 0 where the stride skips `x`."""
    if (shape := _whole_numbers(input_shape, 4, minimum=0)) is None:
        raise InputError(f"input_shape must be (batch, height, width, channels), not {input_shape!r}")
    settings = _sliding(stride, dilation, padding), _groups(groups), shape
    return _run(_input_grad, settings, _arrays(grad_output=grad_output, w=w), threads, backend)


def max_pool2d(
    x: Any,
    size: Pair,
    *,
    stride: Pair | None = None,
    padding: Padding = "VALID",
    ceil_mode: bool = False,
    threads: int | None = None,
    backend: Backend = "native",
) -> Array:
    """Take the maximum of each window, in which padding never wins. `stride` defaults to `size`."""
    settings = "max", _pair("size", size), _sliding(size if stride is None else stride, 1, padding), bool(ceil_mode)
    return _run(_pool, (*settings, False), _arrays(x=x), threads, backend)


def avg_pool2d(
    x: Any,
    size: Pair,
    *,
    stride: Pair | None = None,
    padding: Padding = "VALID",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    threads: int | None = None,
    backend: Backend = "native",
) -> Array:
    """Take the mean of each window, not counting what `ceil_mode` overhangs. `stride` defaults to `size`."""
    settings = "mean", _pair("size", size), _sliding(size if stride is None else stride, 1, padding), bool(ceil_mode)
    return _run(_pool, (*settings, bool(count_include_pad)), _arrays(x=x), threads, backend)


def _conv(sliding: _Sliding, groups: int, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    return conv(_channels_first(x), _channels_first(w), bias, Window(w.shape[1:3], *sliding), groups)


def _depthwise(sliding: _Sliding, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    height, width, channels, multiplier = w.shape
    kernels = reshape(transpose(w, (2, 3, 0, 1)), (channels * multiplier, 1, height, width))
    return conv(_channels_first(x), kernels, bias, Window((height, width), *sliding), channels)


def _transposed(sliding: _Sliding, groups: int, extra: Shape, x: Value, w: Value, bias: Value = ABSENT) -> Value:
    return conv_transpose(_channels_first(x), _channels_first(w), bias, Window(w.shape[1:3], *sliding), groups, extra)


def _input_grad(sliding: _Sliding, groups: int, input_shape: Shape, grad_output: Value, w: Value) -> Value:
    forward = transpose(_conv(sliding, groups, Value(FLOAT32, input_shape), w), TO_CHANNELS_LAST)
    if forward.shape != grad_output.shape:
        raise ModelError(f"the convolution of an input of {input_shape} has shape {forward.shape}")
    sizes = input_shape[1:3]
    window = Window(w.shape[1:3], *sliding)
    pads = window.pads(sizes)
    padded = [size + sum(pair) for size, pair in zip(sizes, pads)]
    unused = tuple((padded[axis] - window.extent(axis)) % window.strides[axis] for axis in (0, 1))
    return _transposed((window.strides, window.dilations, pads), groups, unused, grad_output, w)


def _pool(function: str, size: Shape, sliding: _Sliding, ceil_mode: bool, count_padding: bool, x: Value) -> Value:
    return pool(_channels_first(x), function, Window(size, *sliding, ceil_mode), count_padding)


def _channels_first(value: Value) -> Value:
    return transpose(value, TO_CHANNELS_FIRST)


def _run(
    build: _Builder, settings: tuple[Hashable, ...], arrays: dict[str, Array], threads: int | None, backend: str
) -> Array:
    """Run what `build` makes of these settings and arrays, on a cached plan if there is one."""
    if backend not in ("native", "reference"):
        raise InputError(f'backend must be "native" or "reference", not {backend!r}')
    inputs = tuple((name, array.dtype, array.shape) for name, array in arrays.items())
    if threads is not None:
        threads = thread_count(threads)
    return _prepared(build, settings, inputs, threads, backend)(arrays)


@lru_cache(_MAX_PLANS)
def _prepared(
    build: _Builder,
    settings: tuple[Hashable, ...],
    inputs: tuple[tuple[str, DType, Shape], ...],
    threads: int | None,
    backend: str,
) -> Callable[[Mapping[str, Array]], Array]:
    """Plan a call. Weights are inputs like any other, since a caller may change them in place between two calls."""
    named = {name: Value(dtype, shape) for name, dtype, shape in inputs}
    try:
        result = build(*settings, **{name: cast(value, FLOAT32) for name, value in named.items()})
    except ModelError as error:
        shapes = ", ".join(f"{name} {value.shape}" for name, value in named.items())
        raise error.within(shapes, InputError) from None
    _, first_dtype, _ = inputs[0]
    graph = Graph(named, {"y": cast(transpose(result, TO_CHANNELS_LAST), first_dtype)})
    if backend == "reference":
        return lambda arrays: evaluate(graph, arrays)["y"]
    executable = Executable(static_plan(graph), thread_count(threads), _contexts)
    return lambda arrays: executable.run(arrays, {})["y"]


def _arrays(**values: Any) -> dict[str, Array]:
    return {name: _array(name, value) for name, value in values.items() if name != "bias" or value is not None}


def _array(name: str, value: Any) -> Array:
    """Check an argument, and return it as a contiguous array of floats."""
    try:
        array = np.asarray(value, FLOAT32) if isinstance(value, list | tuple) else view_as_array(value)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from None
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype != FLOAT32 and not is_half(dtype):
        found = type(value).__name__ if dtype.kind in "OUS" else f'{dtype}; convert it with .astype("float32")'
        raise InputError(f"{name} must be an array of float32, float16 or bfloat16, not {found}")
    rank = 1 if name == "bias" else 4
    if array.ndim != rank:
        raise InputError(f"{name} must be {rank}-dimensional, but has shape {array.shape}")
    if name == "w" and not array.size:
        raise InputError(f"w is empty: it has shape {array.shape}")
    return np.require(array, dtype, ["C", "A", "E"])


def _sliding(stride: Any, dilation: Any, padding: Any) -> _Sliding:
    return _pair("stride", stride), _pair("dilation", dilation), _padding(padding)


def _padding(padding: Any) -> str | Pads:
    if isinstance(padding, str):
        if padding in _RULES:
            return _RULES[padding]
    elif _has_length(padding, 2):
        rows, columns = (_whole_numbers(pair, 2, minimum=0) for pair in padding)
        if rows and columns:
            return (rows[0], rows[1]), (columns[0], columns[1])
    rules = ", ".join(f'"{rule}"' for rule in _RULES)
    raise InputError(f"padding must be {rules} or ((top, bottom), (left, right)) from 0 up, not {padding!r}")


def _pair(name: str, value: Any, minimum: int = 1) -> Shape:
    if pair := _whole_numbers((value, value) if isinstance(value, Integral) else value, 2, minimum):
        return pair
    raise InputError(f"{name} must be a whole number from {minimum} up, or two of them, not {value!r}")


def _groups(groups: Any) -> int:
    if not _whole_numbers((groups,), 1, minimum=1):
        raise InputError(f"groups must be a whole number from 1 up, not {groups!r}")
    return int(groups)


def _whole_numbers(values: Any, count: int, minimum: int) -> Shape | None:
    """Return so many integers of at least `minimum` as a tuple, or None if `values` is anything else."""
    if _has_length(values, count) and all(isinstance(value, Integral) and int(value) >= minimum for value in values):
        return tuple(map(int, values))
    return None


def _has_length(values: Any, count: int) -> bool:
    return (isinstance(values, Sequence) or np.ndim(values) > 0) and len(values) == count
