/* Lays a layer's weights out for one tier and method. Runs once, at load. */
#include "runtime/cpu/counting.h"
#include "runtime/cpu/filter.h"
#include "runtime/cpu/table.h"

#include <string.h>

enum { MAX_PANEL_WIDTH = 64 };

static int padded_out(enum tier tier, const struct conv_shape *shape) {
    return (int)round_up(shape->out_channels, kernel_table(tier)->lanes);
}

size_t conv_filter_bytes(enum tier tier, const struct conv_shape *shape, enum conv_method method) {
    size_t side = winograd_side(method);
    size_t depth = side ? (side + 2) * (side + 2) * shape->in_channels : shape_depth(shape);
    int width = padded_out(tier, shape);
    return sizeof(struct conv_filter) + (filter_head_floats(width) + depth * width) * sizeof(float);
}

/* One panel's share of the weights. Channels from count up to width are zeros. */
struct panel {
    const float *taps;
    int count, width;
    float *packed;
};

static void pack_plain(const struct conv_shape *shape, const struct panel *panel) {
    size_t depth = shape_depth(shape);
    size_t area = (size_t)shape->y.size * shape->x.size;
    float *packed = panel->packed;
    for (size_t tap = 0; tap < area; tap++)
        for (size_t at = tap; at < depth; at += area)
            for (int out = 0; out < panel->width; out++)
                *packed++ = out < panel->count ? panel->taps[out * depth + at] : 0;
}

/* G, for the points of simd/transforms.h, by half the output tile's side. */
static const double tap_transforms[][MAX_WINOGRAD_IN][3] = {
    [1] = {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}},
    [2] = {{1. / 4, 0, 0},
           {-1. / 6, -1. / 6, -1. / 6},
           {-1. / 6, 1. / 6, -1. / 6},
           {1. / 24, 1. / 12, 1. / 6},
           {1. / 24, -1. / 12, 1. / 6},
           {0, 0, 1}},
    [3] = {{1, 0, 0},
           {-2. / 9, -2. / 9, -2. / 9},
           {-2. / 9, 2. / 9, -2. / 9},
           {1. / 90, 1. / 45, 2. / 45},
           {1. / 90, -1. / 45, 2. / 45},
           {32. / 45, 16. / 45, 8. / 45},
           {32. / 45, -16. / 45, 8. / 45},
           {0, 0, 1}},
};

/* G g G', in double, for one input channel and the whole width of the panel. */
static void transform_taps(int side, double taps[9][MAX_PANEL_WIDTH], int width, float *packed,
                           size_t point_floats) {
    const double(*g)[3] = tap_transforms[side / 2];
    for (int i = 0; i < side + 2; i++) {
        double row[3][MAX_PANEL_WIDTH];
        for (int x = 0; x < 3; x++)
            for (int out = 0; out < width; out++)
                row[x][out] = g[i][0] * taps[x][out] + g[i][1] * taps[3 + x][out] +
                              g[i][2] * taps[6 + x][out];
        for (int j = 0; j < side + 2; j++, packed += point_floats)
            for (int out = 0; out < width; out++)
                packed[out] =
                    (float)(row[0][out] * g[j][0] + row[1][out] * g[j][1] + row[2][out] * g[j][2]);
    }
}

static void pack_winograd(const struct conv_filter *filter, const struct panel *panel) {
    size_t inputs = filter->shape.in_channels;
    double taps[9][MAX_PANEL_WIDTH] = {0};
    for (size_t in = 0; in < inputs; in++) {
        for (int out = 0; out < panel->count; out++)
            for (int tap = 0; tap < 9; tap++)
                taps[tap][out] = panel->taps[(out * inputs + in) * 9 + tap];
        transform_taps(winograd_side(filter->method), taps, panel->width,
                       panel->packed + in * panel->width, inputs * filter->padded_out);
    }
}

const struct conv_filter *conv_filter_pack(void *memory, enum tier tier,
                                           const struct conv_shape *shape, enum conv_method method,
                                           const struct conv_weights *weights) {
    struct conv_filter *filter = memory;
    int width = padded_out(tier, shape);
    memset(filter, 0, sizeof *filter + filter_head_floats(width) * sizeof(float));
    filter->shape = *shape;
    filter->tier = tier;
    filter->method = method;
    filter->padded_out = width;

    float *bias = filter->data;
    float *scale = bias + width;
    float *shift = scale + width;
    for (int out = 0; out < shape->out_channels; out++) {
        bias[out] = weights->bias[out];
        scale[out] = shape->scales ? weights->scale[out] : 1.0F;
        shift[out] = shape->scales ? weights->shift[out] : 0.0F;
    }
    int panel_width = kernel_table(tier)->panel_width;
    size_t depth = winograd_side(method) ? (size_t)shape->in_channels : shape_depth(shape);
    for (int first = 0; first < width; first += panel_width) {
        struct panel panel = {.taps = weights->taps + first * shape_depth(shape),
                              .count = min_int(panel_width, shape->out_channels - first),
                              .width = min_int(panel_width, width - first),
                              .packed = filter->data + filter_head_floats(width) + first * depth};
        if (winograd_side(method))
            pack_winograd(filter, &panel);
        else
            pack_plain(shape, &panel);
    }
    return filter;
}

const struct conv_shape *conv_filter_shape(const struct conv_filter *filter) {
    return &filter->shape;
}

void conv_filter_end_at_bias(struct conv_filter *filter) {
    struct conv_shape *shape = &filter->shape;
    shape->adds = shape->scales = shape->pool = false;
    shape->activation.kind = ACT_NONE;
}
