# Convolution as a matrix product that finds its inputs through two tables of offsets, so nothing is unrolled.
#
# The output is taken in blocks of pixels. A block that touches padding or a ring first copies its own patch of
# the input to scratch, with zeros around it; any other reads the tensor in place. X may be channels-first.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands, windows
# needs kernels/movement: copy
# needs kernels/gemm: amx, few_channels, float_tiles, gemv, integer_matmul, lean_matmul, matmul, narrow, rounding
# needs kernels/gemm: spaced, sparse, step_lists, strided, tiles
# needs kernels/conv: byte_staging, epilogue, geometry, integer_planar

from libc.stdint cimport int32_t, uint16_t, uint32_t
from libc.string cimport memset

from micrort.engine.port.amx cimport *
from micrort.engine.port.sets cimport *
from micrort.engine.simd.simd cimport *


cdef enum:
    MAX_BLOCK_PIXELS = 240
    AMX_BLOCK_PIXELS = 256
    MIN_AMX_FILL = 64    # of the 16 pixels by 16 quads in a step, below which vectors are as quick
    MIN_L1_BLOCK_PIXELS = 48
    MIN_L2_BLOCK_PIXELS = 60
    BLOCK_GRAIN = 12     # pixels; blocks of a multiple of this fill tiles of 3, 4 and 6 rows
    DIRECT_OVERHEAD = 4  # what starting and storing a sum costs, in steps of the depth


cdef struct Patch:
    # The inputs behind a block, and their strides in elements.
    char* data
    Py_ssize_t down, across, channel


cdef inline bint skips_padding_rows(const Job* job) noexcept nogil:
    """Return whether so many of the window's rows meet only padding that they are left out of the product."""
    cdef const Window* window = &job.step.options.conv.window
    return (job.step.options.conv.layout == L_PANELS
            and window.before[0] > size_of(job, Y, 1) // 4
            and <double>window.dilation[0] * size_of(job, Y, 2) >= <int>MIN_L2_BLOCK_PIXELS)


cdef Span rows_of_taps(const Job* job, Py_ssize_t row) noexcept nogil:
    """Return the rows of the window that make a row of Y."""
    cdef const Window* window = &job.step.options.conv.window
    if not skips_padding_rows(job):
        return Span(0, window.size[0])
    cdef Span inside = taps_inside(window, 0, row * window.stride[0] - window.before[0], size_of(job, X, 1))
    return Span(min(inside.start, window.size[0]), min(inside.stop, window.size[0]))


cdef inline Py_ssize_t rows_with_same_taps(const Job* job, Py_ssize_t row, Py_ssize_t most) noexcept nogil:
    cdef Span first = rows_of_taps(job, row), last
    while True:
        last = rows_of_taps(job, row + most - 1)
        if last.start == first.start and last.stop == first.stop:
            return most
        most -= 1


cdef inline void keep_window_rows(Product* p, Span kept, Py_ssize_t height) noexcept nogil:
    cdef Py_ssize_t row_depth = p.depth // height
    p.w = p.ahead = weights_after(p, kept.start * row_depth * PANEL)
    p.tap_offsets, p.depth = p.tap_offsets + kept.start * row_depth, (kept.stop - kept.start) * row_depth


cdef inline bint ends_task(const Job* job, const Task* task, const Pixels* pixels, Span channels) noexcept nogil:
    """Return whether these are the last channels of Y, of the task's last pixels."""
    return (channels.stop == size_of(job, Y, 3)
            and pixels.column + pixels.count == (task.rows.stop - pixels.row) * size_of(job, Y, 2))


cdef inline void multiply_floats(const Job* job, const Task* task, const Pixels* pixels, Py_ssize_t panel,
                                 Span channels) noexcept nogil:
    cdef Product p
    start_product(&p, weights_of(job, task), job.depth, channels.stop - channels.start)
    p.x, p.x_stride, p.pixels = <const float*>pixels.x, pixels.stride, pixels.count
    p.pixel_offsets, p.tap_offsets = pixels.offsets, pixels.taps
    p.has_dense_taps = IN_ORDER and pixels.channel_stride == 1 and group_inputs(job) % LANES == 0
    p.weight_type, p.widened = type_of(job, W), <float*>task.scratch
    p.y_stride, p.residual_stride = stride_of(job, Y, 2), stride_of(job, RESIDUAL, 2)
    p.y = row_of(job, task, Y, pixels.row) + pixels.column * p.y_stride + channels.start
    p.residual = moved(early_residual(job, task, pixels.row), pixels.column * p.residual_stride + channels.start)
    p.bias, p.low, p.high = moved(<const float*>task.data[BIAS], channels.start), low_bound(job), high_bound(job)
    cdef int layout = job.step.options.conv.layout
    if is_layout(layout, L_BYTES) or is_layout(layout, L_NIBBLES):
        multiply_narrow(job, &p, panel)
        return
    if is_layout(layout, L_STRIDED):
        p.w = p.ahead = p.w + channels.start * stride_of(job, W, 2)
        multiply_strided(job, &p)
        return
    p.w = p.ahead = weights_after(&p, panel * p.panel_stride)
    if LANES >= 8 and layout == L_PANELS and ends_task(job, task, pixels, channels):
        p.ahead = weights_after(&p, ceil_div(p.channels, PANEL) * p.panel_stride)  # The next step's usually lie there.
    if pixels.taps and skips_padding_rows(job):
        keep_window_rows(&p, rows_of_taps(job, pixels.row), job.step.options.conv.window.size[0])
    if is_layout(layout, L_GEMV):
        multiply_gemv(&p, &job.step.options.conv.window)
    elif MAY_ROUND and job.multiply_rounded:
        job.multiply_rounded(job, task, &p)
    elif HAS_SPARSE_TILE and not pixels.taps and skips_zeros(job):
        multiply_sparse(&p, <int32_t*>task.scratch)
    elif not pixels.taps and has_spaced_pixels(job):
        multiply_spaced(&p)
    elif has_few_channels(job):
        multiply_few_channels(&p)
    else:
        if not pixels.taps and may_list_steps(job):
            list_nonzero_steps(&p, <uint16_t*>task.scratch)
        multiply(&p)


cdef void convolve_pixels(const Job* job, const Task* task, Pixels* pixels) noexcept nogil:
    """Compute the task's channels of these pixels, group by group."""
    cdef uint32_t outputs = <uint32_t>size_of(job, Y, 3) // job.step.options.conv.groups, group
    cdef Span channels = Span(task.columns.start, task.columns.start)
    cdef const char* x = pixels.x
    cdef const char* words = pixels.words
    cdef Py_ssize_t panel
    if must_stop(task, <double>pixels.count * job.depth * (task.columns.stop - task.columns.start) / (2 * LANES)):
        return
    while channels.stop < task.columns.stop:
        group = <uint32_t>channels.stop // outputs
        channels = Span(channels.stop, min(task.columns.stop, <Py_ssize_t>(group + 1) * outputs))
        panel = group * ceil_div(outputs, PANEL) + (channels.start - group * outputs) // PANEL
        if group:
            pixels.x = x + group * group_inputs(job) * pixels.channel_stride * item_size(type_of(job, X))
        if SATURATES and group and words:
            pixels.words = words + 2 * group * group_inputs(job)
        if MICRORT_LEAN and multiplies_integers(job):
            multiply_lean(job, task, pixels, panel, channels)
        elif pixels.taps and runs_along_pixels(job):
            multiply_along_pixels(job, task, pixels)
        elif QUICK_DOTS or multiplies_integers(job):  # dot.pyx takes no floats, and this leaves their tiles out
            multiply_integers(job, task, pixels, job.depth, panel, channels)
        else:
            multiply_floats(job, task, pixels, panel, channels)
    if not (QUICK_DOTS or multiplies_integers(job)):
        finish(job, task, pixels.row, pixels.column, pixels.count, task.columns)


cdef inline bint widens_inputs(const Job* job) noexcept nogil:
    """Return whether the product wants each block's bytes as words too. Those of a window are then always staged."""
    return (SATURATES and multiplies_integers(job) and not is_lean(job)
            and size_of(job, Y, 1) * size_of(job, Y, 2) >= MIN_SORTED_PIXELS)


cdef inline Py_ssize_t block_grain(const Job* job) noexcept nogil:
    if HAS_AMX and job.amx_quads:
        return AMX_PIXELS
    return SPACED_PIXELS if has_spaced_pixels(job) else BLOCK_GRAIN


cdef void pointwise(const Job* job, const Task* task) noexcept nogil:
    """Convolve with a 1×1 window that moves by one. The pixels are the rows of a matrix already."""
    cdef Pixels pixels = Pixels(NULL, stride_of(job, X, 2), 1, NULL, NULL, 0, task.rows.start, 0, NULL, 0, False)
    cdef Py_ssize_t rows, total, block
    while pixels.row < task.rows.stop:
        rows = even_rows(job, X, pixels.row, even_output_rows(job, pixels.row, task.rows.stop - pixels.row))
        total, pixels.column = rows * size_of(job, Y, 2), 0
        block = round_up(even_share(total, job.block_columns), block_grain(job))
        while pixels.column < total:
            pixels.x = pixel_of(job, task, X, pixels.row, pixels.column, 0)
            pixels.count = min(block, total - pixels.column)
            if widens_inputs(job):
                widen_pixels(&pixels, size_of(job, X, 3), task.scratch + job.word_offset)
            convolve_pixels(job, task, &pixels)
            pixels.column += block
        pixels.row += rows


cdef inline Patch staged_patch(const Job* job, char* data) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t height = window_extent(window, 0, job.block_rows)
    cdef Py_ssize_t width = window_extent(window, 1, job.block_columns), channels = size_of(job, X, 3)
    if stride_of(job, X, 3) == 1 or job.step.options.conv.layout in (L_GEMV, L_QUADS):  # Those take no other strides.
        return Patch(data, width * channels, channels, 1)
    return Patch(data, width, 1, height * width)


cdef outlined clear_pixels(const Job* job, const Patch* patch, char* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t channels = size_of(job, X, 3), c
    if count == 0:
        return
    if is_integer(job):
        memset(y, job.step.options.conv.requantization.x_zero, count * channels)
    elif patch.across == channels:
        fill_floats(<float*>y, 0, count * channels)
    else:
        for c in range(channels):
            fill_floats(<float*>y + c * patch.channel, 0, count)


cdef outlined stage_rows(const Job* job, const Task* task, const Patch* patch, char* y, Span rows,
                         Span columns) noexcept nogil:
    """Copy these rows and columns of X, which may lie partly outside it. A single column is copied in runs."""
    cdef Py_ssize_t item = item_size(type_of(job, X)), width = columns.stop - columns.start, row = rows.start, run
    cdef Py_ssize_t left = within(-columns.start, 0, width), height = size_of(job, X, 1)
    cdef Py_ssize_t right = within(size_of(job, X, 2) - columns.start, left, width)
    cdef bint is_column = width == 1 and patch.down == patch.across and not job.rings[X].rows
    cdef Grid x = Grid(NULL, stride_of(job, X, 1 if is_column else 2), stride_of(job, X, 3))
    while row < rows.stop:
        run = min(rows.stop, 0 if row < 0 else height if row < height else rows.stop) - row if is_column else 1
        if not 0 <= row < height or left == right:
            clear_pixels(job, patch, y, run * width)
        else:
            x.data = pixel_of(job, task, X, row, columns.start + left, 0)
            clear_pixels(job, patch, y, left)
            copy_any_grid(x, Grid(y + left * patch.across * item, patch.across, patch.channel), run * (right - left),
                          size_of(job, X, 3), item)
            clear_pixels(job, patch, y + right * patch.across * item, width - right)
        row, y = row + run, y + run * patch.down * item


cdef inline bint stages_vectors(const Job* job) noexcept nogil:
    return (QUICK_PAIRS and multiplies_integers(job) and not is_lean(job)
            and stride_of(job, X, 3) == 1 and stride_of(job, X, 2) == size_of(job, X, 3))


cdef void stage(const Job* job, const Task* task, const Patch* patch, Span rows, Span columns,
                Span taps) noexcept nogil:
    """Fill the part of a patch that these rows of the window meet. A wide dilation leaves gaps, which none does."""
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t dilation = window.dilation[0], band = rows.stop - rows.start - (window.size[0] - 1) * dilation
    cdef Py_ssize_t first = taps.start, last, top
    cdef Span staged
    cdef char* y
    while first < taps.stop:
        top, last = first * dilation, first if band < dilation else taps.stop - 1
        y = patch.data + top * patch.down * item_size(type_of(job, X))
        staged = Span(rows.start + top, rows.start + last * dilation + band)
        if stages_vectors(job):
            stage_bytes(job, task, y, patch.down, staged, columns, 1, Span(0, patch.across))
        else:
            stage_rows(job, task, patch, y, staged, columns)
        first = last + 1


cdef void list_taps(const Job* job, const Patch* patch, int32_t* offsets) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t run = taps_per_run(job), step = QUAD if is_integer(job) else 1, ky, kx, tap
    cdef Py_ssize_t count = ceil_div(run * group_inputs(job), step)
    step *= patch.channel
    for ky in range(window.size[0]):
        for kx in range(window.size[1] // run):
            tap = ky * window.dilation[0] * patch.down + kx * window.dilation[1] * patch.across
            fill_range(offsets, tap, step, count)
            offsets += count


cdef void list_pixels(const Job* job, const Patch* patch, Py_ssize_t columns, int32_t* offsets) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t down = window.stride[0] * patch.down, across = window.stride[1] * patch.across, row
    for row in range(job.block_rows):
        fill_range(offsets + row * columns, row * down, across, columns)


cdef inline Span window_span(const Window* window, int axis, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t start = first * window.stride[axis] - window.before[axis]
    return Span(start, start + window_extent(window, axis, count))


cdef inline bint readable_in_place(const Job* job, Span rows, Span columns) noexcept nogil:
    cdef double reach = 0
    cdef int axis
    for axis in range(1, 4):
        reach += <double>size_of(job, X, axis) * max(stride_of(job, X, axis), -stride_of(job, X, axis))
    if job.rings[X].rows and stored_row(job, X, rows.start) + rows.stop - rows.start > job.rings[X].rows:
        return False
    return (reach < 0x7fffffff
            and reads_whole_quads(job)
            and not widens_inputs(job)
            and not runs_along_pixels(job)
            and 0 <= rows.start
            and rows.stop <= size_of(job, X, 1)
            and 0 <= columns.start
            and columns.stop <= size_of(job, X, 2))


cdef Py_ssize_t product_scratch_bytes(const Job* job) noexcept nogil:
    """Return the scratch that the product needs. The two tables follow it, and then the patch."""
    if is_integer(job) and is_lean(job):
        return lean_scratch_bytes(job.depth)
    if is_integer(job):
        return round_up(integer_scratch_bytes(job, job.depth, job.block_rows * job.block_columns), ALIGNMENT)
    if MAY_ROUND and job.multiply_rounded:
        return rounded_scratch_bytes(job)
    if job.step.options.conv.layout in (L_STRIDED, L_BYTES, L_NIBBLES):  # It may hold a few whole pixels instead.
        return max(WIDENED_FLOATS, 2 * MAX_NARROW_PIXELS * round_up(job.depth, PANEL)) * sizeof(float)
    if HAS_SPARSE_TILE and skips_zeros(job):
        return round_up(job.depth * sizeof(int32_t), ALIGNMENT)
    if may_list_steps(job):
        return step_list_bytes(job.depth, round_up(job.block_rows * job.block_columns, BLOCK_GRAIN))
    return 0 if type_of(job, W) == T_FLOAT32 else WIDENED_FLOATS * sizeof(float)


cdef inline Py_ssize_t offset_table_bytes(const Job* job) noexcept nogil:
    return round_up((job.depth + job.block_rows * job.block_columns) * sizeof(int32_t), ALIGNMENT)


cdef inline void widen_patch(const Job* job, const Task* task, Pixels* pixels, const char* patch,
                             Py_ssize_t count) noexcept nogil:
    pixels.words = task.scratch + job.word_offset
    pixels.are_small = group_inputs(job) % 2 == 0 and are_small_inputs(patch, count)
    if not pixels.are_small:
        widen_to_words(patch, <char*>pixels.words, count + QUAD)


cdef void convolve(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.conv.window
    cdef int32_t* taps = <int32_t*>(task.scratch + product_scratch_bytes(job))
    cdef int32_t* offsets = taps + job.depth
    cdef Patch staged = staged_patch(job, <char*>taps + offset_table_bytes(job))
    cdef Patch in_place = Patch(NULL, stride_of(job, X, 1), stride_of(job, X, 2), stride_of(job, X, 3))
    cdef const Patch* patch
    cdef const Patch* listed = NULL
    cdef Pixels pixels = Pixels(NULL, 0, 0, offsets, taps, 0, task.rows.start, 0, NULL, 0, False)
    cdef Py_ssize_t rows, columns
    cdef Span down, across
    while pixels.row < task.rows.stop:
        rows = even_output_rows(job, pixels.row, even_share(task.rows.stop - pixels.row, job.block_rows))
        rows = rows_with_same_taps(job, pixels.row, rows)
        pixels.column = 0
        while pixels.column < size_of(job, Y, 2) and not task.worker.stopped:
            columns = min(job.block_columns, size_of(job, Y, 2) - pixels.column)
            down, across = window_span(window, 0, pixels.row, rows), window_span(window, 1, pixels.column, columns)
            if readable_in_place(job, down, across):
                patch, in_place.data = &in_place, pixel_of(job, task, X, down.start, across.start, 0)
            else:
                patch = &staged
                stage(job, task, patch, down, across, rows_of_taps(job, pixels.row))
            if widens_inputs(job):
                widen_patch(job, task, &pixels, patch.data, (down.stop - down.start) * patch.down)
            if patch != listed:
                list_taps(job, patch, taps)
                list_pixels(job, patch, job.block_columns, offsets)
                listed = patch
            pixels.x, pixels.channel_stride, pixels.count = patch.data, patch.channel, rows * columns
            if HAS_AMX:
                pixels.stride = window.stride[1] * patch.across
            convolve_pixels(job, task, &pixels)
            pixels.column += columns
        pixels.row += rows


cdef inline bint is_pointwise(const Job* job) noexcept nogil:
    """Return whether each pixel of Y is made from the same pixel of X alone, which can be read as it lies."""
    cdef const Window* window = &job.step.options.conv.window
    return (conv_taps(job) == 1
            and window.stride[0] == window.stride[1] == stride_of(job, X, 3) == 1
            and window.before[0] == window.before[1] == 0
            and reads_whole_quads(job)
            and size_of(job, Y, 1) <= size_of(job, X, 1)
            and size_of(job, Y, 2) == size_of(job, X, 2))


cdef inline bint is_one_pass(const Job* job) noexcept nogil:
    """Return whether a float convolution comes to each pixel of X and of Y only once."""
    return (is_pointwise(job)
            and job.step.options.conv.groups == 1
            and size_of(job, X, 3) <= DEPTH_BLOCK
            and size_of(job, Y, 3) <= TILE_VECS * LANES
            and not (is_integer(job) or needs_finish(job)))


cdef Py_ssize_t block_pixels(const Job* job) noexcept nogil:
    """Return how many pixels to take at a time.

    Weights that fit L1 are free to revisit, so a small block keeps the pixels there too. Otherwise it fills L2.
    """
    cdef const Window* window = &job.step.options.conv.window
    cdef Py_ssize_t inputs = size_of(job, X, 3) * min(conv_taps(job), window.stride[0] * window.stride[1] + 1)
    cdef Py_ssize_t pixel_bytes = (inputs + size_of(job, Y, 3)) * item_size(type_of(job, X))
    if job.multiply_rounded or job.step.options.conv.layout in (L_STRIDED, L_BYTES, L_NIBBLES):
        # Each block converts the weights again.
        return within(L2_BYTES // pixel_bytes, 2 * MIN_L2_BLOCK_PIXELS, MAX_BLOCK_PIXELS) // BLOCK_GRAIN * BLOCK_GRAIN
    if HAS_AMX and job.amx_quads:
        return AMX_BLOCK_PIXELS
    if LANES >= 8 and is_one_pass(job):
        return MAX_BLOCK_PIXELS
    if weight_bytes(job) <= L1_BYTES // 2:
        return within(L1_BYTES // 2 // pixel_bytes, MIN_L1_BLOCK_PIXELS, MAX_BLOCK_PIXELS) // BLOCK_GRAIN * BLOCK_GRAIN
    return within(L2_BYTES // 2 // pixel_bytes, MIN_L2_BLOCK_PIXELS, MAX_BLOCK_PIXELS) // BLOCK_GRAIN * BLOCK_GRAIN


cdef inline int amx_quads_for(const Job* job) noexcept nogil:
    """Return how many quads of an integer convolution each step on AMX should take, or 0 if vectors are quicker."""
    cdef const ConvOptions* options = &job.step.options.conv
    cdef const Window* window = &options.window
    cdef Py_ssize_t quads = conv_depth(job), run = quads * taps_per_run(job) // conv_taps(job), pixels = AMX_ROWS
    cdef int step = AMX_ROWS
    if quads < MIN_AMX_QUADS or min(stride_of(job, X, 1), stride_of(job, X, 2)) <= 0:
        return 0
    if options.groups == window.dilation[1] == 1 and stride_of(job, X, 2) == size_of(job, X, 3):
        run = quads // window.size[0]
    while run % step and (run < quads or run < step):  # Only a single run can end in a step that overlaps.
        step -= 1
    if not is_pointwise(job) and window.stride[0] > 1:
        pixels = min(size_of(job, Y, 2), AMX_ROWS)
    return step if step * pixels >= MIN_AMX_FILL else 0


cdef inline bint repays_rounding(const Job* job) noexcept nogil:
    """Return whether a convolution can be made in 16 bits, and should gain. The step decides, and not the task."""
    cdef const ConvOptions* options = &job.step.options.conv
    return (options.layout == L_PANELS
            and stride_of(job, X, 3) == 1
            and group_inputs(job) >= PANEL
            and conv_depth(job) <= MAX_ROUNDED_DEPTH
            and size_of(job, Y, 1) * size_of(job, Y, 2) >= MIN_ROUNDED_PIXELS
            and size_of(job, Y, 3) // options.groups >= MIN_ROUNDED_OUTPUTS)


cdef void join_single_pixels(Tensor* image) noexcept nogil:
    """Space rows of one pixel evenly. A template with a free batch leaves them the stride of a larger one."""
    if image.shape[2] == 1 and image.space != S_RING:
        image.strides[2] = image.strides[1]


cdef inline void add_room_for_words(Job* job, Py_ssize_t count) noexcept nogil:
    if widens_inputs(job):
        job.word_offset = round_up(job.scratch_bytes, ALIGNMENT)
        job.scratch_bytes = job.word_offset + 2 * count


cdef void prepare_conv(Job* job) noexcept nogil:
    cdef const ConvOptions* options = &job.step.options.conv
    cdef const Window* window = &options.window
    cdef Py_ssize_t pixels = block_pixels(job), width = size_of(job, Y, 2), channels = size_of(job, Y, 3)
    divide_image(job, channels // options.groups if options.groups > 1 else TILE_VECS * LANES)
    job.reach, job.depth = conv_reach, conv_depth(job)
    job.cycles = element_count(job, Y) * (job.depth + DIRECT_OVERHEAD) / (LANES if is_integer(job) else 2 * LANES)
    job.cycles += weight_bytes(job) / 6.0  # From beyond L2. Shared out, they may fit the cores' own caches.
    job.columns_first = weight_count(job) > 2.0 * size_of(job, X, 1) * size_of(job, X, 2) * size_of(job, X, 3)
    if is_pointwise(job):
        join_single_pixels(&job.step.operands[X])
        job.kernel, job.block_rows, job.block_columns = pointwise, 1, pixels
        job.scratch_bytes = product_scratch_bytes(job)
        add_room_for_words(job, min(round_up(pixels, BLOCK_GRAIN), width * job.rows.extent) * size_of(job, X, 3))
        return
    job.kernel, job.coarse = convolve, job.columns_first
    job.block_columns = width if width <= 2 * pixels else round_up(even_share(width, pixels), block_grain(job))
    job.block_rows = within(pixels // width, 1, job.rows.extent)
    cdef Py_ssize_t patch_height = window_extent(window, 0, job.block_rows)
    cdef Py_ssize_t patch_width = window_extent(window, 1, job.block_columns)
    cdef Py_ssize_t patch_bytes = patch_height * patch_width * size_of(job, X, 3) * item_size(type_of(job, X))
    job.scratch_bytes = product_scratch_bytes(job) + offset_table_bytes(job) + patch_bytes + QUAD
    if stages_vectors(job) or runs_along_pixels(job):
        job.scratch_bytes += PLANAR_SLACK  # Whole vectors overhang the patch.
    add_room_for_words(job, patch_bytes + QUAD)
