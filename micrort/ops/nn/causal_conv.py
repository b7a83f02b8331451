"""A causal depthwise convolution that carries its history from one chunk of a stream to the next."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.ir.dim import Shape, Undecided, agree, is_free, is_surely_positive
from micrort.ir.dtypes import DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite, apply
from micrort.ir.window import Window
from micrort.ops.math.elementwise import Unary
from micrort.ops.nn.conv import conv
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.views import slice_axis


@frozen
class CausalConvWithState(Composite):
    """Convolves [batch, channels, time] after a history, which is zeros by default. It also gives the next history."""

    dilation: int
    activation: Unary | None

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [inputs[0].dtype] * 2

    def decompose(self, x: Value, w: Value, bias: Value, past: Value) -> Sequence[Value]:
        time = x.shape_of_rank(3)[2]
        channels, depth, taps = map(int, w.shape_of_rank(3))
        agree(x.shape[1], channels, "the channels of the input and of the weights")
        agree(depth, 1, "the depths of the weights and of a depthwise kernel")
        # A convolution needs a window to fit, so a chunk that may be empty gets a spare one at its end.
        spare = 1 if is_free(time) or not is_surely_positive(time) else 0
        window = Window((taps,), (1,), (self.dilation,), ((0, spare),))
        history = window.extent(0) - 1
        if past:
            agree(int(past.shape_of_rank(3)[2]), history, "the lengths of the state and of the kernel's history")
        stream = concat([past, x], 2) if past else pad(x, [(0, 0), (0, 0), (history, 0)])
        y = conv(stream, w, bias, window, max(channels, 1))
        y = apply(self.activation, y) if self.activation else y
        return apply(Trimmed(spare), y), apply(Latest(history), stream)


@frozen
class Trimmed(Composite):
    """Drops so many times from the end of [batch, channels, time]."""

    count: int

    keeps_axes = True

    def infer(self, x: Value) -> Shape:
        return *x.shape[:2], x.shape[2] - self.count

    def decompose(self, x: Value) -> Value:
        return slice_axis(x, 2, 0, _known(x.shape[2]) - self.count)


@frozen
class Latest(Composite):
    """Keeps so many times at the end of [batch, channels, time]."""

    count: int

    keeps_axes = True

    def infer(self, x: Value) -> Shape:
        return *x.shape[:2], self.count

    def decompose(self, x: Value) -> Value:
        return slice_axis(x, 2, _known(x.shape[2]) - self.count, self.count)


def _known(size: int) -> int:
    if is_free(size):
        raise Undecided
    return size
