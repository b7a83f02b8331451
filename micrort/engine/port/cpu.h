/* Atomics, and the floating-point state. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Plans and weights are little-endian, and are used where they lie."
#endif

#if __GCC_ATOMIC_POINTER_LOCK_FREE == 2
#define HAS_ATOMICS 1
#define atomic_read(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define atomic_write(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
#define atomic_add(p, amount) __atomic_add_fetch(p, amount, __ATOMIC_ACQ_REL)
#define atomic_swap_if(p, expected, value) __sync_bool_compare_and_swap(p, expected, value)
#else /* A CPU without atomics, such as a Cortex-M0, gets one thread. */
#define HAS_ATOMICS 0
#define atomic_read(p) (*(volatile ptrdiff_t *)(p))
#define atomic_write(p, value) (atomic_read(p) = (value))
#define atomic_add(p, amount) (atomic_read(p) += (amount))
#define atomic_swap_if(p, expected, value) (atomic_read(p) == (expected) && (atomic_write(p, value), 1))
#endif

/* KERNEL_FLOAT_STATE rounds to nearest and traps nothing. FLUSH_DENORMALS holds the bits that make denormals count
 * as zero, since multiplying them can be a hundred times slower. */
#if defined(__x86_64__)
#include <xmmintrin.h>

#define KERNEL_FLOAT_STATE 0x1F80
#define FLUSH_DENORMALS 0x8040
#define float_state _mm_getcsr
#define set_float_state _mm_setcsr
#define relax_cpu _mm_pause

#elif defined(__aarch64__)

#define KERNEL_FLOAT_STATE 0
#define FLUSH_DENORMALS (1 << 24)
static inline uint64_t float_state(void) { uint64_t state; __asm__ volatile("mrs %0, fpcr" : "=r"(state)); return state; }
static inline void set_float_state(uint64_t state) { __asm__ volatile("msr fpcr, %0" : : "r"(state)); }
#define relax_cpu() __asm__ volatile("isb")

#elif defined(__arm__) && defined(__ARM_FP)

#if __ARM_ARCH_PROFILE == 'M'
#define KERNEL_FLOAT_STATE (4 << 16) /* Helium reads any less as the size of a loop's tail, and would mask lanes. */
#else
#define KERNEL_FLOAT_STATE 0
#endif
#define FLUSH_DENORMALS (1 << 24)
static inline uint32_t float_state(void) { uint32_t state; __asm__ volatile("vmrs %0, fpscr" : "=r"(state)); return state; }
static inline void set_float_state(uint32_t state) { __asm__ volatile("vmsr fpscr, %0" : : "r"(state)); }
#define relax_cpu() (void)0

#else

#define KERNEL_FLOAT_STATE 0
#define FLUSH_DENORMALS 0
#define float_state() 0
#define set_float_state(state) (void)(state)
#define relax_cpu() (void)0

#endif
