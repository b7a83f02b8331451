# Lets Python stop a run: now and then the calling thread takes the GIL, and runs signal handlers and the stop check.

# needs core: run
# needs api: lent_threads

from cpython.contextvars cimport get_value
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.stdint cimport int64_t

from micrort.engine.port.platform cimport *

import contextvars
import threading


cdef extern from "Python.h":
    int PyErr_CheckSignals() except -1
    unsigned long PyThread_get_thread_native_id() nogil


cdef enum:
    # Nanoseconds between two visits to Python. They grow rarer when other threads make them wait for the GIL.
    MIN_VISIT_INTERVAL = 10000000
    MAX_VISIT_INTERVAL = 250000000
    INTERVAL_PER_WAIT = 50


cdef struct Watcher:
    PyObject* stop_check  # or NULL
    PyObject* error       # that a handler or the check raised, or NULL. The watcher owns it
    int64_t next_visit


# A function that runs in this context call now and then, and that stops them by raising.
stop_check = contextvars.ContextVar("stop_check", default=None)

cdef object stop_check_variable = stop_check
cdef unsigned long main_thread = threading.main_thread().native_id


def after_fork():
    """Note that the thread which forked is the child's main thread, and its only one."""
    global main_thread
    main_thread = PyThread_get_thread_native_id()
    forget_helpers()


cdef bint python_raises(Watcher* watcher) noexcept with gil:
    try:
        PyErr_CheckSignals()
        if watcher.stop_check:
            (<object>watcher.stop_check)()
    except BaseException as error:
        Py_XINCREF(<PyObject*>error)
        Py_XDECREF(watcher.error)
        watcher.error = <PyObject*>error
        return True
    return False


cdef bint python_wants_stop(void* address) noexcept nogil:
    cdef Watcher* watcher = <Watcher*>address
    cdef int64_t start = nanoseconds(), end
    if not watcher.next_visit:
        watcher.next_visit = start + MIN_VISIT_INTERVAL
    if start < watcher.next_visit:
        return False
    if (watcher.stop_check or PyThread_get_thread_native_id() == main_thread) and python_raises(watcher):
        return True
    end = nanoseconds()
    watcher.next_visit = end + max(MIN_VISIT_INTERVAL, min((end - start) * INTERVAL_PER_WAIT, MAX_VISIT_INTERVAL))
    return False


cdef start_watching(Watcher* watcher):
    """Set up a watcher, and return its stop check, which the caller must hold on to for as long as the run lasts."""
    check = get_value(stop_check_variable)
    watcher[0] = Watcher(NULL, NULL, 0)
    if check is not None:
        watcher.stop_check = <PyObject*>check
    return check


cdef stop_watching(Watcher* watcher):
    """Raise whatever stopped the run."""
    if watcher.error:
        error = <object>watcher.error
        Py_XDECREF(watcher.error)
        raise error


cdef execute_for_python(Run* run):
    """Execute the run without the GIL, and raise whatever stopped it."""
    cdef Watcher watcher
    check = start_watching(&watcher)
    run.wants_stop, run.watcher = python_wants_stop, &watcher
    with nogil:
        execute_on_any_threads(run)
    del check
    stop_watching(&watcher)
