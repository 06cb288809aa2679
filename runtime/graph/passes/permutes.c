/* Moves a permute from behind a linear layer to behind the products and sums that follow it, so
 * that the layer can take those in. ConvNeXt's blocks end so. */
#include "runtime/graph/passes/kernels.h"

static struct value *with_view(struct optimiser *optimiser, struct value *value, struct view view) {
    value->view = KEEP(optimiser, view);
    return value;
}

/* The other operand of the step that alone reads the value, if the step keeps its shape; or NULL.
 */
static struct value *operand_beside(struct optimiser *optimiser, const struct value *value) {
    const struct node *step = sole_user(value);
    if (!node_is(step, "mul add") || !is_plain_arithmetic(optimiser, step) || value->is_written ||
        step->writers_before != value->node->writers_before)
        return NULL;
    struct value *other = node_input(step, node_input(step, 0) == value);
    bool fits = was_floats(other, -1) && was_floats(node_result(step), -1) &&
                view_same_shape(node_result(step)->view, value->view);
    return fits ? other : NULL;
}

void sink_permute(struct optimiser *optimiser, struct node *node) {
    if (optimiser->gpu || !node_is(node, "permute") || !was_floats(node_result(node), -1)) return;
    struct value *rows = node_input(node, 0), *result = node_result(node);
    int64_t order[TENSOR_MAX_RANK], inverse[TENSOR_MAX_RANK];
    int rank, inverse_axes[TENSOR_MAX_RANK];
    if (!value_from(rows, "linear") || rows->uses != 1 || !was_floats(rows, -1) ||
        !match_ints(node_input(node, 1), order, TENSOR_MAX_RANK, &rank))
        return;
    for (int i = 0; i < rank; i++) {
        int axis = axis_in(rows->view, order[i]);
        inverse[axis] = inverse_axes[axis] = i;
    }
    struct graph *graph = optimiser->graph;
    struct node *step = NULL;
    for (struct value *other; (other = operand_beside(optimiser, result));
         result = node_result(step)) {
        step = result->user;
        struct view view = *other->view, wide = {.rank = rank};
        for (int i = 0; i < rank; i++) wide.shape[i] = view_length(&view, i - rank);
        for (int i = view.rank; i < rank; i++)
            other =
                insert_call(optimiser, step, "aten::unsqueeze", VALUES(other, graph_int(graph, 0)));
        view_broadcast(&view, &wide);
        other = insert_call(optimiser, step, "aten::permute",
                            VALUES(other, graph_ints(graph, inverse, rank)));
        with_view(optimiser, other, view_permute(&view, inverse_axes));
        const char *name = node_is(step, "mul") ? "aten::mul.Tensor" : "aten::add.Tensor";
        rows = with_view(optimiser, insert_call(optimiser, step, name, VALUES(rows, other)),
                         *rows->view);
    }
    if (step)
        take_result(
            step, insert_call(optimiser, step, "aten::permute", VALUES(rows, node_input(node, 1))));
}
