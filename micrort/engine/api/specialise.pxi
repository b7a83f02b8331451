# Makes a template's plan for one set of input shapes: it runs the program, and then fills in the blanks.

# needs core: jobs, run, sizes, templates
# needs validator: file, problems, template
# needs api: load, sampling

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from micrort.engine.port.platform cimport *


cdef struct InputShape:
    const int64_t* sizes
    size_t rank


cdef struct Inputs:
    const InputShape* shapes
    size_t count
    const Bytes* contents  # of each, or NULL if those are not known


cdef struct Misfit:
    Py_ssize_t progress  # the guards that had passed
    const char* reason


cdef bint has_ranks(const Template* template, Inputs inputs) noexcept nogil:
    cdef size_t i
    if inputs.count != input_count(template.ports):
        return False
    for i in range(inputs.count):
        if inputs.shapes[i].rank != port_at(template.ports, i).rank:
            return False
    return True


cdef inline bint passes(int operator, int64_t value) noexcept nogil:
    return value == 0 if operator == O_ZERO else value != 0 if operator == O_NONZERO else value >= 0


cdef inline int64_t combined(int operator, int64_t a, int64_t b) noexcept nogil:
    """Return the result of an operation on two registers, or a number beyond the largest if there is none."""
    if operator == O_ADD:
        return a + b
    if operator == O_MUL:
        return a * b if -largest_register() <= <double>a * b <= largest_register() else largest_register() + 1
    if operator == O_FLOOR_DIV:
        return floor_div(a, b) if b > 0 else largest_register() + 1
    return min(a, b) if operator == O_MIN else max(a, b)


cdef int64_t read_word(const Template* template, Inputs inputs, const SizeOperation* operation) noexcept nogil:
    """Return the word that an operation reads, or a number beyond the largest if there is none."""
    cdef size_t width = min(item_size(port_at(template.ports, operation.a).type), <Py_ssize_t>sizeof(int32_t))
    cdef int32_t word = 0
    if not inputs.contents or <uint64_t>operation.b >= inputs.contents[operation.a].size // width:
        return largest_register() + 1
    memcpy(<char*>(&word + 1) - width, inputs.contents[operation.a].data + operation.b * width, width)
    return word >> 8 * (sizeof(word) - width)


cdef bint reads_the_same(const Template* template, Inputs inputs, const int64_t* registers) noexcept nogil:
    """Tell whether the inputs still hold the words that are in these registers."""
    cdef size_t i
    if not has_ranks(template, inputs):
        return False
    for i in range(template.header.operation_count):
        if template.operations[i].operator == O_WORD:
            if read_word(template, inputs, &template.operations[i]) != registers[i]:
                return False
    return True


cdef bint evaluate(const Template* template, Inputs inputs, size_t operation_count, int64_t* registers,
                   Misfit* misfit) noexcept nogil:
    """Run the first so many operations, and tell whether the template fits the inputs that far."""
    cdef const SizeOperation* operation
    cdef int64_t value
    cdef size_t passed = 0, i
    if not has_ranks(template, inputs):
        misfit[0] = Misfit(0, "its inputs have other ranks")
        return False
    for i in range(operation_count):
        operation = &template.operations[i]
        if operation.operator == O_CONSTANT:
            value = operation.b
        elif operation.operator == O_INPUT:
            value = inputs.shapes[operation.a].sizes[operation.b]
        elif operation.operator == O_WORD:
            value = read_word(template, inputs, operation)
        elif operation.operator <= O_MAX:
            value = combined(operation.operator, registers[operation.a], registers[operation.b])
        elif passes(operation.operator, registers[operation.a]):
            value, passed = 0, passed + 1
        else:
            misfit[0] = Misfit(passed, template.texts.data + operation.b)
            return False
        if not -largest_register() <= value <= largest_register():
            misfit[0] = Misfit(passed, "its tensors would be too large")
            return False
        registers[i] = value
    return True


cdef Py_ssize_t table_bytes_for(const Template* template, const int64_t* registers, double max_bytes,
                                Problem* problem) noexcept nogil:
    cdef int64_t size = registers[template.header.table_bytes_register]
    if size > min(max_bytes, largest_bytes()):
        return fail(problem, MICRORT_TOO_LARGE, "the model's tables need # bytes, which is over the limit", NULL, size)
    return max(size, <int64_t>template.tables.size)


cdef bint fill_blank(const Blank* blank, int64_t value, char* target, Problem* problem) noexcept nogil:
    cdef int32_t as_int32 = <int32_t>value
    cdef float real
    if blank.format == N_INT64:
        memcpy(target + blank.offset, &value, sizeof(value))
    elif blank.format != N_INT32:
        real = value if blank.format == N_FLOAT32 else 1 / <double>(value or 1)
        memcpy(target + blank.offset, &real, sizeof(real))
    elif as_int32 == value:
        memcpy(target + blank.offset, &as_int32, sizeof(as_int32))
    else:
        return fail(problem, MICRORT_TOO_LARGE, "a tensor has more than # elements along one axis", NULL, LARGEST_INT32)
    return True


cdef bint fill_blanks(const Template* template, const int64_t* registers, const Sections* sections,
                      Problem* problem) noexcept nogil:
    """Write the plan, the ports and the tables into sections that have room for them."""
    cdef const Blank* blank
    cdef char* targets[4]
    cdef size_t i
    targets[<int>B_PLAN] = <char*>memcpy(<char*>sections.plan.data, template.plan.data, template.plan.size)
    targets[<int>B_PORTS] = <char*>memcpy(<char*>sections.ports.data, template.ports.data, template.ports.size)
    targets[<int>B_TABLES] = <char*>memcpy(<char*>sections.tables.data, template.tables.data, template.tables.size)
    memset(targets[<int>B_TABLES] + template.tables.size, 0, sections.tables.size - template.tables.size)
    for i in range(template.header.blank_count):
        blank = &template.blanks[i]
        if not fill_blank(blank, registers[blank.source], targets[blank.target], problem):
            return False
    for i in range(template.header.sampling_count):
        if not fill_sampling(&template.samplings[i], registers, sections.tables, problem):
            return False
    if (<const PlanHeader*>sections.plan.data).step_count != <size_t>template.step_count:
        return damaged(problem, "a blank changes the number of its steps")
    return True


cdef inline uint64_t register_bytes(const Template* template) noexcept nogil:
    return padded(<uint64_t>template.header.operation_count * sizeof(int64_t))


cdef inline uint64_t specialised_bytes(const Template* template, uint64_t table_bytes) noexcept nogil:
    """Return the size of a template's jobs, then its plan, its ports and its tables."""
    return (padded(<uint64_t>template.step_count * sizeof(Job)) + padded(template.plan.size)
            + padded(template.ports.size) + padded(table_bytes))


cdef bint take_specialised(const Template* template, const int64_t* registers, char* memory, double max_tensor_bytes,
                           JobPreparer prepare, Sections* sections, Schedule* schedule,
                           Problem* problem) noexcept nogil:
    """Make a schedule for one thread in memory of that size. The sections come with their weights."""
    cdef size_t jobs_size = padded(template.step_count * sizeof(Job))
    sections.plan = Bytes(memory + jobs_size, template.plan.size)
    sections.ports = Bytes(sections.plan.data + padded(template.plan.size), template.ports.size)
    sections.tables.data = sections.ports.data + padded(template.ports.size)
    sections.tables.size = table_bytes_for(template, registers, max_tensor_bytes, problem)
    memset(schedule, 0, sizeof(Schedule))
    schedule.jobs, schedule.count = <Job*>memset(memory, 0, jobs_size), template.step_count
    return (not problem.status and fill_blanks(template, registers, sections, problem)
            and take_plan(sections, max_tensor_bytes, prepare, schedule, problem))
