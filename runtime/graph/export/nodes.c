#include "runtime/graph/export/nodes.h"

#include "runtime/graph/export/archive.h"

#include <stdio.h>
#include <string.h>

enum { MAX_NAME_BYTES = 192 };

/* The file's node. */
struct call {
    struct scope *scope;
    struct block *block;
    const struct tree *inputs, *outputs;
    const char *name;      /* its namespace and all, such as "aten::add.Tensor" */
    const char *aten_name; /* such as "add"; empty in another namespace */
};

static const char *after(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

/* Each of the names is between spaces. */
static bool is_one_of(const char *name, const char *names) {
    char word[MAX_NAME_BYTES + 2];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(names, word);
}

static const struct tree *input_of(const struct call *call, int position) {
    return tree_get(tree_item(call->inputs, position), "arg");
}

static struct term read_input(const struct call *call, int position) {
    return scope_read(call->scope, input_of(call, position));
}

static void append_all(struct graph *graph, struct values *values, struct values more) {
    for (int i = 0; i < more.count; i++) values_append(&graph->arena, values, more.items[i]);
}

/* From that input on, with lists spread out. */
static struct values read_operands(const struct call *call, int first, int end) {
    struct values operands = {0};
    for (int i = first; i < end; i++) {
        struct value *value = read_input(call, i).value;
        append_all(call->block->graph, &operands,
                   value->kind == VALUE_LIST ? value->list : (struct values){&value, 1});
    }
    return operands;
}

/* Reads the graph that is that input into the block, and gives its outputs. */
static struct values read_inner(const struct call *call, int position, struct block *block,
                                struct values operands) {
    const struct tree *graph = tree_get(tree_get(input_of(call, position), "as_graph"), "graph");
    struct scope scope = scope_open(graph, block, call->scope->steps);
    scope_define_all(&scope, tree_get(graph, "inputs"), operands);
    return nodes_read(&scope, graph);
}

static struct value *truth_of(struct block *block, const struct tree *argument,
                              struct value *value) {
    return tree_find(argument, "as_tensor") ? CALL(block, "aten::is_nonzero", value) : value;
}

static void give_outputs(struct block *block, struct values outputs) {
    if (outputs.count != block->owner->results.count)
        refuse_damaged(&block->graph->arena, "a branch or a loop gives too few or too many values");
    append_all(block->graph, &block->outputs, outputs);
}

/* cond(predicate, if_true, if_false, operands) */
static struct values read_cond(const struct call *call) {
    struct value *truth = truth_of(call->block, input_of(call, 0), read_input(call, 0).value);
    struct values operands = read_operands(call, 3, call->inputs->count);
    struct node *node = block_add_node(call->block, "prim::If", VALUES(truth), 0);
    for (int i = 1; i <= 2; i++) {
        struct block *branch = node_add_block(node);
        struct values outputs = read_inner(call, i, branch, operands);
        while (i == 1 && node->results.count < outputs.count) node_add_result(node);
        give_outputs(branch, outputs);
    }
    return node->results;
}

static struct values joined(struct graph *graph, struct values first, struct values second) {
    struct values all = {0};
    append_all(graph, &all, first);
    append_all(graph, &all, second);
    return all;
}

static struct value *read_loop_condition(const struct call *call, struct block *block,
                                         struct values operands) {
    struct values outputs = read_inner(call, 0, block, operands);
    if (outputs.count != 1) refuse_damaged(&block->graph->arena, "a loop has no one condition");
    const struct tree *graph = tree_get(tree_get(input_of(call, 0), "as_graph"), "graph");
    return truth_of(block, tree_item(tree_get(graph, "outputs"), 0), outputs.items[0]);
}

/* while_loop(condition, body, carried, others) */
static struct values read_while_loop(const struct call *call) {
    struct graph *graph = call->block->graph;
    struct values carried = read_operands(call, 2, 3);
    struct values others = read_operands(call, 3, call->inputs->count);
    struct value *starts = read_loop_condition(call, call->block, joined(graph, carried, others));
    struct node *node = block_add_node(call->block, "prim::Loop",
                                       VALUES(graph_int(graph, INT64_MAX), starts), carried.count);
    struct block *body = node_add_block(node);
    block_add_parameter(body);
    for (int i = 0; i < carried.count; i++) {
        node_add_argument(node, NULL, carried.items[i]);
        carried.items[i] = block_add_parameter(body);
    }
    carried = read_inner(call, 1, body, joined(graph, carried, others));
    block_add_output(body, read_loop_condition(call, body, joined(graph, carried, others)));
    give_outputs(body, carried);
    return node->results;
}

/* Gradients are always off, and follow_autocast does autocast's work, so wrappers are opened. */
static struct values read_higher_order(const struct call *call, const char *name) {
    if (strcmp(name, "cond") == 0) return read_cond(call);
    if (strcmp(name, "while_loop") == 0) return read_while_loop(call);
    int position = strcmp(name, "wrap_with_set_grad_enabled") == 0 ? 1
                   : strcmp(name, "wrap_with_autocast") == 0       ? 4
                                                                   : -1;
    if (position < 0)
        arena_refuse(call->inputs->arena,
                     "it uses the higher-order operator %.64s, and saccade runs only cond and "
                     "while_loop; rewrite that part, or export it with aot=True",
                     name);
    return read_inner(call, position, call->block,
                      read_operands(call, position + 1, call->inputs->count));
}

/* -1 unless it is a tensor of float16, bfloat16 or float32. */
static int float_type_of(const struct call *call, const struct tree *argument) {
    if (!tree_find(argument, "as_tensor")) return -1;
    const struct tree *dtype = tree_find(scope_declaration(call->scope, argument), "dtype");
    int type = dtype ? (int)read_scalar_type(dtype) : -1;
    return type == SCALAR_FLOAT16 || type == SCALAR_BFLOAT16 || type == SCALAR_FLOAT32 ? type : -1;
}

/* The file has none of the casts that autocast makes, but has the type of every result. Autocast
 * narrows the arguments of these operators, and widens those of some others. */
static struct value *follow_autocast(const struct call *call, int position, struct value *value) {
    static const char narrowing[] =
        " conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution "
        "_convolution conv_tbc linear matmul mm bmm mv addmm addmv addr addbmm baddbmm einsum "
        "tensordot linalg_multi_dot linalg_vecdot prelu scaled_dot_product_attention "
        "_native_multi_head_attention gru_cell lstm_cell rnn_tanh_cell rnn_relu_cell ";
    int own = float_type_of(call, input_of(call, position));
    int result =
        own < 0 || !call->outputs->count ? -1 : float_type_of(call, call->outputs->items[0]);
    const char *name = call->aten_name;
    if (result < 0 || result == own || !*name) return value;
    bool casts = result == SCALAR_FLOAT32 ? name[strlen(name) - 1] != '_' &&
                                                !is_one_of(name, " to _to_copy type_as view ")
                                          : is_one_of(name, narrowing);
    if (!casts) return value;
    return CALL(call->block, "aten::to.dtype", value, graph_int(call->block->graph, result));
}

/* An assertion that rests on no value in a tensor is a guard, put off until the model runs. */
static bool read_size_assertion(const struct call *call) {
    const struct tree *declared = scope_declaration(call->scope, input_of(call, 0));
    const struct tree *formula = tree_find(tree_find(declared, "as_expr"), "expr_str");
    if (!formula || strstr(tree_text(formula), "Symbol('u") || strstr(formula->text, "Symbol('zu"))
        return false;
    const char *message = tree_text(tree_get(input_of(call, 1), "as_string"));
    const char *rule = after(message, "Runtime assertion failed for expression ");
    if (!rule) rule = message;
    const char *end = strstr(rule, " on node '");
    require_size(call->block, read_input(call, 0),
                 end ? arena_text(call->inputs->arena, rule, end - rule) : rule);
    return true;
}

/* Those that only the exporter needs would stand between the layers that passes fuse. */
static bool read_bookkeeping(const struct call *call) {
    const char *name = call->aten_name;
    if (is_one_of(name, " _assert_tensor_metadata sym_constrain_range_for_size ")) return true;
    if (is_one_of(name, " _assert_scalar ")) return read_size_assertion(call);
    if (!is_one_of(name, " detach detach_ alias lift_fresh ")) return false;
    scope_define(call->scope, tree_item(call->outputs, 0), read_input(call, 0).value);
    return true;
}

static const char *plain_name(const char *name) {
    static const char *const renamed[][2] = {
        {"aten::sym_size.int", "aten::size.int"},
        {"aten::sym_stride.int", "aten::stride.int"},
        {"aten::sym_numel", "aten::numel"},
        {"aten::sym_storage_offset", "aten::storage_offset"},
        {"aten::lift_fresh_copy", "aten::clone"},
    };
    for (int i = 0; i < LENGTH(renamed); i++)
        if (strcmp(name, renamed[i][0]) == 0) return renamed[i][1];
    return name;
}

static void read_operator(const struct call *call) {
    if (after(call->name, "prim::") || after(call->name, "saccade::"))
        arena_refuse(call->inputs->arena, "it calls %s, which a model's file may not", call->name);
    if (read_bookkeeping(call)) return;
    int count = call->inputs->count;
    struct value **arguments = ARENA_NEW(call->inputs->arena, struct value *, count);
    for (int i = 0; i < count; i++)
        arguments[i] = follow_autocast(call, i, read_input(call, i).value);
    struct node *node =
        block_add_node(call->block, plain_name(call->name), NULL, 0, call->outputs->count);
    for (int i = 0; i < count; i++)
        node_add_argument(node, tree_text(tree_get(call->inputs->items[i], "name")), arguments[i]);
    for (int i = 0; i < call->outputs->count; i++)
        scope_define(call->scope, call->outputs->items[i], node->results.items[i]);
}

static void read_arithmetic(const struct call *call, const char *function) {
    struct term terms[3];
    int count = 0;
    for (; count < call->inputs->count && count < LENGTH(terms); count++)
        terms[count] = read_input(call, count);
    scope_define(call->scope, tree_item(call->outputs, 0),
                 compute(call->block, function, terms, count).value);
}

static void read_node(struct scope *scope, const struct tree *node) {
    struct call call = {scope, scope->block, tree_array(tree_get(node, "inputs")),
                        tree_array(tree_get(node, "outputs"))};
    const char *target = tree_text(tree_get(node, "target"));
    const char *higher_order = after(target, "torch.ops.higher_order.");
    char space[32], name[96], overload[48], whole[MAX_NAME_BYTES];
    int end = 0;
    if (higher_order) {
        scope_define_all(scope, call.outputs, read_higher_order(&call, higher_order));
    } else if (sscanf(target, "torch.ops.%31[^.:].%95[^.:].%47[^.:]%n", space, name, overload,
                      &end) == 3 &&
               !target[end]) {
        bool is_default = strcmp(overload, "default") == 0;
        snprintf(whole, sizeof whole, "%s::%s%s%s", space, name, is_default ? "" : ".",
                 is_default ? "" : overload);
        call.name = whole;
        call.aten_name = strcmp(space, "aten") == 0 ? name : "";
        read_operator(&call);
    } else if (after(target, "_operator.") || after(target, "math.") ||
               after(target, "builtins.") || after(target, "torch.sym_") ||
               after(target, "torch._sym_")) {
        read_arithmetic(&call, strchr(target, '.') + 1);
    } else {
        arena_refuse(node->arena,
                     "it calls %.128s, which is a Python function and not an operator of libtorch",
                     target);
    }
}

struct values nodes_read(struct scope *scope, const struct tree *graph) {
    const struct tree *nodes = tree_array(tree_get(graph, "nodes"));
    for (int i = 0; i < nodes->count; i++) read_node(scope, nodes->items[i]);
    const struct tree *outputs = tree_array(tree_get(graph, "outputs"));
    struct values values = {0};
    for (int i = 0; i < outputs->count; i++)
        values_append(&scope->block->graph->arena, &values,
                      scope_read(scope, outputs->items[i]).value);
    return values;
}
