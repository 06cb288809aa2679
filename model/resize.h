/* Resampling, as Pillow's resize does it with its antialiased BILINEAR filter. Any thread. */
#ifndef SACCADE_MODEL_RESIZE_H
#define SACCADE_MODEL_RESIZE_H

#include "proto/image.h"

/* Replaces the image with one of the new size. Unchanged on failure. */
enum status resize_image(struct tensor *image, int width, int height, struct allocator *allocator,
                         struct error *error);

#endif
