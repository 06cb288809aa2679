/* What packing, scheduling and the per-tier kernels agree on. Private to runtime/kernels. */
#ifndef SACCADE_RUNTIME_KERNELS_PLAN_H
#define SACCADE_RUNTIME_KERNELS_PLAN_H

#include "runtime/kernels/conv.h"

enum {
    TILE_ROWS = 6,           /* pixels or Winograd tiles in the register tile */
    DIRECT_MAX_CHANNELS = 4, /* up to here, Winograd's transforms do not pay */
    WINOGRAD_OUT = 4,        /* F(4x4, 3x3) */
    WINOGRAD_IN = 6,
    WINOGRAD_POINTS = WINOGRAD_IN * WINOGRAD_IN,
    WINOGRAD_BLOCK = 64, /* output channels multiplied before they are transformed back */
    STEM_TILES = 6,      /* tiles whose stem is computed at once: about one L1 cache */
    STEM_WIDTH = STEM_TILES * WINOGRAD_OUT + 2,
    CACHE_LINE_FLOATS = 16,
};

enum conv_method { CONV_POINTWISE, CONV_DIRECT, CONV_WINOGRAD };

/* Weights are cut into panels of adjacent output channels, each [depth][panel width] and as wide
 * as the register tile; the last is narrower, in whole vectors. Winograd's are ordered
 * [block][point][panel], which is the order in which they are read. */
struct conv_filter {
    struct conv_shape shape;
    enum tier tier;
    enum conv_method method;
    int padded_out; /* out_channels in whole vectors */
    /* bias, scale and shift, padded_out each, then the panels */
    _Alignas(CONV_ALIGNMENT) float data[];
};

/* One call, cut into tasks that threads take in any order. */
struct conv_plan {
    struct conv_call call;
    int in_height, in_width; /* as call.filter sees them: after the stem */
    int out_height, out_width;
    size_t units; /* pixels (pointwise), rows (direct) or tiles (Winograd) in the whole batch */
    int units_per_task;
    size_t tasks;
    size_t scratch_floats; /* per thread */
    struct {
        int tiles_down, tiles_across;
        int channel_parts;     /* above 1 when there are too few tiles to occupy every thread */
        int padded_in;         /* in_channels in whole cache lines */
        size_t input_stride;   /* floats between points of the transformed input... */
        size_t product_stride; /* ...and of the products */
    } winograd;
};

typedef void conv_task_fn(const struct conv_plan *plan, size_t task, float *scratch);

struct kernel_table {
    int lanes;       /* floats in a vector */
    int panel_width; /* floats across the register tile */
    conv_task_fn *task[CONV_WINOGRAD + 1];
};

const struct kernel_table *kernel_table(enum tier tier);

static inline int round_up(int value, int multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static inline int min_int(int a, int b) {
    return a < b ? a : b;
}

/* How many units there are in the task that starts at unit first. */
static inline int plan_units_from(const struct conv_plan *plan, size_t first) {
    size_t left = plan->units - first;
    return left < (size_t)plan->units_per_task ? (int)left : plan->units_per_task;
}

static inline const float *filter_panels(const struct conv_filter *filter) {
    return filter->data + 3 * (size_t)filter->padded_out;
}

#endif
