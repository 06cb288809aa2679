#include "runtime/graph/export/nesting.h"

#include "runtime/engine_io.h"

enum { MAX_MEMBERS = ENGINE_MAX_OUTPUTS };

static const struct tree *parse_string(const struct tree *string) {
    const char *text = tree_text(string);
    return tree_parse(string->arena, text, strlen(text));
}

static const struct tree *signature_of(const struct tree *module) {
    return tree_get(tree_item(tree_get(module, "module_call_graph"), 0), "signature");
}

/* Each kind of container has its keys in another part of its context. NULL if it has none. */
static const struct tree *keys_of(const struct tree *module, const struct tree *spec) {
    const struct tree *context = tree_find(spec, "context");
    if (!context) return NULL;
    if (context->kind == JSON_OBJECT) return tree_find(context, "dict_context");
    if (context->kind == JSON_STRING) {
        const struct tree *named =
            tree_find(tree_find(module, "treespec_namedtuple_fields"), context->text);
        if (named) return tree_get(named, "field_names");
        if (*context->text != '[') return NULL;
        context = parse_string(context);
    }
    bool is_dataclass = context->count == 2 && context->items[0]->kind == JSON_ARRAY &&
                        context->items[1]->kind == JSON_ARRAY;
    return is_dataclass ? context->items[0] : context;
}

static struct nesting read_spec(const struct tree *module, const struct tree *spec, int *leaves) {
    const struct tree *type = tree_find(spec, "type");
    if (!type) return (struct nesting){(*leaves)++};
    const struct tree *children = tree_array(tree_get(spec, "children_spec"));
    if (children->count > MAX_MEMBERS)
        arena_refuse(spec->arena, "it takes or returns more than %d values", MAX_MEMBERS);
    const struct tree *keys = keys_of(module, spec);
    bool has_keys = keys && keys->count == children->count;
    for (int i = 0; has_keys && i < keys->count; i++) has_keys = keys->items[i]->text;
    struct nesting nesting = {-1, NULL, strcmp(tree_text(type), "builtins.list") == 0,
                              ARENA_NEW(spec->arena, struct nesting, children->count),
                              children->count};
    for (int i = 0; i < nesting.count; i++) {
        nesting.members[i] = read_spec(module, children->items[i], leaves);
        if (has_keys) nesting.members[i].key = keys->items[i]->text;
    }
    return nesting;
}

struct nesting nesting_read(const struct tree *module, const char *which, int leaf_count) {
    int leaves = 0;
    const struct tree *spec = tree_item(parse_string(tree_get(signature_of(module), which)), 1);
    struct nesting nesting = read_spec(module, spec, &leaves);
    if (leaves != leaf_count) refuse_damaged(module->arena, "its %s does not fit its graph", which);
    return nesting;
}

struct nesting nesting_read_arguments(const struct tree *module, int leaf_count) {
    struct arena *arena = module->arena;
    struct nesting pair = nesting_read(module, "in_spec", leaf_count);
    if (pair.count != 2 || pair.members[0].leaf >= 0 || pair.members[1].leaf >= 0)
        refuse_damaged(arena, "its in_spec is not of positional and keyword arguments");
    const struct tree *names = tree_find(signature_of(module), "forward_arg_names");
    struct nesting all = {-1};
    all.members = ARENA_NEW(arena, struct nesting, pair.members[0].count + pair.members[1].count);
    for (const struct nesting *part = pair.members; part < pair.members + 2; part++)
        for (int i = 0; i < part->count; i++) all.members[all.count++] = part->members[i];
    for (int i = 0; i < all.count; i++)
        if (!all.members[i].key)
            all.members[i].key = names && i < names->count ? tree_text(names->items[i])
                                                           : arena_printf(arena, "input%d", i);
    return all;
}

const struct nesting *nesting_find(const struct nesting *nesting, const char *key) {
    for (int i = 0; i < nesting->count; i++)
        if (nesting->members[i].key && strcmp(nesting->members[i].key, key) == 0)
            return &nesting->members[i];
    return NULL;
}

struct value *nesting_build(const struct nesting *nesting, struct block *block,
                            struct value *const leaves[]) {
    if (nesting->leaf >= 0) return leaves[nesting->leaf];
    struct graph *graph = block->graph;
    bool has_keys = nesting->count && nesting->members[0].key;
    struct values parts = {0};
    for (const struct nesting *member = nesting->members;
         member < nesting->members + nesting->count; member++) {
        if (has_keys) values_append(&graph->arena, &parts, graph_string(graph, member->key));
        values_append(&graph->arena, &parts, nesting_build(member, block, leaves));
    }
    bool is_list = nesting->is_list && !has_keys;
    for (int i = 0; i < parts.count; i++) is_list = is_list && parts.items[i]->kind != VALUE_LIST;
    if (is_list) return graph_list(graph, parts.items, parts.count);
    const char *name = has_keys ? "prim::DictConstruct" : "prim::TupleConstruct";
    return block_add_node(block, name, parts.items, parts.count, 1)->results.items[0];
}
