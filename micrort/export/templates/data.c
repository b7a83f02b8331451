/* The model's .mrt file. */
#pragma GCC diagnostic ignored "-Woverlength-strings"

_Alignas(64) const char ${name}_file[$file_bytes + 1] =
