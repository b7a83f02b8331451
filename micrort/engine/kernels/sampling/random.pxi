# Uniform random numbers, by Philox4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3").
#
# That turns a key and a counter into 128 bits, and has no state. The key stands for the seed and the draw, and the
# counter for the run and the place in Y. So it makes no difference which thread fills which part.

# needs core: elements, jobs, run, sizes, steps
# needs kernels/support: operands

from libc.stdint cimport uint32_t, uint64_t


cdef enum:
    PHILOX_ROUNDS = 10
    PHILOX_WORDS = 4
    CYCLES_PER_RANDOM_NUMBER = 8


cdef inline void philox(uint64_t key, uint64_t place, uint64_t run, uint32_t* words) noexcept nogil:
    cdef uint32_t a = <uint32_t>place, b = place >> 32, c = <uint32_t>run, d = run >> 32
    cdef uint32_t low_key = <uint32_t>key, high_key = key >> 32
    cdef uint64_t first, second
    for _ in range(PHILOX_ROUNDS):
        first, second = <uint64_t>a * 0xD2511F53U, <uint64_t>c * 0xCD9E8D57U
        a, b = <uint32_t>(second >> 32) ^ b ^ low_key, <uint32_t>second
        c, d = <uint32_t>(first >> 32) ^ d ^ high_key, <uint32_t>first
        low_key, high_key = low_key + 0x9E3779B9U, high_key + 0xBB67AE85U
    words[0], words[1], words[2], words[3] = a, b, c, d


cdef uint64_t key_of_draw(const Job* job, const Task* task, const Randomness* randomness) noexcept nogil:
    cdef uint64_t key = randomness.seed + (0 if job.step.options.random.is_seeded else randomness.entropy)
    cdef uint32_t words[PHILOX_WORDS]
    cdef Py_ssize_t i
    for i in range(size_of(job, X, 0)):
        philox(key, (<const uint64_t*>task.data[X])[i], 0, words)
        key = words[0] | <uint64_t>words[1] << 32
    return key


cdef void draw_uniform(const Job* job, const Task* task) noexcept nogil:
    """Give a float32 the top 24 bits of a word, and a float64 the top 53 of two."""
    cdef const Randomness* randomness = &(<const Run*>task.worker.run).randomness
    cdef uint64_t key = key_of_draw(job, task, randomness), both
    cdef bint is_wide = type_of(job, Y) == T_FLOAT64
    cdef Py_ssize_t each = PHILOX_WORDS // 2 if is_wide else PHILOX_WORDS, place, first, i
    cdef uint32_t words[PHILOX_WORDS]
    for place in range(task.columns.start // each, ceil_div(task.columns.stop, each)):
        philox(key, place, randomness.runs, words)
        first = place * each
        for i in range(min(each, task.columns.stop - first)):
            if is_wide:
                both = words[2 * i] | <uint64_t>words[2 * i + 1] << 32
                (<double*>task.data[Y])[first + i] = (both >> 11) * 2.0 ** -53
            else:
                (<float*>task.data[Y])[first + i] = <float>(words[i] >> 8) * <float>(2.0 ** -24)


cdef void prepare_random(Job* job) noexcept nogil:
    job.kernel = draw_uniform
    job.columns.extent, job.columns.grain = size_of(job, Y, 0), PHILOX_WORDS
    job.cycles = (element_count(job, Y) + element_count(job, X)) * <int>CYCLES_PER_RANDOM_NUMBER
