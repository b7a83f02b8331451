/* The engine, but for its hot kernels. */
#include "port/prelude.h"

#define INLINED inline
#define UNROLLED
#include "engine.inc"
