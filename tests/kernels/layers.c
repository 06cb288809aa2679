#include "tests/kernels/layers.h"

#include "runtime/cpu/shape.h"
#include "tests/kernels/harness.h"

#include <math.h>
#include <stdio.h>

static struct conv_activation random_activation(void) {
    if (random_between(0, 2) == 0)
        return (struct conv_activation){random_between(0, ACT_COUNT - 1), 0.25F, 1.5F};
    return (struct conv_activation){random_between(ACT_NONE, ACT_CLAMP), 0, INFINITY};
}

static struct conv_axis random_axis(void) {
    struct conv_axis axis = {random_between(1, 7), random_between(1, 3), 1};
    if (random_between(0, 2) == 0) axis.dilation = random_between(2, 3);
    axis.padding = random_between(0, (axis.size - 1) * axis.dilation);
    return axis;
}

struct conv_shape random_shape(int in_channels, bool is_last) {
    for (;;) {
        struct conv_shape shape = {in_channels, random_channels(),
                                   .activation = random_activation()};
        int kind = random_between(0, 7);
        shape.y = kind == 0   ? (struct conv_axis){1, random_between(1, 2), 1, 0}
                  : kind <= 2 ? random_axis()
                              : (struct conv_axis){3, 1, 1, random_between(1, 7) % 3};
        shape.x = kind == 1 ? random_axis() : shape.y;
        shape.depthwise = random_between(0, 5) == 0;
        if (shape.depthwise) shape.out_channels = in_channels;
        shape.adds = is_last && random_between(0, 2) == 0;
        shape.scales = random_between(0, 2) == 0;
        shape.pool = random_between(0, 3) == 0;
        if (conv_supported(&shape)) return shape;
    }
}

struct conv_weights random_weights(const struct conv_shape *shape) {
    size_t outputs = shape->out_channels;
    size_t depth = shape_depth(shape);
    float *taps = random_floats(outputs * depth);
    for (size_t i = 0; i < outputs * depth; i++) taps[i] *= sqrtf(6 / (float)depth);
    return (struct conv_weights){taps, random_floats(outputs), random_floats(outputs),
                                 random_floats(outputs)};
}

const char *conv_method_name(enum conv_method method) {
    static const char *const names[CONV_METHOD_COUNT] = {"direct", "depthwise", "F(2x2)", "F(4x4)",
                                                         "F(6x6)"};
    return names[method];
}

void print_layer(const char *method, const struct conv_shape *s) {
    printf("  %s to %d, %dx%d, stride %dx%d, dilation %dx%d, padding %dx%d, curve %d%s%s%s\n",
           method, s->out_channels, s->y.size, s->x.size, s->y.stride, s->x.stride, s->y.dilation,
           s->x.dilation, s->y.padding, s->x.padding, s->activation.kind, s->adds ? ", adds" : "",
           s->scales ? ", scales" : "", s->pool ? ", pool" : "");
}
