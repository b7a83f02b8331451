# Single elements of any type, read and written as int64 or float32.

# needs core: elements

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t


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
    if type == T_INT64:
        return (<const int64_t*>data)[0]
    if type == T_INT32:
        return (<const int32_t*>data)[0]
    if type == T_INT8:
        return (<const int8_t*>data)[0]
    return (<const uint8_t*>data)[0] if type == T_UINT8 else data[0] != 0


cdef inline void write_integer(char* data, int type, int64_t value) noexcept nogil:
    if type == T_INT64:
        (<int64_t*>data)[0] = value
    elif type == T_INT32:
        (<int32_t*>data)[0] = <int32_t>value
    else:
        (<uint8_t*>data)[0] = value != 0 if type == T_BOOL else <uint8_t>value


cdef inline float read_float(const char* data, int type) noexcept nogil:
    if type == T_FLOAT32:
        return (<const float*>data)[0]
    if type == T_FLOAT16:
        return from_float16((<const uint16_t*>data)[0])
    if type == T_BFLOAT16:
        return from_bits(<uint32_t>(<const uint16_t*>data)[0] << 16)
    return <float>read_integer(data, type)


cdef inline void write_float(char* data, int type, float value) noexcept nogil:
    if type == T_FLOAT32:
        (<float*>data)[0] = value
    elif type == T_FLOAT16:
        (<uint16_t*>data)[0] = to_float16(value)
    elif type == T_BFLOAT16:
        (<uint16_t*>data)[0] = to_bfloat16(value)
    elif type == T_BOOL:
        data[0] = value != 0
    else:  # ONNX leaves a cast out of range undefined, and in C it would be undefined behaviour.
        write_integer(data, type, <int64_t>value if -9.2e18 < value < 9.2e18 else 0)
