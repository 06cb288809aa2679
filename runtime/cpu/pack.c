/* Lays a layer's weights out for one tier and method. Runs once, at load. */
#include "runtime/cpu/counting.h"
#include "runtime/cpu/filter.h"
#include "runtime/cpu/table.h"

#include <string.h>

enum { MAX_PANEL_WIDTH = 64 };

static bool has_groups_in_vectors(const struct conv_shape *shape, int lanes) {
    const struct conv_axis *x = &shape->x;
    return shape->groups > 1 && shape->in_channels == shape->out_channels && !shape->pool &&
           lanes % (shape->in_channels / shape->groups) == 0 && x->size == 3 && x->stride <= 2 &&
           x->dilation == 1 && axis_reach(&shape->y) == 3 && shape->y.stride <= 2;
}

static struct conv_filter describe(enum tier tier, const struct conv_shape *shape,
                                   enum conv_method method) {
    const struct kernel_table *table = kernel_table(tier);
    if (method == CONV_DIRECT && has_groups_in_vectors(shape, table->lanes))
        method = CONV_DEPTHWISE;
    int groups = method == CONV_DEPTHWISE ? 1 : shape_groups(shape);
    int group_out = shape->out_channels / groups;
    int panel_width = table->panel_width * (method == CONV_STRASSEN ? 2 : 1);
    struct conv_filter filter = {.shape = *shape,
                                 .tier = tier,
                                 .method = method,
                                 .groups = groups,
                                 .group_in = shape->in_channels / shape_groups(shape),
                                 .group_out = group_out,
                                 .group_panels = (int)divide_up(group_out, panel_width),
                                 .panel_width = panel_width,
                                 .padded_group_out = (int)round_up(group_out, table->lanes),
                                 .padded_out = groups * (int)round_up(group_out, table->lanes),
                                 .doubles = method == CONV_STRASSEN ? group_out / panel_width : 0};
    size_t side = winograd_side(method);
    size_t depth = side ? shape_depth(shape) / 9 * (side + 2) * (side + 2) : shape_depth(shape);
    size_t extra_quarters = (size_t)filter.doubles * (STRASSEN_PRODUCTS - 4);
    filter.panel_floats =
        depth * filter.padded_out + extra_quarters * (depth / 2) * table->panel_width;
    return filter;
}

size_t conv_filter_bytes(enum tier tier, const struct conv_shape *shape, enum conv_method method) {
    const struct conv_filter filter = describe(tier, shape, method);
    return sizeof filter +
           (filter_head_floats(filter.padded_out) + filter.panel_floats) * sizeof(float);
}

/* One panel's share of the weights. Channels from count up to width are zeros. */
struct panel {
    const float *taps;
    int count, width;
    float *packed;
};

static void pack_plain(const struct conv_filter *filter, const struct panel *panel) {
    size_t rows = filter->shape.y.size, columns = filter->shape.x.size, inputs = filter->group_in;
    for (size_t y = 0; y < rows; y++) {
        for (size_t x = 0; x < columns; x++) {
            for (size_t in = 0; in < inputs; in++) {
                const float *from = panel->taps + (in * rows + y) * columns + x;
                size_t k = filter->method == CONV_DEPTHWISE ? (y * inputs + in) * columns + x
                                                            : (y * columns + x) * inputs + in;
                for (int out = 0; out < panel->width; out++)
                    panel->packed[k * panel->width + out] =
                        out < panel->count ? from[out * inputs * rows * columns] : 0;
            }
        }
    }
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
    size_t inputs = filter->group_in;
    double taps[9][MAX_PANEL_WIDTH] = {0};
    for (size_t in = 0; in < inputs; in++) {
        for (int out = 0; out < panel->count; out++)
            for (int tap = 0; tap < 9; tap++)
                taps[tap][out] = panel->taps[(out * inputs + in) * 9 + tap];
        transform_taps(winograd_side(filter->method), taps, panel->width,
                       panel->packed + in * panel->width, inputs * filter->padded_out);
    }
}

/* The right factors of the steps in simd/strassen.c, for this panel and the next. */
static void pack_strassen(const struct conv_filter *filter, const struct panel *panel) {
    size_t taps = (size_t)filter->shape.y.size * filter->shape.x.size, half = filter->group_in / 2;
    size_t depth = 2 * half * taps, width = panel->width;
    size_t step_floats = filter->doubles * half * taps * width;
    float *to = panel->packed;
    for (size_t tap = 0; tap < taps; tap++) {
        for (size_t in = 0; in < half; in++, to += width) {
            float factors[STRASSEN_PRODUCTS][MAX_PANEL_WIDTH];
            for (size_t out = 0; out < width; out++) {
                const float *left = panel->taps + out * depth + in * taps + tap;
                const float *right = left + width * depth;
                float b11 = *left, b12 = *right, b21 = left[depth / 2], b22 = right[depth / 2];
                factors[0][out] = b11;
                factors[1][out] = b21;
                factors[2][out] = b12 - b11;
                factors[3][out] = b22 - factors[2][out];
                factors[4][out] = b22;
                factors[5][out] = b22 - b12;
                factors[6][out] = b21 - factors[3][out];
            }
            for (size_t i = 0; i < STRASSEN_PRODUCTS; i++)
                memcpy(to + i * step_floats, factors[i], width * sizeof *to);
        }
    }
}

static void pack_group(struct conv_filter *filter, int group, const struct conv_weights *weights) {
    const struct conv_shape *shape = &filter->shape;
    const struct kernel_table *table = kernel_table(filter->tier);
    size_t width = filter->padded_group_out, skipped = (size_t)group * filter->group_out;
    float *bias = filter->data + skipped;
    float *scale = bias + filter->padded_out;
    float *shift = scale + filter->padded_out;
    for (int out = 0; out < filter->group_out; out++) {
        bias[out] = weights->bias[skipped + out];
        scale[out] = shape->scales ? weights->scale[skipped + out] : 1.0F;
        shift[out] = shape->scales ? weights->shift[skipped + out] : 0.0F;
    }
    int panel_width = filter->method == CONV_DEPTHWISE ? table->lanes : table->panel_width;
    size_t depth = winograd_side(filter->method) ? (size_t)filter->group_in : shape_depth(shape);
    float *panels = filter->data + filter_head_floats(filter->padded_out) + group * width * depth;
    int first = 0;
    for (size_t i = 0; i < (size_t)filter->doubles; i++, first += 2 * panel_width)
        pack_strassen(filter, &(struct panel){weights->taps + first * depth, panel_width,
                                              panel_width, panels + i * (depth / 2) * panel_width});
    if (filter->doubles) panels += filter->panel_floats - depth * width;
    for (; first < (int)width; first += panel_width) {
        struct panel panel = {.taps = weights->taps + (skipped + first) * shape_depth(shape),
                              .count = min_int(panel_width, filter->group_out - first),
                              .width = min_int(panel_width, (int)width - first),
                              .packed = panels + first * depth};
        if (winograd_side(filter->method))
            pack_winograd(filter, &panel);
        else
            pack_plain(filter, &panel);
    }
}

const struct conv_filter *conv_filter_pack(void *memory, enum tier tier,
                                           const struct conv_shape *shape, enum conv_method method,
                                           const struct conv_weights *weights) {
    struct conv_filter *filter = memory;
    *filter = describe(tier, shape, method);
    memset(filter->data, 0, filter_head_floats(filter->padded_out) * sizeof(float));
    for (int group = 0; group < filter->groups; group++) pack_group(filter, group, weights);
    return filter;
}

const struct conv_shape *conv_filter_shape(const struct conv_filter *filter) {
    return &filter->shape;
}

void conv_filter_end_at_bias(struct conv_filter *filter) {
    struct conv_shape *shape = &filter->shape;
    shape->adds = shape->adds_last = shape->scales = shape->pool = false;
    shape->activation.kind = ACT_NONE;
}
