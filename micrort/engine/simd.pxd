# What each header under simd/ provides. Kernels are written against these names alone.

cdef extern from "simd/simd.h" nogil:
    ctypedef struct vec:
        pass
    ctypedef struct mask:
        pass

    enum:
        LANES          # floats in a vec; divides PANEL
        ACCUMULATORS   # registers that a tile may fill with sums
        TILE_VECS      # the usual width of a matrix tile: whole panels
        MAX_TILE_VECS  # the widest, taken when it finishes the row
        CHEAP_MASKS    # whether a partial load or store costs no more than a whole one
        SQUARE         # the side of transpose_square

    vec vload(const float*)
    void vstore(float*, vec)
    vec vload_part(const float*, int)   # 1 to LANES floats, the rest zero; touches no others
    void vstore_part(float*, vec, int)
    vec vload_every_other(const float*)  # p[0], p[2], …; reads nothing past the last of them
    vec vsplat(float)

    vec vadd(vec, vec)
    vec vsub(vec, vec)
    vec vmul(vec, vec)
    vec vdiv(vec, vec)
    vec vfma(vec, vec, vec)  # a * b + c
    vec vmin(vec, vec)       # a if a < b else b: the second, if either is NaN
    vec vmax(vec, vec)       # a if a > b else b
    vec vabs(vec)
    vec vsqrt(vec)
    vec vround(vec)          # half to even
    vec vto_exponent(vec)    # each lane's low bits, shifted into the exponent field
    float vsum(vec)

    mask vless(vec, vec)
    mask vless_equal(vec, vec)
    mask vequal(vec, vec)
    vec vselect(mask, vec, vec)

    vec vzip_low(vec, vec)   # a[0], b[0], a[1], b[1], …
    vec vzip_high(vec, vec)
    void transpose_square(const float*, Py_ssize_t, float*, Py_ssize_t)

    void prefetch(const void*)
