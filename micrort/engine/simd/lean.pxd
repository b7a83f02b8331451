# What the kernels of a lean build ask of a microcontroller. lean.h has all of it in portable C.

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t


cdef extern from "simd/lean.h" nogil:
    # A function that returns this in place of void is compiled for speed, even where the rest is compiled for size.
    ctypedef void quick "QUICK"
    ctypedef void quick_part "QUICK_PART"  # and this is inlined there

    # A qvec is a stretch of the depth of a product, for one pixel or one channel.
    ctypedef struct qvec:
        pass

    enum:
        DOT_QUADS     # in a qvec: 1, 2 or 4
        DOT_PIXELS    # of a tile. So many qvecs take at most 16 bytes for each of their quads
        DOT_CHANNELS  # of a tile: 1 or 2
        DOT_OFFSET    # what qload_inputs takes off each byte

    qvec qload_inputs(const void*)
    qvec qload_weights(const int8_t*, int quads)  # of one channel of a panel; it reads only so many
    int32_t qdot(int32_t sum, qvec inputs, qvec weights)

    # The sums of four channels.
    ctypedef struct Sums:
        pass

    Sums load_four(const int32_t*)
    void store_four(int32_t*, Sums)
    Sums add_four_products(Sums, const uint8_t* x, int32_t x_zero, const int16_t* w)  # (x - x_zero) w

    ctypedef struct Clip:
        pass

    Clip make_clip(int32_t zero, int32_t low, int32_t high)
    void requantize_four(uint8_t*, const int32_t* sums, const float* scales, Clip)  # as ConvOptions says
