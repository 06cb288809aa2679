/* Launches one layer of a chain, as the variant of its kernel that suits its size. Any thread. */
#ifndef SACCADE_RUNTIME_CUDA_LAYER_H
#define SACCADE_RUNTIME_CUDA_LAYER_H

#include "runtime/device/kernels.h"

/* No map may have more than LAUNCH_MAX_INDEX quads, with its channels in whole blocks. */
struct gpu_layer {
    const struct gpu_filter *filter;
    const struct gpu_filter *stem; /* NULL, or the layer before, which reads the input */
    int items, height, width;      /* of the input */
    const void *input;             /* as the method's arguments in kernels/arguments.h say */
    const float *residual;
    void *output;
    bool writes_blocks; /* and not a dense map; only a tiled layer can */
};

enum status layer_launch(void *stream, const struct gpu_layer *layer, struct error *error);

#endif
