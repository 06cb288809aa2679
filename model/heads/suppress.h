/* SuperPoint's non-maximum suppression. Any thread. */
#ifndef SACCADE_MODEL_HEADS_SUPPRESS_H
#define SACCADE_MODEL_HEADS_SUPPRESS_H

#include "proto/core/buffer.h"

struct peak {
    float score;
    int x, y;
};

/* Keeps the pixels that equal their window's maximum; then, twice, blanks everything within the
 * radius of a kept pixel and keeps the window maxima of what is left. Appends those that score
 * above threshold, which must not be negative, as struct peak. Overwrites scores, and
 * maxima, which is as large. */
void suppress(float *scores, float *maxima, int width, int height, int radius, float threshold,
              struct buffer *peaks);

#endif
