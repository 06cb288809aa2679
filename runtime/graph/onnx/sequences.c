/* Sequences of tensors. Where the members are known, they are used directly, and the list is dead.
 */
#include "runtime/graph/onnx/reader.h"

static struct operand *sequence_of(struct reader *reader, enum scalar_type type,
                                   struct operand **members, int count) {
    struct operand *sequence = count ? operand_like(reader, members[0], NULL)
                                     : new_operand(reader, type, UNKNOWN_RANK, NULL);
    struct value **tensors = NEW(struct value *, count);
    for (int i = 0; i < count; i++) {
        if (members[i]->is_sequence) refuse_node(reader, "puts a sequence in a sequence");
        keep_common_lengths(sequence, members[i]);
        tensors[i] = tensor_of(reader, members[i]);
    }
    sequence->tensor =
        block_add_node(reader->block, "prim::ListConstruct", tensors, count, 1)->results.items[0];
    sequence->is_sequence = true;
    sequence->members = members;
    sequence->member_count = count;
    return sequence;
}

static const struct operand *given_sequence(struct reader *reader) {
    for (int i = 0; i < reader->input_count; i++)
        if (reader->inputs[i] && reader->inputs[i]->is_sequence != !i)
            refuse_node(reader, "needs a sequence as its first input, and only there");
    return reader->inputs[0];
}

static struct operand *empty(struct reader *reader) {
    enum scalar_type type =
        onnx_type(reader->file->arena, int_attribute(reader, "dtype", 1), "SequenceEmpty");
    return sequence_of(reader, type, reader->inputs, 0);
}

static struct operand *construct(struct reader *reader) {
    return sequence_of(reader, reader->inputs[0]->type, reader->inputs, reader->input_count);
}

static struct operand *length(struct reader *reader) {
    const struct operand *sequence = given_sequence(reader);
    struct operand *result = items_operand(reader, SCALAR_INT64, 0, 1);
    result->items[0] =
        sequence->members ? INT(sequence->member_count) : EMIT("aten::len.t", sequence->tensor);
    return result;
}

static struct operand *member_at(struct reader *reader) {
    const struct operand *sequence = given_sequence(reader);
    struct value *place = number_of(reader, reader->inputs[1]);
    int count = sequence->member_count;
    if (place->kind == VALUE_INT && place->integer >= -count && place->integer < count)
        return sequence->members[(place->integer + count) % count];
    return operand_like(reader, sequence, EMIT("aten::__getitem__.t", sequence->tensor, place));
}

static struct operand *insert(struct reader *reader) {
    const struct operand *sequence = given_sequence(reader);
    int count = sequence->member_count;
    if (sequence->members && !reader->inputs[2] && count < MAX_ITEMS) {
        struct operand **members = NEW(struct operand *, count + 1);
        for (int i = 0; i <= count; i++)
            members[i] = i < count ? sequence->members[i] : reader->inputs[1];
        return sequence_of(reader, sequence->type, members, count + 1);
    }
    struct value *list = EMIT("saccade::inserted", sequence->tensor, INPUT(1),
                              reader->inputs[2] ? number_of(reader, reader->inputs[2]) : NONE);
    /* Members are taken to have one rank. */
    struct operand *result = new_operand(reader, sequence->type, reader->inputs[1]->rank, list);
    if (sequence->rank != UNKNOWN_RANK) keep_common_lengths(result, sequence);
    result->is_sequence = true;
    return result;
}

static struct operand *split(struct reader *reader) {
    const struct operand *x = reader->inputs[0], *sizes = reader->inputs[1];
    int64_t axis = int_attribute(reader, "axis", 0);
    bool drops_axis = !sizes && !int_attribute(reader, "keepdims", 1);
    struct operand *result = part_of(reader, x, axis, sizes ? NULL : INT(1), NULL);
    if (drops_axis && x->rank != UNKNOWN_RANK) remove_axis(result, AXIS_OF(x, axis));
    result->is_sequence = true;
    struct value *each = !sizes                   ? INT(1)
                         : rank_of(reader, sizes) ? int_list_of(reader, sizes)
                                                  : number_of(reader, sizes);
    if (drops_axis)
        result->tensor = EMIT("aten::unbind.int", INPUT(0), INT(axis));
    else
        result->tensor =
            EMIT(sizes && sizes->rank ? "aten::split_with_sizes" : "aten::split.Tensor", INPUT(0),
                 each, INT(axis));

    int64_t whole = fixed_length(x, axis), count = each->list.count;
    if (each->kind == VALUE_INT && each->integer > 0 && whole > 0)
        count = (whole - 1) / each->integer + 1;
    if (!count || count > MAX_LIST_ITEMS) return result;
    struct value **parts = EMIT_MANY((int)count, "prim::ListUnpack", result->tensor);
    result->members = NEW(struct operand *, result->member_count = (int)count);
    for (int i = 0; i < count; i++) {
        struct value *own = each->list.count
                                ? each->list.items[i]
                                : int_min(reader, each, INT(whole - i * each->integer));
        result->members[i] = drops_axis ? operand_like(reader, result, parts[i])
                                        : part_of(reader, x, axis, own, parts[i]);
    }
    return result;
}

static struct operand *join(struct reader *reader) {
    const struct operand *sequence = given_sequence(reader);
    int64_t axis = int_attribute(reader, "axis", 0);
    if (int_attribute(reader, "new_axis", 0)) {
        struct operand *result =
            operand_like(reader, sequence, EMIT("aten::stack", sequence->tensor, INT(axis)));
        if (result->rank != UNKNOWN_RANK)
            insert_axis(reader, result, axis_within(reader, axis, result->rank + 1),
                        sequence->members ? INT(sequence->member_count) : NULL);
        return result;
    }
    if (sequence->member_count)
        return concatenate(reader, sequence->members, sequence->member_count, axis);
    return part_of(reader, sequence, axis, NULL, EMIT("aten::cat", sequence->tensor, INT(axis)));
}

const struct onnx_operator onnx_sequences[] = {
    {"SequenceEmpty", empty, 0, NULL, "dtype"},
    {"SequenceConstruct", construct, EVERY_INPUT},
    {"SequenceLength", length, 1, .takes_sequences = true},
    {"SequenceAt", member_at, 2, .takes_sequences = true},
    {"SequenceInsert", insert, 2, .takes_sequences = true},
    {"SplitToSequence", split, 1, NULL, "axis keepdims"},
    {"ConcatFromSequence", join, 1, NULL, "axis new_axis", true},
    {0},
};
