/* Branches and loops. What a block computes is gone after it, so only tensors leave one. */
#include "runtime/graph/onnx/reader.h"

static struct reader inner_reader(const struct reader *reader, struct block *block) {
    struct reader inner = *reader;
    inner.block = block;
    inner.operands = (struct names){reader->file->arena, &reader->operands};
    return inner;
}

static struct value *truth_of(struct reader *reader, const struct operand *condition) {
    if (condition->is_sequence || condition->type != SCALAR_BOOL)
        refuse_node(reader, "has a condition that is not a bool");
    return number_of(reader, condition);
}

static struct operand **translate_branch(struct reader *reader, struct block *block, bool is_then) {
    const Onnx__GraphProto *graph =
        graph_attribute(reader, is_then ? "then_branch" : "else_branch");
    if (graph->n_output != (size_t)reader->output_count)
        refuse_node(reader, "has a branch with another number of outputs");
    struct reader inner = inner_reader(reader, block);
    struct operand **outputs = translate_graph(&inner, graph);
    for (int i = 0; block != reader->block && i < reader->output_count; i++)
        block_add_output(block, tensor_of(&inner, outputs[i]));
    return outputs;
}

/* For a value that is either of the two. */
static struct operand *either(struct reader *reader, const struct operand *a,
                              const struct operand *b, struct value *tensor) {
    if (a->is_sequence != b->is_sequence || a->type != b->type)
        refuse_node(reader, "gives values of different types for one output");
    /* An empty sequence says nothing of its members. */
    if (a->members && !a->member_count) a = b;
    struct operand *result = operand_like(reader, a, tensor);
    if (!b->members || b->member_count) keep_common_lengths(result, b);
    result->is_sequence = a->is_sequence;
    result->may_be_empty = a->may_be_empty || b->may_be_empty;
    return result;
}

static struct operand *branch(struct reader *reader) {
    struct value *truth = truth_of(reader, reader->inputs[0]);
    if (truth->kind == VALUE_BOOL) {
        struct operand **outputs = translate_branch(reader, reader->block, truth->integer);
        for (int i = 0; i < reader->output_count; i++) reader->outputs[i] = outputs[i];
        return outputs[0];
    }
    struct node *node =
        block_add_node(reader->block, "prim::If", VALUES(truth), reader->output_count);
    struct operand **then = translate_branch(reader, node_add_block(node), true);
    struct operand **otherwise = translate_branch(reader, node_add_block(node), false);
    for (int i = 0; i < reader->output_count; i++)
        reader->outputs[i] = either(reader, then[i], otherwise[i], node->results.items[i]);
    return reader->outputs[0];
}

/* A carried value keeps its rank, but its lengths may change. Nothing is known of a sequence's
 * members. */
static struct operand *carried_like(struct reader *reader, const struct operand *first,
                                    struct value *parameter) {
    struct operand *operand = new_operand(
        reader, first->type, first->is_sequence ? UNKNOWN_RANK : first->rank, parameter);
    operand->is_sequence = first->is_sequence;
    operand->may_be_empty = first->may_be_empty;
    return operand;
}

static void name_parameters(struct reader *reader, struct reader *inner,
                            const Onnx__GraphProto *body) {
    struct operand *round = items_operand(reader, SCALAR_INT64, 0, 1);
    struct operand *goes_on = items_operand(reader, SCALAR_BOOL, 0, 1);
    round->items[0] = block_add_parameter(inner->block);
    goes_on->items[0] = BOOL(true);
    names_set(&inner->operands, body->input[0]->name, round);
    names_set(&inner->operands, body->input[1]->name, goes_on);
    for (int i = 2; i < reader->input_count; i++)
        names_set(&inner->operands, body->input[i]->name,
                  carried_like(reader, reader->inputs[i], block_add_parameter(inner->block)));
}

static void forget_unfixed_lengths(struct operand *operand) {
    for (int i = 0; i < operand->rank; i++)
        if (fixed_length(operand, i) == UNKNOWN) operand->lengths[i] = NULL;
}

/* What each round gave, stacked. After no round there is nothing to tell its lengths. */
static struct operand *stack_rounds(struct reader *reader, const struct operand *each,
                                    struct value *list) {
    if (each->is_sequence) refuse_node(reader, "gives a sequence in each round");
    struct operand *result = operand_like(reader, each, NULL);
    forget_unfixed_lengths(result);
    if (result->rank != UNKNOWN_RANK) insert_axis(reader, result, 0, NULL);
    int64_t lengths[TENSOR_MAX_RANK] = {0};
    for (int i = 1; i < result->rank; i++)
        lengths[i] = result->lengths[i] ? result->lengths[i]->integer : 0;
    struct node *node = block_add_node(
        reader->block, "prim::If", VALUES(EMIT("aten::Bool.int", EMIT("aten::len.t", list))), 1);
    struct block *some = node_add_block(node), *none = node_add_block(node);
    block_add_output(some, CALL(some, "aten::stack", list));
    struct value *empty =
        CALL(none, "aten::zeros", INTS(lengths, result->rank > 0 ? result->rank : 1));
    block_add_output(none, with_type(reader, empty, result->type));
    result->tensor = node->results.items[0];
    result->may_be_empty = true;
    return result;
}

static struct operand *loop(struct reader *reader) {
    const Onnx__GraphProto *body = graph_attribute(reader, "body");
    const struct operand *most = reader->inputs[0], *condition = reader->inputs[1];
    int carried = reader->input_count - 2, count = reader->output_count;
    if (carried < 0 || count < carried || body->n_input != (size_t)reader->input_count ||
        body->n_output != (size_t)count + 1 ||
        (most && (most->is_sequence || most->type != SCALAR_INT64)))
        refuse_node(reader, "has a body that does not fit its inputs and outputs");
    struct value **arguments = NEW(struct value *, 2 + count), **values = arguments + 2;
    arguments[0] = most ? number_of(reader, most) : INT(INT64_MAX);
    arguments[1] = condition ? truth_of(reader, condition) : BOOL(true);
    for (int i = 0; i < count; i++) {
        if (i < carried && !reader->inputs[2 + i]) refuse_node(reader, "lacks its input %d", 2 + i);
        values[i] = i < carried ? INPUT(2 + i)
                                : block_add_node(reader->block, "prim::ListConstruct", NULL, 0, 1)
                                      ->results.items[0];
    }
    struct node *node = block_add_node(reader->block, "prim::Loop", arguments, 2 + count, count);
    struct reader inner = inner_reader(reader, node_add_block(node));
    name_parameters(reader, &inner, body);
    struct operand **outputs = translate_graph(&inner, body);
    inner.node = reader->node;
    block_add_output(inner.block, condition ? truth_of(&inner, outputs[0]) : BOOL(true));
    for (int i = 0; i < count; i++) {
        const struct operand *last = outputs[1 + i],
                             *first = i < carried ? reader->inputs[2 + i] : NULL;
        if (!first) {
            struct value *list = block_add_parameter(inner.block);
            block_add_output(inner.block, CALL(inner.block, "saccade::inserted", list,
                                               tensor_of(&inner, last), NONE));
            reader->outputs[i] = stack_rounds(reader, last, node->results.items[i]);
            continue;
        }
        block_add_output(inner.block, tensor_of(&inner, last));
        reader->outputs[i] = either(reader, first, last, node->results.items[i]);
        if (reader->outputs[i]->is_sequence)
            forget_unfixed_lengths(reader->outputs[i]);
        else if (first->rank != last->rank && first->rank != UNKNOWN_RANK &&
                 last->rank != UNKNOWN_RANK)
            refuse_node(reader, "changes a value's number of axes from round to round");
    }
    return reader->outputs[0];
}

const struct onnx_operator onnx_control[] = {
    {"If", branch, 1, NULL, "else_branch then_branch"},
    {"Loop", loop, 0, NULL, "body", true},
    {0},
};
