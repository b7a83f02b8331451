"""Runs a model with free dimensions on further shapes, which mostly reuse the template that the first one made."""

import numpy as np
from builder import TOLERANCE, assert_close

import micrort


def resized(model, feeds, sizes):
    """Returns the feeds with each free axis in `sizes`, by name or else by number, cut or repeated to that size."""
    feeds = dict(feeds)
    for info in model.inputs:
        for axis, name in enumerate(free_axes(info, feeds[info.name])):
            if name in sizes:
                feeds[info.name] = feeds[info.name].take(np.arange(sizes[name]), axis, mode="wrap")
    return feeds


def free_axes(info, x):
    stated = info.shape or [None] * x.ndim
    return [None if isinstance(size, int) or not x.size else size or axis for axis, size in enumerate(stated)]


def variations(model, feeds):
    """Yields feeds in which one free axis at a time is longer, or else is 1, and one in which an axis is empty."""
    sizes = {}
    for info in model.inputs:
        sizes.update(zip(free_axes(info, feeds[info.name]), feeds[info.name].shape))
    sizes.pop(None, None)
    for name, size in sizes.items():
        for other in (size + 1, 2 * size, 1):
            yield resized(model, feeds, {name: other})
    yield resized(model, feeds, dict.fromkeys(list(sizes)[:1], 0))


def check_shapes(model, reference, all_feeds, tolerance=TOLERANCE):
    """Both agree on each, or else both refuse it. Returns how many they took."""
    taken = 0
    for feeds in all_feeds:
        label = str([x.shape for x in feeds.values()])
        try:
            expected = reference.run(feeds)
        except micrort.InputError:
            with np.testing.assert_raises(micrort.InputError, msg=label):
                model.run(feeds)
        else:
            assert_close(model.run(feeds), expected, tolerance, label, least_scale=1)
            taken += 1
    return taken
