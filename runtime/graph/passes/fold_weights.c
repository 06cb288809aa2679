/* Folds batch norm, and any other constant scale and shift, into the weights of a convolution or a
 * linear layer that stays in libtorch. */
#include "runtime/graph/passes/passes.h"

static struct value *new_vector(struct optimiser *optimiser, const double values[], int count,
                                int rank) {
    float *floats = ARENA_NEW(&optimiser->graph->arena, float, count);
    for (int i = 0; i < count; i++) floats[i] = (float)values[i];
    struct view view = {SCALAR_FLOAT32, rank, {count, 1, 1, 1, 1}, .data = floats};
    view_set_dense(&view);
    return graph_tensor(optimiser->graph, &view);
}

void fold_into_weights(struct optimiser *optimiser, struct node *node) {
    if (!node_is(node, "conv1d conv2d conv3d convolution _convolution _convolution_mode linear"))
        return;
    struct value *taps = node_input(node, 1), *bias = node_input(node, 2);
    struct value *output = node_result(node);
    const struct value *transposed = node_argument(node, "transposed");
    int rank = is_weight(taps) ? taps->view->rank : 0;
    if (rank < 2 || rank > 5 || (transposed && !is_false(transposed))) return;
    int channels = (int)taps->view->shape[0];
    if (!is_none(bias) &&
        !(is_weight(bias) && bias->view->rank == 1 && bias->view->shape[0] == channels))
        return;
    /* The steps are matched at the example's rank, which the rest of a model depends on too. */
    if (node_is(node, "linear") && !output->view) return;

    struct affine affine = affine_identity(optimiser, channels, rank - 2);
    struct node *last = node;
    for (struct node *next; (next = sole_user(node_result(last))) &&
                            can_fuse(&(struct fusion){{last, next}, 2}) &&
                            match_affine(optimiser, next, node_result(last), &affine);)
        last = next;
    if (last == node) return;

    const float *given =
        is_none(bias) ? NULL : optimiser->engine->floats(bias, &optimiser->scratch);
    for (int i = 0; given && i < channels; i++) affine.shift[i] += given[i] * affine.scale[i];
    node->arguments[1].value =
        insert_call(optimiser, node, "aten::mul.Tensor",
                    VALUES(taps, new_vector(optimiser, affine.scale, channels, rank)));
    node->arguments[2].value = new_vector(optimiser, affine.shift, channels, 1);
    optimiser->engine->bind(node);
    node_result(last)->replacement = output;
    for (; last != node; last = node_input(last, value_is_constant(node_input(last, 0)))->node)
        last->has_effect = false;
}
