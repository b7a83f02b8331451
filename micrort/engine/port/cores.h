/* Lets a thread get off a core. Only Linux allows it, and the C library leaves that to its program. */
#pragma once

#if defined(__linux__) && defined(Py_PYTHON_H)
#include <sched.h>

#define current_core sched_getcpu

/* Moves the calling thread to another of its cores, if it is on this one. Returns whether it did. */
static inline int leave_core(int core) {
    cpu_set_t allowed, others;
    if (core < 0 || core != current_core() || sched_getaffinity(0, sizeof allowed, &allowed)) return 0;
    others = allowed;
    CPU_CLR(core, &others);
    return !sched_setaffinity(0, sizeof others, &others) && !sched_setaffinity(0, sizeof allowed, &allowed);
}

#else

#define current_core() (-1)
static inline int leave_core(int core) { return (void)core, 0; }

#endif
