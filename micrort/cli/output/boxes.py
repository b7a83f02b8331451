"""A detector's boxes: in the pixels of the user's picture, as JSON, as text, and drawn."""

from __future__ import annotations

import colorsys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from micrort.cli.errors import CommandError
from micrort.cli.inputs.labels import Labels
from micrort.cli.inputs.pictures import Picture
from micrort.cli.output.results import json_number
from micrort.cli.output.terminal import printable
from micrort.ir.boxes import CLASSES_KEY, HEAD_KEY
from micrort.ir.dtypes import Array

Box = dict[str, Any]  # as --json prints it

OUTPUTS = ["boxes", "scores", "classes"]
FIRST_HUE, HUE_STEP = 0.75, 0.618  # By the golden ratio, the hues of any few classes are far apart.
MIN_TEXT_SIZE = 11
LINES_PER_PICTURE = 32  # of text, on its longer side


def gives_boxes(metadata: Mapping[str, str], output_names: Sequence[str]) -> bool:
    return HEAD_KEY in metadata and metadata.get(CLASSES_KEY, "").isdecimal() and list(output_names) == OUTPUTS


def class_names(labels: Labels | None, metadata: Mapping[str, str]) -> dict[int, str]:
    count = int(metadata[CLASSES_KEY])
    names = labels.for_classes(count) if labels else []
    if labels and names is None:
        raise labels.mismatch("scores", count)
    return dict(enumerate(names or []))


def in_picture(corners: Array, picture: Picture, model_sides: Sequence[int], resize: str) -> Array:
    """Move boxes from the pixels that a model saw to those of the picture that was resized for it."""
    from micrort.ir.graph import constant, integers
    from micrort.ir.op import apply
    from micrort.ops.vision.boxes import BoxesInFrame

    return apply(BoxesInFrame(resize), constant(corners), integers(picture.size[::-1]), integers(model_sides)).array


def as_records(outputs: Mapping[str, Array], names: Mapping[int, str]) -> list[Box]:
    return [
        {"box": list(map(json_number, box)), "score": json_number(score), "index": index, "label": names.get(index)}
        for box, score, index in zip(outputs["boxes"], outputs["scores"], outputs["classes"].tolist())
    ]


def as_text(boxes: Sequence[Box]) -> Iterator[str]:
    if not boxes:
        yield "no boxes"
        return
    yield f"{'score':>6}  {'left':>6} {'top':>6} {'right':>6} {'bottom':>6}  class"
    for box in boxes:
        corners = " ".join(f"{float(side):6.0f}" for side in box["box"])
        yield f"{float(box['score']):.4f}  {corners}  {_title(box)}"


def draw(boxes: Sequence[Box], picture: Picture | None) -> Array:
    """Return the picture's pixels with the boxes on them, the best on top."""
    if picture is None:
        raise CommandError("boxes are drawn on a picture, but the input is an array. Save an .npz instead.")
    from PIL import Image, ImageDraw, ImageFont

    canvas = Image.fromarray(picture.as_rgb())
    text_size = max(MIN_TEXT_SIZE, max(canvas.size) // LINES_PER_PICTURE)
    pen, font, line = ImageDraw.Draw(canvas), ImageFont.load_default(text_size), text_size // 6
    for box in reversed(boxes):
        corners = np.array(box["box"], float)
        if not np.isfinite(corners).all():
            continue
        (left, top), (right, bottom) = np.sort(corners.reshape(2, 2), 0).tolist()
        colour, caption = _colour(box["index"]), f"{_title(box)} {float(box['score']):.2f}"
        pen.rectangle((left, top, right, bottom), outline=colour, width=line)

        # The caption stands on the box, unless it would leave the picture.
        width, height = pen.textlength(caption, font) + 2 * line, text_size + 2 * line
        left, top = max(min(left, canvas.width - width), 0), top - height if top >= height else top
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        pen.text((left + line, top), caption, "black", font)
    return np.asarray(canvas)


def _title(box: Box) -> str:
    return printable(box["label"] or f"class {box['index']}")


def _colour(index: int) -> tuple[int, int, int]:
    """Return a colour for a class that is light enough for black text."""
    red, green, blue = colorsys.hsv_to_rgb((FIRST_HUE + index * HUE_STEP) % 1, 0.6, 255)
    return round(red), round(green), round(blue)
