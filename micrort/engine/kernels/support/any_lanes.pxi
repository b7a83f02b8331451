# Vectors of integers of any width, and of float64.

from libc.stdint cimport uint64_t


cdef extern from "kernels/support/any_lanes.h" nogil:
    enum:
        VECTOR_BYTES  # of a wvec
        DOUBLE_LANES  # float64 in a dvec

    # Integers whose width, in bytes, is an argument. Pass a constant one, and no argument with a side effect.
    ctypedef struct wvec:
        pass

    wvec wload(const char*)
    void wstore(char*, wvec)
    wvec wsplat(uint64_t)  # the same eight bytes throughout
    wvec wand(wvec, wvec)
    wvec wor(wvec, wvec)
    wvec wxor(wvec, wvec)
    wvec wadd(wvec, wvec, int width)  # these three wrap around
    wvec wsub(wvec, wvec, int width)
    wvec wmul(wvec, wvec, int width)
    wvec wequal(wvec, wvec, int width)  # these two set all the bits of a lane, or none
    wvec wless(wvec, wvec, int width)   # as signed numbers
    wvec wselect(wvec, wvec, wvec)

    ctypedef struct dvec:
        pass

    dvec dload(const double*)
    void dstore(double*, dvec)
    dvec dload_floats(const float*)
    void dstore_floats(float*, dvec)
    dvec dsplat(double)
    dvec dadd(dvec, dvec)
    dvec dmul(dvec, dvec)
