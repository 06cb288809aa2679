/* Operators that cut a tensor, join several or pad one. */
#include "runtime/graph/onnx/reader.h"

struct operand *part_of(struct reader *reader, const struct operand *x, int64_t axis,
                        struct value *length, struct value *tensor) {
    struct operand *part = operand_like(reader, x, tensor);
    if (x->rank != UNKNOWN_RANK) part->lengths[AXIS_OF(x, axis)] = length;
    return part;
}

static int64_t clamped_index(int64_t index, int64_t length, int64_t least, int64_t most) {
    if (index < 0) index += length;
    return index > most ? most : index < least ? least : index;
}

/* `first` and the count are within the axis. */
static struct operand *slice_items(struct reader *reader, const struct operand *x, int axis,
                                   int64_t first, int64_t count, int64_t step) {
    struct operand *result = part_of(reader, x, axis, INT(count), NULL);
    struct view layout = layout_of(x);
    int64_t offset = fixed_count(result) ? first * layout.strides[axis] : 0;
    if (count > 1) layout.strides[axis] *= step;
    take_items(reader, result, x->items + offset, layout.strides);
    return result;
}

static struct operand *slice_axis(struct reader *reader, struct operand *x, int64_t axis,
                                  struct value *start, struct value *end, int64_t step) {
    if (!step || step == INT64_MIN) refuse_node(reader, "has a step that is out of range");
    if (x->rank != UNKNOWN_RANK) axis = AXIS_OF(x, axis);
    int64_t length = fixed_length(x, axis), stride = step < 0 ? -step : step;
    bool are_fixed = start->kind == VALUE_INT && end->kind == VALUE_INT;
    if (step == 1 && is_constant_int(start, 0) &&
        (is_constant_int(end, INT64_MAX) || is_same_int(end, known_length(x, axis))))
        return x;
    struct value *count = NULL;
    if (are_fixed && length != UNKNOWN) {
        int64_t least = step < 0 ? -1 : 0, most = length + least;
        int64_t first = clamped_index(start->integer, length, least, most);
        int64_t span =
            (clamped_index(end->integer, length, least, most) - first) * (step < 0 ? -1 : 1);
        count = INT(span > 0 ? (span - 1) / stride + 1 : 0);
        if (x->items) return slice_items(reader, x, (int)axis, first, count->integer, step);
    }
    struct value *y = tensor_of(reader, x);
    if (step < 0) {
        y = EMIT("aten::flip", y, LIST(INT(axis)));
        start = int_sub(reader, INT(-1), start);
        end = int_sub(reader, INT(-1), end);
    }
    /* libtorch multiplies a step by a stride. */
    if (stride > INT32_MAX) stride = INT32_MAX;
    struct operand *result = part_of(
        reader, x, axis, count, EMIT("aten::slice.Tensor", y, INT(axis), start, end, INT(stride)));
    result->may_be_empty = x->may_be_empty || is_from_tensor(start) || is_from_tensor(end);
    return result;
}

static struct operand *slice(struct reader *reader) {
    struct value *starts = int_list_of(reader, reader->inputs[1]);
    struct value *ends = int_list_of(reader, reader->inputs[2]);
    int64_t axes[TENSOR_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7},
            steps[TENSOR_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    int count = starts->list.count;
    if (starts->kind != VALUE_LIST || count > TENSOR_MAX_RANK || ends->list.count != count ||
        (reader->inputs[3] && constant_ints(reader, reader->inputs[3], "axes", axes) != count) ||
        (reader->inputs[4] && constant_ints(reader, reader->inputs[4], "steps", steps) != count))
        refuse_node(reader, "needs lists of one length, which the file settles");
    struct operand *x = reader->inputs[0];
    for (int i = 0; i < count; i++)
        x = slice_axis(reader, x, axes[i], starts->list.items[i], ends->list.items[i], steps[i]);
    return x;
}

static struct operand *split(struct reader *reader) {
    struct operand *x = reader->inputs[0];
    int64_t axis = int_attribute(reader, "axis", 0);
    int count = reader->output_count;
    struct value *sizes;
    if (reader->inputs[1]) {
        sizes = int_list_of(reader, reader->inputs[1]);
    } else {
        struct value *rest = length_of(reader, x, axis), **each = NEW(struct value *, count);
        struct value *most = int_div(reader, int_add(reader, rest, INT(count - 1)), INT(count));
        for (int i = 0; i < count; i++) {
            each[i] = int_min(reader, most, rest);
            rest = int_sub(reader, rest, each[i]);
        }
        sizes = graph_list(reader->graph, each, count);
    }
    if (sizes->kind == VALUE_LIST && sizes->list.count != count)
        refuse_node(reader, "needs a length for each output");
    if (x->items && sizes->kind == VALUE_LIST) {
        struct value *start = INT(0);
        for (int i = 0; i < count; i++) {
            struct value *end = int_add(reader, start, sizes->list.items[i]);
            reader->outputs[i] = slice_axis(reader, x, axis, start, end, 1);
            start = end;
        }
        return reader->outputs[0];
    }
    struct value **parts = EMIT_MANY(count, "prim::ListUnpack",
                                     EMIT("aten::split_with_sizes", INPUT(0), sizes, INT(axis)));
    for (int i = 0; i < count; i++)
        reader->outputs[i] =
            part_of(reader, x, axis, sizes->list.count ? sizes->list.items[i] : NULL, parts[i]);
    return reader->outputs[0];
}

static bool join_items(struct reader *reader, struct operand *result, struct operand *const parts[],
                       int count, int axis) {
    if (!is_small(result)) return false;
    int64_t rows = 1;
    for (int i = 0; i < axis; i++) rows *= fixed_length(result, i);
    for (int i = 0; i < count; i++) {
        if (!parts[i]->items || parts[i]->type != result->type || parts[i]->rank != result->rank)
            return false;
        for (int other = 0; other < result->rank; other++)
            if (other != axis && !is_same_int(parts[i]->lengths[other], result->lengths[other]))
                return false;
    }
    struct value **to = result->items = NEW(struct value *, fixed_count(result));
    for (int64_t row = 0; fixed_count(result) && row < rows; row++)
        for (int i = 0; i < count; i++)
            for (int64_t width = fixed_count(parts[i]) / rows, k = 0; k < width; k++)
                *to++ = parts[i]->items[row * width + k];
    return true;
}

struct operand *concatenate(struct reader *reader, struct operand *const parts[], int count,
                            int64_t axis) {
    if (count == 1) return parts[0];
    struct operand *result = new_operand(reader, parts[0]->type, UNKNOWN_RANK, NULL);
    for (int i = 0; i < count; i++)
        if (parts[i]->rank > result->rank) result->rank = parts[i]->rank;
    if (result->rank != UNKNOWN_RANK) axis = AXIS_OF(result, axis);
    for (int own = 0; own < result->rank; own++) {
        struct value *found = own == axis ? INT(0) : NULL;
        for (int i = 0; i < count; i++) {
            struct value *length = parts[i]->rank == result->rank ? parts[i]->lengths[own] : NULL;
            if (own == axis)
                found = int_add(reader, found, length);
            else if (length && (!found || length->kind == VALUE_INT))
                found = length;
        }
        result->lengths[own] = found;
    }
    if (join_items(reader, result, parts, count, (int)axis)) return result;
    struct value **tensors = NEW(struct value *, count);
    int joined = 0;
    for (int i = 0; i < count; joined++) {
        int chunks = count_chunks(parts + i, count - i, axis, &tensors[joined]);
        if (!chunks) tensors[joined] = tensor_of(reader, parts[i]);
        i += chunks ? chunks : 1;
    }
    result->tensor = EMIT("aten::cat", graph_list(reader->graph, tensors, joined), INT(axis));
    return result;
}

static struct operand *concat(struct reader *reader) {
    return concatenate(reader, reader->inputs, reader->input_count,
                       int_attribute(reader, "axis", 0));
}

enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

/* For any axis and type, and any amount. What is cropped is gone before the rest is padded. */
static struct value *pad_by_index(struct reader *reader, struct value *x, int axis,
                                  struct value *const pads[2], enum pad_mode mode) {
    struct value *length = length_of(reader, reader->inputs[0], axis), *added[2];
    for (int i = 0; i < 2; i++) {
        added[i] = int_max(reader, pads[i], INT(0));
        length = int_add(reader, length, int_min(reader, pads[i], INT(0)));
    }
    x = EMIT("aten::narrow", x, INT(axis), int_sub(reader, added[0], pads[0]), length);
    struct value *last = int_sub(reader, length, INT(1));
    struct value *at = with_type(reader,
                                 EMIT("aten::arange.start", int_sub(reader, INT(0), added[0]),
                                      int_add(reader, length, added[1])),
                                 SCALAR_INT64);
    if (mode == PAD_EDGE) at = EMIT("aten::clamp", at, INT(0), last);
    if (mode == PAD_WRAP) at = EMIT("aten::remainder.Scalar", at, length);
    if (mode == PAD_REFLECT) {
        at = EMIT("aten::remainder.Scalar", at,
                  int_max(reader, int_mul(reader, last, INT(2)), INT(1)));
        at = EMIT("aten::rsub.Scalar", EMIT("aten::abs", EMIT("aten::sub.Scalar", at, last)), last);
    }
    return EMIT("aten::index_select", x, INT(axis), at);
}

/* libtorch crops first, and so cannot crop what was added at the other end. */
static struct value *pad_with_value(struct reader *reader, struct value *pads[], int count,
                                    bool may_crop) {
    struct value *y = INPUT(0),
                 *fill = reader->inputs[2] ? number_of(reader, reader->inputs[2]) : INT(0);
    for (int step = 0; step <= may_crop; step++) {
        struct value *own[2 * TENSOR_MAX_RANK];
        for (int i = 0; i < count; i++)
            own[i] = may_crop ? (step ? int_min : int_max)(reader, pads[i], INT(0)) : pads[i];
        y = EMIT("aten::constant_pad_nd", y, graph_list(reader->graph, own, count), fill);
    }
    return y;
}

/* The pads are in libtorch's order, from the last axis back, and cover that many axes. */
static struct value *pad_tensor(struct reader *reader, struct value *pads[], int axes) {
    static const char *const names[] = {"constant", "reflect", "replicate", "circular"};
    const struct operand *x = reader->inputs[0];
    enum pad_mode mode = choice_attribute(reader, "mode", "constant reflect edge wrap");
    bool may_crop = false;
    for (int i = 0; i < 2 * axes; i++) may_crop |= pads[i]->integer < 0 || is_from_tensor(pads[i]);
    if (mode == PAD_CONSTANT) return pad_with_value(reader, pads, 2 * axes, may_crop);
    bool is_direct =
        x->rank >= 3 && x->rank <= 5 && axes <= x->rank - 2 && is_float_type(x->type) && !may_crop;
    for (int i = 0; i < 2 * axes; i++) {
        int64_t length = fixed_length(x, -1 - i / 2);
        is_direct &= pads[i]->kind != VALUE_INT || length == UNKNOWN || pads[i]->integer < length;
    }
    if (is_direct)
        return EMIT("aten::pad", INPUT(0), graph_list(reader->graph, pads, 2 * (x->rank - 2)),
                    STRING(names[mode]));
    struct value *y = INPUT(0);
    for (int i = 0; i < axes; i++)
        y = pad_by_index(reader, y, x->rank - 1 - i, &pads[2L * i], mode);
    return y;
}

static struct operand *pad(struct reader *reader) {
    struct operand *x = reader->inputs[0];
    int64_t axes[TENSOR_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    int rank = rank_of(reader, x);
    int count = reader->inputs[3] ? constant_ints(reader, reader->inputs[3], "axes", axes) : rank;
    struct value *list = int_list_of(reader, reader->inputs[1]);
    struct value **given = list->kind == VALUE_LIST
                               ? list->list.items
                               : EMIT_MANY(2 * count, "prim::ListUnpack", list);
    if (list->kind == VALUE_LIST && list->list.count != 2 * count)
        refuse_node(reader, "needs two pads for each axis");
    struct operand *result = operand_like(reader, x, NULL);
    struct value *pads[2 * TENSOR_MAX_RANK];
    for (int i = 0; i < 2 * rank; i++) pads[i] = INT(0);
    int padded_axes = 0;
    for (int i = 0; i < count; i++) {
        int axis = AXIS_OF(x, axes[i]), back = rank - axis;
        struct value *before = pads[2 * back - 2] = given[i],
                     *after = pads[2 * back - 1] = given[count + i];
        result->lengths[axis] = int_add(reader, x->lengths[axis], int_add(reader, before, after));
        if (back > padded_axes && !(is_constant_int(before, 0) && is_constant_int(after, 0)))
            padded_axes = back;
    }
    if (!padded_axes) return x;
    result->tensor = pad_tensor(reader, pads, padded_axes);
    return result;
}

static struct operand *triangle(struct reader *reader) {
    struct value *diagonal = reader->inputs[1] ? number_of(reader, reader->inputs[1]) : INT(0);
    return operand_like(
        reader, reader->inputs[0],
        EMIT(int_attribute(reader, "upper", 1) ? "aten::triu" : "aten::tril", INPUT(0), diagonal));
}

const struct onnx_operator onnx_slices[] = {
    {"Slice", slice, 3},
    {"Split", split, 1, NULL, "axis num_outputs"},
    {"Concat", concat, EVERY_INPUT, NULL, "axis"},
    {"Pad", pad, 2, NULL, "mode"},
    {"Trilu", triangle, 1, NULL, "upper"},
    {0},
};
