#include "runtime/graph/export/hash.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static void hash_int(uint64_t *hash, uint64_t integer) {
    *hash = XXH3_64bits_withSeed(&integer, sizeof integer, *hash);
}

static void hash_text(uint64_t *hash, const char *text) {
    *hash = XXH3_64bits_withSeed(text, strlen(text), *hash);
}

void hash_weight(uint64_t *hash, const struct weight *weight) {
    hash_int(hash, weight->member_hash);
    hash_int(hash, weight->offset);
    hash_int(hash, weight->view.type);
    for (int i = 0; i < weight->view.rank; i++) {
        hash_int(hash, weight->view.shape[i]);
        hash_int(hash, weight->view.strides[i]);
    }
}

static void hash_graph(uint64_t *hash, const struct tree *graph);

static void hash_tree(uint64_t *hash, const struct tree *tree) {
    if (!tree || tree_is(tree, "as_device")) return;
    if (tree_is(tree, "as_graph")) {
        hash_graph(hash, tree_get(tree, "graph"));
        return;
    }
    hash_text(hash, tree->text ? tree->text : tree->kind == JSON_TRUE ? "true" : "");
    hash_int(hash, tree->count);
    for (int i = 0; i < tree->count; i++) {
        if (tree->kind == JSON_OBJECT) hash_text(hash, tree->items[i]->key);
        hash_tree(hash, tree->items[i]);
    }
}

static void hash_graph(uint64_t *hash, const struct tree *graph) {
    const struct tree *nodes = tree_get(graph, "nodes");
    hash_tree(hash, tree_get(graph, "inputs"));
    for (int i = 0; i < nodes->count; i++) {
        const struct tree *inputs = tree_get(nodes->items[i], "inputs");
        hash_tree(hash, tree_get(nodes->items[i], "target"));
        for (int j = 0; j < inputs->count; j++) {
            hash_tree(hash, tree_get(inputs->items[j], "name"));
            hash_tree(hash, tree_get(inputs->items[j], "arg"));
        }
        hash_tree(hash, tree_get(nodes->items[i], "outputs"));
    }
    hash_tree(hash, tree_get(graph, "outputs"));
}

void hash_module(uint64_t *hash, const struct tree *module) {
    const struct tree *signature =
        tree_get(tree_item(tree_get(module, "module_call_graph"), 0), "signature");
    hash_graph(hash, tree_get(module, "graph"));
    hash_tree(hash, tree_get(signature, "in_spec"));
    hash_tree(hash, tree_get(signature, "out_spec"));
}
