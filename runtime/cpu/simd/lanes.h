/* Work across the lanes of vectors: sums, maxima and transposition. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_LANES_H
#define SACCADE_RUNTIME_CPU_SIMD_LANES_H

#include "runtime/cpu/simd/vector.h"

#include <stddef.h>

#define FOUR_LANES(f, d, at) f(d, (at)), f(d, (at) + 1), f(d, (at) + 2), f(d, (at) + 3)
#if defined(TIER_IS_avx512)
#define EACH_LANE(f, d)                                                                            \
    FOUR_LANES(f, d, 0), FOUR_LANES(f, d, 4), FOUR_LANES(f, d, 8), FOUR_LANES(f, d, 12)
#elif defined(TIER_IS_avx2)
#define EACH_LANE(f, d) FOUR_LANES(f, d, 0), FOUR_LANES(f, d, 4)
#else
#define EACH_LANE(f, d) FOUR_LANES(f, d, 0)
#endif

/* Lane i of the result is lane f(d, i) of a and b laid end to end. */
#ifdef __clang__
#define PICK_LANES(a, b, f, d) __builtin_shufflevector(a, b, EACH_LANE(f, (d) % LANES))
#else
#define PICK_LANES(a, b, f, d) __builtin_shuffle(a, b, (ivec){EACH_LANE(f, (d) % LANES)})
#endif

#define OWN_LANE(d, i) (i)
#define OPPOSITE_LANE(d, i) ((i) ^ (d))
#define UPPER_ROW_LANE(d, i) ((i) & (d) ? LANES + (i) - (d) : (i))
#define LOWER_ROW_LANE(d, i) ((i) & (d) ? LANES + (i) : (i) + (d))

/* Does step(d) for each power of two below LANES. */
#define FOR_EACH_DISTANCE(step)                                                                    \
    do {                                                                                           \
        if (LANES > 8) step(8);                                                                    \
        if (LANES > 4) step(4);                                                                    \
        step(2);                                                                                   \
        step(1);                                                                                   \
    } while (0)

/* The first count lanes of value, and the rest of other. */
INLINE vec vec_first_or(vec value, int count, vec other) {
    return count >= LANES ? value
                          : vec_choose((ivec){EACH_LANE(OWN_LANE, 0)} < count, value, other);
}

INLINE void vec_copy_run(const float *from, size_t count, float *to) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) vec_store(to + at, vec_load(from + at));
    int rest = (int)(count - at);
    if (rest) vec_store_part(to + at, vec_load_part(from + at, rest), rest);
}

INLINE float vec_total(vec x) {
#define ADD_OPPOSITE(d) x += PICK_LANES(x, x, OPPOSITE_LANE, d)
    FOR_EACH_DISTANCE(ADD_OPPOSITE);
    return x[0];
}

/* It may pass over a NaN. */
INLINE float vec_largest(vec x) {
#define KEEP_LARGER(d) x = vec_max(x, PICK_LANES(x, x, OPPOSITE_LANE, d))
    FOR_EACH_DISTANCE(KEEP_LARGER);
    return x[0];
}

/* Lane i is the total of rows[i]. Each step halves the rows, and the lanes that a total is spread
 * over. */
INLINE vec vec_totals(const vec rows[LANES]) {
    vec sums[LANES];
    UNROLL_16
    for (int i = 0; i < LANES; i++) sums[i] = rows[i];
#define ADD_HALVES(d)                                                                              \
    UNROLL_16 for (int i = 0; i < (d) % LANES; i++) {                                              \
        vec upper = sums[i], lower = sums[i + (d) % LANES];                                        \
        sums[i] = PICK_LANES(upper, lower, UPPER_ROW_LANE, d) +                                    \
                  PICK_LANES(upper, lower, LOWER_ROW_LANE, d);                                     \
    }
    FOR_EACH_DISTANCE(ADD_HALVES);
    return sums[0];
}

/* Swaps the corners of ever smaller squares. */
INLINE void vec_transpose(vec rows[LANES]) {
#define SWAP_CORNERS(d)                                                                            \
    UNROLL_16 for (int i = 0; i + (d) < LANES; i++) {                                              \
        if (i & (d)) continue;                                                                     \
        vec upper = rows[i], lower = rows[i + (d)];                                                \
        rows[i] = PICK_LANES(upper, lower, UPPER_ROW_LANE, d);                                     \
        rows[i + (d)] = PICK_LANES(upper, lower, LOWER_ROW_LANE, d);                               \
    }
    FOR_EACH_DISTANCE(SWAP_CORNERS);
}

/* lines[x][y] = from[y][x], for at most LANES rows and columns of the source. The rest are 0. */
INLINE void load_transposed(const float *from, ptrdiff_t from_step, int rows, int columns,
                            vec lines[LANES]) {
    UNROLL_16
    for (int y = 0; y < LANES; y++)
        lines[y] = y < rows ? vec_load_upto(from + y * from_step, columns) : vec_splat(0);
    vec_transpose(lines);
}

INLINE void transpose_lanes(const float *from, ptrdiff_t from_step, int rows, int columns,
                            float *to, ptrdiff_t to_step) {
    vec lines[LANES];
    load_transposed(from, from_step, rows, columns, lines);
    UNROLL_16
    for (int x = 0; x < LANES; x++)
        if (x < columns) vec_store_upto(to + x * to_step, lines[x], rows);
}

#endif
