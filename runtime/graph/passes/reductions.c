/* The CPU's kernel for sums, means, lengths and maxima along axes. libtorch's are many times slower
 * where channels are last. */
#include "runtime/cpu/reduction.h"

#include "runtime/graph/passes/kernels.h"

#include <string.h>

struct reduction_kernel {
    struct kernel kernel;
    enum tier tier;
    enum reduction_kind kind;
    int64_t axes[TENSOR_MAX_RANK];
    int count;
    bool keeps_axes;
};

/* The input without the axes that are reduced, and the one line that those make together. False if
 * they make none. */
static bool find_lines(const struct reduction_kernel *own, const struct view *input,
                       struct view *starts, struct reduction *reduction) {
    unsigned reduced = 0;
    for (int i = 0; i < own->count; i++) {
        int axis = axis_in(input, own->axes[i]);
        if (axis < 0 || reduced >> axis & 1) return false;
        reduced |= 1U << axis;
    }
    struct view line = *input;
    *starts = (struct view){SCALAR_FLOAT32};
    for (int axis = 0; axis < input->rank; axis++) {
        bool is_reduced = reduced >> axis & 1;
        if (!is_reduced) line.shape[axis] = 1;
        if (is_reduced && !own->keeps_axes) continue;
        starts->shape[starts->rank] = is_reduced ? 1 : input->shape[axis];
        starts->strides[starts->rank++] = input->strides[axis];
    }
    int inner = innermost_axis(&line);
    reduction->length = view_count(&line);
    reduction->step = inner < 0 ? 0 : line.strides[inner];
    struct view packed = line;
    view_set_order(&packed, &line);
    for (int axis = 0; axis < line.rank; axis++)
        if (line.shape[axis] > 1 && line.strides[axis] != packed.strides[axis] * reduction->step)
            return false;
    return true;
}

static bool shape_reduction(const struct kernel *kernel, struct kernel_call *call) {
    struct view starts;
    if (!is_float_tensor(call->inputs) ||
        !find_lines((const struct reduction_kernel *)kernel, call->inputs, &starts,
                    &(struct reduction){0}))
        return false;
    call->results[0] = starts;
    view_set_order(call->results, &starts);
    return true;
}

static void run_reduction(const struct kernel *kernel, struct kernel_call *call) {
    const struct reduction_kernel *own = (const struct reduction_kernel *)kernel;
    const struct view *output = call->results;
    struct view starts;
    struct reduction reduction = {own->tier,          own->kind,      .rank = output->rank,
                                  output->shape,      starts.strides, output->strides,
                                  call->inputs->data, output->data,   call->team};
    find_lines(own, call->inputs, &starts, &reduction);
    reduction_run(&reduction);
}

void fuse_reduction(struct optimiser *optimiser, struct node *node) {
    bool is_length = node_is(node, "norm linalg_vector_norm");
    if ((!is_length && !node_is(node, "sum mean amax")) || node->follows_sizes ||
        !was_floats(node_result(node), -1))
        return;
    struct reduction_kernel kernel = {
        {strrchr(node->name, ':') + 1, shape_reduction, run_reduction},
        optimiser->tuning->tier,
        is_length               ? REDUCE_L2
        : node_is(node, "sum")  ? REDUCE_SUM
        : node_is(node, "mean") ? REDUCE_MEAN
                                : REDUCE_MAXIMUM};
    const struct value *keeps = node_argument(node, "keepdim"),
                       *type = node_argument(node, "dtype");
    if (!match_ints(node_argument(node, "dim"), kernel.axes, TENSOR_MAX_RANK, &kernel.count) ||
        !kernel.count || keeps->kind != VALUE_BOOL || (type && !is_none(type)) ||
        (is_length && constant_number(optimiser, node_input(node, 1)) != 2))
        return;
    kernel.keeps_axes = keeps->integer;
    fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, kernel),
         VALUES(node_input(node, 0)));
}
