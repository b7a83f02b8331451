# What all of the C interface shares: the types of micrort.h, and the checks on what a caller hands over.

# needs core: limits, run
# needs validator: file, flow, operands, problems

from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memcpy, memset

from micrort.engine.port.platform cimport *
from micrort.engine.port.sets cimport *


cdef extern from *:
    const char* MICRORT_VERSION  # which the build defines


cdef extern from "micrort.h" nogil:
    enum:
        MICRORT_MAX_THREADS
        MICRORT_SKIP_WEIGHT_CHECKSUM
    ctypedef int32_t micrort_status
    ctypedef struct micrort_model
    ctypedef struct micrort_context
    ctypedef struct micrort_error:
        size_t size
        char message[256]
    ctypedef struct micrort_open_options:
        size_t flags, max_tensor_bytes
        const char* isa
    ctypedef struct micrort_tensor_info:
        size_t size, rank, bytes
        const char* name
        const int64_t* shape
        int32_t type, zero_point
        double scale
    ctypedef void (*micrort_worker)(void*, size_t) noexcept nogil
    ctypedef void (*micrort_dispatch)(void*, micrort_worker, void*, size_t) noexcept nogil
    ctypedef struct micrort_context_options:
        size_t threads
        micrort_dispatch dispatch
        void* user
    ctypedef struct micrort_shape
    ctypedef struct micrort_input:
        const void* data
        size_t bytes
    ctypedef struct micrort_output:
        void* data
        size_t bytes


cdef enum:
    MAX_STRUCT_BYTES = 4096  # a size field beyond this was never set


cdef struct Model:
    # Its jobs follow it, divided for one thread.
    Sections sections
    Schedule schedule
    const char* isa
    Bytes file, memory
    JobPreparer prepare
    double max_tensor_bytes
    Flow flow  # if the file has one
    bint has_free_sizes


cdef struct Context:
    # It is followed by the spaces, by its own division of the jobs if it has several threads, and by a run's memory.
    # For a model with a flow, it is followed by that one's state alone.
    const Model* model
    Schedule schedule
    micrort_context_options options
    Bytes memory
    char** spaces
    char* run_memory
    Py_ssize_t state  # a RunState
    bint is_paused, has_results  # of a flow
    Randomness generator


cdef inline bint has_flow(const Model* model) noexcept nogil:
    return not MICRORT_TRUSTED and model.sections.flow.data != NULL  # A flow's plans depend on data, and are checked.


cdef micrort_status report(const Problem* problem, micrort_error* error) noexcept nogil:
    if problem.status and error and error.size >= sizeof(error.size) + sizeof(error.message):
        memcpy(error.message, problem.message, problem.length + 1)
    return problem.status


cdef bint misuse(Problem* problem, const char* text) noexcept nogil:
    return fail(problem, MICRORT_BAD_ARGUMENT, text)


cdef inline bint is_struct_size(size_t size) noexcept nogil:
    return sizeof(size_t) <= size <= MAX_STRUCT_BYTES and size % sizeof(size_t) == 0


cdef bint read_options(const void* given, void* own, size_t own_size, Problem* problem) noexcept nogil:
    """Copy a caller's struct, which may be shorter or longer than this version's. Fields that either lacks are zero."""
    cdef size_t given_size = (<const size_t*>given)[0] if given else 0
    memset(own, 0, own_size)
    if not given:
        return True
    if not is_struct_size(given_size):
        return misuse(problem, "the options' size field is not set")
    if given_size > own_size and not all_zero(given, own_size, given_size):
        return fail(problem, MICRORT_UNSUPPORTED, "the options use a field that this version lacks")
    memcpy(own, given, min(given_size, own_size))
    return True


cdef bint overlap(Bytes a, Bytes b) noexcept nogil:
    cdef uintptr_t start = <uintptr_t>a.data, other = <uintptr_t>b.data
    return a.size and b.size and (start - other < b.size or other - start < a.size)


cdef char* aligned_in(Bytes memory, size_t needed, Problem* problem) noexcept nogil:
    if not memory.data or memory.size < needed:
        fail(problem, MICRORT_BAD_ARGUMENT, "the memory has # bytes, but # are needed", NULL,
             memory.size if memory.data else 0, needed)
        return NULL
    return <char*>memory.data + (ALIGNMENT - <uintptr_t>memory.data % ALIGNMENT) % ALIGNMENT


cdef public const char* micrort_version() noexcept nogil:
    return MICRORT_VERSION
