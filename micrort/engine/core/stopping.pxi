# How a run is stopped part way.
#
# Each thread counts down the rough cost of its work, and asks whether to stop whenever that runs out, so a small run
# never asks. Between two questions lies at most one call of a kernel, and a long call is cut into pieces along the axes
# that threads divide, which changes no bits. A kernel whose work can't be cut that way calls `must_stop` itself.

# needs core: jobs, run

from libc.stdint cimport uint64_t

from micrort.engine.port.amx cimport *
from micrort.engine.port.platform cimport *


cdef enum:
    CHECK_CYCLES = 200000     # between two questions
    CALL_CYCLES = 100         # the least that a call of a kernel costs
    PIECE_CYCLES = 100000000  # some hundredths of a second, beside which the work that a cut repeats is nothing


cdef bint check_for_stop(Worker* worker) noexcept nogil:
    """Return whether the run must stop. Once it has said so, `must_stop` always asks again."""
    cdef Run* run = <Run*>worker.run
    cdef uint64_t state
    if run.state and atomic_read(run.state) == STOP_ASKED:
        atomic_write(&run.stopped, True)
    if worker.index == 0 and run.wants_stop and not atomic_read(&run.stopped):
        state = float_state()
        set_float_state(worker.callers_float_state)
        return_amx(worker.amx)  # A signal's handler may use it too.
        if run.wants_stop(run.watcher):
            atomic_write(&run.stopped, True)
        set_float_state(state)
    worker.stopped = atomic_read(&run.stopped)
    worker.cycles_to_check = 0 if worker.stopped else CHECK_CYCLES
    return worker.stopped


cdef inline double cycles_of(const Job* job, const Task* task) noexcept nogil:
    return job.cell_cycles * (task.rows.stop - task.rows.start) * (task.columns.stop - task.columns.start)


cdef Py_ssize_t middle_of(Span span, Py_ssize_t grain) noexcept nogil:
    """Return a multiple of the grain that cuts the span about in half, or 0 if none lies inside it."""
    cdef Py_ssize_t first = span.start // grain, last = (span.stop - 1) // grain
    return (first + (last - first + 1) // 2) * grain if first < last else 0


cdef void call_in_pieces(Run* run, const Job* job, Task* task) noexcept nogil:
    """Call the kernel on the task, or on each half of a long one, unless the run must stop."""
    cdef double cycles = cycles_of(job, task)
    cdef Py_ssize_t row = 0, column = 0
    if cycles > PIECE_CYCLES and not job.stops_itself and not task.worker.stopped:
        row, column = middle_of(task.rows, job.rows.grain), middle_of(task.columns, job.columns.grain)
    if not row and not column:
        if not must_stop(task, CALL_CYCLES + cycles):
            call_kernel(run, job, task)
        return
    cdef bint cuts_columns = column and (job.columns_first or not row)
    cdef Span* span = &task.columns if cuts_columns else &task.rows
    cdef Span whole = span[0]
    cdef Py_ssize_t middle = column if cuts_columns else row
    span[0] = Span(whole.start, middle)
    call_in_pieces(run, job, task)
    span[0] = Span(middle, whole.stop)
    call_in_pieces(run, job, task)
    span[0] = whole
