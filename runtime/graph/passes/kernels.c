#include "runtime/graph/passes/kernels.h"

#include "runtime/graph/plan.h"

#include <math.h>

/* Sets follows_sizes for the passes after it. Such work is done once, but a kernel's at every run.
 */
void find_size_work(struct optimiser *optimiser, struct node *node) {
    if (node == optimiser->graph->body->first) graph_plan_memory(optimiser->graph);
}

struct node *fusion_add(struct fusion *fusion, struct node *node) {
    for (int i = 0; i < fusion->count; i++)
        if (fusion->nodes[i] == node) return node;
    if (node && fusion->count < LENGTH(fusion->nodes)) fusion->nodes[fusion->count++] = node;
    return node;
}

static struct value *fusion_result(const struct fusion *fusion) {
    return node_result(fusion->nodes[fusion->count - 1]);
}

/* The node that alone reads the result, if the fusion can take it in; otherwise NULL. */
static struct node *next_step(const struct fusion *fusion) {
    struct node *next = sole_user(fusion_result(fusion));
    struct fusion longer = *fusion;
    fusion_add(&longer, next);
    return longer.count > fusion->count && can_fuse(&longer) ? next : NULL;
}

void absorb_affine(struct optimiser *optimiser, struct fusion *fusion, struct affine *affine) {
    for (struct node *next; (next = next_step(fusion)) &&
                            match_affine(optimiser, next, fusion_result(fusion), affine);)
        fusion_add(fusion, next);
}

struct conv_activation absorb_activation(struct optimiser *optimiser, struct fusion *fusion) {
    struct conv_activation activation = {ACT_NONE};
    struct node *next = next_step(fusion);
    if (match_activation(optimiser, next, &activation)) fusion_add(fusion, next);
    return activation;
}

bool read_channels(struct optimiser *optimiser, const struct value *value, int count,
                   double values[], bool *is_given) {
    if (!value || is_none(value)) return true;
    if (!is_weight(value) || value->view->rank != 1 || value->view->shape[0] != count) return false;
    const float *given = optimiser->engine->floats(value, &optimiser->scratch);
    for (int i = 0; i < count; i++) values[i] = given[i];
    return *is_given = true;
}

const float *keep_floats(struct optimiser *optimiser, const double values[], int count) {
    float *floats = ARENA_NEW(&optimiser->graph->arena, float, count);
    for (int i = 0; i < count; i++) floats[i] = (float)values[i];
    return floats;
}

bool is_plain_arithmetic(struct optimiser *optimiser, const struct node *node) {
    if (node_is(node, "add sub"))
        return constant_number(optimiser, node_argument(node, "alpha")) == 1;
    return node_is(node, "mul div") &&
           (node->argument_count == 2 || is_none(node_argument(node, "rounding_mode")));
}

double input_number(const struct view *input) {
    if (!input->data || view_count(input) != 1) return NAN;
    return is_float_tensor(input) ? *(const float *)input->data : *(const double *)input->data;
}

int axis_in(const struct view *view, int64_t axis) {
    if (axis < -view->rank || axis >= view->rank) return -1;
    return (int)(axis < 0 ? axis + view->rank : axis);
}

static bool moves_along(const struct view *view, int axis) {
    return view->shape[axis] > 1 && view->strides[axis] > 0;
}

int innermost_axis(const struct view *view) {
    int inner = -1;
    for (int axis = 0; axis < view->rank; axis++)
        if (moves_along(view, axis) && (inner < 0 || view->strides[axis] <= view->strides[inner]))
            inner = axis;
    return inner;
}

/* Axes along which the model does not move say nothing of its order, and keep their places. */
void view_set_order(struct view *view, const struct view *model) {
    int order[TENSOR_MAX_RANK];
    for (int i = 0; i < view->rank; i++) order[i] = i;
    for (int i = 0; i < view->rank; i++)
        for (int k = i + 1; k < view->rank && moves_along(model, order[i]); k++) {
            int outer = order[i], inner = order[k];
            if (!moves_along(model, inner) || model->strides[inner] <= model->strides[outer])
                continue;
            order[i] = inner;
            order[k] = outer;
        }
    struct view sorted = view_permute(view, order);
    view_set_dense(&sorted);
    for (int i = 0; i < view->rank; i++) view->strides[order[i]] = sorted.strides[i];
}

struct view view_narrowed(struct view view, int axis, int64_t first, int64_t length) {
    view.data = (float *)view.data + first * view.strides[axis];
    view.shape[axis] = length;
    return view;
}

struct map_call map_call_between(struct kernel_call *call, enum tier tier, const struct view *input,
                                 const struct view *output) {
    struct map_call map = {.tier = tier,
                           .input = input->data,
                           .output = output->data,
                           .batch = (int)input->shape[0],
                           .channels = (int)input->shape[1],
                           .height = (int)input->shape[2],
                           .width = (int)input->shape[3],
                           .out_height = (int)output->shape[2],
                           .out_width = (int)output->shape[3],
                           .team = call->team,
                           .input_stride = view_pixel_stride(input),
                           .output_stride = view_pixel_stride(output)};
    map.scratch = call->scratch(call, map_scratch_bytes(&map));
    return map;
}
