/* All that the engine asks of the compiler, the CPU and the operating system. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "cores.h"
#include "cpu.h"
#include "sets.h"

/* The system gives a clock, and a way for a waiting thread to yield. */
#if defined(MICRORT_SYSTEM)
#include MICRORT_SYSTEM
#elif defined(_WIN32)
#include "win32.h"
#elif defined(__unix__) || defined(__APPLE__)
#include "posix.h"
#else
#include "bare.h"
#endif

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#define cores_if_bound() (omp_get_proc_bind() == omp_proc_bind_false ? 0 : omp_get_num_procs())
#else
#define HAS_OPENMP 0
#define cores_if_bound() 0
#endif
