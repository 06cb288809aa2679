#include "runtime/graph/plan.h"

#include "runtime/graph/analysis.h"
#include "runtime/graph/match.h"

struct walk {
    struct block *block;
    struct node *node; /* NULL at the block's outputs */
    int *read_in;      /* for each value, the last plan_block that met it */
    int number;        /* of this one */
};

/* Going backwards, a value dies where it is first met. One from an outer block outlives this one.
 */
static void note_read(struct value *value, void *context) {
    struct walk *walk = context;
    if (value_block(value) != walk->block || walk->read_in[value->id] == walk->number) return;
    walk->read_in[value->id] = walk->number;
    if (walk->node) values_append(&walk->block->graph->arena, &walk->node->dead, value);
}

static void plan_block(struct block *block, int *read_in, int *blocks) {
    struct walk walk = {block, NULL, read_in, ++*blocks};
    for (int i = 0; i < block->outputs.count; i++)
        visit_items(block->outputs.items[i], note_read, &walk);
    for (struct node *node = block->last; node; node = node->previous) {
        walk.node = node;
        node->dead = (struct values){0};
        visit_reads(node, note_read, &walk);
        for (int i = 0; i < node->results.count; i++) {
            struct value *result = node->results.items[i];
            note_read(result, &walk);
            if (result->placement) note_read(result->placement->whole, &walk);
        }
        for (int i = 0; i < 2 && node->blocks[i]; i++) plan_block(node->blocks[i], read_in, blocks);
    }
}

bool node_reads_sizes(const struct node *node) {
    return node_is(node, "size sym_size dim numel sym_numel");
}

static void check_follows_sizes(struct value *value, void *context) {
    bool is_fixed = value->kind == VALUE_RESULT
                        ? value->node->follows_sizes
                        : value_is_constant(value) && value->kind != VALUE_OBJECT;
    *(bool *)context &= is_fixed && !value->is_written;
}

/* Such as the arithmetic before a reshape, a detector's anchors, or a resized position embedding.
 */
static bool follows_sizes(const struct node *node) {
    if (node_reads_sizes(node)) return !node_result(node)->is_written;
    bool follows = !node->has_effect && !node->writes && !node->blocks[0];
    visit_reads(node, check_follows_sizes, &follows);
    for (int i = 0; i < node->results.count; i++) follows &= !node->results.items[i]->is_written;
    return follows;
}

void graph_plan_memory(struct graph *graph) {
    int blocks = 0;
    plan_block(graph->body, ARENA_NEW(&graph->arena, int, graph->value_count), &blocks);
    for (struct node *node = graph->body->first; node; node = node->next)
        node->follows_sizes = follows_sizes(node);
}
