/* The operators of runtime/cpu/maps.h, one output row at a time. Pooling and upsampling are
 * separable: first down the columns into scratch memory, then along that row. */
#include "runtime/cpu/maps.h"

#include "runtime/cpu/simd/map_methods.h"

#include <math.h>

enum { RUN_VECTORS = 4, RUN_FLOATS = RUN_VECTORS * LANES };

struct row {
    const float *image;
    float *output;
    int y;
    size_t in_floats;
};

static struct row row_of(const struct map_call *call, size_t task) {
    size_t in_floats = (size_t)call->width * call->channels;
    return (struct row){.image = call->input + task / call->out_height * call->height * in_floats,
                        .output = call->output + task * call->out_width * call->channels,
                        .y = (int)(task % call->out_height),
                        .in_floats = in_floats};
}

INLINE void take_vectors(int vectors, int lanes, const float *from, size_t step, int terms,
                         float *to) {
    vec best[RUN_VECTORS];
    ivec unordered[RUN_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        best[v] = vec_splat(-INFINITY);
        unordered[v] = (ivec){0};
    }
    for (int n = 0; n < terms; n++, from += step) {
        UNROLL
        for (size_t v = 0; v < (size_t)vectors; v++) {
            vec next = vec_load_upto(from + v * LANES, lanes);
            unordered[v] |= next != next; /* NOLINT(misc-redundant-expression): true of NaN */
            best[v] = vec_max(best[v], next);
        }
    }
    UNROLL
    for (size_t v = 0; v < (size_t)vectors; v++)
        vec_store_upto(to + v * LANES, (vec)((ivec)best[v] | unordered[v]), lanes);
}

/* to[i] is the largest of from[i + step * n], for n below terms. */
static void take_maxima(const float *from, size_t step, int terms, size_t count, float *to) {
    size_t at = 0;
    for (; at + RUN_FLOATS <= count; at += RUN_FLOATS)
        take_vectors(RUN_VECTORS, LANES, from + at, step, terms, to + at);
    for (; at < count; at += LANES)
        take_vectors(1, (int)(count - at), from + at, step, terms, to + at);
}

static struct range window_of(const struct conv_axis *axis, int position, int length) {
    int first = position * axis->stride - axis->padding;
    return (struct range){max_int(first, 0), min_int(first + axis->size, length)};
}

void TIERED(max_pool_task)(const void *plan, size_t task, float *scratch) {
    const struct max_pool *pool = plan;
    const struct map_call *call = &pool->call;
    size_t channels = call->channels;
    struct row row = row_of(call, task);
    struct range rows = window_of(&pool->y, row.y, call->height);
    take_maxima(row.image + rows.first * row.in_floats, row.in_floats, rows.end - rows.first,
                row.in_floats, scratch);
    for (int x = 0, pixels; x < call->out_width; x += pixels) {
        struct range columns = window_of(&pool->x, x, call->width);
        int terms = columns.end - columns.first;
        /* Whole windows that step by one are one run of floats, so one channel fills a vector. */
        pixels = pool->x.stride == 1 && terms == pool->x.size ? call->width - columns.end + 1 : 1;
        take_maxima(scratch + columns.first * channels, channels, terms, pixels * channels,
                    row.output + x * channels);
    }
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

INLINE void blend_runs(const float *from, struct blend blend, size_t count, float *to) {
    const float *first = from + blend.first * count;
    const float *second = from + blend.second * count;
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
    blend_runs(row.image, blend_at(upsample.step_y, upsample.shift, row.y, call->height),
               row.in_floats, scratch);
    for (int x = 0; x < call->out_width; x++)
        blend_runs(scratch, blend_at(upsample.step_x, upsample.shift, x, call->width), channels,
                   row.output + x * channels);
}
