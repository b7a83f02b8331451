# The sets that add a dot-product instruction to a plainer set. Only products of integers or 16-bit floats gain,
# so all else is left to that set. A set that ALWAYS_FLUSHES likewise leaves it all but sums of products.

include "kernels/hot.pyx"


cdef extern from * nogil:
    """
    #ifdef MICRORT_PLAIN_SET
    #define prepare_plain PREPARER_OF(MICRORT_PLAIN_SET)
    #else
    #define prepare_plain prepare_hot
    #endif
    """
    int prepare_plain(void* job)


cdef inline int prepare_flushing(Job* job) noexcept nogil:
    cdef int64_t kind = K_CONV if job.step.kind == K_MATMUL else job.step.kind
    if kind in (K_CONV, K_DEPTHWISE) and keeps_denormals(job): return prepare_plain(job)
    elif is_kind(kind, K_CONV): prepare_any_conv(job)
    elif is_kind(kind, K_DEPTHWISE) and multiplies_integers(job): prepare_any_integer_depthwise(job)
    elif is_kind(kind, K_DEPTHWISE): prepare_depthwise(job)
    elif is_kind(kind, K_RECURRENT): prepare_recurrent(job)
    elif is_kind(kind, K_ATTENTION): prepare_attention(job)
    elif is_kind(kind, K_DYNAMIC_MATMUL): prepare_dynamic_matmul(job)
    else: return prepare_plain(job)
    job.flushes = kind != K_DYNAMIC_MATMUL
    return job.kernel != NULL


cdef inline bint should_round(const Job* job, int arithmetic) noexcept nogil:
    return (job.step.kind in (K_CONV, K_MATMUL)
            and job.step.options.conv.arithmetic == arithmetic
            and repays_rounding(job)
            and not suits_winograd_1d(job))


cdef inline void prepare_dot_conv(Job* job) noexcept nogil:
    job.only_saturates = QUICK_PAIRS and only_saturates(job)
    if WIDE and suits_integer_winograd(job):  # avxvnni does without, for size.
        prepare_integer_winograd(job)
        return
    prepare_conv(job)
    if WIDE and suits_integer_gemv(job):
        prepare_integer_gemv(job)


cdef int prepare_dot "prepare_dot"(void* address) noexcept nogil:
    cdef Job* job = <Job*>address
    if ALWAYS_FLUSHES:
        return prepare_flushing(job)
    if HAS_FLOAT16 and should_round(job, M_FLOAT16) and cpu_has_float16():
        job.multiply_rounded = multiply_float16
    if job.step.kind in (K_CONV, K_MATMUL) and is_layout(job.step.options.conv.layout, L_QUADS):
        prepare_dot_conv(job)
    elif not prepare_plain(job):
        return False
    elif is_kind(job.step.kind, K_DYNAMIC_MATMUL):
        job.kernel = multiply_dynamic
    elif is_kind(job.step.kind, K_DYNAMIC_RECURRENT):
        job.delegate = multiply_states
    elif is_kind(job.step.kind, K_DEPTHWISE) and QUICK_PAIRS and is_integer(job) and not is_lean(job):
        choose_byte_depthwise(job)
    elif is_kind(job.step.kind, K_DEPTHWISE) and ARM_BYTES and suits_sliding_depthwise(job):
        prepare_sliding_depthwise(job)
    return True


cdef int prepare_avx512bf16 "prepare_avx512bf16"(void* address) noexcept nogil:
    """Prepare a job for the avx512bf16 set, which is this one with leave to use bfloat16 where a step allows."""
    cdef Job* job = <Job*>address
    if should_round(job, M_BFLOAT16):
        job.multiply_rounded = multiply_bfloat16
    return prepare_dot(job)


cdef int prepare_amx "prepare_amx"(void* address) noexcept nogil:
    """Prepare a job for the amx set, which is avx512bf16 with leave to use AMX where that pays."""
    cdef Job* job = <Job*>address
    if job.step.kind in (K_CONV, K_MATMUL) and job.step.options.conv.layout == L_QUADS:
        job.amx_quads = amx_quads_for(job)
    elif job.step.kind in (K_CONV, K_MATMUL):
        job.amx_quads = AMX_ROWS  # Only a product in bfloat16 heeds it.
    elif is_kind(job.step.kind, K_DYNAMIC_MATMUL) and size_of(job, X, 1) >= MIN_AMX_QUADS * QUAD:
        job.amx_quads = AMX_ROWS
    return prepare_avx512bf16(job)


cdef int prepare_neoni8mm "prepare_neoni8mm"(void* address) noexcept nogil:
    """Prepare a job for the neoni8mm set, which is neondot with leave to use i8mm where that pays."""
    cdef Job* job = <Job*>address
    if not prepare_dot(job):
        return False
    if job.step.kind == K_DYNAMIC_MATMUL or (job.step.kind in (K_CONV, K_MATMUL) and is_integer(job)):
        allow_i8mm(job)
    return True
