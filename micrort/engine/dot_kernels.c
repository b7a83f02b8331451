/* The kernels that gain from a dot-product instruction, if the compiler's target has one.
 * Or MICRORT_SET names such a set, and MICRORT_PLAIN_SET the one that does the rest of its work. */
#include "port/tuning.h"
#include "port/prelude.h"
#include "port/sets.h"

#if !defined(MICRORT_SET) && defined(TARGET_DOT_SET)
#define MICRORT_SET TARGET_DOT_SET
#define MICRORT_PLAIN_SET TARGET_SET
#endif

#ifdef MICRORT_SET
#include "kernels.inc"

int PREPARER_OF(MICRORT_SET)(void *job) { return prepare_dot(job); }

#if BUILDS_AMX && WIDE
int PREPARER_OF(avx512bf16)(void *job) { return prepare_avx512bf16(job); }
int PREPARER_OF(amx)(void *job) { return prepare_amx(job); }
#endif

#if HAS_I8MM
int PREPARER_OF(neoni8mm)(void *job) { return prepare_neoni8mm(job); }
#endif
#endif
