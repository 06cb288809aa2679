/* Products of matrices, and the layers that are made of them. */
#include "runtime/graph/onnx/reader.h"

#include <string.h>

/* The weights of a linear layer that multiplies by this matrix. */
static struct value *transposed(struct reader *reader, const struct operand *matrix) {
    if (!constant_of(matrix) || matrix->rank != 2)
        return EMIT("aten::t", tensor_of(reader, matrix));
    struct view view = view_permute(constant_of(matrix), (int[]){1, 0});
    return graph_tensor(reader->graph, &view);
}

static struct operand *matrix_product(struct reader *reader) {
    const struct operand *a = reader->inputs[0], *b = reader->inputs[1];
    struct operand *result = new_operand(reader, a->type, UNKNOWN_RANK, NULL);
    if (a->rank > 0 && b->rank > 0) {
        struct operand left = *a, right = *b;
        left.rank = a->rank > 2 ? a->rank - 2 : 0;
        right.rank = b->rank > 2 ? b->rank - 2 : 0;
        broadcast_lengths(result, &left, &right);
        if (a->rank > 1) result->lengths[result->rank++] = known_length(a, -2);
        if (b->rank > 1) result->lengths[result->rank++] = known_length(b, -1);
    }
    if (constant_of(b) && b->rank == 2 && is_float_type(b->type))
        result->tensor = EMIT("aten::linear", INPUT(0), transposed(reader, b), NONE);
    else if (!(result->tensor = fuse_masked_attention(reader, a, b)))
        result->tensor = EMIT("aten::matmul", INPUT(0), INPUT(1));
    return result;
}

static struct value *scaled(struct reader *reader, struct value *x, double factor) {
    return factor == 1 ? x : EMIT("aten::mul.Scalar", x, FLOAT(factor));
}

static struct operand *gemm(struct reader *reader) {
    const struct operand *a = reader->inputs[0], *b = reader->inputs[1], *c = reader->inputs[2];
    bool turns_a = int_attribute(reader, "transA", 0), turns_b = int_attribute(reader, "transB", 0);
    double alpha = float_attribute(reader, "alpha", 1), beta = float_attribute(reader, "beta", 1);
    /* Before opset 29 it was always a matrix. */
    struct operand *result = reader->opset < 29 && a->rank != 2
                                 ? new_operand(reader, a->type, 2, NULL)
                                 : operand_like(reader, a, NULL);
    int last = axis_within(reader, -1, rank_of(reader, result));
    turns_a &= last > 0;
    if (turns_a) result->lengths[last - 1] = result->lengths[last];
    result->lengths[last] = known_length(b, !turns_b);
    bool is_bias = c && alpha == 1 && beta == 1 && c->rank == 1 &&
                   is_same_int(c->lengths[0], result->lengths[last]);
    struct value *x = turns_a ? EMIT("aten::transpose.int", INPUT(0), INT(-2), INT(-1)) : INPUT(0);
    struct value *y = EMIT("aten::linear", x, turns_b ? INPUT(1) : transposed(reader, b),
                           is_bias ? INPUT(2) : NONE);
    y = scaled(reader, y, alpha);
    if (c && !is_bias && beta != 0) y = EMIT("aten::add.Tensor", y, scaled(reader, INPUT(2), beta));
    bool was_promoted = !is_float_type(a->type) && (alpha != 1 || beta != 1);
    result->tensor = was_promoted ? EMIT("aten::to.dtype", y, INT(a->type)) : y;
    return result;
}

/* Only where the equation names every axis, and has an output. */
static void find_einsum_lengths(struct reader *reader, const char *equation,
                                struct operand *result) {
    const char *arrow = strstr(equation, "->");
    if (!arrow || strchr(equation, '.') || strlen(arrow + 2) > TENSOR_MAX_RANK) return;
    const char *output = arrow + 2;
    result->rank = (int)strlen(output);
    int input = 0, axis = 0;
    for (const char *at = equation; at < arrow && input < reader->input_count; at++) {
        if (*at == ',') {
            input++;
            axis = 0;
            continue;
        }
        const char *place = strchr(output, *at);
        int64_t length = fixed_length(reader->inputs[input], axis++);
        if (place && length > 1) result->lengths[place - output] = INT(length);
    }
}

static struct operand *einsum(struct reader *reader) {
    const Onnx__AttributeProto *given = ATTRIBUTE("equation", STRING);
    if (!given) refuse_node(reader, "has no equation");
    char *equation = NEW(char, given->s.len + 1), *end = equation;
    for (size_t i = 0; i < given->s.len; i++)
        if (given->s.data[i] != ' ') *end++ = (char)given->s.data[i];
    struct value **tensors = NEW(struct value *, reader->input_count);
    for (int i = 0; i < reader->input_count; i++) tensors[i] = INPUT(i);
    struct operand *result =
        new_operand(reader, reader->inputs[0]->type, UNKNOWN_RANK,
                    EMIT("aten::einsum", STRING(equation),
                         graph_list(reader->graph, tensors, reader->input_count)));
    find_einsum_lengths(reader, equation, result);
    /* libtorch widens a sum of integers. */
    if (!is_float_type(result->type))
        result->tensor = EMIT("aten::to.dtype", result->tensor, INT(result->type));
    return result;
}

/* From [batch, tokens, heads * features], if it has three axes. */
static struct value *split_heads(struct reader *reader, int input, const char *attribute) {
    if (rank_of(reader, reader->inputs[input]) != 3) return INPUT(input);
    struct value *heads = LIST(INT(int_attribute(reader, attribute, 0)), INT(-1));
    return EMIT("aten::transpose.int", EMIT("aten::unflatten.int", INPUT(input), INT(2), heads),
                INT(1), INT(2));
}

/* libtorch takes a mask or causality, and not both. */
static struct value *causal_mask(struct reader *reader, struct value *query, struct value *key) {
    struct value *size =
        LIST(EMIT("aten::size.int", query, INT(2)), EMIT("aten::size.int", key, INT(2)));
    struct value *past =
        EMIT("aten::tril", with_type(reader, EMIT("aten::ones", size), SCALAR_BOOL));
    enum scalar_type type = reader->inputs[3]->type;
    return type == SCALAR_BOOL
               ? EMIT("aten::logical_and", INPUT(3), past)
               : EMIT("aten::where.ScalarOther", past, INPUT(3), extreme_of(reader, type, false));
}

static struct operand *attention(struct reader *reader) {
    if (reader->inputs[4] || reader->inputs[5] || reader->inputs[6] ||
        float_attribute(reader, "softcap", 0) != 0 ||
        int_attribute(reader, "left_window_size", -1) != -1 ||
        int_attribute(reader, "right_window_size", -1) != -1)
        refuse_node(reader, "has a cache, a window or a softcap, which is not supported");
    struct value *query = split_heads(reader, 0, "q_num_heads");
    struct value *key = split_heads(reader, 1, "kv_num_heads");
    struct value *value = split_heads(reader, 2, "kv_num_heads");
    bool is_causal = int_attribute(reader, "is_causal", 0), has_mask = reader->inputs[3];
    struct value *mask = is_causal && has_mask ? causal_mask(reader, query, key) : INPUT(3);
    struct value *y = EMIT("aten::scaled_dot_product_attention", query, key, value, mask, FLOAT(0),
                           BOOL(is_causal && !has_mask));
    if (ATTRIBUTE("scale", FLOAT))
        with_argument(y, "scale", FLOAT(float_attribute(reader, "scale", 1)));
    struct operand *result = operand_like(reader, reader->inputs[0], y);
    bool is_flat = result->rank == 3;
    if (!is_flat && result->rank != 4) refuse_node(reader, "needs a query of 3 or 4 axes");
    if (is_flat
            ? int_attribute(reader, "q_num_heads", 0) != int_attribute(reader, "kv_num_heads", 0)
            : !is_same_int(result->lengths[1], known_length(reader->inputs[1], 1)))
        with_argument(y, "enable_gqa", BOOL(true));
    result->lengths[result->rank - 1] = is_flat ? NULL : known_length(reader->inputs[2], 3);
    if (is_flat)
        result->tensor = EMIT("aten::flatten.using_ints",
                              EMIT("aten::transpose.int", y, INT(1), INT(2)), INT(2));
    return result;
}

/* ONNX's gates are in the order input, output, forget, cell; libtorch's have the output last. */
static struct value *reorder_gates(struct reader *reader, struct value *gates) {
    struct value **parts = EMIT_MANY(4, "prim::ListUnpack", EMIT("aten::chunk", gates, INT(4)));
    return EMIT("aten::cat", LIST(parts[0], parts[2], parts[3], parts[1]));
}

/* libtorch does not check that they fit, so each is reshaped to what it must be. */
static struct value *lstm_weights(struct reader *reader, int directions, struct value *hidden) {
    struct value *weights[8], *gates = int_mul(reader, hidden, INT(4)), *ways = INT(directions);
    struct value *widths[] = {length_of(reader, reader->inputs[0], 2), hidden};
    int count = 0;
    for (int way = 0; way < directions; way++) {
        for (int i = 0; i < 2; i++)
            weights[count++] =
                EMIT("aten::select.int",
                     EMIT("aten::reshape", INPUT(1 + i), LIST(ways, gates, widths[i])), INT(0),
                     INT(way));
        for (int i = 0; reader->inputs[3] && i < 2; i++)
            weights[count++] =
                EMIT("aten::select.int",
                     EMIT("aten::reshape", INPUT(3), LIST(INT(2L * directions), gates)), INT(0),
                     INT(2 * way + i));
    }
    for (int i = 0; i < count; i++) weights[i] = reorder_gates(reader, weights[i]);
    return graph_list(reader->graph, weights, count);
}

static struct operand *lstm(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    if (reader->inputs[4] || reader->inputs[7] || int_attribute(reader, "input_forget", 0) ||
        int_attribute(reader, "layout", 0))
        refuse_node(
            reader,
            "has sequence_lens, peepholes, input_forget or layout=1, which is not supported");
    if (rank_of(reader, x) != 3) refuse_node(reader, "needs an input of 3 axes");
    int directions = 1 + choice_attribute(reader, "direction", "forward bidirectional");
    struct operand *state = new_operand(reader, x->type, 3, NULL);
    state->lengths[0] = INT(directions);
    state->lengths[1] = length_of(reader, x, 1);
    state->lengths[2] = length_of(reader, reader->inputs[2], 2);
    struct value *shape = lengths_of(reader, state), *first[2];
    for (int i = 0; i < 2; i++)
        first[i] = reader->inputs[5 + i] ? EMIT("aten::reshape", INPUT(5 + i), shape)
                                         : with_type(reader, EMIT("aten::zeros", shape), x->type);
    struct value **results = EMIT_MANY(3, "aten::lstm.input", INPUT(0), LIST(first[0], first[1]),
                                       lstm_weights(reader, directions, state->lengths[2]),
                                       BOOL(reader->inputs[3] != NULL), INT(1), FLOAT(0),
                                       BOOL(false), BOOL(directions == 2), BOOL(false));
    for (int i = 1; i <= 2; i++) reader->outputs[i] = operand_like(reader, state, results[i]);
    struct value *y =
        EMIT("aten::unflatten.int", results[0], INT(2), LIST(INT(directions), INT(-1)));
    struct operand *result =
        new_operand(reader, x->type, 4, EMIT("aten::transpose.int", y, INT(1), INT(2)));
    result->lengths[0] = known_length(x, 0);
    for (int i = 0; i < 3; i++) result->lengths[1 + i] = state->lengths[i];
    return result;
}

const struct onnx_operator onnx_matrices[] = {
    {"MatMul", matrix_product, 2},
    {"Gemm", gemm, 2, NULL, "alpha beta transA transB"},
    {"Einsum", einsum, EVERY_INPUT, NULL, "equation"},
    {"Attention", attention, 3, NULL,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision"},
    {"LSTM", lstm, 3, NULL, "direction hidden_size input_forget layout"},
    {0},
};
