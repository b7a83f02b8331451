/* The model's .mrt file. */
#pragma GCC diagnostic ignored "-Woverlength-strings"
#include "micrort/port/lean.h"

_Alignas(64) const char ${name}_file[] =
