#include "runtime/graph/graph.h"

#include <string.h>

/* An array's capacity is its count, rounded up to a power of two. */
static void *with_room(struct arena *arena, void *items, int count, size_t size) {
    if (count & (count - 1)) return items;
    void *larger = arena_take(arena, count ? 2 * (size_t)count : 1, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

void values_append(struct arena *arena, struct values *values, struct value *value) {
    values->items = with_room(arena, values->items, values->count, sizeof(struct value *));
    values->items[values->count++] = value;
}

static struct block *new_block(struct graph *graph, struct node *owner) {
    struct block *block = ARENA_NEW(&graph->arena, struct block, 1);
    *block = (struct block){graph, owner, owner ? owner->block->depth + 1 : 0};
    if (block->depth > GRAPH_MAX_DEPTH)
        arena_refuse(&graph->arena, "its branches and loops are more than %d deep",
                     GRAPH_MAX_DEPTH);
    return block;
}

void graph_init(struct graph *graph, failure_fn *fail) {
    *graph = (struct graph){{fail, GRAPH_MAX_BYTES}};
    graph->body = new_block(graph, NULL);
}

static struct value *new_value(struct graph *graph, struct value value) {
    value.id = graph->value_count++;
    return arena_copy(&graph->arena, &value, 1, sizeof value);
}

struct value *graph_none(struct graph *graph) {
    return new_value(graph, (struct value){VALUE_NONE});
}

struct value *graph_bool(struct graph *graph, bool truth) {
    return new_value(graph, (struct value){VALUE_BOOL, .integer = truth});
}

struct value *graph_int(struct graph *graph, int64_t integer) {
    return new_value(graph,
                     (struct value){VALUE_INT, .integer = integer, .number = (double)integer});
}

struct value *graph_float(struct graph *graph, double number) {
    return new_value(graph, (struct value){VALUE_FLOAT, .number = number});
}

struct value *graph_string(struct graph *graph, const char *text) {
    return new_value(
        graph, (struct value){VALUE_STRING, .text = arena_text(&graph->arena, text, strlen(text))});
}

struct value *graph_device(struct graph *graph) {
    return new_value(graph, (struct value){VALUE_DEVICE});
}

struct value *graph_tensor(struct graph *graph, const struct view *view) {
    return new_value(graph, (struct value){VALUE_TENSOR, .view = arena_copy(&graph->arena, view, 1,
                                                                            sizeof *view)});
}

struct value *graph_object(struct graph *graph, void *handle) {
    return new_value(graph, (struct value){VALUE_OBJECT, .handle = handle});
}

/* A list's integer is its depth. Lists of lists are short, so that no walk can take long. */
struct value *graph_list(struct graph *graph, struct value *const items[], int count) {
    struct value *list = new_value(graph, (struct value){VALUE_LIST, .integer = 1});
    for (int i = 0; i < count; i++) {
        values_append(&graph->arena, &list->list, items[i]);
        if (items[i]->kind != VALUE_LIST) continue;
        if (items[i]->integer > 1) arena_refuse(&graph->arena, "it has lists that are three deep");
        list->integer = 2;
    }
    return list;
}

struct value *graph_ints(struct graph *graph, const int64_t integers[], int count) {
    struct value *list = graph_list(graph, NULL, 0);
    for (int i = 0; i < count; i++)
        values_append(&graph->arena, &list->list, graph_int(graph, integers[i]));
    return list;
}

struct value *block_add_parameter(struct block *block) {
    struct value *parameter =
        new_value(block->graph, (struct value){VALUE_PARAMETER, .block = block});
    values_append(&block->graph->arena, &block->parameters, parameter);
    return parameter;
}

void block_add_output(struct block *block, struct value *value) {
    values_append(&block->graph->arena, &block->outputs, value);
}

static void link_node(struct block *block, struct node *node) {
    node->block = block;
    node->next = block->insert_before;
    node->previous = node->next ? node->next->previous : block->last;
    *(node->previous ? &node->previous->next : &block->first) = node;
    *(node->next ? &node->next->previous : &block->last) = node;
}

struct node *block_add_node(struct block *block, const char *name, struct value *const arguments[],
                            int argument_count, int result_count) {
    struct arena *arena = &block->graph->arena;
    if (block->graph->node_count++ >= GRAPH_MAX_NODES)
        arena_refuse(arena, "it has more than %d operators", GRAPH_MAX_NODES);
    struct node *node = ARENA_NEW(arena, struct node, 1);
    char *own_name = arena_text(arena, name, strlen(name));
    char *dot = strchr(own_name, '.');
    if (dot) *dot = '\0';
    node->name = own_name;
    node->overload = dot ? dot + 1 : "";
    link_node(block, node);
    for (int i = 0; i < argument_count; i++) node_add_argument(node, NULL, arguments[i]);
    for (int i = 0; i < result_count; i++) node_add_result(node);
    return node;
}

void node_add_argument(struct node *node, const char *name, struct value *value) {
    struct arena *arena = &node->block->graph->arena;
    node->arguments =
        with_room(arena, node->arguments, node->argument_count, sizeof *node->arguments);
    node->arguments[node->argument_count++] =
        (struct argument){name ? arena_text(arena, name, strlen(name)) : NULL, value};
}

struct value *node_add_result(struct node *node) {
    struct graph *graph = node->block->graph;
    struct value *result = new_value(graph, (struct value){VALUE_RESULT, .node = node});
    values_append(&graph->arena, &node->results, result);
    return result;
}

struct block *node_add_block(struct node *node) {
    return node->blocks[node->blocks[0] != NULL] = new_block(node->block->graph, node);
}

void node_remove(struct node *node) {
    struct block *block = node->block;
    *(node->previous ? &node->previous->next : &block->first) = node->next;
    *(node->next ? &node->next->previous : &block->last) = node->previous;
}

void block_take_node(struct block *block, struct node *node) {
    node_remove(node);
    link_node(block, node);
}

struct node *node_after(const struct node *node) {
    for (int i = 0; i < 2 && !node->kernel; i++)
        if (node->blocks[i] && node->blocks[i]->first) return node->blocks[i]->first;
    for (; !node->next; node = node->block->owner) {
        const struct node *owner = node->block->owner;
        if (!owner) return NULL;
        const struct block *other = owner->blocks[1];
        if (other && other != node->block && other->first) return other->first;
    }
    return node->next;
}

/* copies has a place for each of the original's values. */
static struct value *copy_value(struct graph *graph, struct value **copies,
                                const struct value *value) {
    if (copies[value->id]) return copies[value->id];
    struct value *copy = copies[value->id] = new_value(graph, *value);
    copy->list = (struct values){0};
    for (int i = 0; i < value->list.count; i++)
        values_append(&graph->arena, &copy->list, copy_value(graph, copies, value->list.items[i]));
    return copy;
}

static void copy_block(struct block *copy, struct value **copies, const struct block *block) {
    struct graph *graph = copy->graph;
    for (int i = 0; i < block->parameters.count; i++)
        copies[block->parameters.items[i]->id] = block_add_parameter(copy);
    for (const struct node *node = block->first; node; node = node->next) {
        struct node *twin = block_add_node(copy, node->name, NULL, 0, 0);
        twin->overload = node->overload;
        twin->handle = node->handle;
        twin->writes = node->writes;
        twin->aliases = node->aliases;
        twin->has_effect = node->has_effect;
        for (int i = 0; i < node->argument_count; i++) {
            struct value *value = copy_value(graph, copies, node->arguments[i].value);
            node_add_argument(twin, NULL, value);
            twin->arguments[i] = node->arguments[i];
            twin->arguments[i].value = value;
        }
        for (int i = 0; i < 2 && node->blocks[i]; i++)
            copy_block(node_add_block(twin), copies, node->blocks[i]);
        for (int i = 0; i < node->results.count; i++)
            copies[node->results.items[i]->id] = node_add_result(twin);
    }
    for (int i = 0; i < block->outputs.count; i++)
        block_add_output(copy, copy_value(graph, copies, block->outputs.items[i]));
}

void graph_copy(struct graph *copy, const struct graph *graph) {
    copy_block(copy->body, ARENA_NEW(&copy->arena, struct value *, graph->value_count),
               graph->body);
}
