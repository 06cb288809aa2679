/* The register tile that every method multiplies in: up to TILE_ROWS rows by up to PANEL_VECTORS
 * vectors of output channels, and what follows the sum. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_TILE_H
#define SACCADE_RUNTIME_CPU_SIMD_TILE_H

#include "runtime/cpu/simd/methods.h"

#include <math.h>

/* A lower tile is no quicker, since each sum then waits for its own last step. */
enum { SHORT_TILE_ROWS = 4 };

struct tile {
    vec sum[TILE_ROWS][PANEL_VECTORS];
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
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++)
            tile->sum[r][v] = start ? vec_load(start + v * LANES) : vec_splat(0);
    }
}

/* tile += left[rows][depth] * panel[depth][vectors]. With `fetches`, depth cache lines from
 * `upcoming` are fetched on the way. */
INLINE void tile_multiply(struct tile *tile, int rows, int vectors, const float *const left[],
                          const float *panel, size_t depth, bool fetches, const float *upcoming) {
    _Pragma("GCC unroll 2") for (size_t k = 0; k < depth; k++) {
        if (fetches) __builtin_prefetch(upcoming + k * CACHE_LINE_FLOATS, 0, 2);
        vec weight[PANEL_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++) weight[v] = vec_load(panel + (k * vectors + v) * LANES);
        UNROLL
        for (int r = 0; r < rows; r++) {
            vec value = vec_splat(left[r][k]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                tile->sum[r][v] = vec_fma(value, weight[v], tile->sum[r][v]);
        }
    }
}

/* What follows the sum, the bias and the residual. A copy, since any store might alias the filter.
 */
struct epilogue {
    float low, high;
    bool has_low, has_high;
    const float *scale, *shift; /* may be NULL */
};

INLINE struct epilogue epilogue_of(const struct conv_filter *filter) {
    const struct conv_activation *activation = &filter->shape.activation;
    bool clamps = activation->kind == ACT_CLAMP;
    const float *scale = filter->data + filter->padded_out;
    return (struct epilogue){.low = activation->a,
                             .high = activation->b,
                             .has_low = clamps,
                             .has_high = clamps && activation->b < INFINITY,
                             .scale = filter->shape.scales ? scale : NULL,
                             .shift = scale + filter->padded_out};
}

/* To one vector of channels in each of `count` pixels. */
INLINE void epilogue_apply(const struct epilogue *epilogue, int channel, int count, vec values[]) {
    if (epilogue->has_low) {
        UNROLL
        for (int i = 0; i < count; i++) values[i] = vec_max(vec_splat(epilogue->low), values[i]);
    }
    if (__builtin_expect(epilogue->has_high, 0)) {
        UNROLL
        for (int i = 0; i < count; i++) values[i] = vec_min(vec_splat(epilogue->high), values[i]);
    }
    if (epilogue->scale) {
        vec scale = vec_load(epilogue->scale + channel);
        vec shift = vec_load(epilogue->shift + channel);
        UNROLL
        for (int i = 0; i < count; i++) values[i] = vec_fma(values[i], scale, shift);
    }
}

/* Where a task's pixels go. Past the task's last pixel, a tile's worth of offsets repeat it. */
struct targets {
    float *output;
    const float *residual;
    struct epilogue epilogue;
    size_t offsets[MAX_TASK_UNITS + TILE_ROWS];
};

/* Finishes the tile, whose first row is that pixel. A repeated pixel is stored again. */
INLINE void tile_store(struct tile *tile, int rows, int vectors, const struct conv_filter *filter,
                       int channel, const struct targets *targets, int pixel) {
    const size_t *offsets = targets->offsets + pixel;
    float *output = targets->output;
    UNROLL
    for (int v = 0; v < vectors; v++, channel += LANES) {
        int lanes = v + 1 < vectors ? LANES : filter->shape.out_channels - channel;
        vec values[TILE_ROWS];
        UNROLL
        for (int r = 0; r < rows; r++) values[r] = tile->sum[r][v];
        if (targets->residual) {
            UNROLL
            for (int r = 0; r < rows; r++)
                values[r] += vec_load_upto(targets->residual + offsets[r] + channel, lanes);
        }
        epilogue_apply(&targets->epilogue, channel, rows, values);
        UNROLL
        for (int r = 0; r < rows; r++)
            vec_store_upto(output + offsets[r] + channel, values[r], lanes);
    }
}

INLINE void aim_at_output(const struct layer *layer, const struct layer_task *task,
                          struct targets *targets) {
    targets->output = layer->output.data;
    targets->residual = layer->filter->shape.adds ? layer->residual : NULL;
    targets->epilogue = epilogue_of(layer->filter);
    const struct map output = layer->output;
    size_t *offset = targets->offsets, last = 0;
    for (const struct place *at = task->places; at < task->places + task->count; at++)
        *offset++ = last = map_offset(&output, at->item, at->y, at->x);
    for (int r = 0; r < TILE_ROWS; r++) offset[r] = last;
}

/* While the stored pixels are still in the cache. */
INLINE void activation_targets(const struct conv_shape *shape, const struct layer_task *task,
                               const struct targets *targets) {
    if (shape->activation.kind <= ACT_CLAMP) return;
    const size_t *offsets = targets->offsets;
    for (int first = 0, end = 1; first < task->count; first = end++) {
        while (end < task->count && offsets[end] == offsets[end - 1] + shape->out_channels) end++;
        TIERED(activation_pixels)
        (shape, targets->output + offsets[first], end - first, task->channels);
    }
}

#endif
