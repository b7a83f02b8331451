# Flows as Python sees them.

# needs core: heap, jobs, run
# needs validator: file, flow, problems
# needs api: blocks, interpreter, lent_threads, python_arrays, python_outlines, python_random, signals, specialise
# needs api: variables

cimport numpy as cnp
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from micrort.engine.port.platform cimport *

from micrort.errors import InputError


class NeedsMemory(Exception):
    """A flow has paused. This holds the bytes that its context needs for it to go on."""


class NeedsTemplate(Exception):
    """A flow has paused. This holds the number of the block that no template fits, and the reason."""


class BlockFailed(Exception):
    """A step of a flow met bad input. This holds the number of its block, and then what a BadInput does."""


cdef struct Observer:
    PyObject* on_block  # gets each block's number and timings, or NULL
    PyObject* errors    # a list
    Py_ssize_t fault, faulty_step


cdef tuple described(const State* state, size_t block):
    """Return a block's latest plan: its template's offset, registers, outline, context's bytes and threads."""
    cdef const Prepared* prepared = prepared_for(state, block)
    cdef const char* registers = <const char*>registers_in(prepared)
    return (prepared.template_offset, registers[:<const char*>prepared.schedule.jobs - registers],
            outline_of(&prepared.schedule), context_bytes(&prepared.schedule), prepared.schedule.threads)


cdef void execute_timed(const Host* host, const State* state, Run* run) noexcept with gil:
    cdef Observer* observer = <Observer*>host.user
    cdef int64_t start
    try:
        clocks = bytearray(run.schedule.count * sizeof(Timing))
        run.timings, start = <Timing*><char*>clocks, nanoseconds()
        with nogil:
            execute_on_any_threads(run)
        timings = [(run.timings[i].finished_at - start, run.timings[i].busy) for i in range(run.schedule.count)]
        (<object>observer.on_block)(host.block, described(state, host.block), timings)
    except BaseException as error:
        (<list>observer.errors).append(error)
        run.stopped = True


cdef bint execute_observed(Host* host, const State* state, Run* run) noexcept nogil:
    cdef Observer* observer = <Observer*>host.user
    if observer.on_block:
        execute_timed(host, state, run)
    else:
        execute_on_any_threads(run)
    if run.fault:
        observer.fault, observer.faulty_step = run.fault, step_number(run.schedule, run.faulty_step)
    return not (run.stopped or run.fault)


cdef take_flow(section, ports, templates, Flow* flow):
    cdef Sections sections
    cdef Problem problem
    start_problem(&problem)
    sections.flow, sections.ports, sections.templates = bytes_of(section), bytes_of(ports), bytes_of(templates)
    if not (check_ports(sections.ports, True, &problem) and read_flow(&sections, flow, &problem)):
        raise_error(&problem)


def check_flow(section, ports, templates):
    """Check a file's flow, but for the templates themselves."""
    cdef Flow flow
    take_flow(section, ports, templates, &flow)


cdef class Interpreter:
    """A flow with some templates for its blocks. It is immutable, and any number of threads may run it at once.

    The flow gives its blocks no templates. `templates` has their bytes for each, which CheckedTemplate has passed.
    `dtypes` are NumPy's, by the numbers of the types.

    A context is an aligned array of bytes that holds the state of one run. It may go from one interpreter to
    another, if that one's templates only add to the first one's.
    """

    cdef Flow flow
    cdef Host host
    cdef Bytes ports
    cdef tuple kept
    cdef object dtypes

    def __init__(self, flow, ports, list templates, weights, dtypes, threads, size_t prepare, double max_tensor_bytes):
        cdef size_t i
        self.kept, self.dtypes = (flow, ports, weights, *templates), dtypes
        take_flow(flow, ports, flow[:0], &self.flow)
        cdef Bytes* own = <Bytes*>allocate(self.flow.header.block_count, sizeof(Bytes))
        self.host.newer_templates = own
        for i in range(self.flow.header.block_count):
            own[i] = bytes_of(templates[i])
        self.ports, self.host.weights, self.host.execute = bytes_of(ports), bytes_of(weights), execute_observed
        self.host.prepare, self.host.max_tensor_bytes = <JobPreparer>prepare, max_tensor_bytes
        self.host.threads = threads

    def __dealloc__(self):
        PyMem_Free(<void*>self.host.newer_templates)

    @property
    def least_bytes(self):
        """The size of the smallest context."""
        return bytes_before_heap(&self.flow) + bytes_for_inputs(self.ports)

    cdef find(self, State* state, cnp.ndarray context, Problem* problem):
        if <size_t>cnp.PyArray_NBYTES(context) < bytes_before_heap(&self.flow):
            raise ValueError("the context is too small")
        start_problem(problem)
        find_state(state, &self.flow, bytes_of(context), problem)

    def clear(self, context):
        """Make new memory a context."""
        cdef State state
        cdef Problem problem
        self.find(&state, context, &problem)
        clear_state(&state)

    def move(self, context, cnp.ndarray larger):
        cdef State state
        cdef Problem problem
        self.find(&state, context, &problem)
        if <size_t>cnp.PyArray_NBYTES(larger) < bytes_in_use(&state):
            raise ValueError("the context is too small")
        memcpy(cnp.PyArray_DATA(larger), state.progress, bytes_in_use(&state))

    def forget_plan(self, context, size_t block):
        """Drop a block's latest plan, as is needed when its templates are replaced."""
        cdef State state
        cdef Problem problem
        self.find(&state, context, &problem)
        give_back(&state.heap, block_chunk(&self.flow, block))

    def start(self, context, list arrays, Generator generator not None):
        """Begin a run on dense, aligned arrays of the right types, which must stay as they are until it ends.

        Frames may have padded rows.
        """
        cdef int64_t sizes[MAX_PORT_RANK]
        cdef cnp.ndarray array
        cdef State state
        cdef Problem problem
        cdef size_t rank, i, axis
        self.find(&state, context, &problem)
        rewind_flow(&state)
        for i in range(input_count(self.ports)):
            array = arrays[i]
            rank = cnp.PyArray_NDIM(array)
            for axis in range(rank):
                sizes[axis] = cnp.PyArray_DIM(array, axis)
            if not give_input(&state, i, port_at(self.ports, i).type, InputShape(&sizes[0], rank),
                              Bytes(cnp.PyArray_BYTES(array), cnp.PyArray_NBYTES(array)), padded_stride(array)):
                raise NeedsMemory(state.progress.needed + bytes_for_inputs(self.ports))
        state.progress.randomness = generator.start_run()

    def resume(self, context, on_block=None):
        """Go on with a run, and return copies of its outputs. `on_block` is told of each block's timings."""
        cdef State state
        cdef Problem problem
        cdef Watcher watcher
        cdef list errors = []
        cdef Host host = self.host
        cdef Observer observer = Observer(NULL, <PyObject*>errors, NO_FAULT, 0)
        cdef bint finished
        self.find(&state, context, &problem)
        check = start_watching(&watcher)
        if on_block is not None:
            observer.on_block = <PyObject*>on_block
        host.user, host.wants_stop, host.watcher = &observer, python_wants_stop, &watcher
        with nogil:
            finished = run_flow(&host, &state, self.ports)
        del check
        stop_watching(&watcher)
        if finished:
            return [self.array_of(&state, i) for i in range(input_count(self.ports), port_count(self.ports))]
        if errors:
            raise errors.pop()
        if observer.fault:
            raise BlockFailed(host.block, observer.faulty_step, fault_text(observer.fault).decode())
        if problem.status == MICRORT_NEEDS_MEMORY:
            raise NeedsMemory(state.progress.needed)
        if problem.status != MICRORT_BAD_INPUT:
            raise_error(&problem)
        reason = problem.message[:problem.length].decode(errors="replace")
        raise NeedsTemplate(host.block, reason) if host.lacks_template else InputError(reason)

    def next_command(self, context):
        cdef State state
        cdef Problem problem
        self.find(&state, context, &problem)
        return state.progress.command

    def inputs_of(self, context, size_t block):
        """Return views of the inputs of the block at which a run has paused. They hold until it goes on."""
        cdef const uint32_t* variables = arguments_of(&self.flow, block)
        cdef State state
        cdef Problem problem
        self.find(&state, context, &problem)
        return [self.array_of(&state, variables[i], True) for i in range(self.flow.blocks[block].inputs)]

    def plans(self, context):
        """Describe the latest plan of each block that has one, by its number."""
        cdef State state
        cdef Problem problem
        self.find(&state, context, &problem)
        blocks = range(self.flow.header.block_count)
        return {block: described(&state, block) for block in blocks if prepared_for(&state, block)}

    cdef array_of(self, const State* state, size_t variable, bint is_view=False):
        cdef const Variable* own = &state.variables[variable]
        cdef cnp.npy_intp sizes[MAX_PORT_RANK]
        cdef int axis
        for axis in range(own.rank):
            sizes[axis] = shape_in(state, variable)[axis]
        cdef cnp.ndarray array = new_array(own.rank, sizes, self.dtypes[own.type],
                                           elements_in(state, variable) if is_view else NULL)
        if not is_view:
            memcpy(cnp.PyArray_DATA(array), elements_in(state, variable), own.bytes)
        return array
