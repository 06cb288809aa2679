/* The window that a convolution or a pool slides over its input. */
#include "runtime/graph/onnx/reader.h"

struct window read_window(struct reader *reader, const struct operand *weights) {
    const Onnx__AttributeProto *kernel = ATTRIBUTE("kernel_shape", INTS);
    int64_t axes = kernel ? (int64_t)kernel->n_ints : weights ? rank_of(reader, weights) - 2 : 0;
    if (axes < 1 || axes > MAX_SPATIAL_AXES)
        refuse_node(reader, "must have a kernel of 1 to %d axes", MAX_SPATIAL_AXES);
    int rank = reader->inputs[0]->rank;
    if (rank != UNKNOWN_RANK && rank != axes + 2)
        refuse_node(reader, "has an input of %d axes for a kernel of %d", rank, (int)axes);
    struct window window = {(int)axes};
    int64_t pads[2 * MAX_SPATIAL_AXES];
    ints_attribute(reader, "kernel_shape", window.kernel, window.axes, 1);
    ints_attribute(reader, "strides", window.strides, window.axes, 1);
    ints_attribute(reader, "dilations", window.dilations, window.axes, 1);
    ints_attribute(reader, "pads", pads, 2 * window.axes, 0);
    window.auto_pad = choice_attribute(reader, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
    for (int i = 0; i < window.axes; i++) {
        int64_t own = weights ? fixed_length(weights, 2 + i) : UNKNOWN;
        if (!kernel) window.kernel[i] = own;
        if (window.kernel[i] < 1 || window.kernel[i] > UINT16_MAX ||
            (own != UNKNOWN && own != window.kernel[i]))
            refuse_node(reader, "has a kernel_shape that is missing, wrong or too large");
        window.before[i] = INT(window.auto_pad ? 0 : pads[i]);
        window.after[i] = INT(window.auto_pad ? 0 : pads[window.axes + i]);
    }
    return window;
}

int64_t window_span(const struct window *window, int axis) {
    return (window->kernel[axis] - 1) * window->dilations[axis] + 1;
}

void window_share_padding(struct reader *reader, struct window *window, int axis,
                          struct value *total) {
    struct value *less = int_div(reader, total, INT(2)), *more = int_sub(reader, total, less);
    window->before[axis] = window->auto_pad == PAD_SAME_UPPER ? less : more;
    window->after[axis] = window->auto_pad == PAD_SAME_UPPER ? more : less;
}

void window_fit(struct reader *reader, struct window *window, const struct operand *x) {
    if (window->auto_pad != PAD_SAME_UPPER && window->auto_pad != PAD_SAME_LOWER) return;
    for (int i = 0; i < window->axes; i++) {
        struct value *stride = INT(window->strides[i]);
        struct value *last = int_sub(reader, length_of(reader, x, 2 + i), INT(1));
        struct value *beyond =
            int_sub(reader, last, int_mul(reader, int_div(reader, last, stride), stride));
        struct value *total = int_sub(reader, INT(window_span(window, i) - 1), beyond);
        window_share_padding(reader, window, i, int_max(reader, total, INT(0)));
    }
}

bool window_is_symmetric(const struct window *window) {
    for (int i = 0; i < window->axes; i++)
        if (window->before[i]->kind != VALUE_INT || window->before[i]->integer < 0 ||
            !is_same_int(window->before[i], window->after[i]))
            return false;
    return true;
}

struct value *window_places(struct reader *reader, const struct window *window, int axis,
                            struct value *length, bool rounds_up) {
    int64_t stride = window->strides[axis];
    struct value *padding = int_add(reader, window->before[axis], window->after[axis]);
    struct value *slack = INT(stride + (rounds_up ? stride - 1 : 0) - window_span(window, axis));
    struct value *places =
        int_div(reader, int_add(reader, length, int_add(reader, padding, slack)), INT(stride));
    if (!rounds_up) return places;
    /* None may start in the padding at the end. */
    struct value *starts =
        int_add(reader, int_add(reader, length, window->before[axis]), INT(stride - 1));
    return int_min(reader, places, int_div(reader, starts, INT(stride)));
}

struct value *window_pad(struct reader *reader, const struct window *window, struct value *x,
                         struct value *fill) {
    struct value *pads[2 * MAX_SPATIAL_AXES];
    int count = 0;
    for (int i = window->axes - 1; i >= 0; i--) {
        pads[count++] = window->before[i];
        pads[count++] = window->after[i];
    }
    return EMIT("aten::constant_pad_nd", x, graph_list(reader->graph, pads, count), fill);
}
