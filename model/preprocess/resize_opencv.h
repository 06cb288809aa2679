/* OpenCV's bilinear resize of bytes, to the last bit. Any thread. */
#ifndef SACCADE_MODEL_PREPROCESS_RESIZE_OPENCV_H
#define SACCADE_MODEL_PREPROCESS_RESIZE_OPENCV_H

#include "model/preprocess/resize.h"

/* Replaces the image. Unchanged on failure. */
enum status resize_as_opencv(struct tensor *image, struct resize_axis across,
                             struct resize_axis down, struct allocator *allocator,
                             struct error *error);

#endif
