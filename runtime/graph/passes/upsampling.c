/* The CPU's kernel for nearest and bilinear upsampling. */
#include "runtime/graph/passes/kernels.h"

enum { LEAST_CHANNELS = 4, LONGEST_SIDE = 1 << 24 }; /* A float32 holds any position. */

/* Each of the last two is a pair, for y and x. A length or a scale may be None, but not both. */
enum { MAP, LENGTHS, SCALES = LENGTHS + 2, INPUT_COUNT = SCALES + 2 };

struct upsampling {
    struct kernel kernel;
    enum tier tier;
    bool is_nearest, align_corners;
    float shift;
};

/* 0 if there is none. */
static double scale_for(const struct kernel_call *call, int axis) {
    return call->inputs[SCALES + axis].data ? input_number(&call->inputs[SCALES + axis]) : 0;
}

static bool shape_upsampling(const struct kernel *kernel, struct kernel_call *call) {
    bool is_nearest = ((const struct upsampling *)kernel)->is_nearest;
    const struct view *input = &call->inputs[MAP];
    if (!is_float_tensor(input) || !view_pixel_stride(input) || input->shape[1] < LEAST_CHANNELS ||
        view_count(input) > INT32_MAX)
        return false;
    struct view *output = call->results;
    *output = *input;
    for (int axis = 0; axis < 2; axis++) {
        const struct view *given = &call->inputs[LENGTHS + axis];
        double length = (double)input->shape[2 + axis], scale = scale_for(call, axis);
        double side = given->data ? input_number(given) : length * scale;
        if (!(side >= 1 && side <= LONGEST_SIDE && scale >= 0 && scale <= LONGEST_SIDE))
            return false;
        double ratio = (double)(output->shape[2 + axis] = (int64_t)side) / length;
        /* At these ratios, whether libtorch heeds another scale depends on the layout. */
        if (scale && scale != ratio && (ratio == 1 || (is_nearest && ratio == 2))) return false;
        if (scale && side / scale > LONGEST_SIDE) return false;
    }
    if ((double)output->shape[2] * (double)output->shape[3] > INT32_MAX) return false;
    view_set_channels_last(output);
    return true;
}

/* As libtorch has it, in float32. */
static float source_step(const struct upsampling *own, const struct kernel_call *call, int axis) {
    int64_t length = call->inputs->shape[2 + axis], outputs = call->results->shape[2 + axis];
    if (outputs == length) return 1;
    if (own->align_corners) return outputs > 1 ? (float)(length - 1) / (float)(outputs - 1) : 0;
    return scale_for(call, axis) ? (float)(1 / scale_for(call, axis))
                                 : (float)length / (float)outputs;
}

static void run_upsampling(const struct kernel *kernel, struct kernel_call *call) {
    const struct upsampling *own = (const struct upsampling *)kernel;
    upsample_run(&(struct upsample){map_call_between(call, own->tier, call->inputs, call->results),
                                    source_step(own, call, 0), source_step(own, call, 1),
                                    own->shift, own->is_nearest});
}

static bool take_pair(struct value *given, struct value *pair[2]) {
    bool is_pair = given->kind == VALUE_LIST && given->list.count == 2;
    for (int i = 0; i < 2; i++) pair[i] = is_pair ? given->list.items[i] : given;
    return is_pair || is_none(given);
}

void fuse_upsampling(struct optimiser *optimiser, struct node *node) {
    if (!node_is(node, "upsample_bilinear2d upsample_nearest2d _upsample_nearest_exact2d") ||
        node->follows_sizes)
        return;
    struct value *sizes = node_argument(node, "output_size"),
                 *scales = node_argument(node, "scale_factors");
    const struct value *corners = node_argument(node, "align_corners");
    struct value *inputs[INPUT_COUNT] = {
        node_input(node, 0), [SCALES] = node_argument(node, "scales_h"),
        node_argument(node, "scales_w")};
    if (!take_pair(sizes, inputs + LENGTHS) || (corners && corners->kind != VALUE_BOOL) ||
        (scales && (is_none(scales) == is_none(sizes) || !take_pair(scales, inputs + SCALES))))
        return;
    bool align_corners = corners && corners->integer;
    struct upsampling upsampling = {{corners ? "upsample_bilinear2d" : "upsample_nearest2d",
                                     shape_upsampling, run_upsampling, .has_strided_result = true},
                                    optimiser->tuning->tier,
                                    !corners,
                                    align_corners,
                                    align_corners || node_is(node, "upsample_nearest2d") ? 0
                                                                                         : 0.5F};
    fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, upsampling), inputs, INPUT_COUNT);
}
