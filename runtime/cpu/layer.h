/* One layer of a chain, over some rows of its output, cut into tasks. Private to runtime/cpu.
 *
 * A unit is what a method computes at once: a pixel of the output, one above another for Strassen's
 * method, one of Winograd's tiles, or for the depthwise method a row. A task is a run of units, in
 * reading order across the batch, for a range of panels. */
#ifndef SACCADE_RUNTIME_CPU_LAYER_H
#define SACCADE_RUNTIME_CPU_LAYER_H

#include "runtime/cpu/counting.h"
#include "runtime/cpu/filter.h"

enum {
    TILE_ROWS = 6,      /* units in the register tile */
    TALL_TILE_ROWS = 9, /* in one that is a single vector wide */
    MAX_TASK_TILES = 16 * TILE_ROWS,
    MAX_TASK_PIXELS = 44 * TILE_ROWS,
    DEPTHWISE_PIXELS = 7, /* computed at once along a row */
};

/* Channels-last images. */
struct map {
    float *data;
    int height, width, channels;
    int held_rows;   /* if fewer than the height, a ring of them, and there is one item */
    size_t stride;   /* from a pixel to the next */
    bool has_planes; /* it is NCHW after all, and only map_plane_row may read it */
};

struct range {
    int first, end;
};

struct layer {
    const struct conv_filter *filter;
    const struct conv_filter *stem; /* NULL, or the layer before, which reads the input */
    struct map input, output;
    int in_height, in_width; /* as the filter sees them: after the stem */
    const float *residual;   /* with the output's pixels */
    size_t residual_stride;
    const float *gate; /* of whichever filter reads the input */
    float *row_sums;   /* NULL, or [batch][height][channels] for the sum along each output row */
    int batch;
    struct range rows;      /* of the output; the first is a multiple of layer_unit_height */
    const uint32_t *chosen; /* NULL, or the only units that are needed, in order */
    size_t chosen_count;
};

/* How the direct method reads a patch, as runs of adjacent floats, and the memory for that. */
struct patch_room {
    int pixels;         /* the most that it takes at once */
    int runs, run_taps; /* a run is one tap, or a row of them */
    size_t zero_floats, table_floats, floats;
};

/* After the patches of its two rows, Strassen's method keeps a sum of their quarters, and two
 * tiles' sums for each pair of pixels and of panels in a block. */
struct strassen_room {
    size_t sum_stride, kept_floats;
    int block_doubles;
};

/* How Winograd's method divides a thread's scratch memory, in floats. */
struct winograd_room {
    int task_tiles, strip_tiles;
    size_t tile_stride, point_stride, strip_stride;
};

/* The depthwise method keeps its input in a ring of padded rows for each vector of channels. */
struct ring_room {
    int step_rows;   /* of the output, between one filling and the next */
    int rows, width; /* of a ring */
    int rings;       /* in panels; 1 if a single step covers the map, so that they can share it */
    int task_panels; /* the most */
    size_t row_floats, ring_floats, floats;
};

struct layer_plan {
    struct layer layer;
    int first_unit_row, units_down, units_across;
    size_t units, groups;
    int group_step; /* units, of which each group has a multiple */
    int channel_parts;
    struct patch_room patches; /* the filter's, or the stem's */
    struct strassen_room strassen;
    struct winograd_room winograd;
    struct ring_room ring;
};

/* Neighbours in one row of units. */
struct span {
    int item, y, x, count;
};

struct layer_task {
    size_t first, end; /* among the plan's units */
    struct range panels;
};

static inline size_t map_index(const struct map *map, int item, int y, int x) {
    int row = y < map->held_rows ? y : y % map->held_rows;
    return ((size_t)item * map->height + row) * map->width + x;
}

static inline float *map_pixel(const struct map *map, int item, int y, int x) {
    return map->data + map_index(map, item, y, x) * map->stride;
}

static inline struct range positions_read(const struct conv_axis *axis, struct range outputs) {
    return (struct range){outputs.first * axis->stride - axis->padding,
                          (outputs.end - 1) * axis->stride - axis->padding + axis_reach(axis)};
}

static inline const float *map_plane_row(const struct map *map, int item, int channel, int y) {
    return map->data + (((size_t)item * map->channels + channel) * map->height + y) * map->width;
}

/* The cycles of products during which their weights are fetched. */
static inline double overlapped(double products, double weights) {
    return products > weights ? products + 0.3 * weights : weights + 0.3 * products;
}

/* Of a unit, in pixels of the output. */
int layer_unit_height(const struct conv_filter *filter);
int layer_unit_width(const struct conv_filter *filter);

/* The rows of the input that those of the output need, whose ends may lie outside it. */
struct range layer_rows_read(const struct layer *layer, struct range rows);
struct range layer_columns_read(const struct layer *layer, struct range columns);

/* Fills in the room for the plan's layer, and returns the floats of a thread's scratch memory. */
size_t layer_find_room(struct layer_plan *plan);
void layer_run(const struct layer *layer, struct team team, float *scratch, size_t thread_floats);

/* For the tiers. */
struct layer_task layer_find_task(const struct layer_plan *plan, size_t number);
/* Takes it off the front of the task. A pointwise layer's may run on through an item's rows. */
struct span layer_take_span(const struct layer_plan *plan, struct layer_task *task);

#endif
