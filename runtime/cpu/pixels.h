/* Turns an image's bytes into a model's floats. It allocates nothing, and any thread may call it.
 */
#ifndef SACCADE_RUNTIME_CPU_PIXELS_H
#define SACCADE_RUNTIME_CPU_PIXELS_H

#include "runtime/cpu/team.h"

#include <stdbool.h>

enum { PIXELS_MAX_CHANNELS = 4 };

/* output = (byte / divisor - mean) / deviation, with each step rounded to float32. */
struct pixel_conversion {
    const uint8_t *input; /* [batch][pixels][channels] */
    float *output;
    size_t batch, pixels;
    int channels;
    bool reverses; /* the order of the channels */
    bool to_planes;
    float divisor;
    float mean[PIXELS_MAX_CHANNELS], deviation[PIXELS_MAX_CHANNELS]; /* in the output's order */
    struct team team;
};

void pixels_convert(const struct pixel_conversion *call);

#endif
