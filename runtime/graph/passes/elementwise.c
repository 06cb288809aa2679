/* The CPU's kernel for arithmetic, batch norm and activations that no layer has taken in. */
#include "runtime/cpu/elementwise.h"

#include "runtime/graph/passes/kernels.h"

#include <string.h>

enum { MAX_OPERANDS = 3 };

struct arithmetic_kernel {
    struct kernel kernel;
    enum tier tier;
    enum arithmetic arithmetic;
    struct conv_activation activation;
    int rank; /* that constants for each channel were shaped for; 0 if any will do */
};

/* Widens the shape to hold the operand, if it can be. */
static void widen(struct view *shape, const struct view *operand) {
    struct view wide = {SCALAR_FLOAT32, operand->rank > shape->rank ? operand->rank : shape->rank};
    for (int axis = -wide.rank; axis < 0; axis++) {
        int64_t length = view_length(shape, axis);
        wide.shape[wide.rank + axis] = length == 1 ? view_length(operand, axis) : length;
    }
    *shape = wide;
}

static bool shape_arithmetic(const struct kernel *kernel, struct kernel_call *call) {
    const struct arithmetic_kernel *own = (const struct arithmetic_kernel *)kernel;
    const struct view *inputs = call->inputs, *largest = inputs;
    struct view *result = call->results;
    *result = (struct view){SCALAR_FLOAT32};
    for (int i = 0; i < call->input_count; i++) {
        widen(result, &inputs[i]);
        if (view_count(&inputs[i]) > view_count(largest)) largest = &inputs[i];
    }
    double count = 1;
    for (int axis = 0; axis < result->rank; axis++) count *= (double)result->shape[axis];
    /* Without axes, a float64 would decide the result's type. */
    if (!result->rank || count > INT32_MAX ||
        (own->rank &&
         (inputs->rank != own->rank || !view_same_shape(inputs, result) ||
          (inputs->shape[1] != view_count(&inputs[1]) && own->arithmetic != ARITHMETIC_PRELU))))
        return false;
    for (int i = 0; i < call->input_count; i++) {
        struct view operand = inputs[i];
        if (!operand.data || !view_broadcast(&operand, result)) return false;
        if (&inputs[i] == largest) view_set_order(result, &operand);
    }
    return true;
}

/* With the result's shape, and floats that are adjacent or the same where the result's are
 * adjacent. */
static struct view take_operand(struct kernel_call *call, struct view operand, float *number) {
    const struct view *result = call->results;
    if (!is_float_tensor(&operand)) {
        *number = (float)input_number(&operand);
        operand.data = number;
    }
    view_broadcast(&operand, result);
    int inner = innermost_axis(result);
    if (inner < 0 || operand.strides[inner] <= 1) return operand;
    for (int axis = 0; axis < operand.rank; axis++)
        if (!operand.strides[axis]) operand.shape[axis] = 1;
    struct view copy = operand;
    view_set_order(&copy, result);
    copy.data = call->scratch(call, view_count(&copy) * sizeof(float));
    call->copy(call, &operand, &copy);
    view_broadcast(&copy, result);
    return copy;
}

static void run_arithmetic(const struct kernel *kernel, struct kernel_call *call) {
    const struct arithmetic_kernel *own = (const struct arithmetic_kernel *)kernel;
    const struct view *result = call->results;
    struct elementwise run = {own->tier,
                              own->arithmetic,
                              own->activation,
                              result->rank,
                              result->shape,
                              .output = result->data,
                              .output_strides = result->strides,
                              .team = call->team};
    struct view operands[MAX_OPERANDS];
    float numbers[MAX_OPERANDS];
    for (int i = 0; i < call->input_count; i++) {
        operands[i] = take_operand(call, call->inputs[i], &numbers[i]);
        run.inputs[i] = operands[i].data;
        run.input_strides[i] = operands[i].strides;
    }
    elementwise_run(&run);
}

/* The engine takes a constant in when a node that reads it is bound. */
static struct value *channel_constant(struct optimiser *optimiser, struct node *before,
                                      const struct affine *affine, const double values[]) {
    struct view view = {SCALAR_FLOAT32, affine->axes_after + 1};
    for (int axis = 0; axis < view.rank; axis++) view.shape[axis] = axis ? 1 : affine->channels;
    view_set_dense(&view);
    view.data = (float *)keep_floats(optimiser, values, affine->channels);
    return insert_call(optimiser, before, "aten::alias",
                       VALUES(graph_tensor(optimiser->graph, &view)));
}

/* Each of these gives the number of operands, or 0 if the node is not of its kind. */
static int match_batch_norm(struct optimiser *optimiser, struct fusion *fusion,
                            struct arithmetic_kernel *kernel, struct value *operands[]) {
    const struct view *x = operands[0]->view;
    if (!strstr(fusion->nodes[0]->name, "batch_norm") || !x || x->rank < 2 ||
        x->shape[1] > INT32_MAX)
        return 0;
    struct affine affine = affine_identity(optimiser, (int)x->shape[1], x->rank - 2);
    if (!match_affine(optimiser, fusion->nodes[0], operands[0], &affine)) return 0;
    absorb_affine(optimiser, fusion, &affine);
    kernel->kernel.name = "batch_norm";
    kernel->arithmetic = ARITHMETIC_MULTIPLY_ADD;
    kernel->rank = x->rank;
    operands[1] = channel_constant(optimiser, fusion->nodes[0], &affine, affine.scale);
    operands[2] = channel_constant(optimiser, fusion->nodes[0], &affine, affine.shift);
    return 3;
}

static int match_prelu(struct optimiser *optimiser, struct node *node,
                       struct arithmetic_kernel *kernel, struct value *operands[]) {
    const struct view *x = operands[0]->view;
    if (!node_is(node, "prelu") || !x || x->rank < 2 || !is_weight(node_input(node, 1))) return 0;
    int slopes = (int)view_count(node_input(node, 1)->view);
    struct affine affine = affine_identity(optimiser, slopes, x->rank - 2);
    bool is_given;
    if (!read_channels(optimiser, node_input(node, 1), slopes, affine.scale, &is_given)) return 0;
    kernel->arithmetic = ARITHMETIC_PRELU;
    kernel->rank = x->rank;
    operands[1] = channel_constant(optimiser, node, &affine, affine.scale);
    return 2;
}

static bool is_operand(const struct value *value) {
    return !value->view || value->view->type == SCALAR_FLOAT32 || value->view->rank == 0;
}

static int match_binary(struct optimiser *optimiser, struct fusion *fusion,
                        struct arithmetic_kernel *kernel, struct value *operands[]) {
    const struct node *node = fusion->nodes[0];
    if (node_is(node, "addcmul") && constant_number(optimiser, node_argument(node, "value")) == 1) {
        for (int i = 0; i < 3; i++) operands[i] = node_input(node, (i + 1) % 3);
        kernel->arithmetic = ARITHMETIC_MULTIPLY_ADD;
        return 3;
    }
    if (!is_plain_arithmetic(optimiser, node)) return 0;
    operands[1] = node_input(node, 1);
    if (!is_operand(operands[0]) || !is_operand(operands[1])) return 0;
    kernel->arithmetic = node_is(node, "add")   ? ARITHMETIC_ADD
                         : node_is(node, "sub") ? ARITHMETIC_SUBTRACT
                         : node_is(node, "mul") ? ARITHMETIC_MULTIPLY
                                                : ARITHMETIC_DIVIDE;
    struct node *sum = sole_user(node_result(node));
    /* The product must be a tensor of floats in its own right. */
    if (!node_is(node, "mul") || !node_is(sum, "add") || !is_plain_arithmetic(optimiser, sum) ||
        !was_floats(node_result(sum), -1) ||
        !can_fuse(&(struct fusion){{fusion->nodes[0], sum}, 2}))
        return 2;
    operands[2] = node_input(sum, node_input(sum, 0) == node_result(node));
    if (!is_operand(operands[2])) return 2;
    fusion_add(fusion, sum);
    kernel->arithmetic = ARITHMETIC_MULTIPLY_ADD;
    return 3;
}

void fuse_elementwise(struct optimiser *optimiser, struct node *node) {
    struct fusion fusion = {{node}, 1};
    if (node->kernel || node->follows_sizes || !node->results.count || !node->argument_count ||
        !was_floats(node_result(node), -1) || !node_result(node)->view->rank || !can_fuse(&fusion))
        return;
    struct arithmetic_kernel kernel = {
        {strrchr(node->name, ':') + 1, shape_arithmetic, run_arithmetic}, optimiser->tuning->tier};
    kernel.kernel.has_strided_result = view_pixel_stride(node_result(node)->view) > 1;
    struct value *operands[MAX_OPERANDS] = {node_input(node, 0)};
    int count = match_batch_norm(optimiser, &fusion, &kernel, operands);
    if (!count) count = match_prelu(optimiser, node, &kernel, operands);
    if (!count) count = match_binary(optimiser, &fusion, &kernel, operands);
    if (count)
        kernel.activation = absorb_activation(optimiser, &fusion);
    else
        count =
            was_floats(operands[0], -1) && match_activation(optimiser, node, &kernel.activation);
    if (count) fuse(optimiser, &fusion, KEEP(optimiser, kernel), operands, count);
}
