# What the integer matrix products on vectors and on AMX have in common.

# needs core: limits
# needs kernels/gemm: requantize, tiles

from libc.stdint cimport int8_t, int32_t

from micrort.engine.port.amx cimport *
from micrort.engine.simd.simd cimport *


cdef enum:
    QUAD_BYTES = PANEL * QUAD


cdef struct QuadList:
    # Some of a product's depth: where each quad lies in a pixel, and their weights in the same order.
    const int32_t* taps
    const int32_t* stop
    const int8_t* w


cdef struct IntegerStrip:
    ivec start[TILE_VECS]
    vec scale[TILE_VECS]
    Bounds bounds
    const Pixels* pixels
    const int8_t* w
    const char* ahead
    Py_ssize_t panel_stride
    Py_ssize_t quads
    char* scratch
    QuadList small, large  # Unless they are sorted, all count as large.
    Py_ssize_t run         # so many quads at a time lie side by side in x. Only lane_matmul.pxi asks
    char* y                # quantized values, or else the sums themselves
    Py_ssize_t y_stride
    int channels
    bint requantizes
    bint only_saturates    # the job's
    bint has_pairs         # of quads, side by side in x
    int amx_quads          # the job's
    AmxLoan* amx
    ivec* interleaved      # scratch for i8mm.pxi, or NULL
