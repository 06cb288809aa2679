/* The register tile that matrix products are summed in: some rows by up to PANEL_VECTORS vectors of
 * output channels. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_TILE_H
#define SACCADE_RUNTIME_CPU_SIMD_TILE_H

#include "runtime/cpu/simd/methods.h"

/* A lower tile is no quicker, since each sum then waits for its own last step. */
enum { SHORT_TILE_ROWS = 4 };

struct tile {
    vec sum[TILE_ROWS * PANEL_VECTORS]; /* row after row */
};

/* Calls function(vectors, ...) with vectors as a constant, so that its loops unroll. */
#define WITH_CONSTANT_VECTORS(vectors, function, ...)                                              \
    do {                                                                                           \
        if ((vectors) == PANEL_VECTORS)                                                            \
            function(PANEL_VECTORS, __VA_ARGS__);                                                  \
        else if (PANEL_VECTORS == 2 || (vectors) == 1)                                             \
            function(1, __VA_ARGS__);                                                              \
        else if ((vectors) == PANEL_VECTORS / 2)                                                   \
            function(PANEL_VECTORS / 2, __VA_ARGS__);                                              \
        else                                                                                       \
            function(PANEL_VECTORS - 1, __VA_ARGS__);                                              \
    } while (0)
_Static_assert(PANEL_VECTORS == 2 || PANEL_VECTORS == 4, "the macro has a case for each width");

/* Each row starts as `start`, or as zeros if that is NULL. */
INLINE void tile_start(struct tile *tile, int rows, int vectors, const float *start) {
    UNROLL_ALL
    for (int i = 0; i < rows * vectors; i++)
        tile->sum[i] = start ? vec_load(start + (size_t)(i % vectors) * LANES) : vec_splat(0);
}

/* Whether one or two of them cover the rows that are left, and waste less than whole tiles. */
INLINE bool suits_short_tile(int left, int rows, int short_rows) {
    return left <= short_rows || (left > rows && left <= 2 * short_rows);
}

/* Calls function(rows, vectors, ..., first) for tiles that cover count rows. */
#define FOR_EACH_TILE(count, function, vectors, ...)                                               \
    do {                                                                                           \
        int rows = (vectors) == 1 ? TALL_TILE_ROWS : TILE_ROWS;                                    \
        int short_rows = rows * SHORT_TILE_ROWS / TILE_ROWS;                                       \
        for (int first = 0; first < (count);) {                                                    \
            if (suits_short_tile((count)-first, rows, short_rows)) {                               \
                function(short_rows, vectors, __VA_ARGS__, first);                                 \
                first += short_rows;                                                               \
            } else {                                                                               \
                function(rows, vectors, __VA_ARGS__, first);                                       \
                first += rows;                                                                     \
            }                                                                                      \
        }                                                                                          \
    } while (0)

/* Far enough for the trip from memory. */
INLINE size_t panels_ahead(size_t panel_floats) {
    return divide_up(4 << 10, panel_floats);
}

/* Steps along the depth that share a fetch. A narrow tile's are too short to have one each. */
enum { FETCH_PERIOD = PANEL_VECTORS == 2 ? 2 : 1, LOOP_STEPS = 2 * FETCH_PERIOD };

INLINE int fetches_in_period(int vectors) {
    return vectors * LANES > 2 * CACHE_LINE_FLOATS ? 2 : 1;
}

/* Weights that are fetched a little at a time, while earlier ones are in use. It never leaves the
 * filter: a fetch from a page that is not mapped walks the page tables every time, which can make a
 * layer ten times slower. */
struct fetch {
    size_t at, step, last_start; /* in floats, from the first panel */
    const float *panels;
};

/* So that passes over a panel for that many rows evenly fetch one more. */
INLINE struct fetch fetch_for(const struct conv_filter *filter, size_t depth, int rows) {
    size_t width = min_int(filter->padded_group_out, PANEL_WIDTH);
    size_t fetches = fetches_in_period((int)(width / LANES));
    size_t step = divide_up(width * FETCH_PERIOD, divide_up(rows, TILE_ROWS) * fetches);
    step = min_size(step, CACHE_LINE_FLOATS);
    size_t last_start = filter->panel_floats - depth / FETCH_PERIOD * fetches * step;
    return (struct fetch){0, step, last_start, filter_panels(filter)};
}

/* For the next tile. */
INLINE const float *fetch_start(const struct fetch *fetch) {
    return fetch->panels + min_size(fetch->at, fetch->last_start);
}

INLINE void tile_step(struct tile *tile, int rows, int vectors, const float *const left[],
                      const float *panel, size_t k) {
    vec weight[PANEL_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) weight[v] = vec_load(panel + (k * vectors + v) * LANES);
    UNROLL_ALL
    for (int r = 0; r < rows; r++) {
        vec value = vec_splat(left[r][k]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            tile->sum[r * vectors + v] =
                vec_fma_in_place(value, weight[v], tile->sum[r * vectors + v]);
    }
}

/* tile += left[rows][depth] * panel[depth][vectors]. It fetches from *upcoming, and moves that on.
 */
INLINE void tile_multiply(struct tile *tile, int rows, int vectors, const float *const left[],
                          const float *panel, size_t depth, const float **upcoming,
                          size_t fetch_step) {
    size_t k = 0;
    for (; k + LOOP_STEPS <= depth; k += LOOP_STEPS) {
        UNROLL
        for (int step = 0; step < LOOP_STEPS; step++) {
            int fetches = step % FETCH_PERIOD ? 0 : fetches_in_period(vectors);
            UNROLL
            for (int i = 0; i < fetches; i++) {
                __builtin_prefetch(*upcoming, 0, 2);
                *upcoming += fetch_step;
            }
            tile_step(tile, rows, vectors, left, panel, k + step);
        }
    }
    _Pragma("GCC unroll 1") for (; k < depth; k++) tile_step(tile, rows, vectors, left, panel, k);
}

#endif
