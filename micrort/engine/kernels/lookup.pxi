# Any function from bytes to bytes, by its table.

cdef void lookup_plane(const Job* job, const Task* task, const Plane* plane) noexcept nogil:
    cdef const uint8_t* table = <const uint8_t*>task.data[TABLE]
    cdef const uint8_t* x
    cdef uint8_t* y
    cdef Py_ssize_t x_stride = plane.across[X], y_stride = plane.across[Y], columns = plane.columns, row, column
    for row in range(plane.rows):
        x, y = <uint8_t*>plane.data[X] + row * plane.down[X], <uint8_t*>plane.data[Y] + row * plane.down[Y]
        for column in range(columns):
            y[column * y_stride] = table[x[column * x_stride]]


cdef void lookup(const Job* job, const Task* task) noexcept nogil:
    walk(job, task, lookup_plane)


cdef void prepare_lookup(Job* job) noexcept nogil:
    job.kernel, job.cycles = lookup, element_count(job, Y)
    prepare_walk(job, 0)
