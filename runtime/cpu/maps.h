/* Pooling and resizing of float32 channels-last maps. Nothing here allocates, and any
 * thread may call it. The tier must be available. */
#ifndef SACCADE_RUNTIME_CPU_MAPS_H
#define SACCADE_RUNTIME_CPU_MAPS_H

#include "runtime/cpu/conv.h"

/* Every length is at least 1. */
struct map_call {
    enum tier tier;
    const float *input;
    float *output;
    int batch, channels;
    int height, width, out_height, out_width;
    struct team team;
    void *scratch;                      /* map_scratch_bytes(call), aligned */
    size_t input_stride, output_stride; /* from a pixel to the next; 0 if that is the channels */
};

size_t map_scratch_bytes(const struct map_call *call);

enum pool_kind {
    POOL_MAXIMUM, /* or NaN if the window holds one */
    POOL_AVERAGE,
    POOL_PADDED_AVERAGE, /* the padding counts as zeros */
};

/* Padding is at most half a window, every window holds a pixel, and there is no dilation. An axis
 * whose size is 0 is adaptive: its windows share the input as evenly as they can. */
struct pool {
    struct map_call call;
    struct conv_axis y, x;
    enum pool_kind kind;
};

void pool_run(const struct pool *pool);

/* Output position i is read at step * (i + shift) - shift, which is kept inside the input. The
 * nearest pixel is the one that holds step * (i + shift). */
struct upsample {
    struct map_call call;
    float step_y, step_x, shift;
    bool is_nearest; /* and otherwise bilinear */
};

void upsample_run(const struct upsample *upsample);

#endif
