"""How a detector's outputs read as boxes."""

from __future__ import annotations

from dataclasses import KW_ONLY
from numbers import Integral, Real

from micrort.errors import InputError
from micrort.ir.frozen import frozen

# The outputs that each head takes.
HEADS = {
    "yolov8": "(1, 4 + classes, anchors), or boxes (1, 4, anchors) and scores (1, classes, anchors)",
    "yolov5": "(1, anchors, 5 + classes)",
    "ssd": "boxes (1, anchors, 4) and scores (1, anchors, classes)",
}
BOXES_KEY = "micrort.boxes."  # with which these begin, in the metadata of a model that gives boxes
HEAD_KEY, CLASSES_KEY = f"{BOXES_KEY}head", f"{BOXES_KEY}classes"


@frozen
class Boxes:
    """Makes a detector give `boxes` (n, 4) as left, top, right and bottom, `scores` (n) and `classes` (n), best first.

    head: how its own outputs read: "yolov8", "yolov5" or "ssd".
    score: what a box's score must exceed.
    iou: the intersection over union above which a box gives way to a better one of its class.
    limit: the most boxes to give.
    background: a class to leave out.
    """

    head: str
    _: KW_ONLY
    score: float = 0.25
    iou: float = 0.45
    limit: int = 300
    background: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.head, str) or self.head not in HEADS:
            raise InputError(f"the head of boxes is one of {', '.join(HEADS)}, not {self.head!r:.60}")
        for name in ("score", "iou"):
            if not isinstance(given := getattr(self, name), Real) or not 0 <= float(given) <= 1:
                raise InputError(f"the {name} of boxes is a number from 0 to 1, not {given!r:.60}")
        if not _is_whole(self.limit, 1):
            raise InputError(f"the limit of boxes is a whole number from 1 up, not {self.limit!r:.60}")
        if self.background is not None and not _is_whole(self.background, 0):
            raise InputError(f"the background of boxes is the number of a class, or None, not {self.background!r:.60}")


def _is_whole(number: object, least: int) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool) and int(number) >= least
