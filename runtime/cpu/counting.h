/* Small arithmetic on sizes, for runtime/cpu and runtime/cuda. */
#ifndef SACCADE_RUNTIME_CPU_COUNTING_H
#define SACCADE_RUNTIME_CPU_COUNTING_H

#include <stddef.h>

enum { CACHE_LINE_FLOATS = 16 };

static inline size_t divide_up(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline size_t round_up(size_t value, size_t multiple) {
    return divide_up(value, multiple) * multiple;
}

static inline int min_int(int a, int b) {
    return a < b ? a : b;
}

static inline int max_int(int a, int b) {
    return a > b ? a : b;
}

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

#endif
