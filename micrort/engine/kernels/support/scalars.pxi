# Single elements of any type, read and written as int64, float32 or float64. An int64 holds a uint64's bits.

# needs core: elements, sizes

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef union FloatBits:
    float value
    uint32_t bits


cdef inline float from_bits(uint32_t bits) noexcept nogil:
    cdef FloatBits number
    number.bits = bits
    return number.value


cdef inline uint32_t to_bits(float value) noexcept nogil:
    cdef FloatBits number
    number.value = value
    return number.bits


cdef inline float from_float16(uint16_t half) noexcept nogil:
    cdef uint32_t sign = <uint32_t>(half & 0x8000) << 16, magnitude = half & 0x7fff
    if magnitude < 0x400:
        return from_bits(sign | to_bits(magnitude * <float>(1.0 / (1 << 24))))
    return from_bits(sign | (magnitude << 13) + ((224 if magnitude >= 0x7c00 else 112) << 23))


cdef inline uint16_t to_float16(float value) noexcept nogil:
    cdef uint32_t sign = to_bits(value) >> 16 & 0x8000, magnitude = to_bits(value) & 0x7fffffff
    if magnitude >= 0x47800000:
        return sign | (0x7e00 if magnitude > 0x7f800000 else 0x7c00)
    if magnitude < 0x38800000:  # A denormal: adding one half makes the hardware round at the right bit.
        return sign | to_bits(from_bits(magnitude) + <float>0.5) - to_bits(0.5)
    return sign | (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13


cdef inline uint16_t to_bfloat16(float value) noexcept nogil:
    cdef uint32_t bits = to_bits(value)
    return bits >> 16 | 0x40 if value != value else (bits + 0x7fff + (bits >> 16 & 1)) >> 16


cdef inline int64_t read_integer(const char* data, int type) noexcept nogil:
    if item_size(type) == 8:
        return (<const int64_t*>data)[0]
    if type == T_INT32:
        return (<const int32_t*>data)[0]
    if type == T_UINT32:
        return (<const uint32_t*>data)[0]
    if type == T_INT16:
        return (<const int16_t*>data)[0]
    if type == T_UINT16:
        return (<const uint16_t*>data)[0]
    if type == T_INT8:
        return (<const int8_t*>data)[0]
    return (<const uint8_t*>data)[0] if type == T_UINT8 else data[0] != 0


cdef inline void write_integer(char* data, int type, int64_t value) noexcept nogil:
    if item_size(type) == 8:
        (<int64_t*>data)[0] = value
    elif item_size(type) == 4:
        (<uint32_t*>data)[0] = <uint32_t>value
    elif item_size(type) == 2:
        (<uint16_t*>data)[0] = <uint16_t>value
    else:
        (<uint8_t*>data)[0] = value != 0 if type == T_BOOL else <uint8_t>value


cdef inline int64_t truncated(double value, int type) noexcept nogil:
    """Convert to an integer type. ONNX leaves a cast out of range undefined, and C would misbehave."""
    if type == T_BOOL:
        return value != 0
    if type == T_UINT64 and 0 <= value < 2.0 ** 64:
        return <uint64_t>value
    return <int64_t>value if -2.0 ** 63 <= value < 2.0 ** 63 else 0


cdef inline float read_float(const char* data, int type) noexcept nogil:
    if type == T_FLOAT32:
        return (<const float*>data)[0]
    if type == T_FLOAT16:
        return from_float16((<const uint16_t*>data)[0])
    if type == T_BFLOAT16:
        return from_bits(<uint32_t>(<const uint16_t*>data)[0] << 16)
    if type == T_FLOAT64:
        return <float>(<const double*>data)[0]
    return <float>(<const uint64_t*>data)[0] if type == T_UINT64 else <float>read_integer(data, type)


cdef inline void write_float(char* data, int type, float value) noexcept nogil:
    if type == T_FLOAT32:
        (<float*>data)[0] = value
    elif type == T_FLOAT16:
        (<uint16_t*>data)[0] = to_float16(value)
    elif type == T_BFLOAT16:
        (<uint16_t*>data)[0] = to_bfloat16(value)
    elif type == T_FLOAT64:
        (<double*>data)[0] = value
    else:
        write_integer(data, type, truncated(value, type))


cdef inline double read_double(const char* data, int type) noexcept nogil:
    if type == T_FLOAT64:
        return (<const double*>data)[0]
    if is_floating(type):
        return read_float(data, type)
    return <double>(<const uint64_t*>data)[0] if type == T_UINT64 else <double>read_integer(data, type)


cdef inline float rounded_to_odd(double value) noexcept nogil:
    """Narrow a number so that rounding it again, to 16 bits, gives what one rounding would."""
    cdef float nearest = <float>value
    if nearest == value or value != value:
        return nearest
    cdef bint went_outwards = (nearest > value) == (value > 0)
    return from_bits((to_bits(nearest) - went_outwards) | 1)


cdef inline void write_double(char* data, int type, double value) noexcept nogil:
    if type == T_FLOAT64:
        (<double*>data)[0] = value
    elif is_floating(type):
        write_float(data, type, <float>value if type == T_FLOAT32 else rounded_to_odd(value))
    else:
        write_integer(data, type, truncated(value, type))
