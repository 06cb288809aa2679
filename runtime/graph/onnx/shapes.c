/* Operators that tell a tensor's shape, or give its elements another. */
#include "runtime/graph/onnx/reader.h"

static int clamped_axis(int64_t axis, int rank) {
    return (int)(axis < -rank ? 0 : axis < 0 ? axis + rank : axis > rank ? rank : axis);
}

static struct operand *shape(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    int64_t start = int_attribute(reader, "start", 0),
            end = int_attribute(reader, "end", INT64_MAX);
    if (x->rank == UNKNOWN_RANK) {
        struct value *all =
            with_type(reader, EMIT("aten::_to_copy", EMIT("aten::_shape_as_tensor", x->tensor)),
                      SCALAR_INT64);
        return new_operand(reader, SCALAR_INT64, 1,
                           EMIT("aten::slice.Tensor", all, INT(0), INT(start), INT(end)));
    }
    int first = clamped_axis(start, x->rank), count = clamped_axis(end, x->rank) - first;
    struct operand *result = items_operand(reader, SCALAR_INT64, 1, count > 0 ? count : 0);
    for (int i = 0; i < count; i++) result->items[i] = length_of(reader, x, first + i);
    return result;
}

static struct value *product_of_lengths(struct reader *reader, const struct operand *x, int first,
                                        int end) {
    struct value *product = INT(1);
    for (int i = first; i < end; i++) product = int_mul(reader, product, x->lengths[i]);
    return product;
}

static struct operand *size(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct operand *result = items_operand(reader, SCALAR_INT64, 0, 1);
    int64_t count = fixed_count(x);
    result->items[0] = count == UNKNOWN ? EMIT("aten::numel", x->tensor) : INT(count);
    return result;
}

/* For a result with the input's elements in their order. False if it needs a tensor. */
static bool keep_items(struct reader *reader, struct operand *result) {
    const struct operand *x = reader->inputs[0];
    if (x->items && is_small(result) && fixed_count(result) == fixed_count(x))
        result->items = x->items;
    return result->items;
}

/* The length that -1 stands for, if the others cancel all but one of x's unfixed lengths. */
static struct value *missing_length(struct reader *reader, const struct operand *x,
                                    const struct operand *result, int missing) {
    struct operand rest = *x;
    int64_t divisor = 1;
    for (int i = 0; i < result->rank; i++) {
        if (i == missing) continue;
        int64_t length = fixed_length(result, i);
        int same = 0;
        while (same < rest.rank && !is_same_int(rest.lengths[same], result->lengths[i])) same++;
        if (same < rest.rank)
            remove_axis(&rest, same);
        else if (length < 1 || __builtin_mul_overflow(divisor, length, &divisor))
            return NULL;
    }
    if (rest.rank == UNKNOWN_RANK) return NULL;
    struct value *unfixed = INT(1);
    for (int i = rest.rank - 1; i >= 0; i--) {
        if (fixed_length(&rest, i) != UNKNOWN) continue;
        unfixed = int_mul(reader, unfixed, rest.lengths[i]);
        remove_axis(&rest, i);
    }
    int64_t count = fixed_count(&rest);
    return count == UNKNOWN || count % divisor ? NULL
                                               : int_mul(reader, unfixed, INT(count / divisor));
}

static struct operand *reshape(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct value *wanted = int_list_of(reader, reader->inputs[1]), *lengths[TENSOR_MAX_RANK];
    bool zero_copies = !int_attribute(reader, "allowzero", 0);
    if (wanted->kind != VALUE_LIST)
        return new_operand(reader, x->type, UNKNOWN_RANK, EMIT("aten::reshape", INPUT(0), wanted));
    struct operand *result = new_operand(reader, x->type, wanted->list.count, NULL);
    int missing = UNKNOWN;
    for (int i = 0; i < result->rank; i++) {
        /* A 0 that is some tensor's length means an empty axis, as it did in PyTorch. */
        struct value *length = wanted->list.items[i];
        if (zero_copies && is_constant_int(length, 0))
            length = length_of(reader, x, i);
        else if (zero_copies && is_from_tensor(length) && i < x->rank)
            length = int_choose(reader, int_equal(reader, length, INT(0)), length_of(reader, x, i),
                                length);
        if (is_constant_int(length, -1)) missing = i;
        result->lengths[i] = lengths[i] = length;
    }
    if (missing != UNKNOWN) result->lengths[missing] = missing_length(reader, x, result, missing);
    if (keep_items(reader, result) || (result->tensor = fuse_transposition(reader, x, result)))
        return result;
    /* libtorch cannot work it out for an empty tensor. */
    if (missing != UNKNOWN && result->lengths[missing] && (x->may_be_empty || !fixed_count(x)))
        lengths[missing] = result->lengths[missing];
    result->tensor =
        EMIT("aten::reshape", INPUT(0), graph_list(reader->graph, lengths, result->rank));
    return result;
}

static struct operand *flatten(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    int rank = rank_of(reader, x);
    int64_t given = int_attribute(reader, "axis", 1);
    int axis = given == rank ? rank : axis_within(reader, given, rank);
    struct operand *result = new_operand(reader, x->type, 2, NULL);
    result->lengths[0] = product_of_lengths(reader, x, 0, axis);
    result->lengths[1] = product_of_lengths(reader, x, axis, rank);
    struct value *y = INPUT(0);
    y = axis == rank ? EMIT("aten::unsqueeze", y, INT(-1))
                     : EMIT("aten::flatten.using_ints", y, INT(axis));
    if (axis > 1) y = EMIT("aten::flatten.using_ints", y, INT(0), INT(axis - 1));
    result->tensor = axis ? y : EMIT("aten::unsqueeze", y, INT(0));
    return result;
}

/* The axes that input 1 names, each as a bit. */
static unsigned axis_set(struct reader *reader, const int64_t axes[], int count, int rank) {
    unsigned set = 0;
    for (int i = 0; i < count; i++) set |= 1U << axis_within(reader, axes[i], rank);
    if (__builtin_popcount(set) != count) refuse_node(reader, "names an axis twice");
    return set;
}

static struct operand *squeeze(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    int64_t axes[TENSOR_MAX_RANK];
    int count = 0;
    bool is_known = x->rank != UNKNOWN_RANK;
    if (reader->inputs[1]) count = constant_ints(reader, reader->inputs[1], "axes", axes);
    for (int i = 0; !reader->inputs[1] && i < x->rank; i++) {
        is_known &= fixed_length(x, i) != UNKNOWN;
        if (fixed_length(x, i) == 1) axes[count++] = i;
    }
    if (!is_known)
        return new_operand(reader, x->type, UNKNOWN_RANK,
                           reader->inputs[1]
                               ? EMIT("aten::squeeze.dims", INPUT(0), INTS(axes, count))
                               : EMIT("aten::squeeze", INPUT(0)));
    struct operand *result = operand_like(reader, x, NULL);
    unsigned set = axis_set(reader, axes, count, x->rank);
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        if (!(set >> axis & 1)) continue;
        if (fixed_length(x, axis) > 1) refuse_node(reader, "removes an axis whose length is not 1");
        remove_axis(result, axis);
    }
    if (!keep_items(reader, result))
        result->tensor = count == 1 ? EMIT("aten::squeeze.dim", INPUT(0), INT(axes[0]))
                                    : EMIT("aten::squeeze.dims", INPUT(0), INTS(axes, count));
    return result;
}

static struct operand *unsqueeze(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    int64_t axes[TENSOR_MAX_RANK];
    int count = constant_ints(reader, reader->inputs[1], "axes", axes);
    if (x->rank == UNKNOWN_RANK && count == 1)
        return operand_like(reader, x, EMIT("aten::unsqueeze", INPUT(0), INT(axes[0])));
    struct operand *result = operand_like(reader, x, NULL);
    unsigned set = axis_set(reader, axes, count, rank_of(reader, x) + count);
    for (int axis = 0; set >> axis; axis++)
        if (set >> axis & 1) insert_axis(reader, result, axis, INT(1));
    if (keep_items(reader, result)) return result;
    result->tensor = INPUT(0);
    for (int axis = 0; set >> axis; axis++)
        if (set >> axis & 1) result->tensor = EMIT("aten::unsqueeze", result->tensor, INT(axis));
    return result;
}

static struct operand *transpose(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    const Onnx__AttributeProto *given = ATTRIBUTE("perm", INTS);
    int rank = given && x->rank == UNKNOWN_RANK ? (int)given->n_ints : rank_of(reader, x);
    struct operand *result = new_operand(reader, x->type, rank, NULL);
    int64_t order[TENSOR_MAX_RANK], strides[TENSOR_MAX_RANK];
    ints_attribute(reader, "perm", order, rank, 0);
    for (int i = 0; !given && i < rank; i++) order[i] = rank - 1 - i;
    axis_set(reader, order, rank, rank);
    for (int i = 0; i < rank; i++) {
        result->lengths[i] = known_length(x, order[i]);
        if (x->items) strides[i] = layout_of(x).strides[order[i]];
    }
    if (x->items)
        take_items(reader, result, x->items, strides);
    else
        result->tensor = EMIT("aten::permute", INPUT(0), INTS(order, rank));
    return result;
}

/* Unlike libtorch's, it also keeps an axis where the shape has 1. */
static struct operand *expand(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct value *wanted = int_list_of(reader, reader->inputs[1]), *lengths[TENSOR_MAX_RANK];
    struct operand *result = new_operand(
        reader, x->type, wanted->kind == VALUE_LIST ? wanted->list.count : UNKNOWN_RANK, NULL);
    for (int i = 0; i < result->rank; i++) result->lengths[i] = wanted->list.items[i];
    broadcast_lengths(result, result, x);
    if (x->items && is_small(result)) {
        broadcast_items(reader, result, x);
        return result;
    }
    bool is_settled = result->rank != UNKNOWN_RANK;
    for (int back = 1; is_settled && back <= result->rank; back++) {
        int count = wanted->list.count;
        bool is_kept = back <= x->rank &&
                       (back > count || is_constant_int(wanted->list.items[count - back], 1));
        lengths[result->rank - back] = is_kept ? INT(-1) : known_length(result, -back);
        is_settled = lengths[result->rank - back];
    }
    result->tensor = EMIT("aten::expand", INPUT(0),
                          is_settled ? graph_list(reader->graph, lengths, result->rank)
                                     : EMIT("aten::_infer_size", lengths_of(reader, x), wanted));
    return result;
}

static struct operand *tile(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct value *repeats = int_list_of(reader, reader->inputs[1]);
    struct operand *result =
        new_operand(reader, x->type, x->rank, EMIT("aten::repeat", INPUT(0), repeats));
    if (repeats->kind != VALUE_LIST) return result;
    if (x->rank != UNKNOWN_RANK && x->rank != repeats->list.count)
        refuse_node(reader, "needs a count for each axis");
    for (int i = 0; i < x->rank; i++)
        result->lengths[i] = int_mul(reader, x->lengths[i], repeats->list.items[i]);
    return result;
}

/* libtorch's order within the channels is CRD; this turns one order into the other. */
static struct value *swap_channel_order(struct reader *reader, struct value *x, int64_t outer,
                                        int64_t inner) {
    x = EMIT("aten::unflatten.int", x, INT(1), LIST(INT(outer), INT(inner)));
    return EMIT("aten::flatten.using_ints", EMIT("aten::transpose.int", x, INT(1), INT(2)), INT(1),
                INT(2));
}

static struct operand *move_depth(struct reader *reader, bool is_to_space) {
    const struct operand *x = reader->inputs[0];
    int64_t side = int_attribute(reader, "blocksize", 0);
    if (side < 1 || side > INT16_MAX) refuse_node(reader, "has a blocksize that is out of range");
    bool is_crd = choice_attribute(reader, "mode", "DCR CRD");
    struct value *y = INPUT(0);
    if (is_to_space && !is_crd) y = swap_channel_order(reader, y, side * side, -1);
    y = EMIT(is_to_space ? "aten::pixel_shuffle" : "aten::pixel_unshuffle", y, INT(side));
    if (!is_to_space && !is_crd) y = swap_channel_order(reader, y, -1, side * side);
    struct operand *result = new_operand(reader, x->type, 4, y);
    result->lengths[0] = known_length(x, 0);
    result->lengths[1] =
        (is_to_space ? int_div : int_mul)(reader, known_length(x, 1), INT(side * side));
    for (int i = 2; i < 4; i++)
        result->lengths[i] =
            (is_to_space ? int_mul : int_div)(reader, known_length(x, i), INT(side));
    return result;
}

static struct operand *depth_to_space(struct reader *reader) {
    return move_depth(reader, true);
}

static struct operand *space_to_depth(struct reader *reader) {
    return move_depth(reader, false);
}

const struct onnx_operator onnx_shapes[] = {
    {"Shape", shape, 1, NULL, "end start"},
    {"Size", size, 1},
    {"Reshape", reshape, 2, NULL, "allowzero"},
    {"Flatten", flatten, 1, NULL, "axis"},
    {"Squeeze", squeeze, 1},
    {"Unsqueeze", unsqueeze, 2},
    {"Transpose", transpose, 1, NULL, "perm"},
    {"Expand", expand, 2},
    {"Tile", tile, 2},
    {"DepthToSpace", depth_to_space, 1, NULL, "blocksize mode"},
    {"SpaceToDepth", space_to_depth, 1, NULL, "blocksize mode"},
    {0},
};
