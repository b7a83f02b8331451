# RNN, GRU and LSTM. A task takes one direction of a few sequences through all of their time steps.
#
# Scratch holds, for each sequence, its gates, each H padded to whole panels. If the job has a delegate, that
# fills them with the products of the hidden states.

# needs core: elements, jobs, limits, sizes, steps
# needs kernels/support: lanes, operands
# needs kernels/elementwise: apply, functions
# needs kernels/gemm: float_tiles, matmul

from libc.stdint cimport int32_t

from micrort.engine.simd.simd cimport *


cdef enum:
    RECURRENT_BLOCK = 6  # sequences
    GATE_OVERHEAD = 16   # what an activation costs, in steps of the depth


cdef inline Py_ssize_t gate_count(int cell) noexcept nogil:
    return 1 if cell == C_RNN else 4 if cell == C_LSTM else 3


cdef void activate_gate(const Job* job, const Task* task, int which, float* gate) noexcept nogil:
    cdef const RecurrentOptions* options = &job.step.options.recurrent
    cdef Activation clip = Activation(F_CLIP, -options.clip, options.clip)
    if options.clip:
        apply_flat(&clip, gate, gate, gate, size_of(job, Y, 3))
    apply_flat(&options.activations[3 * task.sample + which], gate, gate, gate, size_of(job, Y, 3))


cdef void add_product(const float* a, const float* b, float* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i = 0, left
    while i < count:
        left = count - i
        store_some(y + i, vfma(load_some(a + i, left), load_some(b + i, left), load_some(y + i, left)), left)
        i += LANES


cdef void lstm_cell(const Job* job, const Task* task, const float* x, float* gates, float* hidden,
                    const float* peepholes) noexcept nogil:
    cdef Py_ssize_t size = size_of(job, Y, 3), pitch = round_up(size, PANEL), g
    cdef float* cell = hidden + stride_of(job, STATE, 1)
    cdef float* input_gate = gates
    cdef float* output_gate = gates + pitch
    cdef float* forget = gates + 2 * pitch
    cdef float* candidate = gates + 3 * pitch
    for g in range(4):
        combine(F_ADD, gates + g * pitch, x + g * size, gates + g * pitch, size)
    if peepholes:
        add_product(peepholes, cell, input_gate, size)
        add_product(peepholes + 2 * size, cell, forget, size)
    activate_gate(job, task, 0, input_gate)
    activate_gate(job, task, 0, forget)
    activate_gate(job, task, 1, candidate)
    combine(F_MUL, forget, cell, cell, size)
    add_product(input_gate, candidate, cell, size)
    if peepholes:
        add_product(peepholes + size, cell, output_gate, size)
    activate_gate(job, task, 0, output_gate)
    apply_flat(&job.step.options.recurrent.activations[3 * task.sample + 2], cell, cell, hidden, size)
    combine(F_MUL, output_gate, hidden, hidden, size)


cdef inline bint is_usual_lstm(const Job* job, const Task* task) noexcept nogil:
    cdef const RecurrentOptions* options = &job.step.options.recurrent
    cdef const Activation* f = &options.activations[3 * task.sample]
    return (options.cell == C_LSTM and not options.clip and not has(job, BIAS)
            and f[0].function == F_SIGMOID and f[1].function == f[2].function == F_TANH)


cdef void usual_lstm_cell(const Job* job, const float* x, const float* gates, float* hidden) noexcept nogil:
    """Do the same for the default activations, a vector at a time. A pass for each function is mostly its call."""
    cdef Py_ssize_t size = size_of(job, Y, 3), pitch = round_up(size, PANEL), i = 0, left
    cdef float* cell = hidden + stride_of(job, STATE, 1)
    cdef vec sums[4]  # the input, output and forget gates, and the candidate
    cdef vec state
    cdef int g
    while i < size:
        left = size - i
        for g in range(4):
            sums[g] = vadd(vload(gates + g * pitch + i), load_some(x + g * size + i, left))
        gate_each(F_SIGMOID, sums, 0, 3)
        state = vfma(sums[0], vtanh(sums[3]), vmul(sums[2], load_some(cell + i, left)))
        store_some(cell + i, state, left)
        store_some(hidden + i, vmul(sums[1], vtanh(state)), left)
        i += LANES


cdef void gru_cell(const Job* job, const Task* task, const float* x, float* gates, float* hidden,
                   const float* bias) noexcept nogil:
    cdef Py_ssize_t size = size_of(job, Y, 3), pitch = round_up(size, PANEL), g
    cdef float* update = gates
    cdef float* reset = gates + pitch
    cdef float* candidate = gates + 2 * pitch
    cdef Product p
    for g in range(2):
        combine(F_ADD, gates + g * pitch, x + g * size, gates + g * pitch, size)
        activate_gate(job, task, 0, gates + g * pitch)
    if job.step.options.recurrent.cell == C_GRU_RESET_LAST:
        if bias:
            combine(F_ADD, candidate, bias, candidate, size)
        combine(F_MUL, candidate, reset, candidate, size)
    else:
        combine(F_MUL, hidden, reset, reset, size)
        start_product(&p, weights_of(job, task) + 2 * pitch * size, size, pitch)
        p.x, p.y, p.pixels = reset, candidate, 1
        multiply(&p)
    combine(F_ADD, candidate, x + 2 * size, candidate, size)
    activate_gate(job, task, 1, candidate)
    combine(F_SUB, hidden, candidate, reset, size)
    copy_floats(candidate, hidden, size)
    add_product(update, reset, hidden, size)


cdef inline float* moment_of(const Job* job, const Task* task, int operand, Py_ssize_t time,
                             Py_ssize_t sequence) noexcept nogil:
    return row_of(job, task, operand, time) + sequence * stride_of(job, operand, 2)


cdef void advance_sequence(const Job* job, const Task* task, Py_ssize_t sequence, Py_ssize_t tick,
                           float* gates) noexcept nogil:
    cdef const RecurrentOptions* options = &job.step.options.recurrent
    cdef Py_ssize_t size = size_of(job, Y, 3), length = size_of(job, Y, 1)
    cdef float* hidden = moment_of(job, task, STATE, 0, sequence)
    cdef const float* bias = moved(<const float*>task.data[BIAS], task.sample * stride_of(job, BIAS, 0))
    if has(job, LENGTHS):
        length = (<const int32_t*>task.data[LENGTHS])[sequence * stride_of(job, LENGTHS, 0)]
        if not 0 <= length <= size_of(job, Y, 1):
            task.fault[0], length = BAD_INDEX, 0
    if tick >= length:
        fill_floats(moment_of(job, task, Y, tick, sequence), 0, size)
        return
    cdef Py_ssize_t time = length - 1 - tick if options.backward[task.sample] else tick
    cdef const float* x = moment_of(job, task, X, time, sequence)
    if LANES >= 8 and is_usual_lstm(job, task):
        usual_lstm_cell(job, x, gates, hidden)
    elif options.cell == C_LSTM:
        lstm_cell(job, task, x, gates, hidden, bias)
    elif options.cell == C_RNN:
        combine(F_ADD, gates, x, hidden, size)
        activate_gate(job, task, 0, hidden)
    else:
        gru_cell(job, task, x, gates, hidden, bias)
    copy_floats(hidden, moment_of(job, task, Y, time, sequence), size)


cdef void recur(const Job* job, const Task* task) noexcept nogil:
    cdef int cell = job.step.options.recurrent.cell
    cdef Py_ssize_t size = size_of(job, Y, 3), pitch = round_up(size, PANEL), first = task.rows.start, tick, i
    cdef double tick_cycles = job.cell_cycles / size_of(job, Y, 1)
    cdef Task block = task[0]
    cdef Product p
    start_product(&p, weights_of(job, task), size, (2 if cell == C_GRU else gate_count(cell)) * pitch)
    p.y, p.y_stride, p.x_stride = <float*>task.scratch, gate_count(cell) * pitch, stride_of(job, STATE, 2)
    while first < task.rows.stop:
        p.x, p.pixels = moment_of(job, task, STATE, 0, first), min(task.rows.stop - first, RECURRENT_BLOCK)
        block.rows = Span(first, first + p.pixels)
        for tick in range(size_of(job, Y, 1)):
            if must_stop(task, tick_cycles * p.pixels):
                return
            if job.delegate: job.delegate(job, &block)
            else: multiply(&p)
            for i in range(p.pixels):
                advance_sequence(job, task, first + i, tick, p.y + i * p.y_stride)
        first += RECURRENT_BLOCK


cdef void prepare_recurrent(Job* job) noexcept nogil:
    cdef Py_ssize_t gates = gate_count(job.step.options.recurrent.cell), size = size_of(job, Y, 3)
    job.kernel, job.coarse, job.stops_itself = recur, True, True
    job.samples.extent, job.rows.extent = size_of(job, Y, 0), size_of(job, Y, 2)
    job.cycles = element_count(job, Y) * gates * (size + GATE_OVERHEAD) / LANES
    job.scratch_bytes = RECURRENT_BLOCK * gates * round_up(size, PANEL) * sizeof(float)
