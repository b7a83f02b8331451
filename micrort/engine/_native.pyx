# The engine as Python sees it: records in, arrays in and out.

cimport numpy as cnp

from micrort.engine.port.platform cimport *

include "api/executor.pxi"
include "api/lent_threads.pxi"
include "api/signals.pxi"
include "api/python_arrays.pxi"
include "api/python_random.pxi"
include "api/python_steps.pxi"
include "api/python_templates.pxi"
include "api/python_outlines.pxi"
include "api/python_flows.pxi"
include "api/python_export.pxi"
include "api/python_workloads.pxi"
include "api/python_programs.pxi"

cnp.import_array()

OPENMP = bool(HAS_OPENMP)
FILE_VERSION = FORMAT_VERSION
MAX_REGISTER = largest_register()


# The address of each found set's preparer, by its name. Asking the CPU for each plan is slow in a virtual machine.
cdef dict PREPARERS = {}


def find_kernel_set(bytes wanted):
    """Return the name of the wanted kernel set, or of the best if that is empty. Return None if the CPU lacks it."""
    cdef JobPreparer prepare = NULL
    cdef const char* name = kernel_set(<const char*>wanted if wanted else NULL, &prepare)
    if not name:
        return None
    PREPARERS[name.decode()] = <size_t>prepare
    return name.decode()


def kernel_sets():
    """Return the names of the kernel sets that this CPU can run, best first."""
    return list(filter(None, map(find_kernel_set, (<bytes>KERNEL_SET_NAMES).split())))


def preparer_of(isa):
    return PREPARERS[isa]


def bound_cores():
    """Return how many cores the process had before OpenMP pinned its first thread to one, or 0 if it didn't."""
    return cores_if_bound()


def before_fork():
    dismiss_workers()
    if not HAS_OPENMP:
        retire_helpers()


def release_free_memory():
    trim_heap()


def ring_budget(double tensor_bytes, Py_ssize_t item_size):
    """Return the bytes that a chain's rings may take, given those of one sample of a tensor that passes through."""
    return budget_for_rings(tensor_bytes, item_size)


def checksum_of(block):
    cdef Bytes data = bytes_of(block)
    if data.size % 32:
        raise ValueError("a checksum takes multiples of 32 bytes")
    return checksum(data.data, data.size)


def split_file(file):
    """Check a .mrt file, and return slices of it: plan, tables, weights, ports, metadata, notes, templates, flow."""
    cdef Bytes whole = bytes_of(file)
    cdef Sections sections
    cdef Problem problem
    start_problem(&problem)
    with nogil:
        read_sections(whole, True, &sections, &problem)
    if problem.status:
        raise_error(&problem)
    return [part_of_file(file, sections.plan), part_of_file(file, sections.tables),
            part_of_file(file, sections.weights), part_of_file(file, sections.ports),
            part_of_file(file, sections.metadata), part_of_file(file, sections.notes),
            part_of_file(file, sections.templates), part_of_file(file, sections.flow)]


cdef str text_in(Bytes section, Text text):
    return (section.data + text.offset)[:text.length].decode(errors="replace")


def decode_metadata(section):
    """Return as a dict the metadata section that split_file gave."""
    cdef Bytes data = bytes_of(section)
    cdef size_t i
    return {text_in(data, metadata_at(data, i).key): text_in(data, metadata_at(data, i).value)
            for i in range(metadata_count(data))}


def decode_ports(section, bint may_be_free):
    """Return the inputs and the outputs, as lists of (name, shape, type, scale, zero point)."""
    cdef Bytes data = bytes_of(section)
    cdef const PortRecord* port
    cdef Problem problem
    cdef size_t i, axis
    start_problem(&problem)
    if not check_ports(data, may_be_free, &problem):
        raise_error(&problem)
    ports = []
    for i in range(port_count(data)):
        port = port_at(data, i)
        shape = tuple([port_shape(data, i)[axis] for axis in range(port.rank)])
        ports.append((text_in(data, port.name), shape, port.type, port.scale, port.zero_point))
    return ports[:input_count(data)], ports[input_count(data):]


cdef class Shortcut:
    """Holds the program of a model's latest plan, if it has one."""

    cdef public Program program


cdef class Runnable:
    """The base of `Model`, whose `_check_and_run` gets any run that needs checking, converting or planning.

    Any other goes straight to the engine, since one call of Python code would slow the smallest models by a twentieth.
    """

    cdef public Shortcut _shortcut

    def run(self, feeds, out=None):
        """run($self, /, feeds, out=None)\n--\n\n\
Return the outputs by name, in the graph's order. `out` names arrays to fill in place of new ones."""
        cdef Program program = self._shortcut.program if out is None and self._shortcut is not None else None
        try:
            results = None if program is None else program.run(feeds)
        except BadInput:
            results = None  # The long way round meets it again, and can say where.
        return self._check_and_run(feeds, out) if results is None else results
