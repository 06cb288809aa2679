/* The CPU's kernel for bilinear upsampling. Its arguments are the input, and then the output's two
 * lengths or two scales. */
#include "runtime/cpu/maps.h"
#include "runtime/graph/passes/passes.h"

enum { LEAST_CHANNELS = 4, LONGEST_SIDE = 1 << 29 };

struct upsampling {
    struct kernel kernel;
    enum tier tier;
    bool align_corners, has_scales;
};

static double given_for(const struct kernel_call *call, int axis) {
    const struct view *given = &call->inputs[1 + axis];
    return given->type == SCALAR_FLOAT64 ? *(const double *)given->data : 0;
}

static bool shape_upsampling(const struct kernel *kernel, struct kernel_call *call) {
    bool has_scales = ((const struct upsampling *)kernel)->has_scales;
    const struct view *input = call->inputs;
    if (!is_float_tensor(input) || !view_pixel_stride(input) || input->shape[1] < LEAST_CHANNELS ||
        view_count(input) > INT32_MAX)
        return false;
    struct view *output = call->results;
    *output = *input;
    for (int axis = 0; axis < 2; axis++) {
        int64_t length = input->shape[2 + axis];
        double given = given_for(call, axis), side = has_scales ? (double)length * given : given;
        if (!(side >= 1 && side <= LONGEST_SIDE)) return false;
        output->shape[2 + axis] = (int64_t)side;
        /* Whether libtorch heeds a scale that leaves the length as it was depends on the layout. */
        if (has_scales && (int64_t)side == length && given != 1) return false;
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
    return own->has_scales ? (float)(1 / given_for(call, axis)) : (float)length / (float)outputs;
}

static void run_upsampling(const struct kernel *kernel, struct kernel_call *call) {
    const struct upsampling *own = (const struct upsampling *)kernel;
    struct view map = call->inputs[0];
    if (view_pixel_stride(&map) != map.shape[1])
        map = call_rearrange(call, &map, view_set_channels_last);
    struct upsample upsample = {{.tier = own->tier,
                                 .input = map.data,
                                 .output = call->results->data,
                                 .batch = (int)map.shape[0],
                                 .channels = (int)map.shape[1],
                                 .height = (int)map.shape[2],
                                 .width = (int)map.shape[3],
                                 .out_height = (int)call->results->shape[2],
                                 .out_width = (int)call->results->shape[3],
                                 .team = call->team},
                                source_step(own, call, 0),
                                source_step(own, call, 1),
                                own->align_corners ? 0 : 0.5F};
    upsample.call.scratch = call->scratch(call, map_scratch_bytes(&upsample.call));
    upsample_bilinear(&upsample);
}

void fuse_upsampling(struct optimiser *optimiser, struct node *node) {
    const struct value *scales = node_argument(node, "scale_factors");
    if (!node_is(node, "upsample_bilinear2d") || !scales) return;
    const struct value *sizes = node_argument(node, "output_size");
    const struct value *corners = node_argument(node, "align_corners");
    const struct value *given = is_none(scales) ? sizes : scales;
    if (is_none(scales) == is_none(sizes) || given->kind != VALUE_LIST || given->list.count != 2 ||
        corners->kind != VALUE_BOOL)
        return;
    struct upsampling upsampling = {{"upsample_bilinear2d", shape_upsampling, run_upsampling},
                                    optimiser->tuning->tier,
                                    corners->integer,
                                    given == scales};
    fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, upsampling),
         VALUES(node_input(node, 0), given->list.items[0], given->list.items[1]));
}
