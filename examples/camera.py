"""Runs a detector on a camera or a video file, and prints the boxes of each frame.

    pip install opencv-python
    python examples/camera.py yolov8n.onnx 0 --head yolov8 --resize letterbox --fill 114 --show
    python examples/camera.py version-RFB-320.onnx clip.mp4 --head ssd --background 0 --score 0.7 --mean 0.5 --std 0.5

OpenCV only fetches the frames and shows them. All between a frame and its boxes is one call of the model.
"""

import argparse
import sys
import time
from collections.abc import Iterator

import cv2
import numpy as np

import micrort

GREEN = 0, 255, 0
ESCAPE = 27


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="an ONNX detector")
    parser.add_argument("source", help="a video file, or the number of a camera")
    parser.add_argument("--head", default="yolov8", help="yolov8, yolov5 or ssd")
    parser.add_argument("--score", type=float, default=0.25, help="what a box's score must exceed")
    parser.add_argument("--background", type=int, help="a class to leave out")
    parser.add_argument("--resize", default="stretch", help="stretch, crop or letterbox")
    parser.add_argument("--fill", type=int, default=0, help="a letterbox's bars, from 0 to 255")
    parser.add_argument("--mean", type=float, default=0, help="the model gets (pixel / 255 - mean) / std")
    parser.add_argument("--std", type=float, default=1)
    parser.add_argument("--show", action="store_true", help="draw the boxes in a window, until Escape is pressed")
    return parser.parse_args()


def load_detector(args: argparse.Namespace) -> micrort.Model:
    picture = micrort.load(args.model, backend="reference").inputs[0]
    frame = micrort.Frame("bgr", resize=args.resize, fill=args.fill, mean=args.mean, std=args.std)
    boxes = micrort.Boxes(args.head, score=args.score, background=args.background)
    return micrort.load(args.model, frames={picture.name: frame}, boxes=boxes)


def frames_of(source: str) -> Iterator[np.ndarray]:
    capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    is_read, frame = capture.read()
    if not is_read:
        sys.exit(f"camera.py: cannot read a frame from {source}")
    while is_read:
        yield frame
        is_read, frame = capture.read(frame)


def show(frame: np.ndarray, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray) -> bool:
    """Show a frame with its boxes, and return whether to go on."""
    for (left, top, right, bottom), score, index in zip(boxes.round().astype(int).tolist(), scores, classes):
        cv2.rectangle(frame, (left, top), (right, bottom), GREEN, 2)
        cv2.putText(frame, f"{index}: {score:.2f}", (left + 4, bottom - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.6, GREEN, 2)
    cv2.imshow("micrort", frame)
    return cv2.waitKey(1) != ESCAPE


def main() -> None:
    args = parse_arguments()
    detector = load_detector(args)
    for number, frame in enumerate(frames_of(args.source)):
        start = time.perf_counter()
        boxes, scores, classes = detector(frame)
        print(f"frame {number}: {len(boxes)} found in {(time.perf_counter() - start) * 1e3:.1f} ms")
        for box, score, index in zip(boxes, scores, classes):
            print(f"  class {index}  {score:.2f} ", *(f"{side:.0f}" for side in box))
        if args.show and not show(frame, boxes, scores, classes):
            break


if __name__ == "__main__":
    try:
        main()
    except micrort.MicrortError as error:
        sys.exit(f"camera.py: {error}")
