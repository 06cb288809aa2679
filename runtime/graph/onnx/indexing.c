/* Operators that pick or replace elements by their indices, or find indices. */
#include "runtime/graph/onnx/reader.h"

static const char reductions[] = "none add mul max min mean";

static bool gather_items(struct reader *reader, struct operand *result, int axis) {
    const struct operand *x = reader->inputs[0], *indices = reader->inputs[1];
    if (!x->items || !indices->items || axis || !is_small(result)) return false;
    int64_t rows = fixed_length(x, 0), width = rows ? fixed_count(x) / rows : 0;
    struct value **items = NEW(struct value *, fixed_count(result));
    for (int64_t i = 0; i < fixed_count(indices); i++) {
        const struct value *index = indices->items[i];
        if (index->kind != VALUE_INT || index->integer < -rows || index->integer >= rows)
            return false;
        for (int64_t k = 0; k < width; k++)
            items[i * width + k] = x->items[(index->integer + rows) % rows * width + k];
    }
    result->items = items;
    return true;
}

static struct operand *gather(struct reader *reader) {
    const struct operand *x = reader->inputs[0], *indices = reader->inputs[1];
    int64_t given = int_attribute(reader, "axis", 0);
    int axis = x->rank == UNKNOWN_RANK && given >= 0 ? axis_within(reader, given, TENSOR_MAX_RANK)
                                                     : AXIS_OF(x, given);
    bool is_known = x->rank != UNKNOWN_RANK && indices->rank != UNKNOWN_RANK;
    struct operand *result =
        is_known ? operand_like(reader, x, NULL) : new_operand(reader, x->type, UNKNOWN_RANK, NULL);
    if (is_known) remove_axis(result, axis);
    for (int i = 0; is_known && i < indices->rank; i++)
        insert_axis(reader, result, axis + i, indices->lengths[i]);
    if (gather_items(reader, result, axis)) return result;
    if (indices->items && indices->rank == 0) {
        result->tensor = EMIT("aten::select.int", INPUT(0), INT(axis), indices->items[0]);
        return result;
    }
    /* Unlike index_select, it counts an index below 0 from the end. */
    struct value *places[TENSOR_MAX_RANK];
    for (int i = 0; i < axis; i++) places[i] = NONE;
    places[axis] = cast_tensor(reader, indices, SCALAR_INT64);
    result->tensor =
        EMIT("aten::index.Tensor", INPUT(0), graph_list(reader->graph, places, axis + 1));
    return result;
}

static struct value *from_start(struct reader *reader, struct value *indices, int64_t axis) {
    struct value *wrapped =
        EMIT("aten::add.Scalar", indices, length_of(reader, reader->inputs[0], axis));
    return EMIT("aten::where.self", EMIT("aten::lt.Scalar", indices, INT(0)), wrapped, indices);
}

static struct value *element_indices(struct reader *reader, int64_t axis) {
    return from_start(reader, cast_tensor(reader, reader->inputs[1], SCALAR_INT64), axis);
}

static struct operand *gather_elements(struct reader *reader) {
    int64_t axis = int_attribute(reader, "axis", 0);
    struct operand *result =
        operand_like(reader, reader->inputs[1],
                     EMIT("aten::gather", INPUT(0), INT(axis), element_indices(reader, axis)));
    result->type = reader->inputs[0]->type;
    return result;
}

static struct value *scatter(struct reader *reader, struct value *x, int64_t axis,
                             struct value *indices, struct value *updates) {
    static const char *const names[] = {NULL, "sum", "prod", "amax", "amin", "mean"};
    const char *reduction = names[choice_attribute(reader, "reduction", reductions)];
    return reduction
               ? EMIT("aten::scatter_reduce.two", x, INT(axis), indices, updates, STRING(reduction))
               : EMIT("aten::scatter.src", x, INT(axis), indices, updates);
}

static struct operand *scatter_elements(struct reader *reader) {
    int64_t axis = int_attribute(reader, "axis", 0);
    return operand_like(reader, reader->inputs[0],
                        scatter(reader, INPUT(0), axis, element_indices(reader, axis), INPUT(2)));
}

/* Appends a tensor of indices for each position along the last axis of input 1. */
static int split_indices(struct reader *reader, struct value *places[TENSOR_MAX_RANK], int count) {
    const struct operand *indices = reader->inputs[1];
    int64_t depth = fixed_length(indices, -1);
    if (depth < 1 || depth > rank_of(reader, reader->inputs[0]) - count)
        refuse_node(reader,
                    "needs indices whose last length the file settles, and which fits its data");
    struct value *all = cast_tensor(reader, indices, SCALAR_INT64);
    for (int i = 0; i < depth; i++)
        places[count++] = EMIT("aten::select.int", all, INT(-1), INT(i));
    return count;
}

static struct operand *gather_nd(struct reader *reader) {
    const struct operand *x = reader->inputs[0], *indices = reader->inputs[1];
    int batch_axes = AXIS_OF(indices, int_attribute(reader, "batch_dims", 0));
    struct value *places[TENSOR_MAX_RANK];
    for (int axis = 0; axis < batch_axes; axis++) {
        places[axis] =
            with_type(reader, EMIT("aten::arange", length_of(reader, indices, axis)), SCALAR_INT64);
        for (int i = axis + 2; i < indices->rank; i++)
            places[axis] = EMIT("aten::unsqueeze", places[axis], INT(-1));
    }
    int count = split_indices(reader, places, batch_axes);
    struct operand *result = operand_like(
        reader, indices,
        EMIT("aten::index.Tensor", INPUT(0), graph_list(reader->graph, places, count)));
    result->type = x->type;
    remove_axis(result, result->rank - 1);
    for (int i = count; i < x->rank; i++) insert_axis(reader, result, result->rank, x->lengths[i]);
    return result;
}

static struct operand *scatter_nd(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct value *places[TENSOR_MAX_RANK];
    int count = split_indices(reader, places, 0);
    struct value *list = graph_list(reader->graph, places, count);
    int reduction = choice_attribute(reader, "reduction", reductions);
    if (reduction <= 1)
        return operand_like(reader, x,
                            EMIT("aten::index_put", INPUT(0), list, INPUT(2), BOOL(reduction)));
    /* The rest need the place of each element. */
    struct value *shape = lengths_of(reader, x), *flat = LIST(INT(-1));
    struct value *all =
        with_type(reader, EMIT("aten::arange", EMIT("aten::numel", INPUT(0))), SCALAR_INT64);
    struct value *chosen = EMIT("aten::index.Tensor", EMIT("aten::reshape", all, shape), list);
    struct value *y =
        scatter(reader, EMIT("aten::reshape", INPUT(0), flat), 0,
                EMIT("aten::reshape", chosen, flat), EMIT("aten::reshape", INPUT(2), flat));
    return operand_like(reader, x, EMIT("aten::reshape", y, shape));
}

static struct operand *non_zero(struct reader *reader) {
    int rank = reader->inputs[0]->rank;
    struct operand *result =
        new_operand(reader, SCALAR_INT64, 2, EMIT("aten::t", EMIT("aten::nonzero", INPUT(0))));
    result->lengths[0] = rank == UNKNOWN_RANK ? NULL : INT(rank);
    result->may_be_empty = true;
    return result;
}

/* The input, or all of it on one axis if the node names none. */
static struct operand *along_axis(struct reader *reader) {
    struct operand *x = reader->inputs[0];
    return ATTRIBUTE("axis", INT)
               ? x
               : new_operand(reader, x->type, 1, EMIT("aten::flatten.using_ints", INPUT(0)));
}

static struct operand *compress(struct reader *reader) {
    const struct operand *x = along_axis(reader);
    int64_t axis = int_attribute(reader, "axis", 0);
    struct value *chosen = EMIT("aten::flatten.using_ints", EMIT("aten::nonzero", INPUT(1)));
    struct operand *result = part_of(
        reader, x, axis, NULL, EMIT("aten::index_select", tensor_of(reader, x), INT(axis), chosen));
    result->may_be_empty = true;
    return result;
}

static struct operand *unique(struct reader *reader) {
    const struct operand *x = along_axis(reader);
    int64_t axis = int_attribute(reader, "axis", 0);
    struct value *all = tensor_of(reader, x), *yes = BOOL(true);
    struct value **found = x->rank == 1
                               ? EMIT_MANY(3, "aten::_unique2", all, yes, yes, yes)
                               : EMIT_MANY(3, "aten::unique_dim", all, INT(axis), yes, yes, yes);
    struct value *values = found[0], *inverse = found[1], *counts = found[2];
    struct value *places =
        with_type(reader, EMIT("aten::arange", length_of(reader, x, axis)), SCALAR_INT64);
    struct value *firsts = with_argument(
        EMIT("aten::scatter_reduce.two", counts, INT(0), inverse, places, STRING("amin")),
        "include_self", BOOL(false));
    if (!int_attribute(reader, "sorted", 1)) {
        struct value *order = EMIT("aten::argsort", firsts);
        values = EMIT("aten::index_select", values, INT(axis), order);
        firsts = EMIT("aten::index_select", firsts, INT(0), order);
        counts = EMIT("aten::index_select", counts, INT(0), order);
        inverse = EMIT("aten::index_select", EMIT("aten::argsort", order), INT(0), inverse);
    }
    struct value *others[] = {firsts, inverse, counts};
    for (int i = 0; i < 3; i++)
        reader->outputs[1 + i] = new_operand(reader, SCALAR_INT64, 1, others[i]);
    return part_of(reader, x, axis, NULL, values);
}

static struct operand *one_hot(struct reader *reader) {
    const struct operand *indices = reader->inputs[0];
    int axis = axis_within(reader, int_attribute(reader, "axis", -1), rank_of(reader, indices) + 1);
    struct value *depth = number_cast(reader, number_of(reader, reader->inputs[1]),
                                      reader->inputs[1]->type, SCALAR_INT64);
    struct value *classes = with_type(reader, EMIT("aten::arange", depth), SCALAR_INT64);
    for (int i = axis; i < indices->rank; i++) classes = EMIT("aten::unsqueeze", classes, INT(-1));
    struct value *wanted =
        EMIT("aten::unsqueeze", cast_tensor(reader, indices, SCALAR_INT64), INT(axis));
    struct value *is_hot =
        EMIT("aten::logical_or", EMIT("aten::eq.Tensor", wanted, classes),
             EMIT("aten::eq.Tensor", wanted, EMIT("aten::sub.Scalar", classes, depth)));
    struct operand *result = operand_like(reader, indices,
                                          EMIT("aten::where.self", is_hot,
                                               EMIT("aten::select.int", INPUT(2), INT(0), INT(1)),
                                               EMIT("aten::select.int", INPUT(2), INT(0), INT(0))));
    result->type = reader->inputs[2]->type;
    insert_axis(reader, result, axis, depth);
    return result;
}

const struct onnx_operator onnx_indexing[] = {
    {"Gather", gather, 2, NULL, "axis"},
    {"GatherElements", gather_elements, 2, NULL, "axis"},
    {"GatherND", gather_nd, 2, NULL, "batch_dims"},
    {"ScatterElements", scatter_elements, 3, NULL, "axis reduction"},
    {"ScatterND", scatter_nd, 3, NULL, "reduction"},
    {"NonZero", non_zero, 1},
    {"Compress", compress, 2, NULL, "axis"},
    {"Unique", unique, 1, NULL, "axis sorted"},
    {"OneHot", one_hot, 3, NULL, "axis"},
    {0},
};
