/* Linux, Android, macOS and the BSDs. */
#pragma once
#include <sched.h>
#include <time.h>

#define yield_cpu sched_yield

static inline int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

#ifdef __GLIBC__
#include <malloc.h>
#define trim_heap() (void)malloc_trim(0)
#else
#define trim_heap() (void)0
#endif
