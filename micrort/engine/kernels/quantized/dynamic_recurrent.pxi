# The products of an LSTM whose weights are int8, and whose hidden states are quantized anew at each time.
#
# In scratch, the gates of recurrent.pxi are followed by the quantized states, by the lists of their quads, and
# by their words.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: operands
# needs kernels/gemm: integer_matmul, quads, recurrent, tiles
# needs kernels/quantized: dynamic

from libc.stdint cimport int8_t, int32_t, uint8_t

from micrort.engine.simd.simd cimport *


cdef inline Py_ssize_t gate_units(const Job* job) noexcept nogil:
    return gate_count(C_LSTM) * round_up(size_of(job, Y, 3), PANEL)


cdef inline void dequantize_gates(const float* by_unit, Py_ssize_t units, Quantization by, int32_t row_sum,
                                  float* gates) noexcept nogil:
    """Turn one sequence's sums into floats, where they lie."""
    cdef vec offset = vsplat(INPUT_OFFSET - by.zero)
    cdef Py_ssize_t c = 0
    cdef ivec total
    while c < units:
        total = iadd(iload(<const int32_t*>gates + c),
                     imul(ifrom_floats(vload(by_unit + units + c)), ifrom_floats(offset)))
        total = iadd(total, imul(ifrom_floats(vload(by_unit + 2 * units + c)), isplat(-row_sum)))
        vstore(gates + c, vmul(vfrom_ints(total), vmul(vsplat(by.scale), vload(by_unit + c))))
        c += LANES


cdef void multiply_states(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t size = size_of(job, Y, 3), units = gate_units(job), c = 0, i
    cdef const float* by_unit = weights_of(job, task)
    cdef float* gates = <float*>task.scratch
    cdef uint8_t* bytes = <uint8_t*>(gates + RECURRENT_BLOCK * units)
    cdef Pixels pixels = Pixels(<const char*>bytes, round_up(size, ALIGNMENT), 1, NULL, NULL, 0, 0, 0, NULL, 0, False)
    cdef Quantization by[RECURRENT_BLOCK]
    cdef int32_t row_sums[RECURRENT_BLOCK]
    cdef float bounds[2]
    cdef const float* hidden
    cdef IntegerStrip s
    cdef int vecs
    pixels.count = task.rows.stop - task.rows.start
    for i in range(pixels.count):
        hidden = moment_of(job, task, STATE, 0, task.rows.start + i)
        find_range(hidden, size, bounds)
        by[i] = spanning(bounds[0], bounds[1])
        row_sums[i] = quantize_row(hidden, size, by[i], bytes + i * pixels.stride, True)
        by[i].scale += bounds[0] - bounds[0]  # which passes NaN on
    s.pixels, s.scratch, s.quads = &pixels, <char*>bytes + RECURRENT_BLOCK * pixels.stride, ceil_div(size, QUAD)
    s.panel_stride, s.y_stride = s.quads * QUAD_BYTES, units * sizeof(float)
    s.requantizes, s.has_pairs, s.amx_quads = False, False, 0
    s.interleaved = NULL
    for i in range(TILE_VECS):
        s.start[i] = isplat(0)
    if SATURATES:
        widen_pixels(&pixels, pixels.stride, s.scratch + quad_list_bytes(s.quads))
    while c < units:
        vecs, s.y = strip_width(units - c, SATURATES and pixels.words), <char*>(gates + c)
        start_strip(&s, <const int8_t*>(by_unit + 3 * units) + c // PANEL * s.panel_stride, vecs, c == 0)
        integer_strip(&s, Span(0, pixels.count), vecs)
        c += vecs * LANES
    for i in range(pixels.count):
        dequantize_gates(by_unit, units, by[i], row_sums[i], gates + i * units)


cdef void prepare_dynamic_recurrent(Job* job) noexcept nogil:
    cdef Py_ssize_t size = size_of(job, Y, 3)
    prepare_recurrent(job)
    job.delegate = multiply_states
    cdef Py_ssize_t state_bytes = RECURRENT_BLOCK * round_up(size, ALIGNMENT)
    job.scratch_bytes += state_bytes + quad_list_bytes(ceil_div(size, QUAD)) + (2 * state_bytes if SATURATES else 0)
