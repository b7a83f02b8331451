/* Whether this is a build for a microcontroller. sets.h says what that means. */
#pragma once

#ifndef MICRORT_LEAN
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#define MICRORT_LEAN 1
#else
#define MICRORT_LEAN 0
#endif
#endif
