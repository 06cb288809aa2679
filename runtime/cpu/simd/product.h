/* What the direct method and Strassen's share: a register tile's sums over patches, and their way
 * from there to the output. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_PRODUCT_H
#define SACCADE_RUNTIME_CPU_SIMD_PRODUCT_H

#include "runtime/cpu/simd/direct.h"
#include "runtime/cpu/simd/epilogue.h"
#include "runtime/cpu/simd/tile.h"

/* The left factor of a product: some floats from each run of each patch. */
struct runs {
    const float *const *table;
    size_t table_stride, skipped, depth;
    int count;
};

INLINE struct runs runs_of(const struct patches *patches) {
    const struct patch_room *room = patches->room;
    return (struct runs){patches->table, room->pixels + TALL_TILE_ROWS, 0,
                         (size_t)room->run_taps * patches->filter->group_in, room->runs};
}

INLINE void add_runs_times(struct tile *tile, int rows, int vectors, const struct runs *runs,
                           int pixel, const float *panel, struct fetch *fetch) {
    const float *const *table = runs->table + pixel;
    const float *upcoming = fetch_start(fetch);
    size_t depth = runs->depth;
    for (int run = runs->count; run; run--) {
        const float *left[TALL_TILE_ROWS];
        UNROLL_ALL
        for (int r = 0; r < rows; r++) left[r] = table[r] + runs->skipped;
        tile_multiply(tile, rows, vectors, left, panel, depth, &upcoming, fetch->step);
        table += runs->table_stride;
        panel += depth * vectors * LANES;
    }
    fetch->at = upcoming - fetch->panels;
}

/* For one panel. */
struct finish {
    const size_t *indices;
    int channel;
    int last_lanes;       /* in use, of the last vector */
    struct target target; /* from the panel's first channel */
    struct epilogue epilogue;
};

INLINE struct finish finish_of(const struct patches *patches, struct panel_place place,
                               const struct target *target) {
    struct finish finish = {patches->indices, place.channel,
                            target->is_padded ? LANES : (place.channels - 1) % LANES + 1, *target,
                            epilogue_of(patches->filter)};
    finish.target.output += (place.channel - target->first_channel) * target->vector_stride / LANES;
    if (target->residual) finish.target.residual += place.channel;
    return finish;
}

INLINE void add_residual(int rows, int vectors, int last_lanes, const struct target *target,
                         const size_t *indices, vec sums[]) {
    UNROLL_ALL
    for (int r = 0; r < rows; r++) {
        const float *from = target->residual + indices[r] * target->residual_stride;
        UNROLL
        for (int v = 0; v < vectors; v++, from += LANES)
            sums[r * vectors + v] += vec_load_upto(from, v + 1 < vectors ? LANES : last_lanes);
    }
}

INLINE void store_tile(int rows, int vectors, int last_lanes, const struct target *target,
                       const size_t *indices, const vec sums[]) {
    float *output = target->output;
    size_t pixel_stride = target->pixel_stride, vector_stride = target->vector_stride;
    UNROLL_ALL
    for (int r = 0; r < rows; r++) {
        float *to = output + indices[r] * pixel_stride;
        UNROLL
        for (int v = 0; v < vectors; v++, to += vector_stride)
            vec_store_upto(to, sums[r * vectors + v], v + 1 < vectors ? LANES : last_lanes);
    }
}

/* Before a tile's sums, so that its residual has arrived by their end. */
INLINE void fetch_residual(int rows, int vectors, const struct finish *finish, int pixel) {
    const struct target *target = &finish->target;
    if (!target->residual) return;
    for (int r = 0; r < rows; r++) {
        const float *from = target->residual + finish->indices[pixel + r] * target->residual_stride;
        UNROLL
        for (int at = 0; at < vectors * LANES; at += CACHE_LINE_FLOATS)
            __builtin_prefetch(from + at, 0, 2);
    }
}

INLINE void finish_tile(int rows, int vectors, const struct finish *finish, int pixel, vec sums[]) {
    const struct epilogue *epilogue = &finish->epilogue;
    const struct target *target = &finish->target;
    const size_t *indices = finish->indices + pixel;
    int lanes = finish->last_lanes;
    if (epilogue->adds_first) add_residual(rows, vectors, lanes, target, indices, sums);
    epilogue_activate(epilogue, rows * vectors, sums);
    epilogue_scale(epilogue, finish->channel, rows, vectors, sums);
    if (epilogue->adds_last) add_residual(rows, vectors, lanes, target, indices, sums);
    if (lanes >= LANES)
        store_tile(rows, vectors, LANES, target, indices, sums);
    else
        store_tile(rows, vectors, lanes, target, indices, sums);
}

#endif
