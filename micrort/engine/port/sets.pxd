from libc.stdint cimport int64_t


cdef extern from "port/sets.h" nogil:
    enum:
        MICRORT_TRUSTED
        MICRORT_BASIC_FUNCTIONS
        MICRORT_LEAN
        IS_STEPWISE  # see api/stepwise.pxi

    bint is_lean(const void* job)  # whether to prepare it for the least memory

    # A build for one model has only the kernels that it needs. These are false for the others.
    bint has_layout(int wanted)
    bint has_only_layout(int wanted)
    bint is_kind(int64_t kind, int wanted)
    bint is_layout(int layout, int wanted)

    bint cpu_has_float16()  # whether it computes in those, as from Armv8.2 on
