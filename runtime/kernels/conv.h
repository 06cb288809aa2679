/* Fused float32 convolution on channels-last (NHWC) images, at stride 1:
 *
 *     output = pool(scale * relu(convolve(input) + bias) + shift)
 *
 * Each item's result is the same, bit for bit, whatever the batch and the thread count.
 * Nothing here allocates, and any thread may call it. */
#ifndef SACCADE_RUNTIME_KERNELS_CONV_H
#define SACCADE_RUNTIME_KERNELS_CONV_H

#include "runtime/kernels/tier.h"

#include <stdbool.h>
#include <stddef.h>

enum { CONV_ALIGNMENT = 64 }; /* of packed filters and scratch memory */

struct conv_shape {
    int in_channels, out_channels;
    int size;    /* 1 or 3 */
    int padding; /* of zeros: 0, or 1 when size is 3 */
    bool relu;
    bool pool; /* 2x2 maximum at stride 2, dropping an odd row or column */
};

struct conv_weights {
    const float *taps;                 /* [out][in][size][size], as PyTorch stores them */
    const float *bias, *scale, *shift; /* [out] each, or NULL */
};

/* Packed for one tier. It holds no pointers, so it may be copied. */
struct conv_filter;

struct conv_call {
    const struct conv_filter *filter;
    /* Optional: a layer that precedes filter and is computed inside its tiles, so that its output
     * never reaches memory. See conv_can_be_stem. */
    const struct conv_filter *stem;
    const float *input;
    float *output;
    int batch, height, width; /* of input */
    int threads;
    void *scratch; /* conv_scratch_bytes(call), aligned */
};

/* Calls work(context, i) for each i below threads, in parallel where it can, then returns. */
typedef void conv_parallel_fn(int threads, void (*work)(void *context, int thread), void *context);

bool conv_supported(const struct conv_shape *shape);
bool conv_can_be_stem(const struct conv_shape *stem, const struct conv_shape *next);

/* The output's height or width; below 1 if the input is too small. */
int conv_output_side(const struct conv_shape *shape, int input_side);

size_t conv_filter_bytes(enum tier tier, const struct conv_shape *shape);
/* The filter lives in memory, which the caller owns. The weights are copied. */
const struct conv_filter *conv_filter_pack(void *memory, enum tier tier,
                                           const struct conv_shape *shape,
                                           const struct conv_weights *weights);
const struct conv_shape *conv_filter_shape(const struct conv_filter *filter);

size_t conv_scratch_bytes(const struct conv_call *call);
void conv_run(const struct conv_call *call, conv_parallel_fn *parallel);

#endif
