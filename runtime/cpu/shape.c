/* Which layers the kernels take, the sizes of their outputs, and what each method would cost. */
#include "runtime/cpu/layer.h"
#include "runtime/cpu/table.h"

/* Far above any model's, and low enough that no product of them overflows. */
enum { MAX_CHANNELS = 1 << 16, MAX_TAPS = 64, MAX_STEP = 1 << 10 };
/* Its rows are copied with their padding. */
enum { MAX_DEPTHWISE_REACH = 256, MAX_DEPTHWISE_STRIDE = 32 };

/* Half of each patch is copied. */
enum { MAX_STRASSEN_DEPTH = 1 << 13 };

static bool axis_supported(const struct conv_axis *axis) {
    return axis->size >= 1 && axis->size <= MAX_TAPS && axis->stride >= 1 &&
           axis->stride <= MAX_STEP && axis->dilation >= 1 && axis->dilation <= MAX_STEP &&
           axis->padding >= 0 && axis->extra_padding >= 0 &&
           axis->padding < axis_reach(axis) - axis->extra_padding;
}

static bool depthwise_supported(const struct conv_shape *shape) {
    return shape->in_channels == shape->out_channels && shape->groups <= 1 && !shape->pool &&
           !shape->gated &&
           max_int(axis_reach(&shape->y), axis_reach(&shape->x)) <= MAX_DEPTHWISE_REACH &&
           max_int(shape->y.stride, shape->x.stride) <= MAX_DEPTHWISE_STRIDE;
}

bool conv_supported(const struct conv_shape *shape) {
    if (min_int(shape->in_channels, shape->out_channels) < 1 ||
        max_int(shape->in_channels, shape->out_channels) > MAX_CHANNELS ||
        !axis_supported(&shape->y) || !axis_supported(&shape->x))
        return false;
    int groups = shape_groups(shape);
    if (shape->in_channels % groups || shape->out_channels % groups ||
        (shape->depthwise && !depthwise_supported(shape)))
        return false;
    if (shape->gated && (groups > 1 || !is_pointwise(shape))) return false;
    /* Of the activations, only a clamp may change places with a pool. */
    if (shape->activation.kind > ACT_CLAMP && (shape->scales || shape->pool)) return false;
    return shape->adds ? !shape->pool : !shape->adds_last;
}

bool conv_method_suits(const struct conv_shape *shape, enum conv_method method) {
    if (shape->depthwise || method == CONV_DEPTHWISE)
        return shape->depthwise && method == CONV_DEPTHWISE;
    if (method == CONV_STRASSEN)
        return shape->groups <= 1 && !shape->pool && shape->in_channels % 2 == 0 &&
               shape_depth(shape) <= MAX_STRASSEN_DEPTH;
    return method == CONV_DIRECT || (is_plain_three(&shape->y) && is_plain_three(&shape->x));
}

bool conv_reads_planes(const struct conv_filter *filter) {
    const struct conv_shape *shape = &filter->shape;
    return filter->method == CONV_DIRECT && shape->in_channels <= STEM_MAX_CHANNELS &&
           shape->groups <= 1 && shape->x.dilation == 1 && !is_pointwise(shape);
}

bool conv_is_stem(const struct conv_filter *first, const struct conv_filter *second) {
    const struct conv_shape *shape = &first->shape;
    if (first->method != CONV_DIRECT || shape->pool || shape->groups > 1) return false;
    if (second->method == CONV_DEPTHWISE) return true;
    return winograd_side(second->method) && second->groups == 1 &&
           conv_method_suits(shape, CONV_WINOGRAD_2) && shape->in_channels <= STEM_MAX_CHANNELS;
}

int conv_output_height(const struct conv_shape *shape, int input_height) {
    return output_side(&shape->y, shape->pool, input_height);
}

int conv_output_width(const struct conv_shape *shape, int input_width) {
    return output_side(&shape->x, shape->pool, input_width);
}

double conv_estimate(enum tier tier, const struct conv_shape *shape, enum conv_method method,
                     int height, int width) {
    /* In cycles: a vector's multiplication, one of its points through a transform, its store, and
     * the fetching of a weight that no cache holds. */
    const double multiply = 0.52, transform = 3.5, store = 1.5, fetch = 0.6;
    size_t lanes = kernel_table(tier)->lanes;
    double in_vectors = (double)divide_up(shape->in_channels, lanes);
    double out_vectors = (double)divide_up(shape->out_channels, lanes);
    size_t rows = output_side(&shape->y, false, height);
    size_t columns = output_side(&shape->x, false, width);
    size_t side = winograd_side(method);
    size_t units = side ? divide_up(rows, side) * divide_up(columns, side) : rows * columns;
    double points = side ? (double)((side + 2) * (side + 2)) : 1;
    double depth = (double)shape_depth(shape) / (side ? 9 : 1);
    /* Each group's outputs take whole vectors, unless the direct method fits groups into one. */
    size_t groups = shape->depthwise ? 1 : shape_groups(shape),
           outputs = shape->out_channels / groups;
    double vectors =
        !side && lanes % outputs == 0 ? out_vectors : (double)(groups * divide_up(outputs, lanes));

    double products = (double)round_up(max_size(units, 4), 2) * depth * vectors * multiply;
    double weights = depth * vectors * (double)lanes * fetch;
    double rest = side ? (in_vectors + out_vectors) * transform : out_vectors * store;
    if (method == CONV_STRASSEN) {
        /* In cycles: a vector of a sum of quarters, and the trips of an output through memory. */
        const double sum = 3, keep = 3.5;
        size_t pairs = divide_up(rows, 2) * columns,
               both = (size_t)2 * kernel_table(tier)->panel_width;
        double share = (double)(outputs - outputs % both) / (double)outputs;
        units = 2 * pairs;
        products =
            (double)round_up(max_size(pairs, 4), 2) * depth * vectors * multiply * (2 - share / 4);
        weights *= 1 + share * 3 / 4;
        rest += depth / (double)lanes * sum + out_vectors * keep;
    }
    return points * (overlapped(products, weights) + (double)units * rest);
}
