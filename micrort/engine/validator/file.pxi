# Reads a .mrt file where it lies, trusting none of it. docs/file-format.md describes it; formats/mrt.py writes it.

# needs core: jobs, limits, sizes, steps
# needs validator: problems

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset


cdef enum:
    FORMAT_VERSION = 1
    REQUIRED = 1  # the flag of a section that a reader may not skip
    MAX_PORT_RANK = 64
    LARGEST_INT32 = 0x7fffffff
    FREE_SIZE = -1  # in the ports of a file that has no plan


cdef struct FileHeader:
    char magic[8]
    uint32_t version
    uint32_t section_count
    uint64_t file_bytes
    uint64_t table_checksum


cdef struct SectionEntry:
    char tag[4]
    uint32_t flags
    uint64_t offset
    uint64_t size
    uint64_t checksum


cdef struct PlanHeader:
    # The steps follow, each a StepHeader, its operands up to the last present, and its options up to the last
    # that isn't zero.
    uint64_t arena_bytes
    uint64_t step_count


cdef struct StepHeader:
    uint32_t kind
    uint16_t operand_count
    uint16_t option_bytes
    uint64_t arena_bytes


cdef struct Text:
    uint32_t offset  # in its section
    uint32_t length  # a zero byte follows


cdef struct PortHeader:
    uint32_t inputs
    uint32_t outputs


cdef struct PortRecord:
    Text name
    int32_t type
    uint32_t rank
    uint32_t shape  # the offset in its section of `rank` int64
    int32_t zero_point
    double scale


cdef struct MetadataRecord:
    # A uint64 count comes before the first.
    Text key
    Text value


cdef struct Bytes:
    const char* data
    size_t size


cdef struct Sections:
    Bytes plan, tables, weights, ports, metadata, notes, templates, flow
    size_t file_bytes


cdef inline uint64_t rotated(uint64_t value, int by) noexcept nogil:
    return value << by | value >> (64 - by)


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    return rotated(state + word * 0xC2B2AE3D27D4EB4FULL, 31) * 0x9E3779B185EBCA87ULL


cdef inline uint64_t merged(uint64_t total, uint64_t lane) noexcept nogil:
    return (total ^ mixed(0, lane)) * 0x9E3779B185EBCA87ULL + 0x85EBCA77C2B2AE63ULL


cdef uint64_t checksum(const char* data, size_t size) noexcept nogil:
    """Return the XXH64 with seed 0, for sizes that are multiples of 32."""
    cdef uint64_t a = 0x60EA27EEADC0B5D6ULL, b = 0xC2B2AE3D27D4EB4FULL, c = 0, d = 0x61C8864E7A143579ULL
    cdef uint64_t total = 0x27D4EB2F165667C5ULL
    cdef const uint64_t* words = <const uint64_t*>data
    while words < <const uint64_t*>(data + size):
        a, b, c, d = mixed(a, words[0]), mixed(b, words[1]), mixed(c, words[2]), mixed(d, words[3])
        words += 4
    if size:
        total = rotated(a, 1) + rotated(b, 7) + rotated(c, 12) + rotated(d, 18)
        total = merged(merged(merged(merged(total, a), b), c), d) + size
    total = (total ^ total >> 33) * 0xC2B2AE3D27D4EB4FULL
    total = (total ^ total >> 29) * 0x165667B19E3779F9ULL
    return total ^ total >> 32


cdef inline uint64_t padded(uint64_t size) noexcept nogil:
    return (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


cdef inline bint holds(Bytes section, uint64_t offset, uint64_t count, size_t each) noexcept nogil:
    return offset <= section.size and count <= (section.size - offset) // each


cdef bint damaged(Problem* problem, const char* what) noexcept nogil:
    return fail(problem, MICRORT_BAD_FILE, "the file is damaged: $", what)


cdef bint read_header(Bytes file, Problem* problem) noexcept nogil:
    cdef const FileHeader* header = <const FileHeader*>file.data
    if file.size < sizeof(header.magic) or memcmp(header.magic, b"\x89MRT\r\n\x1a\n", sizeof(header.magic)):
        return fail(problem, MICRORT_BAD_FILE, "this is not a .mrt file; `micrort compile` makes one from ONNX")
    if file.size < sizeof(FileHeader):
        return fail(problem, MICRORT_BAD_FILE, "the file is truncated: it has only # bytes", NULL, file.size)
    if header.version > FORMAT_VERSION:
        return fail(problem, MICRORT_UNSUPPORTED, "the file has format version #, but this micrort reads up to #; "
                    "upgrade it, or compile the model again", NULL, header.version, FORMAT_VERSION)
    if header.file_bytes > file.size:
        return fail(problem, MICRORT_BAD_FILE, "the file is truncated: it has # of its # bytes", NULL, file.size,
                    header.file_bytes)
    cdef uint64_t end = padded(sizeof(FileHeader) + <uint64_t>header.section_count * sizeof(SectionEntry))
    if (header.version == 0 or header.file_bytes % ALIGNMENT or end > header.file_bytes
            or checksum(<const char*>(header + 1), end - sizeof(FileHeader)) != header.table_checksum):
        return damaged(problem, "its header or its table of sections is wrong")
    return True


cdef Bytes* section_tagged(Sections* sections, const char* tag) noexcept nogil:
    if not memcmp(tag, b"PLAN", 4): return &sections.plan
    if not memcmp(tag, b"TABL", 4): return &sections.tables
    if not memcmp(tag, b"WGHT", 4): return &sections.weights
    if not memcmp(tag, b"PORT", 4): return &sections.ports
    if not memcmp(tag, b"META", 4): return &sections.metadata
    if not memcmp(tag, b"NOTE", 4): return &sections.notes
    if not memcmp(tag, b"TMPL", 4): return &sections.templates
    if not memcmp(tag, b"FLOW", 4): return &sections.flow
    return NULL


cdef bint read_sections(Bytes file, bint check_weights, Sections* sections, Problem* problem) noexcept nogil:
    """Find and check the sections of a file at an aligned address.

    They lie in the table's order, so every byte is under a checksum.
    """
    cdef const FileHeader* header = <const FileHeader*>file.data
    cdef const SectionEntry* entry
    cdef Bytes* section
    cdef char tag[5]
    cdef size_t i, k
    if not read_header(file, problem):
        return False
    cdef uint64_t end = padded(sizeof(FileHeader) + header.section_count * sizeof(SectionEntry))
    memset(sections, 0, sizeof(Sections))
    sections.file_bytes, tag[4] = header.file_bytes, 0
    for i in range(header.section_count):
        entry = <const SectionEntry*>(header + 1) + i
        section = section_tagged(sections, entry.tag)
        for k in range(4):
            tag[k] = entry.tag[k] if c' ' <= entry.tag[k] <= c'~' else c'?'
        if entry.offset != end or entry.size > header.file_bytes - end or (section and section.data):
            return fail(problem, MICRORT_BAD_FILE, "the file is damaged: section $ is out of place", tag)
        if entry.flags & REQUIRED and (not section or entry.flags != REQUIRED):
            return fail(problem, MICRORT_UNSUPPORTED, "the file needs a newer micrort, for its section $", tag)
        if check_weights or section != &sections.weights:
            if checksum(file.data + end, padded(entry.size)) != entry.checksum:
                return fail(problem, MICRORT_BAD_FILE, "the file is damaged: section $ fails its checksum", tag)
        if section and entry.flags <= REQUIRED:
            section[0] = Bytes(file.data + end, entry.size)
        end += padded(entry.size)
    if end != header.file_bytes:
        return damaged(problem, "its sections don't add up to its size")
    cdef bint has_steps = sections.tables.data != NULL if sections.plan.data else sections.templates.size > 0
    if sections.flow.data:
        has_steps = sections.templates.data and not sections.plan.data
    if not (has_steps and sections.weights.data and sections.ports.data):
        return damaged(problem, "it lacks one of the sections PLAN, TABL, WGHT and PORT")
    return check_metadata(sections.metadata, problem)


cdef bint is_text(Bytes section, Text text) noexcept nogil:
    return holds(section, text.offset, <uint64_t>text.length + 1, 1) and section.data[text.offset + text.length] == 0


cdef inline uint64_t metadata_count(Bytes metadata) noexcept nogil:
    return (<const uint64_t*>metadata.data)[0] if metadata.size else 0


cdef inline const MetadataRecord* metadata_at(Bytes metadata, size_t index) noexcept nogil:
    return <const MetadataRecord*>(metadata.data + sizeof(uint64_t)) + index


cdef bint check_metadata(Bytes metadata, Problem* problem) noexcept nogil:
    cdef size_t i
    if metadata.size and not (metadata.size >= sizeof(uint64_t)
                              and holds(metadata, sizeof(uint64_t), metadata_count(metadata), sizeof(MetadataRecord))):
        return damaged(problem, "its metadata is cut short")
    for i in range(metadata_count(metadata)):
        if not (is_text(metadata, metadata_at(metadata, i).key) and is_text(metadata, metadata_at(metadata, i).value)):
            return damaged(problem, "its metadata is cut short")
    return True


cdef inline size_t input_count(Bytes ports) noexcept nogil:
    return (<const PortHeader*>ports.data).inputs


cdef inline size_t port_count(Bytes ports) noexcept nogil:
    return input_count(ports) + (<const PortHeader*>ports.data).outputs


cdef inline const PortRecord* port_at(Bytes ports, size_t index) noexcept nogil:
    return <const PortRecord*>(ports.data + sizeof(PortHeader)) + index


cdef inline const int64_t* port_shape(Bytes ports, size_t index) noexcept nogil:
    return <const int64_t*>(ports.data + port_at(ports, index).shape)


cdef size_t port_bytes(Bytes ports, size_t index) noexcept nogil:
    cdef size_t size = item_size(port_at(ports, index).type), axis
    for axis in range(port_at(ports, index).rank):
        size *= max(port_shape(ports, index)[axis], 0)
    return size


cdef inline double largest_bytes() noexcept nogil:
    """Return the limit for a tensor or an arena. It lets the kernels add up and multiply sizes without overflow."""
    return <int64_t>1 << (46 if sizeof(size_t) > 4 else 29)


cdef bint check_port(Bytes ports, size_t index, bint may_be_free, Problem* problem) noexcept nogil:
    cdef const PortRecord* port = port_at(ports, index)
    cdef double size = item_size(port.type)
    cdef size_t axis
    if not (is_text(ports, port.name) and port.shape % sizeof(int64_t) == 0
            and holds(ports, port.shape, port.rank, sizeof(int64_t)) and 0 <= port.scale < INFINITY):
        return damaged(problem, "the record of an input or output is wrong")
    cdef const char* name = ports.data + port.name.offset
    if not is_type(port.type) or port.rank > MAX_PORT_RANK:
        return fail(problem, MICRORT_UNSUPPORTED, 'tensor "$" has a type or a rank that this micrort lacks', name)
    for axis in range(port.rank):
        if not (may_be_free and port_shape(ports, index)[axis] == FREE_SIZE):
            size *= <uint64_t>port_shape(ports, index)[axis] or 1
    return size <= largest_bytes() or fail(problem, MICRORT_TOO_LARGE, 'tensor "$" is too large to address', name)


cdef bint check_ports(Bytes ports, bint may_be_free, Problem* problem) noexcept nogil:
    cdef const PortHeader* header = <const PortHeader*>ports.data
    cdef size_t i
    if not (ports.size >= sizeof(PortHeader)
            and holds(ports, sizeof(PortHeader), <uint64_t>header.inputs + header.outputs, sizeof(PortRecord))):
        return damaged(problem, "its list of inputs and outputs is cut short")
    for i in range(port_count(ports)):
        if not check_port(ports, i, may_be_free, problem):
            return False
    return True


cdef bint count_steps(Bytes plan, Py_ssize_t* count, Problem* problem) noexcept nogil:
    cdef const PlanHeader* header = <const PlanHeader*>plan.data
    if not (plan.size >= sizeof(PlanHeader)
            and holds(plan, sizeof(PlanHeader), header.step_count, sizeof(StepHeader))):
        return damaged(problem, "its plan is cut short")
    if <double>header.step_count * sizeof(Job) > largest_bytes():
        return fail(problem, MICRORT_TOO_LARGE, "the plan has too many steps")
    count[0] = header.step_count
    return True


cdef bint read_step(Bytes* rest, Step* step, Problem* problem) noexcept nogil:
    """Read the next record into a step that is all zeros."""
    cdef StepHeader header
    if rest.size < sizeof(header):
        return damaged(problem, "its plan is cut short")
    memcpy(&header, rest.data, sizeof(header))
    cdef size_t operand_bytes = header.operand_count * sizeof(Tensor)
    cdef size_t size = sizeof(header) + operand_bytes + header.option_bytes
    if size > rest.size:
        return damaged(problem, "its plan is cut short")
    if header.operand_count > MAX_OPERANDS or header.option_bytes > sizeof(Options):
        return fail(problem, MICRORT_UNSUPPORTED, "the file needs a newer micrort, for a step's operands or options")
    step.kind, step.arena_bytes = header.kind, header.arena_bytes
    memcpy(step.operands, rest.data + sizeof(header), operand_bytes)
    memcpy(&step.options, rest.data + sizeof(header) + operand_bytes, header.option_bytes)
    rest[0] = Bytes(rest.data + size, rest.size - size)
    return True
