/* The kernel sets of a build that has them all, and what each needs of the CPU. tools/engine_build.py has their flags. */
#pragma once

#ifdef MICRORT_OLD_ASSEMBLER
#define NEWER(entry)
#else
#define NEWER(entry) entry
#endif

#if defined(__x86_64__)
#include <cpuid.h>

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
#define cpu_has_avx512_bf16() cpu_has_avx512(bit_AVX512VNNI)
#define may_use_amx cpu_has_avx512_bf16
#else
static inline int x86_has_newer(unsigned leaf7_1_eax) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & leaf7_1_eax;
}

#define cpu_has_avx_vnni() (x86_has_newer(1 << 4) && cpu_has_avx2())
#define cpu_has_avx512_bf16() (x86_has_newer(1 << 5) && cpu_has_avx512(bit_AVX512VNNI))

/* Linux gives a process the registers only on request. It refuses before 5.16, and while a thread has a signal stack
 * that is too small to hold them. */
static inline int may_use_amx(void) {
#ifdef __linux__
    const unsigned tiles_and_types = 3 << 24 | 1 << 22, shapes_and_registers = 3 << 17;
    const long arch_prctl = 158, request_permission = 0x1023, tile_data = 18;
    unsigned a, b, c, d;
    long error;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || (d & tiles_and_types) != tiles_and_types) return 0;
    if (!x86_has(0, 0, shapes_and_registers) || !cpu_has_avx512_bf16()) return 0;
    __asm__ volatile("syscall" : "=a"(error) : "0"(arch_prctl), "D"(request_permission), "S"(tile_data) : "rcx", "r11", "memory");
    return !error;
#else
    return 0;
#endif
}
#endif

/* Best first. The build compiles hot.pyx or dot.pyx once for each, but the first two come out of the unit of avx512. */
#define KERNEL_SETS(set) \
    NEWER(set(amx, may_use_amx())) NEWER(set(avx512bf16, cpu_has_avx512_bf16())) \
    set(avx512, cpu_has_avx512(bit_AVX512VNNI)) set(avx512bw, cpu_has_avx512(0)) \
    NEWER(set(avxvnni, cpu_has_avx_vnni())) set(avx2, cpu_has_avx2()) set(generic, 1)

#elif defined(__aarch64__)

#if defined(__linux__)
#include <sys/auxv.h>
#define cpu_has_dot_product() (getauxval(AT_HWCAP) & 1 << 20) /* HWCAP_ASIMDDP, which old headers lack */
#define cpu_has_float16() (getauxval(AT_HWCAP) & 1 << 10)     /* HWCAP_ASIMDHP */
#define cpu_has_i8mm() (getauxval(AT_HWCAP2) & 1 << 13)       /* HWCAP2_I8MM */
#elif defined(__APPLE__)
#include <sys/sysctl.h>
static inline int apple_has(const char *feature) {
    int has = 0;
    size_t size = sizeof has;
    return !sysctlbyname(feature, &has, &size, NULL, 0) && has;
}

#define cpu_has_dot_product() 1
#define cpu_has_float16() 1
#define cpu_has_i8mm() apple_has("hw.optional.arm.FEAT_I8MM")
#elif defined(__ARM_FEATURE_DOTPROD)
#define cpu_has_dot_product() 1
#define cpu_has_i8mm() 0
#else
#define cpu_has_dot_product() 0
#define cpu_has_i8mm() 0
#endif

/* The first comes out of the unit of the second. */
#define KERNEL_SETS(set) \
    NEWER(set(neoni8mm, cpu_has_i8mm() && cpu_has_dot_product())) set(neondot, cpu_has_dot_product()) set(neon, 1)

#elif defined(__arm__) && defined(__linux__) && defined(__ARM_PCS_VFP) && !defined(__ANDROID__)
#include <sys/auxv.h>

#define NEON_AND_VFPV4 (1 << 12 | 1 << 16)
#define KERNEL_SETS(set) set(neon32, (getauxval(AT_HWCAP) & NEON_AND_VFPV4) == NEON_AND_VFPV4) set(generic, 1)

#else
#include "target_set.h"
#endif
