"""Saved files that every later micrort must still run. Each has its inputs and its reference outputs beside it.

    PYTHONPATH=.:tests python -m embed.samples NAME...

makes the named recipes into files in added/. Those in v1/ are from 0.1.0. Never remake one that has been released.
"""

import sys
from pathlib import Path

import numpy as np
from builder import Net, assert_close

from .recipes import RECIPES

RELEASED, ADDED = (Path(__file__).parent / name for name in ("v1", "added"))
FILES = {path.stem: path for folder in (RELEASED, ADDED) for path in sorted(folder.glob("*.mrt"))}
NAMES = list(FILES)


def read(name):
    """The file, its feeds and its expected outputs."""
    with np.load(FILES[name].with_suffix(".npz")) as arrays:
        feeds, expected = ({key[2:]: arrays[key] for key in arrays if key[0] == side} for side in "xy")
    return FILES[name], feeds, expected


def make(name):
    function, options = RECIPES[name]
    net = Net()
    outputs = function(net)
    model, reference = (
        net.load(*outputs, **options),
        net.load(*outputs, backend="reference", frames=options.get("frames")),
    )
    expected = reference.run(net.feeds)
    assert_close(model.run(net.feeds), expected)
    model.save(ADDED / f"{name}.mrt")
    arrays = {f"x:{key}": x for key, x in net.feeds.items()} | {f"y:{key}": y for key, y in expected.items()}
    np.savez_compressed(ADDED / f"{name}.npz", **arrays)


if __name__ == "__main__":
    ADDED.mkdir(exist_ok=True)
    for name in sys.argv[1:]:
        make(name)
