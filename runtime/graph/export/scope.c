#include "runtime/graph/export/scope.h"

#include "runtime/graph/export/archive.h"

#include <string.h>

static void take_steps(const struct scope *scope, int count) {
    if ((*scope->steps += count) > TREE_MAX_VALUES)
        arena_refuse(&scope->block->graph->arena, "its graphs use more than %d values",
                     TREE_MAX_VALUES);
}

struct scope scope_open(const struct tree *graph, struct block *block, int64_t *steps) {
    static const char *const tables[TERM_TYPES] = {"sym_bool_values", "sym_int_values",
                                                   "sym_float_values", "tensor_values"};
    struct scope scope = {block, steps};
    take_steps(&scope, tree_get(graph, "nodes")->count + tree_get(graph, "inputs")->count + 1);
    for (int type = 0; type < TERM_TYPES; type++) {
        scope.declared[type] = tree_get(graph, tables[type]);
        take_steps(&scope, scope.declared[type]->count);
        scope.values[type] = ARENA_NEW(graph->arena, struct value *, scope.declared[type]->count);
    }
    return scope;
}

struct place {
    enum term_type type;
    int index;
};

/* A list of tensors may name numbers too, so the name alone decides. */
static struct place locate(const struct scope *scope, const struct tree *name) {
    for (int type = TERM_TYPES; type-- > 0;) {
        int index = tree_index(scope->declared[type], tree_text(name));
        if (index >= 0) return (struct place){type, index};
    }
    refuse_damaged(name->arena, "it does not declare its value %.64s", name->text);
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Steps into the unions that are inside others. */
static const struct tree *innermost(const struct tree *argument) {
    const struct tree *choice = tree_choice(argument);
    bool wraps = tree_is(choice, "as_tensor") || starts_with(choice->key, "as_sym_") ||
                 starts_with(choice->key, "as_optional_");
    return wraps && choice->kind == JSON_OBJECT ? innermost(choice) : choice;
}

static bool is_name(const struct tree *choice) {
    return tree_is(choice, "name") || tree_is(choice, "as_name");
}

static struct term read_name(const struct scope *scope, const struct tree *name) {
    struct place place = locate(scope, name);
    struct value *value = scope->values[place.type][place.index];
    if (!value) refuse_damaged(name->arena, "it uses %.64s before computing it", name->text);
    return (struct term){value, place.type};
}

/* libtorch numbers them otherwise than the schema. */
static int64_t read_enumerator(const struct tree *choice) {
    enum { STRIDED = 7 };
    static const int memory_formats[] = {0, 2, 3, 1};
    if (tree_is(choice, "as_scalar_type")) return read_scalar_type(choice);
    int64_t number = tree_int(choice);
    if (tree_is(choice, "as_layout") && number == STRIDED) return 0;
    if (tree_is(choice, "as_memory_format") && number >= 1 && number <= LENGTH(memory_formats))
        return memory_formats[number - 1];
    arena_refuse(choice->arena, "it makes a tensor that is not dense, which saccade cannot");
}

/* An array's items have the array's key, so "as_ints" is read as "as_int" is. */
static struct term read_choice(const struct scope *scope, const struct tree *choice) {
    struct graph *graph = scope->block->graph;
    const char *key = choice->key;
    struct value *other = NULL;
    take_steps(scope, 1);
    if (choice->kind == JSON_ARRAY) {
        struct value **items = ARENA_NEW(choice->arena, struct value *, choice->count);
        for (int i = 0; i < choice->count; i++) {
            const struct tree *item = choice->items[i];
            items[i] = read_choice(scope, item->kind == JSON_OBJECT ? innermost(item) : item).value;
        }
        return (struct term){graph_list(graph, items, choice->count), TERM_OTHER};
    }
    if (is_name(choice)) return read_name(scope, choice);
    if (starts_with(key, "as_bool")) return (struct term){graph_bool(graph, tree_bool(choice))};
    if (starts_with(key, "as_int")) return int_term(graph, tree_int(choice));
    if (starts_with(key, "as_float"))
        return (struct term){graph_float(graph, tree_float(choice)), TERM_FLOAT};
    if (tree_is(choice, "as_scalar_type") || tree_is(choice, "as_layout") ||
        tree_is(choice, "as_memory_format"))
        return int_term(graph, read_enumerator(choice));
    if (tree_is(choice, "as_string") || tree_is(choice, "as_strings"))
        other = graph_string(graph, tree_text(choice));
    if (tree_is(choice, "as_none")) other = graph_none(graph);
    if (tree_is(choice, "as_device")) other = graph_device(graph);
    if (tree_is(choice, "as_complex"))
        other = CALL(scope->block, "aten::Complex.float_float",
                     graph_float(graph, tree_float(tree_get(choice, "real"))),
                     graph_float(graph, tree_float(tree_get(choice, "imag"))));
    if (!other)
        arena_refuse(choice->arena, "it has an argument of a kind that saccade lacks (%.64s)", key);
    return (struct term){other, TERM_OTHER};
}

struct term scope_read(const struct scope *scope, const struct tree *argument) {
    return read_choice(scope, innermost(argument));
}

static void define_items(struct scope *scope, const struct tree *names,
                         struct value *const items[]) {
    for (int i = 0; i < names->count; i++) scope_define(scope, names->items[i], items[i]);
}

void scope_define(struct scope *scope, const struct tree *argument, struct value *value) {
    const struct tree *choice = innermost(argument);
    take_steps(scope, 1);
    if (tree_is(choice, "as_tensors")) {
        struct node *node = block_add_node(scope->block, "prim::ListUnpack", VALUES(value),
                                           tree_array(choice)->count);
        define_items(scope, choice, node->results.items);
    } else if (is_name(choice)) {
        struct place place = locate(scope, choice);
        scope->values[place.type][place.index] = value;
    }
}

void scope_define_all(struct scope *scope, const struct tree *arguments, struct values values) {
    const struct tree *list = tree_array(arguments)->count == 1 && values.count != 1
                                  ? tree_find(arguments->items[0], "as_tensors")
                                  : NULL;
    if (list) arguments = tree_array(list);
    if (arguments->count != values.count)
        refuse_damaged(arguments->arena, "a branch or a loop has %d %s in place of %d",
                       arguments->count, arguments->key, values.count);
    define_items(scope, arguments, values.items);
}

const struct tree *scope_declaration(const struct scope *scope, const struct tree *argument) {
    const struct tree *choice = innermost(argument);
    if (!is_name(choice)) return NULL;
    struct place place = locate(scope, choice);
    return scope->declared[place.type]->items[place.index];
}
