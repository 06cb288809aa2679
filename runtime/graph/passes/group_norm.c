/* The CPU's kernel for group norm and instance norm, with the activation that follows. */
#include "runtime/cpu/norms.h"
#include "runtime/graph/passes/kernels.h"

#include <math.h>

struct group_kernel {
    struct kernel kernel;
    struct group_norm norm;
};

static bool shape_groups(const struct kernel *kernel, struct kernel_call *call) {
    const struct group_norm *norm = &((const struct group_kernel *)kernel)->norm;
    const struct view *input = call->inputs;
    /* libtorch refuses some maps of one pixel. */
    if (!is_float_tensor(input) || input->rank != 4 || input->shape[1] != norm->channels ||
        input->shape[2] * input->shape[3] == 1)
        return false;
    call->results[0] = *input;
    view_set_channels_last(call->results);
    return true;
}

static void run_groups(const struct kernel *kernel, struct kernel_call *call) {
    struct group_norm norm = ((const struct group_kernel *)kernel)->norm;
    struct view input = call_pixels(call, call->inputs);
    norm.batch = (int)input.shape[0];
    norm.pixels = input.shape[2] * input.shape[3];
    norm.input = input.data;
    norm.output = call->results->data;
    norm.input_stride = view_pixel_stride(&input);
    norm.output_stride = view_pixel_stride(call->results);
    norm.team = call->team;
    norm.scratch = call->scratch(call, group_norm_scratch_bytes(&norm));
    group_norm_run(&norm);
}

/* ONNX has a group norm as an instance norm of the map reshaped to [batch, groups, rest]. Gives the
 * map, if it is so. */
static struct value *match_reshapes(struct fusion *fusion) {
    struct node *norm = fusion->nodes[0], *before = value_from(node_input(norm, 0), "reshape");
    struct node *after = sole_user(node_result(norm));
    if (!before || !node_is(after, "reshape") || !was_floats(node_input(before, 0), 4) ||
        !was_floats(node_result(after), 4))
        return NULL;
    const struct view *map = node_input(before, 0)->view;
    if (!view_same_shape(map, node_result(after)->view) ||
        map->shape[0] != node_result(norm)->view->shape[0])
        return NULL;
    fusion_add(fusion, before);
    fusion_add(fusion, after);
    return node_input(before, 0);
}

static bool uses_own_statistics(const struct node *node) {
    const struct value *own = node_argument(node, "use_input_stats");
    return own->kind == VALUE_BOOL && own->integer &&
           is_none(node_argument(node, "running_mean")) &&
           is_none(node_argument(node, "running_var"));
}

void fuse_group_norm(struct optimiser *optimiser, struct node *node) {
    bool is_instance = node_is(node, "instance_norm");
    if (is_instance ? !uses_own_statistics(node) : !node_is(node, "group_norm")) return;
    struct fusion fusion = {{node}, 1};
    struct value *map = node_input(node, 0);
    if (!was_floats(map, -1)) return;
    int64_t weights = map->view->shape[1],
            groups = is_instance ? weights : node_input(node, 1)->integer;
    if (is_instance && map->view->rank == 3) map = match_reshapes(&fusion);
    double epsilon = constant_number(optimiser, node_argument(node, "eps"));
    if (!was_floats(map, 4) || groups < 1 || map->view->shape[1] % groups ||
        map->view->shape[1] > INT32_MAX || isnan(epsilon) || !can_fuse(&fusion))
        return;

    int channels = (int)map->view->shape[1];
    struct affine affine = affine_identity(optimiser, channels, 2);
    bool is_given;
    if (!read_channels(optimiser, node_argument(node, "weight"), (int)weights, affine.scale,
                       &is_given) ||
        !read_channels(optimiser, node_argument(node, "bias"), (int)weights, affine.shift,
                       &is_given))
        return;
    for (int i = channels - 1; i >= 0; i--) {
        affine.scale[i] = affine.scale[i / (channels / weights)];
        affine.shift[i] = affine.shift[i / (channels / weights)];
    }
    absorb_affine(optimiser, &fusion, &affine);
    struct group_kernel kernel = {{groups == channels ? "instance_norm" : "group_norm",
                                   shape_groups, run_groups, .has_strided_result = true},
                                  {.tier = optimiser->tuning->tier,
                                   .channels = channels,
                                   .groups = (int)groups,
                                   .epsilon = (float)epsilon,
                                   .scale = keep_floats(optimiser, affine.scale, channels),
                                   .shift = keep_floats(optimiser, affine.shift, channels),
                                   .activation = absorb_activation(optimiser, &fusion)}};
    fuse(optimiser, &fusion, KEEP(optimiser, kernel), VALUES(map));
}
