/* How a program's flat inputs and outputs are nested in tuples, lists and dicts. */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_NESTING_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_NESTING_H

#include "runtime/graph/export/tree.h"
#include "runtime/graph/graph.h"

struct nesting {
    int leaf;        /* its number among the leaves, or -1 for a container */
    const char *key; /* in a dict, a named tuple or a dataclass; otherwise NULL */
    bool is_list;
    struct nesting *members;
    int count;
};

/* `which` is "in_spec" or "out_spec". It must have that many leaves. */
struct nesting nesting_read(const struct tree *module, const char *which, int leaf_count);

/* Of forward's arguments, each with its name as its key. */
struct nesting nesting_read_arguments(const struct tree *module, int leaf_count);

/* NULL if there is none. */
const struct nesting *nesting_find(const struct nesting *nesting, const char *key);

struct value *nesting_build(const struct nesting *nesting, struct block *block,
                            struct value *const leaves[]);

#endif
