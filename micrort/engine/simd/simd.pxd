# What each header under simd/ provides. Kernels are written against these names alone.

from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t, uint64_t


cdef extern from "simd/simd.h" nogil:
    ctypedef struct vec:
        pass
    ctypedef struct mask:
        pass

    enum:
        LANES          # floats in a vec; divides PANEL
        ACCUMULATORS   # registers that a tile may fill with sums
        TILE_VECS      # the usual width of a matrix tile: whole panels
        MAX_TILE_VECS  # the widest, taken when it finishes the row
        STEPS_PER_PASS  # of the depth, in the loop of a full matrix tile
        SWEEPS         # whether the matrix tiles are those of swept_tiles.pxi
        CHEAP_MASKS    # whether a partial load or store costs no more than a whole one
        ALWAYS_FLUSHES  # whether vectors always take denormals for zero. Such a set is built from dot.pyx
        SQUARE         # the side of transpose_square

    vec vload(const float*)
    void vstore(float*, vec)
    vec vload_part(const float*, int)   # 1 to LANES floats, the rest zero; touches no others
    void vstore_part(float*, vec, int)
    vec vload_every_other(const float*)  # p[0], p[2], …; reads nothing past the last of them
    vec vload_float16(const uint16_t*)
    vec vload_bfloat16(const uint16_t*)
    vec vsplat(float)

    vec vadd(vec, vec)
    vec vsub(vec, vec)
    vec vmul(vec, vec)
    vec vdiv(vec, vec)
    vec vfma(vec, vec, vec)  # a * b + c
    vec vaccumulate(vec, vec, vec)  # the same, into c's own register, from two others
    vec vmin(vec, vec)       # a if a < b else b: the second, if either is NaN
    vec vmax(vec, vec)       # a if a > b else b
    vec vminimum(vec, vec)   # NaN, if either is
    vec vmaximum(vec, vec)
    vec vat_least(vec, vec low)  # these two pass NaN on, and ignore a bound that is NaN
    vec vat_most(vec, vec high)
    vec vabs(vec)
    vec vsqrt(vec)
    vec vround(vec)          # half to even
    vec vto_exponent(vec)    # each lane's low bits, shifted into the exponent field
    float vsum(vec)

    mask vless(vec, vec)
    mask vless_equal(vec, vec)
    mask vequal(vec, vec)
    vec vselect(mask, vec, vec)

    vec vzip_low(vec, vec)   # a[0], b[0], a[1], b[1], …
    vec vzip_high(vec, vec)
    void vstore_fours(float*, Py_ssize_t stride, const vec*)  # lane i of four vectors at i * stride; only if SWEEPS
    void transpose_square(const float*, Py_ssize_t, float*, Py_ssize_t)

    void prefetch(const void*)  # to L2
    void prefetch_to_l1(const void*)
    Py_ssize_t unbounded(Py_ssize_t)  # the same number, but the compiler can't copy a loop for the most that it may be
    bint rarely(Py_ssize_t)  # the same truth, but the compiler puts what depends on it out of the way
    const void* afresh(const void*)  # the same pointer, but the compiler can't keep what it read there in registers

    # In a set that is IN_ORDER, these run in the order that they are written. Others lack the two that name a lane.
    enum:
        IN_ORDER       # whether some of its CPUs stall until a load arrives. It has 32 registers of four floats

    vec vload_now(const float*)
    vec vload_first_now(const float*)  # one float, for the first lane
    vec vfma_now(vec, vec, vec)
    vec vfma_lane_now(vec a, int lane, vec b, vec c)  # a[lane] * b + c

    # Integers. An ivec is LANES of int32, and a byte is a uint8.
    ctypedef struct ivec:
        pass

    enum:
        INTEGER_ACCUMULATORS
        INPUT_OFFSET   # what iload_quad takes off each byte: 128 where the CPU multiplies signed bytes, else 0
        SATURATES      # whether idot_small is quicker than idot
        QUICK_DOTS     # whether idot is one instruction. Such a set is built from dot.pyx
        HAS_AMX        # whether a job may ask for the registers of port/amx.h

    ivec iload(const int32_t*)
    void istore(int32_t*, ivec)
    ivec isplat(int32_t)
    ivec iadd(ivec, ivec)               # these two wrap around
    ivec imul(ivec, ivec)
    ivec iand(ivec, ivec)
    ivec ishift_right(ivec, int)        # filling with zeros
    ivec ifield(ivec, int field, int bits)  # that many bits of each lane, counting fields from the lowest
    ivec ifrom_bits(vec)
    ivec ifrom_floats(vec)              # half to even
    vec vfrom_ints(ivec)
    ivec iload_bytes(const uint8_t*)    # LANES of them
    void istore_bytes(uint8_t*, ivec)   # of lanes that are in 0 … 255
    void istore_byte_pair(uint8_t*, ivec, ivec)
    int list_lanes(uint16_t*, uint64_t first, ivec)  # first + i for each lane i that isn't 0, and how many; if SWEEPS
    void zip_three_bytes(const char* x, Py_ssize_t n, char*)  # x[0], x[n], x[2 n], x[1], …; sixteen of each

    ivec iload_quad(const uint8_t*)     # four bytes, the same in every lane
    ivec iload_weights(const int8_t*)   # four for each lane
    ivec idot(ivec sums, ivec quad, ivec weights)  # adds to each lane its four products
    ivec idot_small(ivec, ivec, ivec)   # the same, for weights of which are_small holds
    bint are_small(const int8_t*)       # of the 64 weights that a panel has for one quad
    bint are_small_pairs(const char*)   # whether a vector of inputs allows idot_small with any weights

    # Only a set that is WIDE, and has CHEAP_MASKS, defines these.
    enum:
        WIDE           # whether a vec holds a whole panel

    vec vsplat_pair(const void*)   # the eight bytes there, in every two lanes
    vec vadd_pairs(vec, vec)       # a[0] + a[1], a[2] + a[3], … and then the same of b
    vec vload_every_third(const float*)
    void vstore_halves(float*, float*, vec, int)  # the first 1 to LANES / 2 floats of each half
    ivec ilane_numbers()                          # 0, 1, 2, …
    ivec ipick(ivec, ivec, ivec lanes)            # by the numbers of the two's lanes, modulo twice LANES
    ivec iload_bytes_where(const char*, uint64_t wanted, ivec others)  # with a bit for each byte. It reads no others
    ivec izip_within(ivec, ivec, int half)        # within each four lanes, that half of each in turn
    ivec iadd_pairs_within(ivec, ivec)            # within each four lanes, what vadd_pairs does
    void ideal_out(const ivec*, ivec* dealt)      # four vectors of channels, to dealt order
    int istore_where(int32_t*, ivec, ivec wanted)  # the lanes where that isn't 0, and how many. It writes LANES

    # Only a set that is WIDE, and has QUICK_DOTS, defines these.
    ivec iload_spaced_quads(const uint8_t*, int step)  # 1 to 4, 6 or 8 bytes apart; reads two whole vectors
    ivec idot_splat(ivec sums, ivec quads, const int8_t*)  # with the four weights there, in every lane
    ivec izip_low(ivec, ivec)
    ivec izip_high(ivec, ivec)
    ivec izip_dealt(ivec)  # four packed vectors, as a quad for each lane

    # Only a set that PACKS_BYTES defines these.
    enum:
        PACKS_BYTES    # whether it can load and store any number of bytes of an ivec

    # The first `count` lanes of up to four ivecs, plus each int16 of `zero`, clipped to each byte of `low` … 255.
    void istore_packed(uint8_t*, const ivec*, int vecs, int count, ivec zero, ivec low)
    ivec iload_some_bytes(const char*, int count)  # 1 to 4 LANES of them as they are, with zeros after them
    void istore_some_bytes(char*, ivec, int count)
    ivec iload_as_int8(const float*, int vecs)     # four vectors of whole numbers or, with ARM_BYTES, two
    ivec imax_bytes(ivec, ivec)
    ivec ixor(ivec, ivec)

    # Packing and unpacking are quickest within each 16 bytes, which deals channels out to four ivecs, four at a time.
    void iunpack_dealt(ivec, ivec, ivec, ivec, ivec* quads)       # four rows of bytes, as a quad for each channel
    ivec ipack_dealt(const ivec*, int vecs, ivec zero, ivec low)  # as istore_packed, from that order

    # Only a set that has ARM_BYTES defines these. It PACKS_BYTES and deals them in order, but lacks istore_packed,
    # ipack_dealt and iload_quad, and has idot only with QUICK_DOTS.
    enum:
        ARM_BYTES      # whether it multiplies signed bytes by lane, and widens and narrows them as it computes

    ivec isplat_byte(uint8_t)
    ivec iround_plus(vec, ivec zero)  # half to even. It is exact up to 2²², far out beyond that, and the least for NaN
    ivec iclip_to_bytes(const ivec*, int vecs, ivec low, ivec high)  # up to four, between bytes and words of bounds
    void vload_bytes_less(const char*, uint8_t zero, vec*)  # four vectors of them

    ivec iafresh(ivec)  # the same, but the compiler can't keep anything that it made of it before
    void keep_abreast(ivec*)  # has four of them made before any is used, for cores that run in order
    ivec isplat_lane(ivec, int lane)
    ivec idot_lane(ivec sums, ivec quads, int lane, ivec weights)  # with the quad in that lane. Only with QUICK_DOTS
    ivec isum_quads(ivec sums, ivec weights)  # adds to each lane its four bytes
    ivec iadd_neighbours(ivec, ivec)          # a[0] + a[1], a[2] + a[3], and then the same of b
    ivec ispread(ivec, int half)              # the two lanes of that half, each with a zero after it

    ivec pmul_bytes(ivec, ivec, int half)     # the products of the first or second half of their bytes, as int16
    ivec pmul_add_bytes(ivec words, ivec, ivec, int half)
    ivec pmul_sub_bytes(ivec words, ivec, ivec, int half)
    ivec iadd_words(ivec sums, ivec words, int half)
    ivec iadd_word_pairs(ivec sums, ivec words)  # adds to each lane its two words
    bint are_both_least(ivec, ivec)           # whether some byte is -128 in both

    # Only a set that HAS_I8MM defines these, and only a job with `i8mm_scratch` may use them.
    enum:
        HAS_I8MM

    ivec imatrix_product(ivec sums, ivec pixels, ivec weights)  # 2 × 8 uint8 by 2 × 8 int8, onto 2 × 2 sums
    ivec izip(ivec, ivec, int half)         # the lanes of that half of each, in turn
    ivec izip_halves(ivec, ivec, int half)  # that half of the first, and then of the second
    ivec iunzip_words(ivec, ivec, bint odd)  # every other int16 of the first, and then of the second

    # Only a set that HAS_AMX defines these, and only a job with `multiply_rounded` may use them.
    void vstore_rounded(uint16_t*, vec)      # to bfloat16; or to float16, in a set that HAS_FLOAT16
    ivec ipair_bfloat16(vec, vec)            # each lane holds one of each, with the first in its low half
    vec vdot_bfloat16(vec sums, ivec, ivec)  # adds to each lane the two products of its pairs

    # An ivec as twice LANES of float16. Only a set that HAS_FLOAT16 defines these.
    enum:
        HAS_FLOAT16    # whether it may compute in those, if the CPU can

    ivec hload_now(const int32_t*)
    ivec hfrom_floats(vec, vec)
    vec vfrom_float16(ivec, int half)
    ivec hadd(ivec, ivec)
    ivec hfma_lane_now(ivec a, int lane, ivec b, ivec c)  # a[lane] * b + c

    # Pairs: an ivec as twice LANES of int16. Only a set that has QUICK_PAIRS defines these. It PACKS_BYTES.
    enum:
        QUICK_PAIRS    # whether pdot is at least twice as quick as an exact idot

    ivec pwiden_bytes(const uint8_t*)             # twice LANES of them
    ivec pwiden_weights(const int8_t*, int half)  # the first or second half of each lane's quad
    ivec pload_bytes(const uint8_t*)              # twice LANES of them: of each quad, the even pair and then the odd
    ivec pweigh(const int8_t*, ivec factors)      # of every two weights, the sum of their products with two bytes
    void punpack_dealt(ivec, ivec, ivec* pairs)   # as iunpack_dealt, for two rows
    ivec padd(ivec, ivec)
    ivec psub(ivec, ivec)
    ivec ptimes(ivec, int)
    ivec pdot(ivec sums, ivec, ivec)              # adds to each lane its two products
    ivec isub(ivec, ivec)
    ivec ishift_left(ivec, int)
    ivec iquarter(ivec)

    ivec ipack_saturated(const ivec*, int vecs)          # as ipack_dealt, with a `zero` and a `low` of 0
    void istore_dealt(uint8_t*, ivec, int vecs, int count)  # what those two give, in order
    # The same for four vectors that make two or four rows, each of `vecs`. Unless WIDE, `count` takes all of a row.
    void istore_dealt_rows(uint8_t*, Py_ssize_t stride, ivec, int vecs, int count)
    void copy_every_other_byte(const char*, char*)       # sixteen; reads nothing past the last of them
    ivec iown(ivec)  # the same, in a register of its own. Sums that start out alike would be copied at every step

    # Only a set that has QUICK_TABLES defines this.
    enum:
        QUICK_TABLES   # whether it is quicker than looking bytes up one by one

    # Each byte's entry in a table of 256. Unless WIDE, each entry of either half is XORed with the one 16 before.
    ivec ilook_up(const uint8_t* table, ivec)
