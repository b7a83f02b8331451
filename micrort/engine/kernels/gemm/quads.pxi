# What the integer matrix products on vectors and on AMX have in common.

# needs core: limits
# needs kernels/gemm: requantize, tiles

from libc.stdint cimport int8_t, int32_t

from micrort.engine.port.amx cimport *
from micrort.engine.simd.simd cimport *


cdef enum:
    QUAD_BYTES = PANEL * QUAD


cdef struct QuadPlace:
    int32_t x, w


cdef struct IntegerStrip:
    ivec start[TILE_VECS]
    vec scale[TILE_VECS]
    Bounds bounds
    const Pixels* pixels
    const int8_t* w
    const char* ahead
    Py_ssize_t panel_stride
    QuadPlace* places
    Py_ssize_t quads, small_quads
    Py_ssize_t run         # so many quads at a time lie side by side in x. Only lane_matmul.pxi asks
    char* y                # quantized values, or else the sums themselves
    Py_ssize_t y_stride
    int channels
    bint requantizes
    bint has_pairs         # of quads, side by side in x
    int amx_quads          # the job's
    AmxLoan* amx
    ivec* interleaved      # scratch for i8mm.pxi, or NULL
