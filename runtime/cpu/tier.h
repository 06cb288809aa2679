/* The instruction sets that the kernels are compiled for. Any thread. */
#ifndef SACCADE_RUNTIME_CPU_TIER_H
#define SACCADE_RUNTIME_CPU_TIER_H

#include <stdbool.h>

/* Slowest first. */
enum tier { TIER_PORTABLE, TIER_NEON, TIER_AVX2, TIER_AVX512, TIER_COUNT };
#define TIER_NAMES "portable", "neon", "avx2", "avx512"

const char *tier_name(enum tier tier);

/* True if this build has the tier, and both the processor and the kernel support it. */
bool tier_available(enum tier tier);

enum tier tier_best(void);

#endif
