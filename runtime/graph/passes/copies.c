/* The CPU's kernels for operators that only move floats: a reshape that must copy, a concatenation
 * along any axis, and a roll. */
#include "runtime/graph/passes/kernels.h"

#include <math.h>

/* Whether some strides give the view's elements that other shape, which has as many. */
static bool can_view(const struct view *view, const struct view *other) {
    int64_t count = 1, other_count = 1, next_stride = 0;
    for (int axis = view->rank - 1, other_axis = other->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] == 1) continue;
        while (other_count < count) other_count *= other->shape[other_axis--];
        if (other_count > count && view->strides[axis] != next_stride) return false;
        count *= view->shape[axis];
        next_stride = view->strides[axis] * view->shape[axis];
    }
    return true;
}

/* A map whose channels are two axes, as they are in the middle of a channel shuffle. */
static bool merges_channels(const struct view *from, const struct view *to) {
    int inner = innermost_axis(from);
    return from->rank == 5 && to->rank == 4 && (inner == 1 || inner == 2) &&
           from->shape[0] == to->shape[0] && from->shape[3] == to->shape[2] &&
           from->shape[4] == to->shape[3];
}

/* It declines what needs no copy. */
static bool arrange_copy(struct kernel_call *call) {
    if (can_view(call->inputs, call->results)) return false;
    (merges_channels(call->inputs, call->results) ? view_set_channels_last
                                                  : view_set_dense)(call->results);
    return true;
}

/* Its inputs are the tensor, and then each length. */
static bool shape_reshape(const struct kernel *kernel, struct kernel_call *call) {
    (void)kernel;
    struct view *result = call->results;
    *result = (struct view){SCALAR_FLOAT32, call->input_count - 1};
    if (!is_float_tensor(call->inputs)) return false;
    int64_t left = view_count(call->inputs), *free_length = NULL;
    for (int axis = 0; axis < result->rank; axis++) {
        double length = input_number(&call->inputs[1 + axis]);
        if (length == -1 && !free_length)
            free_length = &result->shape[axis];
        else if (length >= 1 && length <= (double)left && left % (int64_t)length == 0)
            left /= result->shape[axis] = (int64_t)length;
        else
            return false;
    }
    if (free_length) *free_length = left;
    return (free_length || left == 1) && arrange_copy(call);
}

/* Its inputs are the tensor, and the first and last of the axes that become one. */
static bool shape_flatten(const struct kernel *kernel, struct kernel_call *call) {
    (void)kernel;
    const struct view *input = call->inputs;
    int first = axis_in(input, (int64_t)input_number(input + 1)),
        last = axis_in(input, (int64_t)input_number(input + 2));
    if (!is_float_tensor(input) || first < 0 || last < first) return false;
    struct view *result = call->results;
    *result = (struct view){SCALAR_FLOAT32};
    for (int axis = 0; axis < input->rank; axis++)
        if (axis > first && axis <= last)
            result->shape[first] *= input->shape[axis];
        else
            result->shape[result->rank++] = input->shape[axis];
    return arrange_copy(call);
}

static void run_reshape(const struct kernel *kernel, struct kernel_call *call) {
    (void)kernel;
    const struct view *result = call->results;
    struct view to = call->inputs[0];
    view_set_dense(&to);
    if (merges_channels(call->inputs, result))
        for (int axis = 0; axis < 5; axis++)
            to.strides[axis] = axis == 1   ? to.shape[2]
                               : axis == 2 ? 1
                                           : result->strides[axis - !!axis];
    to.data = result->data;
    call->copy(call, call->inputs, &to);
}

static void fuse_reshape(struct optimiser *optimiser, struct node *node) {
    static const struct kernel reshape = {"reshape", shape_reshape, run_reshape};
    static const struct kernel flatten = {"flatten", shape_flatten, run_reshape};
    struct value *input = node_input(node, 0), *shape = node_input(node, 1);
    struct fusion fusion = {{node}, 1};
    if (input->uses == 1 && fusion_add(&fusion, value_from(input, "contiguous clone")))
        input = node_input(input->node, 0);
    if (!was_floats(input, -1) || input->is_written || !view_count(input->view) ||
        can_view(input->view, node_result(node)->view) || !can_fuse(&fusion))
        return;
    if (node_is(node, "flatten")) {
        if (shape->kind == VALUE_INT && node_input(node, 2)->kind == VALUE_INT)
            fuse(optimiser, &fusion, &flatten, VALUES(input, shape, node_input(node, 2)));
    } else if (shape->kind == VALUE_LIST) {
        struct value *arguments[1 + TENSOR_MAX_RANK] = {input};
        for (int i = 0; i < shape->list.count; i++) arguments[1 + i] = shape->list.items[i];
        fuse(optimiser, &fusion, &reshape, arguments, 1 + shape->list.count);
    }
}

struct joining {
    struct kernel kernel;
    int64_t axis;
};

/* Pieces that agree on their innermost axis keep it. */
static bool shape_joining(const struct kernel *kernel, struct kernel_call *call) {
    const struct view *first = call->inputs;
    int axis = axis_in(first, ((const struct joining *)kernel)->axis);
    if (axis < 0) return false;
    struct view *whole = call->results;
    *whole = *first;
    int64_t total = 0;
    bool agree = first->shape[axis] > 1;
    for (const struct view *piece = first; piece < first + call->input_count; piece++) {
        total += whole->shape[axis] = piece->shape[axis];
        agree &= innermost_axis(piece) == innermost_axis(first);
        if (!is_float_tensor(piece) || !view_same_shape(piece, whole)) return false;
    }
    whole->shape[axis] = total;
    view_set_dense(whole);
    if (agree) view_set_order(whole, first);
    return true;
}

static void run_joining(const struct kernel *kernel, struct kernel_call *call) {
    struct view place = call->results[0];
    int axis = axis_in(&place, ((const struct joining *)kernel)->axis);
    for (const struct view *piece = call->inputs; piece < call->inputs + call->input_count;
         piece++) {
        place.shape[axis] = piece->shape[axis];
        call->copy(call, piece, &place);
        place.data = (float *)place.data + piece->shape[axis] * place.strides[axis];
    }
}

static void fuse_joining(struct optimiser *optimiser, struct node *node) {
    const struct value *pieces = node_input(node, 0), *axis = node_input(node, 1);
    struct joining joining = {{"cat", shape_joining, run_joining}, axis->integer};
    if (pieces->kind == VALUE_LIST && pieces->list.count <= KERNEL_MAX_INPUTS &&
        axis->kind == VALUE_INT)
        fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, joining), pieces->list.items,
             pieces->list.count);
}

enum { MAX_ROLLED_AXES = 2 };

struct rolling {
    struct kernel kernel;
    int count;
    int64_t shifts[MAX_ROLLED_AXES], axes[MAX_ROLLED_AXES];
};

static bool shape_roll(const struct kernel *kernel, struct kernel_call *call) {
    const struct rolling *roll = (const struct rolling *)kernel;
    int first = axis_in(call->inputs, roll->axes[0]),
        last = axis_in(call->inputs, roll->axes[roll->count - 1]);
    call->results[0] = call->inputs[0];
    view_set_order(call->results, call->inputs);
    return is_float_tensor(call->inputs) && first >= 0 && last >= 0 &&
           (roll->count == 1 || first != last);
}

static void roll_from(const struct rolling *roll, int index, struct kernel_call *call,
                      struct view from, struct view to) {
    if (index == roll->count || index == MAX_ROLLED_AXES) {
        call->copy(call, &from, &to);
        return;
    }
    int axis = axis_in(&from, roll->axes[index]);
    int64_t length = from.shape[axis], shift = (roll->shifts[index] % length + length) % length;
    int64_t rest = length - shift;
    roll_from(roll, index + 1, call, view_narrowed(from, axis, 0, rest),
              view_narrowed(to, axis, shift, rest));
    if (shift)
        roll_from(roll, index + 1, call, view_narrowed(from, axis, rest, shift),
                  view_narrowed(to, axis, 0, shift));
}

static void run_roll(const struct kernel *kernel, struct kernel_call *call) {
    roll_from((const struct rolling *)kernel, 0, call, call->inputs[0], call->results[0]);
}

static void fuse_roll(struct optimiser *optimiser, struct node *node) {
    struct rolling roll = {{"roll", shape_roll, run_roll}};
    int shifts;
    if (match_ints(node_input(node, 1), roll.shifts, MAX_ROLLED_AXES, &shifts) &&
        match_ints(node_input(node, 2), roll.axes, MAX_ROLLED_AXES, &roll.count) && shifts &&
        shifts == roll.count)
        fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, roll),
             VALUES(node_input(node, 0)));
}

void fuse_copy(struct optimiser *optimiser, struct node *node) {
    if (!node_is(node, "reshape flatten cat concat concatenate roll") || node->follows_sizes ||
        !was_floats(node_result(node), -1) || node_result(node)->is_written)
        return;
    (node_is(node, "reshape flatten") ? fuse_reshape
     : node_is(node, "roll")          ? fuse_roll
                                      : fuse_joining)(optimiser, node);
}
