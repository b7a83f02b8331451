"""A batch job on Dask: read the digit in every picture of a folder, and print a CSV.

    pip install "dask[distributed]" pillow
    python examples/dask_batch.py models/samples

The model travels to the workers as a pickle, so they need micrort and the pictures, but not the model's file.
"""

import argparse
import csv
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster
from PIL import Image

import micrort

MODELS = Path(__file__).resolve().parent.parent / "models"


def read_digits(paths: list[Path], model: micrort.Model) -> list[tuple[Path, int, str]]:
    images = np.empty((len(paths), 1, 28, 28), np.float32)
    for image, path in zip(images, paths):
        with Image.open(path) as picture:
            image[0] = np.asarray(picture.convert("L").resize((28, 28), Image.Resampling.BILINEAR)) / 255
    return [(path, int(scores.argmax()), f"{scores.max():.4f}") for path, scores in zip(paths, model(images))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="of PNG files")
    parser.add_argument("--batch", type=int, default=64, help="pictures for each task (default: 64)")
    parser.add_argument("--workers", type=int, help="of the local cluster (default: by the number of cores)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a running cluster, in place of a local one")
    args = parser.parse_args()
    paths = sorted(args.folder.resolve().glob("*.png"))
    if not paths or args.batch < 1:
        parser.error("--batch must be 1 or more" if paths else f"{args.folder} holds no PNG files")

    # Dask already keeps every core busy, and a worker's threads all share its one copy of the model.
    model = micrort.load(MODELS / "digits.onnx", threads=1)
    batches = [paths[first : first + args.batch] for first in range(0, len(paths), args.batch)]
    with ExitStack() as stack:
        cluster = args.scheduler or stack.enter_context(LocalCluster(n_workers=args.workers, dashboard_address=None))
        client = stack.enter_context(Client(cluster))
        shared = client.scatter(model, broadcast=True, hash=False)
        table = csv.writer(sys.stdout, lineterminator="\n")
        table.writerow(["file", "digit", "probability"])
        for task in client.map(read_digits, batches, model=shared):
            table.writerows(task.result())


if __name__ == "__main__":
    main()
