from libc.stdint cimport int64_t, uint64_t


cdef extern from "port/platform.h" nogil:
    ctypedef int (*JobPreparer)(void* job) noexcept nogil
    const char* KERNEL_SET_NAMES
    const char* kernel_set(const char* wanted, JobPreparer* prepare)

    Py_ssize_t atomic_read(Py_ssize_t*)
    void atomic_write(Py_ssize_t*, Py_ssize_t)
    Py_ssize_t atomic_add(Py_ssize_t*, Py_ssize_t)  # returns the sum
    bint atomic_swap_if(Py_ssize_t*, Py_ssize_t expected, Py_ssize_t value)
    void relax_cpu()
    void yield_cpu()
    int64_t nanoseconds()
    int current_core()
    bint leave_core(int core)

    enum:
        HAS_ATOMICS
        HAS_OPENMP
        KERNEL_FLOAT_STATE
        FLUSH_DENORMALS
    uint64_t float_state()
    void set_float_state(uint64_t)
    int cores_if_bound()
    void trim_heap()


cdef extern from "port/openmp.h" nogil:
    int reserve_team(int wanted)
    void* own_pool()
    void join_team(void* callers_pool)
    void dismiss_workers()
