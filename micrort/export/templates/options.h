/* What $name needs of the engine. micrort/port/sets.h says what these mean. */
#define MICRORT_PREFIX $name
#define MICRORT_KINDS ${kinds}ull
#define MICRORT_LAYOUTS ${layouts}ull
#define MICRORT_BASIC_FUNCTIONS $basic
#define MICRORT_TRUSTED $trusted

#ifndef _OPENMP
#define MICRORT_SYSTEM "bare.h"
#endif
