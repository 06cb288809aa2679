/* Arithmetic on a layer's shape, for runtime/cpu and runtime/cuda. */
#ifndef SACCADE_RUNTIME_CPU_SHAPE_H
#define SACCADE_RUNTIME_CPU_SHAPE_H

#include "runtime/cpu/conv.h"

/* The input positions from an output's first tap to its last. */
static inline int axis_reach(const struct conv_axis *axis) {
    return (axis->size - 1) * axis->dilation + 1;
}

static inline int shape_groups(const struct conv_shape *shape) {
    return shape->depthwise ? shape->in_channels : shape->groups > 1 ? shape->groups : 1;
}

/* The products in one output. */
static inline size_t shape_depth(const struct conv_shape *shape) {
    return (size_t)shape->y.size * shape->x.size * (shape->in_channels / shape_groups(shape));
}

static inline bool axis_pads(const struct conv_axis *axis) {
    return axis->padding || axis->extra_padding;
}

/* What the GPU's kernels lack. */
static inline bool needs_cpu_kernels(const struct conv_shape *shape) {
    return shape->groups > 1 || shape->adds_last || shape->gated || shape->y.extra_padding ||
           shape->x.extra_padding;
}

/* Whether each pixel of the output comes from the same pixel of the input alone. */
static inline bool is_pointwise(const struct conv_shape *shape) {
    return shape->y.size * shape->x.size == 1 && shape->y.stride * shape->x.stride == 1 &&
           !shape->pool;
}

static inline bool is_plain_three(const struct conv_axis *axis) {
    return axis->size == 3 && axis->stride == 1 && axis->dilation == 1;
}

static inline int output_side(const struct conv_axis *axis, bool pool, int input_side) {
    int room = input_side + 2 * axis->padding + axis->extra_padding - axis_reach(axis);
    return input_side < 1 || room < 0 ? 0 : (room / axis->stride + 1) / (pool ? 2 : 1);
}

#endif
