/* Which kernels a build holds, and how the engine finds them.
 *
 *     MICRORT_ALL_SETS   the build compiles every kernel set of this architecture, and the CPU is asked which to use
 *     MICRORT_PREFIX     starts the names of the sets' entry points, so that several engines can be linked together
 *     MICRORT_KINDS      has a bit for each kind of step whose kernels are wanted
 *     MICRORT_LAYOUTS    likewise for each layout of weights
 *     MICRORT_BASIC_FUNCTIONS  is 1 if no elementwise function is wanted but arithmetic, clipping and quantization
 *     MICRORT_TRUSTED    is 1 if the only file is a constant of the program, whose steps need no checking
 *     MICRORT_LEAN       is 1 to take the least memory, as on a microcontroller. That is the default on a Cortex-M
 */
#pragma once
#include <stddef.h>
#include <string.h>

#include "lean.h"

#ifdef MICRORT_ALL_SETS
#include "all_sets.h"
#else
#include "target_set.h"
#endif

#ifndef cpu_has_float16
#define cpu_has_float16() 0
#endif

#ifndef MICRORT_PREFIX
#define MICRORT_PREFIX micrort
#endif
#ifndef MICRORT_TRUSTED
#define MICRORT_TRUSTED 0
#endif
#ifndef MICRORT_BASIC_FUNCTIONS
#define MICRORT_BASIC_FUNCTIONS 0
#endif
#ifndef MICRORT_KINDS
#define MICRORT_KINDS (~0ull)
#endif
#ifndef MICRORT_LAYOUTS
#define MICRORT_LAYOUTS (~0ull)
#endif

/* Macros, so that what they rule out is dropped however little the compiler inlines. */
#define has_layout(wanted) (MICRORT_LAYOUTS >> (wanted) & 1)
#define has_only_layout(wanted) (MICRORT_LAYOUTS == 1ull << (wanted))
#define is_kind(kind, wanted) (MICRORT_KINDS >> (wanted) & 1 && (kind) == (wanted))
#define is_layout(layout, wanted) (has_layout(wanted) && (layout) == (wanted))

#define is_lean(job) (MICRORT_LEAN || (job)->measures_lean)
#define IS_STEPWISE (MICRORT_LEAN && MICRORT_TRUSTED)

#define JOINED(prefix, set) prefix##_prepare_##set
#define EXPANDED(prefix, set) JOINED(prefix, set)
#define PREPARER_OF(set) EXPANDED(MICRORT_PREFIX, set)

typedef int (*JobPreparer)(void *job);

#define DECLARE_SET(name, usable) int PREPARER_OF(name)(void *job);
KERNEL_SETS(DECLARE_SET)

#define NAME_SET(name, usable) #name " "
#define KERNEL_SET_NAMES KERNEL_SETS(NAME_SET)

/* The name and entry point of the wanted kernel set, or of the best if that is NULL. NULL if the CPU can't run it.
 * Nothing is asked about the other sets, so a process that names one is spared the request for AMX. */
static inline const char *kernel_set(const char *wanted, JobPreparer *prepare) {
#define OFFER_SET(name, usable) if ((!wanted || !strcmp(wanted, #name)) && (usable)) return *prepare = PREPARER_OF(name), #name;
    KERNEL_SETS(OFFER_SET)
    return NULL;
}
