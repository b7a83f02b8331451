/* All that the engine asks of the compiler, the CPU and the operating system. */
#pragma once
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Plans and weights are little-endian, and are used where they lie."
#endif

#define atomic_read(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define atomic_write(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
#define atomic_add(p, amount) __atomic_add_fetch(p, amount, __ATOMIC_ACQ_REL)
#define atomic_swap_if(p, expected, value) __sync_bool_compare_and_swap(p, expected, value)
#define yield_cpu sched_yield

static inline int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

/* KERNEL_FLOAT_STATE rounds to nearest and traps nothing. FLUSH_DENORMALS holds the bits that make denormals count
 * as zero, since multiplying them can be a hundred times slower. */
#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>

#define KERNEL_FLOAT_STATE 0x1F80
#define FLUSH_DENORMALS 0x8040
#define float_state _mm_getcsr
#define set_float_state _mm_setcsr
#define relax_cpu _mm_pause

/* A feature counts only if the operating system saves its registers, which XCR0 tells.
 * macOS sets the bits for AVX-512 only after its first use, so it gets the avx2 set. */
static inline int x86_has(unsigned leaf7_ebx, unsigned leaf7_ecx, unsigned saved_state) {
    const unsigned leaf1_ecx = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & leaf1_ecx) != leaf1_ecx) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & saved_state) != saved_state || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    return (b & leaf7_ebx) == leaf7_ebx && (c & leaf7_ecx) == leaf7_ecx;
}

#define cpu_has_avx2() x86_has(bit_AVX2, 0, 0x06)
#ifdef MICRORT_EMULATION_HEADER
#define cpu_has_avx512(leaf7_ecx) cpu_has_avx2()
#else
#define cpu_has_avx512(leaf7_ecx) x86_has(bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL, leaf7_ecx, 0xE6)
#endif

/* Best first. The build compiles hot.pyx or dot.pyx once for each. */
#define KERNEL_SETS(set) \
    set(avx512, cpu_has_avx512(bit_AVX512VNNI)) set(avx512bw, cpu_has_avx512(0)) set(avx2, cpu_has_avx2()) set(generic, 1)

#elif defined(__aarch64__)

#define KERNEL_FLOAT_STATE 0
#define FLUSH_DENORMALS (1 << 24)
static inline uint64_t float_state(void) { uint64_t state; __asm__ volatile("mrs %0, fpcr" : "=r"(state)); return state; }
static inline void set_float_state(uint64_t state) { __asm__ volatile("msr fpcr, %0" : : "r"(state)); }
#define relax_cpu() __asm__ volatile("isb")

#if defined(__linux__)
#include <sys/auxv.h>
#define cpu_has_dot_product() (getauxval(AT_HWCAP) & 1 << 20) /* HWCAP_ASIMDDP, which old headers lack */
#elif defined(__APPLE__) || defined(__ARM_FEATURE_DOTPROD)
#define cpu_has_dot_product() 1
#else
#define cpu_has_dot_product() 0
#endif

#define KERNEL_SETS(set) set(neondot, cpu_has_dot_product()) set(neon, 1)

#elif defined(__arm__) && defined(__ARM_FP)

#define KERNEL_FLOAT_STATE 0
#define FLUSH_DENORMALS (1 << 24)
static inline uint32_t float_state(void) { uint32_t state; __asm__ volatile("vmrs %0, fpscr" : "=r"(state)); return state; }
static inline void set_float_state(uint32_t state) { __asm__ volatile("vmsr fpscr, %0" : : "r"(state)); }
#define relax_cpu() (void)0
#define KERNEL_SETS(set) set(generic, 1)

#else

#define KERNEL_FLOAT_STATE 0
#define FLUSH_DENORMALS 0
#define float_state() 0
#define set_float_state(state) (void)(state)
#define relax_cpu() (void)0
#define KERNEL_SETS(set) set(generic, 1)

#endif

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#define cores_if_bound() (omp_get_proc_bind() == omp_proc_bind_false ? 0 : omp_get_num_procs())
#else
#define HAS_OPENMP 0
#define cores_if_bound() 0
#endif

#ifdef __GLIBC__
#include <malloc.h>
#define trim_heap() (void)malloc_trim(0)
#else
#define trim_heap() (void)0
#endif

typedef int (*JobPreparer)(void *job);

#define DECLARE_SET(name, usable) int micrort_prepare_##name(void *job);
KERNEL_SETS(DECLARE_SET)

/* The name and entry point of the CPU's `rank`-th best kernel set, or NULL past the last. */
static inline const char *kernel_set(int rank, JobPreparer *prepare) {
#define OFFER_SET(name, usable) if ((usable) && rank-- == 0) return *prepare = micrort_prepare_##name, #name;
    KERNEL_SETS(OFFER_SET)
    return NULL;
}
