# Under AddressSanitizer, a step that runs on one thread may touch only its own operands and its own scratch.
# In any other build this compiles to nothing.

# needs core: jobs, limits, run, sizes, steps

from libc.stdint cimport int64_t


cdef extern from * nogil:
    """
    #if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
    #if __has_feature(address_sanitizer)
    #define __SANITIZE_ADDRESS__ 1
    #endif
    #endif
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define SANITIZING 1
    #define forbid __asan_poison_memory_region
    #define allow __asan_unpoison_memory_region
    #else
    #define SANITIZING 0
    #define forbid(start, size) (void)0
    #define allow(start, size) (void)0
    #endif
    """
    enum: SANITIZING
    void forbid(const char* start, size_t size)
    void allow(const char* start, size_t size)


cdef void allow_operand(const char* arena, const Tensor* tensor) noexcept nogil:
    cdef int64_t low = 0, high = 1, reach
    cdef int axis
    for axis in range(tensor.rank):
        if tensor.shape[axis] == 0:
            return
        reach = (tensor.shape[axis] - 1) * tensor.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    allow(arena + tensor.offset + low * item_size(tensor.type), (high - low) * item_size(tensor.type))


cdef void confine(const Run* run, const Job* job, Py_ssize_t count) noexcept nogil:
    """Allow only the memory of so many jobs from this one on."""
    cdef const char* arena = run.spaces[<int>S_ARENA]
    cdef Py_ssize_t i, operand
    forbid(arena, run.schedule.arena_bytes)
    allow(scratch_of(run, job, 0), job.scratch_bytes)
    for i in range(count):
        if job[i].step.kind in (K_GATHER, K_SCATTER, K_LOOKUP):  # Their indices decide what they touch.
            allow(arena, job[i].step.arena_bytes)
            continue
        for operand in range(MAX_OPERANDS):
            if job[i].step.operands[operand].space == S_ARENA:
                allow_operand(arena, &job[i].step.operands[operand])


cdef void end_confinement(const Run* run) noexcept nogil:
    allow(run.spaces[<int>S_ARENA], context_bytes(run.schedule))
