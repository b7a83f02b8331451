# Blocks of any type to dense float32 and back, and from one type to another.

# needs core: elements, sizes
# needs kernels/support: lanes, scalars
# needs kernels/movement: copy

from libc.stdint cimport int32_t, uint8_t, uint16_t

from micrort.engine.simd.simd cimport *


cdef enum:
    GATHERED_BYTES = 256  # that are made dense at a time, so that vectors can widen them


cdef inline void convert_rows(Grid x, int source, Grid y, int target, Py_ssize_t rows,
                              Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t x_step = x.across * item_size(source), y_step = y.across * item_size(target), row, column
    cdef const char* element
    cdef char* place
    for row in range(rows):
        element, place = x.data + row * x.down * item_size(source), y.data + row * y.down * item_size(target)
        for column in range(columns):
            if is_floating(source) or is_floating(target):
                write_float(place + column * y_step, target, read_float(element + column * x_step, source))
            else:
                write_integer(place + column * y_step, target, read_integer(element + column * x_step, source))


cdef outlined convert_grid(Grid x, int source, Grid y, int target, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Cast between integers, or to or from float32, one by one. The pairs that models use have loops of their own."""
    if source == target:
        copy_any_grid(x, y, rows, columns, item_size(source))
        return
    if columns < min(rows, SHORT_ROW):
        x, y, rows, columns = transposed(x), transposed(y), columns, rows
    if source == T_INT64 and target == T_BOOL: convert_rows(x, T_INT64, y, T_BOOL, rows, columns)
    elif source == T_INT64 and target == T_INT32: convert_rows(x, T_INT64, y, T_INT32, rows, columns)
    elif source == T_INT64 and target == T_FLOAT32: convert_rows(x, T_INT64, y, T_FLOAT32, rows, columns)
    elif source == T_INT32 and target == T_BOOL: convert_rows(x, T_INT32, y, T_BOOL, rows, columns)
    elif source == T_INT32 and target == T_UINT16: convert_rows(x, T_INT32, y, T_UINT16, rows, columns)
    elif source == T_INT32 and target == T_INT64: convert_rows(x, T_INT32, y, T_INT64, rows, columns)
    elif source == T_UINT8 and target == T_INT32: convert_rows(x, T_UINT8, y, T_INT32, rows, columns)
    elif source == T_UINT8 and target == T_INT64: convert_rows(x, T_UINT8, y, T_INT64, rows, columns)
    elif source == T_BOOL and target == T_INT32: convert_rows(x, T_BOOL, y, T_INT32, rows, columns)
    elif source == T_BOOL and target == T_INT64: convert_rows(x, T_BOOL, y, T_INT64, rows, columns)
    elif source == T_INT16 and target == T_FLOAT32: convert_rows(x, T_INT16, y, T_FLOAT32, rows, columns)
    elif source == T_FLOAT32 and target == T_INT64: convert_rows(x, T_FLOAT32, y, T_INT64, rows, columns)
    else: convert_rows(x, source, y, target, rows, columns)


cdef inline vec vload_as_floats(const char* x, int type) noexcept nogil:
    if type == T_UINT8:
        return vfrom_ints(iload_bytes(<const uint8_t*>x))
    if type == T_INT32:
        return vfrom_ints(iload(<const int32_t*>x))
    return vload_float16(<const uint16_t*>x) if type == T_FLOAT16 else vload_bfloat16(<const uint16_t*>x)


cdef inline void widen_vec(const char* x, int type, vec zero, float* y, Py_ssize_t i) noexcept nogil:
    cdef vec value = vload_as_floats(x + i * item_size(type), type)
    vstore(y + i, vsub(value, zero) if type == T_UINT8 else value)


cdef inline void widen_rows(Grid x, int type, float zero, float* y, Py_ssize_t y_stride, Py_ssize_t rows,
                            Py_ssize_t columns) noexcept nogil:
    """Convert dense rows that are at least a vector long. Pass a constant `type`; `zero` is taken off bytes."""
    cdef Py_ssize_t whole = columns - columns % (2 * LANES), i
    cdef const float* stop = y + rows * y_stride
    while y < stop:
        i = 0
        while i < whole:
            widen_vec(x.data, type, vsplat(zero), y, i)
            widen_vec(x.data, type, vsplat(zero), y, i + LANES)
            i += 2 * LANES
        if i < columns:
            widen_vec(x.data, type, vsplat(zero), y, min(i, columns - LANES))
            widen_vec(x.data, type, vsplat(zero), y, columns - LANES)
        x.data, y = x.data + x.down * item_size(type), y + y_stride


cdef outlined widen_dense_bytes(const char* x, Py_ssize_t x_stride, float zero, float* y, Py_ssize_t y_stride,
                                Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    widen_rows(Grid(<char*>x, x_stride, 1), T_UINT8, zero, y, y_stride, rows, columns)


cdef outlined widen_bytes(Grid x, float zero, float* y, Py_ssize_t y_stride, Py_ssize_t rows,
                          Py_ssize_t columns) noexcept nogil:
    cdef char gathered[GATHERED_BYTES]
    cdef float span[3 * GATHERED_BYTES]
    cdef Grid part = Grid(NULL, 0, x.across)
    cdef Py_ssize_t row, column, count
    if x.across == 1 and x.down == y_stride == columns:
        rows, columns = 1, rows * columns
    if x.across == 1 and columns >= LANES:
        widen_dense_bytes(x.data, x.down, zero, y, y_stride, rows, columns)
        return
    for row in range(rows):
        column = 0
        while columns - column >= LANES:
            count = min(columns - column, GATHERED_BYTES)
            part.data = x.data + row * x.down + column * x.across
            if WIDE and x.across == 3:  # A picture's channel, for which it is quicker to widen all three.
                widen_dense_bytes(part.data, 0, zero, span, 3 * count, 1, 3 * count - 2)
                unzip_floats(span, y + row * y_stride + column, count, 3)
            else:
                copy_one_by_one(part, Grid(&gathered[0], 0, 1), 1, count, 1)
                widen_dense_bytes(gathered, 0, zero, y + row * y_stride + column, count, 1, count)
            column += count
        while column < columns:
            y[row * y_stride + column] = <uint8_t>x.data[row * x.down + column * x.across] - zero
            column += 1


cdef void widen_other_bytes(Grid x, int type, float* y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Widen int8, or make each boolean 0 or 1, whatever its byte holds."""
    cdef Py_ssize_t count = rows * columns, i = 0
    cdef vec value
    widen_bytes(x, 0, y, columns, rows, columns)
    while i < count:
        value = load_some(y + i, count - i)
        if type == T_BOOL:
            value = vmin(value, vsplat(1))
        else:
            value = vselect(vless(value, vsplat(128)), value, vsub(value, vsplat(256)))
        store_some(y + i, value, count - i)
        i += LANES


cdef outlined widen_block(Grid x, int type, float* y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    if x.across == 1 and x.down == columns:
        rows, columns = 1, rows * columns
    cdef bint dense = x.across == 1 and columns >= LANES
    if type == T_FLOAT32: copy_grid(x, Grid(<char*>y, columns, 1), rows, columns)
    elif type == T_UINT8: widen_bytes(x, 0, y, columns, rows, columns)
    elif type in (T_BOOL, T_INT8): widen_other_bytes(x, type, y, rows, columns)
    elif type == T_INT32 and dense: widen_rows(x, T_INT32, 0, y, columns, rows, columns)
    elif type == T_FLOAT16 and dense: widen_rows(x, T_FLOAT16, 0, y, columns, rows, columns)
    elif type == T_BFLOAT16 and dense: widen_rows(x, T_BFLOAT16, 0, y, columns, rows, columns)
    else: convert_grid(x, type, Grid(<char*>y, columns, 1), T_FLOAT32, rows, columns)


cdef outlined floats_to_bytes(const float* x, Grid y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Store floats that are whole numbers in 0 … 255 as bytes."""
    cdef Py_ssize_t row, i
    cdef uint8_t* target
    if y.across == 1 and y.down == columns:
        rows, columns = 1, rows * columns
    for row in range(rows):
        target, i = <uint8_t*>y.data + row * y.down, 0
        while y.across == 1 and i + 2 * LANES <= columns:
            istore_byte_pair(target + i, ifrom_floats(vload(x + i)), ifrom_floats(vload(x + i + LANES)))
            i += 2 * LANES
        while i < columns:
            target[i * y.across] = <uint8_t>x[i]
            i += 1
        x += columns


cdef outlined round_to_bytes(float* x, float zero, Grid y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Store floats as the nearest bytes. A tie goes to an even distance from `zero`. This overwrites them."""
    cdef Py_ssize_t count = rows * columns, i = 0
    cdef vec rounded
    while i < count:
        rounded = vadd(vround(vsub(load_some(x + i, count - i), vsplat(zero))), vsplat(zero))
        store_some(x + i, vmin(vmax(rounded, vsplat(0)), vsplat(255)), count - i)
        i += LANES
    floats_to_bytes(x, y, rows, columns)


cdef inline vec whole_part(vec x) noexcept nogil:
    """Round towards zero."""
    cdef vec nearest = vround(x), inwards = vselect(vless(x, vsplat(0)), vsplat(1), vsplat(-1))
    return vselect(vless(vabs(x), vabs(nearest)), vadd(nearest, inwards), nearest)


cdef inline vec wrapped(vec x, float low, float count) noexcept nogil:
    """Round towards zero, and wrap into so many numbers from `low` on, as an int64 would. NaN and infinity give 0."""
    x = whole_part(x)
    x = vfma(vround(vmul(x, vsplat(1 / count))), vsplat(-count), x)
    x = vselect(vless(x, vsplat(low)), vadd(x, vsplat(count)), x)
    x = vselect(vequal(x, vsplat(low + count)), vsplat(low), x)
    return vselect(vequal(x, x), x, vsplat(0))


cdef inline vec float16_bits(vec x) noexcept nogil:
    """Return what `to_float16` does, as numbers."""
    cdef vec size = vmin(vsplat(65536), vabs(x))
    cdef ivec bits = ifrom_bits(size), is_odd = iand(ishift_right(bits, 13), isplat(1))
    cdef vec half = vfrom_ints(ishift_right(iadd(iadd(bits, is_odd), isplat(0xfff - (112 << 23))), 13))
    half = vselect(vless(size, vsplat(2.0 ** -14)), vround(vmul(size, vsplat(2.0 ** 24))), half)
    half = vselect(vequal(x, x), half, vsplat(0x7e00))
    return vfma(vfrom_ints(ishift_right(ifrom_bits(x), 31)), vsplat(0x8000), half)


cdef inline bint small_floats_to_integers(const float* x, float* y, int type, Py_ssize_t count) noexcept nogil:
    """Store at least a vector of floats as int32, or by halves as int64. Return whether all fit in 32 bits."""
    cdef float low[LANES]
    cdef vec whole, high, misses = vsplat(0)
    cdef mask is_small
    cdef Py_ssize_t done = 0, i
    while done < count:
        i = min(done, count - LANES)
        is_small = vless(vabs(vload(x + i)), vsplat(2.0 ** 31))
        whole, misses = whole_part(vselect(is_small, vload(x + i), vsplat(0))), vselect(is_small, misses, vsplat(1))
        if done == 0 and vsum(misses):
            return False
        if type == T_INT32:
            istore(<int32_t*>y + i, ifrom_floats(whole))
        else:
            istore(<int32_t*>low, ifrom_floats(whole))
            high = vselect(vless(whole, vsplat(0)), vsplat(from_bits(0xffffffffU)), vsplat(0))
            vstore(y + 2 * i, vzip_low(vload(low), high))
            vstore(y + 2 * i + LANES, vzip_high(vload(low), high))
        done += LANES
    return vsum(misses) == 0


cdef outlined floats_to_block(float* x, Grid y, int type, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Store dense floats as any type. They may be written over, and so may the rest of their last vector."""
    cdef Grid source = Grid(<char*>x, columns, 1)
    cdef Py_ssize_t i = 0
    cdef vec value
    cdef bint is_one_run = y.across == 1 and (rows == 1 or y.down == columns) and rows * columns >= LANES
    if LANES >= 8 and type in (T_INT32, T_INT64) and is_one_run:
        if small_floats_to_integers(x, <float*>y.data, type, rows * columns):
            return
    while i < rows * columns and type in (T_BOOL, T_INT8, T_UINT8, T_INT32, T_FLOAT16):
        value = load_some(x + i, rows * columns - i)
        if type == T_BOOL:
            vstore(x + i, vselect(vequal(value, vsplat(0)), vsplat(0), vsplat(1)))
        elif type in (T_INT8, T_UINT8):
            vstore(x + i, wrapped(value, 0, 256))
        else:
            value = float16_bits(value) if type == T_FLOAT16 else wrapped(value, -2.0 ** 31, 2.0 ** 32)
            istore(<int32_t*>x + i, ifrom_floats(value))
        i += LANES
    if item_size(type) == 1: floats_to_bytes(x, y, rows, columns)
    elif type == T_FLOAT16: convert_grid(source, T_INT32, y, T_UINT16, rows, columns)
    else: convert_grid(source, T_INT32 if type == T_INT32 else T_FLOAT32, y, type, rows, columns)
