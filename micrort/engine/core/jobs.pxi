# A job is a step together with the engine's choices for this CPU and thread count. None of it is saved.

# needs core: limits, steps

from libc.stdint cimport uint64_t

from micrort.engine.port.amx cimport *


cdef struct Job
cdef struct Task
cdef struct Worker

ctypedef void (*Kernel)(const Job*, const Task*) noexcept nogil


cdef struct Span:
    Py_ssize_t start
    Py_ssize_t stop


ctypedef Span (*Reach)(const Job*, Span) noexcept nogil


cdef struct Axis:
    # One way to divide a job's work.
    Py_ssize_t extent
    Py_ssize_t grain  # parts start at multiples of this
    Py_ssize_t parts


cdef struct Ring:
    Py_ssize_t offset  # in the thread's scratch
    Py_ssize_t rows


cdef struct Job:
    Step step
    const char* tables
    bint chained
    bint measures_lean  # It is prepared as a lean build would prepare it, to find the memory for that, and never run.

    # Set by the kernel's `prepare`.
    Kernel kernel
    Kernel delegate           # to which that hands a part of its work, or NULL
    void (*multiply_rounded)(const Job*, const Task*, void* product) noexcept nogil  # in 16 bits, or NULL
    Reach reach               # the rows of X behind some rows of Y; NULL if they are the same
    Axis samples, rows, columns
    bint flushes              # denormals count as zero, which is safe only in sums of products
    double cycles             # a rough cost, which decides how finely to divide
    bint columns_first        # dividing the rows would make every thread read all the weights
    bint coarse               # each further part repeats work, so take one per thread
    bint stops_itself         # it calls must_stop, so a long task needn't be cut
    bint only_saturates       # see requantize.pxi
    int amx_quads             # the depth of each step of a product on AMX, or 0 to multiply on vectors
    Py_ssize_t i8mm_scratch   # where a product on i8mm keeps its weights in scratch, or 0 to take dot products
    Py_ssize_t scratch_bytes
    Py_ssize_t depth          # of a convolution's product
    Py_ssize_t word_offset    # in scratch, of an integer convolution's widened inputs
    Py_ssize_t walked_axes    # see walk.pxi
    Py_ssize_t block_rows, block_columns  # what the kernel takes at a time, in its own units

    # Set by the scheduler.
    Py_ssize_t tasks
    double cell_cycles        # the cost of one column of one row of one sample
    Ring rings[MAX_OPERANDS]


cdef enum Fault:
    # What a kernel can find wrong with its input.
    NO_FAULT
    BAD_INDEX
    ZERO_DIVISOR


cdef struct Worker:
    # One thread in one run. See stopping.pxi.
    void* run
    Py_ssize_t index
    uint64_t callers_float_state
    AmxLoan* amx
    bint (*check_for_stop)(Worker*) noexcept nogil
    double cycles_to_check
    bint stopped
    bint flushes  # whether denormals count as zero at present


cdef struct FrameStrides:
    # How the frames of one run lie, if their rows have padding.
    const size_t* rows  # for each input, the bytes from row to row, or 0 if it is dense; or NULL
    bint are_halved     # I420's rows of chroma are evenly spaced, as a camera's are, and not side by side in pairs


cdef struct Task:
    # One part of a job, with its operands found.
    char* data[MAX_OPERANDS]
    char* scratch
    Py_ssize_t sample
    Span rows, columns
    Fault* fault
    Worker* worker
    const FrameStrides* strides


cdef inline bint must_stop(const Task* task, double cycles) noexcept nogil:
    """Count work of about this cost, and return whether to give up the task. Its result is then never read."""
    task.worker.cycles_to_check -= cycles
    return task.worker.cycles_to_check <= 0 and task.worker.check_for_stop(task.worker)


cdef struct Plane:
    # Two axes of every operand; strides are in elements.
    char* data[MAX_OPERANDS]
    Py_ssize_t down[MAX_OPERANDS]
    Py_ssize_t across[MAX_OPERANDS]
    Py_ssize_t rows, columns


ctypedef void (*PlaneKernel)(const Job*, const Task*, const Plane*) noexcept nogil
