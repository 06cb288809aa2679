#include "tests/kernels/reference.h"

#include <math.h>

static double convolve_at(const struct conv_shape *shape, const struct conv_weights *weights,
                          const float *input, int height, int width, int y, int x, int out) {
    double sum = weights->bias ? weights->bias[out] : 0;
    for (int dy = 0; dy < shape->size; dy++) {
        for (int dx = 0; dx < shape->size; dx++) {
            int row = y + dy - shape->padding;
            int column = x + dx - shape->padding;
            if (row < 0 || row >= height || column < 0 || column >= width) continue;
            for (int in = 0; in < shape->in_channels; in++) {
                int tap = ((out * shape->in_channels + in) * shape->size + dy) * shape->size + dx;
                sum += (double)weights->taps[tap] *
                       input[(row * width + column) * shape->in_channels + in];
            }
        }
    }
    if (shape->relu) sum = fmax(sum, 0);
    if (weights->scale) sum *= weights->scale[out];
    return weights->shift ? sum + weights->shift[out] : sum;
}

int reference_side(const struct conv_shape *shape, int side) {
    int positions = 0;
    while (positions + shape->size <= side + 2 * shape->padding) positions++;
    return positions / (shape->pool ? 2 : 1);
}

void reference_conv(const struct conv_shape *shape, const struct conv_weights *weights,
                    const float *input, int height, int width, float *output) {
    int step = shape->pool ? 2 : 1;
    int out_height = reference_side(shape, height);
    int out_width = reference_side(shape, width);
    for (int y = 0; y < out_height; y++) {
        for (int x = 0; x < out_width; x++) {
            for (int out = 0; out < shape->out_channels; out++) {
                double best = -INFINITY;
                for (int i = 0; i < step * step; i++)
                    best = fmax(best, convolve_at(shape, weights, input, height, width,
                                                  y * step + i / step, x * step + i % step, out));
                *output++ = (float)best;
            }
        }
    }
}
