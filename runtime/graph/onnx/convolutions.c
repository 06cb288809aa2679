/* Convolutions, plain, transposed and deformable, and Col2Im. */
#include "runtime/graph/onnx/reader.h"

#define PER_AXIS(integers) INTS(integers, window.axes)

static const int64_t no_padding[MAX_SPATIAL_AXES];

static struct operand *convolved(struct reader *reader, const struct window *window) {
    const struct operand *x = reader->inputs[0];
    struct operand *result = new_operand(reader, x->type, window->axes + 2, NULL);
    result->lengths[0] = known_length(x, 0);
    result->lengths[1] = known_length(reader->inputs[1], 0);
    for (int i = 0; i < window->axes; i++)
        result->lengths[2 + i] = window_places(reader, window, i, known_length(x, 2 + i), false);
    return result;
}

/* The input, with any padding that libtorch's operators cannot add. They get the rest. */
static struct value *padded_input(struct reader *reader, const struct window *window,
                                  struct value **rest) {
    bool is_symmetric = window_is_symmetric(window);
    *rest = is_symmetric ? graph_list(reader->graph, window->before, window->axes)
                         : INTS(no_padding, window->axes);
    return is_symmetric ? INPUT(0) : window_pad(reader, window, INPUT(0), INT(0));
}

static struct operand *convolution(struct reader *reader) {
    static const char *const names[] = {"aten::conv1d", "aten::conv2d", "aten::conv3d"};
    struct window window = read_window(reader, reader->inputs[1]);
    window_fit(reader, &window, reader->inputs[0]);
    struct operand *result = convolved(reader, &window);
    struct value *padding, *x = padded_input(reader, &window, &padding);
    result->tensor =
        EMIT(names[window.axes - 1], x, INPUT(1), INPUT(2), PER_AXIS(window.strides), padding,
             PER_AXIS(window.dilations), INT(int_attribute(reader, "group", 1)));
    return result;
}

/* The length before any is cropped as padding. */
static struct value *spread_length(struct reader *reader, const struct window *window, int axis,
                                   struct value *length, int64_t extra) {
    int64_t stride = window->strides[axis];
    return int_add(reader, int_mul(reader, length, INT(stride)),
                   INT(window_span(window, axis) + extra - stride));
}

static void fit_transposed(struct reader *reader, struct window *window, const int64_t extra[]) {
    int64_t wanted[MAX_SPATIAL_AXES];
    ints_attribute(reader, "output_shape", wanted, window->axes, 0);
    bool is_given = ATTRIBUTE("output_shape", INTS);
    if (!is_given && window->auto_pad != PAD_SAME_UPPER && window->auto_pad != PAD_SAME_LOWER)
        return;
    for (int i = 0; i < window->axes; i++) {
        struct value *length = is_given ? length_of(reader, reader->inputs[0], 2 + i) : INT(0);
        struct value *total =
            int_sub(reader, spread_length(reader, window, i, length, extra[i]), INT(wanted[i]));
        window_share_padding(reader, window, i, int_max(reader, total, INT(0)));
        window->after[i] = int_add(reader, window->after[i], int_min(reader, total, INT(0)));
    }
}

static struct operand *transposed_convolution(struct reader *reader) {
    static const char *const names[] = {"aten::conv_transpose1d", "aten::conv_transpose2d.input",
                                        "aten::conv_transpose3d.input"};
    const struct operand *x = reader->inputs[0];
    struct window window = read_window(reader, reader->inputs[1]);
    int64_t extra[MAX_SPATIAL_AXES];
    ints_attribute(reader, "output_padding", extra, window.axes, 0);
    fit_transposed(reader, &window, extra);
    struct value *groups = INT(int_attribute(reader, "group", 1));
    struct operand *result = new_operand(reader, x->type, window.axes + 2, NULL);
    result->lengths[0] = known_length(x, 0);
    result->lengths[1] = int_mul(reader, known_length(reader->inputs[1], 1), groups);
    for (int i = 0; i < window.axes; i++)
        result->lengths[2 + i] =
            int_sub(reader, spread_length(reader, &window, i, known_length(x, 2 + i), extra[i]),
                    int_add(reader, window.before[i], window.after[i]));

    bool is_direct = window_is_symmetric(&window);
    result->tensor = EMIT(names[window.axes - 1], INPUT(0), INPUT(1), is_direct ? INPUT(2) : NONE,
                          PER_AXIS(window.strides),
                          is_direct ? graph_list(reader->graph, window.before, window.axes)
                                    : PER_AXIS(no_padding),
                          PER_AXIS(extra), groups, PER_AXIS(window.dilations));
    if (is_direct) return result;
    for (int i = 0; i < window.axes; i++) {
        window.before[i] = int_sub(reader, INT(0), window.before[i]);
        window.after[i] = int_sub(reader, INT(0), window.after[i]);
    }
    result->tensor = window_pad(reader, &window, result->tensor, INT(0));
    if (reader->inputs[2]) {
        struct value *shape = INTS(((int64_t[]){-1, 1, 1, 1}), window.axes + 1);
        result->tensor =
            EMIT("aten::add.Tensor", result->tensor, EMIT("aten::reshape", INPUT(2), shape));
    }
    return result;
}

static struct operand *deformable_convolution(struct reader *reader) {
    struct window window = read_window(reader, reader->inputs[1]);
    if (window.axes != 2) refuse_node(reader, "must have a kernel of 2 axes");
    struct operand *result = convolved(reader, &window);
    struct value *padding, *x = padded_input(reader, &window, &padding);
    result->tensor =
        EMIT("saccade::deform_conv2d", x, INPUT(1), INPUT(2), INPUT(4), INPUT(3),
             PER_AXIS(window.strides), padding, PER_AXIS(window.dilations),
             INT(int_attribute(reader, "group", 1)), INT(int_attribute(reader, "offset_group", 1)));
    return result;
}

static struct operand *columns_to_image(struct reader *reader) {
    struct value *size = int_list_of(reader, reader->inputs[1]);
    if (size->list.count != 2) refuse_node(reader, "must give an image of 2 axes");
    int64_t strides[2], dilations[2], pads[4];
    ints_attribute(reader, "strides", strides, 2, 1);
    ints_attribute(reader, "dilations", dilations, 2, 1);
    ints_attribute(reader, "pads", pads, 4, 0);
    struct operand *result = new_operand(reader, reader->inputs[0]->type, 4, NULL);
    struct value *padded[2];
    for (int i = 0; i < 2; i++) {
        result->lengths[2 + i] = size->list.items[i];
        padded[i] = int_add(reader, size->list.items[i], INT(pads[i] + pads[2 + i]));
    }
    result->lengths[0] = known_length(reader->inputs[0], 0);
    result->tensor = EMIT("aten::col2im", INPUT(0), LIST(padded[0], padded[1]),
                          int_list_of(reader, reader->inputs[2]), INTS(dilations, 2),
                          INTS(no_padding, 2), INTS(strides, 2));
    for (int i = 0; i < 2; i++)
        result->tensor =
            EMIT("aten::narrow", result->tensor, INT(2 + i), INT(pads[i]), size->list.items[i]);
    return result;
}

const struct onnx_operator onnx_convolutions[] = {
    {"Conv", convolution, 2, NULL, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", transposed_convolution, 2, NULL,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"DeformConv", deformable_convolution, 3, NULL,
     "dilations group kernel_shape offset_group pads strides"},
    {"Col2Im", columns_to_image, 3, NULL, "dilations pads strides"},
    {0},
};
