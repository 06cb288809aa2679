/* Joins maps along their channels with no copy, where the kernels that make the pieces can write
 * them straight into the whole. */
#include "runtime/graph/passes/passes.h"

struct concatenation {
    struct kernel kernel;
    int64_t channels[KERNEL_MAX_INPUTS]; /* of each piece, for which its place was planned */
};

static bool is_on_channels(const struct node *node) {
    const struct value *axis = node_argument(node, "dim");
    return is_int(axis, 1) || is_int(axis, -3);
}

/* The list that the node joins, if those were maps; otherwise NULL. */
static const struct values *pieces_of(const struct node *node) {
    if (!node_is(node, "cat concat concatenate") || !is_on_channels(node) ||
        node_input(node, 0)->kind != VALUE_LIST || !was_floats(node_result(node), 4))
        return NULL;
    const struct values *pieces = &node_input(node, 0)->list;
    for (int i = 0; i < pieces->count; i++)
        if (!was_floats(pieces->items[i], 4)) return NULL;
    return pieces;
}

/* How many of the pieces, from the first on, are all the parts of one split, in order. */
static int whole_split(struct value *const pieces[], int count, const struct value *axis,
                       struct value **whole) {
    const struct node *unpack = value_from(pieces[0], "prim::ListUnpack");
    const struct node *split =
        unpack ? value_from(node_input(unpack, 0), "chunk split split_with_sizes") : NULL;
    if (!split || !is_int(node_argument(split, "dim"), axis->integer) ||
        unpack->results.count > count)
        return 0;
    for (int i = 0; i < unpack->results.count; i++)
        if (pieces[i] != unpack->results.items[i]) return 0;
    *whole = node_input(split, 0);
    return unpack->results.count;
}

/* As in YOLO's blocks, which split a map and later join both halves to more. */
void join_split_pieces(struct optimiser *optimiser, struct node *node) {
    const struct values *pieces = pieces_of(node);
    if (!pieces) return;
    struct value *list = graph_list(optimiser->graph, NULL, 0);
    for (int i = 0; i < pieces->count;) {
        struct value *piece = pieces->items[i];
        int parts =
            whole_split(pieces->items + i, pieces->count - i, node_argument(node, "dim"), &piece);
        values_append(&optimiser->graph->arena, &list->list, piece);
        i += parts ? parts : 1;
    }
    node->arguments[0].value = list;
}

static bool shape_concatenation(const struct kernel *kernel, struct kernel_call *call) {
    const int64_t *channels = ((const struct concatenation *)kernel)->channels;
    struct view *whole = call->results;
    *whole = call->inputs[0];
    int64_t total = 0;
    for (int i = 0; i < call->input_count; total += channels[i++]) {
        whole->shape[1] = channels[i];
        if (!is_float_tensor(&call->inputs[i]) || whole->rank != 4 ||
            !view_same_shape(&call->inputs[i], whole))
            return false;
    }
    whole->shape[1] = total;
    view_set_channels_last(whole);
    return true;
}

static void run_concatenation(const struct kernel *kernel, struct kernel_call *call) {
    (void)kernel;
    struct view place = call->results[0];
    for (const struct view *piece = call->inputs; piece < call->inputs + call->input_count;
         piece++) {
        place.shape[1] = piece->shape[1];
        if (piece->data != place.data) call->copy(call, piece, &place);
        place.data = (float *)place.data + piece->shape[1];
    }
}

void fuse_concatenation(struct optimiser *optimiser, struct node *node) {
    const struct values *pieces = pieces_of(node);
    if (!pieces || pieces->count > KERNEL_MAX_INPUTS) return;
    struct concatenation kernel = {
        {"cat", shape_concatenation, run_concatenation, .has_strided_result = true}};
    bool follows_kernel = false;
    for (int i = 0; i < pieces->count; i++) {
        const struct node *source = pieces->items[i]->node;
        kernel.channels[i] = pieces->items[i]->view->shape[1];
        follows_kernel |= source && source->kernel && source->kernel->has_strided_result;
    }
    /* Otherwise its pieces are likely to be planes, and so is what reads it. */
    const struct node *user = node_result(node)->user;
    if (follows_kernel || (user && user->kernel && user->kernel->has_strided_result))
        fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, kernel), pieces->items,
             pieces->count);
}

static bool can_place(const struct value *piece, const struct node *user) {
    const struct node *source = piece->node;
    return source && source->kernel && source->kernel->has_strided_result &&
           piece == node_result(source) && source->block == user->block && !piece->is_written &&
           !piece->placement;
}

/* Where the pieces already lie side by side, as DenseNet's do for each of its layers. */
static bool find_place(const struct node *node, struct placement *found) {
    const struct placement *first = node_input(node, 0)->placement;
    if (!first || first->whole->block != node->block) return false;
    *found = *first;
    for (int i = 1; i < node->argument_count; i++) {
        const struct placement *next = node_input(node, i)->placement;
        if (!next || next->whole != found->whole ||
            next->first_channel != found->first_channel + found->channels)
            return false;
        found->channels += next->channels;
    }
    return true;
}

static void place_pieces(struct optimiser *optimiser, const struct node *node) {
    const int64_t *channels = ((const struct concatenation *)node->kernel)->channels;
    struct value *result = node_result(node);
    struct placement place;
    if (result->is_written) return;
    if (!result->placement && !find_place(node, &place)) {
        struct value *whole = graph_none(optimiser->graph);
        *whole = (struct value){VALUE_PARAMETER, whole->id, .block = node->block};
        place = (struct placement){whole, 0, result->view->shape[1], result->view->shape[1]};
    }
    if (!result->placement) result->placement = KEEP(optimiser, place);
    place = *result->placement;
    for (int i = 0; i < node->argument_count; place.first_channel += channels[i++]) {
        place.channels = channels[i];
        if (can_place(node_input(node, i), node))
            node_input(node, i)->placement = KEEP(optimiser, place);
    }
}

/* From the last back, so that the widest map is planned first. */
void place_concatenation(struct optimiser *optimiser, struct node *node) {
    if (node != node->block->last) return;
    for (; node; node = node->previous)
        if (node->kernel && node->kernel->run == run_concatenation) place_pieces(optimiser, node);
}
