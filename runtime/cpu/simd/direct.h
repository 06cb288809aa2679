/* Any convolution, as a matrix product of patches and panels. Patches are read where they lie, as
 * runs of adjacent floats that a table points to. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_DIRECT_H
#define SACCADE_RUNTIME_CPU_SIMD_DIRECT_H

#include "runtime/cpu/simd/methods.h"

/* Up to room->pixels of a filter's outputs. */
struct patches {
    const struct conv_filter *filter;
    const struct layer *layer; /* for its input and gate */
    const struct patch_room *room;
    const float *zeros;
    const float **table; /* [run][pixel] */
    float *spare;        /* for runs that cross an edge or are gated */
    int count;
    size_t indices[MAX_TASK_PIXELS + TALL_TILE_ROWS]; /* of each among the target's pixels */
};

/* Where they go. */
struct target {
    float *output;
    size_t pixel_stride, vector_stride;
    int first_channel; /* the one at output */
    bool is_padded;    /* to whole vectors */
    const float *residual;
    size_t residual_stride;
};

INLINE struct target layer_target(const struct layer *layer) {
    return (struct target){layer->output.data, layer->output.stride, LANES,
                           .residual = layer->residual, .residual_stride = layer->residual_stride};
}

/* They take room->floats of the scratch memory. */
void TIERED(patches_start)(struct patches *patches, const struct conv_filter *filter,
                           const struct layer_plan *plan, float *scratch);
/* The span's pixels get that index and those after it. */
void TIERED(patches_add)(struct patches *patches, struct span span, size_t index);
/* So that a tile may reach past it. */
void TIERED(patches_repeat_last)(struct patches *patches);
void TIERED(patches_multiply)(struct patches *patches, struct range panels,
                              const struct target *target);

#endif
