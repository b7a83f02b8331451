# The engine as Python sees it: records in, arrays in and out.

cimport numpy as cnp
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t

from micrort.engine.port.platform cimport *

include "api/executor.pxi"
include "api/lent_threads.pxi"
include "api/signals.pxi"
include "api/python_arrays.pxi"
include "api/python_random.pxi"
include "api/python_steps.pxi"
include "api/python_templates.pxi"
include "api/python_flows.pxi"
include "api/python_export.pxi"
include "api/python_workloads.pxi"

cnp.import_array()

OPENMP = bool(HAS_OPENMP)
FILE_VERSION = FORMAT_VERSION
MAX_REGISTER = largest_register()


cdef enum:
    FEW_SPACES = 32  # whose addresses a run keeps on the stack


# The address of each found set's preparer, by its name. Asking the CPU for each plan is slow in a virtual machine.
cdef dict PREPARERS = {}


def find_kernel_set(bytes wanted):
    """Return the name of the wanted kernel set, or of the best if that is empty. Return None if the CPU lacks it."""
    cdef JobPreparer prepare = NULL
    cdef const char* name = kernel_set(<const char*>wanted if wanted else NULL, &prepare)
    if not name:
        return None
    PREPARERS[name.decode()] = <size_t>prepare
    return name.decode()


def kernel_sets():
    """Return the names of the kernel sets that this CPU can run, best first."""
    return list(filter(None, map(find_kernel_set, (<bytes>KERNEL_SET_NAMES).split())))


def preparer_of(isa):
    return PREPARERS[isa]


def bound_cores():
    """Return how many cores the process had before OpenMP pinned its first thread to one, or 0 if it didn't."""
    return cores_if_bound()


def before_fork():
    dismiss_workers()
    if not HAS_OPENMP:
        retire_helpers()


def release_free_memory():
    trim_heap()


def ring_budget(double tensor_bytes, Py_ssize_t item_size):
    """Return the bytes that a chain's rings may take, given those of one sample of a tensor that passes through."""
    return budget_for_rings(tensor_bytes, item_size)


def checksum_of(block):
    cdef Bytes data = bytes_of(block)
    if data.size % 32:
        raise ValueError("a checksum takes multiples of 32 bytes")
    return checksum(data.data, data.size)


def split_file(file):
    """Check a .mrt file, and return slices of it: plan, tables, weights, ports, metadata, notes, templates, flow."""
    cdef Bytes whole = bytes_of(file)
    cdef Sections sections
    cdef Problem problem
    start_problem(&problem)
    with nogil:
        read_sections(whole, True, &sections, &problem)
    if problem.status:
        raise_error(&problem)
    return [part_of_file(file, sections.plan), part_of_file(file, sections.tables),
            part_of_file(file, sections.weights), part_of_file(file, sections.ports),
            part_of_file(file, sections.metadata), part_of_file(file, sections.notes),
            part_of_file(file, sections.templates), part_of_file(file, sections.flow)]


cdef str text_in(Bytes section, Text text):
    return (section.data + text.offset)[:text.length].decode(errors="replace")


def decode_metadata(section):
    """Return as a dict the metadata section that split_file gave."""
    cdef Bytes data = bytes_of(section)
    cdef size_t i
    return {text_in(data, metadata_at(data, i).key): text_in(data, metadata_at(data, i).value)
            for i in range(metadata_count(data))}


def decode_ports(section, bint may_be_free):
    """Return the inputs and the outputs, as lists of (name, shape, type, scale, zero point)."""
    cdef Bytes data = bytes_of(section)
    cdef const PortRecord* port
    cdef Problem problem
    cdef size_t i, axis
    start_problem(&problem)
    if not check_ports(data, may_be_free, &problem):
        raise_error(&problem)
    ports = []
    for i in range(port_count(data)):
        port = port_at(data, i)
        shape = tuple([port_shape(data, i)[axis] for axis in range(port.rank)])
        ports.append((text_in(data, port.name), shape, port.type, port.scale, port.zero_point))
    return ports[:input_count(data)], ports[input_count(data):]


cdef struct PortShape:
    int rank
    cnp.npy_intp* shape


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
    cdef list idle
    cdef Generator generator
    cdef readonly Py_ssize_t context_bytes, single_context_bytes

    def __init__(self, records, tuple names, tuple dtypes, threads, isa, contexts, double max_tensor_bytes):
        cdef JobPreparer prepare = <JobPreparer><size_t>PREPARERS[isa]
        cdef Problem problem
        self.records, self.contexts, self.idle, self.generator = records, contexts, contexts.idle, contexts.generator
        self.sections.plan, self.sections.ports = bytes_of(records.plan), bytes_of(records.ports)
        self.sections.tables, self.sections.weights = bytes_of(records.tables), bytes_of(records.weights)
        start_problem(&problem)
        if count_steps(self.sections.plan, &self.schedule.count, &problem):
            self.schedule.jobs = <Job*>allocate(self.schedule.count, sizeof(Job))
            take_plan(&self.sections, max_tensor_bytes, prepare, &self.schedule, &problem)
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

    cdef bint fits(self, Py_ssize_t port, array, bint may_be_padded):
        cdef int axis
        if not cnp.PyArray_CheckExact(array):
            return False
        if not (cnp.PyArray_ISCARRAY_RO(array) or (may_be_padded and padded_stride(array))):
            return False
        if cnp.PyArray_NDIM(array) != self.ports[port].rank:
            return False
        for axis in range(self.ports[port].rank):
            if cnp.PyArray_DIM(array, axis) != self.ports[port].shape[axis]:
                return False
        return <object>cnp.PyArray_DESCR(array) is self.dtypes[port] or array.dtype == self.dtypes[port]

    def run(self, feeds, dict out=None, list timings=None, bint is_checked=False):
        """Return the outputs by name, or None unless `feeds` is a dict of exactly the dense arrays the plan takes.

        Arrays in `out` must be writeable and overlap nothing. `timings` gets (finished at, busy) for each step.
        If the caller has checked that they are frames, inputs may have padded rows.
        """
        cdef Py_ssize_t port
        if type(feeds) is not dict or len(<dict>feeds) != self.input_count:
            return None
        cdef list arrays = []
        cdef dict results = {}
        for port in range(self.port_count):
            name = self.names[port]
            if port < self.input_count:
                array = (<dict>feeds).get(name)
            elif out is not None and name in out:
                array = results[name] = out[name]
            else:
                array = results[name] = new_array(self.ports[port].rank, self.ports[port].shape, self.dtypes[port])
            if not self.fits(port, array, is_checked and port < self.input_count):
                return None
            arrays.append(array)
        context = self.idle.pop() if self.idle else None
        if context is None or cnp.PyArray_DIM(context, 0) < self.context_bytes:
            context = None
            context = self.contexts.make(self.context_bytes)
        try:
            self.run_in(context, arrays, timings, is_checked)
        finally:
            self.idle.append(context)
        return results

    cdef run_in(self, cnp.ndarray context, list arrays, list timings, bint may_be_padded):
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
            spaces[S_PORTS + i] = cnp.PyArray_BYTES(arrays[i])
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
