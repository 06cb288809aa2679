/* One layer of a chain, over some rows of its output, cut into tasks. Private to runtime/cpu.
 *
 * A unit is what a method computes at once: a pixel of the output, or one of Winograd's tiles. A
 * task is a run of units, in reading order across the batch, for a range of output channels. */
#ifndef SACCADE_RUNTIME_CPU_LAYER_H
#define SACCADE_RUNTIME_CPU_LAYER_H

#include "runtime/cpu/counting.h"
#include "runtime/cpu/filter.h"

enum {
    TILE_ROWS = 6, /* units in the register tile */
    MAX_TASK_UNITS = 16 * TILE_ROWS,
};

/* Channels-last images, of which memory holds the rows from first_row on. */
struct map {
    float *data;
    int height, width, channels;
    int first_row; /* 0 if there are several items */
};

struct range {
    int first, end;
};

struct layer {
    const struct conv_filter *filter;
    const struct conv_filter *stem; /* NULL, or the layer before, which reads the input */
    struct map input, output;
    int in_height, in_width; /* as the filter sees them: after the stem */
    const float *residual;   /* laid out as the output */
    int batch;
    struct range rows;      /* of the output; the first is a multiple of layer_unit_side */
    const uint32_t *chosen; /* NULL, or the only units to compute, in order */
    size_t chosen_count;
};

struct layer_plan {
    struct layer layer;
    int first_unit_row, units_down, units_across;
    size_t units, groups;
    int channel_parts; /* above 1 when there are too few units to occupy every thread */
};

/* How Winograd's method divides a thread's scratch memory, in floats. */
struct winograd_room {
    int task_tiles, strip_tiles;
    size_t tile_stride, point_stride, strip_stride;
};

struct place {
    int item, y, x; /* in units */
};

struct layer_task {
    int count;
    struct place places[MAX_TASK_UNITS];
    struct range channels;
};

static inline size_t map_offset(const struct map *map, int item, int y, int x) {
    return (((size_t)item * map->height + (y - map->first_row)) * map->width + x) * map->channels;
}

static inline float *map_pixel(const struct map *map, int item, int y, int x) {
    return map->data + map_offset(map, item, y, x);
}

/* Of a unit, in pixels of the output. */
int layer_unit_side(const struct conv_filter *filter);

/* The rows of the input that those of the output need, whose ends may lie outside it. */
struct range layer_rows_read(const struct layer *layer, struct range rows);
struct range layer_columns_read(const struct layer *layer, struct range columns);

struct winograd_room winograd_room(const struct conv_filter *filter);
size_t layer_thread_floats(const struct conv_filter *filter);
void layer_run(const struct layer *layer, struct team team, float *scratch);

/* For the tiers. */
void layer_find_task(const struct layer_plan *plan, size_t number, struct layer_task *task);

#endif
