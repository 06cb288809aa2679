/* saccade's own kernels for a GPU, as a table that runtime/cuda fills. Plain data, for both C and
 * the shim. A launch only queues work on the given stream of the calling thread's GPU: it neither
 * allocates nor waits, and so may be captured in a CUDA graph. Pointers are to device memory that
 * is aligned to 16 bytes, unless a comment says otherwise. Any thread. */
#ifndef SACCADE_RUNTIME_DEVICE_KERNELS_H
#define SACCADE_RUNTIME_DEVICE_KERNELS_H

#include "proto/core/status.h"
#include "runtime/cpu/conv.h"
#include "runtime/cpu/nearest.h"

/* How a factor is held. Sums are float32 in both. */
enum gpu_factors {
    GPU_FLOAT16 = 1,      /* one product for each pair of factors */
    GPU_TWO_BFLOAT16 = 2, /* three products: float32's range, and nearly its accuracy */
};

enum gpu_method {
    GPU_GATHER,    /* any convolution with one group, or a linear layer */
    GPU_DEPTHWISE, /* in plain float32 */
    GPU_TILED,     /* 3x3 at stride 1, through shared memory */
    GPU_METHOD_COUNT,
};

struct gpu_filter {
    struct conv_shape shape;
    enum gpu_method method;
    enum gpu_factors factors;
    const void *packed; /* a copy on the device of what filter_pack wrote */
};

/* Layers as in runtime/cpu/conv.h, one after another. A NaN spreads as it does in PyTorch. */
struct gpu_chain {
    struct gpu_filter filters[CONV_MAX_CHAIN];
    int length;
    const float *input;       /* aligned to 4 bytes; dense and channels-last saves a copy */
    int64_t input_strides[4]; /* in floats: of the item, the channel, the row and the column */
    int batch, height, width; /* of the input */
    float *output;            /* dense, channels-last */
    const float *residual;    /* laid out as the output; only the last layer may add one */
    /* Time a layer as it would run inside a chain: leave out the conversions to and from its
     * method's own layout. The output is then meaningless. */
    bool is_timing;
    void *scratch; /* chain_scratch_bytes(chain) */
};

/* The keypoints head, with the results of model/heads/keypoints.c. Each map has one pixel for 8x8
 * of the image. */
struct gpu_keypoints {
    int items, rows, columns;
    const float *logits; /* [items][rows][columns][65] */
    int radius, border;  /* from 0 to 64, and from 0 on */
    float threshold;     /* a peak must score above it */
    int *found;          /* [items]: find_peaks writes how many peaks there are */
    void *scratch;       /* keypoints_scratch_bytes, which reads only the members above */

    /* For describe_peaks. Each item gets its best `count` peaks, with ties in reading order, and
     * zeros in the rows that are left over. */
    const float *map; /* [items][rows][columns][depth] */
    int depth, count;
    bool magic_leap;   /* that layout's sampling */
    bool halves;       /* descriptors are float16, and not float32 */
    float *points;     /* [items][count][2], as x and y */
    float *scores;     /* [items][count] */
    void *descriptors; /* [items][count][depth] */
};

/* One pass over an image of bytes, as model/preprocess makes it on the CPU: it reads the source
 * turned, makes it gray as Pillow does, resamples one axis, and writes that into a window of the
 * target, whose other pixels get `fill`. No pointer need be aligned, but for the footprints. */
struct gpu_image_pass {
    const uint8_t *source; /* the first pixel, as it is read */
    int64_t step_x,
        step_y;          /* in bytes, from a pixel to the next as they are read; may be negative */
    int source_channels; /* 1 or 3 */

    /* NULL to copy. Otherwise a struct footprint (runtime/cpu/resample.h), in fixed point, for each
     * of the window's columns, or with `is_vertical` for each of its rows. */
    const void *footprints;
    int footprint_bytes;
    bool is_vertical;

    uint8_t *target;             /* dense */
    int width, height, channels; /* of the target; 3 channels from 1 repeat it */
    int left, top, window_width, window_height;
    uint8_t fill;
};

/* A launch fails with ST_DEVICE_FULL if the work is too large for the kernel's indices, and with
 * ST_INTERNAL if CUDA refuses it. */
struct gpu_kernels {
    bool (*method_suits)(const struct conv_shape *shape, enum gpu_method method);
    /* These two work in the host's memory, for a method that suits the shape. */
    size_t (*filter_bytes)(const struct gpu_filter *filter);
    void (*filter_pack)(const struct gpu_filter *filter, const struct conv_weights *weights,
                        void *packed);
    /* Whether a chain computes such a layer inside the tiles of a GPU_TILED one that follows. */
    bool (*may_be_stem)(const struct conv_shape *shape);

    /* Every layer's output must have a pixel. */
    size_t (*chain_scratch_bytes)(const struct gpu_chain *chain);
    enum status (*convolve)(void *stream, const struct gpu_chain *chain, struct error *error);

    size_t (*keypoints_scratch_bytes)(const struct gpu_keypoints *head);
    enum status (*find_peaks)(void *stream, const struct gpu_keypoints *head, struct error *error);
    enum status (*describe_peaks)(void *stream, const struct gpu_keypoints *head,
                                  struct error *error);

    /* It has no use for the tier, the team or the scratch memory. */
    enum status (*find_nearest)(void *stream, const struct nearest_search *search,
                                struct error *error);

    enum status (*image_pass)(void *stream, const struct gpu_image_pass *pass, struct error *error);
};

#endif
