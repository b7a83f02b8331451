# The rules for steps that select by the data.

# needs core: elements, steps
# needs validator: file, operands

cdef enum:
    SCRATCH_PER_CANDIDATE = 64  # bytes that a kernel may keep for each row or box that it ranks


cdef void check_nonzero(Check* c) noexcept nogil:
    takes(c, "nonzero", 0)
    shaped(c, X, T_BOOL, DENSE | MAY_BE_EMPTY, ANY)
    if present(c, EXTENTS):
        shaped(c, Y, T_INT64, 0, ANY, ANY)
        shaped(c, EXTENTS, T_INT64, DENSE, size(c, Y, 0))
    else:
        shaped(c, Y, T_INT64, 0, 1)


cdef void check_sort(Check* c) noexcept nogil:
    takes(c, "sort", 0)
    shaped(c, Y, T_INT64, DENSE, 2, ANY)
    shaped(c, X, ANY_TYPE, DENSE | MAY_BE_EMPTY, size(c, Y, 1), ANY)
    limit(c, size(c, Y, 1) * SCRATCH_PER_CANDIDATE, largest_bytes())


cdef void check_suppress(Check* c) noexcept nogil:
    takes(c, "suppress", sizeof(SuppressOptions))
    knows_options(c, is_flag(c.step.options.suppress.centered))
    shaped(c, Y, T_INT32, DENSE, ANY, ANY, ANY)
    like_y(c, FILLED, T_BOOL, DENSE | WRITTEN)
    like_y(c, X, T_FLOAT32, 0, True)
    shaped(c, BOXES, T_FLOAT32, 0, size(c, Y, 0), size(c, X, 2), 4)
    shaped(c, MAX_COUNT, T_INT64, 0, 1)
    shaped(c, THRESHOLDS, T_FLOAT32, DENSE, ANY)
    need(c, size(c, Y, 2) <= size(c, X, 2), "has more places than boxes")
    limit(c, size(c, X, 2) * SCRATCH_PER_CANDIDATE, largest_bytes())
