/* Resampling, as Pillow's resize does it with its antialiased filters. Any thread. */
#ifndef SACCADE_MODEL_RESIZE_H
#define SACCADE_MODEL_RESIZE_H

#include "proto/image.h"

enum resize_filter { FILTER_BILINEAR, FILTER_BICUBIC };

/* Replaces the image with one of the new size. Unchanged on failure. */
enum status resize_image(struct tensor *image, int width, int height, enum resize_filter filter,
                         struct allocator *allocator, struct error *error);

#endif
