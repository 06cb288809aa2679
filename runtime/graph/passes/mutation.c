/* Turns an operator such as relu_ into its plain form, where nothing else can see the tensor that
 * it changes. Later passes then need to know only the plain forms. */
#include "runtime/graph/analysis.h"
#include "runtime/graph/passes/passes.h"

#include <string.h>

/* Each is indexed by a value's id. */
struct versions {
    struct optimiser *optimiser;
    int count;
    struct value **newest; /* NULL unless it has been changed */
    bool *is_shared;
};

static struct value *newest_of(const struct versions *versions, struct value *value) {
    if (value->kind != VALUE_LIST) {
        while (value->id < versions->count && versions->newest[value->id])
            value = versions->newest[value->id];
        return value;
    }
    /* Earlier nodes may read the same list, so a change makes a new one. */
    struct value *list = value;
    for (int i = 0; i < value->list.count; i++) {
        struct value *item = newest_of(versions, value->list.items[i]);
        if (item == value->list.items[i]) continue;
        if (list == value)
            list = graph_list(versions->optimiser->graph, value->list.items, value->list.count);
        list->list.items[i] = item;
    }
    return list;
}

static void share(struct value *value, void *context) {
    const struct versions *versions = context;
    if (value->id < versions->count) versions->is_shared[value->id] = true;
}

static bool has_plain_form(const struct node *node) {
    if (node_is(node, "relu_ relu6_ hardtanh_ leaky_relu_ elu_ selu_ hardswish_ hardsigmoid_ "
                      "sigmoid_ silu_ tanh_ gelu_"))
        return true;
    if (!node_is(node, "add_ sub_ mul_ div_ clamp_ clamp_min_ clamp_max_")) return false;
    /* In place, a result keeps its type whatever the other operand's is. */
    const struct view *other = node_input(node, 1)->view;
    return was_floats(node_input(node, 0), -1) &&
           (!other || other->type == SCALAR_FLOAT32 || other->rank == 0);
}

static bool is_private(const struct versions *versions, const struct node *node) {
    const struct value *target = node_input(node, 0);
    return target->kind == VALUE_RESULT && target->node->block == node->block &&
           !target->node->aliases && !target->node->blocks[0] && !versions->is_shared[target->id];
}

static void make_plain(struct versions *versions, struct node *node) {
    struct optimiser *optimiser = versions->optimiser;
    node->name = arena_text(&optimiser->graph->arena, node->name, strlen(node->name) - 1);
    optimiser->engine->bind(node);
    versions->newest[node_input(node, 0)->id] = node_result(node);
}

static void walk(struct versions *versions, struct block *block) {
    for (struct node *node = block->first; node; node = node->next) {
        for (int i = 0; i < node->argument_count; i++)
            node->arguments[i].value = newest_of(versions, node_input(node, i));
        if (has_plain_form(node) && is_private(versions, node)) make_plain(versions, node);
        for (int i = 0; i < node->argument_count; i++)
            if (node->arguments[i].is_aliased) visit_items(node_input(node, i), share, versions);
        for (int i = 0; i < 2 && node->blocks[i]; i++) walk(versions, node->blocks[i]);
    }
    for (int i = 0; i < block->outputs.count; i++) {
        block->outputs.items[i] = newest_of(versions, block->outputs.items[i]);
        visit_items(block->outputs.items[i], share, versions);
    }
}

void remove_mutation(struct optimiser *optimiser, struct node *node) {
    struct graph *graph = optimiser->graph;
    if (node != graph->body->first) return; /* It is one walk, over the whole graph. */
    int count = graph->value_count;
    walk(&(struct versions){optimiser, count, ARENA_NEW(&optimiser->scratch, struct value *, count),
                            ARENA_NEW(&optimiser->scratch, bool, count)},
         graph->body);
}
