/* The engine, but for its hot kernels. */
#include "port/lean.h"
#if MICRORT_LEAN && defined(__OPTIMIZE__) && !defined(__clang__)
#pragma GCC optimize("Os")
#endif

#include "port/prelude.h"

#define INLINED inline
#define UNROLLED
#include "engine.inc"
