/* All that the engine asks of the compiler, the CPU and the operating system. */
#pragma once
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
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

#ifdef MICRORT_EMULATES_AVX512
#define cpu_has_avx512(leaf7_ecx) cpu_has_avx2()
#else
#define cpu_has_avx512(leaf7_ecx) x86_has(bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL, leaf7_ecx, 0xE6)
#endif

#ifdef MICRORT_EMULATES_NEWER
#define cpu_has_avx_vnni cpu_has_avx2
#define may_use_amx() cpu_has_avx512(bit_AVX512VNNI)
#else
static inline int cpu_has_avx_vnni(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & 1 << 4 && cpu_has_avx2();
}

/* Linux gives a process the registers only on request. It refuses before 5.16, and while a thread has a signal stack
 * that is too small to hold them. */
static inline int may_use_amx(void) {
#ifdef __linux__
    const unsigned tiles_and_int8 = 3 << 24, shapes_and_registers = 3 << 17;
    const long arch_prctl = 158, request_permission = 0x1023, tile_data = 18;
    unsigned a, b, c, d;
    long error;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || (d & tiles_and_int8) != tiles_and_int8) return 0;
    if (!x86_has(0, 0, shapes_and_registers) || !cpu_has_avx512(bit_AVX512VNNI)) return 0;
    __asm__ volatile("syscall" : "=a"(error) : "0"(arch_prctl), "D"(request_permission), "S"(tile_data) : "rcx", "r11", "memory");
    return !error;
#else
    return 0;
#endif
}
#endif

#ifdef MICRORT_OLD_ASSEMBLER
#define NEWER(entry)
#else
#define NEWER(entry) entry
#endif

/* Best first. The build compiles hot.pyx or dot.pyx once for each, but amx comes out of the unit of avx512. */
#define KERNEL_SETS(set) \
    NEWER(set(amx, may_use_amx())) set(avx512, cpu_has_avx512(bit_AVX512VNNI)) set(avx512bw, cpu_has_avx512(0)) \
    NEWER(set(avxvnni, cpu_has_avx_vnni())) set(avx2, cpu_has_avx2()) set(generic, 1)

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

#define NAME_SET(name, usable) #name " "
#define KERNEL_SET_NAMES KERNEL_SETS(NAME_SET)

/* The name and entry point of the wanted kernel set, or of the best if that is NULL. NULL if the CPU can't run it.
 * Nothing is asked about the other sets, so a process that names one is spared the request for AMX. */
static inline const char *kernel_set(const char *wanted, JobPreparer *prepare) {
#define OFFER_SET(name, usable) if ((!wanted || !strcmp(wanted, #name)) && (usable)) return *prepare = micrort_prepare_##name, #name;
    KERNEL_SETS(OFFER_SET)
    return NULL;
}
