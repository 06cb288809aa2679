/* Activation functions. */
#include "runtime/graph/onnx/reader.h"

#include <math.h>

static struct operand *like_input(struct reader *reader, struct value *tensor) {
    return operand_like(reader, reader->inputs[0], tensor);
}

static struct operand *plain(struct reader *reader) {
    return like_input(reader, EMIT(reader->target, INPUT(0)));
}

static struct operand *with_alpha(struct reader *reader) {
    return like_input(reader,
                      EMIT(reader->target, INPUT(0), FLOAT(float_attribute(reader, "alpha", 1))));
}

static struct operand *leaky_relu(struct reader *reader) {
    return like_input(
        reader, EMIT("aten::leaky_relu", INPUT(0), FLOAT(float_attribute(reader, "alpha", 0.01))));
}

static struct operand *thresholded_relu(struct reader *reader) {
    return like_input(reader, EMIT("aten::threshold", INPUT(0),
                                   FLOAT(float_attribute(reader, "alpha", 1)), INT(0)));
}

static struct operand *prelu(struct reader *reader) {
    const struct operand *slope = reader->inputs[1];
    int64_t count = fixed_count(slope);
    int rank = reader->inputs[0]->rank;
    struct value *x = INPUT(0);
    if (count == 1 || (count > 1 && rank > 1 && count == fixed_length(slope, 1 - rank)))
        return like_input(reader,
                          EMIT("aten::prelu", x, EMIT("aten::flatten.using_ints", INPUT(1))));
    return like_input(reader, EMIT("aten::where.self", EMIT("aten::lt.Scalar", x, INT(0)),
                                   EMIT("aten::mul.Tensor", x, INPUT(1)), x));
}

static struct operand *selu(struct reader *reader) {
    return like_input(reader, EMIT("aten::elu", INPUT(0),
                                   FLOAT(float_attribute(reader, "alpha", 1.6732632423543772)),
                                   FLOAT(float_attribute(reader, "gamma", 1.0507009873554805))));
}

static struct operand *gelu(struct reader *reader) {
    const char *form = choice_attribute(reader, "approximate", "none tanh") ? "tanh" : "none";
    return like_input(reader,
                      with_argument(EMIT("aten::gelu", INPUT(0)), "approximate", STRING(form)));
}

static struct operand *hard_sigmoid(struct reader *reader) {
    double alpha = float_attribute(reader, "alpha", 0.2),
           beta = float_attribute(reader, "beta", 0.5);
    if (fabs(alpha - 1. / 6) < 1e-7 && beta == 0.5) return plain(reader);
    struct value *ramp =
        EMIT("aten::add.Scalar", EMIT("aten::mul.Scalar", INPUT(0), FLOAT(alpha)), FLOAT(beta));
    return like_input(reader, EMIT("aten::clamp", ramp, INT(0), INT(1)));
}

static struct operand *swish(struct reader *reader) {
    double alpha = float_attribute(reader, "alpha", 1);
    if (alpha == 1) return plain(reader);
    struct value *gate = EMIT("aten::sigmoid", EMIT("aten::mul.Scalar", INPUT(0), FLOAT(alpha)));
    return like_input(reader, EMIT("aten::mul.Tensor", INPUT(0), gate));
}

static struct operand *softsign(struct reader *reader) {
    struct value *divisor = EMIT("aten::add.Scalar", EMIT("aten::abs", INPUT(0)), INT(1));
    return like_input(reader, EMIT("aten::div.Tensor", INPUT(0), divisor));
}

static struct operand *softmax(struct reader *reader) {
    return like_input(reader,
                      EMIT(reader->target, INPUT(0), INT(int_attribute(reader, "axis", -1))));
}

const struct onnx_operator onnx_activations[] = {
    {"Relu", plain, 1, "aten::relu"},
    {"Sigmoid", plain, 1, "aten::sigmoid"},
    {"Tanh", plain, 1, "aten::tanh"},
    {"HardSwish", plain, 1, "aten::hardswish"},
    {"Mish", plain, 1, "aten::mish"},
    {"Softplus", plain, 1, "aten::softplus"},
    {"Elu", with_alpha, 1, "aten::elu", "alpha"},
    {"Celu", with_alpha, 1, "aten::celu", "alpha"},
    {"LeakyRelu", leaky_relu, 1, NULL, "alpha"},
    {"ThresholdedRelu", thresholded_relu, 1, NULL, "alpha"},
    {"PRelu", prelu, 2},
    {"Selu", selu, 1, NULL, "alpha gamma"},
    {"Gelu", gelu, 1, NULL, "approximate"},
    {"HardSigmoid", hard_sigmoid, 1, "aten::hardsigmoid", "alpha beta"},
    {"Swish", swish, 1, "aten::silu", "alpha"},
    {"Softsign", softsign, 1},
    {"Softmax", softmax, 1, "aten::softmax.int", "axis"},
    {"LogSoftmax", softmax, 1, "aten::log_softmax.int", "axis"},
    {0},
};
