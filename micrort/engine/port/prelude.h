/* What the engine's C needs before all else, and from its compiler's options. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif

/* Results must not depend on where the compiler chooses to fuse, and records are read from where they lie. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#elif !defined(MICRORT_ALL_SETS) /* That build gives its options itself. */
#pragma GCC optimize("fp-contract=off", "no-math-errno", "no-strict-aliasing")
#endif

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
