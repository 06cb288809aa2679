/* Operators that reduce, accumulate or rank along axes. */
#include "runtime/graph/onnx/reader.h"

#include <string.h>

struct reduction {
    int64_t axes[TENSOR_MAX_RANK];
    int count;
    bool keeps_axes;
};

/* Without its tensor. It also makes the axes count from the start, where the rank is known. */
static struct operand *reduced(struct reader *reader, struct reduction *reduction) {
    const struct operand *x = reader->inputs[0];
    struct operand *result = new_operand(reader, x->type, x->rank < 0 ? UNKNOWN_RANK : 0, NULL);
    unsigned gone = 0;
    for (int i = 0; x->rank > 0 && i < reduction->count; i++)
        gone |= 1U << (reduction->axes[i] = AXIS_OF(x, reduction->axes[i]));
    if (x->rank > 0 && __builtin_popcount(gone) != reduction->count)
        refuse_node(reader, "names an axis twice");
    for (int i = 0; i < x->rank; i++)
        if (reduction->keeps_axes || !(gone >> i & 1))
            result->lengths[result->rank++] = gone >> i & 1 ? INT(1) : x->lengths[i];
    return result;
}

static struct reduction read_axes(struct reader *reader) {
    struct reduction reduction = {.keeps_axes = int_attribute(reader, "keepdims", 1)};
    const Onnx__AttributeProto *axes = ATTRIBUTE("axes", INTS);
    if (axes) {
        reduction.count = axes->n_ints < TENSOR_MAX_RANK ? (int)axes->n_ints : TENSOR_MAX_RANK;
        ints_attribute(reader, "axes", reduction.axes, reduction.count, -TENSOR_MAX_RANK);
    } else if (reader->inputs[1]) {
        reduction.count = constant_ints(reader, reader->inputs[1], "axes", reduction.axes);
    }
    if (reduction.count || int_attribute(reader, "noop_with_empty_axes", 0)) return reduction;
    for (; reduction.count < rank_of(reader, reader->inputs[0]); reduction.count++)
        reduction.axes[reduction.count] = reduction.count;
    return reduction;
}

static struct value *over_axes(struct reader *reader, const char *name, struct value *x,
                               const struct reduction *reduction) {
    if (!reduction->count) return x;
    /* By naming no axis, as PyTorch does, it shows that it mixes a batch's items. */
    bool is_whole =
        reduction->count == reader->inputs[0]->rank && strcmp(name, "aten::logsumexp") != 0;
    return EMIT(name, x, INTS(reduction->axes, is_whole ? 0 : reduction->count),
                BOOL(reduction->keeps_axes));
}

/* libtorch has no greatest of no values, as when nothing was detected, and ONNX has. */
static struct value *find_extreme(struct reader *reader, const struct reduction *reduction,
                                  bool is_greatest) {
    const struct operand *x = reader->inputs[0];
    struct value *pads[2 * TENSOR_MAX_RANK], *tensor = INPUT(0);
    bool is_padded = false;
    for (int i = 0; i < 2 * x->rank; i++) pads[i] = INT(0);
    for (int i = 0; x->rank > 0 && i < reduction->count; i++) {
        int64_t length = fixed_length(x, reduction->axes[i]);
        if (length > 0 || (length == UNKNOWN && !x->may_be_empty)) continue;
        pads[2 * (x->rank - reduction->axes[i]) - 1] = INT(1);
        is_padded = true;
    }
    if (is_padded)
        tensor = EMIT("aten::constant_pad_nd", tensor, graph_list(reader->graph, pads, 2 * x->rank),
                      extreme_of(reader, x->type, !is_greatest));
    return over_axes(reader, is_greatest ? "aten::amax" : "aten::amin", tensor, reduction);
}

static struct value *find_product(struct reader *reader, const struct reduction *reduction) {
    struct value *x = INPUT(0);
    for (int i = 0; i < reduction->count; i++)
        x = EMIT("aten::prod.dim_int", x, INT(reduction->axes[i]), BOOL(true));
    return reduction->keeps_axes
               ? x
               : EMIT("aten::squeeze.dims", x, INTS(reduction->axes, reduction->count));
}

static struct value *reduce_tensor(struct reader *reader, const struct reduction *reduction) {
#define IS(name) (strcmp(reader->node->op_type, "Reduce" name) == 0)
    if (IS("Max") || IS("Min")) return find_extreme(reader, reduction, IS("Max"));
    if (IS("Prod")) return find_product(reader, reduction);
    enum scalar_type type = reader->inputs[0]->type;
    if (is_float_type(type) ? scalar_bytes(type) < 4 : !IS("Sum"))
        type = is_float_type(type) ? SCALAR_FLOAT32 : SCALAR_FLOAT64;
    struct value *x = cast_tensor(reader, reader->inputs[0], type);
    if (IS("Mean")) return over_axes(reader, "aten::mean.dim", x, reduction);
    if (IS("LogSumExp")) return over_axes(reader, "aten::logsumexp", x, reduction);
    if (IS("L2") && reduction->count)
        return EMIT("aten::linalg_vector_norm", x, INT(2), INTS(reduction->axes, reduction->count),
                    BOOL(reduction->keeps_axes));
    if (IS("L1") || IS("L2")) x = EMIT("aten::abs", x);
    if (IS("SumSquare")) x = EMIT("aten::square", x);
    x = over_axes(reader, "aten::sum.dim_IntList", x, reduction);
    return IS("LogSum") ? EMIT("aten::log", x) : x;
#undef IS
}

/* As when a shape is multiplied out. The entry's target is the operator for two numbers. */
static bool reduce_items(struct reader *reader, struct operand *result) {
    const struct operand *x = reader->inputs[0];
    if (!x->items || !reader->target || x->type != SCALAR_INT64 || !fixed_count(x) ||
        fixed_count(result) != 1)
        return false;
    result->items = NEW(struct value *, 1);
    result->items[0] = x->items[0];
    for (int64_t i = 1; i < fixed_count(x); i++)
        result->items[0] =
            number_compute(reader, reader->target, x->type, result->items[0], x->items[i]);
    return true;
}

static struct operand *reduce(struct reader *reader) {
    struct reduction reduction = read_axes(reader);
    struct operand *result = reduced(reader, &reduction);
    if (reduce_items(reader, result)) return result;
    result->tensor = reduce_tensor(reader, &reduction);
    if (result->type != SCALAR_FLOAT32)
        result->tensor = EMIT("aten::to.dtype", result->tensor, INT(result->type));
    return result;
}

static struct operand *find_index(struct reader *reader) {
    struct reduction reduction = {
        {int_attribute(reader, "axis", 0)}, 1, int_attribute(reader, "keepdims", 1)};
    struct operand *result = reduced(reader, &reduction);
    struct value *axis = INT(reduction.axes[0]), *keeps = BOOL(reduction.keeps_axes);
    result->type = SCALAR_INT64;
    if (!int_attribute(reader, "select_last_index", 0)) {
        result->tensor = EMIT(reader->target, INPUT(0), axis, keeps);
        return result;
    }
    struct value *last =
        int_sub(reader, length_of(reader, reader->inputs[0], axis->integer), INT(1));
    struct value *from_end =
        EMIT(reader->target, EMIT("aten::flip", INPUT(0), LIST(axis)), axis, keeps);
    result->tensor = EMIT("aten::rsub.Scalar", from_end, last);
    return result;
}

static struct operand *cumulative_sum(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct value *axis = number_of(reader, reader->inputs[1]), *y = INPUT(0);
    bool is_reversed = int_attribute(reader, "reverse", 0);
    if (is_reversed) y = EMIT("aten::flip", y, LIST(axis));
    y = with_argument(EMIT("aten::cumsum", y, axis), "dtype", INT(x->type));
    if (int_attribute(reader, "exclusive", 0)) {
        struct value *zeros =
            EMIT("aten::zeros_like", EMIT("aten::slice.Tensor", y, axis, INT(0), INT(1)));
        y = EMIT("aten::cat", LIST(zeros, EMIT("aten::slice.Tensor", y, axis, INT(0), INT(-1))),
                 axis);
    }
    return operand_like(reader, x, is_reversed ? EMIT("aten::flip", y, LIST(axis)) : y);
}

static struct operand *top_k(struct reader *reader) {
    struct operand *result = operand_like(reader, reader->inputs[0], NULL);
    int64_t axis = int_attribute(reader, "axis", -1);
    struct value *count = number_of(reader, reader->inputs[1]);
    if (result->rank != UNKNOWN_RANK)
        result->lengths[AXIS_OF(result, axis)] = is_natural(count) ? count : NULL;
    struct value **results = EMIT_MANY(2, "saccade::stable_topk", INPUT(0), count, INT(axis),
                                       BOOL(int_attribute(reader, "largest", 1)));
    result->tensor = results[0];
    reader->outputs[1] = operand_like(reader, result, results[1]);
    reader->outputs[1]->type = SCALAR_INT64;
    return result;
}

static const char reduce_attributes[] = "axes keepdims noop_with_empty_axes";

const struct onnx_operator onnx_reductions[] = {
    {"ReduceSum", reduce, 1, "Add", reduce_attributes},
    {"ReduceProd", reduce, 1, "Mul", reduce_attributes},
    {"ReduceMax", reduce, 1, "Max", reduce_attributes},
    {"ReduceMin", reduce, 1, "Min", reduce_attributes},
    {"ReduceMean", reduce, 1, NULL, reduce_attributes},
    {"ReduceL1", reduce, 1, NULL, reduce_attributes},
    {"ReduceL2", reduce, 1, NULL, reduce_attributes},
    {"ReduceSumSquare", reduce, 1, NULL, reduce_attributes},
    {"ReduceLogSum", reduce, 1, NULL, reduce_attributes},
    {"ReduceLogSumExp", reduce, 1, NULL, reduce_attributes},
    {"ArgMax", find_index, 1, "aten::argmax", "axis keepdims select_last_index"},
    {"ArgMin", find_index, 1, "aten::argmin", "axis keepdims select_last_index"},
    {"CumSum", cumulative_sum, 2, NULL, "exclusive reverse"},
    {"TopK", top_k, 2, NULL, "axis largest sorted"},
    {0},
};
