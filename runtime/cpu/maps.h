/* Operators other than convolution on float32 channels-last maps. Nothing here allocates, and any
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
    void *scratch; /* map_scratch_bytes(call), aligned */
};

size_t map_scratch_bytes(const struct map_call *call);

/* A window's maximum, or NaN if it holds one. Padding counts for nothing and is at most half a
 * window, every window holds a pixel, and there is no dilation. */
struct max_pool {
    struct map_call call;
    struct conv_axis y, x;
};

void max_pool_run(const struct max_pool *pool);

/* Output position i is read at step * (i + shift) - shift, which is kept inside the input. */
struct upsample {
    struct map_call call;
    float step_y, step_x, shift;
};

void upsample_bilinear(const struct upsample *upsample);

/* Of each of `rows` runs of `length` floats. */
void softmax_rows(enum tier tier, const float *logits, size_t rows, int length, float *shares);

#endif
