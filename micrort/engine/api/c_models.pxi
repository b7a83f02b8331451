# The C interface: opening a file.

# needs core: flows, jobs, limits
# needs validator: file, flow, problems, template
# needs api: c_basics, load, stepwise

from libc.math cimport INFINITY
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from micrort.engine.port.platform cimport *
from micrort.engine.port.sets cimport *


cdef bint read_file(Bytes file, bint check_weights, Sections* sections, Py_ssize_t* steps,
                    Problem* problem) noexcept nogil:
    if not file.data or <uintptr_t>file.data % ALIGNMENT:
        return misuse(problem, "the file must start at a multiple of MICRORT_ALIGNMENT, and not at NULL")
    if not read_sections(file, check_weights, sections, problem):
        return False
    if IS_STEPWISE:
        steps[0] = longest_item(sections.plan, problem)
        return not problem.status
    return not sections.plan.data or count_steps(sections.plan, steps, problem)


cdef bint has_free_inputs(Bytes ports) noexcept nogil:
    cdef size_t i, axis
    for i in range(input_count(ports)):
        for axis in range(port_at(ports, i).rank):
            if port_shape(ports, i)[axis] == FREE_SIZE:
                return True
    return False


cdef bint open_flow(Model* model, Problem* problem) noexcept nogil:
    cdef const Sections* sections = &model.sections
    cdef const BlockRecord* block
    cdef size_t i
    if not (check_ports(sections.ports, True, problem) and read_flow(sections, &model.flow, problem)):
        return False
    for i in range(model.flow.header.block_count):
        block = &model.flow.blocks[i]
        check_templates(Bytes(sections.templates.data + block.template_offset, block.template_bytes), problem)
    model.has_free_sizes = has_free_inputs(sections.ports)
    return not problem.status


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


cdef Model* open_model(Bytes file, const micrort_open_options* options, Bytes memory, Problem* problem) noexcept nogil:
    cdef Sections sections
    cdef Py_ssize_t steps = 0
    cdef JobPreparer prepare = NULL
    cdef const char* isa = kernel_set(options.isa, &prepare)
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
    model.prepare, model.max_tensor_bytes = prepare, options.max_tensor_bytes or INFINITY
    if has_flow(model):
        return model if open_flow(model, problem) else NULL
    model.has_free_sizes = sections.templates.size > 0
    if IS_STEPWISE:
        measure_items(&sections, prepare, &model.schedule, problem)
    elif sections.plan.data:
        take_plan(&sections, model.max_tensor_bytes, prepare, &model.schedule, problem)
    else:
        check_ports(sections.ports, True, problem)
    if not (problem.status or MICRORT_TRUSTED):
        check_templates(sections.templates, problem)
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
