/* The engine, but for its hot kernels. */
#include "port/prelude.h"

#define INLINED inline
#include "engine.inc"
