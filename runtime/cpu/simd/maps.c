/* The operators of runtime/cpu/maps.h, one output row at a time. Pooling and bilinear upsampling
 * are separable: first down the columns into scratch memory, then along that row. */
#include "runtime/cpu/maps.h"

#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/map_methods.h"

#include <math.h>

enum { RUN_VECTORS = 4, RUN_FLOATS = RUN_VECTORS * LANES };

struct row {
    const float *image;
    float *output;
    int y;
    size_t in_pixel, in_row, out_pixel; /* strides */
    size_t run_floats, runs;            /* of adjacent floats, in a row of the input */
};

static struct row row_of(const struct map_call *call, size_t task) {
    size_t channels = call->channels, in_pixel = max_size(call->input_stride, channels);
    size_t in_row = call->width * in_pixel, out_pixel = max_size(call->output_stride, channels);
    return (struct row){.image = call->input + task / call->out_height * call->height * in_row,
                        .output = call->output + task * call->out_width * out_pixel,
                        .y = (int)(task % call->out_height),
                        .in_pixel = in_pixel,
                        .in_row = in_row,
                        .out_pixel = out_pixel,
                        .run_floats = in_pixel == channels ? in_row : channels,
                        .runs = in_pixel == channels ? 1 : call->width};
}

/* Pixels that are reduced to one. */
struct window {
    int first, terms;
    float share; /* of each, in an average */
};

INLINE void reduce_vectors(bool averages, int vectors, int lanes, const float *from, size_t step,
                           struct window window, float *to) {
    vec kept[RUN_VECTORS];
    ivec unordered[RUN_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        kept[v] = vec_splat(averages ? 0 : -INFINITY);
        unordered[v] = (ivec){0};
    }
    for (int n = 0; n < window.terms; n++, from += step) {
        UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++) {
            vec next = vec_load_upto(from + v * LANES, lanes);
            unordered[v] |= next != next; /* NOLINT(misc-redundant-expression): true of NaN */
            if (averages)
                kept[v] += next;
            else
                kept[v] = vec_max(kept[v], next);
        }
    }
    UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++) {
        if (averages)
            kept[v] *= window.share;
        else
            kept[v] = (vec)((ivec)kept[v] | unordered[v]);
        vec_store_upto(to + v * LANES, kept[v], lanes);
    }
}

/* to[i] comes of from[i + step * n], for each n in the window. */
INLINE void reduce_run(bool averages, const float *from, size_t step, struct window window,
                       size_t count, float *to) {
    size_t at = 0;
    from += window.first * step;
    for (; at + RUN_FLOATS <= count; at += RUN_FLOATS)
        reduce_vectors(averages, RUN_VECTORS, LANES, from + at, step, window, to + at);
    for (; at < count; at += LANES)
        reduce_vectors(averages, 1, (int)(count - at), from + at, step, window, to + at);
}

INLINE struct window window_of(enum pool_kind kind, const struct conv_axis *axis, int position,
                               int length, int outputs) {
    int first = position * axis->stride - axis->padding;
    int end = min_int(first + axis->size, length + axis->padding);
    if (!axis->size) {
        first = (int)((size_t)position * length / outputs);
        end = (int)divide_up((size_t)(position + 1) * length, outputs);
    }
    int terms = min_int(end, length) - max_int(first, 0);
    return (struct window){max_int(first, 0), terms,
                           1 / (float)(kind == POOL_PADDED_AVERAGE ? end - first : terms)};
}

INLINE void pool_row(bool averages, const struct pool *pool, size_t task, float *scratch) {
    const struct map_call *call = &pool->call;
    size_t channels = call->channels;
    struct row row = row_of(call, task);
    struct window rows = window_of(pool->kind, &pool->y, row.y, call->height, call->out_height);
    for (size_t i = 0; i < row.runs; i++)
        reduce_run(averages, row.image + i * row.in_pixel, row.in_row, rows, row.run_floats,
                   scratch + i * channels);
    /* Whole windows that step by one are one run of floats, so one channel fills a vector. */
    bool has_runs = pool->x.stride == 1 && row.out_pixel == channels;
    for (int x = 0, pixels; x < call->out_width; x += pixels) {
        struct window columns = window_of(pool->kind, &pool->x, x, call->width, call->out_width);
        pixels = has_runs && columns.terms == pool->x.size
                     ? call->width - columns.first - columns.terms + 1
                     : 1;
        reduce_run(averages, scratch, channels, columns, pixels * channels,
                   row.output + x * row.out_pixel);
    }
}

void TIERED(pool_task)(const void *plan, size_t task, float *scratch) {
    const struct pool pool = *(const struct pool *)plan;
    if (pool.kind == POOL_MAXIMUM)
        pool_row(false, &pool, task, scratch);
    else
        pool_row(true, &pool, task, scratch);
}

INLINE size_t nearest_at(float step, float shift, int position, int length) {
    return min_int((int)(step * ((float)position + shift)), length - 1);
}

struct blend {
    size_t first, second;
    float share; /* of the second */
};

INLINE struct blend blend_at(float step, float shift, int position, int length) {
    float at = __builtin_fmaf(step, (float)position + shift, -shift);
    at = at < 0 ? 0 : at;
    int first = min_int((int)at, length - 1);
    float share = at - (float)first;
    return (struct blend){first, min_int(first + 1, length - 1), share < 1 ? share : 1};
}

INLINE void blend_runs(const float *from, size_t step, struct blend blend, size_t count,
                       float *to) {
    const float *first = from + blend.first * step;
    const float *second = from + blend.second * step;
    for (size_t at = 0; at < count; at += LANES) {
        int lanes = (int)min_size(count - at, LANES);
        vec kept = (1 - blend.share) * vec_load_upto(first + at, lanes);
        vec_store_upto(to + at, vec_scale_add(blend.share, vec_load_upto(second + at, lanes), kept),
                       lanes);
    }
}

void TIERED(upsample_task)(const void *plan, size_t task, float *scratch) {
    const struct upsample upsample = *(const struct upsample *)plan;
    const struct map_call *call = &upsample.call;
    size_t channels = call->channels;
    struct row row = row_of(call, task);
    if (upsample.is_nearest) {
        const float *from =
            row.image +
            nearest_at(upsample.step_y, upsample.shift, row.y, call->height) * row.in_row;
        for (int x = 0; x < call->out_width; x++)
            vec_copy_run(from + nearest_at(upsample.step_x, upsample.shift, x, call->width) *
                                    row.in_pixel,
                         channels, row.output + x * row.out_pixel);
        return;
    }
    struct blend rows = blend_at(upsample.step_y, upsample.shift, row.y, call->height);
    for (size_t i = 0; i < row.runs; i++)
        blend_runs(row.image + i * row.in_pixel, row.in_row, rows, row.run_floats,
                   scratch + i * channels);
    for (int x = 0; x < call->out_width; x++)
        blend_runs(scratch, channels, blend_at(upsample.step_x, upsample.shift, x, call->width),
                   channels, row.output + x * row.out_pixel);
}
