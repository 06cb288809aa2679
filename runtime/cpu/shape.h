/* Arithmetic on a layer's shape, for runtime/cpu and runtime/cuda. */
#ifndef SACCADE_RUNTIME_CPU_SHAPE_H
#define SACCADE_RUNTIME_CPU_SHAPE_H

#include "runtime/cpu/conv.h"

/* The input positions from an output's first tap to its last. */
static inline int axis_reach(const struct conv_axis *axis) {
    return (axis->size - 1) * axis->dilation + 1;
}

/* The products in one output. */
static inline size_t shape_depth(const struct conv_shape *shape) {
    return (size_t)shape->y.size * shape->x.size * (shape->depthwise ? 1 : shape->in_channels);
}

static inline bool is_plain_three(const struct conv_axis *axis) {
    return axis->size == 3 && axis->stride == 1 && axis->dilation == 1;
}

static inline int output_side(const struct conv_axis *axis, bool pool, int input_side) {
    int room = input_side + 2 * axis->padding - axis_reach(axis);
    return input_side < 1 || room < 0 ? 0 : (room / axis->stride + 1) / (pool ? 2 : 1);
}

#endif
