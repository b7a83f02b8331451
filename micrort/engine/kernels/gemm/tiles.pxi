# What the float and the integer matrix products have in common.

from libc.stdint cimport int32_t


cdef enum:
    MAX_TILE_ROWS = 8  # more would run out of address registers
    TAIL_PIXELS = 24   # that pass at a time through the buffer for a strip's ragged end


cdef struct Pixels:
    # Evenly spaced pixels of Y from (row, column) on, and where their inputs lie: x + p * stride + k or, given
    # the tables, x + offsets[p] + taps[k]. All count elements; for uint8, k counts quads.
    const char* x
    Py_ssize_t stride, channel_stride
    const int32_t* offsets
    const int32_t* taps
    Py_ssize_t count, row, column
    const char* words  # the bytes of x as int16, for a CPU that saturates, or NULL
    Py_ssize_t word_stride
    bint are_small     # so that no weights can saturate them. Their words are then left unwritten


cdef inline Py_ssize_t pixel_offset(const Pixels* pixels, Py_ssize_t pixel) noexcept nogil:
    return pixels.offsets[pixel] if pixels.offsets else pixel * pixels.stride
