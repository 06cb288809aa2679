/* Puts back together what PyTorch's exporters take apart. The passes know the spelt-out norms,
 * activations and attention from any format; these are the forms that only ONNX has. */
#include "runtime/graph/onnx/reader.h"

#include <math.h>
#include <string.h>

/* The node that gave the value, if it has that name. */
static const struct node *given_by(const struct value *value, const char *name) {
    bool is_result = value && value->kind == VALUE_RESULT;
    return is_result && strcmp(value->node->name, name) == 0 ? value->node : NULL;
}

static const struct node *made_by(const struct operand *operand, const char *name) {
    return operand ? given_by(operand->tensor, name) : NULL;
}

struct value *fuse_bias(struct reader *reader, const struct operand *product,
                        const struct operand *bias) {
    const struct node *linear = made_by(product, "aten::linear");
    if (!linear || linear->block != reader->block ||
        linear->arguments[2].value->kind != VALUE_NONE || !constant_of(bias) || bias->rank != 1 ||
        !is_same_int(bias->lengths[0], known_length(product, -1)))
        return NULL;
    return EMIT("aten::linear", linear->arguments[0].value, linear->arguments[1].value,
                bias->tensor);
}

/* Whether the second has the first's lengths, with the last two exchanged. */
static bool has_swapped_lengths(const struct operand *a, const struct operand *b) {
    bool has = a->rank == b->rank && a->rank >= 2;
    for (int axis = -a->rank; has && axis < 0; axis++)
        has = is_same_int(known_length(a, axis), known_length(b, axis < -2 ? axis : -3 - axis));
    return has;
}

struct value *fuse_transposition(struct reader *reader, const struct operand *swapped,
                                 const struct operand *result) {
    const struct node *permute = made_by(swapped, "aten::permute");
    const struct operand *flat = swapped->source;
    if (!permute || swapped->rank != 3 || !made_by(flat, "aten::reshape") || !flat->source)
        return NULL;
    const struct operand *keys = flat->source;
    struct value *const *order = permute->arguments[1].value->list.items;
    bool fits = permute->arguments[0].value == flat->tensor && order[0]->integer == 0 &&
                order[1]->integer == 2 && flat->tensor->node->arguments[0].value == keys->tensor &&
                has_swapped_lengths(keys, result) &&
                is_same_int(known_length(flat, -1), known_length(keys, -1)) &&
                is_same_int(known_length(flat, -2), known_length(keys, -2));
    return fits ? EMIT("aten::transpose.int", keys->tensor, INT(-2), INT(-1)) : NULL;
}

/* NaN unless it is a constant float32 tensor with no axes. */
static float number_in(const struct value *value) {
    float number = NAN;
    if (value->kind == VALUE_TENSOR && value->view->type == SCALAR_FLOAT32 && !value->view->rank)
        memcpy(&number, value->view->data, sizeof number);
    return number;
}

static struct value *without_scale(struct value *value, double *scale) {
    const struct node *product = given_by(value, "aten::mul");
    float factor = product ? number_in(product->arguments[1].value) : NAN;
    if (!product || isnan(factor)) return value;
    *scale *= factor;
    return product->arguments[0].value;
}

/* The scores, if the weights are their softmax with 0 for NaN, as for a row that is all masked. */
static struct value *safe_softmax_of(const struct operand *weights) {
    const struct node *choice = made_by(weights, "aten::where");
    if (!choice || weights->rank != 4 || number_in(choice->arguments[1].value) != 0) return NULL;
    const struct node *test = given_by(choice->arguments[0].value, "aten::isnan");
    const struct node *softmax = given_by(choice->arguments[2].value, "aten::softmax");
    bool fits = test && softmax && test->arguments[0].value == choice->arguments[2].value &&
                (is_constant_int(softmax->arguments[1].value, -1) ||
                 is_constant_int(softmax->arguments[1].value, 3));
    return fits ? softmax->arguments[0].value : NULL;
}

struct value *fuse_masked_attention(struct reader *reader, const struct operand *weights,
                                    const struct operand *values) {
    const struct node *sum = given_by(safe_softmax_of(weights), "aten::add");
    const struct node *product = sum ? given_by(sum->arguments[0].value, "aten::matmul") : NULL;
    if (!product || values->rank != 4) return NULL;
    double scale = 1;
    struct value *queries = without_scale(product->arguments[0].value, &scale);
    struct value *keys = EMIT("aten::transpose.int",
                              without_scale(product->arguments[1].value, &scale), INT(-2), INT(-1));
    struct value *y = EMIT("aten::scaled_dot_product_attention", queries, keys,
                           tensor_of(reader, values), sum->arguments[1].value);
    return with_argument(y, "scale", FLOAT(scale));
}

int count_chunks(struct operand *const parts[], int count, int64_t axis, struct value **whole) {
    int64_t reached = 0;
    for (int i = 0; i < count; i++) {
        const struct node *slice = made_by(parts[i], "aten::slice");
        const struct operand *source = parts[i]->source;
        if (!slice || !source || slice->argument_count != 5 || source != parts[0]->source ||
            slice->arguments[0].value != source->tensor ||
            !is_constant_int(slice->arguments[1].value, axis) ||
            !is_constant_int(slice->arguments[2].value, reached) ||
            !is_constant_int(slice->arguments[4].value, 1) || fixed_length(parts[i], axis) < 1 ||
            fixed_length(parts[i], axis) > fixed_length(source, axis) - reached)
            return 0;
        reached += fixed_length(parts[i], axis);
        if (reached < fixed_length(source, axis)) continue;
        *whole = source->tensor;
        return i + 1;
    }
    return 0;
}
