# Convolution as a matrix product that finds its inputs through two tables of offsets, so nothing is unrolled.
#
# The output is taken in blocks of pixels. A block that touches padding or a ring first copies its own patch of
# the input to scratch, with zeros around it; any other reads the tensor in place. X may be channels-first.

cdef enum:
    MAX_BLOCK_PIXELS = 240


cdef struct Patch:
    # The inputs behind a block, and their strides in floats.
    const float* data
    Py_ssize_t down, across, channel


cdef inline Py_ssize_t filter_taps(const Job* job) noexcept nogil:
    return <Py_ssize_t>job.step.options.filter.window.size[0] * job.step.options.filter.window.size[1]


cdef inline Py_ssize_t filter_depth(const Job* job) noexcept nogil:
    return filter_taps(job) * (size_of(job, X, 3) // job.step.options.filter.groups)


cdef void convolve_pixels(const Job* job, const Task* task, Product* p, Py_ssize_t channel_stride, Py_ssize_t row,
                          Py_ssize_t column) noexcept nogil:
    """Given the inputs of `p`, compute the task's channels of its pixels, which start at (row, column)."""
    cdef const FilterOptions* options = &job.step.options.filter
    cdef Py_ssize_t inputs = size_of(job, X, 3) // options.groups, outputs = size_of(job, Y, 3) // options.groups
    cdef Py_ssize_t c = task.columns.start, group, panel
    cdef const float* x = p.x
    while c < task.columns.stop:
        group = c // outputs
        panel = group * ceil_div(outputs, PANEL) + (c - group * outputs) // PANEL
        p.channels = min(task.columns.stop, (group + 1) * outputs) - c
        p.x = x + group * inputs * channel_stride
        p.w = p.ahead = weights_of(job, task) + panel * p.panel_stride
        p.bias = moved(<const float*>task.data[BIAS], c)
        p.residual = moved(early_residual(job, task, row), column * p.residual_stride + c)
        p.y = row_of(job, task, Y, row) + column * p.y_stride + c
        if options.layout == L_LINES:
            multiply_lines(p, filter_taps(job))
        else:
            multiply(p)
        c += p.channels
    finish(job, task, row, column, p.pixels, task.columns)


cdef inline Product filter_product(const Job* job) noexcept nogil:
    cdef Product p = plain_product(NULL, filter_depth(job), 0)
    p.y_stride, p.residual_stride = stride_of(job, Y, 2), stride_of(job, RESIDUAL, 2)
    p.low, p.high = low_bound(job), high_bound(job)
    return p


cdef inline Py_ssize_t even_output_rows(const Job* job, Py_ssize_t row, Py_ssize_t most) noexcept nogil:
    return even_rows(job, RESIDUAL, row, even_rows(job, Y, row, most))


cdef void pointwise(const Job* job, const Task* task) noexcept nogil:
    """A 1×1 window that moves by one: the pixels are the rows of a matrix already."""
    cdef Product p = filter_product(job)
    cdef Py_ssize_t row = task.rows.start, rows, pixels, first, block
    p.x_stride = stride_of(job, X, 2)
    while row < task.rows.stop:
        rows = even_rows(job, X, row, even_output_rows(job, row, task.rows.stop - row))
        pixels, first = rows * size_of(job, Y, 2), 0
        block = round_up(even_share(pixels, job.block_columns), 12)
        while first < pixels:
            p.x, p.pixels = row_of(job, task, X, row) + first * p.x_stride, min(block, pixels - first)
            convolve_pixels(job, task, &p, 1, row, first)
            first += block
        row += rows


cdef inline Patch staged_patch(const Job* job, const float* data) noexcept nogil:
    cdef const Window* window = &job.step.options.filter.window
    cdef Py_ssize_t height = window_extent(window, 0, job.block_rows)
    cdef Py_ssize_t width = window_extent(window, 1, job.block_columns), channels = size_of(job, X, 3)
    if stride_of(job, X, 3) == 1:
        return Patch(data, width * channels, channels, 1)
    return Patch(data, width, 1, height * width)


cdef void clear_pixels(const Patch* patch, Py_ssize_t channels, float* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t c
    if patch.channel == 1:
        fill_floats(y, 0, count * channels)
    elif count > 0:
        for c in range(channels):
            fill_floats(y + c * patch.channel, 0, count)


cdef void stage(const Job* job, const Task* task, const Patch* patch, Span rows, Span columns) noexcept nogil:
    """Copy these rows and columns of X, which may lie partly outside it."""
    cdef Py_ssize_t channels = size_of(job, X, 3), width = columns.stop - columns.start, row
    cdef Py_ssize_t left = within(-columns.start, 0, width)
    cdef Py_ssize_t right = within(size_of(job, X, 2) - columns.start, left, width)
    cdef Grid x = Grid(NULL, stride_of(job, X, 2), stride_of(job, X, 3))
    cdef float* y
    for row in range(rows.start, rows.stop):
        y = <float*>patch.data + (row - rows.start) * patch.down
        if not 0 <= row < size_of(job, X, 1) or left == right:
            clear_pixels(patch, channels, y, width)
            continue
        x.data = <char*>(row_of(job, task, X, row) + (columns.start + left) * x.down)
        clear_pixels(patch, channels, y, left)
        copy_grid(x, Grid(<char*>(y + left * patch.across), patch.across, patch.channel), right - left, channels)
        clear_pixels(patch, channels, y + right * patch.across, width - right)


cdef void list_taps(const Job* job, const Patch* patch, int32_t* offsets) noexcept nogil:
    cdef const Window* window = &job.step.options.filter.window
    cdef Py_ssize_t channels = size_of(job, X, 3) // job.step.options.filter.groups, ky, kx, c, tap
    for ky in range(window.size[0]):
        for kx in range(window.size[1]):
            tap = ky * window.dilation[0] * patch.down + kx * window.dilation[1] * patch.across
            for c in range(channels):
                offsets[c] = tap + c * patch.channel
            offsets += channels


cdef void list_pixels(const Job* job, const Patch* patch, Py_ssize_t columns, int32_t* offsets) noexcept nogil:
    cdef const Window* window = &job.step.options.filter.window
    cdef Py_ssize_t down = window.stride[0] * patch.down, across = window.stride[1] * patch.across, row, column
    for row in range(job.block_rows):
        for column in range(columns):
            offsets[row * columns + column] = row * down + column * across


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
    return (reach < 0x7fffffff and 0 <= rows.start and rows.stop <= size_of(job, X, 1)
            and 0 <= columns.start and columns.stop <= size_of(job, X, 2))


cdef inline Py_ssize_t offset_table_bytes(const Job* job) noexcept nogil:
    return round_up((filter_depth(job) + job.block_rows * job.block_columns) * sizeof(int32_t), ALIGNMENT)


cdef void convolve(const Job* job, const Task* task) noexcept nogil:
    cdef const Window* window = &job.step.options.filter.window
    cdef Product p = filter_product(job)
    cdef int32_t* tap_offsets = <int32_t*>task.scratch
    cdef int32_t* pixel_offsets = tap_offsets + p.depth
    cdef Patch staged = staged_patch(job, <const float*>(task.scratch + offset_table_bytes(job)))
    cdef Patch in_place = Patch(NULL, stride_of(job, X, 1), stride_of(job, X, 2), stride_of(job, X, 3))
    cdef const Patch* patch
    cdef const Patch* listed = NULL
    cdef Py_ssize_t row = task.rows.start, column, rows, columns
    cdef Span down, across
    p.tap_offsets, p.pixel_offsets = tap_offsets, pixel_offsets
    while row < task.rows.stop:
        rows, column = even_output_rows(job, row, even_share(task.rows.stop - row, job.block_rows)), 0
        while column < size_of(job, Y, 2):
            columns = min(job.block_columns, size_of(job, Y, 2) - column)
            down, across = window_span(window, 0, row, rows), window_span(window, 1, column, columns)
            if readable_in_place(job, down, across):
                patch = &in_place
                in_place.data = row_of(job, task, X, down.start) + across.start * in_place.across
            else:
                patch = &staged
                stage(job, task, patch, down, across)
            if patch != listed:
                list_taps(job, patch, tap_offsets)
                list_pixels(job, patch, job.block_columns, pixel_offsets)
                listed = patch
            p.x, p.pixels = patch.data, rows * columns
            convolve_pixels(job, task, &p, patch.channel, row, column)
            column += columns
        row += rows


cdef Py_ssize_t block_pixels(const Job* job) noexcept nogil:
    """Weights that fit L1 are free to revisit, so a small block keeps the pixels there too. Else it fills L2."""
    cdef const Window* window = &job.step.options.filter.window
    cdef Py_ssize_t inputs = size_of(job, X, 3) * min(filter_taps(job), window.stride[0] * window.stride[1] + 1)
    cdef Py_ssize_t pixel_bytes = (inputs + size_of(job, Y, 3)) * sizeof(float)
    if size_of(job, W, 1) * sizeof(float) <= L1_BYTES // 2:
        return within(L1_BYTES // 2 // pixel_bytes, 48, MAX_BLOCK_PIXELS)
    return within(L2_BYTES // 2 // pixel_bytes, 60, MAX_BLOCK_PIXELS)


cdef void prepare_conv(Job* job) noexcept nogil:
    cdef const FilterOptions* options = &job.step.options.filter
    cdef const Window* window = &options.window
    cdef Py_ssize_t pixels = block_pixels(job), width = size_of(job, Y, 2), channels = size_of(job, Y, 3)
    divide_image(job, channels // options.groups if options.groups > 1 else TILE_VECS * LANES)
    job.reach = filter_reach
    job.cycles = element_count(job, Y) * (filter_depth(job) + 4) / (2 * LANES) + size_of(job, W, 1) / 4.0
    job.columns_first = size_of(job, W, 1) > 2.0 * size_of(job, X, 1) * size_of(job, X, 2) * size_of(job, X, 3)
    if (filter_taps(job) == 1 and window.stride[0] == window.stride[1] == stride_of(job, X, 3) == 1
            and window.before[0] == window.before[1] == 0
            and job.rows.extent <= size_of(job, X, 1) and width <= size_of(job, X, 2)):
        job.kernel, job.block_columns = pointwise, pixels
        if width < size_of(job, X, 2):
            job.step.operands[X].shape[2] = width
        return
    job.kernel, job.coarse = convolve, job.columns_first
    job.block_columns = width if width <= 2 * pixels else round_up(even_share(width, pixels), 12)
    job.block_rows = within(pixels // width, 1, job.rows.extent)
    job.scratch_bytes = offset_table_bytes(job) + (
        window_extent(window, 0, job.block_rows) * window_extent(window, 1, job.block_columns)
        * size_of(job, X, 3) * sizeof(float))
