# What each kind of step takes, as steps.pxi defines it. A rule names every operand, with its type and shape.

# needs core: steps
# needs validator: layer_rules, operands, product_rules, sampling_rules, selection_rules, walk_rules

from libc.stdint cimport int64_t


cdef void apply_rule(Check* c) noexcept nogil:
    cdef int64_t kind = c.step.kind
    if kind == K_CHAIN: takes(c, "chain", sizeof(ChainOptions))
    elif kind in (K_CONV, K_MATMUL): check_conv(c)
    elif kind == K_DEPTHWISE: check_depthwise(c)
    elif kind == K_POOL: check_pool(c)
    elif kind == K_RESIZE: check_resize(c)
    elif kind == K_COPY: check_copy(c)
    elif kind == K_LOOKUP: check_lookup(c)
    elif kind == K_MAP: check_map(c, "map", ANY_TYPE)
    elif kind == K_INTEGER_MAP: check_map(c, "integer_map", INTEGERS)
    elif kind == K_FLOAT64_MAP: check_float64_map(c)
    elif kind == K_REDUCE: check_reduce(c)
    elif kind == K_SOFTMAX: check_softmax(c)
    elif kind == K_LAYER_NORM: check_layer_norm(c)
    elif kind == K_SCAN: check_scan(c)
    elif kind == K_TOP_K: check_top_k(c)
    elif kind == K_GATHER: check_indexing(c, "gather", X)
    elif kind == K_SCATTER: check_indexing(c, "scatter", Y)
    elif kind in (K_RECURRENT, K_DYNAMIC_RECURRENT): check_recurrent(c)
    elif kind == K_ROI_ALIGN: check_roi_align(c)
    elif kind == K_NONZERO: check_nonzero(c)
    elif kind == K_SORT: check_sort(c)
    elif kind == K_SUPPRESS: check_suppress(c)
    elif kind == K_FFT: check_fft(c)
    elif kind == K_GRID_SAMPLE: check_grid_sample(c)
    elif kind == K_RANDOM: check_random(c)
    elif kind == K_ATTENTION: check_attention(c)
    elif kind == K_RANGE: check_range(c)
    elif kind == K_DYNAMIC_MATMUL: check_dynamic_matmul(c)
    elif kind == K_FRAME: check_frame(c)
    else: known(c, False, "is of a kind that this one lacks")
