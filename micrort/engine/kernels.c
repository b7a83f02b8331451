/* The hot kernels, for the set that MICRORT_SET names, or else for the compiler's target. */
#include "port/tuning.h"
#include "port/prelude.h"
#include "port/sets.h"

#ifndef MICRORT_SET
#define MICRORT_SET TARGET_SET
#endif

#include "kernels.inc"

int PREPARER_OF(MICRORT_SET)(void *job) { return prepare_hot(job); }
