# The engine as Python sees it: records in, arrays in and out.

cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.bytes cimport PyBytes_FromStringAndSize

include "executor.pxi"

cnp.import_array()

OPENMP = bool(HAS_OPENMP)
STEP_BYTES = sizeof(Step)


class BadIndex(Exception):
    """The step whose number this holds met an index out of range."""


def kernel_sets():
    """The sets that this CPU can run, best first."""
    cdef JobPreparer prepare
    cdef const char* name
    names = []
    while True:
        name = kernel_set(len(names), &prepare)
        if not name:
            return names
        names.append(name.decode())


def before_fork():
    dismiss_workers()


def release_free_memory():
    trim_heap()


def encode_step(kind, operands, options):
    """A step's record. An operand is None, or (space, ring, type, offset, shape, strides)."""
    cdef Step step
    cdef Tensor* tensor
    cdef int i, axis
    memset(&step, 0, sizeof(step))
    step.kind = kind
    if len(operands) > MAX_OPERANDS:
        raise ValueError("too many operands")
    for i, operand in enumerate(operands):
        if operand is None:
            continue
        tensor = &step.operands[i]
        tensor.space, tensor.ring, tensor.type, tensor.offset, shape, strides = operand
        tensor.rank = len(shape)
        if tensor.rank > MAX_RANK:
            raise ValueError("too many axes")
        for axis in range(tensor.rank):
            tensor.shape[axis], tensor.strides[axis] = shape[axis], strides[axis]
    # Member by member, because converting the whole union would leave its spare bytes undefined.
    for member, fields in options.items():
        if member == "chain": step.options.chain = fields
        elif member == "filter": step.options.filter = fields
        elif member == "pool": step.options.pool = fields
        elif member == "map": step.options.map = fields
        elif member == "line": step.options.line = fields
        elif member == "index": step.options.index = fields
        elif member == "recurrent": step.options.recurrent = fields
        elif member == "roi": step.options.roi = fields
        else: raise KeyError(member)
    return PyBytes_FromStringAndSize(<char*>&step, sizeof(step))


cdef struct Port:
    int rank
    cnp.npy_intp* shape


cdef class Program:
    """A plan that the engine has taken. It is immutable, and any number of threads may run it at once.

    `inputs` and `outputs` are lists of (name, shape, dtype). `contexts` lends memory: see contexts.py.
    """

    cdef Schedule schedule
    cdef Port* ports
    cdef cnp.npy_intp* sizes
    cdef cnp.ndarray weights, tables
    cdef tuple names, dtypes
    cdef Py_ssize_t input_count, port_count
    cdef object contexts
    cdef list idle
    cdef readonly Py_ssize_t context_bytes, single_context_bytes

    def __init__(self, bytes steps, weights, tables, arena_bytes, inputs, outputs, threads, kernel_set_rank, contexts):
        cdef JobPreparer prepare
        cdef Py_ssize_t i
        if not kernel_set(kernel_set_rank, &prepare):
            raise ValueError("no such kernel set")
        self.weights, self.tables, self.contexts, self.idle = weights, tables, contexts, contexts.idle
        self.describe_ports(inputs, outputs)
        self.schedule.count, self.schedule.arena_bytes = len(steps) // sizeof(Step), round_up(arena_bytes, ALIGNMENT)
        self.schedule.jobs = <Job*>allocate(self.schedule.count, sizeof(Job))
        for i in range(self.schedule.count):
            memcpy(&self.schedule.jobs[i].step, <const char*>steps + i * sizeof(Step), sizeof(Step))
        i = prepare_jobs(&self.schedule, cnp.PyArray_BYTES(self.tables), prepare)
        if i >= 0:
            raise ValueError(f"step {i} has no kernel")
        self.schedule.threads = 1
        self.single_context_bytes = context_bytes(&self.schedule)
        divide_jobs(&self.schedule, threads if HAS_OPENMP else 1)
        self.context_bytes = context_bytes(&self.schedule)

    def __dealloc__(self):
        PyMem_Free(self.schedule.jobs)
        PyMem_Free(self.ports)
        PyMem_Free(self.sizes)

    cdef describe_ports(self, inputs, outputs):
        cdef Py_ssize_t used = 0, i
        ports = [*inputs, *outputs]
        self.input_count, self.port_count = len(inputs), len(ports)
        self.names, self.dtypes = tuple([port[0] for port in ports]), tuple([port[2] for port in ports])
        self.ports = <Port*>allocate(len(ports), sizeof(Port))
        self.sizes = <cnp.npy_intp*>allocate(sum([len(port[1]) for port in ports]), sizeof(cnp.npy_intp))
        for i, port in enumerate(ports):
            self.ports[i] = Port(len(port[1]), self.sizes + used)
            for size in port[1]:
                self.sizes[used] = size
                used += 1

    @property
    def threads(self):
        return self.schedule.threads

    cdef bint fits(self, Py_ssize_t port, array):
        cdef int axis
        if not cnp.PyArray_CheckExact(array) or not cnp.PyArray_ISCARRAY_RO(array):
            return False
        if cnp.PyArray_NDIM(array) != self.ports[port].rank:
            return False
        for axis in range(self.ports[port].rank):
            if cnp.PyArray_DIM(array, axis) != self.ports[port].shape[axis]:
                return False
        return <object>cnp.PyArray_DESCR(array) is self.dtypes[port] or array.dtype == self.dtypes[port]

    def run(self, feeds, dict out=None, list timings=None):
        """The outputs by name, or None unless `feeds` is a dict of exactly the dense arrays that the plan takes.

        Arrays in `out` must be writeable and overlap nothing. `timings` gets (finished at, busy) for each step.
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
                array = results[name] = new_array(&self.ports[port], self.dtypes[port])
            if not self.fits(port, array):
                return None
            arrays.append(array)
        context = self.idle.pop() if self.idle else None
        if context is None or cnp.PyArray_DIM(context, 0) < self.context_bytes:
            context = None
            context = self.contexts.make(self.context_bytes)
        try:
            self.run_in(context, arrays, timings)
        finally:
            self.idle.append(context)
        return results

    cdef run_in(self, cnp.ndarray context, list arrays, list timings):
        cdef char* few_spaces[32]
        cdef char** spaces = few_spaces
        cdef Run run
        cdef Py_ssize_t i
        cdef int64_t start = 0
        if S_PORTS + self.port_count > 32:
            many_spaces = bytearray((S_PORTS + self.port_count) * sizeof(char*))
            spaces = <char**><char*>many_spaces
        spaces[<int>S_WEIGHTS], spaces[<int>S_TABLES] = cnp.PyArray_BYTES(self.weights), cnp.PyArray_BYTES(self.tables)
        for i in range(self.port_count):
            spaces[S_PORTS + i] = cnp.PyArray_BYTES(arrays[i])
        start_run(&run, &self.schedule, spaces, cnp.PyArray_BYTES(context))
        if timings is not None:
            clocks = bytearray(self.schedule.count * sizeof(Timing))
            run.timings, start = <Timing*><char*>clocks, nanoseconds()
        with nogil:
            execute(&run)
        if run.fault:
            raise BadIndex(run.fault - 1)
        if timings is not None:
            for i in range(self.schedule.count):
                timings.append((run.timings[i].finished_at - start, run.timings[i].busy))


cdef void* allocate(Py_ssize_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count or 1, size)
    if not memory:
        raise MemoryError
    return memory


cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int rank, cnp.npy_intp* shape, void* stolen_dtype, int fortran)
    void Py_INCREF(object)


cdef new_array(const Port* port, dtype):
    Py_INCREF(dtype)
    return PyArray_Empty(port.rank, port.shape, <void*>dtype, 0)
