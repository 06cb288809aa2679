#include "runtime/graph/flow.h"

#include "runtime/graph/analysis.h"

#include <limits.h>

/* What is known of a value. A result inherits these from any of its arguments. */
enum {
    FROM_INPUTS = (1 << ENGINE_MAX_INPUTS) - 1, /* a bit for each slot */
    WHOLE_BATCH = 1 << ENGINE_MAX_INPUTS,
    BATCH_FIRST = WHOLE_BATCH << 1, /* and the batch is still its first axis */
    MIXED = BATCH_FIRST << 1,
    RECOLORED = MIXED << 1,     /* one channel was made of several */
    REGROUPED = RECOLORED << 1, /* perhaps more channels of fewer, as in YOLOv5's first layer */
    FROM_STATE = REGROUPED << 1,
    INHERITED = (FROM_STATE << 1) - 1,
    /* These hold only through the operators that keep them. */
    VERBATIM = FROM_STATE << 1, /* an input's own values */
    UNCHANGED = VERBATIM << 1,  /* the input itself */
    FROM_LAYER = UNCHANGED << 1,
    OVERWRITTEN = FROM_LAYER << 1, /* of a weight */
};

struct walk {
    struct arena *arena;
    struct input_spec *specs;
    int *marks;  /* by a value's id */
    int settled; /* the inputs that have reached a layer */
    struct flow flow;
};

struct gathering {
    const int *marks;
    int any, all;
};

static void gather(struct value *value, void *context) {
    struct gathering *gathering = context;
    int marks = gathering->marks[value->id];
    if (value->kind == VALUE_TENSOR && value->is_written && !(marks & OVERWRITTEN))
        marks |= FROM_STATE;
    gathering->any |= marks & INHERITED;
    if (value->kind != VALUE_STRING) gathering->all &= marks;
}

static struct gathering gather_values(const struct walk *walk, struct value *const values[],
                                      int count) {
    struct gathering gathering = {walk->marks, 0, -1};
    for (int i = 0; i < count; i++)
        if (values[i]) visit_items(values[i], gather, &gathering);
    return gathering;
}

static struct gathering gather_arguments(const struct walk *walk, const struct node *node,
                                         int first) {
    struct gathering gathering = {walk->marks, 0, -1};
    for (int i = first; i < node->argument_count; i++)
        visit_items(node_input(node, i), gather, &gathering);
    return gathering;
}

/* 0 if the operator has no argument of that name. */
static int marks_of(const struct walk *walk, const struct node *node, const char *name) {
    struct value *value = node_argument(node, name);
    return value ? walk->marks[value->id] | gather_values(walk, &value, 1).any : 0;
}

static const struct view *weight_of(const struct node *node) {
    const struct value *weight = node_argument(node, "weight");
    return weight && weight->kind == VALUE_TENSOR && weight->view->rank >= 2 ? weight->view : NULL;
}

static bool is_layer(const struct node *node) {
    return node_is(node, "linear conv1d conv2d conv3d convolution _convolution conv_transpose1d "
                         "conv_transpose2d conv_transpose3d");
}

static int channels_taken(const struct node *layer, const struct view *weight) {
    const struct value *transposed = node_argument(layer, "transposed");
    const struct value *groups = node_argument(layer, "groups");
    double channels = strstr(layer->name, "transpose") || (transposed && !is_false(transposed))
                          ? (double)weight->shape[0]
                          : (double)weight->shape[1] * (groups ? groups->number : 1);
    return channels > 0 && channels < INT_MAX ? (int)channels : 0;
}

/* An input that meets others on its way may be a mask or a count, and no image. */
static void note_layer(struct walk *walk, const struct node *layer) {
    const struct view *weight = weight_of(layer);
    int marks = marks_of(walk, layer, "input");
    for (int slot = 0; weight && slot < ENGINE_MAX_INPUTS; slot++) {
        struct input_spec *spec = &walk->specs[slot];
        if (!(marks & ~walk->settled & 1 << slot)) continue;
        spec->layer_rank = weight->rank;
        spec->layer_width = channels_taken(layer, weight);
        spec->is_regrouped = marks & REGROUPED;
        if (weight->rank == 4 && (marks & FROM_INPUTS) == 1 << slot)
            spec->conv_channels =
                spec->layer_width == 1 && (marks & RECOLORED) ? 3 : spec->layer_width;
    }
    walk->settled |= marks & FROM_INPUTS;
}

/* A request's indices can then be checked before it is queued. */
static void note_lookup(struct walk *walk, const struct node *lookup) {
    const struct view *table = weight_of(lookup);
    int marks = marks_of(walk, lookup, "indices");
    for (int slot = 0; table && (marks & VERBATIM) && slot < ENGINE_MAX_INPUTS; slot++) {
        int64_t *limit = &walk->specs[slot].index_limit;
        if ((marks & 1 << slot) && (!*limit || table->shape[0] < *limit)) *limit = table->shape[0];
    }
    walk->settled |= marks & FROM_INPUTS;
}

static bool decides_by_value(const struct walk *walk, const struct node *node) {
    if (node_is(node, "index")) return marks_of(walk, node, "indices") & FROM_INPUTS;
    return node_is(node, "nonzero nonzero_numpy argwhere masked_select _unique2 unique_dim "
                         "unique_consecutive bincount Bool Int Float item is_nonzero "
                         "_local_scalar_dense saccade::int_list saccade::non_max_suppression") ||
           strstr(node->name, "nms") || (node_is(node, "where") && node->argument_count == 1);
}

static bool is_along(const struct node *node, int axis) {
    const struct value *axes = node_argument(node, "dim");
    return is_int(axes && axes->list.count == 1 ? axes->list.items[0] : axes, axis);
}

/* Only outside branches, since a model that asks how many channels there are takes gray too. */
static bool drops_color(const struct node *node) {
    const struct value *first = node_argument(node, node_is(node, "select") ? "index" : "start");
    return is_along(node, 1) && !node->block->owner &&
           (node_is(node, "sum mean") || is_int(first, 1) || is_int(first, 2));
}

static bool reduces_everything(const struct node *node) {
    const struct value *axes = node_argument(node, "dim");
    return node_is(node, "min max amin amax aminmax sum mean median std var std_mean var_mean norm "
                         "linalg_vector_norm linalg_norm quantile any all count_nonzero prod") &&
           !node_argument(node, "other") &&
           (!axes || is_none(axes) || (axes->kind == VALUE_LIST && !axes->list.count));
}

static int mix(struct walk *walk, int marks, const char *how) {
    if (!walk->flow.how_it_mixes) walk->flow.how_it_mixes = how;
    return (marks & ~(WHOLE_BATCH | BATCH_FIRST)) | MIXED;
}

static int follow_batch(struct walk *walk, const struct node *node, int marks) {
    if (!(marks & WHOLE_BATCH)) return marks;
    if ((marks_of(walk, node, "input") & BATCH_FIRST) &&
        node_is(node, "gru lstm rnn_tanh rnn_relu") && is_false(node_argument(node, "batch_first")))
        walk->flow.runs_along_first_axis = true;
    if (reduces_everything(node))
        return mix(walk, marks,
                   arena_printf(walk->arena, "takes %s() over the whole batch",
                                strrchr(node->name, ':') + 1));
    if (is_along(node, 0) && node_is(node, "select") &&
        (marks_of(walk, node, "self") & UNCHANGED) && value_is_constant(node_input(node, 2)))
        return mix(walk, marks, "reads one item of the batch by its number");
    if (is_along(node, 0) && node_is(node, "select unbind split chunk narrow"))
        return marks & ~(WHOLE_BATCH | BATCH_FIRST);
    bool moves_axes = node_is(node, "permute transpose t movedim swapaxes einsum stack unsqueeze "
                                    "view reshape flatten");
    return moves_axes ? marks & ~BATCH_FIRST : marks;
}

/* A layer with no bias may be a sum or a blur. */
static int kept_marks(const struct walk *walk, const struct node *node) {
    const struct value *bias = node_argument(node, "bias");
    if ((is_layer(node) && !is_none(bias)) || node_is(node, "addmm")) return FROM_LAYER;
    if (node_is(node, "prim::TupleConstruct prim::ListConstruct prim::DictConstruct"))
        return gather_arguments(walk, node, 0).all & FROM_LAYER;
    if (!node->argument_count || node_input(node, 0)->is_written) return 0;
    int first = walk->marks[node_input(node, 0)->id];
    if (node_is(node, "view reshape flatten squeeze unsqueeze contiguous"))
        return first & (FROM_LAYER | VERBATIM);
    if (node_is(node, "to _to_copy permute transpose clone")) return first & VERBATIM;
    bool averages = node_is(node, "mean adaptive_avg_pool2d") || strstr(node->name, "upsample");
    return averages ? first & FROM_LAYER : 0;
}

static int follow_operator(struct walk *walk, const struct node *node) {
    if (node_is(node, "size numel dim len _shape_as_tensor prim::dtype prim::device")) return 0;
    bool overwrites = node_is(node, "copy_ fill_ zero_");
    int marks = gather_arguments(walk, node, overwrites).any;
    if (overwrites && !node->block->owner && node_input(node, 0)->kind == VALUE_TENSOR)
        walk->marks[node_input(node, 0)->id] = OVERWRITTEN;
    if (!(marks & FROM_INPUTS)) return marks;
    if (is_layer(node)) note_layer(walk, node);
    if (node_is(node, "embedding")) note_lookup(walk, node);
    walk->flow.decides_by_value |= decides_by_value(walk, node);
    if (drops_color(node)) marks |= RECOLORED;
    if (node_is(node, "cat concat concatenate stack pixel_unshuffle reshape view flatten unfold "
                      "im2col repeat expand matmul einsum"))
        marks |= REGROUPED;
    return follow_batch(walk, node, marks) | kept_marks(walk, node);
}

static void mark_all(struct walk *walk, const struct values *values, int marks) {
    for (int i = 0; i < values->count; i++) walk->marks[values->items[i]->id] = marks;
}

/* What was written in place is later read under its old name, or that of what it is a view of. */
static void mark_written(struct walk *walk, const struct value *value, int marks) {
    enum { MAX_VIEWS = 8 };
    for (int i = 0; i < MAX_VIEWS; i++, value = node_input(value->node, 0)) {
        walk->marks[value->id] |= marks & INHERITED;
        if (!value->node || !value->node->aliases || !value->node->argument_count) break;
    }
}

/* `decided` has the marks of the conditions under which the block runs. */
static void follow_block(struct walk *walk, const struct block *block, int decided) {
    for (const struct node *node = block->first; node; node = node->next) {
        int marks =
            node->blocks[0] ? gather_arguments(walk, node, 0).any : follow_operator(walk, node);
        int given = marks;
        for (int i = 0; i < 2 && node->blocks[i]; i++) {
            const struct block *inner = node->blocks[i];
            walk->flow.decides_by_value |= (given & FROM_INPUTS) != 0;
            mark_all(walk, &inner->parameters, given);
            follow_block(walk, inner, decided | given);
            marks |= gather_values(walk, inner->outputs.items, inner->outputs.count).any;
        }
        mark_all(walk, &node->results, marks);
        for (int i = 0; i < node->argument_count; i++)
            if (node->arguments[i].is_written)
                mark_written(walk, node_input(node, i), marks | decided);
    }
}

struct flow follow_inputs(struct program *program, struct input_spec specs[]) {
    const struct block *body = program->graph.body;
    struct walk walk = {&program->graph.arena, specs,
                        ARENA_NEW(&program->scratch, int, program->graph.value_count)};
    for (int i = 0, slot = 0; i < program->input_count; i++)
        if (!program->inputs[i].is_number)
            walk.marks[body->parameters.items[i]->id] =
                1 << slot++ | WHOLE_BATCH | BATCH_FIRST | VERBATIM | UNCHANGED;
    follow_block(&walk, body, 0);
    struct gathering returned = gather_values(&walk, body->outputs.items, 1);
    walk.flow.ends_in_layer = (returned.all & FROM_LAYER) && !body->outputs.items[0]->is_written;
    walk.flow.answers_from_state = returned.any & FROM_STATE;
    if (!(returned.any & MIXED)) walk.flow.how_it_mixes = NULL;
    return walk.flow;
}
