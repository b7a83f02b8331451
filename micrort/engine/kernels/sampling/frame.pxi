# From a camera's frame to a model's picture: colour conversion, resizing and normalisation, a row at a time.
#
# Only the pixels that a tap falls on are read. Those of one row are picked into words, whatever the frame's layout, and
# from there on vectors run along the picture's columns. A row that has been resampled across stays in scratch, in the
# slot of its number modulo the slots, and a row of the picture is a weighted sum of those.
#
# Each axis is filtered by a triangle, whose weights are divided by the sum of those that fall inside the frame.

# needs core: jobs, limits, sizes, steps
# needs kernels/support: lanes, operands

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from micrort.engine.simd.simd cimport *


cdef enum:
    DOWN = 0
    ACROSS = 1
    COLOURS = 3
    MAX_SLOTS = 16  # With more taps than twice this, some rows are resampled twice.
    PICKS_AT_ONCE = 4
    ZIPPED = 16     # pixels that zip_three_bytes takes
    TAP_CYCLES = 2
    LEVEL_CYCLES = 1


cdef struct FrameAxis:
    Py_ssize_t extent         # of the frame
    Py_ssize_t before, shown  # pixels of the picture
    double start, step        # where the first that is shown begins in the frame, and how much each covers
    double radius             # of the triangle
    Py_ssize_t taps


cdef struct FrameWork:
    FrameAxis down, across
    const uint8_t* frame
    Py_ssize_t stride, half_stride  # bytes to the frame's next row, and to I420's second row of chroma within one
    Py_ssize_t pitch                # the columns that are shown, in whole vectors
    Py_ssize_t slots
    float means[COLOURS * PANEL]    # for each lane of three vectors of the picture, as are the gains
    float gains[COLOURS * PANEL]
    # In scratch. The first three are [pitch / LANES][taps][LANES], and a row of floats is [pitch / LANES][3][LANES].
    int32_t* columns
    float* weights
    int32_t* words
    float* sums
    float* resampled  # a row for each slot
    int32_t* held     # the number of the row in each
    uint8_t* levels   # a row of the picture, channel by channel
    char* zipped      # and channels last


cdef inline bint is_whole(double number) noexcept nogil:
    return number == <Py_ssize_t>number


cdef FrameAxis frame_axis(const Job* job, int axis) noexcept nogil:
    cdef const FrameOptions* options = &job.step.options.frame
    cdef double extents[2]
    cdef FrameAxis own
    extents[DOWN] = size_of(job, X, 0) // 3 * 2 if options.layout >= P_NV12 else size_of(job, X, 0)
    extents[ACROSS] = size_of(job, X, 1) // pixel_bytes(options.layout)
    own.extent, own.shown = <Py_ssize_t>extents[axis], options.shown[axis]
    own.before = (size_of(job, Y, 1 + axis) - own.shown) // 2
    own.step = extents[axis] / own.shown
    if options.crops:
        own.step = min(own.step, extents[1 - axis] / options.shown[1 - axis])
    own.start = (own.extent - own.shown * own.step) / 2
    own.radius = max(own.step, 1) if options.antialias else 1
    own.taps = <Py_ssize_t>(2 * own.radius) + (not is_whole(2 * own.radius))
    if own.radius == 1 and is_whole(own.step) and is_whole(own.start + (own.step - 1) / 2):
        own.taps = 1  # Each centre is a pixel's.
    return own


cdef inline double centre_of(const FrameAxis* axis, Py_ssize_t shown) noexcept nogil:
    """Return where a shown pixel's centre lies, if the frame's pixels are centred on their numbers."""
    return axis.start + (shown + 0.5) * axis.step - 0.5


cdef inline Py_ssize_t first_tap(const FrameAxis* axis, Py_ssize_t shown) noexcept nogil:
    return <Py_ssize_t>(centre_of(axis, shown) + axis.taps / 2.0 + 1) - axis.taps


cdef inline Py_ssize_t level_pitch(const Job* job) noexcept nogil:
    return size_of(job, Y, 2) + ZIPPED


cdef Py_ssize_t lay_out_frame_work(const Job* job, char* scratch, FrameWork* work) noexcept nogil:
    """Work out the sizes and, if there is scratch, the places in it. Return the bytes that those take."""
    work.down, work.across = frame_axis(job, DOWN), frame_axis(job, ACROSS)
    work.pitch, work.slots = round_up(work.across.shown, LANES), min(work.down.taps, MAX_SLOTS)
    cdef Py_ssize_t picks = work.pitch * work.across.taps, row = COLOURS * work.pitch
    if scratch:
        work.columns = <int32_t*>scratch
        work.words = work.columns + picks
        work.weights = <float*>(work.words + picks)
        work.sums = work.weights + picks
        work.resampled = work.sums + row
        work.held = <int32_t*>(work.resampled + work.slots * row)
        work.levels = <uint8_t*>(work.held + work.slots)
        work.zipped = <char*>work.levels + COLOURS * level_pitch(job)
    return (3 * picks + row + work.slots * (row + 1)) * sizeof(float) + 2 * COLOURS * level_pitch(job)


cdef void list_column_taps(const FrameWork* work) noexcept nogil:
    """Fill in the column and the weight of each tap. Places count from a pixel nearby, so that floats hold them."""
    cdef const FrameAxis* axis = &work.across
    cdef float offsets[LANES]
    cdef Py_ssize_t group, first, base, tap
    cdef vec centres, columns, inside, weights, total
    cdef int lane
    for lane in range(LANES):
        offsets[lane] = <float>(lane * axis.step)
    for group in range(work.pitch // LANES):
        first, base = group * axis.taps * LANES, <Py_ssize_t>centre_of(axis, group * LANES)
        centres = vadd(vload(offsets), vsplat(<float>(centre_of(axis, group * LANES) - base)))
        columns, total = vround(vsub(centres, vsplat(<float>(axis.taps - 1) / 2))), vsplat(1e-30)
        for tap in range(axis.taps):
            inside = vmin(vmax(columns, vsplat(-base)), vsplat(axis.extent - 1 - base))
            weights = vmax(vsub(vsplat(<float>axis.radius), vabs(vsub(columns, centres))), vsplat(0))
            weights = vselect(vequal(inside, columns), weights, vsplat(0))
            istore(work.columns + first + tap * LANES, iadd(ifrom_floats(inside), isplat(base)))
            vstore(work.weights + first + tap * LANES, weights)
            columns, total = vadd(columns, vsplat(1)), vadd(total, weights)
        for tap in range(axis.taps):
            vstore(work.weights + first + tap * LANES, vdiv(vload(work.weights + first + tap * LANES), total))


cdef inline uint32_t load_word(const uint8_t* data, size_t count) noexcept nogil:
    cdef uint32_t word = 0
    memcpy(&word, data, count)
    return word


cdef inline uint32_t pixel_word(const uint8_t** planes, size_t column, int layout, bint is_last_row) noexcept nogil:
    """Return a pixel's three samples from the lowest byte up. YUYV leaves its third in the highest."""
    cdef size_t pair = column & ~<size_t>1
    if layout == P_GREY:
        return planes[0][column]
    if layout in (P_THREE, P_FOUR):
        return load_word(planes[0] + column * pixel_bytes(layout), COLOURS if is_last_row else 4)
    if layout == P_YUYV:
        return planes[0][2 * column] | load_word(planes[0] + 2 * pair, 4) & ~<uint32_t>0xFF
    if layout == P_NV12:
        return planes[0][column] | load_word(planes[1] + pair, 2) << 8
    return planes[0][column] | <uint32_t>planes[1][column >> 1] << 8 | <uint32_t>planes[2][column >> 1] << 16


cdef inline int plane_count(int layout) noexcept nogil:
    return 3 if layout == P_I420 else 2 if layout == P_NV12 else 1


cdef inline void pick_words(const FrameWork* work, const uint8_t** planes, const uint8_t** ahead, int layout,
                            bint is_last_row) noexcept nogil:
    """Pass constants for the last two. Meanwhile the same columns of a row ahead are fetched."""
    cdef const int32_t* columns = work.columns
    cdef const int32_t* stop = columns + work.pitch * work.across.taps
    cdef int32_t* words = work.words
    cdef int i
    while columns < stop:
        prefetch(ahead[0] + columns[0] * pixel_bytes(layout))
        for i in range(1, plane_count(layout)):
            prefetch(ahead[i] + (columns[0] >> (layout == P_I420)))
        for i in range(PICKS_AT_ONCE):
            words[i] = <int32_t>pixel_word(planes, <uint32_t>columns[i], layout, is_last_row)
        columns, words = columns + PICKS_AT_ONCE, words + PICKS_AT_ONCE


cdef inline const uint8_t* half_row(const FrameWork* work, const uint8_t* chroma, Py_ssize_t number) noexcept nogil:
    return chroma + number // 2 * work.stride + number % 2 * work.half_stride


cdef void find_planes(const FrameWork* work, Py_ssize_t row, int layout, const uint8_t** planes) noexcept nogil:
    """Find a row's samples in each plane that the frame has."""
    cdef Py_ssize_t height = work.down.extent
    planes[0] = work.frame + row * work.stride
    if layout == P_NV12:
        planes[1] = work.frame + (height + row // 2) * work.stride
    elif layout == P_I420:
        planes[1] = half_row(work, work.frame + height * work.stride, row // 2)
        planes[2] = half_row(work, work.frame + height * work.stride, (height + row) // 2)


cdef void pick_row(const FrameWork* work, Py_ssize_t row, Py_ssize_t row_ahead, int layout) noexcept nogil:
    cdef const uint8_t* planes[COLOURS]
    cdef const uint8_t* ahead[COLOURS]
    cdef Py_ssize_t last = work.down.extent - 1
    find_planes(work, row, layout, planes)
    find_planes(work, min(row_ahead, last), layout, ahead)
    if layout == P_GREY: pick_words(work, planes, ahead, P_GREY, False)
    elif layout == P_THREE and row == last: pick_words(work, planes, ahead, P_THREE, True)
    elif layout == P_THREE: pick_words(work, planes, ahead, P_THREE, False)
    elif layout == P_FOUR: pick_words(work, planes, ahead, P_FOUR, False)
    elif layout == P_YUYV: pick_words(work, planes, ahead, P_YUYV, False)
    elif layout == P_NV12: pick_words(work, planes, ahead, P_NV12, False)
    else: pick_words(work, planes, ahead, P_I420, False)


cdef inline vec as_level(vec value) noexcept nogil:
    return vmin(vmax(value, vsplat(0)), vsplat(LEVELS - 1))


cdef inline void yuv_to_rgb(const FrameOptions* options, vec* samples) noexcept nogil:
    cdef vec luma = vmul(vmax(vsub(samples[0], vsplat(options.black)), vsplat(0)), vsplat(options.luma_gain))
    cdef vec first = vsub(samples[1], vsplat(LEVELS // 2)), second = vsub(samples[2], vsplat(LEVELS // 2))
    cdef int c
    for c in range(COLOURS):
        samples[c] = vfma(first, vsplat(options.chroma_gains[2 * c]), luma)
        samples[c] = as_level(vfma(second, vsplat(options.chroma_gains[2 * c + 1]), samples[c]))


cdef inline void resample_words(const FrameOptions* given, const FrameWork* work, float* y, bint is_yuv) noexcept nogil:
    """Pass a constant for the last."""
    cdef FrameOptions options = given[0]  # which no store can then change
    cdef const int32_t* words = work.words
    cdef const float* weights = work.weights
    cdef Py_ssize_t taps = work.across.taps, _group, _tap
    cdef vec samples[COLOURS]
    cdef vec sums[COLOURS]
    cdef ivec packed
    cdef int last_shift = 24 if is_yuv and options.layout == P_YUYV else 16, c
    for _group in range(work.pitch // LANES):
        sums[0] = sums[1] = sums[2] = vsplat(0)
        for _tap in range(taps):
            packed = iload(words)
            for c in range(COLOURS):
                samples[c] = vfrom_ints(iand(ishift_right(packed, last_shift if c == 2 else 8 * c), isplat(LEVELS - 1)))
            if is_yuv:
                yuv_to_rgb(&options, samples)
            for c in range(COLOURS):
                sums[c] = vfma(samples[c], vload(weights), sums[c])
            words, weights = words + LANES, weights + LANES
        for c in range(COLOURS):
            vstore(y + c * LANES, sums[c])
        y += COLOURS * LANES


cdef const float* resampled_row(const Job* job, const FrameWork* work, Py_ssize_t row,
                                Py_ssize_t row_ahead) noexcept nogil:
    cdef const FrameOptions* options = &job.step.options.frame
    cdef Py_ssize_t slot = row % work.slots
    cdef float* resampled = work.resampled + slot * COLOURS * work.pitch
    if work.held[slot] != row:
        work.held[slot] = row
        pick_row(work, row, row_ahead, options.layout)
        if options.layout >= P_YUYV:
            resample_words(options, work, resampled, True)
        else:
            resample_words(options, work, resampled, False)
    return resampled


cdef float sum_rows(const Job* job, const Task* task, const FrameWork* work, Py_ssize_t shown) noexcept nogil:
    """Add up the frame's rows for one of the picture's, and return the sum of their weights."""
    cdef const FrameAxis* axis = &work.down
    cdef double centre = centre_of(axis, shown)
    cdef Py_ssize_t first = first_tap(axis, shown), advance = first_tap(axis, shown + 1) - first, row, i
    cdef Py_ssize_t floats = COLOURS * work.pitch
    cdef float* sums = work.sums
    cdef const float* resampled
    cdef float weight, total = 0
    for row in range(max(first, 0), min(first + axis.taps, axis.extent)):
        if must_stop(task, <double>work.pitch * work.across.taps * <int>TAP_CYCLES):
            break
        weight = <float>max(axis.radius - max(row - centre, centre - row), 0)
        resampled = resampled_row(job, work, row, row + advance)
        i = 0
        while i < floats:
            vstore(sums + i, vfma(vload(resampled + i), vsplat(weight), vload(sums + i) if total else vsplat(0)))
            i += LANES
        total += weight
    return total


cdef void mix_levels(const Job* job, const FrameWork* work, float total) noexcept nogil:
    """Turn the sums into each channel's levels. A half rounds up, even if the sums fall a little short of it."""
    cdef const float* shares = &job.step.options.frame.shares[0]
    cdef Py_ssize_t groups = work.pitch // LANES, channel, group
    cdef const float* sums
    cdef uint8_t* levels
    cdef vec gains[COLOURS]
    cdef vec level
    cdef int c
    for channel in range(size_of(job, Y, 3)):
        sums, levels = work.sums, work.levels + channel * level_pitch(job) + work.across.before
        for c in range(COLOURS):
            gains[c] = vsplat(shares[channel * COLOURS + c] / total)
        for group in range(groups):
            level = vsplat(1.0 / 1024)
            for c in range(COLOURS):
                level = vfma(vload(sums + (group * COLOURS + c) * LANES), gains[c], level)
            istore_bytes(levels + group * LANES, ifrom_floats(as_level(level)))


cdef void fill_levels(const Job* job, const FrameWork* work, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t channel
    for channel in range(size_of(job, Y, 3) if start < stop else 0):
        memset(work.levels + channel * level_pitch(job) + start, job.step.options.frame.fill[channel], stop - start)


cdef inline void look_levels_up(const Job* job, const Task* task, const uint8_t* levels, char* y,
                                int channels) noexcept nogil:
    """Pass a constant for the last."""
    cdef Py_ssize_t pitch = level_pitch(job), apart = stride_of(job, TABLE, 0), column
    cdef const char* table = task.data[TABLE]
    cdef int channel
    for column in range(size_of(job, Y, 2)):
        for channel in range(channels):
            y[column * channels + channel] = table[channel * apart + levels[channel * pitch + column]]


cdef inline vec over_white(vec levels) noexcept nogil:
    """Divide whole levels by 255. The two parts of its reciprocal give the same bits as a division."""
    return vfma(levels, vsplat(257.0 / 65536), vmul(levels, vsplat(1.0 / 255 / 65536)))


cdef void normalise_levels(const Job* job, const FrameWork* work, float* y) noexcept nogil:
    cdef Py_ssize_t width = size_of(job, Y, 2), count = width * size_of(job, Y, 3), done = 0, i
    cdef const uint8_t* levels = work.levels
    cdef vec value
    if size_of(job, Y, 3) == COLOURS:
        for i in range(ceil_div(width, ZIPPED)):
            zip_three_bytes(<const char*>levels + i * ZIPPED, level_pitch(job), work.zipped + COLOURS * i * ZIPPED)
        levels = <const uint8_t*>work.zipped
    while done < count:
        for i in range(COLOURS):
            if done < count:
                value = vsub(over_white(vfrom_ints(iload_bytes(levels + done))), vload(&work.means[i * LANES]))
                store_some(y + done, vmul(value, vload(&work.gains[i * LANES])), count - done)
            done += LANES


cdef void store_levels(const Job* job, const Task* task, const FrameWork* work, Py_ssize_t row) noexcept nogil:
    cdef char* y = pixel_of(job, task, Y, row, 0, 0)
    if not has(job, TABLE): normalise_levels(job, work, <float*>y)
    elif size_of(job, Y, 3) == 1: look_levels_up(job, task, work.levels, y, 1)
    else: look_levels_up(job, task, work.levels, y, COLOURS)


cdef void read_frame(const Job* job, const Task* task) noexcept nogil:
    cdef size_t stride = task.strides.rows[job.step.operands[X].space - S_PORTS] if task.strides.rows else 0
    cdef const FrameOptions* options = &job.step.options.frame
    cdef Py_ssize_t width = size_of(job, Y, 2), row, shown, i
    cdef FrameWork work
    lay_out_frame_work(job, task.scratch, &work)
    work.frame, work.stride = <const uint8_t*>task.data[X], stride or size_of(job, X, 1)
    work.half_stride = (work.stride if task.strides.are_halved else size_of(job, X, 1)) // 2
    memset(work.held, -1, work.slots * sizeof(int32_t))
    list_column_taps(&work)
    for i in range(COLOURS * LANES):
        work.means[i], work.gains[i] = options.means[i % COLOURS], options.gains[i % COLOURS]
    for row in range(task.rows.start, task.rows.stop):
        if must_stop(task, width * LEVEL_CYCLES):
            return
        shown = row - work.down.before
        if 0 <= shown < work.down.shown:
            mix_levels(job, &work, sum_rows(job, task, &work, shown))
            fill_levels(job, &work, 0, work.across.before)
            fill_levels(job, &work, work.across.before + work.across.shown, width)
        else:
            fill_levels(job, &work, 0, width)
        store_levels(job, task, &work, row)


cdef void prepare_frame(Job* job) noexcept nogil:
    cdef FrameWork work
    divide_image(job, size_of(job, Y, 3))
    job.kernel, job.stops_itself = read_frame, True
    job.scratch_bytes = lay_out_frame_work(job, NULL, &work)
    cdef double rows = min(<double>work.down.shown * work.down.taps, work.down.extent)
    job.cycles = rows * work.pitch * work.across.taps * <int>TAP_CYCLES + element_count(job, Y) * <int>LEVEL_CYCLES
