# The C interface: what a model takes and gives, and its metadata.

# needs validator: file, problems
# needs api: c_basics

from libc.stddef cimport ptrdiff_t
from libc.string cimport memcmp, memcpy, memset, strcmp


cdef inline Bytes ports_of(const micrort_model* model) noexcept nogil:
    return (<const Model*>model).sections.ports


cdef inline const char* port_name(Bytes ports, size_t index) noexcept nogil:
    return ports.data + port_at(ports, index).name.offset


cdef public size_t micrort_input_count(const micrort_model* model) noexcept nogil:
    return input_count(ports_of(model)) if model else 0


cdef public size_t micrort_output_count(const micrort_model* model) noexcept nogil:
    return port_count(ports_of(model)) - input_count(ports_of(model)) if model else 0


cdef micrort_tensor_info info_of_port(Bytes ports, size_t index) noexcept nogil:
    cdef const PortRecord* port = port_at(ports, index)
    cdef micrort_tensor_info own
    memset(&own, 0, sizeof(own))
    own.name, own.shape, own.rank = port_name(ports, index), port_shape(ports, index), port.rank
    own.bytes, own.type, own.zero_point, own.scale = port_bytes(ports, index), port.type, port.zero_point, port.scale
    return own


cdef micrort_status give_info(micrort_tensor_info own, micrort_tensor_info* info) noexcept nogil:
    """Fill the fields that a caller's struct has too. It may be shorter or longer than this version's."""
    if not info or not is_struct_size(info.size):
        return MICRORT_BAD_ARGUMENT
    own.size = info.size
    memcpy(info, &own, min(own.size, sizeof(own)))
    return MICRORT_OK


cdef public micrort_status micrort_input_info(const micrort_model* model, size_t index,
                                              micrort_tensor_info* info) noexcept nogil:
    if index >= micrort_input_count(model):
        return MICRORT_BAD_ARGUMENT
    return give_info(info_of_port(ports_of(model), index), info)


cdef public micrort_status micrort_output_info(const micrort_model* model, size_t index,
                                               micrort_tensor_info* info) noexcept nogil:
    if index >= micrort_output_count(model):
        return MICRORT_BAD_ARGUMENT
    return give_info(info_of_port(ports_of(model), micrort_input_count(model) + index), info)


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


cdef public const char* micrort_frame_format(const micrort_model* model, size_t index) noexcept nogil:
    cdef const char* prefix = "micrort.frame."
    cdef size_t length = 14, i
    cdef Bytes metadata = (<const Model*>model).sections.metadata if model else Bytes(NULL, 0)
    cdef const char* key
    for i in range(metadata_count(metadata) if index < micrort_input_count(model) else 0):
        key = micrort_metadata_key(model, i)
        if (metadata_at(metadata, i).key.length > length and not memcmp(key, prefix, length)
                and not strcmp(key + length, port_name(ports_of(model), index))):
            return metadata.data + metadata_at(metadata, i).value.offset
    return NULL
