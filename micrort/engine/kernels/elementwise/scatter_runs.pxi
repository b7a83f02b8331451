# Lends the scatter of index.pxi, which has no vectors of its own, a way to update long runs.

# needs core: elements, jobs, sizes, steps
# needs kernels/support: operands
# needs kernels/elementwise: apply, integer_functions


cdef void update_run(const Job* job, const Task* run) noexcept nogil:
    cdef int function = job.step.options.index.function
    if type_of(job, Y) == T_FLOAT32:
        combine(function, <float*>run.data[Y], <float*>run.data[X], <float*>run.data[Y], run.columns.stop)
    else:
        combine_integers(function, type_of(job, Y), run.data[Y], run.data[X], run.data[Y], run.columns.stop)


cdef inline void lend_to_scatter(Job* job) noexcept nogil:
    cdef int type = type_of(job, Y)
    cdef bint has_lanes = type == T_FLOAT32 or not (is_floating(type) or type == T_BOOL)
    if has_lanes and job.step.options.index.function != F_IDENTITY:
        job.delegate = update_run
