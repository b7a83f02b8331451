# The engine as C sees it: the functions of micrort.h. This unit is never imported.

from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport SIZE_MAX, int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset, strcmp

from micrort.engine._native cimport *
from micrort.engine.port.platform cimport *

include "api/executor.pxi"


cdef extern from "port/freestanding/no_python.h":
    const char* MICRORT_VERSION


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


cdef struct Context:
    # It is followed by the spaces, by its own division of the jobs if it has several threads, and by a run's memory.
    const Model* model
    Schedule schedule
    micrort_context_options options
    Bytes memory
    char** spaces
    char* run_memory
    Py_ssize_t state  # a RunState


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


# ---- Models ----

cdef bint read_file(Bytes file, bint check_weights, Sections* sections, Py_ssize_t* steps,
                    Problem* problem) noexcept nogil:
    if not file.data or <uintptr_t>file.data % ALIGNMENT:
        return misuse(problem, "the file must start at a multiple of MICRORT_ALIGNMENT, and not at NULL")
    return read_sections(file, check_weights, sections, problem) and count_steps(sections.plan, steps, problem)


cdef inline size_t model_bytes(Py_ssize_t steps) noexcept nogil:
    return ALIGNMENT + padded(sizeof(Model)) + steps * sizeof(Job)


cdef public micrort_status micrort_model_bytes(const void* file, size_t file_bytes, size_t* bytes,
                                               micrort_error* error) noexcept nogil:
    cdef Problem problem
    cdef Sections sections
    cdef Py_ssize_t steps = 0
    start_problem(&problem)
    if not bytes:
        misuse(&problem, "the pointer for the result is NULL")
    elif read_file(Bytes(<const char*>file, file_bytes), False, &sections, &steps, &problem):
        bytes[0] = model_bytes(steps)
    else:
        bytes[0] = 0
    return report(&problem, error)


cdef const char* kernel_set_named(const char* wanted, JobPreparer* prepare) noexcept nogil:
    cdef const char* name = kernel_set(0, prepare)
    cdef int rank = 0
    while name and wanted and strcmp(name, wanted):
        rank += 1
        name = kernel_set(rank, prepare)
    return name


cdef Model* open_model(Bytes file, const micrort_open_options* options, Bytes memory, Problem* problem) noexcept nogil:
    cdef Sections sections
    cdef Py_ssize_t steps = 0
    cdef JobPreparer prepare = NULL
    cdef const char* isa = kernel_set_named(options.isa, &prepare)
    if not isa:
        fail(problem, MICRORT_UNSUPPORTED, 'this CPU and build have no kernel set "$"', options.isa)
    if options.flags > MICRORT_SKIP_WEIGHT_CHECKSUM:
        fail(problem, MICRORT_UNSUPPORTED, "the options have a flag that this version lacks")
    cdef bint check_weights = not options.flags & MICRORT_SKIP_WEIGHT_CHECKSUM
    if problem.status or not read_file(file, check_weights, &sections, &steps, problem):
        return NULL
    cdef Model* model = <Model*>aligned_in(memory, model_bytes(steps), problem)
    file.size, memory.size = sections.file_bytes, model_bytes(steps)
    if not model or (overlap(file, memory) and not misuse(problem, "the memory overlaps the file")):
        return NULL
    memset(model, 0, memory.size - ALIGNMENT)
    model.sections, model.isa, model.file, model.memory = sections, isa, file, memory
    model.schedule.jobs, model.schedule.count = <Job*>(<char*>model + padded(sizeof(Model))), steps
    take_plan(&sections, options.max_tensor_bytes or INFINITY, prepare, &model.schedule, problem)
    return NULL if problem.status else model


cdef public micrort_status micrort_open(const void* file, size_t file_bytes, const micrort_open_options* options,
                                        void* memory, size_t memory_bytes, micrort_model** model,
                                        micrort_error* error) noexcept nogil:
    cdef Problem problem
    cdef micrort_open_options own
    start_problem(&problem)
    if not model:
        misuse(&problem, "the pointer for the result is NULL")
    elif read_options(options, &own, sizeof(own), &problem):
        model[0] = <micrort_model*>open_model(Bytes(<const char*>file, file_bytes), &own,
                                              Bytes(<const char*>memory, memory_bytes), &problem)
    else:
        model[0] = NULL
    return report(&problem, error)


cdef public const char* micrort_isa(const micrort_model* model) noexcept nogil:
    return (<const Model*>model).isa if model else NULL


cdef inline Bytes ports_of(const micrort_model* model) noexcept nogil:
    return (<const Model*>model).sections.ports


cdef inline const char* port_name(Bytes ports, size_t index) noexcept nogil:
    return ports.data + port_at(ports, index).name.offset


cdef public size_t micrort_input_count(const micrort_model* model) noexcept nogil:
    return input_count(ports_of(model)) if model else 0


cdef public size_t micrort_output_count(const micrort_model* model) noexcept nogil:
    return port_count(ports_of(model)) - input_count(ports_of(model)) if model else 0


cdef micrort_status describe_port(Bytes ports, size_t index, micrort_tensor_info* info) noexcept nogil:
    """Fill the fields that a caller's struct has too. It may be shorter or longer than this version's."""
    cdef const PortRecord* port = port_at(ports, index)
    cdef micrort_tensor_info own
    if not info or not is_struct_size(info.size):
        return MICRORT_BAD_ARGUMENT
    memset(&own, 0, sizeof(own))
    own.size, own.name, own.shape, own.rank = info.size, port_name(ports, index), port_shape(ports, index), port.rank
    own.bytes, own.type, own.zero_point, own.scale = port_bytes(ports, index), port.type, port.zero_point, port.scale
    memcpy(info, &own, min(own.size, sizeof(own)))
    return MICRORT_OK


cdef public micrort_status micrort_input_info(const micrort_model* model, size_t index,
                                              micrort_tensor_info* info) noexcept nogil:
    if index >= micrort_input_count(model):
        return MICRORT_BAD_ARGUMENT
    return describe_port(ports_of(model), index, info)


cdef public micrort_status micrort_output_info(const micrort_model* model, size_t index,
                                               micrort_tensor_info* info) noexcept nogil:
    if index >= micrort_output_count(model):
        return MICRORT_BAD_ARGUMENT
    return describe_port(ports_of(model), micrort_input_count(model) + index, info)


cdef ptrdiff_t find_port(const micrort_model* model, size_t first, size_t count, const char* name) noexcept nogil:
    cdef size_t i
    for i in range(count if name else 0):
        if not strcmp(port_name(ports_of(model), first + i), name):
            return i
    return -1


cdef public ptrdiff_t micrort_find_input(const micrort_model* model, const char* name) noexcept nogil:
    return find_port(model, 0, micrort_input_count(model), name)


cdef public ptrdiff_t micrort_find_output(const micrort_model* model, const char* name) noexcept nogil:
    return find_port(model, micrort_input_count(model), micrort_output_count(model), name)


cdef public const char* micrort_metadata_key(const micrort_model* model, size_t index) noexcept nogil:
    cdef Bytes metadata = (<const Model*>model).sections.metadata if model else Bytes(NULL, 0)
    return metadata.data + metadata_at(metadata, index).key.offset if index < metadata_count(metadata) else NULL


cdef public const char* micrort_metadata(const micrort_model* model, const char* key) noexcept nogil:
    cdef Bytes metadata = (<const Model*>model).sections.metadata if model and key else Bytes(NULL, 0)
    cdef size_t i
    for i in range(metadata_count(metadata)):
        if not strcmp(micrort_metadata_key(model, i), key):
            return metadata.data + metadata_at(metadata, i).value.offset
    return NULL


# ---- Contexts ----

cdef inline uint64_t space_bytes(const Model* model) noexcept nogil:
    return padded((S_PORTS + port_count(model.sections.ports)) * sizeof(char*))


cdef inline uint64_t job_bytes(const Model* model, size_t threads) noexcept nogil:
    return padded(model.schedule.count * sizeof(Job)) if threads > 1 else 0


cdef public size_t micrort_context_bytes(const micrort_model* model, size_t threads) noexcept nogil:
    cdef const Model* own = <const Model*>model
    if not model or threads > MICRORT_MAX_THREADS:
        return 0
    cdef uint64_t total = ALIGNMENT + padded(sizeof(Context)) + space_bytes(own) + job_bytes(own, threads)
    total += context_bytes(&own.schedule) + <uint64_t>thread_bytes(&own.schedule) * ((threads or 1) - 1)
    return total if total <= SIZE_MAX // 2 else 0


cdef Context* make_context(const Model* model, const micrort_context_options* options, Bytes memory,
                           Problem* problem) noexcept nogil:
    cdef size_t needed = micrort_context_bytes(<const micrort_model*>model, options.threads)
    if not model or options.threads > MICRORT_MAX_THREADS:
        misuse(problem, "the model is NULL" if not model else "the threads are more than MICRORT_MAX_THREADS")
    if not needed:
        fail(problem, MICRORT_TOO_LARGE, "a context for so many threads is too large to address")
        return NULL
    cdef Context* context = <Context*>aligned_in(memory, needed, problem)
    memory.size = needed
    if overlap(memory, model.file) or overlap(memory, model.memory):
        misuse(problem, "the memory overlaps the model or its file")
    if problem.status:
        return NULL
    context.model, context.schedule, context.options, context.memory = model, model.schedule, options[0], memory
    context.spaces, context.state = <char**>(<char*>context + padded(sizeof(Context))), IDLE
    context.spaces[<int>S_WEIGHTS] = <char*>model.sections.weights.data
    context.spaces[<int>S_TABLES] = <char*>model.sections.tables.data
    context.run_memory = <char*>context.spaces + space_bytes(model) + job_bytes(model, options.threads)
    if options.threads > 1 and (HAS_OPENMP or options.dispatch):
        context.schedule.jobs = <Job*>(<char*>context.spaces + space_bytes(model))
        memcpy(context.schedule.jobs, model.schedule.jobs, model.schedule.count * sizeof(Job))
        divide_jobs(&context.schedule, options.threads)
    return context


cdef public micrort_status micrort_make_context(const micrort_model* model, const micrort_context_options* options,
                                                void* memory, size_t memory_bytes, micrort_context** context,
                                                micrort_error* error) noexcept nogil:
    cdef Problem problem
    cdef micrort_context_options own
    start_problem(&problem)
    if not context:
        misuse(&problem, "the pointer for the result is NULL")
    elif read_options(options, &own, sizeof(own), &problem):
        context[0] = <micrort_context*>make_context(<const Model*>model, &own, Bytes(<const char*>memory, memory_bytes),
                                                    &problem)
    else:
        context[0] = NULL
    return report(&problem, error)


# ---- Running ----

cdef bint bind(Context* context, size_t index, Bytes buffer, Problem* problem) noexcept nogil:
    """Take the caller's buffer for a port, once those before it are bound."""
    cdef const Model* model = context.model
    cdef Bytes ports = model.sections.ports
    cdef const char* name = port_name(ports, index)
    cdef size_t other
    if buffer.size != port_bytes(ports, index):
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" has # bytes, but the tensor has #', name,
                    buffer.size, port_bytes(ports, index))
    if buffer.size and (not buffer.data or <uintptr_t>buffer.data % item_size(port_at(ports, index).type)):
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" is NULL or misaligned', name)
    cdef bint clashes = overlap(buffer, context.memory)
    if index >= input_count(ports):
        clashes |= overlap(buffer, model.file) or overlap(buffer, model.memory)
        for other in range(index):
            clashes |= overlap(buffer, Bytes(context.spaces[S_PORTS + other], port_bytes(ports, other)))
    if clashes:
        return fail(problem, MICRORT_BAD_ARGUMENT, 'the buffer for "$" overlaps another, the context or the model',
                    name)
    context.spaces[S_PORTS + index] = <char*>buffer.data if buffer.size else context.run_memory
    return True


cdef void lent_worker(void* run, size_t index) noexcept nogil:
    if index < <size_t>(<Run*>run).schedule.threads:
        work(<Run*>run, index)


cdef bint run_once(Context* context, const micrort_input* inputs, size_t input_total, const micrort_output* outputs,
                   size_t output_total, Problem* problem) noexcept nogil:
    cdef const micrort_model* model = <const micrort_model*>context.model
    cdef Run run
    cdef size_t i
    if input_total != micrort_input_count(model) or output_total != micrort_output_count(model):
        return fail(problem, MICRORT_BAD_ARGUMENT, "the model has # inputs and # outputs, and needs a buffer for each",
                    NULL, micrort_input_count(model), micrort_output_count(model))
    if (input_total and not inputs) or (output_total and not outputs):
        return misuse(problem, "the list of inputs or outputs is NULL")
    for i in range(input_total):
        if not bind(context, i, Bytes(<const char*>inputs[i].data, inputs[i].bytes), problem):
            return False
    for i in range(output_total):
        if not bind(context, input_total + i, Bytes(<const char*>outputs[i].data, outputs[i].bytes), problem):
            return False
    start_run(&run, &context.schedule, context.spaces, context.run_memory)
    run.state = &context.state
    if context.options.dispatch and context.schedule.threads > 1:
        context.options.dispatch(context.options.user, lent_worker, &run, context.schedule.threads)
        if not atomic_read(&run.finished.value) and not run.stopped:
            return misuse(problem, "the dispatch function returned without calling the worker")
    else:
        execute(&run)
    if run.stopped:
        return fail(problem, MICRORT_STOPPED, "the run was stopped by micrort_stop")
    return not run.fault or fail(problem, MICRORT_BAD_INPUT, "step # $", fault_text(run.fault), run.faulty_step)


cdef public micrort_status micrort_run(micrort_context* context, const micrort_input* inputs, size_t input_total,
                                       const micrort_output* outputs, size_t output_total,
                                       micrort_error* error) noexcept nogil:
    cdef Context* own = <Context*>context
    cdef Problem problem
    start_problem(&problem)
    if not own:
        misuse(&problem, "the context is NULL")
    elif not atomic_swap_if(&own.state, IDLE, RUNNING):
        misuse(&problem, "the context is running already; make one for each caller")
    else:
        run_once(own, inputs, input_total, outputs, output_total, &problem)
        atomic_write(&own.state, IDLE)
    return report(&problem, error)


cdef public int micrort_stop(micrort_context* context) noexcept nogil:
    cdef Context* own = <Context*>context
    if not own:
        return False
    return atomic_swap_if(&own.state, RUNNING, STOP_ASKED) or atomic_read(&own.state) == STOP_ASKED
