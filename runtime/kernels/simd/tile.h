/* The register tile that every method multiplies in: TILE_ROWS rows by up to PANEL_VECTORS vectors
 * of output channels. Rows past the last repeat it, so nothing is read out of bounds. */
#ifndef SACCADE_RUNTIME_KERNELS_SIMD_TILE_H
#define SACCADE_RUNTIME_KERNELS_SIMD_TILE_H

#include "runtime/kernels/plan.h"
#include "runtime/kernels/simd/vector.h"

#include <math.h>

struct tile {
    vec sum[TILE_ROWS][PANEL_VECTORS];
};

/* Calls function(vectors, ...) with vectors as a constant, so that its loops unroll. */
#define WITH_CONSTANT_VECTORS(vectors, function, ...)                                              \
    do {                                                                                           \
        if ((vectors) == PANEL_VECTORS)                                                            \
            function(PANEL_VECTORS, __VA_ARGS__);                                                  \
        else if ((vectors) == 1)                                                                   \
            function(1, __VA_ARGS__);                                                              \
        else if ((vectors) == PANEL_VECTORS / 2)                                                   \
            function(PANEL_VECTORS / 2, __VA_ARGS__);                                              \
        else                                                                                       \
            function(PANEL_VECTORS - 1, __VA_ARGS__);                                              \
    } while (0)
_Static_assert(PANEL_VECTORS <= 4, "WITH_CONSTANT_VECTORS has a case for each width");

INLINE void tile_clear(struct tile *tile, int vectors) {
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) tile->sum[r][v] = vec_splat(0);
    }
}

/* tile += left[rows][depth] * panel[depth][vectors]. Unless upcoming is NULL, depth cache lines
 * from there are fetched on the way. */
INLINE void tile_multiply(struct tile *tile, int vectors, const float *left, size_t left_stride,
                          int rows, const float *panel, int depth, const float *upcoming) {
    const float *row[TILE_ROWS];
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) row[r] = left + min_int(r, rows - 1) * left_stride;
    for (size_t k = 0; k < (size_t)depth; k++) {
        if (upcoming) __builtin_prefetch(upcoming + k * CACHE_LINE_FLOATS, 0, 2);
        vec weight[PANEL_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++) weight[v] = vec_load(panel + (k * vectors + v) * LANES);
        UNROLL
        for (int r = 0; r < TILE_ROWS; r++) {
            vec value = vec_splat(row[r][k]);
            UNROLL
            for (int v = 0; v < vectors; v++) tile->sum[r][v] += value * weight[v];
        }
    }
}

/* What follows the sum, for one vector of output channels. */
struct epilogue {
    vec bias, floor, scale, shift;
};

INLINE struct epilogue epilogue_at(const struct conv_filter *filter, int channel) {
    const float *bias = filter->data + channel;
    const float *scale = bias + filter->padded_out;
    return (struct epilogue){.bias = vec_load(bias),
                             .floor = vec_splat(filter->shape.relu ? 0.0F : -INFINITY),
                             .scale = vec_load(scale),
                             .shift = vec_load(scale + filter->padded_out)};
}

INLINE vec epilogue_apply(const struct epilogue *epilogue, vec sum) {
    return vec_max(epilogue->floor, sum + epilogue->bias) * epilogue->scale + epilogue->shift;
}

#endif
