/* The CPU's kernel for padding that no layer has taken in: constant, reflected or repeated. */
#include "runtime/graph/passes/kernels.h"

#include <string.h>

enum padding_mode { PAD_CONSTANT, PAD_REFLECT, PAD_REPLICATE, PAD_MODE_COUNT };
enum { INPUT, FILL, PADS }; /* before and after each axis, from the last back */

struct padding {
    struct kernel kernel;
    enum padding_mode mode;
};

static bool shape_padding(const struct kernel *kernel, struct kernel_call *call) {
    enum padding_mode mode = ((const struct padding *)kernel)->mode;
    const struct view *input = &call->inputs[INPUT];
    int pads = call->input_count - PADS, others = input->rank - pads / 2;
    if (!is_float_tensor(input) || others < 0 ||
        (mode != PAD_CONSTANT && (pads != 4 || others < 1 || others > 2)))
        return false;
    struct view *result = call->results;
    *result = *input;
    double count = (double)view_count(input);
    for (int i = 0; i < pads; i++) {
        int axis = input->rank - 1 - i / 2;
        double pad = input_number(&call->inputs[PADS + i]);
        if (!(pad >= 0 && pad < (mode == PAD_REFLECT ? (double)input->shape[axis] : UINT16_MAX)))
            return false;
        count *= 1 + pad / (double)result->shape[axis];
        result->shape[axis] += (int64_t)pad;
    }
    if (count > INT32_MAX) return false;
    view_set_order(result, input);
    return true;
}

/* `filled` grows by one border at a time. The direction is -1 before the axis, and 1 after it. */
static void add_border(enum padding_mode mode, struct kernel_call *call, struct view *filled,
                       int axis, int direction, int64_t length) {
    float fill = call->inputs[FILL].data ? (float)input_number(&call->inputs[FILL]) : 0;
    int64_t stride = filled->strides[axis];
    struct view edge =
        view_narrowed(*filled, axis, direction < 0 ? 0 : filled->shape[axis] - 1, length);
    struct view to = view_narrowed(edge, axis, direction < 0 ? -length : 1, length), from = edge;
    if (mode == PAD_REFLECT) from = view_narrowed(edge, axis, direction < 0 ? length : -1, length);
    from.strides[axis] = mode == PAD_REFLECT ? -stride : 0;
    if (mode == PAD_CONSTANT) {
        from.data = &fill;
        memset(from.strides, 0, sizeof from.strides);
    }
    call->copy(call, &from, &to);
    *filled =
        view_narrowed(*filled, axis, direction < 0 ? -length : 0, filled->shape[axis] + length);
}

static void run_padding(const struct kernel *kernel, struct kernel_call *call) {
    const struct view *input = &call->inputs[INPUT], *pads = &call->inputs[PADS];
    struct view filled = call->results[0];
    int count = call->input_count - PADS;
    for (int i = 0, axis = input->rank - 1; i < count; i += 2, axis--)
        filled = view_narrowed(filled, axis, (int64_t)input_number(&pads[i]), input->shape[axis]);
    call->copy(call, input, &filled);
    for (int i = 0; i < count; i++) {
        int64_t length = (int64_t)input_number(&pads[i]);
        if (length)
            add_border(((const struct padding *)kernel)->mode, call, &filled,
                       input->rank - 1 - i / 2, i % 2 ? 1 : -1, length);
    }
}

static enum padding_mode mode_of(const struct node *node) {
    static const char *const words[] = {"constant", "reflect", "replicate"};
    static const char *const names[] = {"constant_pad_nd", "reflection_pad2d", "replication_pad2d"};
    const struct value *word = node_is(node, "pad") ? node_argument(node, "mode") : NULL;
    enum padding_mode mode = 0;
    while (mode < PAD_MODE_COUNT && !node_is(node, names[mode]) &&
           !(word && word->kind == VALUE_STRING && strcmp(word->text, words[mode]) == 0))
        mode++;
    return mode;
}

void fuse_pad(struct optimiser *optimiser, struct node *node) {
    struct padding padding = {{"pad", shape_padding, run_padding}, mode_of(node)};
    if (padding.mode == PAD_MODE_COUNT || node->follows_sizes || !was_floats(node_result(node), -1))
        return;
    struct value *input = node_input(node, 0), *fill = node_argument(node, "value");
    const struct values *pads = &node_input(node, 1)->list;
    if (!pads->count || pads->count % 2 || pads->count > 2 * node_result(node)->view->rank) return;
    struct value *inputs[PADS + 2 * TENSOR_MAX_RANK] = {input,
                                                        fill ? fill : graph_none(optimiser->graph)};
    bool is_idle = !input->is_written && !node_result(node)->is_written;
    for (int i = 0; i < pads->count; i++) is_idle &= is_int(inputs[PADS + i] = pads->items[i], 0);
    if (is_idle)
        node_result(node)->replacement = input;
    else
        fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, padding), inputs,
             PADS + pads->count);
}
