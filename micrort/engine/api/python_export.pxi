# What an exported model needs of the engine, and of memory.

# needs core: elements, jobs, steps
# needs validator: file, problems, template
# needs api: c_basics, c_contexts, c_models, python_arrays, stepwise

from libc.stdint cimport uint64_t
from libc.string cimport memset

from micrort.engine.port.platform cimport *


cdef struct Kernels:
    # As the masks of port/sets.h.
    uint64_t kinds, layouts
    bint are_basic


cdef bint is_basic(int function) noexcept nogil:
    """Return whether a build with MICRORT_BASIC_FUNCTIONS has it. See `apply`."""
    return function in (F_IDENTITY, F_CONSTANT, F_WHERE, F_CLIP, F_LEAKY_RELU, F_AFFINE, F_DEQUANTIZE, F_QUANTIZE,
                        F_ADD, F_SUB, F_MUL, F_DIV, F_MIN, F_MAX, F_PRELU)


cdef bint needs_only_basic_functions(const Step* step) noexcept nogil:
    cdef int i
    if step.kind == K_MAP:
        for i in range(step.options.map.count):
            if not is_basic(step.options.map.instructions[i].operation.function):
                return False
        return True
    if step.kind in (K_CONV, K_MATMUL, K_DEPTHWISE):
        return is_basic(step.options.conv.activation.function)
    return step.kind in (K_CHAIN, K_POOL, K_RESIZE, K_COPY, K_REDUCE, K_SOFTMAX, K_TOP_K, K_GATHER, K_LOOKUP, K_FRAME)


cdef void add_kernels(Bytes plan, Kernels* kernels, Problem* problem) noexcept nogil:
    cdef Bytes rest = steps_of(plan)
    cdef Step step
    while rest.size and read_step(&rest, <Step*>memset(&step, 0, sizeof(step)), problem):
        kernels.kinds |= 1ULL << (K_CONV if step.kind == K_MATMUL else step.kind)
        kernels.are_basic &= needs_only_basic_functions(&step)
        if step.kind in (K_CONV, K_MATMUL):
            kernels.layouts |= 1ULL << step.options.conv.layout
        elif step.kind == K_DEPTHWISE:
            kernels.layouts |= 1ULL << (L_QUADS if step.operands[X].type == T_UINT8 else L_PANELS)


def kernels_needed(plan, templates):
    """Return what port/sets.h asks about these sections of a checked file: kinds, layouts and basic functions."""
    cdef Kernels kernels = Kernels(0, 0, True)
    cdef Bytes rest = bytes_of(templates)
    cdef Template template
    cdef Problem problem
    start_problem(&problem)
    if plan.size:
        add_kernels(bytes_of(plan), &kernels, &problem)
    while rest.size and find_template(&rest, &template, &problem):
        add_kernels(template.plan, &kernels, &problem)
    return kernels.kinds, kernels.layouts, kernels.are_basic


def memory_needed(file, bytes isa, size_t threads, allocate_block):
    """Return the bytes that the C interface asks for to open a file on this kernel set, and for one context."""
    cdef micrort_open_options options
    cdef Problem problem
    cdef Sections sections
    cdef Py_ssize_t steps = 0
    options.flags, options.isa, options.max_tensor_bytes = MICRORT_SKIP_WEIGHT_CHECKSUM, isa, 0
    start_problem(&problem)
    read_file(bytes_of(file), False, &sections, &steps, &problem)
    memory = allocate_block(model_bytes(steps))
    cdef Model* model = open_model(bytes_of(file), &options, bytes_of(memory), &problem)
    if not model:
        raise_error(&problem)
    return memory.size, micrort_context_bytes(<const micrort_model*>model, threads)


def lean_memory_needed(file, bytes isa, allocate_block):
    """Return the same for a lean build and a checked file of one plan, given the plainest kernel set."""
    cdef Model model
    cdef Problem problem
    cdef Py_ssize_t steps = 0
    memset(&model, 0, sizeof(model))
    start_problem(&problem)
    kernel_set(isa, &model.prepare)
    read_file(bytes_of(file), False, &model.sections, &steps, &problem)
    steps = longest_item(model.sections.plan, &problem)
    jobs = allocate_block(steps * sizeof(Job))
    model.schedule.jobs = <Job*>bytes_of(jobs).data
    if not measure_items(&model.sections, model.prepare, &model.schedule, &problem):
        raise_error(&problem)
    return model_bytes(steps), micrort_context_bytes(<const micrort_model*>&model, 1)
