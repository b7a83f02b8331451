/* Lets a thread get off a core. Only the Python package's threads use this, and only Linux allows it. */
#pragma once

#ifdef __linux__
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
#define leave_core(core) 0

#endif
