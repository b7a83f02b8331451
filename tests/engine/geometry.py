"""Random sizes, windows and surroundings for the kernels' tests."""

from hypothesis import strategies as st

# Around the edges of vectors, panels and tiles in every kernel set.
channels = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 40, 48, 49, 64, 65, 80, 100])
batches = st.sampled_from([1, 1, 2, 3])
ranks = st.sampled_from([2, 2, 2, 1])
sides = st.sampled_from([*range(1, 18), 23, 24, 25, 33, 50])


def shapes(min_rank=1, max_rank=5):
    """With one axis that may be long."""
    small = st.lists(st.integers(1, 5), min_size=min_rank - 1, max_size=max_rank - 1)
    return st.tuples(small, channels).flatmap(lambda parts: st.permutations([*parts[0], parts[1]])).map(tuple)


def each(draw, rank, values):
    """One for each axis, and often the same for all, as the fastest kernels need."""
    first = draw(st.sampled_from(values))
    return [first] * rank if draw(st.booleans()) else [first, *(draw(st.sampled_from(values)) for _ in range(rank - 1))]


@st.composite
def windows(draw, rank, pool=False):
    """An input's sizes, and the attributes of a window that fits it. A pool's padding is less than its kernel."""
    kernel = each(draw, rank, [3, 1, 2, 3, 4, 5, 7])
    strides, dilations = each(draw, rank, [1, 1, 1, 2, 2, 3, 4]), each(draw, rank, [1, 1, 1, 1, 2, 3])
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations)]
    window = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    rule = draw(st.sampled_from(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    if rule == "NOTSET":
        most = [size - 1 for size in kernel] if pool else [extent + 1 for extent in extents]
        pads = window["pads"] = [draw(st.integers(0, limit)) for limit in most * 2]
        least = [extent - before - after for extent, before, after in zip(extents, pads, pads[rank:])]
    else:
        window["auto_pad"], least = rule, extents if rule == "VALID" else [1] * rank
    if pool:
        least = list(map(max, least, dilations))  # or a window could step over the whole input
    return [max(size, 1) + draw(sides) - 1 for size in least], window


@st.composite
def images(draw, net, shape):
    """An input of that shape, which lies channels-first, channels-last, or among other channels."""
    batch, count, *sizes = shape
    form = draw(st.sampled_from(["last", "first", "among"]))
    if form == "first":
        return net.input(shape)
    x = net.input((batch, *sizes, count + 3 * (form == "among")))
    x = net.Transpose(x, perm=[0, len(shape) - 1, *range(1, len(shape) - 1)])
    return net.Slice(x, [2], [2 + count], [1]) if form == "among" else x


@st.composite
def results(draw, net, y):
    """The image as an output, which the kernel may write straight into the caller's array."""
    return channels_last(net, y) if draw(st.booleans()) else y


def channels_last(net, y):
    return net.Transpose(y, perm=[0, *range(2, len(y.shape)), 1])


@st.composite
def epilogues(draw, net, y):
    """A few of the things that a convolution can take in, in any order."""
    by_channel = (y.shape[1], *[1] * (len(y.shape) - 2))
    choices = {
        "relu": net.Relu,
        "clip": lambda y: net.Clip(y, -0.5, 1.0),
        "hard_swish": net.HardSwish,
        "silu": lambda y: y * net.Sigmoid(y),
        "leaky": lambda y: net.LeakyRelu(y, alpha=0.1),
        "prelu": lambda y: net.PRelu(y, net.random(by_channel)),
        "rescale": lambda y: y * net.random(by_channel) + net.random(by_channel),
        "residual": lambda y: y + draw(images(net, y.shape)),
    }
    for name in draw(st.lists(st.sampled_from(list(choices)), max_size=3, unique=True)):
        y = choices[name](y)
    return draw(results(net, y))
