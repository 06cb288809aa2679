/* Reads a float32 channels-last map between its pixels, as torch.nn.functional.grid_sample does in
 * its bilinear mode. It allocates nothing, and any thread may call it. */
#ifndef SACCADE_RUNTIME_CPU_GRID_SAMPLE_H
#define SACCADE_RUNTIME_CPU_GRID_SAMPLE_H

#include "runtime/cpu/team.h"
#include "runtime/cpu/tier.h"

#include <stdbool.h>

/* Every length is at least 1. A position that is not finite gives NaN. */
struct grid_sample {
    enum tier tier;
    const float *input, *grid; /* the second is [batch][samples][2], as x and y from -1 to 1 */
    float *output;
    int batch, channels, height, width;
    size_t samples;
    size_t input_stride, output_stride; /* from a pixel to the next */
    bool align_corners;
    bool repeats_border; /* otherwise all is zero outside the map */
    struct team team;
};

enum { GRID_SAMPLES_PER_TASK = 256 };

void grid_sample_run(const struct grid_sample *call);

#endif
