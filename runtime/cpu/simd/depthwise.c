/* Convolutions in which each channel has a filter of its own. A table says where each tap of each
 * of a tile's pixels lies; those outside the image point to zeros. */
#include "runtime/cpu/simd/tile.h"

#include <string.h>

typedef const float *tap_row[TILE_ROWS];

/* A tile's taps lie `shift` floats on from where the table says. */
struct taps {
    tap_row *table;
    size_t shift;
    const struct place *inner; /* the table's first pixel, if its tile is inner; otherwise NULL */
};

static void list_taps(const struct layer *layer, const struct place *at, const float *zeros,
                      tap_row *table, int row) {
    const struct conv_axis down = layer->filter->shape.y;
    const struct conv_axis across = layer->filter->shape.x;
    const struct map input = layer->input;
    int y = at->y * down.stride - down.padding;
    for (int i = 0; i < down.size; i++, y += down.dilation) {
        const float *line = y >= 0 && y < input.height ? map_pixel(&input, at->item, y, 0) : NULL;
        int x = at->x * across.stride - across.padding;
        for (int j = 0; j < across.size; j++, x += across.dilation)
            (*table++)[row] =
                line && x >= 0 && x < input.width ? line + (size_t)x * input.channels : zeros;
    }
}

static bool is_inside(const struct conv_axis *axis, int first, int last, int length) {
    return first * axis->stride >= axis->padding &&
           last * axis->stride - axis->padding + axis_reach(axis) <= length;
}

/* A whole tile of neighbours in one row that read no padding. All such tiles are alike. */
static bool is_inner(const struct layer *layer, const struct place *at, int pixels) {
    const struct conv_shape *shape = &layer->filter->shape;
    if (pixels < TILE_ROWS) return false;
    const struct place *last = at + TILE_ROWS - 1;
    return last->item == at->item && last->y == at->y && last->x == at->x + TILE_ROWS - 1 &&
           is_inside(&shape->y, at->y, at->y, layer->input.height) &&
           is_inside(&shape->x, at->x, last->x, layer->input.width);
}

static size_t corner_of(const struct layer *layer, const struct place *at) {
    const struct conv_shape *shape = &layer->filter->shape;
    return map_offset(&layer->input, at->item, at->y * shape->y.stride - shape->y.padding,
                      at->x * shape->x.stride - shape->x.padding);
}

static void find_taps(const struct layer *layer, const struct place *at, int pixels,
                      const float *zeros, struct taps *taps) {
    bool inner = is_inner(layer, at, pixels);
    if (inner && taps->inner) {
        taps->shift = corner_of(layer, at) - corner_of(layer, taps->inner);
        return;
    }
    taps->shift = 0;
    taps->inner = inner ? at : NULL;
    for (int r = 0; r < TILE_ROWS; r++)
        list_taps(layer, at + min_int(r, pixels - 1), zeros, taps->table, r);
}

INLINE void multiply_tile(int vectors, int last_lanes, const struct conv_filter *filter,
                          int channel, const struct taps *taps, const struct targets *targets,
                          int pixel) {
    size_t depth = shape_depth(&filter->shape);
    const float *weights = filter_panels(filter) + channel * depth;
    struct tile tile;
    tile_start(&tile, TILE_ROWS, vectors, filter->data + channel);
    for (size_t tap = 0; tap < depth; tap++, weights += (size_t)vectors * LANES) {
        UNROLL
        for (int r = 0; r < TILE_ROWS; r++) {
            const float *values = taps->table[tap][r] + taps->shift + channel;
            UNROLL
            for (size_t v = 0; v < (size_t)vectors; v++)
                tile.sum[r][v] = vec_fma(
                    vec_load_upto(values + v * LANES, (int)v + 1 < vectors ? LANES : last_lanes),
                    vec_load(weights + v * LANES), tile.sum[r][v]);
        }
    }
    tile_store(&tile, TILE_ROWS, vectors, filter, channel, targets, pixel);
}

void TIERED(depthwise_task)(const void *plan, size_t number, float *scratch) {
    const struct layer *layer = &((const struct layer_plan *)plan)->layer;
    const struct conv_filter *filter = layer->filter;
    int channels = filter->shape.out_channels;
    struct taps taps = {(tap_row *)(scratch + round_up(filter->padded_out, CACHE_LINE_FLOATS))};
    struct layer_task task;
    struct targets targets;
    layer_find_task(plan, number, &task);
    aim_at_output(layer, &task, &targets);
    memset(scratch, 0, channels * sizeof *scratch);
    for (int pixel = 0; pixel < task.count; pixel += TILE_ROWS) {
        find_taps(layer, task.places + pixel, task.count - pixel, scratch, &taps);
        int channel = 0;
        for (; channel + PANEL_WIDTH <= channels; channel += PANEL_WIDTH)
            multiply_tile(PANEL_VECTORS, LANES, filter, channel, &taps, &targets, pixel);
        if (channel < channels)
            WITH_CONSTANT_VECTORS((filter->padded_out - channel) / LANES, multiply_tile,
                                  channels - (filter->padded_out - LANES), filter, channel, &taps,
                                  &targets, pixel);
    }
    activation_targets(&filter->shape, &task, &targets);
}
