/* Resampling, as Pillow's resize does it with its antialiased filters. Any thread. */
#ifndef SACCADE_MODEL_PREPROCESS_RESIZE_H
#define SACCADE_MODEL_PREPROCESS_RESIZE_H

#include "proto/image/image.h"

/* OpenCV's is bilinear between the two nearest pixels, however far the image shrinks. */
enum resize_filter { FILTER_BILINEAR, FILTER_BICUBIC, FILTER_OPENCV };

/* Along one axis, the source's pixels from start to start + extent, as in Pillow's box, become
 * `length` pixels. Only `count` of those are made, from `first` on. */
struct resize_axis {
    double start, extent;
    int length, first, count;
};

struct resize_pass {
    bool is_vertical;
    struct resize_axis axis;
    int source_length;
    int skipped; /* the source's first pixels, which the pass is not given */
    enum resize_filter filter;
};

/* The passes that make an image of across.count x down.count, from the source's rows that matter.
 */
struct resize_plan {
    int first_row, rows;
    struct resize_pass passes[2];
    int pass_count;
    struct resize_axis across, down; /* for a method that takes both at once */
};

struct resize_plan resize_plan(int width, int height, struct resize_axis across,
                               struct resize_axis down, enum resize_filter filter);

/* A pass has a struct footprint (runtime/cpu/resample.h) of this size for each target pixel. */
size_t resize_footprint_bytes(const struct resize_pass *pass);
void resize_write_footprints(const struct resize_pass *pass, bool floats, void *footprints);

/* Leaves the pass only `count` of the pixels that it makes, from `first` on. Returns how many of
 * the source's those need, after pass->skipped. */
int resize_narrow(struct resize_pass *pass, int first, int count);
/* The most that resize_narrow can return for that count. */
int resize_most_sources(const struct resize_pass *pass, int count);

/* Replaces the image. Unchanged on failure. */
enum status resize_image(struct tensor *image, const struct resize_plan *plan,
                         struct allocator *allocator, struct error *error);

#endif
