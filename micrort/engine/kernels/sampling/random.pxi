# Uniform random numbers, by Philox4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3").
#
# That turns a key and a counter into 128 bits, and has no state. The key stands for the seed and the draw, and the
# counter for the run and the place in Y. So it makes no difference which thread fills which part.

# needs core: elements, jobs, run, steps
# needs kernels/support: operands

from libc.stdint cimport uint32_t, uint64_t


cdef enum:
    PHILOX_ROUNDS = 10
    PHILOX_WORDS = 4
    PHILOX_BATCH = 16  # counters that go through the rounds together, since each round waits for the one before
    CYCLES_PER_RANDOM_NUMBER = 8


cdef struct Philox:
    uint32_t words[PHILOX_WORDS][PHILOX_BATCH]


cdef void philox(uint64_t key, uint64_t first_place, uint64_t run, Philox* batch) noexcept nogil:
    cdef uint32_t low_key = <uint32_t>key, high_key = key >> 32
    cdef uint64_t first, second
    cdef int i
    for i in range(PHILOX_BATCH):
        batch.words[0][i], batch.words[1][i] = <uint32_t>(first_place + i), (first_place + i) >> 32
        batch.words[2][i], batch.words[3][i] = <uint32_t>run, run >> 32
    for _ in range(PHILOX_ROUNDS):
        for i in range(PHILOX_BATCH):
            first, second = <uint64_t>batch.words[0][i] * 0xD2511F53U, <uint64_t>batch.words[2][i] * 0xCD9E8D57U
            batch.words[0][i] = <uint32_t>(second >> 32) ^ batch.words[1][i] ^ low_key
            batch.words[2][i] = <uint32_t>(first >> 32) ^ batch.words[3][i] ^ high_key
            batch.words[1][i], batch.words[3][i] = <uint32_t>second, <uint32_t>first
        low_key, high_key = low_key + 0x9E3779B9U, high_key + 0xBB67AE85U


cdef inline uint32_t word_of(const Philox* batch, size_t number) noexcept nogil:
    return batch.words[number % PHILOX_WORDS][number // PHILOX_WORDS]


cdef inline uint64_t two_words_of(const Philox* batch, size_t number) noexcept nogil:
    return word_of(batch, 2 * number) | <uint64_t>word_of(batch, 2 * number + 1) << 32


cdef uint64_t key_of_draw(const Job* job, const Task* task, const Randomness* randomness) noexcept nogil:
    cdef uint64_t key = randomness.seed + (0 if job.step.options.random.is_seeded else randomness.entropy)
    cdef Philox batch
    cdef Py_ssize_t i
    for i in range(size_of(job, X, 0)):
        philox(key, (<const uint64_t*>task.data[X])[i], 0, &batch)
        key = two_words_of(&batch, 0)
    return key


cdef void draw_uniform(const Job* job, const Task* task) noexcept nogil:
    """Give a float32 the top 24 bits of a word, and a float64 the top 53 of two."""
    cdef const Randomness* randomness = &(<const Run*>task.worker.run).randomness
    cdef uint64_t key = key_of_draw(job, task, randomness)
    cdef float* floats = <float*>task.data[Y]
    cdef double* doubles = <double*>task.data[Y]
    cdef bint is_wide = type_of(job, Y) == T_FLOAT64
    cdef Py_ssize_t each = PHILOX_WORDS // 2 if is_wide else PHILOX_WORDS, first = task.columns.start, count, i
    cdef Philox batch
    while first < task.columns.stop:
        philox(key, first // each, randomness.runs, &batch)
        count = min(each * PHILOX_BATCH, task.columns.stop - first)
        if is_wide:
            for i in range(count):
                doubles[first + i] = (two_words_of(&batch, i) >> 11) * 2.0 ** -53
        else:
            for i in range(count):
                floats[first + i] = <float>(word_of(&batch, i) >> 8) * <float>(2.0 ** -24)
        first += count


cdef void prepare_random(Job* job) noexcept nogil:
    job.kernel = draw_uniform
    job.columns.extent, job.columns.grain = size_of(job, Y, 0), PHILOX_WORDS
    job.cycles = (element_count(job, Y) + element_count(job, X)) * <int>CYCLES_PER_RANDOM_NUMBER
