/* What the host passes to each file's kernels, and the sizes that both sides rely on. It is read as
 * C and as CUDA, whose compiler has no standard headers. */
#ifndef SACCADE_RUNTIME_CUDA_KERNELS_ARGUMENTS_H
#define SACCADE_RUNTIME_CUDA_KERNELS_ARGUMENTS_H

#include "runtime/cpu/activation.h"

#ifndef __cplusplus
#include <stdbool.h>
#endif

enum {
    WARP = 32,
    BLOCK_THREADS = 256, /* of every kernel that does not say otherwise */

    QUAD = 4,           /* channels in a float4 */
    DEPTH_STEP = 16,    /* products that one tensor-core instruction sums; a block of channels */
    PANEL = 64,         /* output channels that a warp computes */
    GATHER_PIXELS = 16, /* in each of a warp's TILES */
    TILE_WIDTH = 16,
    TILE_WARPS = 4, /* each takes ROWS rows */

    STEM_CHANNELS = 64, /* at most */
    STEM_TERMS = 12,    /* nine taps, the bias, the scale and the shift */

    CELL_SIDE = 8,
    CELL_CLASSES = CELL_SIDE * CELL_SIDE + 1, /* the last means "no keypoint here" */
    SUPPRESS_TILE = 32,
    CHOOSE_THREADS = 1024, /* and the peaks that a block sorts */
};

/* What follows a convolution's sums. */
struct epilogue {
    /* Padded to whole panels. The last two are NULL if the layer does not scale. */
    const float *bias, *scale, *shift;
    const float *residual;
    float *output; /* dense and channels-last; NULL if a tiled layer writes blocks */
    int channels;
    struct conv_activation activation; /* ACT_NONE comes as a clamp between the infinities */
    bool pool;
    bool is_plain; /* a clamp, no scale, and channels in whole quads */
};

struct window_axis {
    int size, stride, dilation, padding;
    int in_length, out_length; /* the latter after pooling */
};

struct gather_arguments {
    const float *input; /* dense, with `quads` float4 in each pixel */
    const void *weights;
    int quads;
    int pixels; /* that are computed, in all items: with pooling, four for each that is stored */
    struct window_axis y, x;
    struct epilogue epilogue;
};

struct depthwise_arguments {
    const float *input;   /* as for gather */
    const float *weights; /* [dy][dx][quads][4] */
    int quads, pixels;
    struct window_axis y, x;
    struct epilogue epilogue;
};

/* A blocked map is [item][channels / 16][y][x][part][16 channels], of 16-bit parts. */
struct tiled_arguments {
    const void *input; /* blocked; with a stem, float32 of one channel */
    const void *weights;
    void *blocked_output; /* NULL if the epilogue has an output */
    int blocks_in;
    struct window_axis y, x;
    struct epilogue epilogue;

    const float *stem; /* [channels / 8][STEM_TERMS][8] */
    float stem_least, stem_most;
    bool stem_is_plain; /* no upper bound, and no scale */
};

struct layout_arguments {
    const float *input;
    long long item_stride, channel_stride, row_stride, column_stride;
    int items, channels, height, width;
    void *output;
    int padded_channels; /* those past `channels` are zeros */
};

/* One round of suppression. Each map is [item][y][x]. A key is a score's bits above the complement
 * of its pixel's number, so keys sort by score and then in reading order. */
struct suppress_arguments {
    const float *scores;
    const unsigned char *before; /* the peaks so far; NULL in the first round */
    unsigned char *after;        /* NULL in the last round, which lists keys instead */
    unsigned long long *keys;
    int *found;
    int height, width, radius, border;
    float threshold;

    /* Between the four kernels that take any radius. */
    unsigned char *peak_in_row;
    float *rest, *best_in_row;
};

struct keypoints_arguments {
    int rows, columns;
    const float *logits;
    float *pixel_scores;
    int *found;

    const unsigned long long *keys;
    int count;
    float *points, *scores;

    const float *map;
    int depth;
    bool magic_leap, halves;
    void *descriptors;
};

enum { NEAREST_ROWS = 64 }; /* that a block takes */

/* As struct neighbours, and struct nearest_search. */
struct nearest_two {
    float best, second;
    int index;
};

struct nearest_arguments {
    const float *sets[2];
    int counts[2], width;
    float lowest; /* minus infinity, which NVRTC has no header for */
    struct nearest_two *found[2];
};

/* As struct gpu_image_pass. A footprint is its first pixel, its count and its weights, as ints. */
struct image_arguments {
    const unsigned char *source;
    long long step_x, step_y;
    int source_channels;
    const int *footprints;
    int footprint_ints, fraction_bits;
    bool is_vertical;
    unsigned char *target;
    int width, height, channels;
    int left, top, window_width, window_height;
    unsigned char fill;
};

#endif
