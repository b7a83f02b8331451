"""A camera-style loop: channels-last frames in, and no array allocated for any of them.

    python examples/camera.py

The camera here plays the sample digits. A real one, such as OpenCV's `VideoCapture.read`, gives the same thing:
an array of bytes by row, column and channel.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import micrort

MODELS = Path(__file__).resolve().parent.parent / "models"


def camera() -> Iterator[np.ndarray]:
    for path in sorted(MODELS.glob("samples/*.png")):
        with Image.open(path) as picture:
            yield np.asarray(picture.convert("L").resize((28, 28)))[..., None]


def main() -> None:
    # With every shape fixed, the model is planned here, and the first frame is as quick as the rest.
    model = micrort.load(MODELS / "digits.onnx", layout="nhwc", shapes={"image": (1, 28, 28, 1)})
    labels = (MODELS / "labels.txt").read_text().split()
    image, scores = (np.empty(info.shape, info.dtype) for info in (*model.inputs, *model.outputs))
    feeds, out = {"image": image}, {"probabilities": scores}

    for number, frame in enumerate(camera()):
        np.divide(frame, np.float32(255), out=image[0])
        model.run(feeds, out=out)
        print(f"frame {number}: {labels[scores.argmax()]} ({scores.max():.0%})")


if __name__ == "__main__":
    main()
