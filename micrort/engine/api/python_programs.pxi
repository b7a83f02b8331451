# A plan that the engine has taken, as Python runs it. A small model takes a few microseconds, so each object counts.

# needs core: jobs, run, schedule, steps
# needs validator: file, problems
# needs api: load, python_arrays, python_outlines, python_random, python_workloads, signals

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

from micrort.engine.port.platform cimport *


cdef enum:
    FEW_SPACES = 32  # whose addresses a run keeps on the stack


@cython.final
cdef class Pool:
    """Idle contexts. The first lies outside the list, which would be resized twice in each run."""

    cdef cnp.ndarray first
    cdef list others

    def __init__(self):
        self.others = []

    def __len__(self):
        return (self.first is not None) + len(self.others)

    def clear(self):
        self.first, self.others = None, []

    cdef cnp.ndarray take(self):
        """Return a context, or None."""
        context, self.first = self.first, None
        return self.others.pop() if context is None and self.others else context

    cdef give_back(self, cnp.ndarray context):
        if self.first is None:
            self.first = context
        else:
            self.others.append(context)


cdef struct PortShape:
    int rank
    cnp.npy_intp* shape


@cython.final
cdef class Program:
    """A plan that the engine has taken. Any number of threads may run it at once.

    `records` is a records.Records, and `names` and `dtypes` are those of its ports.
    `contexts` lends memory: see contexts.py.
    """

    cdef Schedule schedule
    cdef PortShape* ports
    cdef cnp.npy_intp* sizes
    cdef Sections sections
    cdef object records
    cdef tuple names, dtypes
    cdef Py_ssize_t input_count, port_count
    cdef object contexts
    cdef Pool idle
    cdef Generator generator
    cdef readonly Py_ssize_t context_bytes, single_context_bytes

    def __init__(self, records, tuple names, tuple dtypes, threads, size_t prepare, contexts, double max_tensor_bytes):
        cdef Problem problem
        self.records, self.contexts, self.idle, self.generator = records, contexts, contexts.idle, contexts.generator
        self.sections.plan, self.sections.ports = bytes_of(records.plan), bytes_of(records.ports)
        self.sections.tables, self.sections.weights = bytes_of(records.tables), bytes_of(records.weights)
        start_problem(&problem)
        if count_steps(self.sections.plan, &self.schedule.count, &problem):
            self.schedule.jobs = <Job*>allocate(self.schedule.count, sizeof(Job))
            take_plan(&self.sections, max_tensor_bytes, <JobPreparer>prepare, &self.schedule, &problem)
        if problem.step >= 0:
            raise StepTooLarge(step_number(&self.schedule, problem.step), problem.message[:problem.length].decode())
        if problem.status:
            raise_error(&problem)
        self.names, self.dtypes = names, dtypes
        self.describe_ports()
        self.single_context_bytes = context_bytes(&self.schedule)
        divide_jobs(&self.schedule, threads)
        self.context_bytes = context_bytes(&self.schedule)

    def __dealloc__(self):
        PyMem_Free(self.schedule.jobs)
        PyMem_Free(self.ports)
        PyMem_Free(self.sizes)

    cdef describe_ports(self):
        cdef Bytes ports = self.sections.ports
        cdef Py_ssize_t used = 0, i, axis
        self.input_count, self.port_count = input_count(ports), port_count(ports)
        for i in range(self.port_count):
            used += port_at(ports, i).rank
        self.ports = <PortShape*>allocate(self.port_count, sizeof(PortShape))
        self.sizes, used = <cnp.npy_intp*>allocate(used, sizeof(cnp.npy_intp)), 0
        for i in range(self.port_count):
            self.ports[i] = PortShape(port_at(ports, i).rank, self.sizes + used)
            for axis in range(self.ports[i].rank):
                self.sizes[used + axis] = port_shape(ports, i)[axis]
            used += self.ports[i].rank

    @property
    def threads(self):
        return self.schedule.threads

    def outline(self):
        return outline_of(&self.schedule)

    def workloads(self):
        return workloads_of(&self.schedule)

    cdef bint fits(self, Py_ssize_t port, cnp.ndarray array, bint may_be_padded):
        cdef int axis
        if not (cnp.PyArray_ISCARRAY_RO(array) or (may_be_padded and padded_stride(array))):
            return False
        if cnp.PyArray_NDIM(array) != self.ports[port].rank:
            return False
        for axis in range(self.ports[port].rank):
            if cnp.PyArray_DIM(array, axis) != self.ports[port].shape[axis]:
                return False
        return <object>cnp.PyArray_DESCR(array) is self.dtypes[port] or array.dtype == self.dtypes[port]

    cpdef dict run(self, feeds, dict out=None, list timings=None, bint is_checked=False):
        """Return the outputs by name, or None unless `feeds` is a dict of exactly the dense arrays the plan takes.

        Arrays in `out` must be writeable and overlap nothing. `timings` gets (finished at, busy) for each step.
        If the caller has checked that they are frames, inputs may have padded rows.
        """
        cdef Py_ssize_t port
        cdef bint is_input
        if type(feeds) is not dict or len(<dict>feeds) != self.input_count:
            return None
        cdef tuple arrays = PyTuple_New(self.port_count)
        cdef dict results = {}
        for port in range(self.port_count):
            name, is_input = self.names[port], port < self.input_count
            if is_input or (out is not None and name in out):
                array = (<dict>feeds).get(name) if is_input else out[name]
                if not cnp.PyArray_CheckExact(array) or not self.fits(port, <cnp.ndarray>array, is_checked & is_input):
                    return None
            else:
                array = new_array(self.ports[port].rank, self.ports[port].shape, self.dtypes[port])
            if not is_input:
                results[name] = array
            Py_INCREF(array)
            PyTuple_SET_ITEM(arrays, port, array)
        context = self.idle.take()
        if context is None or cnp.PyArray_DIM(context, 0) < self.context_bytes:
            context = None
            context = self.contexts.make(self.context_bytes)
        try:
            self.run_in(context, arrays, timings, is_checked)
        finally:
            self.idle.give_back(context)
        return results

    cdef run_in(self, cnp.ndarray context, tuple arrays, list timings, bint may_be_padded):
        cdef char* few_spaces[FEW_SPACES]
        cdef char** spaces = few_spaces
        cdef Run run
        cdef Payoff payoff = self.schedule.payoff  # Other callers may change that once the GIL is released.
        cdef Py_ssize_t i
        cdef int64_t start = 0
        if S_PORTS + self.port_count > FEW_SPACES:
            many_spaces = bytearray((S_PORTS + self.port_count) * sizeof(char*))
            spaces = <char**><char*>many_spaces
        spaces[<int>S_WEIGHTS] = <char*>self.sections.weights.data
        spaces[<int>S_TABLES] = <char*>self.sections.tables.data
        for i in range(self.port_count):
            spaces[S_PORTS + i] = cnp.PyArray_BYTES(<cnp.ndarray>arrays[i])
        start_run(&run, &self.schedule, spaces, cnp.PyArray_BYTES(context))
        run.randomness = self.generator.start_run()
        if may_be_padded:
            strides = bytearray(self.input_count * sizeof(size_t))
            run.strides.rows = <size_t*><char*>strides
            for i in range(self.input_count):
                (<size_t*>run.strides.rows)[i] = padded_stride(arrays[i])
        if timings is not None:
            clocks = bytearray(self.schedule.count * sizeof(Timing))
            run.timings, start = <Timing*><char*>clocks, nanoseconds()
        run.payoff = &payoff
        execute_for_python(&run)
        self.schedule.payoff = payoff
        if run.fault:
            raise BadInput(step_number(&self.schedule, run.faulty_step), fault_text(run.fault).decode())
        if timings is not None:
            for i in range(self.schedule.count):
                timings.append((run.timings[i].finished_at - start, run.timings[i].busy))
