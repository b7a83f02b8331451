# What the ways to convolve ask about a step's window, weights and channels.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: operands, windows
# needs kernels/gemm: few_channels, spaced, tiles

from micrort.engine.port.sets cimport *
from micrort.engine.simd.simd cimport *


cdef inline Py_ssize_t conv_taps(const Job* job) noexcept nogil:
    return <Py_ssize_t>job.step.options.conv.window.size[0] * job.step.options.conv.window.size[1]


cdef inline Py_ssize_t group_inputs(const Job* job) noexcept nogil:
    return size_of(job, X, 3) // job.step.options.conv.groups


cdef inline Py_ssize_t taps_per_run(const Job* job) noexcept nogil:
    """Return how many taps L_QUADS packs together before it pads them to whole quads."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef bint by_rows = options.groups == options.window.dilation[1] == 1 and group_inputs(job) % QUAD
    return options.window.size[1] if is_integer(job) and by_rows else 1


cdef inline Py_ssize_t conv_depth(const Job* job) noexcept nogil:
    """Return the depth of the product, in floats or in quads of bytes."""
    if is_integer(job):
        return conv_taps(job) // taps_per_run(job) * ceil_div(taps_per_run(job) * group_inputs(job), QUAD)
    return conv_taps(job) * group_inputs(job)


cdef inline Py_ssize_t weight_count(const Job* job) noexcept nogil:
    """Return the elements of W for one sample."""
    return size_of(job, W, 1) * (size_of(job, W, 2) if job.step.options.conv.layout == L_STRIDED else 1)


cdef inline Py_ssize_t weight_bytes(const Job* job) noexcept nogil:
    return weight_count(job) * item_size(type_of(job, W))


cdef inline bint reads_whole_quads(const Job* job) noexcept nogil:
    """Return whether X can be read as it lies.

    If not, its bytes must be staged, where a quad finds its four in a row, and may reach past the last.
    """
    return not is_integer(job) or (stride_of(job, X, 3) == 1 and group_inputs(job) % QUAD == 0)


cdef inline bint has_few_channels(const Job* job) noexcept nogil:
    """Return whether few_channels.pxi makes the product.

    The step decides, and not the task, since it changes the order of the sums.
    """
    return (WIDE
            and size_of(job, Y, 3) <= MAX_HALVES * HALF * <Py_ssize_t>job.step.options.conv.groups
            and group_inputs(job) % 2 == 0
            and stride_of(job, X, 3) == 1
            and type_of(job, W) == T_FLOAT32
            and size_of(job, Y, 1) * size_of(job, Y, 2) >= MAX_TILE_ROWS)


cdef inline bint has_spaced_pixels(const Job* job) noexcept nogil:
    """Return whether spaced.pxi makes the product. Pairs are quicker for half a vector, if deep or thin."""
    return (WIDE
            and conv_taps(job) == 1
            and has_spaced_tile(size_of(job, X, 3))
            and (HALF if size_of(job, X, 3) > PANEL else HALF // 2) < size_of(job, Y, 3) <= LANES
            and type_of(job, W) == T_FLOAT32)


cdef inline Span unpadded_columns(const Job* job) noexcept nogil:
    """Return the pixels of a row of Y that meet no padding at their sides."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t stride = window.stride[1], before = window.before[1]
    cdef Py_ssize_t stop = (size_of(job, X, 2) + before - window_extent(window, 1, 1) + stride) // stride
    return Span(ceil_div(max(before, 0), stride), min(stop, size_of(job, Y, 2)))


cdef inline Py_ssize_t even_output_rows(const Job* job, Py_ssize_t row, Py_ssize_t most) noexcept nogil:
    return even_rows(job, RESIDUAL, row, even_rows(job, Y, row, most))


cdef Span conv_reach(const Job* job, Span rows) noexcept nogil:
    return window_reach(&job.step.options.conv.window, rows, size_of(job, X, 1))


cdef inline bint multiplies_integers(const Job* job) noexcept nogil:
    """Tell whether a convolution is an integer one, in a way that drops the other kind from a build that needs none."""
    return has_layout(L_QUADS) and (has_only_layout(L_QUADS) or is_integer(job))
