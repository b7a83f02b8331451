# The two ends of a map on quantized tensors: from bytes to the floats that they stand for, and back, in one pass each.

# needs core: elements, jobs, limits, steps
# needs kernels/movement: convert
# needs kernels/elementwise: functions

from libc.stdint cimport int32_t, uint8_t

from micrort.engine.simd.simd cimport *


cdef inline bint is_ordinary(Activation f) noexcept nogil:
    """Return whether a conversion keeps numbers in order, and their sums, quotients and remainders in range."""
    return 1e-15 < f.alpha < 1e15 and 0 <= f.beta <= 255 and f.beta == <int>f.beta


cdef inline vec dequantized(const char* x, Activation f) noexcept nogil:
    return unary(F_DEQUANTIZE, vload_as_floats(x, T_UINT8), f.alpha, f.beta)


cdef inline vec quotient(vec x, float divisor) noexcept nogil:
    """Multiply by an ordinary scale's reciprocal, and correct that by its remainder, which gives a division's bits.

    An infinite quotient comes out as NaN.
    """
    cdef vec reciprocal = vsplat(<float>1 / divisor), guess = vmul(x, reciprocal)
    return vfma(vfma(guess, vsplat(-divisor), x), reciprocal, guess)


cdef outlined dequantize_rows(const Plane* plane, int operand, const Activation* function, float* y,
                              Py_ssize_t y_stride, Py_ssize_t columns) noexcept nogil:
    """Take an operand's every byte or every other, in rows of at least PANEL. One may span all those of the plane."""
    cdef Py_ssize_t step = plane.across[operand], row, i
    cdef const char* x = plane.data[operand]
    cdef Activation f = function[0]
    cdef char gathered[PANEL]
    cdef int v
    for row in range(plane.rows if columns == plane.columns else 1):
        i = 0
        while step == 1 and i + 4 * LANES <= columns:
            for v in range(4):
                vstore(y + i + v * LANES, dequantized(x + i + v * LANES, f))
            i += 4 * LANES
        while i < columns:
            i = min(i, columns - PANEL)
            if step == 2:
                copy_every_other_byte(x + 2 * i, gathered)
            for v in range(PANEL // LANES):
                vstore(y + i + v * LANES, dequantized((&gathered[0] if step == 2 else x + i) + v * LANES, f))
            i += PANEL
        x, y = x + plane.down[operand], y + y_stride


cdef inline void quantize_vectors(const float* x, uint8_t* y, float scale, ivec zero_words, int vecs,
                                  int step) noexcept nogil:
    """What is too large is clipped before it is divided. What is too small may become NaN, which gives 0 too."""
    cdef ivec rounded[4]
    cdef vec value
    cdef int v
    for v in range(vecs):
        value = vload(x + v * LANES) if step == 1 else vload_every_other(x + 2 * v * LANES)
        rounded[v] = ifrom_floats(quotient(vmin(vsplat(256 * scale), value), scale))
    istore_packed(y, rounded, vecs, vecs * LANES, zero_words, isplat(0))


cdef outlined quantize_rows(const float* x, Py_ssize_t x_stride, Py_ssize_t step, const Activation* f,
                            const Plane* plane, Py_ssize_t columns) noexcept nogil:
    """Fill Y from every float or every other, in rows of at least a vector. One may span all those of the plane."""
    cdef ivec zero_words = isplat(<int32_t>f.beta * 0x10001)
    cdef uint8_t* y = <uint8_t*>plane.data[<int>Y]
    cdef float scale = f.alpha
    cdef Py_ssize_t row, i
    for row in range(plane.rows if columns == plane.columns else 1):
        i = 0
        while step == 1 and i + 4 * LANES <= columns:
            quantize_vectors(x + i, y + i, scale, zero_words, 4, 1)
            i += 4 * LANES
        while i < columns:
            i = min(i, columns - LANES)
            quantize_vectors(x + i * step, y + i, scale, zero_words, 1, step)
            i += LANES
        x, y = x + x_stride, y + plane.down[<int>Y]
