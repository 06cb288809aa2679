/* A strided tensor, as graphs and their kernels see it. Plain data. */
#ifndef SACCADE_RUNTIME_GRAPH_VIEW_H
#define SACCADE_RUNTIME_GRAPH_VIEW_H

#include "proto/core/tensor.h"

/* The numbers are libtorch's, so an operator's `dtype` argument is one of them as an integer. */
enum scalar_type {
    SCALAR_UINT8 = 0,
    SCALAR_INT8 = 1,
    SCALAR_INT16 = 2,
    SCALAR_INT32 = 3,
    SCALAR_INT64 = 4,
    SCALAR_FLOAT16 = 5,
    SCALAR_FLOAT32 = 6,
    SCALAR_FLOAT64 = 7,
    SCALAR_COMPLEX64 = 9,
    SCALAR_COMPLEX128 = 10,
    SCALAR_BOOL = 11,
    SCALAR_BFLOAT16 = 15,
    SCALAR_UINT16 = 27,
    SCALAR_UINT32 = 28,
    SCALAR_UINT64 = 29,
};

struct view {
    enum scalar_type type;
    int rank;
    int64_t shape[TENSOR_MAX_RANK];
    int64_t strides[TENSOR_MAX_RANK]; /* in elements */
    void *data;
};

/* 0 for a number that is none of the above. */
size_t scalar_bytes(enum scalar_type type);

int64_t view_count(const struct view *view);

/* An axis below 0 counts from the end. One that the view lacks has the length 1. */
int64_t view_length(const struct view *view, int axis);

bool view_same_shape(const struct view *a, const struct view *b);

/* Sets the strides of a dense tensor in C order. The count must not overflow. */
void view_set_dense(struct view *view);
bool view_is_dense(const struct view *view);

/* The same for four axes, NCHW, whose memory is in the order NHWC. */
void view_set_channels_last(struct view *view);

/* If the view has four axes, each pixel's channels are adjacent, and all its pixels are equally far
 * apart in reading order: that distance. Otherwise 0. */
int64_t view_pixel_stride(const struct view *view);

/* Likewise for the rows along the last axis, at any rank above 0. */
int64_t view_row_stride(const struct view *view);

/* Stretches axes of length 1, and adds axes in front, to give it the other's shape. False if that
 * cannot be done. */
bool view_broadcast(struct view *view, const struct view *other);

/* Axis i of the result is axis order[i] of the view. */
struct view view_permute(const struct view *view, const int order[]);

#endif
