# The threads that the Python package lends to a run where the compiler has no OpenMP. Python's own API starts them,
# and they never run Python.
#
# A caller offers its run to some free helpers, and works on it too. At the end it takes back the offers of those that
# have not woken, or that are resting.

# needs core: payoff, run, team

from libc.stdint cimport int64_t
from libc.string cimport memset

from micrort.engine.port.platform cimport *


cdef extern from "Python.h" nogil:
    enum:
        WAIT_LOCK
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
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
    HELPER_RESTING
    HELPER_FINISHED
    HELPER_RETIRING


cdef struct Helper:
    Rests rests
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


cdef inline bint is_wanted(Helper* helper) noexcept nogil:
    return atomic_read(&helper.state) in (HELPER_OFFERED, HELPER_RETIRING)


cdef void wait_until_wanted(Helper* helper) noexcept nogil:
    for _ in range(SPINS_BEFORE_SLEEPING):
        if is_wanted(helper):
            return
        relax_cpu()
    atomic_swap_if(&helper.is_asleep, False, True)
    if not (is_wanted(helper) and atomic_swap_if(&helper.is_asleep, True, False)):
        PyThread_acquire_lock(helper.alarm, WAIT_LOCK)
        note_new_slice(&helper.rests)


cdef void wake(Helper* helper) noexcept nogil:
    if atomic_swap_if(&helper.is_asleep, True, False):
        PyThread_release_lock(helper.alarm)


cdef bint take_rest(Rests* rests) noexcept nogil:
    cdef Helper* helper = <Helper*>rests
    atomic_write(&helper.state, HELPER_RESTING)
    offer_core(rests)
    return atomic_swap_if(&helper.state, HELPER_RESTING, HELPER_WORKING)


cdef void serve(void* address) noexcept nogil:
    cdef Helper* helper = <Helper*>address
    while True:
        wait_until_wanted(helper)
        if leave_core(atomic_read(&helper.rests.callers_core)):
            note_new_slice(&helper.rests)
        if atomic_swap_if(&helper.state, HELPER_OFFERED, HELPER_WORKING):
            work(helper.run, helper.index, &helper.rests)
            atomic_swap_if(&helper.state, HELPER_WORKING, HELPER_FINISHED)
        elif atomic_swap_if(&helper.state, HELPER_RETIRING, HELPER_ABSENT):
            return


cdef bint start_helper(Helper* helper) noexcept nogil:
    helper.rests.take = take_rest
    if not helper.alarm:
        helper.alarm = PyThread_allocate_lock()
        if helper.alarm:
            PyThread_acquire_lock(helper.alarm, WAIT_LOCK)
    if helper.alarm and PyThread_start_new_thread(serve, helper) != -1:
        return True
    atomic_write(&helper.state, HELPER_ABSENT)
    return False


cdef void retire_helpers() noexcept nogil:
    """End the threads that are free, since Python warns of a fork in a process that has several."""
    cdef int i
    for i in range(MAX_HELPERS):
        if atomic_swap_if(&helpers[i].state, HELPER_FREE, HELPER_RETIRING):
            wake(&helpers[i])
            while atomic_read(&helpers[i].state) == HELPER_RETIRING:
                yield_cpu()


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
    atomic_write(&helper.rests.callers_core, current_core())
    atomic_swap_if(&helper.state, HELPER_TAKEN, HELPER_OFFERED)
    wake(helper)


cdef void dismiss(Helper* helper) noexcept nogil:
    cdef Py_ssize_t state = atomic_read(&helper.state), spins = 0
    while state == HELPER_WORKING or not atomic_swap_if(&helper.state, state, HELPER_FREE):
        spins += 1
        if spins < SPINS_BEFORE_YIELDING:
            relax_cpu()
        else:
            yield_cpu()
        state = atomic_read(&helper.state)


cdef void execute_with_helpers(Run* run) noexcept nogil:
    cdef Helper* team[MAX_HELPERS]
    cdef Py_ssize_t count = 0, i
    while count < min(run.threads - 1, MAX_HELPERS):
        team[count] = take_helper()
        if not team[count]:
            break
        offer(team[count], run, count + 1)
        count += 1
    work(run, 0, NULL)
    for i in range(count):
        dismiss(team[i])


cdef void execute_on_any_threads(Run* run) noexcept nogil:
    cdef int64_t start = choose_threads(run)
    if run.threads == 1:
        work_alone(run)
    elif HAS_OPENMP:
        execute_on_openmp(run)
    else:
        execute_with_helpers(run)
    count_run(run, start)
