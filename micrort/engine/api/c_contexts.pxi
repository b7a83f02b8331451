# The C interface: the memory of a run.

# needs core: jobs, limits, run, schedule, steps
# needs validator: file, problems
# needs api: c_basics, c_flows, variables

from libc.stdint cimport SIZE_MAX, uint64_t
from libc.string cimport memcpy

from micrort.engine.port.platform cimport *
from micrort.engine.port.sets cimport *


cdef inline uint64_t space_bytes(const Model* model) noexcept nogil:
    return padded((S_PORTS + port_count(model.sections.ports)) * sizeof(char*))


cdef inline bint has_team(size_t threads) noexcept nogil:
    return HAS_ATOMICS and not IS_STEPWISE and threads > 1


cdef inline uint64_t job_bytes(const Model* model, size_t threads) noexcept nogil:
    return padded(model.schedule.count * sizeof(Job)) if threads > 1 else 0


cdef inline bint can_run(const Model* model) noexcept nogil:
    return not model.has_free_sizes if has_flow(model) else model.sections.plan.data != NULL


cdef public size_t micrort_context_bytes(const micrort_model* model, size_t threads) noexcept nogil:
    cdef const Model* own = <const Model*>model
    cdef uint64_t total
    if not model or not can_run(own) or threads > MICRORT_MAX_THREADS:
        return 0
    if has_flow(own):
        total = typical_context_bytes(own, threads)
    else:
        total = ALIGNMENT + padded(sizeof(Context)) + space_bytes(own) + job_bytes(own, threads)
        total += context_bytes(&own.schedule) + <uint64_t>thread_bytes(&own.schedule) * ((threads or 1) - 1)
        if has_team(threads):
            total += shared_bytes_for(&own.schedule, threads)
    return total if total <= SIZE_MAX // 2 else 0


cdef Context* make_context(const Model* model, const micrort_context_options* options, Bytes memory,
                           Problem* problem) noexcept nogil:
    cdef size_t needed = micrort_context_bytes(<const micrort_model*>model, options.threads)
    if not model or options.threads > MICRORT_MAX_THREADS:
        misuse(problem, "the model is NULL" if not model else "the threads are more than MICRORT_MAX_THREADS")
    elif not can_run(model):
        misuse(problem, "the model has free sizes; give them to micrort_specialise, and use the model that it makes")
    if not needed:
        fail(problem, MICRORT_TOO_LARGE, "a context for so many threads is too large to address")
        return NULL
    if has_flow(model):  # It takes all that it is given.
        needed = max(memory.size, least_context_bytes(model))
    cdef Context* context = <Context*>aligned_in(memory, needed, problem)
    cdef State state
    memory.size = needed
    if overlap(memory, model.file) or overlap(memory, model.memory):
        misuse(problem, "the memory overlaps the model or its file")
    if problem.status:
        return NULL
    context.model, context.schedule, context.options, context.memory = model, model.schedule, options[0], memory
    context.state, context.is_paused, context.has_results = IDLE, False, False
    context.generator = Randomness(0, 0, 0)
    if has_flow(model):
        settle_context(context, memory)
        state_of(context, &state, problem)
        clear_state(&state)
        return context
    context.spaces = <char**>(<char*>context + padded(sizeof(Context)))
    context.spaces[<int>S_WEIGHTS] = <char*>model.sections.weights.data
    context.spaces[<int>S_TABLES] = <char*>model.sections.tables.data
    context.run_memory = <char*>context.spaces + space_bytes(model) + job_bytes(model, options.threads)
    if has_team(options.threads) and (HAS_OPENMP or options.dispatch):
        context.schedule.jobs = <Job*>(<char*>context.spaces + space_bytes(model))
        memcpy(context.schedule.jobs, model.schedule.jobs, model.schedule.count * sizeof(Job))
        divide_jobs(&context.schedule, options.threads)
    return context


cdef public micrort_status micrort_make_context(const micrort_model* model, const micrort_context_options* options,
                                                void* memory, size_t memory_bytes, micrort_context** context,
                                                micrort_error* error) noexcept nogil:
    cdef Problem problem
    cdef micrort_context_options own
    start_problem(&problem)
    if not context:
        misuse(&problem, "the pointer for the result is NULL")
    elif read_options(options, &own, sizeof(own), &problem):
        context[0] = <micrort_context*>make_context(<const Model*>model, &own, Bytes(<const char*>memory, memory_bytes),
                                                    &problem)
    else:
        context[0] = NULL
    return report(&problem, error)
