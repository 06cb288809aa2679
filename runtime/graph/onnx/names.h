/* What the names in one of a file's graphs stand for. A subgraph also sees those around it. */
#ifndef SACCADE_RUNTIME_GRAPH_ONNX_NAMES_H
#define SACCADE_RUNTIME_GRAPH_ONNX_NAMES_H

#include "runtime/graph/arena.h"

#include <stdbool.h>

/* Zeroed but for its first two members, it is empty. */
struct names {
    struct arena *arena;
    const struct names *outer;
    struct name *root;
};

/* The name is borrowed. A later meaning replaces an earlier one. */
void names_set(struct names *names, const char *name, void *meaning);
/* NULL if it has none. */
void *names_find(const struct names *names, const char *name);
/* Refuses the model instead. */
void *names_get(const struct names *names, const char *name);

#endif
