#include "runtime/graph/analysis.h"

void visit_items(struct value *value, value_fn *visit, void *context) {
    if (value->kind != VALUE_LIST) visit(value, context);
    for (int i = 0; i < value->list.count; i++) visit_items(value->list.items[i], visit, context);
}

static void visit_all(const struct values *values, value_fn *visit, void *context) {
    for (int i = 0; i < values->count; i++) visit_items(values->items[i], visit, context);
}

void visit_reads(const struct node *node, value_fn *visit, void *context) {
    for (int i = 0; i < node->argument_count; i++)
        visit_items(node->arguments[i].value, visit, context);
    for (int i = 0; i < 2 && node->blocks[i]; i++) {
        for (const struct node *inner = node->blocks[i]->first; inner; inner = inner->next)
            visit_reads(inner, visit, context);
        visit_all(&node->blocks[i]->outputs, visit, context);
    }
}

static void resolve(struct value **place) {
    while ((*place)->replacement) *place = (*place)->replacement;
    for (int i = 0; i < (*place)->list.count; i++) resolve(&(*place)->list.items[i]);
}

static void make_replacements(struct block *block) {
    for (struct node *node = block->first; node; node = node->next) {
        for (int i = 0; i < node->argument_count; i++) resolve(&node->arguments[i].value);
        for (int i = 0; i < 2 && node->blocks[i]; i++) make_replacements(node->blocks[i]);
        /* So that a long run of replacements is not followed again from each of its values. */
        for (int i = 0; i < node->results.count; i++)
            if (node->results.items[i]->replacement) resolve(&node->results.items[i]->replacement);
    }
    for (int i = 0; i < block->outputs.count; i++) resolve(&block->outputs.items[i]);
}

static void mark(struct value *value, void *marks) {
    ((bool *)marks)[value->id] = true;
}

/* Returns whether what is left has any effect. */
static bool remove_dead_nodes(struct block *block, bool *is_needed) {
    bool has_effect = false;
    visit_all(&block->outputs, mark, is_needed);
    for (struct node *node = block->last; node; node = node->previous) {
        bool acts = node->has_effect || node->writes;
        for (int i = 0; i < 2 && node->blocks[i] && !node->kernel; i++)
            acts |= remove_dead_nodes(node->blocks[i], is_needed);
        bool is_read = false;
        for (int i = 0; i < node->results.count; i++)
            is_read |= is_needed[node->results.items[i]->id];
        if (acts || is_read)
            visit_reads(node, mark, is_needed);
        else
            node_remove(node);
        has_effect |= acts;
    }
    return has_effect;
}

static void count_use(struct value *value, void *context) {
    struct node *user = context;
    if (!user || !user->kernel || value->user != user) value->uses++;
    value->user = user;
}

static void forget_uses(const struct values *values) {
    for (int i = 0; i < values->count; i++) {
        values->items[i]->uses = 0;
        values->items[i]->user = NULL;
    }
}

struct counts {
    int nodes, writers;
};

static void count_uses(struct block *block, struct counts *counts) {
    forget_uses(&block->parameters);
    for (struct node *node = block->first; node; node = node->next) {
        node->position = counts->nodes++;
        node->writers_before = counts->writers;
        counts->writers += node->writes;
        forget_uses(&node->results);
        if (node->kernel) {
            visit_reads(node, count_use, node);
            continue;
        }
        for (int i = 0; i < node->argument_count; i++)
            visit_items(node->arguments[i].value, count_use, node);
        for (int i = 0; i < 2 && node->blocks[i]; i++) count_uses(node->blocks[i], counts);
    }
    visit_all(&block->outputs, count_use, NULL);
}

/* Disjoint sets of the values that may share memory, by id. */
struct alias_sets {
    int *parents; /* the parent's id plus 1, or 0 for a root */
    bool *is_written;
    int joined; /* the root that join adds to, or -1 */
};

static int root_of(const struct alias_sets *sets, int id) {
    for (int parent; (parent = sets->parents[id]); id = parent - 1)
        if (sets->parents[parent - 1]) sets->parents[id] = sets->parents[parent - 1];
    return id;
}

static void join(struct value *value, void *context) {
    struct alias_sets *sets = context;
    if (value_is_constant(value) && value->kind < VALUE_TENSOR) return;
    int root = root_of(sets, value->id);
    if (sets->joined < 0) sets->joined = root;
    if (root != sets->joined) sets->parents[root] = sets->joined + 1;
}

static void join_aliases(const struct node *node, struct alias_sets *sets) {
    sets->joined = -1;
    for (int i = 0; i < node->argument_count; i++)
        if (node->arguments[i].is_aliased) visit_items(node->arguments[i].value, join, sets);
    for (int i = 0; i < 2 && node->blocks[i] && !node->kernel; i++) {
        visit_all(&node->blocks[i]->parameters, join, sets);
        visit_all(&node->blocks[i]->outputs, join, sets);
    }
    if (sets->joined >= 0) visit_all(&node->results, join, sets);
}

static void mark_set_written(struct value *value, void *context) {
    struct alias_sets *sets = context;
    sets->is_written[root_of(sets, value->id)] = true;
}

static void copy_is_written(struct value *value, void *context) {
    const struct alias_sets *sets = context;
    value->is_written = sets->is_written[root_of(sets, value->id)];
}

static void find_written(struct graph *graph, struct alias_sets *sets) {
    FOR_EACH_NODE(node, graph) join_aliases(node, sets);
    FOR_EACH_NODE(node, graph)
    for (int i = 0; i < node->argument_count; i++)
        if (node->arguments[i].is_written)
            visit_items(node->arguments[i].value, mark_set_written, sets);
    for (struct node *node = graph->body->first; node; node = node->next) {
        visit_reads(node, copy_is_written, sets);
        visit_all(&node->results, copy_is_written, sets);
    }
}

void graph_analyse(struct graph *graph) {
    /* One block, so that nothing can fail while this arena holds memory. */
    struct arena arena = {graph->arena.fail, SIZE_MAX};
    size_t count = graph->value_count;
    int *parents = arena_take(&arena, count, sizeof(int) + 2 * sizeof(bool));
    bool *flags = (bool *)(parents + count);
    make_replacements(graph->body);
    remove_dead_nodes(graph->body, flags);
    count_uses(graph->body, &(struct counts){0});
    find_written(graph, &(struct alias_sets){parents, flags + count});
    arena_free(&arena);
}
