# The C interface: making a model for one set of input shapes from the templates of a file.

# needs core: limits
# needs validator: file, problems, template
# needs api: c_basics, c_contexts, c_models, c_ports, specialise

from libc.stdint cimport SIZE_MAX, int64_t, uint64_t
from libc.string cimport memcmp, memcpy


cdef public int micrort_has_free_sizes(const micrort_model* model) noexcept nogil:
    return model != NULL and (<const Model*>model).has_free_sizes


cdef bint check_shapes(const Model* model, const InputShape* shapes, size_t count, Problem* problem) noexcept nogil:
    cdef size_t i
    if not micrort_has_free_sizes(<const micrort_model*>model):
        return misuse(problem, "the model is NULL, or has no free sizes")
    if count != input_count(model.sections.ports) or (count and not shapes):
        return fail(problem, MICRORT_BAD_ARGUMENT, "the model has # inputs, and needs a shape for each", NULL,
                    input_count(model.sections.ports))
    for i in range(count):
        if shapes[i].rank != port_at(model.sections.ports, i).rank or (shapes[i].rank and not shapes[i].sizes):
            return fail(problem, MICRORT_BAD_ARGUMENT, 'the shape for "$" must have # sizes',
                        port_name(model.sections.ports, i), port_at(model.sections.ports, i).rank)
    return True


cdef inline uint64_t sized_model_bytes(uint64_t contents) noexcept nogil:
    return padded(model_bytes(0)) + contents


cdef size_t bytes_to_specialise(const Model* model, const InputShape* shapes, size_t count,
                                Problem* problem) noexcept nogil:
    """Return what the largest template would take. Which of them fits can't be told without memory to work in."""
    cdef int64_t registers[MAX_PRELUDE]
    cdef Bytes rest = model.sections.templates
    cdef Template template
    cdef Inputs inputs = Inputs(shapes, count, NULL)
    cdef Misfit misfit
    cdef uint64_t most = 0, table_bytes
    if has_flow(model):
        return sized_model_bytes(padded(model.sections.ports.size))
    while rest.size and find_template(&rest, &template, problem):
        table_bytes = template.tables.size
        if evaluate(&template, inputs, template.header.table_bytes_register + 1, registers, &misfit):
            table_bytes = table_bytes_for(&template, registers, model.max_tensor_bytes, problem)
        most = max(most, sized_model_bytes(register_bytes(&template) + specialised_bytes(&template, table_bytes)))
    if most > largest_bytes():
        fail(problem, MICRORT_TOO_LARGE, "the plan for these sizes is too large to address")
    return 0 if problem.status else most


cdef public micrort_status micrort_specialised_bytes(const micrort_model* model, const micrort_shape* shapes,
                                                     size_t count, size_t* bytes, micrort_error* error) noexcept nogil:
    cdef Problem problem
    start_problem(&problem)
    if not bytes:
        misuse(&problem, "the pointer for the result is NULL")
    elif check_shapes(<const Model*>model, <const InputShape*>shapes, count, &problem):
        bytes[0] = bytes_to_specialise(<const Model*>model, <const InputShape*>shapes, count, &problem)
    else:
        bytes[0] = 0
    return report(&problem, error)


cdef Model* room_to_specialise(const Model* model, const InputShape* shapes, size_t count, Bytes memory,
                               Problem* problem) noexcept nogil:
    if not check_shapes(model, shapes, count, problem):
        return NULL
    cdef size_t needed = bytes_to_specialise(model, shapes, count, problem)
    cdef Model* sized = NULL if problem.status else <Model*>aligned_in(memory, needed, problem)
    memory.size = needed
    if sized and (overlap(memory, model.file) or overlap(memory, model.memory)):
        misuse(problem, "the memory overlaps the model or its file")
    if problem.status:
        return NULL
    sized[0] = model[0]
    sized.memory = memory
    return sized


cdef bint take_template(Model* sized, const Template* template, const InputShape* shapes, size_t count,
                        Misfit* misfit, Problem* problem) noexcept nogil:
    """Give a model a template's plan. Return false if the template doesn't fit, or if there is a problem."""
    cdef int64_t* registers = <int64_t*>(<char*>sized + padded(sizeof(Model)))
    if not evaluate(template, Inputs(shapes, count, NULL), template.header.operation_count, registers, misfit):
        return False
    return take_specialised(template, registers, <char*>registers + register_bytes(template), sized.max_tensor_bytes,
                            sized.prepare, &sized.sections, &sized.schedule, problem)


cdef bint take_input_sizes(Model* sized, const InputShape* shapes, Problem* problem) noexcept nogil:
    """Give a model with a flow ports of its own, with these sizes for its inputs. Its blocks wait for the run."""
    cdef Bytes stated = sized.sections.ports
    cdef char* ports = <char*>memcpy(<char*>sized + padded(sizeof(Model)), stated.data, stated.size)
    cdef int64_t size
    cdef size_t i, axis
    for i in range(input_count(stated)):
        for axis in range(shapes[i].rank):
            size = shapes[i].sizes[axis]
            if size < 0 or port_shape(stated, i)[axis] not in (FREE_SIZE, size):
                return fail(problem, MICRORT_BAD_INPUT, 'the model cannot take that size for axis # of "$"',
                            port_name(stated, i), axis)
            memcpy(ports + port_at(stated, i).shape + axis * sizeof(size), &size, sizeof(size))
    sized.sections.ports.data = ports
    if not check_ports(sized.sections.ports, True, problem):
        return False
    if memcmp(ports, stated.data, sizeof(PortHeader)) or has_free_inputs(sized.sections.ports):
        return damaged(problem, "the shape of an input lies over a record")
    return True


cdef bint take_next_template(Model* sized, Bytes* rest, const InputShape* shapes, size_t count, Misfit* nearest,
                             Problem* problem) noexcept nogil:
    """Take the first of the remaining templates that fits. Of those that don't, remember the one that came nearest."""
    cdef Template template
    cdef Misfit misfit
    while rest.size and not problem.status and find_template(rest, &template, problem):
        if take_template(sized, &template, shapes, count, &misfit, problem):
            return True
        if not problem.status and misfit.progress > nearest.progress:
            nearest[0] = misfit
    return False


cdef bint refuse_sizes(const Misfit* nearest, Problem* problem) noexcept nogil:
    return fail(problem, MICRORT_BAD_INPUT, "the model cannot run on inputs of these sizes: $", nearest.reason)


cdef Model* specialise_model(const Model* model, const InputShape* shapes, size_t count, Bytes memory,
                             Problem* problem) noexcept nogil:
    cdef Model* sized = room_to_specialise(model, shapes, count, memory, problem)
    cdef Misfit nearest = Misfit(-1, "")
    if not sized:
        return NULL
    sized.has_free_sizes = False
    if has_flow(model):
        return sized if take_input_sizes(sized, shapes, problem) else NULL
    cdef Bytes rest = model.sections.templates
    if take_next_template(sized, &rest, shapes, count, &nearest, problem):
        return sized
    refuse_sizes(&nearest, problem)
    return NULL


cdef public micrort_status micrort_specialise(const micrort_model* model, const micrort_shape* shapes, size_t count,
                                              void* memory, size_t memory_bytes, micrort_model** sized,
                                              micrort_error* error) noexcept nogil:
    cdef Problem problem
    start_problem(&problem)
    if not sized:
        misuse(&problem, "the pointer for the result is NULL")
    else:
        sized[0] = <micrort_model*>specialise_model(<const Model*>model, <const InputShape*>shapes, count,
                                                    Bytes(<const char*>memory, memory_bytes), &problem)
    return report(&problem, error)


cdef size_t context_bytes_up_to(const Model* model, const InputShape* shapes, size_t count, size_t threads,
                                Bytes memory, Problem* problem) noexcept nogil:
    """Return the most that any template needs for these sizes, and what smaller ones may add to that.

    Tensors shrink with the sizes, but scratch may grow, since kernels and chains cut their work to fill the cache.
    And several threads may unchain a smaller input's chains.
    """
    cdef Model* sized = room_to_specialise(model, shapes, count, memory, problem)
    cdef Misfit nearest = Misfit(-1, "")
    cdef uint64_t most = 0, needed, spare = (2 * threads if threads > 1 else 1) * <uint64_t>L2_BYTES
    if not sized:
        return 0
    if has_flow(model):
        sized.has_free_sizes = False
        return micrort_context_bytes(<const micrort_model*>sized, threads)
    cdef Bytes rest = model.sections.templates
    while take_next_template(sized, &rest, shapes, count, &nearest, problem):
        needed = micrort_context_bytes(<const micrort_model*>sized, threads)
        most = max(most, needed + spare if needed else SIZE_MAX)
    if not most:
        refuse_sizes(&nearest, problem)
    elif most > SIZE_MAX // 2:
        fail(problem, MICRORT_TOO_LARGE, "a context for so many threads is too large to address")
    return 0 if problem.status else most


cdef public micrort_status micrort_context_bytes_up_to(const micrort_model* model, const micrort_shape* largest,
                                                       size_t count, size_t threads, void* memory, size_t memory_bytes,
                                                       size_t* bytes, micrort_error* error) noexcept nogil:
    cdef Problem problem
    start_problem(&problem)
    if not bytes:
        misuse(&problem, "the pointer for the result is NULL")
    else:
        bytes[0] = context_bytes_up_to(<const Model*>model, <const InputShape*>largest, count, threads,
                                       Bytes(<const char*>memory, memory_bytes), &problem)
    return report(&problem, error)
