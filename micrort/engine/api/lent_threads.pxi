# The threads that the Python package lends to a run where the compiler has no OpenMP. Python's own API starts them,
# and they never run Python.
#
# A caller offers its run to some free helpers, and works on it too. It never waits for one to wake: at the end it takes
# back the offers that nobody has taken up.

# needs core: run, team

from libc.string cimport memset

from micrort.engine.port.platform cimport *


cdef extern from "Python.h" nogil:
    enum:
        WAIT_LOCK
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock)
    int PyThread_acquire_lock(PyThread_type_lock, int wait)
    void PyThread_release_lock(PyThread_type_lock)
    long PyThread_start_new_thread(void (*)(void*) noexcept nogil, void*)


cdef enum:
    MAX_HELPERS = 255
    SPINS_BEFORE_SLEEPING = 4000  # enough to bridge runs that follow one another at once


cdef enum HelperState:
    HELPER_ABSENT
    HELPER_FREE
    HELPER_TAKEN
    HELPER_OFFERED
    HELPER_WORKING
    HELPER_FINISHED


cdef struct Helper:
    Py_ssize_t state, is_asleep
    PyThread_type_lock alarm  # which is held, but to wake it
    Run* run
    Py_ssize_t index
    Counter apart


cdef Helper helpers[MAX_HELPERS]


cdef void forget_helpers() noexcept:
    """Start afresh in a forked child, which has none of the threads."""
    if not HAS_OPENMP:
        memset(helpers, 0, sizeof(helpers))


cdef void wait_for_offer(Helper* helper) noexcept nogil:
    for _ in range(SPINS_BEFORE_SLEEPING):
        if atomic_read(&helper.state) == HELPER_OFFERED:
            return
        relax_cpu()
    atomic_swap_if(&helper.is_asleep, False, True)
    if not (atomic_read(&helper.state) == HELPER_OFFERED and atomic_swap_if(&helper.is_asleep, True, False)):
        PyThread_acquire_lock(helper.alarm, WAIT_LOCK)


cdef void serve(void* address) noexcept nogil:
    cdef Helper* helper = <Helper*>address
    while True:
        wait_for_offer(helper)
        if atomic_swap_if(&helper.state, HELPER_OFFERED, HELPER_WORKING):
            work(helper.run, helper.index)
            atomic_write(&helper.state, HELPER_FINISHED)


cdef bint start_helper(Helper* helper) noexcept nogil:
    helper.alarm = PyThread_allocate_lock()
    if helper.alarm:
        PyThread_acquire_lock(helper.alarm, WAIT_LOCK)
        if PyThread_start_new_thread(serve, helper) != -1:
            return True
        PyThread_free_lock(helper.alarm)
    atomic_write(&helper.state, HELPER_ABSENT)
    return False


cdef Helper* take_helper() noexcept nogil:
    """Return a free helper or a new one, or NULL if the system allows no more."""
    cdef int i
    for i in range(MAX_HELPERS):
        if atomic_swap_if(&helpers[i].state, HELPER_FREE, HELPER_TAKEN):
            return &helpers[i]
        if atomic_swap_if(&helpers[i].state, HELPER_ABSENT, HELPER_TAKEN):
            return &helpers[i] if start_helper(&helpers[i]) else NULL
    return NULL


cdef void offer(Helper* helper, Run* run, Py_ssize_t index) noexcept nogil:
    helper.run, helper.index = run, index
    atomic_swap_if(&helper.state, HELPER_TAKEN, HELPER_OFFERED)
    if atomic_swap_if(&helper.is_asleep, True, False):
        PyThread_release_lock(helper.alarm)


cdef void dismiss(Helper* helper) noexcept nogil:
    while not (atomic_swap_if(&helper.state, HELPER_OFFERED, HELPER_FREE)
               or atomic_swap_if(&helper.state, HELPER_FINISHED, HELPER_FREE)):
        yield_cpu()


cdef void execute_with_helpers(Run* run) noexcept nogil:
    cdef Helper* team[MAX_HELPERS]
    cdef Py_ssize_t count = 0, i
    while count < min(run.schedule.threads - 1, MAX_HELPERS):
        team[count] = take_helper()
        if not team[count]:
            break
        offer(team[count], run, count + 1)
        count += 1
    work(run, 0)
    for i in range(count):
        dismiss(team[i])


cdef inline void execute_on_any_threads(Run* run) noexcept nogil:
    if HAS_OPENMP:
        execute(run)
    else:
        execute_with_helpers(run)
