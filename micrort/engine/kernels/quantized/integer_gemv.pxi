# A quantized layer on a single pixel, such as a dense layer on one sample, on x86.
#
# With VNNI it waits for its weights, and the cache delivers those quickest in one stream. So it takes a panel at a
# time. Without, it lists the inputs as terms that no weights can saturate, and multiplies those the quick way.

# needs core: elements, jobs, limits, steps
# needs kernels/support: operands
# needs kernels/gemm: integer_tiles, quads, requantize
# needs kernels/conv: direct

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from micrort.engine.simd.simd cimport *


cdef enum:
    TERM_VECS = 4
    MAX_GEMV_QUADS = 1 << 24  # so that 32 bits reach a panel's weights


cdef struct Term:
    int32_t quad  # whose bytes are at most 128
    uint32_t w    # where its weights lie in a panel


cdef void integer_gemv(const Job* job, const Task* task) noexcept nogil:
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef const uint8_t* x = <const uint8_t*>task.data[X] + task.sample * stride_of(job, X, 0)
    cdef uint8_t* y = <uint8_t*>task.data[Y] + task.sample * stride_of(job, Y, 0)
    cdef Py_ssize_t quads = job.depth, c = task.columns.start, stop = task.columns.stop
    cdef const int8_t* w = <const int8_t*>weights_of(job, task) + c * quads * QUAD
    cdef ivec sums
    cdef vec scale
    while c < stop:
        sums, scale = starting_sums(job, task, c), scales_of(job, task, c)
        add_quads_of_one(&sums, x, w, quads, 1)
        store_requantized(y + c, &sums, &scale, &bounds, 1, min(stop - c, PANEL))
        c, w = c + PANEL, w + quads * QUAD_BYTES


cdef inline const Term* list_terms(const char* x, Py_ssize_t quads, Term* terms) noexcept nogil:
    """List no term for a quad of zeros and two halves for a large one, and return the list's end."""
    cdef uint32_t quad, half
    cdef Py_ssize_t k
    for k in range(quads):
        memcpy(&quad, x + k * QUAD, QUAD)
        half = (quad >> 1) & (0x7F7F7F7FU if quad & 0x80808080U else 0)
        terms[0], terms[1] = Term(quad - half, k * QUAD_BYTES), Term(half, k * QUAD_BYTES)
        terms += (quad != 0) + (half != 0)
    return terms


cdef void integer_gemv_by_terms(const Job* job, const Task* task) noexcept nogil:
    cdef Bounds bounds = bounds_of(&job.step.options.conv.requantization)
    cdef const char* x = task.data[X] + task.sample * stride_of(job, X, 0)
    cdef uint8_t* y = <uint8_t*>task.data[Y] + task.sample * stride_of(job, Y, 0)
    cdef size_t c = task.columns.start, stop = task.columns.stop, at
    cdef const Term* end = list_terms(x, job.depth, <Term*>task.scratch)
    cdef const Term* term
    cdef const int8_t* w[TERM_VECS]
    cdef ivec sums[TERM_VECS]
    cdef vec scales[TERM_VECS]
    cdef int v
    while c < stop:
        for v in range(TERM_VECS):
            at = c + v * LANES if c + v * LANES < stop else c  # A vector past the channels repeats the first.
            w[v] = <const int8_t*>weights_of(job, task) + (at // PANEL * PANEL * job.depth + at % PANEL) * QUAD
            sums[v], scales[v] = starting_sums(job, task, at), scales_of(job, task, at)
        term = <const Term*>task.scratch
        while term < end:
            for v in range(TERM_VECS):
                sums[v] = idot_small(sums[v], isplat(term.quad), iload_weights(w[v] + term.w))
            term += 1
        store_requantized(y + c, sums, scales, &bounds, TERM_VECS, min(stop - c, TERM_VECS * LANES))
        c += TERM_VECS * LANES


cdef inline bint suits_integer_gemv(const Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    return (is_pointwise(job)
            and size_of(job, Y, 1) == size_of(job, Y, 2) == options.groups == 1
            and type_of(job, Y) == T_UINT8
            and job.depth <= MAX_GEMV_QUADS
            and not options.requantization.has_weight_zeros)


cdef inline void prepare_integer_gemv(Job* job) noexcept nogil:
    """Give one of these kernels to a job that is prepared as a convolution."""
    job.kernel = integer_gemv_by_terms if SATURATES else integer_gemv
    job.scratch_bytes = 2 * job.depth * sizeof(Term) if SATURATES else 0
