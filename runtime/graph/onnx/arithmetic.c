/* Operators that work on each element: arithmetic, comparisons, logic and casts. */
#include "runtime/graph/onnx/reader.h"

/* The result has its type and lengths. False if any item needs tensors. b may be NULL. */
static bool compute_items(struct reader *reader, struct operand *result, const struct operand *a,
                          const struct operand *b) {
    if (!a->items || (b && (!b->items || b->type != a->type)) || !is_small(result)) return false;
    struct operand left = *result, right = *result;
    broadcast_items(reader, &left, a);
    if (b) broadcast_items(reader, &right, b);
    for (int64_t i = 0; i < fixed_count(result); i++) {
        left.items[i] = number_compute(reader, reader->node->op_type, a->type, left.items[i],
                                       b ? right.items[i] : NULL);
        if (!left.items[i]) return false;
    }
    result->items = left.items;
    return true;
}

static struct operand *unary(struct reader *reader) {
    struct operand *result = operand_like(reader, reader->inputs[0], NULL);
    if (!compute_items(reader, result, reader->inputs[0], NULL))
        result->tensor = EMIT(reader->target, INPUT(0));
    return result;
}

static struct operand *is_nan(struct reader *reader) {
    struct operand *result = operand_like(reader, reader->inputs[0], EMIT("aten::isnan", INPUT(0)));
    result->type = SCALAR_BOOL;
    return result;
}

static struct operand *is_inf(struct reader *reader) {
    bool above = int_attribute(reader, "detect_positive", 1);
    bool below = int_attribute(reader, "detect_negative", 1);
    const char *name = above == below ? "aten::isinf" : above ? "aten::isposinf" : "aten::isneginf";
    struct operand *result = operand_like(reader, reader->inputs[0], EMIT(name, INPUT(0)));
    if (!above && !below) result->tensor = EMIT("aten::zeros_like", result->tensor);
    result->type = SCALAR_BOOL;
    return result;
}

/* Its tensor is left to the caller, unless it has items. */
static struct operand *pair_result(struct reader *reader, enum scalar_type type,
                                   const struct operand *a, const struct operand *b) {
    struct operand *result = new_operand(reader, type, 0, NULL);
    broadcast_lengths(result, a, b);
    compute_items(reader, result, a, b);
    return result;
}

static struct operand *combine(struct reader *reader, const char *name, enum scalar_type type,
                               const struct operand *a, const struct operand *b) {
    struct operand *result = pair_result(reader, type, a, b);
    if (!result->items) result->tensor = EMIT(name, tensor_of(reader, a), tensor_of(reader, b));
    return result;
}

/* Of two inputs, or for Min, Max and Sum of any number. */
static struct operand *binary(struct reader *reader) {
    struct operand *result = reader->inputs[0];
    for (int i = 1; i < reader->input_count && reader->inputs[i]; i++)
        result = combine(reader, reader->target, result->type, result, reader->inputs[i]);
    return result;
}

static struct operand *compare(struct reader *reader) {
    return combine(reader, reader->target, SCALAR_BOOL, reader->inputs[0], reader->inputs[1]);
}

static struct operand *mean(struct reader *reader) {
    struct operand *sum = binary(reader);
    return operand_like(reader, sum,
                        EMIT("aten::div.Scalar", tensor_of(reader, sum), INT(reader->input_count)));
}

static struct operand *add(struct reader *reader) {
    const struct operand *a = reader->inputs[0], *b = reader->inputs[1];
    struct value *linear = constant_of(a) ? fuse_bias(reader, b, a) : fuse_bias(reader, a, b);
    return linear ? operand_like(reader, constant_of(a) ? b : a, linear) : binary(reader);
}

static struct value *truncated(struct reader *reader, struct value *a, struct value *b) {
    return with_argument(EMIT("aten::div.Tensor_mode", a, b), "rounding_mode", STRING("trunc"));
}

static struct operand *divide(struct reader *reader) {
    const struct operand *a = reader->inputs[0], *b = reader->inputs[1];
    if (a->type != b->type) refuse_node(reader, "has inputs of different types");
    if (is_float_type(a->type)) return binary(reader);
    struct operand *result = pair_result(reader, a->type, a, b);
    if (result->items) return result;
    struct value *x = INPUT(0), *divisor = INPUT(1);
    if (scalar_bytes(a->type) < 4 || (b->items && fixed_count(b) == 1 && is_natural(b->items[0]))) {
        result->tensor = truncated(reader, x, divisor);
        return result;
    }
    /* The processor traps where the least integer is divided by -1. */
    struct value *negates = EMIT("aten::eq.Scalar", divisor, INT(-1));
    result->tensor =
        EMIT("aten::where.self", negates, EMIT("aten::neg", x),
             truncated(reader, x, EMIT("aten::masked_fill.Scalar", divisor, negates, INT(1))));
    return result;
}

static struct operand *modulo(struct reader *reader) {
    reader->target =
        int_attribute(reader, "fmod", 0) ? "aten::fmod.Tensor" : "aten::remainder.Tensor";
    return binary(reader);
}

static struct operand *power(struct reader *reader) {
    const struct operand *base = reader->inputs[0], *exponent = reader->inputs[1];
    struct operand *result = pair_result(reader, base->type, base, exponent);
    if (result->items) return result;
    /* With a number, libtorch multiplies for a square or a cube. */
    result->tensor = exponent->items && exponent->rank == 0
                         ? EMIT("aten::pow.Tensor_Scalar", INPUT(0), exponent->items[0])
                         : EMIT("aten::pow.Tensor_Tensor", INPUT(0), INPUT(1));
    if (exponent->type != base->type)
        result->tensor = EMIT("aten::to.dtype", result->tensor, INT(base->type));
    return result;
}

static bool choose_items(struct reader *reader, struct operand *result) {
    struct operand parts[3];
    for (int i = 0; i < 3; i++) {
        const struct operand *input = reader->inputs[i];
        if (!input->items || input->type != (i ? result->type : SCALAR_BOOL) || !is_small(result))
            return false;
        parts[i] = *result;
        broadcast_items(reader, &parts[i], input);
    }
    bool are_ints = result->type == SCALAR_INT64 || result->type == SCALAR_INT32;
    struct value **items = parts[0].items;
    for (int64_t i = 0; i < fixed_count(result); i++) {
        if (!are_ints && items[i]->kind != VALUE_BOOL) return false;
        items[i] = int_choose(reader, items[i], parts[1].items[i], parts[2].items[i]);
    }
    result->items = items;
    return true;
}

static struct operand *where(struct reader *reader) {
    struct operand *result = operand_like(reader, reader->inputs[1], NULL);
    broadcast_lengths(result, result, reader->inputs[0]);
    broadcast_lengths(result, result, reader->inputs[2]);
    if (!choose_items(reader, result))
        result->tensor = EMIT("aten::where.self", INPUT(0), INPUT(1), INPUT(2));
    return result;
}

static struct operand *clip(struct reader *reader) {
    struct operand *x = reader->inputs[0], *low = reader->inputs[1], *high = reader->inputs[2];
    if (!low && !high) return x;
    if ((low && !low->items) || (high && !high->items))
        return operand_like(reader, x, EMIT("aten::clamp.Tensor", INPUT(0), INPUT(1), INPUT(2)));
    return operand_like(reader, x,
                        EMIT("aten::clamp", INPUT(0), low ? number_of(reader, low) : NONE,
                             high ? number_of(reader, high) : NONE));
}

static struct operand *cast_to(struct reader *reader, enum scalar_type type) {
    struct operand *x = reader->inputs[0];
    if (x->type == type) return x;
    struct operand *result = operand_like(reader, x, NULL);
    result->type = type;
    if (!x->items || !can_be_item(type)) {
        result->tensor = cast_tensor(reader, x, type);
        return result;
    }
    result->items = NEW(struct value *, fixed_count(x));
    for (int64_t i = 0; i < fixed_count(x); i++)
        result->items[i] = number_cast(reader, x->items[i], x->type, type);
    return result;
}

static struct operand *cast(struct reader *reader) {
    return cast_to(reader, onnx_type(reader->file->arena, int_attribute(reader, "to", 0), "Cast"));
}

static struct operand *cast_like(struct reader *reader) {
    return cast_to(reader, reader->inputs[1]->type);
}

static struct operand *identity(struct reader *reader) {
    return reader->inputs[0];
}

static struct operand *dropout(struct reader *reader) {
    if (reader->inputs[2]) {
        const struct value *trains = number_of(reader, reader->inputs[2]);
        if (trains->kind != VALUE_BOOL || trains->integer)
            refuse_node(reader, "is for training; export the model in eval mode");
    }
    if (wants_output(reader, 1)) {
        struct value *mask = with_type(reader, EMIT("aten::ones_like", INPUT(0)), SCALAR_BOOL);
        reader->outputs[1] = operand_like(reader, reader->inputs[0], mask);
        reader->outputs[1]->type = SCALAR_BOOL;
    }
    return reader->inputs[0];
}

const struct onnx_operator onnx_arithmetic[] = {
    {"Add", add, 2, "aten::add.Tensor"},
    {"Sub", binary, 2, "aten::sub.Tensor"},
    {"Mul", binary, 2, "aten::mul.Tensor"},
    {"Div", divide, 2, "aten::div.Tensor"},
    {"Mod", modulo, 2, NULL, "fmod"},
    {"Pow", power, 2},
    {"Min", binary, EVERY_INPUT, "aten::minimum"},
    {"Max", binary, EVERY_INPUT, "aten::maximum"},
    {"Sum", binary, EVERY_INPUT, "aten::add.Tensor"},
    {"Mean", mean, EVERY_INPUT, "aten::add.Tensor"},
    {"Equal", compare, 2, "aten::eq.Tensor"},
    {"Less", compare, 2, "aten::lt.Tensor"},
    {"LessOrEqual", compare, 2, "aten::le.Tensor"},
    {"Greater", compare, 2, "aten::gt.Tensor"},
    {"GreaterOrEqual", compare, 2, "aten::ge.Tensor"},
    {"And", binary, 2, "aten::logical_and"},
    {"Or", binary, 2, "aten::logical_or"},
    {"Xor", binary, 2, "aten::logical_xor"},
    {"Not", unary, 1, "aten::logical_not"},
    {"BitwiseAnd", binary, 2, "aten::bitwise_and.Tensor"},
    {"BitwiseOr", binary, 2, "aten::bitwise_or.Tensor"},
    {"BitwiseXor", binary, 2, "aten::bitwise_xor.Tensor"},
    {"BitwiseNot", unary, 1, "aten::bitwise_not"},
    {"Abs", unary, 1, "aten::abs"},
    {"Neg", unary, 1, "aten::neg"},
    {"Sign", unary, 1, "aten::sign"},
    {"Floor", unary, 1, "aten::floor"},
    {"Ceil", unary, 1, "aten::ceil"},
    {"Round", unary, 1, "aten::round"},
    {"Reciprocal", unary, 1, "aten::reciprocal"},
    {"Sqrt", unary, 1, "aten::sqrt"},
    {"Exp", unary, 1, "aten::exp"},
    {"Expm1", unary, 1, "aten::expm1"},
    {"Log", unary, 1, "aten::log"},
    {"Log1p", unary, 1, "aten::log1p"},
    {"Erf", unary, 1, "aten::erf"},
    {"Sin", unary, 1, "aten::sin"},
    {"Cos", unary, 1, "aten::cos"},
    {"Tan", unary, 1, "aten::tan"},
    {"Asin", unary, 1, "aten::asin"},
    {"Acos", unary, 1, "aten::acos"},
    {"Atan", unary, 1, "aten::atan"},
    {"Sinh", unary, 1, "aten::sinh"},
    {"Cosh", unary, 1, "aten::cosh"},
    {"Asinh", unary, 1, "aten::asinh"},
    {"Acosh", unary, 1, "aten::acosh"},
    {"Atanh", unary, 1, "aten::atanh"},
    {"IsNaN", is_nan, 1},
    {"IsInf", is_inf, 1, NULL, "detect_negative detect_positive"},
    {"Where", where, 3},
    {"Clip", clip, 1},
    /* Their other attributes are for the 8-bit floats. */
    {"Cast", cast, 1, NULL, "to saturate round_mode"},
    {"CastLike", cast_like, 2, NULL, "saturate round_mode"},
    {"Identity", identity, 1, .takes_sequences = true},
    {"Dropout", dropout, 1, NULL, "seed"},
    {0},
};
