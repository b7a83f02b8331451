# What an exported model needs of the engine, and of memory.

# needs core: elements, steps
# needs validator: file, problems, template
# needs api: c_basics, c_contexts, c_models, python_arrays

from libc.stdint cimport uint64_t
from libc.string cimport memset


cdef struct Kernels:
    # As the masks of port/sets.h.
    uint64_t kinds, layouts


cdef void add_kernels(Bytes plan, Kernels* kernels, Problem* problem) noexcept nogil:
    cdef Bytes rest = Bytes(plan.data + sizeof(PlanHeader), plan.size - sizeof(PlanHeader))
    cdef Step step
    while rest.size and read_step(&rest, <Step*>memset(&step, 0, sizeof(step)), problem):
        kernels.kinds |= 1ULL << (K_CONV if step.kind == K_MATMUL else step.kind)
        if step.kind in (K_CONV, K_MATMUL):
            kernels.layouts |= 1ULL << step.options.conv.layout
        elif step.kind == K_DEPTHWISE:
            kernels.layouts |= 1ULL << (L_QUADS if step.operands[X].type == T_UINT8 else L_PANELS)


def kernels_needed(plan, templates):
    """Return a mask of the kinds of step in these sections of a checked file, and one of their weights' layouts."""
    cdef Kernels kernels = Kernels(0, 0)
    cdef Bytes rest = bytes_of(templates)
    cdef Template template
    cdef Problem problem
    start_problem(&problem)
    if plan.size:
        add_kernels(bytes_of(plan), &kernels, &problem)
    while rest.size and find_template(&rest, &template, &problem):
        add_kernels(template.plan, &kernels, &problem)
    return kernels.kinds, kernels.layouts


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
