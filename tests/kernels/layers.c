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

static void make_grouped(struct conv_shape *shape) {
    int inputs = random_between(0, 1) ? 1 << random_between(1, 4) : random_between(1, 40);
    while (shape->in_channels % inputs) inputs--;
    shape->groups = shape->in_channels / inputs;
    int outputs = random_between(0, 1) ? inputs : random_between(1, 160 / shape->groups + 1);
    shape->out_channels = shape->groups * outputs;
}

struct conv_shape random_cpu_shape(int in_channels, bool is_first, bool is_last) {
    for (;;) {
        struct conv_shape shape = random_shape(in_channels, is_last);
        int kind = random_between(0, 7);
        if (kind <= 1) { /* as mobile networks have */
            int size = 3 + 2 * kind * random_between(0, 2);
            shape.y = shape.x = (struct conv_axis){size, random_between(1, 2), 1, size / 2};
        }
        if (kind == 0 || kind == 2) make_grouped(&shape);
        shape.depthwise |= kind == 1;
        if (shape.depthwise) shape.out_channels = in_channels;
        if (kind == 3) shape.y = shape.x = (struct conv_axis){1, 1, 1, 0};
        if (random_between(0, 3) == 0) shape.y.extra_padding = random_between(0, 2);
        if (random_between(0, 3) == 0) shape.x.extra_padding = random_between(0, 2);
        shape.gated = is_first && kind == 3 && random_between(0, 1);
        shape.adds_last = shape.adds && random_between(0, 1);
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
    static const char *const names[CONV_METHOD_COUNT] = {"direct", "depthwise", "Strassen",
                                                         "F(2x2)", "F(4x4)",    "F(6x6)"};
    return names[method];
}

void print_layer(const char *method, const struct conv_shape *s) {
    printf("  %s to %d in %d groups, %dx%d, stride %dx%d, dilation %dx%d, padding %d+%dx%d+%d, "
           "curve %d%s%s%s%s%s\n",
           method, s->out_channels, shape_groups(s), s->y.size, s->x.size, s->y.stride, s->x.stride,
           s->y.dilation, s->x.dilation, s->y.padding, s->y.extra_padding, s->x.padding,
           s->x.extra_padding, s->activation.kind, s->gated ? ", gated" : "",
           s->adds ? ", adds" : "", s->adds_last ? " last" : "", s->scales ? ", scales" : "",
           s->pool ? ", pool" : "");
}
