# Reads a template where it lies, trusting none of it.
#
# One that passes can be specialised for any sizes within its own memory. What comes of that is only a plan, which is
# checked as any other.

# needs core: limits, templates
# needs validator: file, problems

from libc.stdint cimport int32_t, int64_t, uint64_t


cdef struct Template:
    const TemplateHeader* header
    const SizeOperation* operations
    const Blank* blanks
    const Sampling* samplings
    Bytes plan, ports, texts, notes, tables
    Py_ssize_t step_count


cdef inline int64_t largest_register() noexcept nogil:
    """Return a limit that keeps the sum of any two registers from overflowing."""
    return <int64_t>1 << 61


cdef Bytes take_part(Bytes* rest, uint64_t size, Problem* problem) noexcept nogil:
    cdef Bytes part = Bytes(rest.data, 0)
    if size > rest.size or padded(size) > rest.size:
        damaged(problem, "a template or a flow is cut short")
    else:
        part.size = size
        rest[0] = Bytes(rest.data + padded(size), rest.size - padded(size))
    return part


cdef bint check_operation(const Template* template, size_t number, Problem* problem) noexcept nogil:
    cdef const SizeOperation* operation = &template.operations[number]
    cdef uint64_t a = operation.a, b = operation.b
    cdef bint is_valid
    if operation.operator == O_CONSTANT:
        is_valid = -largest_register() <= operation.b <= largest_register()
    elif operation.operator == O_INPUT:
        is_valid = a < input_count(template.ports) and b < port_at(template.ports, a).rank
    elif operation.operator == O_WORD:
        is_valid = a < input_count(template.ports) and operation.b >= 0
    elif O_ADD <= operation.operator <= O_MAX:
        is_valid = a < number and b < number
    elif O_ZERO <= operation.operator <= O_NONNEGATIVE:
        is_valid = a < number and b < template.texts.size
    else:
        return fail(problem, MICRORT_UNSUPPORTED, "the file needs a newer micrort, for an operation on sizes")
    return is_valid or damaged(problem, "an operation on sizes reads what isn't there")


cdef inline Bytes target_of(const Template* template, const Blank* blank) noexcept nogil:
    return template.plan if blank.target == B_PLAN else template.tables if blank.target == B_TABLES else template.ports


cdef bint check_blank(const Template* template, const Blank* blank, Problem* problem) noexcept nogil:
    cdef size_t width = sizeof(int64_t) if blank.format == N_INT64 else sizeof(int32_t)
    if not (B_PLAN <= blank.target <= B_PORTS and N_INT32 <= blank.format <= N_RECIPROCAL):
        return fail(problem, MICRORT_UNSUPPORTED, "the file needs a newer micrort, for a blank of its plan")
    if blank.source >= template.header.operation_count:
        return damaged(problem, "a blank reads what isn't there")
    return holds(target_of(template, blank), blank.offset, 1, width) or damaged(problem, "a blank lies outside")


cdef bint check_sampling(const Template* template, const Sampling* s, Problem* problem) noexcept nogil:
    cdef size_t highest = max(s.indices, s.weights, s.inputs, s.outputs, s.slope, s.offset, s.denominator)
    if s.taps not in (1, 2, 4) or s.excludes_outside not in (0, 1):
        return fail(problem, MICRORT_UNSUPPORTED, "the file needs a newer micrort, for the table of a resize")
    return highest < template.header.operation_count or damaged(problem, "the table of a resize reads what isn't there")


cdef bint find_template(Bytes* rest, Template* template, Problem* problem) noexcept nogil:
    """Find the parts of the next template."""
    cdef const TemplateHeader* header = <const TemplateHeader*>take_part(rest, sizeof(TemplateHeader), problem).data
    if problem.status:
        return False
    cdef uint64_t operation_bytes = <uint64_t>header.operation_count * sizeof(SizeOperation)
    cdef uint64_t sampling_bytes = <uint64_t>header.sampling_count * sizeof(Sampling)
    template.header = header
    template.operations = <const SizeOperation*>take_part(rest, operation_bytes, problem).data
    template.blanks = <const Blank*>take_part(rest, <uint64_t>header.blank_count * sizeof(Blank), problem).data
    template.samplings = <const Sampling*>take_part(rest, sampling_bytes, problem).data
    template.plan = take_part(rest, header.plan_bytes, problem)
    template.ports = take_part(rest, header.port_bytes, problem)
    template.texts = take_part(rest, header.text_bytes, problem)
    template.notes = take_part(rest, header.note_bytes, problem)
    template.tables = take_part(rest, header.table_bytes, problem)
    return not problem.status and count_steps(template.plan, &template.step_count, problem)


cdef bint check_template(const Template* template, Problem* problem) noexcept nogil:
    cdef const TemplateHeader* header = template.header
    cdef size_t i
    if not check_ports(template.ports, False, problem):
        return False
    if template.texts.size and template.texts.data[template.texts.size - 1]:
        return damaged(problem, "a template's last text has no end")
    if header.table_bytes_register >= min(header.operation_count, <size_t>MAX_PRELUDE):
        return damaged(problem, "a template doesn't say how large its tables are")
    for i in range(header.operation_count):
        check_operation(template, i, problem)
    for i in range(header.blank_count):
        check_blank(template, &template.blanks[i], problem)
    for i in range(header.sampling_count):
        check_sampling(template, &template.samplings[i], problem)
    return not problem.status


cdef bint check_templates(Bytes rest, Problem* problem) noexcept nogil:
    """Check templates that lie one after another."""
    cdef Template template
    while rest.size and find_template(&rest, &template, problem):
        if not check_template(&template, problem):
            break
    return not problem.status
