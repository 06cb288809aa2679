/* Chooses a method for a layer, and lays its weights out for one tier. Runs once, at load. */
#include "runtime/kernels/plan.h"

#include <string.h>

static enum conv_method method_for(const struct conv_shape *shape) {
    if (shape->size == 1) return CONV_POINTWISE;
    bool narrow = shape->in_channels <= DIRECT_MAX_CHANNELS;
    return narrow && !shape->pool ? CONV_DIRECT : CONV_WINOGRAD;
}

bool conv_supported(const struct conv_shape *shape) {
    if (shape->in_channels < 1 || shape->out_channels < 1) return false;
    if (shape->size == 1) return shape->padding == 0 && !shape->pool;
    return shape->size == 3 && (shape->padding == 0 || shape->padding == 1);
}

bool conv_can_be_stem(const struct conv_shape *stem, const struct conv_shape *next) {
    return method_for(stem) == CONV_DIRECT && method_for(next) == CONV_WINOGRAD &&
           stem->out_channels == next->in_channels;
}

size_t conv_filter_bytes(enum tier tier, const struct conv_shape *shape) {
    size_t padded_out = (size_t)round_up(shape->out_channels, kernel_table(tier)->lanes);
    int taps = method_for(shape) == CONV_WINOGRAD ? WINOGRAD_POINTS : shape->size * shape->size;
    size_t floats = padded_out * (3 + (size_t)taps * (size_t)shape->in_channels);
    return sizeof(struct conv_filter) + floats * sizeof(float);
}

/* Where (row, channel) falls in a matrix of depth rows by channels that is cut into panels. */
static size_t panel_index(int panel_width, int depth, int channels, int row, int channel) {
    int first = channel / panel_width * panel_width;
    int width = min_int(panel_width, channels - first);
    return (size_t)first * depth + (size_t)row * width + (channel - first);
}

/* Rows are ordered [y][x][input channel], as a channels-last patch lies in memory. */
static void pack_plain(const struct conv_filter *filter, const float *taps, float *panels) {
    int panel_width = kernel_table(filter->tier)->panel_width;
    int inputs = filter->shape.in_channels;
    int area = filter->shape.size * filter->shape.size;
    for (int out = 0; out < filter->shape.out_channels; out++)
        for (int in = 0; in < inputs; in++)
            for (int tap = 0; tap < area; tap++)
                panels[panel_index(panel_width, area * inputs, filter->padded_out,
                                   tap * inputs + in, out)] = *taps++;
}

/* G g G', for the points 0, 1, -1, 2, -2 and infinity; in double, since it is done only once. */
static void transform_taps(const float *taps, float *points) {
    static const double g[WINOGRAD_IN][3] = {{1. / 4, 0, 0},
                                             {-1. / 6, -1. / 6, -1. / 6},
                                             {-1. / 6, 1. / 6, -1. / 6},
                                             {1. / 24, 1. / 12, 1. / 6},
                                             {1. / 24, -1. / 12, 1. / 6},
                                             {0, 0, 1}};
    for (int i = 0; i < WINOGRAD_IN; i++) {
        double row[3];
        for (int x = 0; x < 3; x++)
            row[x] = g[i][0] * taps[x] + g[i][1] * taps[3 + x] + g[i][2] * taps[6 + x];
        for (int j = 0; j < WINOGRAD_IN; j++)
            *points++ = (float)(row[0] * g[j][0] + row[1] * g[j][1] + row[2] * g[j][2]);
    }
}

static void pack_winograd(const struct conv_filter *filter, const float *taps, float *panels) {
    int panel_width = kernel_table(filter->tier)->panel_width;
    int inputs = filter->shape.in_channels;
    for (int in = 0; in < inputs; in++) {
        for (int out = 0; out < filter->shape.out_channels; out++) {
            int first = out / WINOGRAD_BLOCK * WINOGRAD_BLOCK;
            int width = min_int(WINOGRAD_BLOCK, filter->padded_out - first);
            float *target = panels + (size_t)first * inputs * WINOGRAD_POINTS +
                            panel_index(panel_width, inputs, width, in, out - first);
            float points[WINOGRAD_POINTS];
            transform_taps(taps + ((size_t)out * inputs + in) * 9, points);
            for (size_t p = 0; p < WINOGRAD_POINTS; p++) target[p * inputs * width] = points[p];
        }
    }
}

const struct conv_filter *conv_filter_pack(void *memory, enum tier tier,
                                           const struct conv_shape *shape,
                                           const struct conv_weights *weights) {
    struct conv_filter *filter = memory;
    memset(filter, 0, conv_filter_bytes(tier, shape));
    filter->shape = *shape;
    filter->tier = tier;
    filter->method = method_for(shape);
    filter->padded_out = round_up(shape->out_channels, kernel_table(tier)->lanes);

    float *bias = filter->data;
    float *scale = bias + filter->padded_out;
    float *shift = scale + filter->padded_out;
    float *panels = shift + filter->padded_out;
    for (int out = 0; out < shape->out_channels; out++) {
        bias[out] = weights->bias ? weights->bias[out] : 0.0F;
        scale[out] = weights->scale ? weights->scale[out] : 1.0F;
        shift[out] = weights->shift ? weights->shift[out] : 0.0F;
    }
    if (filter->method == CONV_WINOGRAD)
        pack_winograd(filter, weights->taps, panels);
    else
        pack_plain(filter, weights->taps, panels);
    return filter;
}

const struct conv_shape *conv_filter_shape(const struct conv_filter *filter) {
    return &filter->shape;
}
