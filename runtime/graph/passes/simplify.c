/* Passes that remove work, or change one operator for another. */
#include "runtime/graph/analysis.h"
#include "runtime/graph/passes/passes.h"

#include <string.h>

enum { MAX_FOLDED_BYTES = 256 << 20 };

static bool keeps_type(const struct node *node) {
    /* Tracing records a cast even where there is nothing to change. */
    const struct value *input = node_input(node, 0), *type = node_argument(node, "dtype");
    const struct value *format = node_argument(node, "memory_format");
    return value_from(input, "conv2d _convolution linear layer_norm softmax") &&
           was_floats(input, -1) && is_int(type, SCALAR_FLOAT32) && is_none(format) &&
           is_false(node_argument(node, "copy")) && !node_argument(node, "device");
}

void drop_identity(struct optimiser *optimiser, struct node *node) {
    bool is_off =
        node_is(node, "dropout dropout_ feature_dropout feature_dropout_ alpha_dropout") &&
        is_false(node_argument(node, "train"));
    /* On a GPU, autocast may have made halves of what a cast reads. */
    bool is_idle_cast = node_is(node, "to") && !optimiser->gpu && keeps_type(node);
    bool is_alias = node_is(node, "alias detach detach_");
    if (node_is(node, "_assert_tensor_metadata")) node->has_effect = false;
    if (!is_off && !is_idle_cast && !is_alias) return;
    node_result(node)->replacement = node_input(node, 0);
    node->has_effect = node->writes = false;
}

/* Kernels read any layout, and reshape copies if it must. */
void drop_copy(struct optimiser *optimiser, struct node *node) {
    (void)optimiser;
    if (!node_is(node, "contiguous clone")) return;
    struct value *copy = node_result(node), *original = node_input(node, 0);
    const struct node *user = sole_user(copy);
    if (user && (user->kernel || node_is(user, "reshape")) && !copy->is_written &&
        !original->is_written)
        copy->replacement = original;
}

static void check_constant(struct value *value, void *is_constant) {
    *(bool *)is_constant &= value_is_constant(value) && !value->is_written;
}

/* What an earlier node has just become. */
static void take_replacement(struct value **place) {
    if ((*place)->replacement) *place = (*place)->replacement;
    for (int i = 0; i < (*place)->list.count; i++) take_replacement(&(*place)->list.items[i]);
}

void fold_constants(struct optimiser *optimiser, struct node *node) {
    bool folds = !node->has_effect && !node->writes && !node->blocks[0] &&
                 (strncmp(node->name, "aten::", 6) == 0 ||
                  node_is(node, "prim::ListUnpack prim::NumToTensor"));
    for (int i = 0; i < node->argument_count; i++) take_replacement(&node->arguments[i].value);
    for (int i = 0; folds && i < node->results.count; i++) {
        const struct value *result = node->results.items[i];
        folds = !result->is_written &&
                (node->aliases || !result->view || view_count(result->view) < MAX_FOLDED_BYTES / 4);
    }
    if (folds) visit_reads(node, check_constant, &folds);
    if (folds) optimiser->engine->evaluate(node);
}

static bool reshapes_in_place(const struct node *node) {
    return node_is(node, "squeeze_ unsqueeze_ transpose_ t_ swapaxes_ swapdims_ as_strided_ "
                         "resize_ resize_as_ set_");
}

static bool shapes_change_between(const struct node *first, const struct node *last) {
    while (first != last && !reshapes_in_place(first)) first = node_after(first);
    return first != last;
}

/* Scripted batch norm asks for its input's rank, and that reader would keep it from being fused. */
void hoist_rank(struct optimiser *optimiser, struct node *node) {
    (void)optimiser;
    const char *keeping_rank = "conv2d _convolution batch_norm relu relu_ max_pool2d";
    if (!node_is(node, "dim")) return;
    for (struct node *source; (source = value_from(node_input(node, 0), keeping_rank)) &&
                              source->block == node->block &&
                              !shapes_change_between(source, node);) {
        node->arguments[0].value = node_input(source, 0);
        node->block->insert_before = source;
        block_take_node(node->block, node);
        node->block->insert_before = NULL;
        if (node_is(source, "conv2d _convolution")) break;
    }
}

/* Whether nothing else reads the tensor that it is a view of. */
static bool is_only_view(const struct value *value) {
    const char *views = "view _unsafe_view reshape flatten contiguous permute transpose";
    for (; value->kind == VALUE_RESULT && sole_user(value); value = node_input(value->node, 0))
        if (!node_is(value->node, views)) return !value->node->aliases && !value->node->blocks[0];
    return false;
}

/* Whether PyTorch stores it plane by plane. Where the example did not run, a layer's result is
 * assumed to be. */
static bool is_planes(const struct value *value) {
    if (value->view) return value->view->rank > 2 && view_is_dense(value->view);
    const struct node *node = value->node;
    return (strcmp(node->overload, "Tensor") == 0 && node_is(node, "add sub mul div")) ||
           node_is(node,
                   "conv2d convolution _convolution _convolution_mode saccade::conv_transpose "
                   "batch_norm max_pool2d relu relu6 hardtanh leaky_relu elu selu hardsigmoid "
                   "hardswish sigmoid silu tanh gelu");
}

static void make_contiguous(struct optimiser *optimiser, struct node *source) {
    struct value *original = node_result(source);
    struct value *inner = insert_call(optimiser, source, "aten::contiguous", VALUES(original));
    struct node *copy = inner->node;
    bool has_effect = source->has_effect;
    take_result(source, inner);
    source->has_effect = has_effect;
    inner->view = original->view;
    copy->arguments[0].value = inner;
    source->block->insert_before = copy;
    block_take_node(source->block, source);
    source->block->insert_before = NULL;
}

/* Gives each tensor that the node may be a view of the strides that it has in PyTorch. */
static void keep_strides(struct optimiser *optimiser, struct node *node) {
    struct arena *scratch = &optimiser->scratch;
    bool *is_seen = ARENA_NEW(scratch, bool, optimiser->graph->value_count);
    struct values found = {0};
    values_append(scratch, &found, node_input(node, 0));
    for (int next = 0; next < found.count; next++) {
        struct value *value = found.items[next];
        if (is_seen[value->id]) continue;
        is_seen[value->id] = true;
        for (int i = 0; i < value->list.count; i++)
            values_append(scratch, &found, value->list.items[i]);
        struct node *source = value->kind == VALUE_PARAMETER ? value->block->owner : value->node;
        if (!source || node_is(source, "contiguous")) continue;
        for (int i = 0; i < source->argument_count; i++)
            if (source->arguments[i].is_aliased)
                values_append(scratch, &found, node_input(source, i));
        for (int i = 0; i < 2 && source->blocks[i]; i++)
            for (int k = 0; k < source->blocks[i]->outputs.count; k++)
                values_append(scratch, &found, source->blocks[i]->outputs.items[k]);
        if (!source->aliases && value == node_result(source) && is_planes(value))
            make_contiguous(optimiser, source);
    }
}

/* Strides may differ from those that the model was written for, as when channels are last, and view
 * refuses some. reshape copies instead, which is the same unless someone writes to the tensor. Then
 * the strides must stay, since they decide whether an operator such as flatten copies. */
void loosen_view(struct optimiser *optimiser, struct node *node) {
    bool is_view = node_is(node, "view _unsafe_view view_as") && !node->overload[0];
    if (!is_view && !node_is(node, "reshape reshape_as flatten ravel contiguous")) return;
    const struct node *last = optimiser->graph->body->last;
    bool is_written_later = node->block->owner || last->writes || last->blocks[0] ||
                            last->writers_before > node->writers_before;
    if (node_result(node)->is_written && is_written_later && !is_only_view(node_input(node, 0))) {
        if (optimiser->tuning) keep_strides(optimiser, node); /* Preparing adds no kernels. */
        return;
    }
    if (!is_view) return;
    const char *name = node_is(node, "view_as") ? "aten::reshape_as" : "aten::reshape";
    take_result(
        node, insert_call(optimiser, node, name, VALUES(node_input(node, 0), node_input(node, 1))));
}

/* runtime/torch/transposed.hpp says why. */
void swap_transposed_convolution(struct optimiser *optimiser, struct node *node) {
    const struct value *transposed = node_argument(node, "transposed");
    if (!node_is(node, "conv_transpose1d conv_transpose2d conv_transpose3d") &&
        !(node_is(node, "convolution _convolution") && transposed->kind == VALUE_BOOL &&
          transposed->integer))
        return;
    static const char *const names[] = {"input",   "weight",         "bias",   "stride",
                                        "padding", "output_padding", "groups", "dilation"};
    struct value *arguments[LENGTH(names) + 1];
    for (int i = 0; i < LENGTH(names); i++) arguments[i] = node_argument(node, names[i]);
    arguments[LENGTH(names)] = graph_bool(optimiser->graph, true);
    take_result(node, insert_call(optimiser, node, "saccade::conv_transpose", arguments,
                                  LENGTH(names) + 1));
}
