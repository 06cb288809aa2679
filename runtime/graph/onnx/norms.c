/* Normalisations. */
#include "runtime/graph/onnx/reader.h"

static struct value *epsilon_of(struct reader *reader) {
    return FLOAT(float_attribute(reader, "epsilon", 1e-5));
}

/* As weight standardisation uses it, even in eval mode. Nothing is kept from run to run. */
static struct operand *batch_norm_by_own_moments(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    int64_t axes[TENSOR_MAX_RANK] = {0, 2, 3, 4, 5, 6, 7};
    struct value *others = INTS(axes, AXIS_OF(x, -1));
    struct value **moments = EMIT_MANY(2, "aten::var_mean.dim", INPUT(0), others, BOOL(false));
    struct value *momentum = FLOAT(float_attribute(reader, "momentum", 0.9));
    for (int i = 1; i <= 2; i++)
        reader->outputs[i] =
            operand_like(reader, reader->inputs[2 + i],
                         EMIT("aten::lerp.Scalar", moments[2 - i], INPUT(2 + i), momentum));
    return operand_like(reader, x,
                        EMIT("aten::batch_norm", INPUT(0), INPUT(1), INPUT(2), NONE, NONE,
                             BOOL(true), FLOAT(0), epsilon_of(reader), BOOL(true)));
}

static struct operand *batch_norm(struct reader *reader) {
    if (int_attribute(reader, "training_mode", 0)) return batch_norm_by_own_moments(reader);
    return operand_like(reader, reader->inputs[0],
                        EMIT("aten::batch_norm", INPUT(0), INPUT(1), INPUT(2), INPUT(3), INPUT(4),
                             BOOL(false), FLOAT(0.1), epsilon_of(reader), BOOL(true)));
}

static struct operand *instance_norm(struct reader *reader) {
    return operand_like(reader, reader->inputs[0],
                        EMIT("aten::instance_norm", INPUT(0), INPUT(1), INPUT(2), NONE, NONE,
                             BOOL(true), FLOAT(0.1), epsilon_of(reader), BOOL(true)));
}

static struct operand *group_norm(struct reader *reader) {
    int64_t groups = int_attribute(reader, "num_groups", 0);
    if (groups < 1) refuse_node(reader, "has no num_groups");
    struct value *channels = length_of(reader, reader->inputs[0], 1), *affine[2];
    for (int i = 0; i < 2; i++) {
        affine[i] = INPUT(1 + i);
        /* Before opset 21 there was one for each group. */
        if (reader->opset < 21 && !is_same_int(known_length(reader->inputs[1 + i], 0), channels))
            affine[i] =
                EMIT("aten::repeat_interleave.self_int", affine[i],
                     int_div(reader, channels, length_of(reader, reader->inputs[1 + i], 0)));
    }
    return operand_like(
        reader, reader->inputs[0],
        EMIT("aten::group_norm", INPUT(0), INT(groups), affine[0], affine[1], epsilon_of(reader)));
}

/* The lengths from the node's axis on. */
static struct value *normalised_shape(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    int64_t axis = int_attribute(reader, "axis", -1);
    int count = axis == -1 ? 1 : rank_of(reader, x) - AXIS_OF(x, axis);
    struct value *lengths[TENSOR_MAX_RANK];
    for (int i = 0; i < count; i++) {
        int64_t of_scale = fixed_length(reader->inputs[1], i - count);
        lengths[i] = of_scale > 1 ? INT(of_scale) : length_of(reader, x, i - count);
    }
    return graph_list(reader->graph, lengths, count);
}

static struct value *stretched(struct reader *reader, int input, struct value *shape) {
    const struct operand *operand = reader->inputs[input];
    bool fits = !operand || operand->rank == shape->list.count;
    for (int i = 0; operand && fits && i < operand->rank; i++)
        fits = is_same_int(operand->lengths[i], shape->list.items[i]);
    return fits ? INPUT(input) : EMIT("aten::expand", INPUT(input), shape);
}

static struct operand *layer_norm(struct reader *reader) {
    const struct operand *x = reader->inputs[0];
    struct value *shape = normalised_shape(reader);
    bool has_moments = wants_output(reader, 1) || wants_output(reader, 2);
    struct value **results = EMIT_MANY(
        has_moments ? 3 : 1, has_moments ? "aten::native_layer_norm" : "aten::layer_norm", INPUT(0),
        shape, stretched(reader, 1, shape), stretched(reader, 2, shape), epsilon_of(reader));
    for (int i = 1; has_moments && i <= 2; i++)
        reader->outputs[i] = new_operand(reader, SCALAR_FLOAT32, x->rank,
                                         EMIT("aten::to.dtype", results[i], INT(SCALAR_FLOAT32)));
    return operand_like(reader, x, results[0]);
}

static struct operand *rms_norm(struct reader *reader) {
    struct value *shape = normalised_shape(reader);
    return operand_like(
        reader, reader->inputs[0],
        EMIT("aten::rms_norm", INPUT(0), shape, stretched(reader, 1, shape), epsilon_of(reader)));
}

static struct operand *lp_norm(struct reader *reader) {
    struct value *norm =
        EMIT("aten::linalg_vector_norm", INPUT(0), INT(int_attribute(reader, "p", 2)),
             LIST(INT(int_attribute(reader, "axis", -1))), BOOL(true));
    norm = EMIT("aten::masked_fill.Scalar", norm, EMIT("aten::eq.Scalar", norm, INT(0)), INT(1));
    return operand_like(reader, reader->inputs[0], EMIT("aten::div.Tensor", INPUT(0), norm));
}

const struct onnx_operator onnx_norms[] = {
    {"BatchNormalization", batch_norm, 5, NULL, "epsilon momentum training_mode"},
    {"InstanceNormalization", instance_norm, 3, NULL, "epsilon"},
    {"GroupNormalization", group_norm, 3, NULL, "epsilon num_groups stash_type"},
    {"LayerNormalization", layer_norm, 2, NULL, "axis epsilon stash_type"},
    {"RMSNormalization", rms_norm, 2, NULL, "axis epsilon stash_type"},
    {"LpNormalization", lp_norm, 1, NULL, "axis p"},
    {0},
};
