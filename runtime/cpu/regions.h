/* Samples a map between its pixels, as RoIAlign and deformable convolutions do. Maps are dense
 * float32 with their channels last, so that each sample is four runs of memory. Any thread. */
#ifndef SACCADE_RUNTIME_CPU_REGIONS_H
#define SACCADE_RUNTIME_CPU_REGIONS_H

#include "runtime/cpu/team.h"

#include <stdbool.h>

struct sampled_map {
    const float *pixels;
    int64_t height, width, channels; /* each above 0 */
};

enum { MAX_SAMPLING_RATIO = 256 };

struct roi_align {
    struct sampled_map map;
    const float *regions; /* for each, an image that the map has, then x0, y0, x1 and y1 */
    float *output;        /* [regions, rows, columns, channels] */
    int64_t count, rows, columns;
    float scale;
    int sampling_ratio; /* 0 for about one sample to a pixel */
    bool is_aligned;
    bool takes_max; /* of each pixel times its weight, as ONNX has it */
};

void roi_align_run(const struct roi_align *call, struct team team);

struct deformed_axis {
    int64_t taps, stride, padding, dilation, outputs;
};

/* What a deformable convolution multiplies by its weights, for some pixels of one image. */
struct deformed_patches {
    struct sampled_map map;
    struct deformed_axis y, x;
    int64_t groups;       /* of channels that share offsets */
    const float *offsets; /* [pixels, groups, taps, 2] for the whole image, with y first */
    const float *mask;    /* [pixels, groups, taps], or NULL */
    int64_t first, count;
    float *output; /* [count, taps, channels] */
};

void deformed_patches_run(const struct deformed_patches *call, struct team team);

#endif
