# Attention, a block of keys at a time. Each query keeps its greatest score so far, and its sums are rescaled as that
# grows, so the whole matrix of scores never exists.
#
# Vectors run along the queries. Only those are then packed, the softmax needs no sum across lanes, and its powers come
# out as the panels of the second product. A few queries instead go singly, and read the keys and values where they lie.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/movement: convert, copy
# needs kernels/elementwise: apply, functions
# needs kernels/reduce: reduce
# needs kernels/gemm: float_tiles, matmul, vectors

from libc.math cimport INFINITY
from libc.string cimport memset

from micrort.engine.simd.simd cimport *


cdef enum:
    QUERY_STRIP = TILE_VECS * LANES
    MIN_QUERY_BLOCK = 192  # queries that share one copy of a block of keys and values; more do, if L2 holds them
    KEY_BLOCK = 120        # fills tiles of 6 and 8 rows
    SCORE_FLOATS = KEY_BLOCK * QUERY_STRIP
    MAX_SINGLE_QUERIES = 3
    SINGLE_KEY_BLOCK = 512
    SCORE_OVERHEAD = 24  # what the softmax of a score costs, in multiply-adds


cdef struct Head:
    # One index of the batch axes, and the places in scratch.
    Grid operands[MAX_OPERANDS]
    Py_ssize_t depth, width, key_count
    float* scores
    float* powers    # also holds a mask, before the powers are taken
    float* flags     # of a boolean mask
    float* greatest
    float* totals
    float* queries
    float* sums
    float* keys
    float* values


cdef inline Grid grid_at(const Job* job, const Head* head, int operand, Py_ssize_t row,
                         Py_ssize_t column) noexcept nogil:
    cdef Grid grid = head.operands[operand]
    grid.data += (row * grid.down + column * grid.across) * item_size(type_of(job, operand))
    return grid


cdef void scale_floats(float* x, Py_ssize_t count, float factor) noexcept nogil:
    cdef Activation scaling = Activation(F_AFFINE, factor, 0)
    apply_flat(&scaling, x, x, x, count)


cdef void adjust_scores(const Job* job, const Head* head, Span queries, Span keys, Py_ssize_t stride) noexcept nogil:
    """Cap and mask the scores, which have a row of `stride` floats for each key."""
    cdef const AttentionOptions* options = &job.step.options.attention
    cdef Py_ssize_t rows = keys.stop - keys.start, columns = queries.stop - queries.start, count = rows * stride, i
    cdef float* scores = head.scores
    cdef float* masks = head.powers
    cdef Grid source
    cdef vec fill
    cdef int number
    if options.cap:
        combine(F_TANH, scores, scores, scores, count)
        scale_floats(scores, count, options.cap)
    for number in range(MAX_MASKS):
        if not has(job, MASKS + number):
            continue
        source = grid_at(job, head, MASKS + number, queries.start, keys.start)
        if type_of(job, MASKS + number) == T_BOOL:
            widen_bytes(source, 0, head.flags, rows, columns if source.down else 1, rows)
            source = Grid(<char*>head.flags, rows if source.down else 0, 1)
        copy_grid(transposed(source), Grid(<char*>masks, stride, 1), rows, columns)
        if type_of(job, MASKS + number) != T_BOOL:
            combine(F_ADD, scores, masks, scores, count)
            continue
        fill, i = vsplat(options.fills[number]), 0
        while i < count:
            if options.fills_where_true[number]:
                vstore(scores + i, vselect(vequal(vload(masks + i), vsplat(0)), vload(scores + i), fill))
            else:
                vstore(scores + i, vselect(vequal(vload(masks + i), vsplat(0)), fill, vload(scores + i)))
            i += LANES


cdef inline vec shift_for(vec greatest) noexcept nogil:
    """Return what to take off the scores. While all are masked that is zero, so that later keys can still count."""
    return vselect(vequal(greatest, vsplat(-INFINITY)), vsplat(0), greatest)


cdef inline vec take_powers(const float* scores, Py_ssize_t stride, float* powers, Py_ssize_t powers_stride,
                            Py_ssize_t count, vec shift) noexcept nogil:
    """Store exp(score - shift) for vectors whose count is a multiple of ABREAST, and return their sum."""
    cdef vec values[ABREAST]
    cdef vec total = vsplat(0)
    cdef Py_ssize_t i = 0
    cdef int v
    while i < count:
        for v in range(ABREAST):
            values[v] = negative_in_base_two(vsub(vload(scores + (i + v) * stride), shift))
        plus_exp2_each(0, values, ABREAST)
        for v in range(ABREAST):
            vstore(powers + (i + v) * powers_stride, values[v])
        total, i = vadd(total, vadd(vadd(values[0], values[1]), vadd(values[2], values[3]))), i + ABREAST
    return total


cdef inline vec greatest_down(const float* scores, Py_ssize_t count, vec start) noexcept nogil:
    cdef vec greatest[ABREAST]
    cdef Py_ssize_t i = 0
    cdef int v
    for v in range(ABREAST):
        greatest[v] = start
    while i < count:
        for v in range(ABREAST):
            greatest[v] = vmax(vload(scores + (i + v) * QUERY_STRIP), greatest[v])
        i += ABREAST
    return vmax(vmax(greatest[0], greatest[1]), vmax(greatest[2], greatest[3]))


cdef void divide_sums(const Job* job, float* sums, Py_ssize_t stride, Py_ssize_t count,
                      const float* totals) noexcept nogil:
    """Divide vectors by the totals of their powers. A total is zero if every key was masked, which gives NaN."""
    cdef vec total = vload(totals), factor = vdiv(vsplat(1), total), value
    cdef bint zeroes = job.step.options.attention.zeroes_nan
    cdef Py_ssize_t i
    for i in range(count):
        value = vmul(vload(sums + i * stride), factor)
        vstore(sums + i * stride, vselect(vless(vsplat(0), total), value, vsplat(0)) if zeroes else value)


cdef void attend_strip(const Job* job, const Head* head, Py_ssize_t place, Span queries, Span keys) noexcept nogil:
    """Take a block of keys into the sums of a strip of queries, which has that place in its block."""
    cdef Py_ssize_t count = keys.stop - keys.start, padded = round_up(count, ABREAST), lane, i
    cdef int vecs = ceil_div(queries.stop - queries.start, LANES), v
    cdef float* sums = head.sums + place * head.width
    cdef vec before, greatest, shift, factor, total
    cdef Product p
    start_product(&p, head.queries + place * head.depth, head.depth, QUERY_STRIP)
    p.x, p.x_stride, p.pixels, p.y, p.y_stride = head.keys, head.depth, count, head.scores, QUERY_STRIP
    strip(&p, vecs)
    adjust_scores(job, head, queries, keys, QUERY_STRIP)
    fill_floats(head.scores + count * QUERY_STRIP, -INFINITY, (padded - count) * QUERY_STRIP)

    for v in range(vecs):
        lane = v * LANES
        before = vload(head.greatest + place + lane)
        greatest = greatest_down(head.scores + lane, padded, before)
        shift = shift_for(greatest)
        factor = exp_of_negative(vsub(before, shift))
        total = take_powers(head.scores + lane, QUERY_STRIP,
                            head.powers + lane // PANEL * KEY_BLOCK * PANEL + lane % PANEL, PANEL, padded, shift)
        vstore(head.greatest + place + lane, greatest)
        vstore(head.totals + place + lane, vfma(vload(head.totals + place + lane), factor, total))
        for i in range(head.width if keys.start else 0):
            vstore(sums + i * QUERY_STRIP + lane, vmul(vload(sums + i * QUERY_STRIP + lane), factor))

    # The block is summed by itself. Added to the total one by one, many like terms would all round the same way.
    p.w = p.ahead = head.powers
    p.depth, p.panel_stride = count, KEY_BLOCK * PANEL
    p.residual, p.residual_stride = sums if keys.start else NULL, QUERY_STRIP
    p.x, p.x_stride, p.pixels, p.y = head.values, KEY_BLOCK, head.width, sums
    strip(&p, vecs)


cdef void attend_block(const Job* job, const Task* task, const Head* head, Span queries) noexcept nogil:
    cdef Py_ssize_t count = queries.stop - queries.start, padded = round_up(count, PANEL), first, i
    cdef Span keys = Span(0, 0)
    memset(head.queries + (padded - PANEL) * head.depth, 0, PANEL * head.depth * sizeof(float))
    for i in range(padded // PANEL):
        first = i * PANEL
        copy_grid(transposed(grid_at(job, head, X, queries.start + first, 0)),
                  Grid(<char*>(head.queries + first * head.depth), PANEL, 1), head.depth, min(count - first, PANEL))
    scale_floats(head.queries, padded * head.depth, job.step.options.attention.scale)
    fill_floats(head.greatest, -INFINITY, padded)
    fill_floats(head.totals, 0, padded)

    while keys.stop < head.key_count:
        if must_stop(task, <double>count * KEY_BLOCK * (head.depth + head.width) / (2 * LANES)):
            return
        keys = Span(keys.stop, min(keys.stop + KEY_BLOCK, head.key_count))
        copy_grid(grid_at(job, head, KEYS, keys.start, 0), Grid(<char*>head.keys, head.depth, 1),
                  keys.stop - keys.start, head.depth)
        copy_grid(transposed(grid_at(job, head, VALUES, keys.start, 0)), Grid(<char*>head.values, KEY_BLOCK, 1),
                  head.width, keys.stop - keys.start)
        for i in range(ceil_div(count, QUERY_STRIP)):
            first = queries.start + i * QUERY_STRIP
            attend_strip(job, head, i * QUERY_STRIP, Span(first, min(first + QUERY_STRIP, queries.stop)), keys)

    for i in range(ceil_div(count, LANES)):
        first = i * LANES
        divide_sums(job, head.sums + (first - first % QUERY_STRIP) * head.width + first % QUERY_STRIP, QUERY_STRIP,
                    head.width, head.totals + first)
    for i in range(ceil_div(count, QUERY_STRIP)):
        first = i * QUERY_STRIP
        copy_grid(Grid(<char*>(head.sums + first * head.width), 1, QUERY_STRIP),
                  grid_at(job, head, Y, queries.start + first, 0), min(count - first, QUERY_STRIP), head.width)


cdef void attend_singly(const Job* job, const Task* task, const Head* head, Py_ssize_t query) noexcept nogil:
    cdef Py_ssize_t width = round_up(head.width, PANEL), count, padded
    cdef Span keys = Span(0, 0)
    cdef vec greatest = vsplat(-INFINITY), total = vsplat(0), before, shift, factor
    cdef Grid grid
    cdef Matrix m
    copy_grid(grid_at(job, head, X, query, 0), Grid(<char*>head.queries, head.depth, 1), 1, head.depth)
    scale_floats(head.queries, head.depth, job.step.options.attention.scale)
    fill_floats(head.sums, 0, width)
    while keys.stop < head.key_count:
        if must_stop(task, <double>SINGLE_KEY_BLOCK * (head.depth + head.width) / LANES):
            return
        keys = Span(keys.stop, min(keys.stop + SINGLE_KEY_BLOCK, head.key_count))
        count = keys.stop - keys.start
        padded = round_up(count, ABREAST * LANES)
        fill_floats(head.scores, 0, padded)
        grid = grid_at(job, head, KEYS, keys.start, 0)
        m = Matrix(<const float*>grid.data, grid.across, grid.down, head.depth, count)
        add_vector_products(&m, head.queries, 0, 1, head.scores, 0)
        adjust_scores(job, head, Span(query, query + 1), keys, 1)
        fill_floats(head.scores + count, -INFINITY, padded - count)

        before = greatest
        greatest = vmax(vsplat(reduce_along(GREATEST_NUMBER, head.scores, padded, 0)), before)
        shift = shift_for(greatest)
        factor = exp_of_negative(vsub(before, shift))
        total = vfma(total, factor, take_powers(head.scores, LANES, head.powers, LANES, padded // LANES, shift))
        vstore(head.totals, factor)
        scale_floats(head.sums, width, head.totals[0])
        grid = grid_at(job, head, VALUES, keys.start, 0)
        m = Matrix(<const float*>grid.data, grid.down, grid.across, count, head.width)
        add_vector_products(&m, head.powers, 0, 1, head.sums, 0)
    vstore(head.totals, vsplat(vsum(total)))
    divide_sums(job, head.sums, LANES, width // LANES, head.totals)
    copy_grid(Grid(<char*>head.sums, head.width, 1), grid_at(job, head, Y, query, 0), 1, head.width)


cdef inline bint has_a_dense_axis(const Job* job, int operand) noexcept nogil:
    return stride_of(job, operand, HEAD_AXES) == 1 or stride_of(job, operand, HEAD_AXES + 1) == 1


cdef inline bint attends_singly(const Job* job) noexcept nogil:
    return (size_of(job, Y, HEAD_AXES) <= MAX_SINGLE_QUERIES and has_a_dense_axis(job, KEYS)
            and has_a_dense_axis(job, VALUES))


cdef Py_ssize_t lay_out_head(const Job* job, Head* head, float* scratch) noexcept nogil:
    """Give a head its sizes and, if there is scratch, its places there. Return the floats that those take."""
    cdef Py_ssize_t block = job.block_rows, fixed = 3 * SCORE_FLOATS + 2 * block
    head.depth, head.width = size_of(job, X, HEAD_AXES + 1), size_of(job, Y, HEAD_AXES + 1)
    head.key_count = size_of(job, KEYS, HEAD_AXES)
    if scratch:
        head.scores, head.powers, head.flags = scratch, scratch + SCORE_FLOATS, scratch + 2 * SCORE_FLOATS
        head.greatest, head.totals = scratch + fixed - 2 * block, scratch + fixed - block
        head.queries, head.sums = scratch + fixed, scratch + fixed + block * head.depth
        head.keys = head.sums + block * head.width
        head.values = head.keys + KEY_BLOCK * head.depth
    return fixed + (block + KEY_BLOCK) * (head.depth + head.width)


cdef void attend(const Job* job, const Task* task) noexcept nogil:
    cdef Py_ssize_t first = task.rows.start, block, offset, rest
    cdef Head head
    cdef int operand, axis
    lay_out_head(job, &head, <float*>task.scratch)
    for operand in range(MAX_OPERANDS):
        if not has(job, operand):
            continue
        offset, rest = 0, task.sample
        for axis in range(HEAD_AXES - 1, -1, -1):
            offset += rest % size_of(job, Y, axis) * stride_of(job, operand, axis)
            rest //= size_of(job, Y, axis)
        head.operands[operand] = Grid(task.data[operand] + offset * item_size(type_of(job, operand)),
                                      stride_of(job, operand, HEAD_AXES), stride_of(job, operand, HEAD_AXES + 1))
    block = 1 if attends_singly(job) else round_up(even_share(task.rows.stop - first, job.block_rows), QUERY_STRIP)
    while first < task.rows.stop and not task.worker.stopped:
        if block == 1:
            attend_singly(job, task, &head, first)
        else:
            attend_block(job, task, &head, Span(first, min(first + block, task.rows.stop)))
        first += block


cdef void prepare_attention(Job* job) noexcept nogil:
    cdef Py_ssize_t query_bytes = (size_of(job, X, HEAD_AXES + 1) + size_of(job, Y, HEAD_AXES + 1)) * sizeof(float)
    cdef Py_ssize_t block = max(L2_BYTES // 2 // max(query_bytes, 1), MIN_QUERY_BLOCK)
    cdef Head head
    job.kernel, job.stops_itself = attend, True
    job.samples.extent = size_of(job, Y, 0) * size_of(job, Y, 1) * size_of(job, Y, 2)
    job.rows.extent, job.rows.grain = size_of(job, Y, HEAD_AXES), QUERY_STRIP
    job.block_rows = round_up(min(job.rows.extent, block), QUERY_STRIP)
    job.scratch_bytes = lay_out_head(job, &head, NULL) * sizeof(float)
    job.cycles = (<double>job.samples.extent * max(job.rows.extent, LANES) * head.key_count
                  * (head.depth + head.width + SCORE_OVERHEAD) / (2 * LANES))
