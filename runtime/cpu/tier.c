/* Names and run-time detection of kernel tiers. */
#include "runtime/cpu/table.h"

extern const struct kernel_table kernels_portable, kernels_neon, kernels_avx2, kernels_avx512;

static const char *const names[TIER_COUNT] = {TIER_NAMES};

const char *tier_name(enum tier tier) {
    return names[tier];
}

bool tier_available(enum tier tier) {
#ifdef __x86_64__
    /* The builtin also checks that the operating system saves the wide registers. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (tier == TIER_AVX2) return avx2;
    if (tier == TIER_AVX512) return avx2 && __builtin_cpu_supports("avx512f");
#elif defined(__aarch64__)
    if (tier == TIER_NEON) return true; /* every 64-bit Arm has it */
#endif
    return tier == TIER_PORTABLE;
}

const struct kernel_table *kernel_table(enum tier tier) {
    static const struct kernel_table *const tables[TIER_COUNT] = {
        [TIER_PORTABLE] = &kernels_portable,
#ifdef __x86_64__
        [TIER_AVX2] = &kernels_avx2,
        [TIER_AVX512] = &kernels_avx512,
#elif defined(__aarch64__)
        [TIER_NEON] = &kernels_neon,
#endif
    };
    return tables[tier];
}

enum tier tier_best(void) {
    int tier = TIER_COUNT - 1;
    while (!tier_available((enum tier)tier)) tier--;
    return (enum tier)tier;
}
