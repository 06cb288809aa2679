/* Puts back together what PyTorch's exporters take apart. The passes know the spelt-out norms,
 * activations and attention from any format; these are the forms that only ONNX has. */
#include "runtime/graph/onnx/reader.h"

#include <string.h>

/* The node that gave the operand's tensor, if it has that name. */
static const struct node *made_by(const struct operand *operand, const char *name) {
    const struct value *tensor = operand ? operand->tensor : NULL;
    bool is_result = tensor && tensor->kind == VALUE_RESULT;
    return is_result && strcmp(tensor->node->name, name) == 0 ? tensor->node : NULL;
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
