# Templates as Python sees them.

# needs validator: file, problems, template
# needs api: python_arrays, specialise

cimport numpy as cnp
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t
from libc.string cimport memcmp


cdef enum:
    SMALL_TABLES = 65536  # bytes, which aren't worth aligning to cache lines


cdef new_block(cnp.npy_intp size):
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)


cdef inline bint has_same_records(Bytes ports, Bytes checked) noexcept nogil:
    """Tell whether two sections of ports agree in all but their shapes and names."""
    return not memcmp(ports.data, checked.data, <const char*>port_at(checked, port_count(checked)) - checked.data)


cdef class CheckedTemplate:
    """The template at the start of a block of bytes, which must stay as it is."""

    cdef Template template
    cdef cnp.ndarray block
    cdef Bytes whole

    def __init__(self, block):
        cdef Bytes rest = bytes_of(block)
        cdef Problem problem
        start_problem(&problem)
        self.block, self.whole = block, rest
        if not (find_template(&rest, &self.template, &problem) and check_template(&self.template, &problem)):
            raise_error(&problem)
        self.whole.size -= rest.size

    def parts(self):
        """Return, as slices of the block: the whole template, its ports and its notes."""
        return (part_of_file(self.block, self.whole), part_of_file(self.block, self.template.ports),
                part_of_file(self.block, self.template.notes))

    @property
    def blank_count(self):
        return self.template.header.blank_count

    def evaluate(self, shapes, arrays=()):
        """Return the registers for these input shapes or, if it doesn't fit them, (how far it came, the reason).

        A block's template may read elements, and so needs the `arrays` that have these shapes too.
        """
        cdef cnp.npy_intp count = self.template.header.operation_count
        cdef cnp.ndarray registers = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)
        cdef Py_ssize_t inputs = len(shapes), axes = sum([len(shape) for shape in shapes]), used = 0, i
        cdef InputShape* given = <InputShape*>allocate(inputs + axes, sizeof(InputShape) + sizeof(Bytes))
        cdef Bytes* contents = <Bytes*>(given + inputs)
        cdef int64_t* sizes = <int64_t*>(contents + inputs)
        cdef cnp.ndarray array
        cdef Misfit misfit
        try:
            for i in range(inputs):
                given[i] = InputShape(sizes + used, len(shapes[i]))
                for size in shapes[i]:
                    sizes[used] = size
                    used += 1
            for i, array in zip(range(inputs), arrays):
                contents[i] = Bytes(cnp.PyArray_BYTES(array), cnp.PyArray_NBYTES(array))
            if evaluate(&self.template, Inputs(given, inputs, contents), count, <int64_t*>registers.data, &misfit):
                return registers
            return misfit.progress, misfit.reason.decode(errors="replace")
        finally:
            PyMem_Free(given)

    def fill(self, cnp.ndarray registers, double max_bytes, allocate_block):
        """Return the plan, the tables and the ports for the registers that `evaluate` gave."""
        cdef const int64_t* values = <const int64_t*>cnp.PyArray_DATA(registers)
        cdef Sections sections
        cdef Problem problem
        start_problem(&problem)
        cdef Py_ssize_t table_bytes = table_bytes_for(&self.template, values, max_bytes, &problem)
        if problem.status:
            raise_error(&problem)
        plan, ports = new_block(self.template.plan.size), new_block(self.template.ports.size)
        tables = allocate_block(table_bytes) if table_bytes > SMALL_TABLES else new_block(table_bytes)
        sections.plan, sections.tables, sections.ports = bytes_of(plan), bytes_of(tables), bytes_of(ports)
        if fill_blanks(&self.template, values, &sections, &problem) and not has_same_records(sections.ports,
                                                                                             self.template.ports):
            damaged(&problem, "a template makes a plan for other inputs or outputs")
        if problem.status:
            raise_error(&problem)
        return plan, tables, ports
