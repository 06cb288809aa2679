/* Operators that make a tensor from attributes or numbers. */
#include "runtime/graph/onnx/reader.h"

static struct operand *constant(struct reader *reader) {
    const Onnx__AttributeProto *given;
    struct view view = {SCALAR_FLOAT32, 0, .strides = {1}};
    if ((given = ATTRIBUTE("value", TENSOR)))
        view = onnx_tensor(reader->file, given->t);
    else if ((given = ATTRIBUTE("value_float", FLOAT)))
        view.data = (void *)&given->f;
    else if ((given = ATTRIBUTE("value_int", INT)))
        view = (struct view){SCALAR_INT64, .data = (void *)&given->i};
    else if ((given = ATTRIBUTE("value_floats", FLOATS)))
        view = (struct view){SCALAR_FLOAT32, 1, {(int64_t)given->n_floats}, {1}, given->floats};
    else if ((given = ATTRIBUTE("value_ints", INTS)))
        view = (struct view){SCALAR_INT64, 1, {(int64_t)given->n_ints}, {1}, given->ints};
    else
        refuse_node(reader, "has no value");
    if (!view.data) view.data = NEW(int64_t, 1);
    return constant_operand(reader, &view);
}

static struct operand *constant_of_shape(struct reader *reader) {
    const Onnx__AttributeProto *given = ATTRIBUTE("value", TENSOR);
    struct view view = given ? onnx_tensor(reader->file, given->t)
                             : (struct view){SCALAR_FLOAT32, .data = NEW(float, 1)};
    if (view_count(&view) != 1) refuse_node(reader, "needs one value");
    view.rank = 0;
    struct operand *fill = constant_operand(reader, &view);
    struct value *shape = int_list_of(reader, reader->inputs[0]);
    struct operand *result = new_operand(
        reader, view.type, shape->kind == VALUE_LIST ? shape->list.count : UNKNOWN_RANK, NULL);
    for (int i = 0; i < result->rank; i++) result->lengths[i] = shape->list.items[i];
    if (fill->items && is_small(result))
        broadcast_items(reader, result, fill);
    else if (fill->items)
        result->tensor = with_type(reader, EMIT("aten::full", shape, fill->items[0]), view.type);
    else
        result->tensor = EMIT("aten::expand", fill->tensor, shape);
    return result;
}

static struct operand *range(struct reader *reader) {
    enum scalar_type type = reader->inputs[0]->type;
    struct value *start = number_of(reader, reader->inputs[0]);
    struct value *limit = number_of(reader, reader->inputs[1]);
    struct value *step = number_of(reader, reader->inputs[2]);
    struct operand *result = new_operand(reader, type, 1, NULL);
    /* libtorch refuses a range that runs the wrong way, which here is empty. */
    if (!is_float_type(type) && step->kind == VALUE_INT && step->integer > 0) {
        if (!is_constant_int(start, 0) || !is_natural(limit)) limit = int_max(reader, limit, start);
        struct value *span = int_sub(reader, limit, start);
        result->lengths[0] = int_div(reader, int_add(reader, span, INT(step->integer - 1)), step);
    }
    result->tensor = with_type(reader, EMIT("aten::arange.start_step", start, limit, step), type);
    return result;
}

static struct operand *eye_like(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct operand *result = operand_like(reader, x, NULL);
    if (ATTRIBUTE("dtype", INT))
        result->type = onnx_type(reader->file->arena, int_attribute(reader, "dtype", 0), "EyeLike");
    struct value *diagonal = INT(int_attribute(reader, "k", 0));
    struct value *ones = with_type(reader, EMIT("aten::ones", lengths_of(reader, x)), result->type);
    result->tensor = EMIT("aten::tril", EMIT("aten::triu", ones, diagonal), diagonal);
    return result;
}

const struct onnx_operator onnx_constants[] = {
    {"Constant", constant, 0, NULL, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, 1, NULL, "value"},
    {"Range", range, 3, NULL, "stash_type"},
    {"EyeLike", eye_like, 1, NULL, "dtype k"},
    {0},
};
