/* Names and run-time detection of kernel tiers. */
#include "runtime/kernels/tier.h"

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
#endif
    return tier == TIER_PORTABLE;
}

enum tier tier_best(void) {
    int tier = TIER_COUNT - 1;
    while (!tier_available((enum tier)tier)) tier--;
    return (enum tier)tier;
}
