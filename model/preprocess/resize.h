/* Resampling, as Pillow's resize does it with its antialiased filters. Any thread. */
#ifndef SACCADE_MODEL_PREPROCESS_RESIZE_H
#define SACCADE_MODEL_PREPROCESS_RESIZE_H

#include "proto/image/image.h"

enum resize_filter { FILTER_BILINEAR, FILTER_BICUBIC };

/* Along one axis, the source's pixels from start to start + extent, as in Pillow's box, become
 * `length` pixels. Only `count` of those are made, from `first` on. */
struct resize_axis {
    double start, extent;
    int length, first, count;
};

/* Replaces the image with one of across.count x down.count. Unchanged on failure. */
enum status resize_image(struct tensor *image, struct resize_axis across, struct resize_axis down,
                         enum resize_filter filter, struct allocator *allocator,
                         struct error *error);

#endif
