/* An exported program's JSON, in an arena. Unlike cJSON's tree it keeps integers exact and finds a
 * key by bisection. Asking for what is not there refuses the file. */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_TREE_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_TREE_H

#include "proto/json/scan.h"
#include "runtime/graph/arena.h"

enum { TREE_MAX_VALUES = 8 << 20 };

struct tree {
    struct arena *arena;
    enum json_kind kind;
    int count;
    const char *key;     /* its own, or that of the array that it is in */
    const char *text;    /* of a string, or of a number as it was written */
    struct tree **items; /* an object's are sorted by key */
};

/* It leaves out the nodes' "metadata", which is most of a file's bytes. */
const struct tree *tree_parse(struct arena *arena, const char *text, size_t bytes);

/* For a file that PyTorch cannot have written. */
__attribute__((noreturn)) void refuse_damaged(const struct arena *arena, const char *format, ...)
    PRINTF_LIKE(2);

/* The member's position, or -1. The object may be NULL. */
int tree_index(const struct tree *object, const char *key);
/* NULL if it is absent or null. The object may be NULL. */
const struct tree *tree_find(const struct tree *object, const char *key);
const struct tree *tree_get(const struct tree *object, const char *key);
/* The one member of a union, such as {"as_int": 3}. */
const struct tree *tree_choice(const struct tree *object);
bool tree_is(const struct tree *member, const char *key);

const struct tree *tree_array(const struct tree *array);
const struct tree *tree_item(const struct tree *array, int index);
const char *tree_text(const struct tree *string);
int64_t tree_int(const struct tree *number);
/* Infinities and NaN are written as strings. */
double tree_float(const struct tree *number);
bool tree_bool(const struct tree *truth);

#endif
