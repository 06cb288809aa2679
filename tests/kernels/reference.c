#include "tests/kernels/reference.h"

#include <math.h>

double reference_activation(struct conv_activation activation, double x) {
    double a = activation.a, b = activation.b;
    switch (activation.kind) {
    case ACT_CLAMP: return x < a ? a : x > b ? b : x;
    case ACT_LEAKY_RELU: return x > 0 ? x : a * x;
    case ACT_ELU: return x > 0 ? b * x : a * expm1(x);
    case ACT_HARDSIGMOID: return x < -3 ? 0 : x > 3 ? 1 : x / 6 + 0.5;
    case ACT_HARDSWISH: return x < -3 ? 0 : x > 3 ? x : x * (x + 3) / 6;
    case ACT_SIGMOID: return 1 / (1 + exp(-x));
    case ACT_SILU: return x / (1 + exp(-x));
    case ACT_TANH: return tanh(x);
    case ACT_GELU: return x * erfc(-x / M_SQRT2) / 2;
    case ACT_GELU_TANH: return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    default: return x;
    }
}

static double convolve_at(const struct conv_shape *shape, const struct conv_weights *weights,
                          const float *input, int height, int width, int y, int x, int out) {
    double sum = weights->bias[out];
    int groups = shape->depthwise ? shape->in_channels : shape->groups > 1 ? shape->groups : 1;
    int inputs = shape->in_channels / groups, group = out / (shape->out_channels / groups);
    for (int dy = 0; dy < shape->y.size; dy++) {
        for (int dx = 0; dx < shape->x.size; dx++) {
            int row = y * shape->y.stride + dy * shape->y.dilation - shape->y.padding;
            int column = x * shape->x.stride + dx * shape->x.dilation - shape->x.padding;
            if (row < 0 || row >= height || column < 0 || column >= width) continue;
            for (int in = 0; in < inputs; in++) {
                int tap = ((out * inputs + in) * shape->y.size + dy) * shape->x.size + dx;
                int channel = group * inputs + in;
                sum += (double)weights->taps[tap] *
                       input[(row * width + column) * shape->in_channels + channel];
            }
        }
    }
    return sum;
}

int reference_side(const struct conv_axis *axis, bool pool, int side) {
    int positions = 0;
    while (positions * axis->stride + (axis->size - 1) * axis->dilation <
           side + 2 * axis->padding + axis->extra_padding)
        positions++;
    return positions / (pool ? 2 : 1);
}

void reference_conv(const struct conv_shape *shape, const struct conv_weights *weights,
                    const float *input, int height, int width, const float *residual,
                    float *output) {
    int step = shape->pool ? 2 : 1;
    int out_height = reference_side(&shape->y, shape->pool, height);
    int out_width = reference_side(&shape->x, shape->pool, width);
    for (int at = 0; at < out_height * out_width * shape->out_channels; at++) {
        int out = at % shape->out_channels;
        int x = at / shape->out_channels % out_width;
        int y = at / shape->out_channels / out_width;
        double best = -INFINITY;
        for (int i = 0; i < step * step; i++) {
            double value = convolve_at(shape, weights, input, height, width, y * step + i / step,
                                       x * step + i % step, out);
            if (shape->adds && !shape->adds_last) value += residual[at];
            value = reference_activation(shape->activation, value);
            if (shape->scales) value = value * weights->scale[out] + weights->shift[out];
            if (shape->adds_last) value += residual[at];
            if (value > best || isnan(value)) best = value;
        }
        output[at] = (float)best;
    }
}
