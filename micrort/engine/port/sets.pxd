from libc.stdint cimport int64_t


cdef extern from "port/sets.h" nogil:
    enum:
        MICRORT_TRUSTED

    # A build for one model has only the kernels that it needs. These are false for the others.
    bint has_layout(int wanted)
    bint has_only_layout(int wanted)
    bint is_kind(int64_t kind, int wanted)
    bint is_layout(int layout, int wanted)
