/* Softmax and normalisation of float32 tensors. Nothing here allocates, and any thread may call it.
 * The tier must be available, and every length is at least 1. */
#ifndef SACCADE_RUNTIME_CPU_NORMS_H
#define SACCADE_RUNTIME_CPU_NORMS_H

#include "runtime/cpu/activation.h"
#include "runtime/cpu/team.h"
#include "runtime/cpu/tier.h"

enum norm_kind {
    NORM_SOFTMAX,
    NORM_LAYER, /* (x - mean) / sqrt(variance + epsilon) */
    NORM_RMS,   /* x / sqrt(mean square + epsilon) */
    NORM_L2,    /* x / max(length, epsilon) */
    NORM_COUNT,
};

/* Along one axis. It is fast where some axis has the stride 1 in both the input and the output. */
struct axis_norm {
    enum tier tier;
    enum norm_kind kind;
    float epsilon;
    /* Both NULL, or one for each place along the axis. A softmax has neither. */
    const float *scale, *shift;
    int rank, axis;
    const int64_t *shape, *input_strides, *output_strides;
    const float *input;
    float *output;
    struct team team;
};

void axis_norm_run(const struct axis_norm *call);

/* Of `length` adjacent floats, on this thread. */
void softmax_row(enum tier tier, const float *logits, int length, float *shares);

/* Layer norm over each group of neighbouring channels in a channels-last map, then an activation.
 */
struct group_norm {
    enum tier tier;
    int batch, channels, groups; /* which divide the channels */
    size_t pixels;
    float epsilon;
    const float *scale, *shift; /* [channels] each */
    struct conv_activation activation;
    const float *input;
    float *output;
    size_t input_stride, output_stride; /* from a pixel to the next */
    struct team team;
    void *scratch; /* group_norm_scratch_bytes(call) */
};

size_t group_norm_scratch_bytes(const struct group_norm *call);
void group_norm_run(const struct group_norm *call);

#endif
