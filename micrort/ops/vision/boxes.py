"""From boxes in a model's picture to boxes in the frame that it was made from."""

from __future__ import annotations

from micrort.ir.dtypes import FLOAT32
from micrort.ir.frames import frame_steps, shown_corner, shown_sides
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, of_sizes
from micrort.ir.op import ShapePreserving
from micrort.ops.math.elementwise import add, binary, div, mul, sub


@frozen
class BoxesInFrame(ShapePreserving):
    """Moves corners (n, 4) from a picture's pixels to a frame's, and clips them to it. Each has [rows, columns]."""

    resize: str

    static_inputs = (1, 2)

    def decompose(self, corners: Value, frame_sides: Value, picture_sides: Value) -> Value:
        frame, picture = ((rows, columns) for rows, columns in (frame_sides.ints(), picture_sides.ints()))
        shown = shown_sides(frame, picture, self.resize)
        numerators, denominators = zip(*frame_steps(frame, picture, self.resize))
        # The middle of what is shown is the frame's. Counting in half pixels keeps that in whole numbers.
        middles = [2 * start + side for start, side in zip(shown_corner(picture, shown), shown)]
        from_middle = sub(mul(corners, 2), _by_corner(*middles))
        in_frame = div(mul(from_middle, _by_corner(*numerators)), _by_corner(*denominators))
        ends = _by_corner(*frame)
        return binary("min", binary("max", mul(add(in_frame, ends), 0.5), 0), ends)


def _by_corner(down: int, across: int) -> Value:
    return of_sizes([across, down] * 2, FLOAT32)
