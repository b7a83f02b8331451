"""Puts frames before a model and boxes after it, and records both in its metadata."""

from __future__ import annotations

from collections.abc import Mapping

from micrort.compiler import describe_signature
from micrort.ir.boxes import CLASSES_KEY, HEAD_KEY, Boxes
from micrort.ir.frames import Frame
from micrort.runtime.frames import FRAME_KEY
from micrort.transforms.binding import Bound
from micrort.transforms.boxes import give_boxes
from micrort.transforms.frames import take_frames


def add_frames_and_boxes(
    bound: Bound, frames: Mapping[str, Frame], boxes: Boxes | None
) -> tuple[Bound, dict[str, str]]:
    """Return the graph with both, and the strings that its metadata gains."""
    pictures, _ = describe_signature(*bound)
    metadata = {f"{FRAME_KEY}{name}": frame.format for name, frame in frames.items()}
    if frames:
        bound = take_frames(bound, frames, pictures)
    if boxes:
        bound, class_count = give_boxes(bound, boxes, pictures, frames)
        metadata |= {HEAD_KEY: boxes.head, CLASSES_KEY: str(class_count)}
    return bound, metadata
