# Blocks of any type to dense float32, and back.

# needs core: elements, sizes
# needs kernels/support: scalars
# needs kernels/movement: copy

from libc.stdint cimport int32_t, uint8_t, uint16_t

from micrort.engine.simd.simd cimport *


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


cdef void widen_bytes(Grid x, float zero, float* y, Py_ssize_t y_stride, Py_ssize_t rows,
                      Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t row, column
    if x.across == 1 and x.down == y_stride == columns:
        rows, columns = 1, rows * columns
    if x.across == 1 and columns >= LANES:
        widen_rows(x, T_UINT8, zero, y, y_stride, rows, columns)
        return
    for row in range(rows):
        for column in range(columns):
            y[row * y_stride + column] = <uint8_t>x.data[row * x.down + column * x.across] - zero


cdef void widen_block(Grid x, int type, float* y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef bint dense = x.across == 1 and columns >= LANES
    if type == T_FLOAT32: copy_grid(x, Grid(<char*>y, columns, 1), rows, columns)
    elif type == T_UINT8: widen_bytes(x, 0, y, columns, rows, columns)
    elif type == T_INT32 and dense: widen_rows(x, T_INT32, 0, y, columns, rows, columns)
    elif type == T_FLOAT16 and dense: widen_rows(x, T_FLOAT16, 0, y, columns, rows, columns)
    elif type == T_BFLOAT16 and dense: widen_rows(x, T_BFLOAT16, 0, y, columns, rows, columns)
    else:
        for row in range(rows):
            for column in range(columns):
                y[column] = read_float(x.data + (row * x.down + column * x.across) * item_size(type), type)
            y += columns


cdef void floats_to_bytes(const float* x, Grid y, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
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


cdef void floats_to_block(const float* x, Grid y, int type, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t row, column
    if type == T_FLOAT32:
        copy_grid(Grid(<char*>x, columns, 1), y, rows, columns)
        return
    for row in range(rows):
        for column in range(columns):
            write_float(y.data + (row * y.down + column * y.across) * item_size(type), type, x[row * columns + column])
