# Copies between any strides, by element width.

# needs core: jobs, sizes, steps
# needs kernels/support: lanes, operands, walk

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from micrort.engine.simd.simd cimport *


cdef enum:
    TRANSPOSED_BYTES = 64  # of each row of X in a block, which so takes whole cache lines and gives long runs to Y
    TRANSPOSED_COLUMNS = 256
    SHORT_ROW = 8          # elements; a shorter row is not worth a loop of its own
    ZIPPED_PIXELS = 16     # that zip_three_bytes takes
    BYTE_PIECE = 16        # that copy_every_other_byte gives
    BYTE_SQUARE = 8        # the side of transpose_byte_square
    MIN_DOUBLED_ROWS = 16
    SPLIT_PIXELS = 1024
    MAX_SHUFFLED_PAIRS = 1024


cdef struct Grid:
    # Elements in rows and columns, with strides counted in elements.
    char* data
    Py_ssize_t down, across


cdef inline Grid grid_of(const Plane* plane, int operand) noexcept nogil:
    return Grid(plane.data[operand], plane.down[operand], plane.across[operand])


cdef inline void copy_elements(Grid x, Grid y, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x_step = x.across * width, y_step = y.across * width, row, left, i
    cdef const char* source
    cdef char* target
    for row in range(rows):
        source, target, left = x.data + row * x.down * width, y.data + row * y.down * width, columns
        while left >= 4:
            for i in range(4):
                memmove(target + i * y_step, source + i * x_step, width)
            source, target, left = source + 4 * x_step, target + 4 * y_step, left - 4
        while left:
            memmove(target, source, width)
            source, target, left = source + x_step, target + y_step, left - 1


cdef inline void transpose_byte_square(const char* x, Py_ssize_t x_stride, char* y, Py_ssize_t y_stride) noexcept nogil:
    """Transpose eight words of eight bytes, by swapping their halves, then their quarters, then their bytes."""
    cdef uint64_t words[BYTE_SQUARE]
    cdef uint64_t swapped = 0xffffffffULL, difference
    cdef int turn, apart, i
    for i in range(BYTE_SQUARE):
        memcpy(&words[i], x + i * x_stride, BYTE_SQUARE)
    for turn in range(3):
        apart = 4 >> turn
        for i in range(BYTE_SQUARE):
            if not i & apart:
                difference = ((words[i] >> 8 * apart) ^ words[i | apart]) & swapped
                words[i] ^= difference << 8 * apart
                words[i | apart] ^= difference
        swapped ^= swapped << 4 * apart
    for i in range(BYTE_SQUARE):
        memcpy(y + i * y_stride, &words[i], BYTE_SQUARE)


cdef inline void transpose_wide_square(const float* x, Py_ssize_t x_stride, float* y,
                                       Py_ssize_t y_stride) noexcept nogil:
    """Transpose sixteen vectors of sixteen floats, by four rounds of zips."""
    cdef vec rows[LANES]
    cdef vec zipped[LANES]
    cdef int turn, i
    for i in range(LANES):
        rows[i] = vload(x + i * x_stride)
    for turn in range(4):
        for i in range(LANES // 2):
            zipped[2 * i] = vzip_low(rows[i], rows[i + LANES // 2])
            zipped[2 * i + 1] = vzip_high(rows[i], rows[i + LANES // 2])
        for i in range(LANES):
            rows[i] = zipped[i]
    for i in range(LANES):
        vstore(y + i * y_stride, rows[i])


cdef inline void transpose_by_squares(Grid x, Grid y, Py_ssize_t rows, Py_ssize_t columns, int width,
                                      int side) noexcept nogil:
    """Copy dense columns to dense rows, for at least `side` each way. The last squares overlap their neighbours."""
    cdef Py_ssize_t top = 0, left, row, column, r, c
    cdef const char* source
    cdef char* target
    while top < rows:
        left = 0
        while left < columns:
            row = top
            while row < min(top + TRANSPOSED_BYTES // width, rows):
                r, column = min(row, rows - side), left
                while column < min(left + TRANSPOSED_COLUMNS, columns):
                    c = min(column, columns - side)
                    source, target = x.data + (c * x.across + r) * width, y.data + (r * y.down + c) * width
                    if width == 1: transpose_byte_square(source, x.across, target, y.down)
                    elif side == SQUARE: transpose_square(<const float*>source, x.across, <float*>target, y.down)
                    else: transpose_wide_square(<const float*>source, x.across, <float*>target, y.down)
                    column += side
                row += side
            left += TRANSPOSED_COLUMNS
        top += TRANSPOSED_BYTES // width


cdef outlined transpose_floats(Grid x, Grid y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    if WIDE and min(rows, columns) >= 4 * LANES:  # Fewer would overlap too much.
        transpose_by_squares(x, y, rows, columns, sizeof(float), LANES)
    else:
        transpose_by_squares(x, y, rows, columns, sizeof(float), SQUARE)


cdef inline void repeat_row(const float* x, float* y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Fill dense rows with a short one, by doubling what is there."""
    cdef Py_ssize_t done = columns
    copy_floats(x, y, columns)
    while done < rows * columns:
        memcpy(y + done, y, min(done, rows * columns - done) * sizeof(float))
        done *= 2


cdef inline Py_ssize_t split_pixels(const float* x, Py_ssize_t x_stride, float* y, Py_ssize_t y_stride,
                                    Py_ssize_t channels, Py_ssize_t pixels) noexcept nogil:
    """Give each of three or four channels a row, and return how many pixels are done.

    A square reads on past each pixel's channels, so the last pixels are left.
    """
    cdef float square[SQUARE * SQUARE]
    cdef Py_ssize_t done = 0
    cdef int row
    while done + 2 * SQUARE <= pixels:
        transpose_square(x + done * x_stride, x_stride, square, SQUARE)
        for row in range(4):
            if row < 3 or channels == 4:
                memcpy(y + row * y_stride + done, square + row * SQUARE, SQUARE * sizeof(float))
        done += SQUARE
    return done


cdef inline void zip_floats(const float* a, const float* b, float* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t done = 0, i
    while done < count:
        i = min(done, count - LANES)
        vstore(y + 2 * i, vzip_low(vload(a + i), vload(b + i)))
        vstore(y + 2 * i + LANES, vzip_high(vload(a + i), vload(b + i)))
        done += LANES


cdef inline uint64_t spread_bytes(const char* x) noexcept nogil:
    """Return four bytes, with a zero after each."""
    cdef uint32_t four
    memcpy(&four, x, 4)
    cdef uint64_t pairs = (four | <uint64_t>four << 16) & 0x0000ffff0000ffffULL
    return (pairs | pairs << 8) & 0x00ff00ff00ff00ffULL


cdef inline void zip_bytes(const char* a, const char* b, char* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t done = 0, i
    cdef uint64_t eight
    while done < count:
        i = min(done, count - 4)
        eight = spread_bytes(a + i) | spread_bytes(b + i) << 8
        memcpy(y + 2 * i, &eight, 8)
        done += 4


cdef inline void repeat_floats(const float* x, float* y, Py_ssize_t count, int times) noexcept nogil:
    """Write each float twice or four times."""
    cdef Py_ssize_t done = 0, i
    cdef vec twice[2]
    cdef int half
    while done < count:
        i = min(done, count - LANES)
        twice[0], twice[1] = vzip_low(vload(x + i), vload(x + i)), vzip_high(vload(x + i), vload(x + i))
        for half in range(2):
            if times == 2:
                vstore(y + 2 * i + half * LANES, twice[half])
            else:
                vstore(y + 4 * i + 2 * half * LANES, vzip_low(twice[half], twice[half]))
                vstore(y + 4 * i + (2 * half + 1) * LANES, vzip_high(twice[half], twice[half]))
        done += LANES


cdef inline void unzip_floats(const float* x, float* y, Py_ssize_t count, int step) noexcept nogil:
    """Copy every other float or, where vectors are WIDE, every third."""
    cdef Py_ssize_t done = 0, i
    while done < count:
        i = min(done, count - LANES)
        vstore(y + i, vload_every_other(x + 2 * i) if step == 2 else vload_every_third(x + 3 * i))
        done += LANES


cdef inline Grid transposed(Grid grid) noexcept nogil:
    return Grid(grid.data, grid.across, grid.down)


cdef outlined copy_one_by_one(Grid x, Grid y, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width) noexcept nogil:
    if columns < min(rows, SHORT_ROW):
        x, y, rows, columns = transposed(x), transposed(y), columns, rows
    if width == 1 or QUICK_DOTS: copy_elements(x, y, rows, columns, 1)
    elif width == 2: copy_elements(x, y, rows, columns, 2)
    elif width == 4: copy_elements(x, y, rows, columns, 4)
    else: copy_elements(x, y, rows, columns, 8)


cdef outlined copy_grid(Grid x, Grid y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Copy four-byte elements, by the quickest loop that the strides allow."""
    cdef const float* source = <const float*>x.data
    cdef float* target = <float*>y.data
    cdef Py_ssize_t row, done
    if y.down == 1 and (y.across != 1 or columns == 1):
        x, y, rows, columns = transposed(x), transposed(y), columns, rows
    if y.across == x.across == 1 and x.down == 0 and y.down == columns and columns < LANES and rows >= MIN_DOUBLED_ROWS:
        repeat_row(source, target, rows, columns)
    elif y.across == x.across == 1 and columns == 2 and x.down % 2 == y.down % 2 == 0 and x.down + y.down != 4:
        copy_one_by_one(Grid(x.data, 0, x.down // 2), Grid(y.data, 0, y.down // 2), 1, rows, 8)
    elif y.across == 1 and x.across == 1:
        if x.down == columns and y.down == columns:
            rows, columns = 1, rows * columns
        for row in range(rows):
            copy_floats(source + row * x.down, target + row * y.down, columns)
    elif y.across == x.down == 1 and x.across == 0 and y.down == columns and columns in (2, 4) and rows >= LANES:
        repeat_floats(source, target, rows, columns)
    elif y.across == 1 and x.across == 0:
        for row in range(rows):
            fill_floats(target + row * y.down, source[row * x.down], columns)
    elif y.across == 1 and x.across == 2 and columns >= LANES:
        for row in range(rows):
            unzip_floats(source + row * x.down, target + row * y.down, columns, 2)
    elif WIDE and y.across == 1 and x.across == 3 and columns >= LANES:
        for row in range(rows):
            unzip_floats(source + row * x.down, target + row * y.down, columns, 3)
    elif y.across == 1 and x.down == 1 and min(rows, columns) >= SQUARE:
        transpose_floats(x, y, rows, columns)
    elif y.across == 1 and x.down == 1 and rows in (3, 4) and x.across > 0:
        done = split_pixels(source, x.across, target, y.down, rows, columns)
        x.data, y.data = <char*>(source + done * x.across), <char*>(target + done)
        copy_one_by_one(x, y, rows, columns - done, 4)
    elif y.across == 1 and x.down == 1 and columns == 2 and y.down == 2 and rows >= LANES:
        zip_floats(source, source + x.across, target, rows)
    else:
        copy_one_by_one(x, y, rows, columns, 4)


cdef inline bint takes_pieces(Grid x, Py_ssize_t columns) noexcept nogil:
    """Return whether rows of bytes have every other one, as after a channel shuffle, or are too short for memmove."""
    return columns >= BYTE_PIECE and (x.across == 2 or (x.across == 1 and columns < 4 * BYTE_PIECE))


cdef inline void copy_byte_pieces(Grid x, Grid y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Copy such rows. The last piece overlaps its neighbour."""
    cdef Py_ssize_t row, i
    for row in range(rows):
        i = 0
        while i < columns:
            i = min(i, columns - BYTE_PIECE)
            if x.across == 2:
                copy_every_other_byte(x.data + 2 * i, y.data + i)
            else:
                memmove(y.data + i, x.data + i, BYTE_PIECE)
            i += BYTE_PIECE
        x.data, y.data = x.data + x.down, y.data + y.down


cdef outlined copy_any_grid(Grid x, Grid y, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t row, first
    if QUICK_DOTS:  # dot.pyx copies only bytes, and this leaves the rest out.
        width = 1
    if width == 4:
        copy_grid(x, y, rows, columns)
        return
    if x.across == y.across == 1 and x.down == y.down == columns:
        rows, columns = 1, rows * columns
    if QUICK_PAIRS and width == y.across == 1 and takes_pieces(x, columns):
        copy_byte_pieces(x, y, rows, columns)
        return
    if x.across == y.across == 1 and columns >= SHORT_ROW:
        for row in range(rows):
            memmove(y.data + row * y.down * width, x.data + row * x.down * width, columns * width)
        return
    if width == y.across == 1 and x.across == 0 and columns >= SHORT_ROW:
        for row in range(rows):
            memset(y.data + row * y.down, x.data[row * x.down], columns)
        return
    if width == x.down == y.across == 1 and columns == y.down == 3 and rows >= ZIPPED_PIXELS:
        # This makes a picture channels-last.
        for row in range(ceil_div(rows, ZIPPED_PIXELS)):
            first = min(ZIPPED_PIXELS * row, rows - ZIPPED_PIXELS)
            zip_three_bytes(x.data + first, x.across, y.data + 3 * first)
        return
    if x.across == y.down == 1:
        x, y, rows, columns = transposed(x), transposed(y), columns, rows
    if width == x.down == y.across == 1 and min(rows, columns) >= BYTE_SQUARE:
        transpose_by_squares(x, y, rows, columns, 1, BYTE_SQUARE)
    else:
        copy_one_by_one(x, y, rows, columns, width)


cdef void copy_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    """Copy a plane. If its rows interleave in X, as a picture's channels do, they take turns while X is in cache."""
    cdef Grid x = grid_of(plane, X), y = grid_of(plane, Y)
    cdef Py_ssize_t width = item_size(type_of(job, Y)), left = plane.columns, count
    while left:
        count = min(left, SPLIT_PIXELS) if x.down == 1 and 1 < x.across < SQUARE else left
        copy_any_grid(x, y, plane.rows, count, width)
        x.data, y.data, left = x.data + count * x.across * width, y.data + count * y.across * width, left - count


cdef void shuffle_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    """Shuffle the channels of two groups. Each element of the plane is a run of pairs to zip."""
    cdef Py_ssize_t count = axis_length(job, Y), apart = stride_of(job, X, job.walked_axes + 1), row, column
    cdef bint has_bytes = item_size(type_of(job, Y)) == 1
    cdef const char* x
    cdef char* y
    for row in range(plane.rows):
        x, y = element_of(job, plane, X, row, 0), element_of(job, plane, Y, row, 0)
        for column in range(plane.columns if has_bytes else 0):
            zip_bytes(x, x + apart, y, count)
            x, y = x + plane.across[<int>X], y + plane.across[<int>Y]
        for column in range(0 if has_bytes else plane.columns):
            zip_floats(<const float*>x, <const float*>x + apart, <float*>y, count)
            x, y = x + plane.across[<int>X] * sizeof(float), y + plane.across[<int>Y] * sizeof(float)


cdef void copy(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, copy_plane if job.walked_axes == job.step.operands[Y].rank else shuffle_plane)


cdef void prepare_copy(Job* job) noexcept nogil:
    cdef const Tensor* y = &job.step.operands[Y]
    cdef int last = y.rank - 1
    cdef Py_ssize_t least_pairs = 4 if item_size(y.type) == 1 else LANES
    cdef bint shuffles = (y.rank >= (4 if job.chained else 2) and item_size(y.type) in (1, 4)
                          and y.shape[last] == 2 and least_pairs <= y.shape[last - 1] <= MAX_SHUFFLED_PAIRS
                          and y.strides[last] == 1 and y.strides[last - 1] == 2 and stride_of(job, X, last - 1) == 1)
    job.kernel = copy
    job.cycles = element_count(job, Y) / 3
    prepare_walk(job, 2 if shuffles else 0)
