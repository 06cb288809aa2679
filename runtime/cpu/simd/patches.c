/* Fills the direct method's table of patches. */
#include "runtime/cpu/simd/direct.h"
#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/map_methods.h"

#include <string.h>

void TIERED(patches_start)(struct patches *patches, const struct conv_filter *filter,
                           const struct layer_plan *plan, float *scratch) {
    const struct patch_room *room = &plan->patches;
    if (axis_pads(&filter->shape.y) || axis_pads(&filter->shape.x))
        memset(scratch, 0, room->zero_floats * sizeof *scratch);
    patches->filter = filter;
    patches->layer = &plan->layer;
    patches->room = room;
    patches->zeros = scratch;
    patches->table = (const float **)(scratch + room->zero_floats);
    patches->spare = scratch + room->zero_floats + room->table_floats;
    patches->count = 0;
}

INLINE void point_along(const float **table, int count, const float *first, size_t step) {
    for (int i = 0; i < count; i++, first += step) table[i] = first;
}

static void add_pixels(struct patches *patches, struct span span) {
    const struct map *input = &patches->layer->input;
    const float *from = map_pixel(input, span.item, span.y, span.x);
    const float **table = patches->table + patches->count;
    size_t stride = input->stride;
    if (!patches->filter->shape.gated) {
        point_along(table, span.count, from, stride);
        return;
    }
    int channels = input->channels;
    const float *gate = patches->layer->gate + (size_t)span.item * channels;
    float *to = patches->spare;
    point_along(table, span.count, to, channels);
    for (int i = 0; i < span.count; i++, from += stride, to += channels) {
        int c = 0;
        for (; c + LANES <= channels; c += LANES)
            vec_store(to + c, vec_load(from + c) * vec_load(gate + c));
        int left = channels - c;
        if (left)
            vec_store_part(to + c, vec_load_part(from + c, left) * vec_load_part(gate + c, left),
                           left);
    }
    patches->spare = to;
}

INLINE void clear_run(float *run, int count) {
    for (int i = 0; i < count; i += LANES) vec_store_upto(run + i, vec_splat(0), count - i);
}

/* As add_runs, from a copy of the row that has channels last and its padding. */
static void add_planes(struct patches *patches, const float **table, int count, const float *row,
                       int x) {
    const struct map *input = &patches->layer->input;
    const struct conv_axis *axis = &patches->filter->shape.x;
    int planes = input->channels, width = (count - 1) * axis->stride + axis->size;
    int before = max_int(-x, 0), inside = min_int(x + width, input->width) - (x + before);
    ptrdiff_t plane_floats = (ptrdiff_t)input->height * input->width;
    float *to = patches->spare + (size_t)before * planes;
    row += x + before;
    clear_run(patches->spare, before * planes);
    TIERED(transpose_block)
    (&(struct copy_plan){.from = row, .to = to},
     &(struct loop_block){.columns = {planes, {1, plane_floats}}, .rows = {inside, {planes, 1}}});
    clear_run(to + (size_t)inside * planes, (width - before - inside) * planes);
    point_along(table, count, patches->spare, (size_t)axis->stride * planes);
    patches->spare += (size_t)width * planes;
}

/* A run from that column of the row, of which some or all is padding. */
static const float *edge_run(struct patches *patches, const float *row, int x) {
    const struct map *input = &patches->layer->input;
    int taps = patches->room->run_taps, channels = input->channels;
    int first = max_int(x, 0), end = min_int(x + taps, input->width);
    if (first >= end) return patches->zeros;
    float *run = patches->spare;
    patches->spare += (size_t)taps * channels;
    clear_run(run, taps * channels);
    vec_copy_run(row + (size_t)first * channels, (size_t)(end - first) * channels,
                 run + (size_t)(first - x) * channels);
    return run;
}

/* One run of each of `count` neighbours, the first of which starts at column x. */
static void add_runs(struct patches *patches, const float **table, int count, const float *row,
                     int x) {
    const struct map *input = &patches->layer->input;
    int stride = patches->filter->shape.x.stride, last = input->width - patches->room->run_taps;
    for (; count && x < 0; count--, x += stride) *table++ = edge_run(patches, row, x);
    for (; count && x + (count - 1) * stride > last; count--)
        table[count - 1] = edge_run(patches, row, x + (count - 1) * stride);
    if (count) point_along(table, count, row + x * input->stride, stride * input->stride);
}

void TIERED(patches_add)(struct patches *patches, struct span span, size_t index) {
    const struct conv_shape *shape = &patches->filter->shape;
    const struct map *input = &patches->layer->input;
    size_t *indices = patches->indices + patches->count;
    for (int i = 0; i < span.count; i++) indices[i] = index + i;
    if (is_pointwise(shape)) {
        add_pixels(patches, span);
        patches->count += span.count;
        return;
    }
    const float **table = patches->table + patches->count;
    int top = span.y * shape->y.stride - shape->y.padding;
    int left = span.x * shape->x.stride - shape->x.padding;
    for (int y = top; y < top + axis_reach(&shape->y); y += shape->y.dilation) {
        for (int tap = 0; tap < shape->x.size; tap += patches->room->run_taps) {
            if (y < 0 || y >= input->height)
                point_along(table, span.count, patches->zeros, 0);
            else if (input->has_planes)
                add_planes(patches, table, span.count, map_plane_row(input, span.item, 0, y), left);
            else
                add_runs(patches, table, span.count, map_pixel(input, span.item, y, 0),
                         left + tap * shape->x.dilation);
            table += patches->room->pixels + TALL_TILE_ROWS;
        }
    }
    patches->count += span.count;
}

void TIERED(patches_repeat_last)(struct patches *patches) {
    int count = patches->count;
    const float **table = patches->table + count;
    for (int run = 0; run < patches->room->runs; run++) {
        for (int r = 0; r < TALL_TILE_ROWS; r++) table[r] = table[-1];
        table += patches->room->pixels + TALL_TILE_ROWS;
    }
    for (int r = 0; r < TALL_TILE_ROWS; r++)
        patches->indices[count + r] = patches->indices[count - 1];
}
